//! The `embed` example, run as a user runs it.

mod common;
#[path = "common/mock_hub.rs"]
mod mock_hub;

use std::fs;
use std::path::Path;
use std::process::Command;

use common::{Case, assert_matches_pytorch, cases, fixture};
use fuel_examples::embedder::DEFAULT_MODEL;
use mock_hub::MockHub;
use tempfile::{NamedTempFile, TempDir};

const EMBED: &str = env!("CARGO_BIN_EXE_embed-under-test");

fn embed_with(model: impl AsRef<Path>) -> Command {
    let mut command = Command::new(EMBED);
    command.arg("--model").arg(model.as_ref());
    command
}

fn embed() -> Command {
    embed_with(fixture("tiny-bert"))
}

fn embed_from_hub(hub: &MockHub, cache: &TempDir, model: &str) -> Command {
    let mut command = embed_with(format!("test/{model}"));
    command.env("HF_ENDPOINT", &hub.endpoint).env("HF_HUB_CACHE", cache.path());
    command.env("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1").env("NO_PROXY", "127.0.0.1");
    command
}

/// The stdout and stderr of a command that must exit with `code`.
#[track_caller]
fn run(command: &mut Command, code: i32) -> (String, String) {
    let output = command.output().unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(code), "{stderr}");
    (String::from_utf8(output.stdout).unwrap(), stderr)
}

#[track_caller]
fn vectors(command: &mut Command) -> Vec<Vec<f32>> {
    serde_json::from_str(&run(command.arg("--json"), 0).0).unwrap()
}

#[track_caller]
fn assert_fails_saying(command: &mut Command, expected: &str) {
    let (stdout, stderr) = run(command, 1);
    assert!(stderr.contains(expected), "{expected:?} is not in {stderr:?}");
    assert_eq!(stdout, "");
}

fn texts(cases: &[Case]) -> Vec<&str> {
    cases.iter().map(|case| case.text.as_str()).collect()
}

fn file_of(content: impl AsRef<[u8]>) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, content).unwrap();
    file
}

/// A copy of the tiny model with one file changed.
fn tiny_bert_with(file: &str, change: impl FnOnce(Vec<u8>) -> Vec<u8>) -> TempDir {
    let folder = TempDir::new().unwrap();
    for entry in fs::read_dir(fixture("tiny-bert")).unwrap().map(Result::unwrap) {
        fs::copy(entry.path(), folder.path().join(entry.file_name())).unwrap();
    }
    let path = folder.path().join(file);
    fs::write(&path, change(fs::read(&path).unwrap())).unwrap();
    folder
}

fn cells(table: &str) -> Vec<Vec<&str>> {
    table.lines().map(|line| line.split_whitespace().collect()).collect()
}

#[test]
fn json_is_one_vector_per_text_and_nothing_else() {
    let cases = cases("tiny-bert");
    assert_matches_pytorch(&vectors(embed().args(["--device", "cpu"]).args(texts(&cases))), &cases);
}

#[test]
fn table_has_the_similarity_of_each_pair() {
    let cases = &cases("tiny-bert")[..3];
    let (stdout, stderr) = run(embed().args(texts(cases)), 0);
    let cells = cells(&stdout);
    assert_eq!(cells[0], ["#", "1", "2", "3", "text"]);
    assert_eq!(cells.len(), 4);
    for (row, a) in cells[1..].iter().zip(cases) {
        for (cell, b) in row[1..].iter().zip(cases) {
            let cosine: f32 = a.embedding.iter().zip(&b.embedding).map(|(x, y)| x * y).sum();
            assert_eq!(*cell, format!("{cosine:.3}"));
        }
    }
    assert_eq!(cells[3][4..], ["rain"]);
    assert_eq!(stderr, "");
}

#[test]
fn table_of_many_lines_names_each_closest_line() {
    // Line n and line n + 150 are the same, and the 300 lines span two blocks of the table.
    let words = ["cat", "dog", "sun", "rain", "mat", "stock"];
    let line = |n: usize| format!("{} {} {}\n", words[n % 6], words[n / 6 % 6], words[n / 36]);
    let file = file_of((0..300).map(|n| line(n % 150)).collect::<String>());
    let (stdout, _) = run(embed().arg("--file").arg(file.path()), 0);
    let cells = cells(&stdout);
    assert_eq!(cells.len(), 301);
    for (n, row) in cells[1..].iter().enumerate() {
        let twin = (n + 150) % 300;
        assert_eq!(row[..3].join(" "), format!("{} {} 1.000", n + 1, twin + 1));
    }
}

#[test]
fn file_gives_vectors_in_line_order_however_it_was_saved() {
    let mut cases = cases("tiny-bert");
    cases.retain(|case| !case.text.is_empty());
    let joined = |ending: &str| texts(&cases).join(ending);
    let marked = format!("\u{feff}{}\r\n", joined("\r\n"));
    for content in [
        joined("\n").into_bytes(),
        joined("\r").into_bytes(),
        format!("\n{}\n\n", joined("\n \t\n")).into_bytes(),
        marked.clone().into_bytes(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ] {
        let file = file_of(content);
        assert_matches_pytorch(&vectors(embed().arg("--file").arg(file.path())), &cases);
    }
}

#[test]
fn unreadable_file_is_refused() {
    for (content, expected) in [
        (&b"cat\ncaf\xe9\n"[..], "line 2 of"),
        (b"c\0a\0t\0", "save the file as UTF-8"),
        (b"\n \n", "has no text"),
    ] {
        let file = file_of(content);
        assert_fails_saying(embed().arg("--file").arg(file.path()), expected);
    }
    assert_fails_saying(embed().args(["--file", "absent.txt"]), "cannot read absent.txt");
}

#[test]
fn truncation_is_reported_on_stderr() {
    let long = "cat ".repeat(60);
    let (_, stderr) = run(embed().args(["dog", &long]), 0);
    assert_eq!(stderr, "note: text 2 has 62 tokens and is truncated to the model's limit of 32\n");

    let (_, stderr) = run(embed_with(fixture("tiny-bert-f16")).arg(&long), 0);
    assert!(stderr.contains("limit of 48"), "{stderr}");

    let file = file_of(format!("\n{long}").repeat(20));
    let (_, stderr) = run(embed().arg("--file").arg(file.path()), 0);
    assert!(stderr.starts_with("note: line 2 has"), "{stderr}");
    assert!(stderr.ends_with("20 lines are truncated in all\n"), "{stderr}");
    assert_eq!(stderr.lines().count(), 6);
}

#[test]
fn wrong_arguments_get_usage() {
    assert!(run(&mut embed(), 2).1.contains("Usage"));
    assert!(run(embed().args(["cat", "--file", "a.txt"]), 2).1.contains("cannot be used with"));
    assert!(run(embed().args(["cat", "--device", "abacus"]), 2).1.contains("abacus"));
}

#[test]
fn missing_model_is_explained() {
    assert_fails_saying(embed_with("./absent").arg("cat"), "there is no folder `./absent`");
    let file = fixture("tiny-bert/model.safetensors");
    assert_fails_saying(embed_with(file).arg("cat"), "give the folder");
    for file in ["config.json", "tokenizer.json", "model.safetensors"] {
        let model = tiny_bert_with(file, |bytes| bytes);
        fs::remove_file(model.path().join(file)).unwrap();
        assert_fails_saying(embed_with(&model).arg("cat"), &format!("has no {file}"));
    }
}

#[test]
fn damaged_file_is_named() {
    for file in ["config.json", "sentence_bert_config.json", "tokenizer.json", "model.safetensors"]
    {
        for kept_halves in [0, 1] {
            let cut = |bytes: Vec<u8>| bytes[..bytes.len() * kept_halves / 2].to_vec();
            let model = tiny_bert_with(file, cut);
            assert_fails_saying(embed_with(&model).arg("cat"), &format!("{file} is damaged"));
        }
    }
}

#[test]
fn nan_weights_are_an_error() {
    let model = tiny_bert_with("model.safetensors", |mut bytes| {
        let half = bytes.len() / 2;
        bytes[half..].fill(0xff);
        bytes
    });
    assert_fails_saying(embed_with(&model).args(["--json", "cat"]), "weights are damaged");
}

#[test]
fn config_that_cannot_be_run_is_refused() {
    for (field, value, expected) in [
        ("model_type", r#""roberta""#, "`roberta`, and only `bert` is supported"),
        ("position_embedding_type", r#""relative_key""#, "only `absolute` is supported"),
        ("is_decoder", "true", "only encoders"),
        ("hidden_act", r#""quick_gelu""#, "quick_gelu"),
        ("num_attention_heads", "0", "among 0 attention heads"),
        ("num_attention_heads", "5", "among 5 attention heads"),
        ("num_hidden_layers", "3", "encoder.layer.2"),
        ("hidden_size", "48", "word_embeddings"),
    ] {
        let model = tiny_bert_with("config.json", |bytes| {
            let mut config: serde_json::Value = serde_json::from_slice(&bytes).unwrap();
            config[field] = value.parse().unwrap();
            config.to_string().into_bytes()
        });
        assert_fails_saying(embed_with(&model).arg("cat"), expected);
    }
}

#[test]
fn closed_pipes_end_the_program_quietly() {
    for format in [&[][..], &["--json"]] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = embed();
        command.args(format).arg("cat ".repeat(60));
        run(command.stdout(writer.try_clone().unwrap()).stderr(writer), 0);
    }
}

#[test]
fn downloaded_model_is_reused_without_a_request() {
    for model in ["tiny-bert", "tiny-bert-f16"] {
        let (hub, cache, cases) = (MockHub::start(), TempDir::new().unwrap(), cases(model));
        let embed = || vectors(embed_from_hub(&hub, &cache, model).args(texts(&cases)));
        assert_matches_pytorch(&embed(), &cases);
        let requests = hub.requests();
        hub.go_down();
        assert_matches_pytorch(&embed(), &cases);
        assert_eq!(hub.requests(), requests);
    }
}

#[test]
fn model_cached_by_another_tool_runs_offline_with_a_warning() {
    let (hub, cache) = (MockHub::start(), TempDir::new().unwrap());
    let embed = || run(embed_from_hub(&hub, &cache, "tiny-bert-f16").args(["--json", "cat"]), 0);
    let (online, _) = embed();
    // `transformers` never asks for sentence_bert_config.json, so leaves no record of its absence.
    fs::remove_dir_all(cache.path().join("models--test--tiny-bert-f16/.no_exist")).unwrap();
    hub.go_down();
    let (offline, stderr) = embed();
    assert_eq!(offline, online);
    assert!(stderr.starts_with("warning: cannot download sentence_bert_config.json"), "{stderr}");
}

#[test]
fn hub_failures_are_explained() {
    let (hub, cache) = (MockHub::start(), TempDir::new().unwrap());
    let embed = |model| embed_from_hub(&hub, &cache, model);
    assert_fails_saying(
        embed("absent").arg("cat"),
        "`test/absent` is neither a folder nor a model",
    );
    hub.go_down();
    assert_fails_saying(embed("tiny-bert").arg("cat"), "cannot download config.json");
}

#[test]
#[ignore = "downloads all-MiniLM-L6-v2"]
fn default_model_downloads_into_an_empty_cache_and_matches_pytorch() {
    let (cache, cases) = (TempDir::new().unwrap(), cases(DEFAULT_MODEL));
    let mut command = Command::new(EMBED);
    command.env("HF_HUB_CACHE", cache.path()).args(texts(&cases));
    assert_matches_pytorch(&vectors(&mut command), &cases);
}

fn check_with_nothing_left_to_the_host(device: &str) {
    let tiny = ["tiny-bert", "tiny-bert-f16", "tiny-bert-original-names"];
    for model in tiny.map(fixture).into_iter().chain([DEFAULT_MODEL.into()]) {
        let (mut command, cases) = (embed_with(&model), cases(model.to_str().unwrap()));
        command.env("FUEL_STRICT", "1").args(["--device", device]).args(texts(&cases));
        assert_matches_pytorch(&vectors(&mut command), &cases);
    }
}

#[test]
#[ignore = "needs a CUDA card, and downloads all-MiniLM-L6-v2"]
fn cuda_matches_pytorch() {
    check_with_nothing_left_to_the_host("cuda:0");
}

#[test]
#[ignore = "needs a wgpu adapter, and downloads all-MiniLM-L6-v2"]
fn wgpu_matches_pytorch() {
    check_with_nothing_left_to_the_host("wgpu:0");
}

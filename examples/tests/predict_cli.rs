//! The `generate` and `classify` examples, against what `fixtures/predict.py` got from their peers.

use std::path::{Path, PathBuf};
use std::process::Command;

use fuel_examples::decoders;
use fuel_examples::model_files::{ModelFiles, read_json};
use fuel_tensor::backend::CpuBackend;
use fuel_tensor::{Device, Tensor};
use serde::Deserialize;
use serde::de::DeserializeOwned;

#[derive(Deserialize)]
struct Continuation {
    prompt: String,
    ids: Vec<u32>,
    text: String,
}

#[derive(Deserialize)]
struct TopFive {
    classes: Vec<usize>,
    probabilities: Vec<f32>,
}

#[derive(Deserialize)]
struct Guess {
    class: usize,
    name: String,
    probability: f32,
}

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

fn expected<T: DeserializeOwned>(model: &Path) -> T {
    read_json(&fixture(&format!("expected/{}.json", model.file_name().unwrap().display()))).unwrap()
}

/// What an example prints, or else what it says on stderr.
fn run(example: &str, model: &Path, device: &str, args: &[&str]) -> Result<String, String> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_predict-under-test"));
    command.envs([("EXAMPLE", example), ("FUEL_STRICT", "1")]);
    let output =
        command.arg("--model").arg(model).args(["--device", device]).args(args).output().unwrap();
    let [out, errors] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(!errors.contains("panicked"), "{errors}");
    if output.status.success() { Ok(out) } else { Err(errors) }
}

fn check_greedy_tokens(model: &Path, device: &str, count: usize) {
    let Continuation { prompt, ids, .. } = expected(model);
    let args = [&prompt, "--temperature", "0", "--json", "--max-tokens", &count.to_string()];
    let printed = run("generate", model, device, &args).unwrap();
    assert_eq!(serde_json::from_str::<Vec<u32>>(&printed).unwrap(), ids[..count], "{model:?}");
}

fn check_top_five(model: &str, device: &str) {
    let (model, cat) = (Path::new(model), fixture("cat.jpg"));
    let printed = run("classify", model, device, &[cat.to_str().unwrap(), "--json"]).unwrap();
    let (guesses, expected): (Vec<Guess>, TopFive) =
        (serde_json::from_str(&printed).unwrap(), expected(model));
    assert_eq!(guesses.iter().map(|guess| guess.class).collect::<Vec<_>>(), expected.classes);
    // JPEG decoders, and so the pixels, differ a little.
    assert!((guesses[0].probability - expected.probabilities[0]).abs() < 0.02, "{printed}");
    assert_eq!(guesses[0].name, "Egyptian cat");
}

#[test]
fn tiny_models_give_the_greedy_tokens_of_transformers() {
    for model in ["tiny-gpt2", "tiny-llama"] {
        check_greedy_tokens(&fixture(model), "cpu", 24);
    }
}

#[test]
fn a_seed_fixes_the_text_and_narrow_sampling_is_greedy() {
    let model = fixture("tiny-llama");
    let text = |settings: &[&str]| {
        run("generate", &model, "cpu", &[&["a", "--json"], settings].concat()).unwrap()
    };
    assert_eq!(text(&["--seed", "1"]), text(&["--seed", "1"]));
    assert_ne!(text(&["--seed", "1"]), text(&["--seed", "2"]));
    for narrow in [["--top-k", "1"], ["--top-p", "0.0001"], ["--temperature", "1e-60"]] {
        assert_eq!(text(&narrow), text(&["--temperature", "0"]));
    }
}

#[test]
fn decoding_plans_little_and_compiles_nothing() -> anyhow::Result<()> {
    for model in ["tiny-gpt2", "tiny-llama"] {
        let device = Device::custom(std::sync::Arc::new(CpuBackend::new()));
        let model = decoders::load(&ModelFiles::open(fixture(model).to_str().unwrap())?, &device)?;
        let (mut cache, mut ids) = (model.new_cache(), Tensor::new([[1u32, 2, 3]], &device)?);
        let mut decode = |tokens| {
            for _ in 0..tokens {
                ids = model.next_logits(&ids, &mut cache)?.argmax_keepdim(1)?;
                ids.eval()?;
            }
            anyhow::Ok(device.counters())
        };
        let (early, late) = (decode(4)?, decode(50)?);
        assert_eq!(late.compiles, early.compiles);
        assert!(late.plans - early.plans < 10, "{early:?}, then {late:?}");
    }
    Ok(())
}

#[test]
fn bad_input_is_explained() {
    let (gpt2, long) = (fixture("tiny-gpt2"), "a".repeat(64));
    let not_an_image = fixture("predict.py");
    for (example, model, args, cause) in [
        ("generate", &gpt2, &[&*long][..], "64 tokens, and the model's limit is 64"),
        ("generate", &gpt2, &["a", "--top-p", "2"], "top-p must be"),
        ("generate", &fixture("tiny-bert"), &["a"], "model_type is `bert`"),
        ("classify", &gpt2, &["absent.jpg"], "cannot read the image absent.jpg"),
        ("classify", &gpt2, &[not_an_image.to_str().unwrap()], "cannot read the image"),
        (
            "classify",
            &gpt2,
            &[fixture("cat.jpg").to_str().unwrap()],
            "missing field `architecture`",
        ),
    ] {
        let error = run(example, model, "cpu", args).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
#[ignore = "downloads GPT-2 and SmolLM2-135M"]
fn cpu_generates_as_transformers_does() {
    for model in ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M"].map(Path::new) {
        check_greedy_tokens(model, "cpu", 24);
        let Continuation { prompt, text, .. } = expected(model);
        let printed =
            run("generate", model, "cpu", &[&prompt, "--temperature", "0", "--max-tokens", "24"]);
        assert_eq!(printed.unwrap(), text + "\n");
    }
}

#[test]
#[ignore = "downloads ResNet-18 and ResNet-50"]
fn cpu_classifies_as_timm_does() {
    check_top_five("timm/resnet18.a1_in1k", "cpu");
    check_top_five("timm/resnet50.a1_in1k", "cpu");
}

#[test]
#[ignore = "needs a wgpu adapter, and downloads GPT-2 and SmolLM2-135M"]
fn wgpu_generates_as_transformers_does() {
    for model in ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M"] {
        check_greedy_tokens(Path::new(model), "wgpu:0", 8);
    }
}

#[test]
#[ignore = "needs a wgpu adapter, and downloads ResNet-18"]
fn wgpu_classifies_as_timm_does() {
    check_top_five("timm/resnet18.a1_in1k", "wgpu:0");
}

//! The `train` example, run as a user runs it.

use std::fs;
use std::process::Command;

use tempfile::TempDir;

const TINY: &str = "--batch 4 --context 8 --width 16 --heads 2 --layers 1";

fn text() -> String {
    "the naïve cat\n\nsat on 東京's mat\n".repeat(8)
}

/// A folder that has `text.txt`.
struct Folder(TempDir);

impl Folder {
    fn with(text: impl AsRef<[u8]>) -> Self {
        let folder = Self(TempDir::new().unwrap());
        folder.write("text.txt", text);
        folder
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), content).unwrap();
    }

    fn output(&self, name: &str) -> Vec<u8> {
        fs::read(self.0.path().join("train-output").join(name)).unwrap()
    }

    /// The stdout and stderr of a run that must exit with `code`.
    #[track_caller]
    fn train(&self, args: &str, code: i32) -> (String, String) {
        let mut command = Command::new(env!("CARGO_BIN_EXE_train-under-test"));
        command.current_dir(&self.0).args(["text.txt", "--device", "cpu", "--sample", "20"]);
        let output = command.args(args.split_whitespace()).output().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(code), "{stderr}");
        (String::from_utf8(output.stdout).unwrap(), stderr)
    }

    #[track_caller]
    fn assert_fails_saying(&self, args: &str, expected: &str) {
        let (stdout, stderr) = self.train(args, 1);
        assert!(stderr.contains(expected), "{expected:?} is not in {stderr:?}");
        assert_eq!(stdout, "");
    }
}

#[test]
fn it_learns_plots_and_writes() {
    for precision in ["", "--bf16"] {
        let folder = Folder::with(text());
        let (sample, log) = folder.train(&format!("{TINY} --steps 100 --rate 0.03 {precision}"), 0);
        let held_out = log.split("on held-out text ").nth(1).and_then(|rest| rest.lines().next());
        // Guessing by frequency alone gives 2.5.
        assert!(held_out.unwrap().parse::<f32>().unwrap() < 1., "{log}");
        assert_eq!(sample.chars().count(), 1 + 20 + 1);
        let chart = String::from_utf8(folder.output("loss.svg")).unwrap();
        assert!(chart.starts_with("<svg") && chart.contains("held-out text"), "{chart}");
    }
}

#[test]
fn a_resumed_run_ends_as_an_unbroken_one() {
    let [unbroken, resumed] = [(); 2].map(|()| Folder::with(text()));
    let (sample, _) = unbroken.train(&format!("{TINY} --steps 8 --save-every 3"), 0);
    resumed.train(&format!("{TINY} --steps 8 --save-every 3 --stop-at 3"), 0);
    assert!(resumed.output("checkpoint.safetensors") != unbroken.output("checkpoint.safetensors"));
    assert_eq!(resumed.train("--resume --save-every 3", 0).0, sample);
    for name in ["checkpoint.safetensors", "loss.svg"] {
        assert!(resumed.output(name) == unbroken.output(name), "{name}");
    }
    assert_eq!(resumed.train("--resume", 0).0, sample);
}

#[test]
fn line_endings_and_encodings_make_no_difference() {
    let checkpoint = |bytes: Vec<u8>| {
        let folder = Folder::with(bytes);
        folder.train(&format!("{TINY} --steps 1"), 0);
        folder.output("checkpoint.safetensors")
    };
    let (expected, windows) =
        (checkpoint(text().into()), format!("\u{feff}{}", text().replace('\n', "\r\n")));
    for variant in [
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        windows.into_bytes(),
        text().replace('\n', "\r").into_bytes(),
    ] {
        assert!(checkpoint(variant) == expected);
    }
}

#[test]
fn bad_text_and_settings_are_explained() {
    Folder::with(" \n").assert_fails_saying(TINY, "text.txt has no text");
    Folder::with(b"fine\ncaf\xe9").assert_fails_saying(TINY, "line 2 of text.txt");
    Folder::with("short").assert_fails_saying(TINY, "5 characters, and a --context of 8 needs 90");
    let folder = Folder::with(text());
    folder.assert_fails_saying("--context 8 --heads 3", "128 cannot be shared by 3 heads");
    folder.assert_fails_saying("--context 8 --rate=-1", "bad --rate");
    folder.assert_fails_saying(&format!("{TINY} --rate 1e30"), "with a lower --rate");
    folder.assert_fails_saying(&format!("{TINY} --out text.txt"), "cannot create the folder");
}

#[test]
fn a_checkpoint_is_neither_overwritten_nor_misused() {
    let folder = Folder::with(text());
    folder.assert_fails_saying("--resume", "to resume");
    folder.train(&format!("{TINY} --steps 2 --stop-at 1"), 0);
    let saved = folder.output("checkpoint.safetensors");
    folder.assert_fails_saying(TINY, "pass --resume");
    assert!(folder.train("--resume --width 32", 2).1.contains("cannot be used with"));
    folder.write("text.txt", text() + "!");
    folder.assert_fails_saying("--resume", "trained on another text");
    assert!(folder.output("checkpoint.safetensors") == saved);

    folder.write("train-output/checkpoint.safetensors", &saved[..saved.len() / 2]);
    folder.assert_fails_saying("--resume", "truncated");
}

//! The comparison command, without the peers that have to be installed.

use std::process::Command;

use fuel_benches::{catalogue::WORKLOADS, rows::Workload};

const TINY_BERT: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/tests/fixtures/tiny-bert");
const TINY_LLAMA: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/tests/fixtures/tiny-llama");

/// The exit code, stdout and stderr of a brief comparison.
fn compare(args: &[&str]) -> (Option<i32>, String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_compare"));
    command.args(["--rounds", "2", "--turn-ms", "1"]).args(args);
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code(), text(output.stdout), text(output.stderr))
}

fn run_in_fuel(is_chosen: impl Fn(&&Workload) -> bool, options: &[&str]) {
    let rows: Vec<String> = WORKLOADS
        .iter()
        .filter(is_chosen)
        .map(|workload| {
            // Unequal sizes, so that an operand with its axes swapped does not fit.
            let sizes: Vec<_> =
                (0..workload.axes.len()).map(|axis| (9 - axis).to_string()).collect();
            format!("{}:{}", workload.name, sizes.join("x"))
        })
        .collect();
    let (code, table, stderr) =
        compare(&[&["--peers", "fuel", "--rows", &rows.join(",")], options].concat());
    assert_eq!(code, Some(0), "{stderr}");
    for row in rows {
        let line = table.lines().find(|line| line.starts_with(&format!("| `{row}` |")));
        assert!(line.is_some_and(|line| line.contains("s | – |")), "{row} has no time:\n{table}");
    }
}

#[test]
fn workloads_run_in_fuel() {
    run_in_fuel(|it| it.model.is_none() || it.name.starts_with("bert"), &["--model", TINY_BERT]);
    run_in_fuel(|it| ["prompt", "decode"].contains(&it.name), &["--model", TINY_LLAMA]);
}

#[test]
#[ignore = "downloads ResNet-18 and ResNet-50"]
fn resnets_run_in_fuel() {
    run_in_fuel(|it| it.name.starts_with("resnet"), &[]);
}

#[test]
fn every_op_of_the_breadth_benchmark_runs_in_fuel() {
    let mut command = Command::new(env!("CARGO_BIN_EXE_breadth"));
    let output = command.args(["--alone", "--scales", "tiny", "--time-ms", "0"]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert!(String::from_utf8_lossy(&output.stdout).contains("transposed | both |"));
}

#[test]
fn peer_that_does_not_train_is_not_applicable() {
    let args = ["--peers", "openvino", "--python", "./absent", "--rows", "train:1x2x1x1x2x3"];
    let (code, table, stderr) = compare(&args);
    assert_eq!(code, Some(0), "{stderr}");
    assert!(table.contains("s | – | – |"), "{table}");
}

#[cfg(target_os = "linux")]
#[test]
fn memory_counts_a_rows_result() {
    // The result has 32 MiB.
    let (code, table, stderr) =
        compare(&["--memory", "--peers", "fuel", "--rows", "randn:8388608"]);
    assert_eq!(code, Some(0), "{stderr}");
    let figure = table.split(" MiB").next().and_then(|start| start.rsplit(' ').next());
    assert!((30.0..40.).contains(&figure.unwrap().parse::<f64>().unwrap()), "{table}");
}

#[test]
fn peer_that_cannot_start_is_reported() {
    let (code, table, _) =
        compare(&["--peers", "pytorch", "--python", "./absent", "--rows", "softmax:2x3"]);
    assert_eq!(code, Some(1));
    assert!(table.contains("s | failed | – |"), "{table}");
    assert!(
        table.contains("**PyTorch failed** at `softmax:2x3`: cannot start ./absent"),
        "{table}"
    );
}

#[test]
fn failure_at_one_row_leaves_the_next() {
    let (code, table, _) =
        compare(&["--peers", "fuel", "--model", TINY_BERT, "--rows", "bert:1x999,bert:1x4"]);
    assert_eq!(code, Some(1));
    assert!(table.contains("| `bert:1x999` | failed |"), "{table}");
    assert!(table.contains("| `bert:1x4` |") && !table.contains("`bert:1x4` | failed"), "{table}");
}

#[test]
fn wrong_row_is_explained() {
    for (row, expected) in [
        ("matmull", "choose from bert, bert-base"),
        ("matmul:4x4", "matmul:<m>x<k>x<n>"),
        ("softmax:0x4", "above zero"),
    ] {
        let (code, _, stderr) = compare(&["--peers", "fuel", "--rows", row]);
        assert_eq!(code, Some(1));
        assert!(stderr.contains(expected), "{stderr}");
    }
}

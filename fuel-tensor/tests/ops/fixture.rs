//! PyTorch's answers, and the questions that `fixtures/generate.py` gets them for.

use std::{collections::BTreeMap, sync::LazyLock};

use fuel_tensor::{Context, Result, bail};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    case::{Case, check_each},
    inputs::Sample,
};

/// A result, and the gradient for each input that has one.
pub struct Outcome {
    pub dims: Vec<usize>,
    pub values: Vec<f64>,
    pub gradients: Vec<Vec<f64>>,
}

#[derive(Deserialize)]
struct Answers {
    digest: String,
    /// For each sample: the shape, the values, and then the gradients.
    #[serde(flatten)]
    samples: BTreeMap<String, Vec<String>>,
}

static ANSWERS: LazyLock<BTreeMap<String, Answers>> = LazyLock::new(|| {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/ops/fixtures/pytorch.json");
    serde_json::from_str(&std::fs::read_to_string(path).unwrap()).unwrap()
});

pub fn expected(case: &Case, sample: Sample) -> Result<Outcome> {
    let answers = ANSWERS.get(&case.label()).and_then(|it| it.samples.get(&format!("{sample:?}")));
    let mut lists = (answers.context("not in the fixture")?.iter())
        .map(|list| list.split_whitespace().map(|number| number.parse().unwrap()).collect());
    let dims: Vec<f64> = lists.next().context("no shape")?;
    Ok(Outcome {
        dims: dims.into_iter().map(|size| size as usize).collect(),
        values: lists.next().context("no values")?,
        gradients: lists.collect(),
    })
}

/// The weight of each element of a result in the sum that is differentiated. The script has it too.
pub fn upstream(count: usize) -> Vec<f64> {
    (0..count).map(|at| ((at * 5 % 7) as f64 - 2.5) / 4.).collect()
}

fn question(case: &Case) -> Value {
    let sample = |sample: Sample| {
        let of_data = if sample.dtypes()[0].is_float() { "float64" } else { "int64" };
        let input = |(array, (name, _)): (crate::inputs::Array, &(&str, _))| {
            json!({
                "name": name,
                "dtype": array.torch_dtype(of_data),
                "shape": array.input.dims,
                "values": array.values.iter().map(f64::to_string).collect::<Vec<_>>(),
                "gradient": sample.checks_gradients(case) && array.input.has_gradient(),
            })
        };
        let inputs: Vec<_> = sample.arrays(case).into_iter().zip(&case.inputs).map(input).collect();
        json!({ "name": format!("{sample:?}"), "inputs": inputs })
    };
    let samples: Vec<_> = Sample::all_for(case).map(sample).collect();
    json!({ "label": case.label(), "torch": case.torch, "samples": samples, "digest": digest(case) })
}

/// FNV-1a of the inputs, which the fixture does not repeat.
fn digest(case: &Case) -> String {
    let arrays = Sample::all_for(case).flat_map(|sample| sample.arrays(case));
    let text: String =
        arrays.map(|it| format!("{:?}{}", it.values, it.input.has_gradient())).collect();
    let step = |hash: u32, byte: u8| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    format!("{:08x}", text.bytes().fold(0x811c_9dc5, step))
}

#[test]
fn the_fixture_answers_the_present_table() {
    let cases: Vec<_> = crate::table::families().into_iter().flat_map(|it| it.1).collect();
    if let Some(path) = std::env::var_os("FUEL_OP_QUESTIONS") {
        std::fs::write(path, Value::from_iter(cases.iter().map(question)).to_string()).unwrap();
    }
    check_each(|_, case| match ANSWERS.get(&case.label()) {
        Some(answers) if answers.digest == digest(case) => Ok(()),
        _ => bail!("stale: run fuel-tensor/tests/ops/fixtures/generate.py"),
    });
    assert_eq!(ANSWERS.len(), cases.len(), "two cases are the same, or the fixture has extras");
}

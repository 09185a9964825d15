//! Times one op at one size, in Fuel and in PyTorch.

use std::{
    collections::HashMap,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use fuel_benches::{figures::median, process::Process};
use fuel_tensor::{DType, Var, safetensors};
use serde_json::json;

use crate::{
    case::{Case, Kind, Operands, Scale, Sizes},
    table::RANDOM,
};

/// The engines take turns, so that both meet the machine in the same mood.
const TURNS: u32 = 2;

pub struct Timing {
    pub op: &'static str,
    pub scale: Scale,
    /// Whether the inputs have their last two axes swapped in memory.
    pub is_transposed: bool,
    /// Whether each call computes the gradients too.
    pub is_backward: bool,
    pub dims: Vec<usize>,
    pub fuel: f64,
    pub pytorch: Option<f64>,
}

pub struct Bench<'a> {
    pub pytorch: Option<Process>,
    pub file: &'a Path,
    /// For each engine, in each timing.
    pub time: Duration,
}

impl Bench<'_> {
    /// Times `case` forward and backward, on contiguous and on transposed inputs.
    pub fn run(&mut self, case: &Case, scale: Scale) -> Result<Vec<Timing>> {
        let sizes = Sizes::draw(scale)?;
        let draw = |&(name, kind, axes)| Ok((name, sizes.input(kind, axes)?));
        let inputs = case.inputs.iter().map(draw).collect::<Result<HashMap<_, _>>>()?;
        safetensors::save(&inputs, self.file)?;
        let first = &inputs[case.inputs[0].0];
        let host = first.flatten_all()?.to_dtype(DType::F32)?.to_vec1()?;
        let mut operands = Operands { tensors: Vec::new(), host, file: self.file.to_owned() };

        let mut timings = Vec::new();
        for (is_transposed, is_backward) in
            [(false, false), (false, true), (true, false), (true, true)]
        {
            let (mut variables, mut names) = (Vec::new(), Vec::new());
            operands.tensors.clear();
            for &(name, kind, _) in &case.inputs {
                let swaps = is_transposed && inputs[name].rank() > 1;
                let mut stored =
                    if swaps { inputs[name].t()? } else { inputs[name].clone() }.copy()?;
                stored.eval()?;
                if is_backward && matches!(kind, Kind::Normal | Kind::Positive) {
                    stored = Var::from_tensor(&stored)?.into_inner();
                    variables.push(stored.clone());
                    names.push(name);
                }
                operands.tensors.push(stored);
            }
            let stored = operands.tensors.clone();
            // Views of variables are recorded anew, as `backward` releases them.
            let mut forward = || {
                for (tensor, stored) in operands.tensors.iter_mut().zip(&stored) {
                    if is_transposed && stored.rank() > 1 {
                        *tensor = stored.t()?;
                    }
                }
                (case.fuel)(&operands)
            };
            let result = forward()?;
            if is_backward && (variables.is_empty() || !result.dtype().is_float()) {
                continue;
            }
            let upstream = result.ones_like()?.copy()?;
            upstream.eval()?;
            let mut call = || {
                let result = forward()?;
                if !is_backward {
                    return result.eval();
                }
                let gradients = result.backward_from(&upstream)?;
                let mut wanted = vec![&result];
                wanted.extend(variables.iter().filter_map(|it| gradients.get(it)));
                fuel_tensor::eval(&wanted)
            };

            if let Some(pytorch) = &mut self.pytorch {
                let (shape, size): (Vec<usize>, f64) = pytorch.ask(&json!({
                    "file": self.file,
                    "expression": case.torch,
                    "is_transposed": is_transposed,
                    "variables": names,
                }))?;
                let own: f64 = result.to_dtype(DType::F64)?.abs()?.sum_all()?.to_scalar()?;
                let agrees = RANDOM.contains(&case.op) || (own - size).abs() <= 1e-3 * size + 1e-6;
                ensure!(
                    shape == result.dims() && agrees,
                    "{:?} values of total size {own}, and in PyTorch {shape:?} of {size}",
                    result.dims()
                );
            }
            let (mut own, mut theirs, turn) = (Vec::new(), Vec::new(), self.time / TURNS);
            for _ in 0..TURNS {
                call()?;
                let began = Instant::now();
                while began.elapsed() < turn || own.is_empty() {
                    let start = Instant::now();
                    call()?;
                    own.push(start.elapsed().as_secs_f64());
                }
                if let Some(pytorch) = &mut self.pytorch {
                    theirs
                        .extend(pytorch.ask::<Vec<f64>>(&json!({"seconds": turn.as_secs_f64()}))?);
                }
            }
            timings.push(Timing {
                op: case.op,
                scale,
                is_transposed,
                is_backward,
                dims: first.dims().to_vec(),
                fuel: median(&own).unwrap_or(f64::NAN),
                pytorch: median(&theirs),
            });
        }
        Ok(timings)
    }
}

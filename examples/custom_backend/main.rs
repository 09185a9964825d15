//! A backend of your own, in three steps: a working device, a faster matmul, and the conformance
//! suite. `docs/backends.md` walks through it.
//!
//! ```text
//! cargo run --release --example custom_backend
//! ```

mod fast;
mod simple;

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Instant;

use fuel_tensor::backend::conformance;
use fuel_tensor::{Device, Result, Tensor};

fn main() -> Result<ExitCode> {
    let simple = Device::custom(Arc::new(simple::SimpleBackend::default()));
    time_a_layer("1. on the interpreter", &simple)?;

    let fast = Device::custom(Arc::new(fast::FastBackend::default()));
    time_a_layer("2. with its own matmul", &fast)?;

    println!("3. the conformance suite:\n");
    let report = conformance::run(&fast);
    println!("{report}");
    Ok(if report.passed() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn time_a_layer(step: &str, device: &Device) -> Result<()> {
    device.set_strict(true);
    device.set_seed(0)?;
    let input = Tensor::randn(0f32, 1., (256, 384), device)?;
    let weight = Tensor::randn(0f32, 0.05, (384, 384), device)?;
    fuel_tensor::eval(&[&input, &weight])?;

    let start = Instant::now();
    let mean: f32 = input.matmul(&weight)?.relu()?.mean_all()?.to_scalar()?;
    println!("{step}: a layer's mean is {mean:.5}, in {:.1?}", start.elapsed());
    Ok(())
}

//! Variables, the backward pass, optimizers and checkpoints. PyTorch's results come from
//! `fixtures/train_in_pytorch.py`.

mod backward;
mod builders;
#[path = "../common/hooked.rs"]
mod hooked;
mod optimizers;
mod planning;
mod recomputing;
mod runs;
#[path = "../../../examples/src/transformer.rs"]
mod transformer;
mod variables;

use std::collections::HashMap;

use fuel_tensor::{DType, Device, Result, Tensor, backprop::GradStore, safetensors};

const CPU: &Device = &Device::Cpu;

fn from_pytorch(device: &Device) -> Result<HashMap<String, Tensor>> {
    let folder = env!("CARGO_MANIFEST_DIR");
    safetensors::load(format!("{folder}/tests/training/fixtures/pytorch.safetensors"), device)
}

#[track_caller]
fn values(tensor: &Tensor) -> Vec<f64> {
    let wide = tensor.detach().flatten_all().and_then(|flat| flat.to_dtype(DType::F64));
    wide.and_then(|wide| wide.to_vec1()).unwrap()
}

#[track_caller]
fn gradient(grads: &GradStore, of: &Tensor) -> Vec<f64> {
    values(grads.get(of).expect("it has a gradient"))
}

#[track_caller]
fn assert_close(found: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(found.len(), expected.len());
    for (at, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert!((found - expected).abs() <= tolerance, "{found}, not {expected}, at {at}");
    }
}

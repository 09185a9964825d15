//! The graph and its planner, seen through the public API.

mod caches;
mod ecosystem;
mod evaluation;
mod fusion;
mod inspect;
mod layouts;
#[path = "../common/own_device.rs"]
mod own_device;
mod properties;
mod sizes;
mod threads;
mod user_ops;

use fuel_tensor::{Device, Result, Shape, Tensor};

use own_device::{private_cpu, test_device};

/// Stored values between −1 and 1.
fn sample(shape: impl Into<Shape>, device: &Device) -> Result<Tensor> {
    let shape = shape.into();
    let phase = shape.dims().iter().fold(0, |phase, size| phase * 7 + size) as f32;
    let values = (0..shape.elem_count()).map(|index| (index as f32 * 0.73 + phase).sin());
    Tensor::from_vec(values.collect(), shape, device)
}

fn values(tensor: &Tensor) -> Result<Vec<f32>> {
    tensor.flatten_all()?.to_dtype(fuel_tensor::DType::F32)?.to_vec1()
}

/// The kernels that it takes to evaluate `tensors` together.
fn kernels(tensors: &[&Tensor]) -> Result<usize> {
    let device = tensors[0].device();
    let before = device.counters().kernels;
    fuel_tensor::eval(tensors)?;
    Ok(device.counters().kernels - before)
}

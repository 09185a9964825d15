//! Every op's values, gradients and errors, on the device that `FUEL_DEVICE` names or else the CPU.
//!
//! The cases are in `table/`. After changing them, run `fixtures/generate.py` for PyTorch's answers,
//! and these tests with `FUEL_BLESS=1` to rewrite `docs/ops.md`.

mod against_pytorch;
mod case;
mod compare;
mod differences;
mod display;
mod errors;
mod faults;
mod fixture;
mod inputs;
mod large;
mod layers;
mod page;
mod table;

use std::sync::{LazyLock, PoisonError, RwLock};

use fuel_tensor::{DType, Device, Result, Tensor};

/// Written by a test that turns the device's fusion off, and read by those that need it on.
static FUSION: RwLock<()> = RwLock::new(());

fn device() -> &'static Device {
    static DEVICE: LazyLock<Device> = LazyLock::new(|| {
        let device = match std::env::var_os("FUEL_DEVICE") {
            Some(_) => Device::try_best_available().unwrap(),
            None => Device::cpu(),
        };
        // Without `F64` of its own, a device has to leave those cases to the host.
        device.set_strict(device.capabilities().native_dtypes.contains(&DType::F64));
        device
    });
    &DEVICE
}

fn fused_and_unfused(test: impl Fn() -> Result<()>) -> Result<()> {
    let _alone = FUSION.write().unwrap_or_else(PoisonError::into_inner);
    test()?;
    device().set_fusion(false);
    let _restore = scopeguard::guard((), |()| device().set_fusion(true));
    test()
}

/// A GPU has to compile each new kernel, so it takes a share of the trials unless asked for all.
fn is_reduced() -> bool {
    device().is_gpu() && std::env::var_os("FUEL_OPS_FULL").is_none()
}

/// The elements in row-major order. They are converted on the host, which compiles nothing.
fn values(tensor: &Tensor) -> Result<Vec<f64>> {
    tensor.detach().to_device(&Device::Cpu)?.flatten_all()?.to_dtype(DType::F64)?.to_vec1()
}

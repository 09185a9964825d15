//! Where a GPU backend plugs in: one function lists its GPUs, and one opens any of them.
//!
//! A probe lists its GPUs in the order of their numbers, so that entry `n` has the location
//! `cuda:n` or `wgpu:n`. If the driver cannot be used it says why, and what to install.

use std::sync::Arc;

use fuel_core::{Error, Result, backend::DynBackendDevice};

use super::{Found, Gpu};

const NO_CUDA: &str = "this build of Fuel has no CUDA backend";
const NO_WGPU: &str = "this build of Fuel has no wgpu backend";

pub(super) fn probe_cuda() -> Found {
    Err(NO_CUDA.into())
}

pub(super) fn open_cuda(_: &Gpu) -> Result<Arc<dyn DynBackendDevice>> {
    Err(Error::Device(NO_CUDA.into()))
}

pub(super) fn probe_wgpu() -> Found {
    Err(NO_WGPU.into())
}

pub(super) fn open_wgpu(_: &Gpu) -> Result<Arc<dyn DynBackendDevice>> {
    Err(Error::Device(NO_WGPU.into()))
}

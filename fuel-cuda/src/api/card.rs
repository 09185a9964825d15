//! What the driver says of a card without opening it.

use std::ffi::CStr;

use cudarc::driver::sys::{self as cuda, CUdevice, CUdevice_attribute::*};
use fuel_core::{DType, Error, Result};

use super::libraries;

/// An NVIDIA GPU's fixed properties.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Card {
    /// The driver's number for it, as in `cuda:1`.
    pub id: usize,
    /// Its product name.
    pub name: String,
    /// Its major and minor compute capability.
    pub compute_capability: (u32, u32),
    /// Its memory, in bytes.
    pub total_memory: usize,
    /// How many multiprocessors it has.
    pub multiprocessor_count: u32,
    /// The most threads in a block.
    pub max_threads_per_block: u32,
    /// The most threads that one multiprocessor holds at a time.
    pub max_threads_per_multiprocessor: u32,
    /// The threads in a warp.
    pub warp_size: u32,
    /// The bytes of shared memory that a block gets without opting in to more.
    pub shared_memory_per_block: usize,
    /// Its PCI domain, bus and device.
    pub pci_address: [u32; 3],
    pub(super) device: CUdevice,
}

impl Card {
    /// Whether it has arithmetic of its own for `dtype`.
    pub(crate) fn computes_in(&self, dtype: DType) -> bool {
        match dtype {
            DType::F16 => self.compute_capability >= (5, 3),
            DType::BF16 => self.compute_capability >= (8, 0),
            _ => true,
        }
    }

    /// How many cards the driver has.
    pub(crate) fn count() -> Result<usize> {
        libraries::driver()?;
        let mut count = 0;
        // SAFETY: the driver has started, and the pointer is valid.
        unsafe { call!(cuda::cuDeviceGetCount(&mut count)) }?;
        Ok(count as usize)
    }

    /// The card that the driver numbers `id`.
    pub(crate) fn query(id: usize) -> Result<Self> {
        let count = Self::count()?;
        if id >= count {
            return Err(Error::Device(format!("there is no cuda:{id}: the driver has {count}")));
        }
        let (mut device, mut total_memory, mut name) = (0, 0, [0u8; 256]);
        // SAFETY: the driver has started, and the pointers are valid for the lengths given.
        unsafe {
            call!(cuda::cuDeviceGet(&mut device, id as i32))?;
            call!(cuda::cuDeviceTotalMem_v2(&mut total_memory, device))?;
            call!(cuda::cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as i32 - 1, device))?;
        }
        let attribute = |attribute| -> Result<u32> {
            let mut value = 0;
            // SAFETY: the driver gave `device`, and the pointer is valid.
            unsafe { call!(cuda::cuDeviceGetAttribute(&mut value, attribute, device)) }?;
            Ok(value as u32)
        };
        Ok(Self {
            id,
            name: CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into(),
            compute_capability: (
                attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
                attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
            ),
            total_memory,
            multiprocessor_count: attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
            max_threads_per_block: attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
            max_threads_per_multiprocessor: attribute(
                CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR,
            )?,
            warp_size: attribute(CU_DEVICE_ATTRIBUTE_WARP_SIZE)?,
            shared_memory_per_block: attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK)?
                as usize,
            pci_address: [
                attribute(CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID)?,
                attribute(CU_DEVICE_ATTRIBUTE_PCI_BUS_ID)?,
                attribute(CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID)?,
            ],
            device,
        })
    }

    /// The card whose context is current on this thread, or else the first.
    pub(crate) fn current() -> Result<Self> {
        libraries::driver()?;
        let mut device = 0;
        // SAFETY: the driver has started, and the pointer is valid.
        match unsafe { call!(cuda::cuCtxGetDevice(&mut device)) } {
            // A device's handle is its number.
            Ok(()) => Self::query(device as usize),
            Err(failure)
                if failure.is(cuda::CUresult::CUDA_ERROR_INVALID_CONTEXT)
                    || failure.is(cuda::CUresult::CUDA_ERROR_CONTEXT_IS_DESTROYED) =>
            {
                Self::query(0)
            }
            Err(failure) => Err(failure.into()),
        }
    }
}

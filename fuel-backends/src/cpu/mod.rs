//! The CPU backend.
//!
//! Elementwise work runs in a block interpreter (`block`), products in a packed micro-kernel
//! (`gemm`), and both on rayon's threads with the widest vectors that the processor has.

// Threads write to one buffer through raw pointers, after `Context::new` has checked the launch.
#![allow(unsafe_code)]

mod array;
mod attention;
mod block;
mod buffer;
mod context;
mod copy;
mod dense;
mod gather;
mod gemm;
mod guard;
mod halves;
mod host;
mod lookahead;
mod map;
mod math;
mod memory;
mod rows;
mod scan;
mod scatter;
mod simd;
mod sort;
mod threads;
mod transpose;
mod windows;

use fuel_core::{
    DType, Error, Fault, Result,
    backend::{Buffer, CompiledKernel, DeviceDescription, DynBackendDevice, HostData},
    kernel::{AttentionDims, Family, Geometry, Kernel, Launch, MatmulDims},
    reference::{self, read_range},
};
use pulp::Arch;

pub use simd::SimdLevel;
pub use threads::start_threads;

use block::{Code, Pass};
use buffer::CpuBuffer;
use context::{Context, Source};

/// The backend behind `Device::cpu()`. It uses as many threads as rayon's current pool has.
#[derive(Debug)]
pub struct CpuBackend {
    level: SimdLevel,
    arch: Arch,
}

impl CpuBackend {
    /// A backend with the widest vectors that the processor has.
    pub fn new() -> Self {
        let widest =
            SimdLevel::available().into_iter().find_map(|level| Self::with_simd(level).ok());
        widest.unwrap_or(Self { level: SimdLevel::Scalar, arch: Arch::Scalar })
    }

    /// A backend that uses just `level`, or an error if the processor lacks it.
    pub fn with_simd(level: SimdLevel) -> Result<Self> {
        let arch =
            level.arch().ok_or_else(|| Error::Device(format!("this processor has no {level}")))?;
        Ok(Self { level, arch })
    }

    /// The memory of one of its buffers, which is aligned for the buffer's dtype.
    pub fn bytes(buffer: &Buffer) -> Result<&[u8]> {
        buffer.get().and_then(CpuBuffer::align).map(CpuBuffer::bytes)
    }

    /// [`bytes`](Self::bytes), to be written.
    pub fn bytes_mut(buffer: &mut Buffer) -> Result<&mut [u8]> {
        buffer.get_mut().and_then(CpuBuffer::bytes_mut)
    }
}

impl Default for CpuBackend {
    fn default() -> Self {
        Self::new()
    }
}

struct CpuKernel {
    kernel: Kernel,
    body: Code,
    /// For a rows kernel.
    passes: Vec<Pass>,
    /// For an attention kernel.
    score: Option<Code>,
}

impl DynBackendDevice for CpuBackend {
    fn describe(&self) -> DeviceDescription {
        host::describe(self.level)
    }

    fn allocate(&self, dtype: DType, count: usize) -> Result<Buffer> {
        CpuBuffer::allocate(dtype, count).map(Buffer::new)
    }

    fn upload(&self, dtype: DType, data: HostData) -> Result<Buffer> {
        CpuBuffer::adopt(dtype, data).map(Buffer::new)
    }

    fn download(&self, buffer: &Buffer, byte_offset: usize, destination: &mut [u8]) -> Result<()> {
        read_range(buffer.get::<CpuBuffer>()?.bytes(), byte_offset, destination)
    }

    fn compile(&self, kernel: &Kernel) -> Result<Option<CompiledKernel>> {
        kernel.validate()?;
        let body = Code::new(&kernel.body, &kernel.outputs);
        let (passes, score) = match &kernel.family {
            Family::Rows => (body.passes(), None),
            Family::Attention { score } => (Vec::new(), Some(Code::new(score, &[]))),
            _ => (Vec::new(), None),
        };
        Ok(Some(CompiledKernel::new(CpuKernel { kernel: kernel.clone(), body, passes, score })))
    }

    fn launch(&self, kernel: &CompiledKernel, launch: Launch<'_>) -> Result<Option<Fault>> {
        let CpuKernel { kernel, body, passes, score } = kernel.get()?;
        if matches!(kernel.family, Family::User { .. }) {
            return reference::run(kernel, launch.try_map(Self::bytes, Self::bytes_mut)?);
        }
        let context = Context::new(self.arch, kernel, launch)?;
        let dims = |input: usize| context.sources[input].view.dims();
        let ran = match (&kernel.family, &context.geometry, score) {
            (Family::Map, ..) => Some(map::run(body, &context)),
            (Family::Rows, &Geometry::Along(axis), _) => {
                Some(rows::run(body, passes, &context, axis))
            }
            (Family::Gather, &Geometry::Indexed(axis), _) => {
                Some(gather::run(body, &context, axis))
            }
            (Family::Matmul, ..) => {
                MatmulDims::of(dims(0), dims(1)).map(|dims| gemm::run(body, &context, dims))
            }
            (Family::Attention { .. }, _, Some(score)) => {
                AttentionDims::of(dims(0), dims(1), dims(2))
                    .map(|dims| attention::run(score, body, &context, dims))
            }
            (&Family::Conv { transposed }, Geometry::Window(window), _) => {
                Some(windows::conv(body, &context, window, transposed))
            }
            (&Family::Pool(op), Geometry::Window(window), _) => {
                Some(windows::pool(body, &context, window, op))
            }
            (&Family::Scatter(op), &Geometry::Indexed(axis), _) => {
                Some(scatter::run(body, &context, axis, op))
            }
            (&Family::Scan(op), &Geometry::Along(axis), _) => {
                Some(scan::run(body, &context, axis, op))
            }
            (&Family::Sort { descending }, &Geometry::Along(axis), _) => {
                Some(sort::run(body, &context, axis, descending))
            }
            _ => None,
        };
        ran.ok_or_else(|| Error::Argument("the launch does not fit its kernel".into()))??;
        Ok(context.into_fault())
    }

    fn appends_in_place(&self) -> bool {
        true
    }

    fn prefers_channels_last(&self) -> bool {
        true
    }

    fn release_idle_memory(&self) {
        memory::release_idle();
    }

    fn synchronize(&self) -> Result<()> {
        Ok(())
    }
}

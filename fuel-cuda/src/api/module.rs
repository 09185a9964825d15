//! Loaded cubins, and launches of their kernels.

use std::{
    ffi::{CString, c_void},
    ptr,
    sync::Arc,
};

use cudarc::driver::sys as cuda;
use fuel_core::{Error, Result};
use smallvec::SmallVec;

use super::{Failure, Handle, context::CudaStream, released};

/// A cubin, loaded for use by one stream.
pub struct Module {
    stream: Arc<CudaStream>,
    handle: Handle<cuda::CUmod_st>,
    /// A driver that loads kernels lazily may come back to it.
    _cubin: Vec<u8>,
}

impl Module {
    /// `cubin` must be whole, as NVRTC gave it: the driver takes its length from its header.
    pub fn load(stream: &Arc<CudaStream>, cubin: &[u8]) -> Result<Arc<Self>> {
        let cubin = cubin.to_vec();
        let (mut handle, image) = (Handle::null(), cubin.as_ptr().cast());
        // SAFETY: the pointers are valid, and the image is whole.
        let load = || unsafe { call!(cuda::cuModuleLoadData(&mut handle.0, image)) };
        stream.context.with(load).map_err(|failure| failure.allocating(cubin.len()))?;
        Ok(Arc::new(Self { stream: stream.clone(), handle, _cubin: cubin }))
    }

    pub fn function(self: &Arc<Self>, name: &str) -> Result<Function> {
        let (mut handle, name) = (Handle::null(), CString::new(name).map_err(Error::wrap)?);
        // SAFETY: the module is alive, and the pointers are valid.
        self.stream.context.with(|| unsafe {
            call!(cuda::cuModuleGetFunction(&mut handle.0, self.handle.0, name.as_ptr()))
        })?;
        Ok(Function { _module: self.clone(), handle })
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        let _ = self.stream.synchronize();
        // SAFETY: its kernels have finished, and each of its functions holds `self`.
        released(
            self.stream.context.with(|| unsafe { call!(cuda::cuModuleUnload(self.handle.0)) }),
        );
    }
}

/// A kernel whose parameters are some pointers and then one struct of words.
pub struct Function {
    _module: Arc<Module>,
    handle: Handle<cuda::CUfunc_st>,
}

/// What a kernel is launched with. There must be as many pointers and words as it declares, and
/// they must keep it inside live memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Arguments {
    pub grid: [u32; 3],
    pub threads: u32,
    pub pointers: SmallVec<[u64; 8]>,
    pub words: Arc<[u32]>,
}

impl Function {
    /// Calls `with` on the driver's form of a launch, whose pointers last until it returns.
    pub(super) fn describe(
        &self,
        arguments: &Arguments,
        with: impl FnOnce(&cuda::CUDA_KERNEL_NODE_PARAMS) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let pointers = arguments.pointers.iter().map(|pointer| ptr::from_ref(pointer).cast());
        let parameters = pointers.chain([arguments.words.as_ptr().cast::<c_void>()]);
        let mut parameters: SmallVec<[_; 16]> = parameters.map(<*const _>::cast_mut).collect();
        with(&cuda::CUDA_KERNEL_NODE_PARAMS {
            func: self.handle.0,
            gridDimX: arguments.grid[0],
            gridDimY: arguments.grid[1],
            gridDimZ: arguments.grid[2],
            blockDimX: arguments.threads,
            blockDimY: 1,
            blockDimZ: 1,
            sharedMemBytes: 0,
            kernelParams: parameters.as_mut_ptr(),
            extra: ptr::null_mut(),
            kern: ptr::null_mut(),
            ctx: ptr::null_mut(),
        })
    }

    pub fn launch(&self, arguments: &Arguments, stream: &CudaStream) -> Result<()> {
        let _bound = stream.context.bind()?;
        // SAFETY: the arguments fit the kernel, and the driver copies them before it returns.
        Ok(self.describe(arguments, |launch| unsafe {
            call!(cuda::cuLaunchKernel(
                launch.func,
                launch.gridDimX,
                launch.gridDimY,
                launch.gridDimZ,
                launch.blockDimX,
                launch.blockDimY,
                launch.blockDimZ,
                launch.sharedMemBytes,
                stream.handle.0,
                launch.kernelParams,
                launch.extra,
            ))
        })?)
    }
}

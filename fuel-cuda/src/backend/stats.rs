//! The counts that a backend's parts keep, gathered.

use std::sync::atomic::Ordering::Relaxed;

use super::CudaBackend;

/// What a [`CudaBackend`] has done since it was opened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CudaStats {
    /// Runs of NVRTC.
    pub programs: usize,
    /// The kernels in those runs.
    pub kernels_compiled: usize,
    /// Kernels that were found in the disk cache.
    pub kernels_read: usize,
    /// Products that went to cuBLASLt.
    pub cublaslt_calls: usize,
    /// Problems that cuBLASLt was asked to plan.
    pub cublaslt_plans: usize,
    /// Launches of CUDA graphs.
    pub replays: usize,
    /// The nodes that were updated for those launches.
    pub updated_nodes: usize,
}

impl CudaBackend {
    /// What the backend has done so far.
    pub fn stats(&self) -> CudaStats {
        let (compiler, (replays, updated_nodes)) =
            (&self.queue.compiler, self.queue.replays_and_updates());
        CudaStats {
            programs: compiler.programs.load(Relaxed),
            kernels_compiled: compiler.compiled.load(Relaxed),
            kernels_read: compiler.read_from_disk.load(Relaxed),
            cublaslt_calls: self.blas.calls.load(Relaxed) as usize,
            cublaslt_plans: self.blas.plans.load(Relaxed) as usize,
            replays,
            updated_nodes,
        }
    }
}

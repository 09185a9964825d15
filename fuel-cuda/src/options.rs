//! How a backend is set up.

use std::{env, path::PathBuf};

/// How a [`CudaBackend`](crate::CudaBackend) is set up.
///
/// By default all is on. `FUEL_CUDA_DISABLE` turns off those of `graphs`, `pooling`, `cublaslt`,
/// `tensor-cores` and `cache` that it lists, with commas between them.
#[derive(Clone, Debug)]
pub struct CudaOptions {
    /// Whether evaluations that repeat are replayed as CUDA graphs.
    pub graphs: bool,
    /// Whether freed memory is reused. If not, a memory checker sees each buffer's true bounds.
    pub pooling: bool,
    /// Products of at least this many multiply-adds go to cuBLASLt, if it is installed. Smaller
    /// ones gain more from an epilogue in the same kernel. In `F32` and `F64`, a product of up to
    /// 32 rows or columns must have 512 times as many.
    pub cublaslt_from: Option<usize>,
    /// Whether generated kernels multiply half types on tensor cores.
    pub tensor_cores: bool,
    /// Where cubins are kept: `cuda` in `FUEL_CACHE_DIR`, or else in `fuel` in the user's cache.
    pub cache_folder: Option<PathBuf>,
}

impl Default for CudaOptions {
    fn default() -> Self {
        let disabled = env::var("FUEL_CUDA_DISABLE").unwrap_or_default();
        let is_on = |name: &str| !disabled.split(',').any(|listed| listed.trim() == name);
        let named = env::var_os("FUEL_CACHE_DIR").filter(|folder| !folder.is_empty());
        let cache = named.map(PathBuf::from).or_else(|| Some(dirs::cache_dir()?.join("fuel")));
        Self {
            graphs: is_on("graphs"),
            pooling: is_on("pooling"),
            cublaslt_from: is_on("cublaslt").then_some(1 << 18),
            tensor_cores: is_on("tensor-cores"),
            cache_folder: cache.filter(|_| is_on("cache")).map(|cache| cache.join("cuda")),
        }
    }
}

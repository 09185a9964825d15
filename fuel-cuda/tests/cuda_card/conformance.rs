//! The conformance suite, with each buffer in an allocation of its exact size.

use std::sync::Arc;

use fuel_core::kernel::{Family, Kernel};
use fuel_cuda::{CudaBackend, CudaDevice, CudaOptions};

use crate::suite::assert_conforms;

fn backend(id: usize, cublaslt_from: Option<usize>) -> Arc<CudaBackend> {
    let options = CudaOptions { pooling: false, cublaslt_from, ..CudaOptions::default() };
    Arc::new(CudaBackend::with_options(id, &options).unwrap())
}

macro_rules! families {
    ($($name:ident: $family:pat,)+) => {
        // A new family does not compile until it has a test.
        const _: fn(&Family) = |family| match family { $($family)|+ | Family::Matmul | Family::User { .. } => {} };

        $(#[test]
        #[ignore = "needs a CUDA card"]
        fn $name() {
            assert_conforms(&backend(0, None), |kernel| matches!(kernel.family, $family));
        })+
    };
}

families! {
    generated_attention: Family::Attention { .. },
    generated_convolutions: Family::Conv { .. },
    generated_maps_and_rows: Family::Map | Family::Rows | Family::Pool(_),
    generated_indexing: Family::Gather | Family::Scatter(_) | Family::Scan(_) | Family::Sort { .. },
}

/// One after the other, so that the second finds the first's kernels in the disk cache.
#[test]
#[ignore = "needs a CUDA card"]
fn matmuls_generated_and_on_cublaslt() {
    assert_conforms(&backend(0, None), |kernel| kernel.family == Family::Matmul);
    let backend = backend(0, Some(0));
    let checks = assert_conforms(&backend, |kernel| kernel.family == Family::Matmul);
    let stats = backend.stats();
    // It takes about a fifth: not integers, mixed dtypes, vectors, or layouts that it cannot walk.
    assert!(stats.cublaslt_calls > checks / 6, "is cuBLASLt installed? {stats:?} of {checks}");
    assert!(stats.cublaslt_plans < stats.cublaslt_calls);
}

/// The stand-in's last card is a Turing, whose conversions and tensor cores differ.
#[test]
#[ignore = "needs a CUDA card"]
fn halves_on_the_last_card() {
    let is_wanted = |kernel: &Kernel| match kernel.family {
        Family::Map => kernel.uses(fuel_core::DType::BF16),
        Family::Matmul | Family::Attention { .. } => {
            kernel.inputs[..2] == [fuel_core::DType::F16; 2]
        }
        _ => false,
    };
    assert_conforms(&backend(CudaDevice::count().unwrap() - 1, None), is_wanted);
}

//! Submissions that nest, or that do not reach their end.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fuel_core::{
    DType, Result, View,
    backend::{DynBackendDevice, Started},
    kernel::{BinaryOp, Expr, Family, Geometry, Kernel, Launch, Operand, Step},
};
use fuel_cuda::{CudaBackend, CudaOptions};

use crate::{controls::*, tensors::open};

/// What starts a division of integers, which takes a fault flag.
fn division(backend: &CudaBackend) -> Result<impl Fn() -> Result<Started>> {
    let dtype = DType::U32;
    let body = [Expr::Load(0), Expr::Binary(BinaryOp::Div, 0, 0)].map(|it| Step::new(it, dtype));
    let kernel =
        Kernel { family: Family::Map, inputs: vec![dtype], body: body.into(), outputs: vec![1] };
    let (kernel, input) = (backend.compile(&kernel)?.unwrap(), backend.allocate(dtype, 1)?);
    Ok(move || {
        let (mut output, view) = (backend.allocate(dtype, 1)?, View::contiguous(&[1]));
        let inputs = vec![Operand::new(&input, dtype, view.clone())];
        let outputs = vec![Operand::new(&mut output, dtype, view)];
        let launch = Launch { count: 1, geometry: Geometry::Flat, inputs, outputs, scalars: &[] };
        backend.start(&kernel, launch)
    })
}

#[test]
#[ignore = "needs the stand-in CUDA driver"]
fn a_nested_submission_is_issued_when_it_returns() -> Result<()> {
    without_leaks(|| {
        let (backend, _) = open(0, &CudaOptions::default())?;
        let (divide, before) = (division(&backend)?, calls(c"cuLaunchKernel"));
        backend.submit(&mut || {
            divide()?;
            assert_eq!(calls(c"cuLaunchKernel"), before);
            backend.submit(&mut || divide().map(drop))?;
            assert_eq!(calls(c"cuLaunchKernel"), before + 2);
            Ok(())
        })
    })
}

#[test]
#[ignore = "needs the stand-in CUDA driver"]
fn a_submission_fails_if_its_launch_fails_in_a_nested_one() -> Result<()> {
    without_leaks(|| {
        let (backend, _) = open(0, &CudaOptions::default())?;
        let divide = division(&backend)?;
        fail(c"cuLaunchKernel", 0, LAUNCH_OUT_OF_RESOURCES);
        let outer = backend.submit(&mut || {
            divide()?;
            assert!(backend.submit(&mut || Ok(())).is_err());
            Ok(())
        });
        assert!(outer.unwrap_err().to_string().contains("cuLaunchKernel"));
        backend.submit(&mut || divide().map(drop))
    })
}

#[test]
#[ignore = "needs the stand-in CUDA driver"]
fn flags_are_still_reused_after_a_panic() -> Result<()> {
    without_leaks(|| {
        let (backend, _) = open(0, &CudaOptions::default())?;
        let divide = division(&backend)?;
        let panicking = || backend.submit(&mut || divide().map(|_| panic!("on purpose")));
        assert!(catch_unwind(AssertUnwindSafe(panicking)).is_err());
        let pages = calls(c"cuMemHostAlloc");
        // More than a page of flags.
        for _ in 0..300 {
            divide()?;
            backend.synchronize()?;
        }
        assert_eq!(calls(c"cuMemHostAlloc"), pages);
        Ok(())
    })
}

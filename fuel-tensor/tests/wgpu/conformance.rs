//! Agreement with the reference interpreter and with the CPU.

use fuel_tensor::{
    DType, Device, RandomStream, Result, Tensor,
    backend::{conformance, wgpu::Capabilities},
};

use crate::open;

/// `FUEL_WGPU_BASELINE` and the driver's own settings choose what is tested.
#[test]
#[ignore = "needs a wgpu adapter"]
fn the_suite_passes_and_nothing_is_declined() {
    let report = conformance::run(&open(Capabilities::default()).0);
    println!("{report}");
    assert!(report.passed() && report.declined().count() == 0);
}

/// All of the suite that another subgroup width can change.
#[test]
#[ignore = "needs a wgpu adapter"]
fn the_families_that_use_subgroups_pass() {
    let report = conformance::run_where(&open(Capabilities::default()).0, |kernel| {
        ["rows", "matmul", "attention"].contains(&kernel.family.name())
    });
    println!("{report}");
    assert!(report.passed() && report.declined().count() == 0);
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn uniform_draws_have_the_bits_of_the_cpus() -> Result<()> {
    let draw = |device: &Device| -> Result<Vec<f32>> {
        let stream = RandomStream::new(7);
        let mut draws = Vec::new();
        for count in [1, 7, 4096, 10_001] {
            draws.push(Tensor::rand_from(&stream, 0f32, 1., count, device)?);
            let (zero, one) = (half::bf16::ZERO, half::bf16::ONE);
            draws.push(Tensor::rand_from(&stream, zero, one, count, device)?.to_dtype(DType::F32)?);
            draws.push(
                Tensor::randint_from(&stream, -5i64, 999, count, device)?.to_dtype(DType::F32)?,
            );
        }
        Tensor::cat(&draws, 0)?.to_vec1()
    };
    assert!(draw(&open(Capabilities::default()).0)? == draw(&Device::cpu())?);
    Ok(())
}

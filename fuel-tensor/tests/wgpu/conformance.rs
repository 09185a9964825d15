//! Agreement with the reference interpreter and with the CPU.

use fuel_tensor::{
    DType, Device, RandomStream, Result, Tensor,
    backend::{conformance, wgpu::Capabilities},
};

use crate::open;

/// Runs the suite's checks of the families that are `wanted`. `FUEL_WGPU_BASELINE` and the driver's
/// own settings choose what they run on.
///
/// Lavapipe takes too long for CI to compile all their programs. So `FUEL_SUITE_SAMPLE=N` takes a
/// share of the families whose programs are large, and another share for each `N`.
fn assert_conforms(wanted: fn(&str) -> bool) {
    let mut turn = std::env::var("FUEL_SUITE_SAMPLE").ok().map(|n| n.parse::<usize>().unwrap());
    let report = conformance::run_where(&open(Capabilities::default()).0, |kernel| {
        let family = kernel.family.name();
        // Primes, so that no layout always gets the turn.
        let one_in = match family {
            "conv" => 127,
            "matmul" | "attention" => 71,
            "rows" => 17,
            _ => 1,
        };
        turn = turn.map(|turn| turn + 1);
        wanted(family) && turn.is_none_or(|turn| turn % one_in == 0)
    });
    println!("{report}");
    assert!(report.passed() && report.declined().count() == 0);
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn the_suite_passes_where_it_uses_subgroups() {
    assert_conforms(uses_subgroups);
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn the_suite_passes_elsewhere() {
    assert_conforms(|family| !uses_subgroups(family));
}

fn uses_subgroups(family: &str) -> bool {
    ["rows", "matmul", "attention", "conv"].contains(&family)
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

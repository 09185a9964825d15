//! The suite passes right backends, and catches each planted fault.

use std::{collections::HashSet, sync::Arc};

use fuel_tensor::{
    DType, Device, DeviceLocation, Fault, Result,
    backend::{
        BinaryOp, CompareOp, CpuBackend, DeviceDescription, Distribution, Expr, Family, Geometry,
        Kernel, Launch, Operand, ReduceOp, Scalar, SimdLevel, UnaryOp, View,
        conformance::{self, Layout, Outcome, Report},
        reference,
    },
};

use crate::planted::{Planted, Run};

#[test]
fn the_cpu_passes_and_declines_nothing_at_every_simd_level() {
    for level in SimdLevel::available() {
        let device = Device::custom(Arc::new(CpuBackend::with_simd(level).unwrap()));
        let report = conformance::run(&device);
        assert_eq!(report.device.location, device.location());
        assert!(report.passed() && report.declined().count() == 0, "{report}");
    }
}

#[test]
fn kernels_cover_every_op_and_stay_within_the_operand_limit() {
    let mut device = DeviceDescription::custom("limited");
    for limit in [4, 8, 48] {
        device.limits.max_operands = limit;
        let kernels = conformance::kernels(&device);
        assert!(kernels.len() < 400, "{} kernels", kernels.len());
        for kernel in &kernels {
            kernel.validate().unwrap();
            assert!(kernel.inputs.len() + kernel.outputs.len() <= limit, "{kernel:?}");
        }
        let families: HashSet<_> = kernels.iter().map(|kernel| kernel.family.name()).collect();
        assert_eq!(families.len(), 10);

        let steps = kernels.iter().flat_map(|kernel| &kernel.body);
        let mut seen = HashSet::new();
        for step in steps {
            seen.insert(match step.expr {
                Expr::Random(distribution, _) => Expr::Random(distribution, 0),
                other => other.map_operands(|_| 0),
            });
        }
        let wanted = (UnaryOp::ALL.iter().map(|&op| Expr::Unary(op, 0)))
            .chain(BinaryOp::ALL.iter().map(|&op| Expr::Binary(op, 0, 0)))
            .chain(CompareOp::ALL.iter().map(|&op| Expr::Compare(op, 0, 0)))
            .chain(ReduceOp::ALL.iter().map(|&op| Expr::Reduce(op, 0)))
            .chain(Distribution::ALL.iter().map(|&from| Expr::Random(from, 0)));
        for expr in wanted {
            assert!(seen.contains(&expr), "no kernel has {expr:?}");
        }
    }
}

/// Declining the rest keeps each run short.
fn maps(kernel: &Kernel) -> bool {
    kernel.family == Family::Map && kernel.inputs.first() == Some(&DType::F16)
}

fn rows(kernel: &Kernel) -> bool {
    kernel.family == Family::Rows && kernel.inputs.first() == Some(&DType::BF16)
}

fn products(kernel: &Kernel) -> bool {
    kernel.family == Family::Matmul && kernel.inputs == [DType::F32; 2] && kernel.body.len() == 1
}

fn report(takes: fn(&Kernel) -> bool, run: Run) -> Report {
    conformance::run(&Planted::taking(takes).running(run).device())
}

#[track_caller]
fn assert_caught(report: &Report, layout: Layout, words: &str) {
    assert!(!report.passed() && report.to_string().contains("WRONG"));
    let mut wrong = report.wrong().filter(|check| check.layout == layout);
    assert!(wrong.any(|check| check.to_string().contains(words)), "{report}");
}

/// Runs the kernel, then lets `spoil` change each output.
fn run_then(
    kernel: &Kernel,
    launch: Launch<'_, [u8]>,
    spoil: impl Fn(Expr, &[Operand<&[u8]>], &mut Operand<&mut [u8]>),
) -> Result<Option<Fault>> {
    let Launch { count, geometry, inputs, mut outputs, scalars } = launch;
    let lent =
        outputs.iter_mut().map(|to| Operand::new(&mut *to.buffer, to.dtype, to.view.clone()));
    let launch =
        Launch { count, geometry, inputs: inputs.clone(), outputs: lent.collect(), scalars };
    let fault = reference::run(kernel, launch)?;
    for (output, &step) in outputs.iter_mut().zip(&kernel.outputs) {
        spoil(kernel.body[step].expr, &inputs, output);
    }
    Ok(fault)
}

/// Runs the kernel with `fold` in place of the reduction `op` of input 0.
fn run_with_reduction(
    kernel: &Kernel,
    launch: Launch<'_, [u8]>,
    op: ReduceOp,
    fold: fn(f64, f64) -> f64,
) -> Result<Option<Fault>> {
    let Geometry::Along(axis) = launch.geometry else { panic!("not a rows kernel") };
    run_then(kernel, launch, |expr, inputs, output| {
        for row in (0..output.view.count()).filter(|_| expr == Expr::Reduce(op, 0)) {
            let values = axis.positions(row).map(|position| element(&inputs[0], position));
            let result = Scalar::Float(values.reduce(fold).unwrap());
            result.write(output.buffer, output.dtype, output.view.locate(row));
        }
    })
}

fn element(input: &Operand<&[u8]>, position: usize) -> f64 {
    Scalar::read(input.buffer, input.dtype, input.view.locate(position)).as_f64()
}

#[test]
fn a_right_backend_that_declines_much_passes() {
    let mut backend = Planted::taking(|kernel| maps(kernel) || rows(kernel) || products(kernel));
    backend.description.limits.max_operands = 4;
    let report = conformance::run(&backend.device());
    assert!(report.passed(), "{report}");
    for check in report.checks.iter().filter(|check| check.family == "sort") {
        assert_eq!(check.outcome, Outcome::Declined);
    }
    let text = report.to_string();
    assert!(["passed", "partly", "declined"].iter().all(|word| text.contains(word)), "{text}");
}

#[test]
fn catches_a_backend_that_ignores_offsets() {
    let report = report(maps, |kernel, mut launch| {
        launch.inputs.iter_mut().for_each(|input| input.view = View::new(input.view.axes(), 0));
        reference::run(kernel, launch)
    });
    assert_caught(&report, Layout::Offset, "element 0 of output 0");
    assert!(report.wrong().all(|check| check.layout != Layout::Contiguous), "{report}");
}

#[test]
fn catches_a_wrong_tail() {
    let report = report(maps, |kernel, launch| {
        run_then(kernel, launch, |_, _, output| {
            let count = output.view.count();
            for position in (count / 16 * 16..count).filter(|_| count > 16) {
                Scalar::Int(0).write(output.buffer, output.dtype, output.view.locate(position));
            }
        })
    });
    assert_caught(&report, Layout::Contiguous, "giving [17]: element 16 ");
}

#[test]
fn catches_a_store_past_the_tail() {
    let report = report(maps, |kernel, launch| {
        run_then(kernel, launch, |_, _, output| {
            let end = output.view.span() * output.dtype.size_in_bytes();
            output.buffer[end..].fill(0);
        })
    });
    assert_caught(&report, Layout::NarrowedOutput, "was written");
}

#[test]
fn catches_a_maximum_that_drops_nan() {
    let report =
        report(rows, |kernel, launch| run_with_reduction(kernel, launch, ReduceOp::Max, f64::max));
    assert_caught(&report, Layout::Contiguous, "not NaN");
}

#[test]
fn catches_a_sum_that_accumulates_in_bf16() {
    let report = report(rows, |kernel, launch| {
        let add = |total, term| Scalar::Float(total + term).cast(DType::BF16).as_f64();
        run_with_reduction(kernel, launch, ReduceOp::Sum, add)
    });
    assert_caught(&report, Layout::Contiguous, "is 256.0, not 3008.0");
}

#[test]
fn catches_a_product_of_operands_rounded_to_11_bits() {
    let report = report(products, |kernel, launch| {
        let dims = launch.matmul_dims().unwrap();
        run_then(kernel, launch, |_, inputs, output| {
            let rounded = |side: usize, at| {
                Scalar::Float(element(&inputs[side], at)).cast(DType::F16).as_f64()
            };
            for at in 0..dims.count() {
                let (row, right) = (at / dims.n, at / (dims.m * dims.n) * dims.k * dims.n);
                let term =
                    |k| rounded(0, row * dims.k + k) * rounded(1, right + k * dims.n + at % dims.n);
                let sum = Scalar::Float((0..dims.k).map(term).sum());
                sum.write(output.buffer, output.dtype, output.view.locate(at));
            }
        })
    });
    assert_caught(&report, Layout::Contiguous, "full precision");
    assert!(report.wrong().all(|check| check.case.starts_with("full precision")), "{report}");
}

#[test]
fn catches_a_pack_that_outlives_its_view() {
    let report = report(products, |kernel, mut launch| {
        for input in launch.inputs.iter_mut().filter(|input| input.persistent) {
            input.view = View::new(input.view.axes(), 0);
        }
        reference::run(kernel, launch)
    });
    assert_caught(&report, Layout::Persistent, "through another view");
}

#[test]
fn catches_a_fault_that_is_not_reported() {
    let gathers = |kernel: &Kernel| kernel.family == Family::Gather;
    let report = report(gathers, |kernel, launch| reference::run(kernel, launch).map(|_| None));
    assert_caught(&report, Layout::Contiguous, "the fault is None");
}

#[test]
fn errors_and_panics_count_as_wrong() {
    let report = report(products, |_, launch| match launch.count {
        1 => std::panic::resume_unwind(Box::new("a planted panic")),
        _ => fuel_tensor::bail!("a planted error"),
    });
    assert_caught(&report, Layout::Contiguous, "panicked: a planted panic");
    assert_caught(&report, Layout::Contiguous, "a planted error");
}

#[test]
fn only_a_gpu_may_flush_subnormals() {
    let flushing = || {
        Planted::taking(maps).running(|kernel, launch| {
            run_then(kernel, launch, |_, _, output| {
                for position in (0..output.view.count()).filter(|_| output.dtype == DType::F16) {
                    let at = output.view.locate(position);
                    let value = Scalar::read(output.buffer, output.dtype, at).as_f64();
                    if value.abs() < half::f16::MIN_POSITIVE.to_f64() {
                        Scalar::Float(value * 0.0).write(output.buffer, output.dtype, at);
                    }
                }
            })
        })
    };
    assert!(!conformance::run(&flushing().device()).passed());

    let mut gpu = flushing();
    gpu.description.location = DeviceLocation::Wgpu { adapter_index: 99 };
    let report = conformance::run(&gpu.device());
    assert!(report.passed(), "{report}");
}

//! Laziness: what stays pending, what a fault spoils, and memory without reads.

use fuel_tensor::{DType, Error, Fault, Result, Tensor};

use crate::{kernels, private_cpu, sample, values};

#[test]
fn views_constants_and_widening_casts_cost_nothing() -> Result<()> {
    let device = private_cpu();
    let halves = Tensor::from_vec(vec![half::bf16::ONE; 600], (20, 30), &device)?;
    let huge = Tensor::zeros((1 << 20, 1 << 20), DType::F32, &device)?;
    let view = halves.to_dtype(DType::F32)?.t()?.narrow(0, 2, 9)?;
    assert_eq!(kernels(&[&view, &huge])?, 0);
    assert_eq!(device.counters().live_bytes, 1200);
    assert_eq!(values(&view)?, [1.0; 180]);
    Ok(())
}

#[test]
fn a_fault_sticks_to_its_dependents_alone() -> Result<()> {
    let device = private_cpu();
    let before = (Tensor::new([6i32, 7], &device)? + 1.0)?;
    let (quotient, line) = ((&before / Tensor::new([1i32, 0], &device)?)?, line!());
    let (after, beside) = ((&quotient + 1.0)?, (&before * 2.0)?);
    assert!(fuel_tensor::eval(&[&after, &beside]).is_err());
    for spoiled in
        [quotient.clone(), after.clone(), after.sum_all()?, after.to_device(&private_cpu())?]
    {
        let error = spoiled.eval().unwrap_err();
        assert!(matches!(error.root_cause(), Error::Fault(Fault::DivisionByZero)));
        assert!(error.to_string().ends_with(&format!("evaluation.rs:{line})")), "{error}");
    }
    assert_eq!((before.to_vec1::<i32>()?, beside.to_vec1::<i32>()?), (vec![7, 8], vec![14, 16]));
    Ok(())
}

#[test]
fn deep_graphs_need_no_deep_stack() {
    let chain = || {
        let device = private_cpu();
        for read in [true, false] {
            let mut x = Tensor::new([0i64], &device)?;
            for _ in 0..500_000 {
                x = (x + 1.0)?;
            }
            assert!(!read || x.to_vec1::<i64>()? == [500_000]);
        }
        let (mut x, other) = (Tensor::new([0i64], &device)?, private_cpu());
        for _ in 0..5000 {
            x = (x.to_device(&other)? + 1.0)?.to_device(&device)?;
        }
        assert_eq!(x.to_vec1::<i64>()?, [5000]);
        Ok::<_, Error>(())
    };
    std::thread::Builder::new()
        .stack_size(256 << 10)
        .spawn(chain)
        .unwrap()
        .join()
        .unwrap()
        .unwrap();
}

#[test]
fn a_loop_that_never_reads_stays_small_and_repeats_its_plans() -> Result<()> {
    let device = private_cpu();
    let mut mean = Tensor::zeros(4, DType::F32, &device)?;
    let mut halfway = device.counters();
    for step in 0..50_000 {
        let sample = Tensor::new([1f32, 2.0, 3.0, 4.0], &device)?;
        mean = (&mean + ((sample - &mean)? / (step + 1) as f64)?)?;
        if step == 25_000 {
            halfway = device.counters();
        }
    }
    let end = device.counters();
    assert_eq!((end.peak_bytes, end.plans), (halfway.peak_bytes, halfway.plans));
    assert_eq!(values(&mean)?, [1.0, 2.0, 3.0, 4.0]);
    Ok(())
}

#[test]
fn large_inputs_of_unread_work_do_not_pile_up() -> Result<()> {
    let device = private_cpu();
    let mut total = Tensor::zeros((), DType::F32, &device)?;
    for _ in 0..100 {
        total =
            (total + Tensor::from_vec(vec![0f32; 2 << 20], 2 << 20, &device)?.exp()?.max_all()?)?;
    }
    assert!(device.counters().peak_bytes < 200 << 20, "of 800 MiB in all");
    assert_eq!(total.to_scalar::<f32>()?, 100.0);
    Ok(())
}

#[test]
fn packing_a_weight_changes_no_bits() -> Result<()> {
    let device = private_cpu();
    for dtype in [DType::F32, DType::BF16, DType::F64] {
        for rows in [5, 130] {
            let weight = sample((150, 700), &device)?.to_dtype(dtype)?;
            let x = sample((rows, 700), &device)?.to_dtype(dtype)?;
            let first = values(&x.matmul(&weight.t()?)?)?;
            for _ in 0..3 {
                assert_eq!(values(&x.matmul(&weight.t()?)?)?, first);
            }
        }
    }
    Ok(())
}

#[test]
fn indices_along_an_axis_of_one_fail_if_their_input_does() -> Result<()> {
    let column = sample((3, 1), &private_cpu())?;
    assert_eq!(column.argmax(1)?.to_vec1::<u32>()?, [0; 3]);
    let failing = column.index_select(&Tensor::new([3u32], column.device())?, 0)?;
    assert!(failing.argmax(1)?.eval().is_err() && failing.arg_sort_last_dim(true)?.eval().is_err());
    Ok(())
}

#[test]
fn a_flush_across_devices_stores_no_intermediates() -> Result<()> {
    let (from, to) = (private_cpu(), private_cpu());
    let (batch, mut total) = (sample(64, &from)?, sample(64, &to)?);
    let (turns, ops, bytes) = (2500, 8, 256);
    for _ in 0..turns {
        let term = (2..ops).try_fold(batch.to_device(&to)?, |term, _| term.sin())?;
        total = (total + term)?;
    }
    let counters = to.counters();
    assert!(counters.kernels > 0 && counters.peak_bytes < 2 * turns * bytes, "{counters:?}");
    Ok(())
}

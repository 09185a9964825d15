//! Evaluations that repeat become CUDA graphs, and still follow their arguments.

use fuel_cuda::CudaOptions;
use fuel_tensor::{Device, Result, Tensor};
use rayon::prelude::*;

use crate::tensors::{check_model, distance, noise, open, values, with_cublaslt};

/// Runs the model with the arguments of eight steps, of which the last six must be replays.
fn check_replays(options: &CudaOptions, step: fn(usize) -> (usize, f64, u64)) -> Result<()> {
    let (backend, device) = open(0, options)?;
    let run = |(length, scale, seed)| check_model(&device, length, scale, seed);
    (0..3).map(step).try_for_each(run)?;
    let warm = backend.stats();
    (3..8).map(step).try_for_each(run)?;
    let stats = backend.stats();
    assert_eq!((warm.replays, stats.replays), (1, 6));
    assert!(stats.updated_nodes >= warm.updated_nodes + 5, "{stats:?}");
    assert_eq!(
        stats.kernels_compiled + stats.kernels_read,
        warm.kernels_compiled + warm.kernels_read
    );
    assert_eq!(stats.cublaslt_plans, warm.cublaslt_plans);
    Ok(())
}

#[test]
#[ignore = "needs a CUDA card"]
fn a_replay_takes_new_scalars() -> Result<()> {
    check_replays(&CudaOptions::default(), |step| (20, 0.5 + step as f64, 0))
}

#[test]
#[ignore = "needs a CUDA card"]
fn a_replay_takes_new_lengths() -> Result<()> {
    check_replays(&CudaOptions::default(), |step| ([20, 48, 18, 33, 47, 21, 40, 19][step], 1.5, 0))
}

#[test]
#[ignore = "needs a CUDA card"]
fn a_replay_takes_new_seeds() -> Result<()> {
    check_replays(&with_cublaslt(), |step| (20, 1.5, step as u64))
}

#[test]
#[ignore = "needs a CUDA card"]
fn a_replay_draws_the_next_random_numbers() -> Result<()> {
    let (backend, device) = open(0, &CudaOptions::default())?;
    let draws = |device: &Device| -> Result<Vec<_>> {
        let stream = fuel_tensor::RandomStream::new(7);
        let step = |_| {
            let parts = (5..10).map(|len| Tensor::rand_from(&stream, 0f32, 1., len, device));
            values(&Tensor::cat(&parts.collect::<Result<Vec<_>>>()?, 0)?)
        };
        (0..6).map(step).collect()
    };
    let drawn = draws(&device)?;
    assert_eq!(drawn, draws(&Device::Cpu)?);
    assert_ne!(drawn[4], drawn[5]);
    assert_eq!(backend.stats().replays, 4);
    Ok(())
}

/// No step is read until all are issued, and each keeps its result, so each has new addresses.
#[test]
#[ignore = "needs a CUDA card"]
fn updating_a_graph_leaves_its_earlier_launches_alone() -> Result<()> {
    let (backend, device) = open(0, &with_cublaslt())?;
    let steps = |device: &Device| {
        let (weight, mut states) =
            (noise(1, &[24, 24], device)?, vec![noise(2, &[9, 24], device)?]);
        for step in 0..8 {
            let layer = |x: &Tensor| (x.matmul(&weight)? / (step + 8) as f64)?.tanh();
            states.push(layer(&layer(&states[step])?)?);
            states[step + 1].eval()?;
        }
        Tensor::stack(&states, 0)
    };
    assert!(distance(&steps(&device)?, &steps(&Device::Cpu)?)? < 1e-5);
    let stats = backend.stats();
    assert!(stats.replays >= 5 && stats.cublaslt_calls == 16, "{stats:?}");
    Ok(())
}

#[test]
#[ignore = "needs a CUDA card"]
fn a_bad_index_in_a_replay_fails_that_step_alone() -> Result<()> {
    let (backend, device) = open(0, &CudaOptions::default())?;
    device.set_fusion(false);
    let table = Tensor::new([1f32, 2., 3.], &device)?;
    let step = |index: u32| {
        let picked = table.index_select(&Tensor::new([0, index], &device)?, 0)?;
        let result = (picked.sqr()?.neg()? + 1.)?.abs()?;
        result.eval().map(|()| result)
    };
    let results = [1, 1, 1, 3, 2].into_iter().map(step).collect::<Result<Vec<_>>>()?;
    assert_eq!(backend.stats().replays, 3);
    assert_eq!((values(&results[2])?, values(&results[4])?), (vec![0., 3.], vec![0., 8.]));
    let error = values(&results[3]).unwrap_err().to_string();
    assert!(error.starts_with("index_select: ") && error.contains("replay.rs"), "{error}");
    Ok(())
}

#[test]
#[ignore = "needs a CUDA card"]
fn threads_share_graphs_and_not_results() -> Result<()> {
    let (backend, device) = open(0, &with_cublaslt())?;
    let threads = rayon::ThreadPoolBuilder::new().num_threads(4).build().unwrap();
    let run = |step: u64| check_model(&device, 20, 1. + step as f64 / 16., step);
    run(0)?;
    threads.install(|| (1..40).into_par_iter().try_for_each(run))?;
    assert_eq!(backend.stats().replays, 38);
    Ok(())
}

#[test]
#[ignore = "needs a CUDA card"]
fn graphs_can_be_turned_off() -> Result<()> {
    let (backend, device) = open(0, &CudaOptions { graphs: false, ..CudaOptions::default() })?;
    (0..5).try_for_each(|seed| check_model(&device, 20, 1.5, seed))?;
    assert_eq!(backend.stats().replays, 0);
    Ok(())
}

/// An update costs about as much as a launch, and that of a product more.
#[test]
#[ignore = "needs a CUDA card"]
fn a_steady_loop_gets_the_same_addresses_and_updates_nothing() -> Result<()> {
    let (backend, device) = open(0, &CudaOptions { pooling: true, ..with_cublaslt() })?;
    let weight = noise(1, &[24, 24], &device)?;
    let step = |seed| {
        let layer = |x: Tensor, _| x.matmul(&weight)?.tanh();
        values(&(0..4).try_fold(noise(seed, &[9, 24], &device)?, layer)?).map(drop)
    };
    (0..8).try_for_each(step)?;
    assert_eq!((backend.stats().replays, backend.stats().updated_nodes), (6, 0));
    Ok(())
}

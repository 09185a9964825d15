//! Running out of memory is an error, and the device goes on.

use fuel_tensor::{DType, Device, Error, Result, Tensor, Var, nn::ops::softmax};

use crate::is_child;

const CPU: &Device = &Device::Cpu;

type Work = fn(usize) -> Result<Tensor>;

fn ramp(count: usize) -> Result<Tensor> {
    Tensor::arange(0i64, count as i64, CPU)?.to_dtype(DType::F32)
}

fn spread(dims: &[usize]) -> Result<Tensor> {
    Tensor::new(0.5f32, CPU)?.broadcast_as(dims)
}

/// Each needs memory in proportion to its argument, in a result or on the way to it.
const WORK: [(&str, Work); 16] = [
    ("map", |n| ramp(n)?.exp()),
    ("rows", |n| softmax(&ramp(n)?, 0)),
    ("sort", |n| ramp(n)?.arg_sort(0, true)),
    ("topk", |n| Ok(ramp(n)?.topk(n / 2, 0)?.0)),
    ("scan", |n| ramp(n)?.cumsum(0)),
    ("cat", |n| ramp(n / 2)?.pad_with_zeros(0, n / 2, 1)),
    ("scatter", |n| spread(&[n])?.index_add(&Tensor::new([1u32], CPU)?, &spread(&[1])?, 0)),
    ("matmul", |n| spread(&[2, 3])?.matmul(&spread(&[3, n / 2])?)),
    ("attention", |n| {
        softmax(&spread(&[2, 1])?.matmul(&spread(&[1, n])?)?, 1)?.matmul(&spread(&[n, 1])?)
    }),
    ("conv", |n| spread(&[1, 1, n])?.conv1d(&spread(&[1, 1, 3])?, 1, 1, 1, 1)),
    ("long filter", |n| spread(&[1, 1, n / 8])?.conv1d(&spread(&[8, 1, n / 8])?, 0, 1, 1, 1)),
    ("long pool", |n| spread(&[1, 1, n / 4])?.max_pool1d(n / 4, 1, 0)),
    ("from_iter", |n| Tensor::from_iter(std::iter::repeat_n(1i64, n / 2), CPU)),
    ("nonzero", |n| spread(&[n / 4])?.nonzero()),
    ("rows to the host", |n| spread(&[n / 8, 1])?.to_vec2::<f32>().and_then(|_| ramp(1))),
    ("gradient", |n| {
        let x = Var::from_tensor(&ramp(n)?)?;
        Ok(x.tanh()?.sum_all()?.backward()?.remove(&x).unwrap())
    }),
];

fn is_out_of_memory(outcome: Result<()>) -> bool {
    let check =
        |error: &Error| assert!(matches!(error.root_cause(), Error::OutOfMemory { .. }), "{error}");
    outcome.inspect_err(check).is_err()
}

#[test]
fn a_limit_on_address_space_gives_errors_and_no_abort() -> Result<()> {
    let name = "memory::a_limit_on_address_space_gives_errors_and_no_abort";
    if !is_child(name, "export RAYON_NUM_THREADS=2 MALLOC_ARENA_MAX=1 && ulimit -v 400000") {
        return Ok(());
    }
    let kept = ramp(1000)?.sqr()?;
    for (name, work) in WORK {
        // From what fits, through what fits only in part, to what cannot.
        let refused = [1 << 20, 30 << 20, 60 << 20, 1 << 27, 1 << 30].map(|count| {
            eprintln!("{name} of {count}");
            is_out_of_memory(work(count).and_then(|result| result.eval()))
        });
        assert!(!refused[0] && refused[4], "{name}: {refused:?}");
        assert_eq!(kept.max_all()?.to_scalar::<f32>()?, 998_001.);
    }
    Ok(())
}

#[test]
fn memory_that_the_pool_keeps_idle_is_given_up_for_a_read() -> Result<()> {
    let name = "memory::memory_that_the_pool_keeps_idle_is_given_up_for_a_read";
    if is_child(name, "export RAYON_NUM_THREADS=2 MALLOC_ARENA_MAX=1 && ulimit -v 1000000") {
        let small = ramp(64 << 20)?;
        small.eval()?;
        ramp(128 << 20)?.eval()?;
        assert_eq!(small.to_vec1::<f32>()?[1 << 20], 1_048_576.);
    }
    Ok(())
}

#[test]
fn with_no_room_for_threads_the_caller_works_alone() -> Result<()> {
    let name = "memory::with_no_room_for_threads_the_caller_works_alone";
    // No stack fits. Many small ones would use up the room, and any allocation could then abort.
    if is_child(name, "export RUST_TEST_THREADS=1 RUST_MIN_STACK=1000000000 && ulimit -v 400000") {
        assert_eq!(spread(&[1 << 20])?.sum_all()?.to_scalar::<f32>()?, 524_288.);
    }
    Ok(())
}

/// The system would grant each of these, and kill the process once they were written.
#[test]
fn results_that_together_pass_the_machines_memory_are_refused() -> Result<()> {
    let (backend, memory) = (CPU.as_dyn(), CPU.as_dyn().describe().memory_bytes.unwrap());
    let mut buffers = Vec::new();
    let mut take = || backend.allocate(DType::U8, memory as usize / 4).map(|it| buffers.push(it));
    if is_child("memory::results_that_together_pass_the_machines_memory_are_refused", "true") {
        assert!((0..100).any(|_| is_out_of_memory(take())));
    }
    Ok(())
}

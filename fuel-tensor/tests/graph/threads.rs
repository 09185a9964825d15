//! Any thread may record, read or drop any tensor, and the number of threads changes no bits.

use std::{sync::Barrier, thread};

use fuel_tensor::{Device, Result, Tensor, nn::ops::softmax};
use rayon::{ThreadPoolBuilder, prelude::*};

use crate::{private_cpu, sample, values};

/// Something of every family, large enough to be shared out.
fn work(weight: &Tensor, rows: usize, device: &Device) -> Result<Tensor> {
    let x = sample((rows, 600), device)?.matmul(weight)?.gelu_erf()?;
    let attended = softmax(&x.matmul(&x.t()?)?, 1)?.matmul(&x)?;
    let single = attended.narrow(0, 0, 1)?.matmul(&weight.t()?)?;
    let long_sum = (attended.unsqueeze(0)? * sample((40, 1, 1), device)?)?.sum_all()?;
    Tensor::cat(&[attended.sum(0)?, single.flatten_all()?, long_sum.unsqueeze(0)?], 0)
}

#[test]
fn the_number_of_threads_changes_no_bits() {
    let results = [1, 2, 5].map(|threads| {
        let (pool, device) =
            (ThreadPoolBuilder::new().num_threads(threads).build().unwrap(), private_cpu());
        pool.install(|| values(&work(&sample((600, 300), &device)?, 100, &device)?)).unwrap()
    });
    assert!(results[0] == results[1] && results[0] == results[2]);
}

#[test]
fn readers_agree_while_the_maker_drops_its_handle() -> Result<()> {
    let device = private_cpu();
    let weight = sample((600, 300), &device)?;
    let expected = values(&work(&weight, 20, &device)?)?;
    for _ in 0..20 {
        let (pending, start) = (work(&weight, 20, &device)?, Barrier::new(7));
        thread::scope(|scope| {
            for own in vec![pending.clone(); 6] {
                scope.spawn(|| {
                    let own = own;
                    start.wait();
                    assert_eq!(values(&own).unwrap(), expected);
                });
            }
            start.wait();
            drop(pending);
        });
    }
    Ok(())
}

#[test]
fn rayon_tasks_evaluate_with_shared_weights() -> Result<()> {
    let device = private_cpu();
    let weight = sample((600, 300), &device)?.tanh()?;
    let run = |rows| values(&work(&weight, rows, &device)?);
    let in_tasks = (2..60).into_par_iter().map(run).collect::<Result<Vec<_>>>()?;
    assert_eq!(in_tasks, (2..60).map(run).collect::<Result<Vec<_>>>()?);
    Ok(())
}

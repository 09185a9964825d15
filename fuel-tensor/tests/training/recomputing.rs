//! Activation checkpointing.

use fuel_tensor::backprop::checkpoint;
use fuel_tensor::nn::ops::dropout;
use fuel_tensor::{Device, Result, Tensor, Var};

use crate::hooked::private_cpu;
use crate::{CPU, gradient, values};

const ROWS: usize = 256;
const WIDTH: usize = 16;

#[derive(Clone, Copy)]
enum Saving {
    Everything,
    EachBlock,
    BlocksInBlocks,
}

fn layer(x: &Tensor, weight: &Tensor) -> Result<Tensor> {
    x + dropout(&x.matmul(weight)?.tanh()?, 0.5)
}

/// The layers of `weights`, in groups of `sizes[0]` that are checkpointed and made of smaller ones.
fn layers(x: &Tensor, weights: &[Var], sizes: &'static [usize]) -> Result<Tensor> {
    let Some((&size, smaller)) = sizes.split_first() else {
        return weights.iter().try_fold(x.clone(), |x, weight| layer(&x, weight));
    };
    weights.chunks(size).map(<[Var]>::to_vec).try_fold(x.clone(), |x, group| {
        checkpoint(&[&x], move |inputs| layers(&inputs[0], &group, smaller))
    })
}

/// The loss, the gradients and then the next draw; and the peak of memory.
fn train(saving: Saving, device: &Device) -> Result<(Vec<Vec<f64>>, usize)> {
    device.set_seed(1)?;
    let weights = (0..32).map(|_| Var::randn(0f32, 0.1, (WIDTH, WIDTH), device));
    let weights = weights.collect::<Result<Vec<_>>>()?;
    let sizes: &[usize] = match saving {
        Saving::Everything => &[],
        Saving::EachBlock => &[4],
        Saving::BlocksInBlocks => &[8, 2],
    };
    // The input has no gradient, so only captured weights make the first block need one.
    let x = Tensor::randn(0f32, 1., (ROWS, WIDTH), device)?;
    let loss = layers(&x, &weights, sizes)?.sqr()?.mean_all()?;
    let grads = loss.backward()?;
    grads.eval()?;
    let peak = device.counters().peak_bytes;
    let mut results = vec![values(&loss)];
    results.extend(weights.iter().map(|weight| gradient(&grads, weight)));
    results.push(values(&Tensor::rand(0f32, 1., 4, device)?));
    Ok((results, peak))
}

#[test]
fn recomputing_gives_the_same_gradients_and_draws_in_less_memory() -> Result<()> {
    let (expected, full_peak) = train(Saving::Everything, &private_cpu())?;
    assert!(expected.iter().flatten().all(|value| value.is_normal()));
    for saving in [Saving::EachBlock, Saving::BlocksInBlocks] {
        let (found, peak) = train(saving, &private_cpu())?;
        assert!(found == expected);
        assert!(peak < full_peak / 3, "{peak} of {full_peak}");
    }
    Ok(())
}

#[test]
fn a_block_may_capture_results_return_its_input_and_be_differentiated_twice() -> Result<()> {
    let x = Var::new(2f64, CPU)?;
    let square = x.sqr()?;
    let captured = square.clone();
    let cube = checkpoint(&[&x], move |inputs| &inputs[0] * &captured)?;
    let same = checkpoint(&[&cube], |inputs| Ok(inputs[0].clone()))?;
    let first = (same + square)?.backward_with_graph()?;
    assert_eq!(gradient(&first, &x), [12. + 4.]);
    assert_eq!(gradient(&first.get(&x).unwrap().backward()?, &x), [12. + 2.]);
    Ok(())
}

#[test]
fn the_second_run_finds_each_var_as_the_first_did_and_sets_none() -> Result<()> {
    let (x, weight, calls) = (Var::new(3f64, CPU)?, Var::new(2f64, CPU)?, Var::new(0f64, CPU)?);
    let (captured, counter) = (weight.clone(), calls.clone());
    let inner = move |inputs: &[Tensor]| {
        counter.set(&(counter.as_tensor() + 1.)?)?;
        inputs[0].mul(&captured)?.mul(&counter)?.sqr()
    };
    let y = checkpoint(&[&x], move |inputs| checkpoint(&[&inputs[0]], inner.clone()))?;
    weight.set(&Tensor::new(100f64, CPU)?)?;
    let grads = y.backward()?;
    assert_eq!([gradient(&grads, &x), gradient(&grads, &weight)], [[24.], [36.]]);
    assert_eq!([values(&weight), values(&calls)], [[100.], [1.]]);
    Ok(())
}

#[test]
fn a_long_history_that_closures_hold_is_dropped_without_recursion() -> Result<()> {
    let mut x = Var::new(1f64, CPU)?.into_inner();
    for _ in 0..20_000 {
        x = checkpoint(&[], move |_| x.neg())?;
    }
    assert_eq!(values(&x), [1.]);
    Ok(())
}

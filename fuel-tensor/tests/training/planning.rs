//! What the planner does for a backward pass: the same gradients as op by op, in less memory.

use fuel_tensor::nn::{self, AttentionConfig, VarBuilder, VarMap};
use fuel_tensor::{DType, Device, Result, Tensor, Var};

use crate::hooked::private_cpu;
use crate::transformer::{Config, Transformer};
use crate::{assert_close, values};

/// The peak of memory while `loss` is differentiated, once its gradients have been checked.
fn peak_bytes(tolerance: f64, loss: impl Fn(&Device) -> Result<Tensor>) -> Result<usize> {
    let run = |fuses| {
        let device = private_cpu();
        device.set_fusion(fuses);
        device.set_seed(0)?;
        let grads = loss(&device)?.backward()?;
        grads.eval()?;
        let peak = device.counters().peak_bytes;
        let all = grads.get_ids().flat_map(|&id| values(grads.get_id(id).unwrap()));
        Result::<_>::Ok((all.collect::<Vec<_>>(), peak))
    };
    let ((found, peak), (expected, _)) = (run(true)?, run(false)?);
    let largest = expected.iter().fold(0f64, |largest, value| largest.max(value.abs()));
    assert!(largest > 0.);
    assert_close(&found, &expected, tolerance * largest);
    Ok(peak)
}

#[test]
fn attentions_probabilities_are_not_kept() -> Result<()> {
    const CONFIG: Config = Config { vocabulary: 8, context: 256, width: 8, heads: 4, layers: 12 };
    for (dtype, tolerance) in [(DType::F32, 1e-5), (DType::BF16, 2e-2)] {
        let peak = peak_bytes(tolerance, |device| {
            let weights = VarMap::stored_as(DType::F32);
            let model = Transformer::new(CONFIG, VarBuilder::from_varmap(&weights, dtype, device))?;
            model.loss(&Tensor::randint(0u32, 8, (1, CONFIG.context + 1), device)?)
        })?;
        let one_layers = CONFIG.heads * CONFIG.context.pow(2) * dtype.size_in_bytes();
        assert!(peak < CONFIG.layers / 2 * one_layers, "{peak} in {dtype}");
    }
    Ok(())
}

#[test]
fn nor_are_those_of_the_attention_function() -> Result<()> {
    const LAYERS: usize = 24;
    let peak = peak_bytes(1e-4, |device| {
        let start = Var::randn(0f32, 1., (2, 256, 2), device)?;
        let mut x = start.as_tensor().clone();
        for _ in 0..LAYERS {
            let causal = AttentionConfig { causal: true, ..AttentionConfig::default() };
            x = (nn::scaled_dot_product_attention(&x, &x.sin()?, &x.cos()?, causal)? * 0.1)?
                .add(&x)?;
        }
        x.sum_all()
    })?;
    assert!(peak < LAYERS / 2 * 2 * 256 * 256 * 4, "{peak}");
    Ok(())
}

#[test]
fn an_activations_output_is_not_kept_beside_its_input() -> Result<()> {
    const LAYERS: usize = 32;
    const ROWS: usize = 1024;
    let peak = peak_bytes(0., |device| {
        let mut x = Tensor::randn(0f32, 1., (ROWS, 8), device)?;
        for _ in 0..LAYERS {
            // The draw is repeated with the activation, and must give the same noise.
            let weight = Var::randn(0f32, 0.5, (8, 8), device)?;
            x = (x.matmul(&weight)?.silu()? + x.rand_like(0., 0.1))?;
        }
        x.sum_all()
    })?;
    assert!(peak < LAYERS * 5 / 4 * ROWS * 8 * 4, "{peak}");
    Ok(())
}

#[test]
fn what_is_stored_and_then_summed_ends_its_product() -> Result<()> {
    let device = private_cpu();
    let (a, b) = (Tensor::new([[1f32]; 50], &device)?, Tensor::new([[2f32; 20]], &device)?);
    let y = a.matmul(&b)?.sqr()?;
    let sums = y.sum(0)?;
    sums.eval()?;
    let counters = device.counters();
    assert_eq!((counters.kernels, counters.peak_bytes), (2, counters.live_bytes));
    assert_eq!(values(&sums), [200.; 20]);
    Ok(())
}

#[test]
fn the_gradient_of_a_weight_that_is_used_at_each_step_takes_a_few_buffers() -> Result<()> {
    const WIDTH: usize = 128;
    let peak = peak_bytes(0., |device| {
        let layer =
            nn::Linear::new(Var::randn(0f32, 0.1, (WIDTH, WIDTH), device)?.into_inner(), None);
        let first = Tensor::randn(0f32, 1., (2, WIDTH), device)?;
        (0..30).try_fold(first, |x, _| x.apply(&layer)?.tanh())?.sum_all()
    })?;
    assert!(peak < 5 * WIDTH * WIDTH * 4, "{peak}");
    Ok(())
}

#[test]
fn the_gradient_of_a_table_takes_one_buffer() -> Result<()> {
    let peak = peak_bytes(0., |device| {
        let table = Var::randn(0f32, 1., (1000, 16), device)?;
        table.eval()?;
        table.embedding(&Tensor::new([3u32, 7, 3], device)?)?.sum_all()
    })?;
    assert!(peak < 1000 * 16 * 4 * 5 / 2, "{peak}");
    Ok(())
}

#[test]
fn the_gradients_of_slices_that_overlap_do_not_pile_up() -> Result<()> {
    const WIDTH: usize = 64;
    let (steps, device) = (300, private_cpu());
    let weight = Var::randn(0f32, 0.1, (WIDTH + 20, WIDTH), &device)?;
    let (halved, mut x) =
        ((weight.as_tensor() * 0.5)?, Tensor::ones((1, WIDTH), DType::F32, &device)?);
    for step in 0..steps {
        let rows = halved.narrow(0, step % 20, WIDTH)?;
        x = fuel_tensor::backprop::checkpoint(&[&x, &rows], |it| it[0].matmul(&it[1])?.tanh())?;
    }
    x.backward()?.eval()?;
    let peak = device.counters().peak_bytes;
    assert!(peak < 16 * WIDTH * WIDTH * 4, "{peak}");
    Ok(())
}

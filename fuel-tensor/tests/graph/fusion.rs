//! What fuses into one kernel, and when a plan is used again.

use fuel_tensor::{D, DType, Device, Module, Result, Tensor, nn};

use crate::{kernels, private_cpu, sample, values};

fn softmax(x: &Tensor, axis: usize) -> Result<Tensor> {
    let weights = (x - x.max_keepdim(axis)?)?.exp()?;
    &weights / weights.sum_keepdim(axis)?
}

fn layer_norm(x: &Tensor, weight: &Tensor, bias: &Tensor) -> Result<Tensor> {
    let centred = (x - x.mean_keepdim(D::Minus1)?)?;
    let deviation = (centred.sqr()?.mean_keepdim(D::Minus1)? + 1e-5)?.sqrt()?;
    ((centred / deviation)? * weight)? + bias
}

/// Self-attention over `[batch, tokens, 4 × 8]`, as models spell it.
fn attention(x: &Tensor, mask: &Tensor) -> Result<Tensor> {
    let (batch, tokens, width) = x.dims3()?;
    let heads = x.reshape((batch, tokens, 4, 8))?.transpose(1, 2)?;
    let scores = ((heads.matmul(&heads.t()?)? / 8f64.sqrt())? + mask)?;
    softmax(&scores, 3)?.matmul(&heads)?.transpose(1, 2)?.reshape((batch, tokens, width))
}

type Build = fn(&Device) -> Result<Tensor>;

/// Each graph, with the kernels that it takes.
const FUSED: [(&str, usize, Build); 17] = [
    ("a chain of ten elementwise ops", 1, |device| {
        let (x, y) = (sample((33, 70), device)?, sample(70, device)?);
        let first_five = ((&x * 2.0)? + &y)?.tanh()?.sqr()?.maximum(&x)?;
        (((first_five.exp()? - &x)? / 3.0)?.abs()?).sqrt()
    }),
    ("softmax", 1, |device| softmax(&sample((5, 9, 100), device)?, 2)),
    ("softmax on a middle axis", 1, |device| softmax(&sample((5, 9, 100), device)?, 1)),
    ("softmax of one long row", 1, |device| softmax(&sample(300_000, device)?, 0)),
    ("layer norm after a residual", 1, |device| {
        let x = (sample((2, 7, 96), device)? + sample((7, 96), device)?)?;
        layer_norm(&x, &sample(96, device)?, &sample((1, 96), device)?)
    }),
    ("variance as a difference of means", 1, |device| {
        let x = sample((6, 50), device)?;
        x.sqr()?.mean(1)? - x.mean(1)?.sqr()?
    }),
    ("linear, bias and GELU", 1, |device| {
        let layer = nn::Linear::new(sample((48, 20), device)?, Some(sample(48, device)?));
        layer.forward(&sample((3, 11, 20), device)?)?.gelu_erf()
    }),
    ("the same from primitives, on bf16 weights", 1, |device| {
        let bits: Vec<_> = (0..960).map(|at| half::bf16::from_f32(at as f32 / 960.0)).collect();
        let weight = Tensor::from_vec(bits, (48, 20), device)?.to_dtype(DType::F32)?;
        (sample((11, 20), device)?.matmul(&weight.t()?)? + sample(48, device)?)?.gelu()
    }),
    ("a gated pair of products", 2, |device| {
        let (x, gate, up) =
            (sample((4, 6), device)?, sample((6, 9), device)?, sample((9, 6), device)?);
        x.matmul(&gate)?.silu()? * x.matmul(&up.t()?)?
    }),
    ("a lookup and what follows it", 1, |device| {
        let ids = Tensor::new([3u32, 0, 3], device)?;
        (sample((5, 40), device)?.index_select(&ids, 0)? * 2.0)? + sample(40, device)?
    }),
    ("a chain through a reshape and casts", 1, |device| {
        let x = sample((6, 20), device)?.t()?.exp()?.reshape((10, 12))?.to_dtype(DType::BF16)?;
        x.sqr()?.to_dtype(DType::F64)? + Tensor::arange(0f64, 120.0, device)?.reshape((10, 12))?
    }),
    ("a chain and a sum on a large transposed array", 1, |device| {
        let x = sample((90, 70), device)?.t()?;
        (x.exp()? * sample(90, device)?)?.to_dtype(DType::F64)?.sum(1)
    }),
    ("such a chain, put in order", 1, |device| {
        (sample((90, 70), device)?.t()?.exp()? + 1.0)?.flatten_all()
    }),
    ("a softmax of such an array, put in order", 1, |device| {
        softmax(&sample((90, 70), device)?.t()?, 1)?.copy()
    }),
    ("each part of a cat", 2, |device| {
        let x = sample((3, 8), device)?;
        Tensor::cat(&[x.exp()?.neg()?, x.matmul(&sample((8, 5), device)?)?.relu()?], 1)
    }),
    ("one product written twice", 1, |device| {
        let (x, weight) = (sample((4, 6), device)?, sample((9, 6), device)?);
        x.matmul(&weight.t()?)?.exp()? + x.matmul(&weight.t()?)?.exp()?
    }),
    ("work that is dropped unread", 1, |device| {
        let x = sample((4, 4), device)?.exp()?;
        drop(x.matmul(&x)?.sum_all()?);
        x + 1.0
    }),
];

#[test]
fn fused_graphs_take_few_kernels_and_give_the_same_bits() -> Result<()> {
    for (name, expected, build) in FUSED {
        let (fusing, plain) = (private_cpu(), private_cpu());
        plain.set_fusion(false);
        let (fused, unfused) = (build(&fusing)?, build(&plain)?);
        assert_eq!(kernels(&[&fused])?, expected, "{name}");
        assert!(kernels(&[&unfused])? > expected, "{name}");
        assert_eq!(values(&fused)?, values(&unfused)?, "{name}");
    }
    Ok(())
}

#[test]
fn a_held_intermediate_is_one_more_output() -> Result<()> {
    let x = sample((40, 50), &private_cpu())?;
    let mut chain = vec![x];
    for step in 0..10 {
        chain.push((chain[step].tanh()? + 0.5)?);
    }
    assert_eq!(kernels(&[&chain[10]])?, 1);
    assert_eq!(kernels(&chain.iter().collect::<Vec<_>>())?, 0);
    Ok(())
}

#[test]
fn results_that_share_work_share_a_kernel() -> Result<()> {
    let device = private_cpu();
    let shared = sample((8, 30), &device)?.matmul(&sample((30, 7), &device)?)?;
    let (a, b) = (shared.relu()?, shared.tanh()?);
    drop(shared);
    let before = device.counters().live_bytes;
    assert_eq!(kernels(&[&a, &b])?, 1);
    assert_eq!(device.counters().peak_bytes - before, 2 * 8 * 7 * 4);
    Ok(())
}

#[test]
fn attention_is_one_kernel_that_stores_no_scores() -> Result<()> {
    let (fusing, plain) = (private_cpu(), private_cpu());
    plain.set_fusion(false);
    let run = |device| attention(&sample((2, 200, 32), device)?, &sample((2, 1, 1, 200), device)?);
    let (fused, unfused) = (run(&fusing)?, run(&plain)?);
    assert_eq!(kernels(&[&fused])?, 1);
    assert!(fusing.counters().peak_bytes < 200 * 200 * 4);
    let pairs = values(&fused)?.into_iter().zip(values(&unfused)?);
    assert!(pairs.into_iter().all(|(a, b)| (a - b).abs() < 2e-6));
    Ok(())
}

#[test]
fn attention_keeps_the_nans_of_its_spelling() -> Result<()> {
    let device = private_cpu();
    for spoiler in [f32::NEG_INFINITY, f32::INFINITY, f32::NAN] {
        let mut mask = vec![0.0; 2 * 20];
        mask[if spoiler < 0.0 { 0..20 } else { 19..20 }].fill(spoiler);
        let mask = Tensor::from_vec(mask, (2, 1, 1, 20), &device)?;
        let output = values(&attention(&sample((2, 20, 32), &device)?, &mask)?)?;
        let (spoiled, clean) = output.split_at(20 * 32);
        assert!(spoiled.iter().all(|x| x.is_nan()) && clean.iter().all(|x| x.is_finite()));
    }
    Ok(())
}

#[test]
fn held_scores_are_recomputed_when_read() -> Result<()> {
    let device = private_cpu();
    let queries = || sample((3, 10, 8), &device)?.exp();
    let (keys, cached) = (sample((3, 8, 12), &device)?, sample((3, 12, 5), &device)?);
    let probabilities = softmax(&queries()?.matmul(&keys)?, 2)?;
    assert_eq!(kernels(&[&probabilities.matmul(&cached)?])?, 2);
    assert_eq!(kernels(&[&probabilities])?, 2, "the product and the softmax, but not the queries");
    assert_eq!(values(&probabilities)?, values(&softmax(&queries()?.matmul(&keys)?, 2)?)?);
    Ok(())
}

#[test]
fn new_sizes_and_numbers_plan_nothing_anew() -> Result<()> {
    let device = private_cpu();
    let (weight, bias) = (sample(32, &device)?, sample(32, &device)?);
    let step = |batch: usize, tokens: usize, rate: f64| {
        let x = sample((batch, tokens, 32), &device)?;
        let mixed = attention(&x, &sample((batch, 1, 1, tokens), &device)?)?;
        layer_norm(&((mixed * rate)? + x)?, &weight, &bias)?.eval()
    };
    step(2, 11, 0.1)?;
    let first = device.counters();
    for tokens in 33..70 {
        step(2 + tokens % 2, tokens, 1.0 / tokens as f64)?;
    }
    assert_eq!(
        (device.counters().plans, device.counters().compiles),
        (first.plans, first.compiles)
    );
    Ok(())
}

#[test]
fn buffers_are_freed_as_soon_as_their_last_reader_has_run() -> Result<()> {
    let device = private_cpu();
    let weight = sample((64, 64), &device)?;
    let mut x = sample((64, 64), &device)?;
    for _ in 0..50 {
        x = x.matmul(&weight)?.tanh()?;
    }
    assert_eq!(kernels(&[&x])?, 50);
    let (counters, matrix) = (device.counters(), 64 * 64 * 4);
    assert_eq!((counters.peak_bytes, counters.live_bytes), (4 * matrix, 2 * matrix));
    Ok(())
}

#[test]
fn a_large_reduction_over_axes_that_are_apart_stores_only_its_rows() -> Result<()> {
    let device = crate::test_device();
    let x = Tensor::randint(-3, 4, (6, 5, 1, 32, 32), &device)?.to_dtype(DType::BF16)?;
    x.eval()?;
    let sums = x.sqr()?.sum((0, 3, 4))?;
    let moved: u64 = sums.explain()?.kernels().iter().map(|kernel| kernel.summary.bytes).sum();
    assert!(moved < 3 * x.elem_count() as u64, "{moved}");

    let by_channel = x.transpose(0, 1)?.reshape((5, ()))?;
    assert_eq!(values(&sums)?, values(&by_channel.sqr()?.sum(1)?)?);
    let means = |x: Tensor| x.to_dtype(DType::F32)? + 100.;
    let difference = (means(x)?.mean((0, 2, 3, 4))? - means(by_channel)?.mean(1)?)?;
    assert!(values(&difference)?.iter().all(|it| it.abs() < 3e-5));
    Ok(())
}

#[test]
fn a_skip_from_a_bare_product_adds_no_kernel() -> Result<()> {
    let device = crate::test_device();
    let (weight, bias) = (sample((8, 8), &device)?, sample(8, &device)?);
    let block = |x: Tensor| ((x.matmul(&weight)? + &bias)? + x)?.relu();
    let y = block(sample((3, 8), &device)?.matmul(&weight)?)?;
    assert_eq!(kernels(&[&y])?, 2);
    Ok(())
}

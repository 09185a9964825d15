//! Random tensors: their distributions, their edges, and what their bits depend on.
//!
//! Every test is seeded. Statistical limits are those that a fair source passes 999 times in 1000
//! or more.

use fuel_tensor::{
    DType, Device, Error, Fault, RandomStream, Requirement, Result, Tensor, backend::philox,
};
use half::{bf16, f16};

use crate::{planted::Planted, private_cpu};

const COUNT: usize = 200_000;

fn seeded(seed: u64) -> Result<Device> {
    let device = private_cpu();
    device.set_seed(seed)?;
    Ok(device)
}

fn floats(tensor: &Tensor) -> Result<Vec<f64>> {
    tensor.flatten_all()?.to_dtype(DType::F64)?.to_vec1()
}

/// Pearson's test of `counts` against shares in proportion to `weights`.
#[track_caller]
fn assert_distributed(bins: impl IntoIterator<Item = usize>, weights: &[f64]) {
    let mut counts = vec![0.0; weights.len()];
    bins.into_iter().for_each(|bin| counts[bin] += 1.0);
    let scale = counts.iter().sum::<f64>() / weights.iter().sum::<f64>();
    let (mut statistic, mut freedom) = (0.0, -1.0f64);
    for (count, expected) in counts.iter().zip(weights.iter().map(|weight| weight * scale)) {
        if expected == 0.0 {
            assert_eq!(*count, 0.0, "{counts:?}");
        } else {
            statistic += (count - expected).powi(2) / expected;
            freedom += 1.0;
        }
    }
    // The Wilson–Hilferty approximation, 3.5 standard deviations out.
    let spread = 2.0 / (9.0 * freedom);
    let limit = freedom * (1.0 - spread + 3.5 * spread.sqrt()).powi(3);
    assert!(statistic < limit, "χ² is {statistic}, over {limit}: {counts:?}");
}

/// Tests that `values` are uniform in `[0, 1)`, alone and as neighbouring pairs.
#[track_caller]
fn assert_uniform(values: &[f64]) {
    assert!(values.iter().all(|value| (0.0..1.0).contains(value)));
    assert_distributed(values.iter().map(|value| (value * 64.0) as usize), &[1.0; 64]);
    let cell = |pair: &[f64]| (pair[0] * 8.0) as usize * 8 + (pair[1] * 8.0) as usize;
    assert_distributed(values.chunks_exact(2).map(cell), &[1.0; 64]);
    assert_distributed(values[1..].chunks_exact(2).map(cell), &[1.0; 64]);
}

#[test]
fn uniform_draws_are_uniform_in_every_float_dtype() -> Result<()> {
    let device = seeded(1)?;
    for dtype in [DType::BF16, DType::F16, DType::F32, DType::F64] {
        assert_uniform(&floats(&Tensor::zeros(COUNT, dtype, &device)?.rand_like(0., 1.)?)?);
    }
    let shifted = floats(&Tensor::rand(-3f32, 5., COUNT, &device)?)?;
    assert_uniform(&shifted.iter().map(|value| (value + 3.0) / 8.0).collect::<Vec<_>>());
    Ok(())
}

#[test]
fn rounding_never_gives_the_upper_bound_nor_favours_a_value() -> Result<()> {
    let device = seeded(2)?;
    let (big, half) = (bf16::from_f32, f16::from_f32);
    // Each range holds four values of its dtype.
    let cases = [
        (Tensor::rand(big(256.), big(264.), COUNT, &device)?, 256.0, 2.0),
        (Tensor::rand(half(-2056.), half(-2048.), COUNT, &device)?, -2056.0, 2.0),
        (Tensor::rand(16_777_216f32, 16_777_224., COUNT, &device)?, 16_777_216.0, 2.0),
        (Tensor::rand(1f64, 1. + 4. * f64::EPSILON, COUNT, &device)?, 1.0, f64::EPSILON),
    ];
    for (tensor, lo, step) in cases {
        let bins = floats(&tensor)?.into_iter().map(|value| ((value - lo) / step) as usize);
        assert_distributed(bins, &[1.0, 1.0, 1.0, 1.0, 0.0]);
    }
    Ok(())
}

#[test]
fn normal_draws_are_normal_and_have_tails() -> Result<()> {
    let device = seeded(3)?;
    let draws = [
        (Tensor::randn(0f32, 1., COUNT, &device)?, 0.0, 1.0),
        (Tensor::randn(0f64, 1., COUNT, &device)?, 0.0, 1.0),
        (Tensor::randn(-2f32, 3., COUNT, &device)?, -2.0, 3.0),
        (Tensor::zeros(COUNT, DType::F16, &device)?.randn_like(0.25, 2.)?, 0.25, 2.0),
    ];
    for (tensor, mean, deviation) in draws {
        let standard = ((tensor.to_dtype(DType::F64)? - mean)? / deviation)?;
        assert_uniform(&floats(&(&standard / 2f64.sqrt())?.erf()?.affine(0.5, 0.5)?)?);
        let sigmas = floats(&standard)?.into_iter().map(|z| (z.abs() as usize).min(4));
        assert_distributed(sigmas, &[0.682_689, 0.271_810, 0.042_800, 0.002_636, 0.000_063]);
    }
    Ok(())
}

#[test]
fn every_shape_is_filled() -> Result<()> {
    let device = seeded(4)?;
    for dims in [&[][..], &[1], &[7, 3], &[0, 2]] {
        let values = floats(&Tensor::randn(0f32, 1., dims, &device)?)?;
        assert_eq!(values.len(), dims.iter().product::<usize>());
        assert!(values.iter().all(|value| value.is_normal()));
        assert_eq!(Tensor::randint(i64::MIN, i64::MAX, dims, &device)?.dims(), dims);
    }
    Ok(())
}

#[test]
fn integers_are_even_over_small_and_huge_ranges() -> Result<()> {
    let device = seeded(5)?;
    // Three quarters of a word, or of two, is where a plain remainder is most biased.
    let ranges =
        [(-3, 3), (0, 3 << 30), (7, 7 + (3 << 31)), (i64::MIN, 1 << 62), (i64::MIN, i64::MAX)];
    for (lo, up) in ranges {
        let values = Tensor::randint(lo, up, COUNT, &device)?.to_vec1::<i64>()?;
        assert!(values.iter().all(|value| (lo..up).contains(value)));
        let offsets = || values.iter().map(|value| u128::from(value.abs_diff(lo)));
        let count = u128::from(up.abs_diff(lo));
        assert_distributed(offsets().map(|offset| (offset * 6 / count) as usize), &[1.0; 6]);
        assert_distributed(offsets().map(|offset| (offset % 6) as usize), &[1.0; 6]);
    }
    let bytes = Tensor::zeros(COUNT, DType::U8, &device)?.randint_like(0, 256)?.to_vec1::<u8>()?;
    assert_distributed(bytes.into_iter().map(usize::from), &[1.0; 256]);
    assert_eq!(Tensor::randint(-5i32, -4, 3, &device)?.to_vec1::<i32>()?, [-5; 3]);
    Ok(())
}

/// A bias of 2⁻³² is far below what sampling shows, so this checks the arithmetic itself.
#[test]
fn integers_are_exact_functions_of_64_or_96_random_bits() -> Result<()> {
    let draw = |lo: i64, up: i64| {
        Tensor::randint_from(&RandomStream::new(6), lo, up, 400, &Device::Cpu)?.to_vec1::<i64>()
    };
    for count in [1, 7, (1 << 32) - 1, 1 << 32] {
        for (at, value) in (0..).zip(draw(0, count)?) {
            let bits = philox::wide_words(philox::block(6, at / 2))[at as usize % 2];
            assert_eq!(value, (bits as i64).rem_euclid(count));
        }
    }
    for (lo, up) in [(0, (1 << 32) + 1), (-5, i64::MAX), (i64::MIN, i64::MAX)] {
        for (at, value) in (0..).zip(draw(lo, up)?) {
            let word =
                |draw: u64| u128::from(philox::block(6, draw * 100 + at / 4)[at as usize % 4]);
            let count = u128::from(up.abs_diff(lo));
            let scaled = (word(2) << 32 | word(1)) * count + ((word(0) * count) >> 32);
            assert_eq!(value, lo.wrapping_add((scaled >> 64) as i64));
        }
    }
    Ok(())
}

#[test]
fn bernoulli_draws_follow_their_probabilities() -> Result<()> {
    let device = seeded(7)?;
    for dtype in [DType::BF16, DType::F32, DType::F64] {
        let chances = Tensor::new([[0f64], [0.001], [0.3], [1.]], &device)?.to_dtype(dtype)?;
        let draws = chances.broadcast_as((4, COUNT))?.bernoulli()?;
        assert_eq!(draws.dtype(), DType::Bool);
        let (draws, chances) = (draws.to_vec2::<u8>()?, floats(&chances)?);
        assert!(!draws[0].contains(&1) && !draws[3].contains(&0));
        for row in [1, 2] {
            let bins = draws[row].iter().map(|&hit| hit.into());
            assert_distributed(bins, &[1.0 - chances[row], chances[row]]);
        }
    }
    Ok(())
}

#[test]
fn categorical_draws_follow_their_weights_at_any_scale() -> Result<()> {
    let device = seeded(8)?;
    let weights = [0.0, 5.0, 1.0, 0.0, 2.0, 8.0, 0.0];
    let scales = [
        (DType::F32, 1.0),
        (DType::F32, 2f64.powi(124)),
        (DType::F64, 1e-300),
        (DType::F16, 1.0),
        (DType::U32, 1.0),
    ];
    for (dtype, scale) in scales {
        let row = (Tensor::new(weights, &device)? * scale)?.to_dtype(dtype)?;
        let draws = row.broadcast_as((COUNT / 4, 7))?.categorical()?.to_vec1::<u32>()?;
        assert_distributed(draws.into_iter().map(|index| index as usize), &weights);
    }
    assert_eq!(Tensor::new([0.5f32], &device)?.categorical()?.to_scalar::<u32>()?, 0);
    Ok(())
}

/// Fifty million draws: a 24-bit source would hand about three races to a negligible weight.
#[test]
fn a_negligible_weight_does_not_win_by_rounding() -> Result<()> {
    let mut weights = vec![1e-30f32; 50_000];
    weights[123] = 1.0;
    let weights = Tensor::new(weights, &seeded(9)?)?.broadcast_as((1000, 50_000))?;
    assert_eq!(weights.categorical()?.to_vec1::<u32>()?, [123; 1000]);
    Ok(())
}

#[test]
fn bad_probabilities_and_weights_fail_the_read() -> Result<()> {
    let device = seeded(10)?;
    let assert_unmet = |tensor: Tensor, requirement, op: &str| {
        let error = floats(&tensor).unwrap_err();
        assert!(
            matches!(*error.root_cause(), Error::Fault(Fault::Unmet(met)) if met == requirement)
        );
        assert!(
            error.to_string().starts_with(op) && error.to_string().contains(file!()),
            "{error}"
        );
    };
    for fusion in [true, false] {
        device.set_fusion(fusion);
        for bad in [-0.1, 1.1, f32::NAN] {
            let draws = Tensor::new([0.5, bad], &device)?.bernoulli()?;
            assert_unmet(draws, Requirement::Probability, "bernoulli");
        }
        for bad in [[0., 0.], [1., -1e-9], [f32::NAN, 1.], [1., f32::INFINITY]] {
            let draws = Tensor::new([[1., 2.], bad], &device)?.categorical()?;
            assert_unmet(draws, Requirement::Weights, "categorical");
        }
        assert_unmet(Tensor::new([0f32], &device)?.categorical()?, Requirement::Weights, "cat");
    }
    Ok(())
}

#[test]
fn bad_arguments_fail_the_call_and_take_nothing_from_the_stream() -> Result<()> {
    let device = seeded(11)?;
    let zeros = |dtype| Tensor::zeros(2, dtype, &device);
    let refused = [
        Tensor::rand(1f32, 1., 2, &device),
        Tensor::rand(1f32, 0., 2, &device),
        Tensor::rand(0f32, f32::NAN, 2, &device),
        Tensor::rand(0f32, f32::INFINITY, 2, &device),
        Tensor::rand(f64::MIN, f64::MAX, 2, &device),
        zeros(DType::BF16)?.rand_like(1., 1.001),
        zeros(DType::U32)?.rand_like(0., 9.),
        Tensor::randn(0f32, -1., 2, &device),
        Tensor::randn(f32::NAN, 1., 2, &device),
        zeros(DType::I64)?.randn_like(0., 1.),
        Tensor::randint(3u8, 3, 2, &device),
        zeros(DType::U8)?.randint_like(0, 257),
        zeros(DType::U32)?.randint_like(-1, 1),
        zeros(DType::F32)?.randint_like(0, 9),
        zeros(DType::U8)?.bernoulli(),
        Tensor::new(1f32, &device)?.categorical(),
        Tensor::zeros((2, 0), DType::F32, &device)?.categorical(),
        Tensor::rand(0f32, 1., (usize::MAX, 2), &device),
    ];
    for (index, result) in refused.into_iter().enumerate() {
        assert!(result.is_err_and(|error| error.to_string().contains(file!())), "case {index}");
    }
    let next = |device: &Device| floats(&Tensor::rand(0f32, 1., 4, device)?);
    assert_eq!(next(&device)?, next(&seeded(11)?)?);
    Ok(())
}

/// One tensor of each kind, large enough for several threads.
fn one_of_each(device: &Device) -> Result<Vec<Tensor>> {
    device.set_seed(12)?;
    let uniform = Tensor::rand(0.25f32, 0.75, (301, 401), device)?;
    Ok(vec![
        Tensor::randint(-7i32, 1000, 100_003, device)?,
        uniform.t()?.bernoulli()?,
        (uniform.rand_like(-1., 1.)? * &uniform)?,
        Tensor::randn(1f32, 2., 100_003, device)?.tanh()?,
        uniform.categorical()?,
    ])
}

#[test]
fn bits_do_not_depend_on_threads_fusion_or_the_order_of_reads() -> Result<()> {
    let expected = one_of_each(&private_cpu())?.iter().map(floats).collect::<Result<Vec<_>>>()?;
    for threads in [1, 2] {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        for (fusion, order) in [(true, [4, 2, 0, 3, 1]), (false, [3, 4, 1, 0, 2])] {
            let device = private_cpu();
            device.set_fusion(fusion);
            let tensors = one_of_each(&device)?;
            for at in order {
                let values = pool.install(|| floats(&tensors[at].clone()))?;
                assert!(values == expected[at], "tensor {at}, {threads} threads, fusion {fusion}");
            }
        }
    }
    // The last two go through functions whose last bit may differ between backends.
    for (tensor, expected) in
        one_of_each(&Planted::taking(|_| true).device())?[..3].iter().zip(&expected)
    {
        assert!(floats(tensor)? == *expected);
    }
    Ok(())
}

#[test]
fn each_draw_is_one_kernel_with_its_readers() -> Result<()> {
    let device = seeded(13)?;
    let weights = Tensor::new([[0.1f32, 0.2, 0.7], [0.5, 0.5, 0.]], &device)?;
    let draws = [
        Tensor::rand(2f32, 3., 99, &device)?.exp()?,
        Tensor::randn(2f32, 3., (9, 11), &device)?.sum(1)?,
        Tensor::randint(0u32, 10, 99, &device)?.to_dtype(DType::F32)?,
        weights.bernoulli()?.where_cond(&weights, &weights.neg()?)?,
        weights.categorical()?,
    ];
    for (index, draw) in draws.iter().enumerate() {
        let before = device.counters().kernels;
        draw.eval()?;
        assert_eq!(device.counters().kernels - before, 1, "draw {index}");
    }
    device.set_fusion(false);
    let before = device.counters().kernels;
    Tensor::randn(0f32, 1., 99, &device)?.eval()?;
    assert_eq!(device.counters().kernels - before, 1, "a standard normal is one op");
    Ok(())
}

#[test]
fn streams_are_independent_and_an_unseeded_one_reports_its_seed() -> Result<()> {
    let (device, other) = (private_cpu(), private_cpu());
    let private = Tensor::rand_from(&RandomStream::new(14), 0f32, 1., 8, &device)?;
    let first = floats(&Tensor::rand(0f32, 1., 8, &device)?)?;
    assert_ne!(first, floats(&Tensor::rand(0f32, 1., 8, &device)?)?);
    assert_ne!(device.get_current_seed()?, other.get_current_seed()?);

    other.set_seed(device.get_current_seed()?)?;
    assert_eq!(first, floats(&Tensor::rand(0f32, 1., 8, &other)?)?);
    assert_eq!(floats(&private)?, floats(&Tensor::rand(0f32, 1., 8, &seeded(14)?)?)?);
    Ok(())
}

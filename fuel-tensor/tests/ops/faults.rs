//! Wrong values and gradients that other tensor engines have shipped.
//!
//! Each test runs fused and then unfused. Rows are repeated to reach past the widest vector.

use std::sync::Barrier;

use fuel_tensor::{
    DType, Device, Error, IndexOp, Module, NdArray, Result, Tensor, Var, bf16,
    nn::{self, AttentionConfig, ops},
};

use crate::{compare::Tolerance, device, fused_and_unfused, values};

const NAN: f32 = f32::NAN;
const INF: f32 = f32::INFINITY;
const TILES: usize = 37;

fn new(array: impl NdArray) -> Tensor {
    Tensor::new(array, device()).unwrap()
}

/// `TILES` stored copies of `row`, as the rows of a matrix.
fn tiled<T: fuel_tensor::WithDType>(row: &[T]) -> Tensor {
    Tensor::from_vec(row.repeat(TILES), (TILES, row.len()), device()).unwrap()
}

fn range(dims: &[usize]) -> Result<Tensor> {
    Tensor::arange(0f32, dims.iter().product::<usize>() as f32, device())?.reshape(dims)
}

/// Checks that `actual` is `expected`, or that repeated.
#[track_caller]
fn assert_is(actual: Result<Tensor>, expected: &[impl Into<f64> + Copy]) {
    assert_within(0., actual, expected);
}

#[track_caller]
fn assert_within(absolute: f64, actual: Result<Tensor>, expected: &[impl Into<f64> + Copy]) {
    let actual = values(&actual.unwrap()).unwrap();
    let expected: Vec<f64> = expected.iter().map(|&value| value.into()).collect();
    let expected = expected.repeat((actual.len() / expected.len()).max(1));
    Tolerance { absolute, ..Tolerance::EXACT }.check("result", &actual, &expected).unwrap();
}

fn gradient(x: &Tensor, of: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
    let x = Var::from_tensor(x)?;
    Ok(of(&x)?.backward()?.remove(&x).expect("a gradient"))
}

#[test]
fn nan_wins_comparisons() -> Result<()> {
    fused_and_unfused(|| {
        let x = tiled(&[2., NAN, 9., NAN]);
        assert_is(x.max(1), &[NAN]);
        assert_is(x.max_all(), &[NAN]);
        assert_is(x.argmax(1), &[1]);
        assert_is(x.flatten_all()?.argmax(0), &[1]);
        assert_is(x.arg_sort_last_dim(true), &[0, 2, 1, 3]);
        Ok(())
    })
}

#[test]
fn masked_rows() -> Result<()> {
    fused_and_unfused(|| {
        assert_is(ops::softmax(&tiled(&[-3e4f32, -3e4]), 1), &[0.5]);
        assert_is(ops::softmax(&tiled(&[-INF, -INF]), 1), &[NAN]);
        for mask in [new([[false], [true]]), new([[-INF], [0.]])] {
            let config = AttentionConfig { mask: Some(&mask), ..Default::default() };
            let (keys, values) = (tiled(&[1f32, 2.]), tiled(&[3f32]));
            let attend = |q: &Tensor| nn::scaled_dot_product_attention(q, &keys, &values, config);
            assert_within(1e-5, attend(&range(&[2, 2])?), &[0, 3]);
            assert_is(gradient(&range(&[2, 2])?, attend)?.get(0), &[0]);
        }
        Ok(())
    })
}

#[test]
fn saturation_and_large_angles() -> Result<()> {
    fused_and_unfused(|| {
        assert_is(tiled(&[-200f32, 60.]).tanh(), &[-1, 1]);
        for gelu in [Tensor::gelu, Tensor::gelu_erf] {
            assert_is(gelu(&tiled(&[-30f32, 30.])), &[0, 30]);
            assert!(values(&gelu(&tiled(&[-30f32]))?)?.iter().all(|zero| zero.is_sign_negative()));
        }
        assert_is(gradient(&tiled(&[-120f32, 120.]), Tensor::sigmoid), &[0]);
        assert_within(1e-6, tiled(&[1e9f32]).sin(), &[1e9f32.sin()]);
        Ok(())
    })
}

#[test]
fn constants_keep_their_bits_and_fold_no_nan_away() -> Result<()> {
    fused_and_unfused(|| {
        let x = tiled(&[INF, 1.]);
        assert_is(&x * 0., &[NAN, 0.]);
        assert_is(&x * x.zeros_like()?, &[NAN, 0.]);
        assert_is(Tensor::full(-INF, TILES, device())?.copy(), &[-INF]);
        assert_is(tiled(&[1f32]) * 0.123456791, &[0.123456791f64 as f32]);
        Ok(())
    })
}

#[test]
fn sums_lose_nothing() -> Result<()> {
    fused_and_unfused(|| {
        let stored = |x: Tensor| x.copy().and_then(|x| x.eval().map(|()| x));
        assert_is(stored(Tensor::ones((3000, 2), DType::BF16, device())?)?.sum(0), &[3008]);
        let large = Tensor::full(fuel_tensor::f16::from_f32(300.), 1000, device())?;
        assert_is(stored(large)?.mean_all(), &[300]);
        assert_is(new([1f32, 1.]).broadcast_as((20_000_000, 2))?.sum(0), &[2e7]);
        let norm = nn::LayerNorm::new_no_bias(new([1f32; 3]), 1e-5);
        assert_within(1e-4, norm.forward(&tiled(&[8191f32, 8192., 8193.])), &[-1.2247, 0., 1.2247]);
        Ok(())
    })
}

#[test]
fn powers_of_negative_numbers_and_zero() -> Result<()> {
    fused_and_unfused(|| {
        type Power = fn(&Tensor, f32) -> Result<Tensor>;
        let powers: [Power; 2] = [|x, e| x.powf(e.into()), |x, e| x.pow(&new(e))];
        for power in powers {
            let x = tiled(&[-3f32, 0.]);
            assert_within(1e-5, power(&x, 3.), &[-27, 0]);
            assert_within(1e-5, gradient(&x, |x| power(x, 3.)), &[27, 0]);
            assert_is(power(&x, 0.), &[1]);
            assert_is(gradient(&x, |x| power(x, 0.)), &[0]);
        }
        Ok(())
    })
}

#[test]
fn empty_and_0_d_tensors() -> Result<()> {
    fused_and_unfused(|| {
        assert_eq!(range(&[3, 0])?.matmul(&range(&[0, 2])?)?.to_vec2::<f32>()?, [[0.; 2]; 3]);
        let (empty, scalar) = (range(&[2, 0])?, new(2.5f32));
        assert_is(empty.sum(1), &[0, 0]);
        assert_is(empty.mean(1), &[NAN, NAN]);
        assert!(empty.max(1).is_err());
        for reduce in [Tensor::sum_all, Tensor::max_all] {
            assert_is(reduce(&scalar), &[2.5]);
            assert_is(gradient(&scalar, reduce), &[1]);
        }
        Ok(())
    })
}

#[test]
fn views_are_read_where_they_lie() -> Result<()> {
    fused_and_unfused(|| {
        assert_is(new([9f32, 8., 7., 4., 6., 5.]).i(3..)?.arg_sort_last_dim(true), &[0, 2, 1]);
        let batch = range(&[2, 2])?.broadcast_as((2, 2, 2))?;
        assert_is(batch.matmul(&range(&[2, 2, 2])?), &[2, 3, 6, 11, 6, 7, 26, 31]);
        assert_eq!(new([1u8, 2, 3, 4, 5, 6, 7]).i(1..6)?.to_vec1::<u8>()?, [2, 3, 4, 5, 6]);
        let bytes = new([1u8, 2, 3, 4]).i(1..)?;
        assert_is(Tensor::cat(&[&bytes, &(&bytes * 2.)?], 0), &[2, 3, 4, 4, 6, 8]);
        Ok(())
    })
}

#[test]
fn gradients_pass_through_norms_of_views() -> Result<()> {
    fused_and_unfused(|| {
        let (x, weight) = (range(&[3, 4])?.sin()?, range(&[5, 4])?.cos()?);
        let loss = |x: &Tensor| {
            let projected = nn::Linear::new(weight.clone(), None).forward(x)?;
            (ops::rms_norm(&projected, &range(&[5])?, 1e-5)? * range(&[3, 5])?)?.sum_all()
        };
        let plain = gradient(&x, loss)?;
        assert_within(1e-4, gradient(&x.t()?.copy()?.t()?, loss), &values(&plain)?);
        let step = (range(&[3, 4])?.cos()? * 1e-2)?;
        let rise = (loss(&(&x + &step)?)? - loss(&(&x - &step)?)?)?.to_scalar::<f32>()? / 2.;
        assert!(rise.abs() > 0.05, "{rise}");
        assert_within(f64::from(rise.abs()) * 1e-2, (plain * step)?.sum_all(), &[rise]);
        Ok(())
    })
}

#[test]
fn gradients_of_windows() -> Result<()> {
    fused_and_unfused(|| {
        let ones = |dims: &[usize]| Tensor::ones(dims, DType::F32, device());
        let tail = gradient(&range(&[TILES, 1, 8])?, |x| x.conv1d(&ones(&[1, 1, 3])?, 0, 3, 1, 1));
        assert_is(tail, &[1, 1, 1, 1, 1, 1, 0, 0]);
        let grouped = gradient(&ones(&[2, 1, 2])?, |w| range(&[1, 2, 6])?.conv1d(w, 0, 2, 2, 2));
        assert_is(grouped, &[2, 6, 14, 18]);
        let peaks = tiled(&[0f32, 5., 5., 0.]).unsqueeze(0)?;
        assert_is(gradient(&peaks, |x| x.max_pool1d(3, 1, 0)), &[0, 2, 0, 0]);
        assert_is(gradient(&tiled(&[5f32, 5.]), |x| x.max(1)), &[0.5]);
        Ok(())
    })
}

#[test]
fn repeated_indices_add_up_and_bad_ones_fail() -> Result<()> {
    fused_and_unfused(|| {
        let picked = |x: &Tensor| x.gather(&tiled(&[2u32, 2, 0, 2]), 1)? * new([1f32, 2., 4., 8.]);
        assert_is(gradient(&range(&[TILES, 3])?, picked), &[4, 0, 11]);
        for id in [5i64, -1] {
            assert!(values(&range(&[5, 2])?.embedding(&new([0, id]))?).is_err());
            assert_is(range(&[5, 2])?.embedding(&new([4i64])), &[8, 9]);
        }
        Ok(())
    })
}

#[test]
fn integers_and_casts() -> Result<()> {
    fused_and_unfused(|| {
        assert!(values(&(tiled(&[1i32]) / tiled(&[0i32]))?).is_err());
        assert_is(tiled(&[i32::MIN]) / tiled(&[-1i32]), &[i32::MIN]);
        let quotients = (tiled(&[i64::MIN]) / tiled(&[-1i64]))?;
        assert_eq!(quotients.to_vec2::<i64>()?, [[i64::MIN]; TILES]);
        let sums = (tiled(&[(1i64 << 53) + 1]) + 2.)?;
        assert_eq!(sums.to_vec2::<i64>()?, [[9_007_199_254_740_995]; TILES]);
        assert_is(tiled(&[7i32, -7, i32::MIN]).remainder(&new([-3i32, -3, -1])), &[-2, -1, 0]);
        assert_is(tiled(&[1. + 2f32.powi(-10)]).to_dtype(DType::BF16)?.to_dtype(DType::F32), &[1]);
        assert_is(tiled(&[2.9f32, -2.9]).to_dtype(DType::I32)?.to_dtype(DType::F32), &[2, -2]);
        Ok(())
    })
}

#[test]
fn a_remainder_is_exact_where_its_quotient_is_not() -> Result<()> {
    let pairs = [(1f32, 0.1f32), (1e8, 0.3), (-16_777_215., 1.1), (0.3, 0.1), (-1e-30, 1.)];
    for (a, b) in pairs {
        // On the CPU, as a device without `F64` promises less.
        let remainder = Tensor::try_from(vec![a; TILES])?.remainder(b)?;
        assert_eq!(Vec::<f32>::try_from(remainder)?, [a.rem_euclid(b); TILES], "{a} % {b}");
    }
    Ok(())
}

#[test]
fn each_dropout_gradient_has_its_own_mask() -> Result<()> {
    fused_and_unfused(|| {
        let x = Var::ones(512, DType::F32, device())?;
        let steps = [ops::dropout(&x, 0.5)?, ops::dropout(&x, 0.5)?];
        let gradients = [steps[0].backward()?, steps[1].backward()?];
        assert_ne!(values(&steps[0])?, values(&steps[1])?);
        for (step, gradients) in steps.iter().zip(&gradients) {
            assert_eq!(values(gradients.get(&x).unwrap())?, values(step)?);
        }
        Ok(())
    })
}

#[test]
fn a_sole_owner_is_not_overwritten_while_it_is_read() -> Result<()> {
    fused_and_unfused(|| {
        let sum = {
            let x = range(&[513, 513])?;
            x.eval()?;
            (x.t()? + x)?
        };
        let expected: Vec<_> = (0..513 * 513).map(|at| (at / 513 + at % 513) * 514).collect();
        assert_is(Ok(sum), &expected);
        let raised = (new([1f32, 2.]).broadcast_as((3, 2))? + 1.)?;
        assert_is(raised.sum(0), &[6, 9]);
        Ok(())
    })
}

#[test]
fn fusion_keeps_axes_and_tails_apart() -> Result<()> {
    fused_and_unfused(|| {
        let x = new([[1f32, 2.], [3., 4.]]);
        assert_is(&x - x.sum_keepdim(1), &[-2, -1, -4, -3]);
        assert_is(&x - x.sum(1), &[-2, -5, 0, -3]);
        let product = range(&[3, 4])?.matmul(&new([[1f32], [-1.], [2.], [0.]]))?;
        assert_is((product - new([5f32]))?.relu(), &[0, 6, 14]);
        Ok(())
    })
}

#[test]
fn draws_fill_every_shape_whatever_the_order_of_reads() -> Result<()> {
    fused_and_unfused(|| {
        let draws = |device: &Device| -> Result<Vec<Tensor>> {
            let stream = fuel_tensor::RandomStream::new(7);
            let draw = |dims: &[usize]| Tensor::randn_from(&stream, 0f32, 1., dims, device);
            let first = draw(&[])?;
            Ok(vec![first.clone(), first, draw(&[1])?, draw(&[7, 3])?])
        };
        let in_order = draws(&Device::Cpu)?.iter().map(values).collect::<Result<Vec<_>>>()?;
        assert!(in_order.concat().iter().all(|draw| draw.is_normal()));
        for (draw, expected) in draws(device())?.into_iter().zip(in_order).rev() {
            assert_within(1e-4, Ok(draw), &expected);
        }
        let uniform = Tensor::rand(bf16::ZERO, bf16::ONE, 200_000, device())?;
        assert!(values(&uniform)?.iter().all(|draw| (0.0..1.).contains(draw)));
        Ok(())
    })
}

#[test]
fn one_graph_on_two_dtypes_is_right_both_times() -> Result<()> {
    fused_and_unfused(|| {
        assert_is(tiled(&[200u8]) + 100., &[44]);
        assert_is(tiled(&[200i32]) + 100., &[300]);
        Ok(())
    })
}

#[test]
fn readers_agree_while_the_maker_drops_its_handle() -> Result<()> {
    fused_and_unfused(|| {
        let pending = (tiled(&[1f32, 2.]).matmul(&range(&[2, 2])?)? + 1.)?;
        let start = Barrier::new(7);
        std::thread::scope(|scope| {
            for own in vec![pending.clone(); 6] {
                scope.spawn(|| {
                    start.wait();
                    assert_is(Ok(own), &[5, 8]);
                });
            }
            start.wait();
            drop(pending);
        });
        Ok(())
    })
}

#[test]
fn unrelated_tensors_outlive_an_allocation_that_fails() -> Result<()> {
    fused_and_unfused(|| {
        let (stored, pending) = (tiled(&[1f32, 2.]), (range(&[4, 1])? * 2.)?);
        let huge = pending.broadcast_as((4, 1 << 50))?.exp()?;
        for _ in 0..2 {
            let error = fuel_tensor::eval(&[&huge, &pending]).unwrap_err();
            assert!(matches!(error.root_cause(), Error::OutOfMemory { .. }), "{error}");
        }
        assert_is(Ok(pending), &[0, 2, 4, 6]);
        assert_is(stored.sum(1), &[3]);
        Ok(())
    })
}

#[test]
fn floats_load_from_an_odd_offset() -> Result<()> {
    // The header's length puts the floats at an odd offset.
    let header = r#"{"x":{"dtype":"F32","shape":[2],"data_offsets":[0,8]}} "#;
    let floats = [1.5f32, -0.1].map(f32::to_le_bytes).concat();
    let file = [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &floats].concat();
    assert!((file.len() - floats.len()) % 2 == 1);
    fused_and_unfused(|| {
        let loaded = fuel_tensor::safetensors::load_buffer(&file, device())?;
        assert_is(&loaded["x"] * 2., &[3., -0.2f32]);
        Ok(())
    })
}

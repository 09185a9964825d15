//! Each of the CPU's algorithms against the reference, at sizes that make it cut its work up.
//!
//! The values are small integers, so that every order of summation gives the same bits.

use std::sync::Arc;

use fuel_tensor::{
    DType, Device, Result, Tensor, Var,
    backend::{CpuBackend, SimdLevel, reference::ReferenceBackend},
    nn::{AttentionConfig, scaled_dot_product_attention},
};

/// A seeded source of sizes.
struct Dice(u64);

impl Dice {
    fn below(&mut self, count: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.0 >> 33) as usize % count
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}

fn cpus() -> impl Iterator<Item = Device> {
    let backends = SimdLevel::available().into_iter().map(CpuBackend::with_simd);
    backends.map(|backend| Device::custom(Arc::new(backend.unwrap())))
}

fn small(shape: &[usize], dtype: DType, device: &Device) -> Result<Tensor> {
    let stored = Tensor::randint(-3, 4, shape, device)?.to_dtype(dtype)?;
    stored.eval().map(|()| stored)
}

fn values(tensor: &Tensor) -> Vec<f64> {
    tensor.to_dtype(DType::F64).and_then(|it| it.flatten_all()?.to_vec1()).unwrap()
}

/// Checks `compute` twice on each CPU, since weights stay packed from their second use.
fn check(
    case: &str,
    shapes: &[&[usize]],
    dtype: DType,
    tolerance: f64,
    compute: impl Fn(&[Tensor]) -> Result<Vec<Tensor>>,
) {
    let reference = Device::custom(Arc::new(ReferenceBackend::default()));
    reference.set_seed(case.len() as u64).unwrap();
    let inputs: Vec<_> = shapes.iter().map(|it| small(it, dtype, &reference).unwrap()).collect();
    let expected: Vec<_> = compute(&inputs).expect(case).iter().map(values).collect();
    for cpu in cpus() {
        let inputs: Vec<_> = inputs.iter().map(|it| it.to_device(&cpu).unwrap()).collect();
        for _ in 0..2 {
            for (index, result) in compute(&inputs).unwrap().iter().enumerate() {
                let agrees = |(a, b): (&f64, &f64)| {
                    a == b || (a - b).abs() <= tolerance || (a.is_nan() && b.is_nan())
                };
                let wrong = values(result).iter().zip(&expected[index]).position(|it| !agrees(it));
                assert_eq!(wrong, None, "result {index} of {case} in {dtype}, {cpu:?}");
            }
        }
    }
}

/// The result of `op`, and the gradients of its inputs.
fn with_gradients(inputs: &[Tensor], op: impl Fn(&[Var]) -> Result<Tensor>) -> Result<Vec<Tensor>> {
    let variables = inputs.iter().map(Var::from_tensor).collect::<Result<Vec<_>>>()?;
    let result = op(&variables)?;
    let gradients = result.backward_from(&result.detach().clamp(-2, 2)?)?;
    Ok(variables.iter().map(|it| gradients.get(it).unwrap().clone()).chain([result]).collect())
}

#[test]
fn convolutions_and_their_gradients() {
    let mut dice = Dice(1);
    for _ in 0..160 {
        let is_plain = dice.below(3) == 0;
        let mut pair = |choices: &[usize], plain| match is_plain {
            true => (plain, plain),
            false => (dice.pick(choices), dice.pick(choices)),
        };
        let (size, stride) = (pair(&[1, 1, 2, 3, 5], 3), pair(&[1, 1, 2, 3], 1));
        let (dilation, padding) = (pair(&[1, 1, 1, 2, 4], 1), pair(&[0, 1, 2, 6], 1));
        let (groups, images) = (dice.pick(&[1, 1, 2]), dice.pick(&[1, 2, 3]));
        let [channels, filters] = [(); 2].map(|()| dice.pick(&[1, 3, 9, 16, 19, 70]));
        let [height, width] = dice.pick(&[[1, 300], [2, 150], [7, 7], [9, 14], [23, 21], [40, 3]]);
        let height = height.max(size.0 * dilation.0 + 2 * padding.0);
        let width = width.max(size.1 * dilation.1 + 2 * padding.1);
        if images * groups * channels * filters * height * width * size.0 * size.1 > 6_000_000 {
            continue;
        }
        let (x, transposed) = ([images, groups * channels, height, width], dice.below(3) == 0);
        let weights = match transposed {
            true => [groups * channels, filters, size.0, size.1],
            false => [groups * filters, channels, size.0, size.1],
        };
        let case = format!("{x:?} {weights:?} {padding:?} {stride:?} {dilation:?} {transposed}");
        let dtype = dice.pick(&[DType::F32, DType::F32, DType::F64, DType::BF16]);
        check(&case, &[&x, &weights], dtype, 0., |inputs| {
            with_gradients(inputs, |it| match transposed {
                true => {
                    it[0].conv_transpose2d_with_groups(&it[1], padding, 0, stride, dilation, groups)
                }
                false => it[0].conv2d(&it[1], padding, stride, dilation, groups),
            })
        });
    }
}

#[test]
fn an_infinity_in_a_convolution_stays_in_its_windows() {
    check("3 × 3", &[&[1, 16, 12, 12], &[16, 16, 3, 3]], DType::F32, 0., |it| {
        let infinity = Tensor::full(f32::INFINITY, (1, 1, 1, 1), it[0].device())?;
        let x = it[0].slice_assign(&[0..1, 2..3, 5..6, 6..7], &infinity)?;
        Ok(vec![x.conv2d(&(it[1].abs()? + 1.)?, 1, 1, 1, 1)?])
    });
}

#[test]
fn pools_and_their_gradients() {
    let mut dice = Dice(2);
    for _ in 0..60 {
        let [height, width] = dice.pick(&[[1, 5000], [7, 7], [20, 40], [70, 67], [33, 2]]);
        let size = (dice.pick(&[1, 2, 3, 7]).min(height), dice.pick(&[2, 3, 7, 38]).min(width));
        let stride = (dice.pick(&[1, 2, 3]), dice.pick(&[1, 2, 3, 7]));
        let padding = dice.pick(&[(0, 0), (size.0 / 2, size.1 / 2)]);
        let x = [dice.pick(&[1, 2]), dice.pick(&[1, 5]), height, width];
        let (case, dtype) = (
            format!("{x:?} {size:?} {stride:?} {padding:?}"),
            dice.pick(&[DType::F32, DType::F64]),
        );
        check(&case, &[&x], dtype, 0., |it| {
            with_gradients(it, |it| it[0].max_pool2d_with_padding(size, stride, padding))
        });
        check(&case, &[&x], dtype, 1e-5, |it| {
            with_gradients(it, |it| it[0].avg_pool2d_with_padding(size, stride, padding))
        });
    }
}

#[test]
fn products_with_epilogues() {
    let mut dice = Dice(3);
    for _ in 0..120 {
        let [m, k, n] = [(); 3].map(|()| dice.pick(&[1, 2, 7, 48, 65, 130, 200, 515, 1100]));
        let (batch, swaps) = (dice.pick(&[1, 1, 1, 3, 9]), [(); 2].map(|()| dice.below(2) == 0));
        if batch * m * k * n > 15_000_000 || batch * m * n > 150_000 {
            continue;
        }
        let stored = |rows, columns, swaps| {
            if swaps { [batch, columns, rows] } else { [batch, rows, columns] }
        };
        let shapes: [&[usize]; 4] =
            [&stored(m, k, swaps[0]), &stored(k, n, swaps[1]), &[n], &[m, 1]];
        let dtype = dice.pick(&[DType::F32, DType::F32, DType::F64, DType::BF16, DType::F16]);
        let widens = dtype.is_half() && dice.below(2) == 0;
        check(&format!("{shapes:?} {swaps:?}"), &shapes, dtype, 0., |it| {
            let view = |at: usize| if swaps[at] { it[at].t() } else { Ok(it[at].clone()) };
            let wide = |x: Tensor| if widens { x.to_dtype(DType::F32) } else { Ok(x) };
            let product = wide(view(0)?)?.matmul(&wide(view(1)?)?)?.to_dtype(dtype)?;
            Ok(vec![((product + &it[2])? * &it[3])?.relu()?])
        });
    }
}

#[test]
fn attention_passes_over_masked_keys_unless_their_values_are_not_finite() {
    for (tokens, width, value) in
        [(70, 32, 1.), (70, 32, f32::INFINITY), (600, 8, 1.), (9, 70, f32::NAN)]
    {
        let shape: &[usize] = &[1, 2, tokens, width];
        check(&format!("{shape:?} {value}"), &[shape; 3], DType::F32, 1e-5, |it| {
            let last = Tensor::full(value, (1, 1, 1, 1), it[0].device())?;
            let values = it[2].slice_assign(&[0..1, 1..2, tokens - 1..tokens, 0..1], &last)?;
            let config = AttentionConfig { causal: true, scale: Some(0.125), ..Default::default() };
            Ok(vec![scaled_dot_product_attention(&it[0], &it[1], &values, config)?])
        });
    }
}

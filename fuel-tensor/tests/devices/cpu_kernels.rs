//! Each of the CPU's algorithms against the reference, at sizes that make it cut its work up.
//!
//! The values are small integers, so that every order of summation gives the same bits.

use std::sync::Arc;

use fuel_tensor::{
    DType, Device, Result, Tensor, Var,
    backend::{CpuBackend, SimdLevel, reference::ReferenceBackend},
    nn::{AttentionConfig, scaled_dot_product_attention},
    op::CmpOp,
};

/// A seeded source of sizes.
pub struct Dice(pub u64);

impl Dice {
    pub fn below(&mut self, count: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.0 >> 33) as usize % count
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}

pub fn cpus() -> impl Iterator<Item = Device> {
    let backends = SimdLevel::available().into_iter().map(CpuBackend::with_simd);
    backends.map(|backend| Device::custom(Arc::new(backend.unwrap())))
}

fn small(shape: &[usize], dtype: DType, device: &Device) -> Result<Tensor> {
    let stored = Tensor::randint(-3, 4, shape, device)?.to_dtype(dtype)?;
    stored.eval().map(|()| stored)
}

pub fn values(tensor: &Tensor) -> Vec<f64> {
    tensor.to_dtype(DType::F64).and_then(|it| it.flatten_all()?.to_vec1()).unwrap()
}

/// Checks `compute` twice on each CPU, since weights stay packed from their second use.
pub fn check(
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
            // With no zeros, filters of 3 × 3 take Winograd's algorithm.
            let weights = inputs[1].masked_fill(&inputs[1].eq(0)?, u8::from(is_plain))?;
            with_gradients(&[inputs[0].clone(), weights], |it| match transposed {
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
fn a_weight_of_zero_hides_a_large_input() {
    check("identity", &[&[1, 16, 8, 8]], DType::F32, 0., |it| {
        let large = Tensor::full(1e9f32, (1, 1, 1, 1), it[0].device())?;
        let x = it[0].slice_assign(&[0..1, 2..3, 4..5, 4..5], &large)?;
        let centre = Tensor::eye(16, DType::F32, x.device())?.reshape((16, 16, 1, 1))?;
        let identity = centre.pad_with_zeros(2, 1, 1)?.pad_with_zeros(3, 1, 1)?;
        Ok(vec![x.conv2d(&identity, 1, 1, 1, 1)?])
    });
}

#[test]
fn a_window_far_larger_than_its_plane_needs_no_memory() -> Result<()> {
    let x = small(&[1, 1, 8, 8], DType::F32, &Device::cpu())?;
    let pooled = x.max_pool2d_with_padding(46_001, 1, 23_000)?;
    assert_eq!(values(&pooled), values(&x.max_all()?).repeat(64));
    Ok(())
}

#[test]
fn bf16_products_keep_subnormals_and_take_repeated_matrices() {
    for scale in [1., 2f64.powi(-67)] {
        check(&format!("times {scale}"), &[&[40, 35], &[2, 3, 35, 33]], DType::BF16, 0., |it| {
            let (a, b) = ((&it[0] * scale)?, (&it[1] * scale)?);
            let shared = b.narrow(1, 0, 1)?.broadcast_as(b.shape())?;
            Ok(vec![
                a.matmul(&b)?,
                b.t()?.matmul(&a.t()?)?,
                a.matmul(&shared)?,
                it[1].t()?.matmul(&it[0].t()?)?,
            ])
        });
    }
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
fn large_windows_side_by_side_average_as_a_convolution_does() -> Result<()> {
    let x = [small(&[2, 1, 23, 37], DType::F32, &Device::Cpu)?];
    let weights = Tensor::full(1f32 / 64., (1, 1, 8, 8), &Device::Cpu)?;
    let pooled = with_gradients(&x, |it| it[0].avg_pool2d(8))?;
    let convolved = with_gradients(&x, |it| it[0].conv2d(&weights, 0, 8, 1, 1))?;
    for (pooled, convolved) in pooled.iter().zip(&convolved) {
        assert_eq!((pooled.dims(), values(pooled)), (convolved.dims(), values(convolved)));
    }
    Ok(())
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

#[test]
fn a_few_queries_attend_to_long_caches() {
    let mut dice = Dice(7);
    for _ in 0..40 {
        let (queries, tokens) = (dice.pick(&[1, 2, 7, 12, 13]), dice.pick(&[1, 63, 64, 130, 700]));
        let (depth, width) = (dice.pick(&[3, 64, 520]), dice.pick(&[1, 20, 80]));
        let shapes: [&[usize]; 3] =
            [&[2, queries, depth], &[2, tokens + 3, depth], &[2, width, tokens]];
        let stored = dice.pick(&[DType::F32, DType::F16]);
        check(&format!("{shapes:?}"), &shapes, stored, 1e-5, |it| {
            let [queries, keys, values] = [0, 1, 2].map(|at| it[at].to_dtype(DType::F32));
            let (keys, values) = (keys?.narrow(1, 1, tokens)?, values?.t()?);
            let config = AttentionConfig { scale: Some(1. / 32.), ..Default::default() };
            let attend = |values| {
                scaled_dot_product_attention(queries.as_ref().unwrap(), &keys, values, config)
            };
            Ok(vec![attend(&values)?, attend(&values.copy()?)?])
        });
    }
}

#[test]
fn topk_of_long_rows_is_the_start_of_their_stable_sort() -> Result<()> {
    let cpu = crate::private_cpu();
    cpu.set_seed(4)?;
    for (shape, axis, count) in [([3, 1000], 1, 1), ([4099, 2], 0, 7), ([2, 512], 1, 4)] {
        for dtype in [DType::F32, DType::BF16, DType::I64, DType::U8] {
            let x = Tensor::randint(0, 200, &shape[..], &cpu)?.to_dtype(dtype)?;
            let x = if dtype.is_float() { x.masked_fill(&x.eq(7)?, f64::NAN)? } else { x };
            let expected = x.arg_sort(axis, true)?.narrow(axis, 0, count)?;
            assert_eq!(values(&x.topk(count, axis)?.1), values(&expected), "{shape:?} in {dtype}");
        }
    }
    Ok(())
}

#[test]
fn sorts_of_short_rows_keep_ties_in_order() {
    for len in [2, 15, 64, 65, 129, 256, 512, 513] {
        for dtype in [DType::F32, DType::BF16, DType::I32] {
            check(&format!("rows of {len}"), &[&[3, len]], dtype, 0., |it| {
                // Zero over zero gives NaNs to sort.
                let x = if dtype.is_float() { (&it[0] / it[0].sign()?)? } else { it[0].clone() };
                Ok(vec![
                    it[0].arg_sort(1, false)?,
                    x.arg_sort(1, true)?,
                    x.t()?.arg_sort(0, false)?,
                ])
            });
        }
    }
}

#[test]
fn gathers_scatters_and_sorts_of_long_rows() {
    for dtype in [DType::F32, DType::F16, DType::F64, DType::I32] {
        check("indexing", &[&[70, 1100], &[70, 1100]], dtype, 0., |it| {
            let indices = it[1].to_dtype(DType::I64)?.abs()?;
            let (rows, columns) = (indices.get_on_dim(1, 0)?, indices.get(0)?);
            Ok(vec![
                it[0].flip(&[1])?,
                it[0].gather(&indices, 1)?,
                it[0].index_select(&columns, 1)?,
                it[0].scatter(&indices, &it[1], 0)?,
                it[0].scatter_add(&indices.narrow(1, 0, 90)?, &it[1].narrow(1, 9, 90)?, 1)?,
                it[0].index_add(&rows, &it[1], 0)?,
                it[0].arg_sort(0, true)?,
            ])
        });
    }
}

#[test]
fn sums_down_and_across_narrowed_matrices() {
    for shape in [[7, 50], [130, 49], [300, 1100], [5000, 64], [9, 9000]] {
        check(&format!("sums of {shape:?}"), &[&shape], DType::F32, 0., |inputs| {
            let x = inputs[0].narrow(1, 1, shape[1] - 1)?;
            Ok(vec![x.sum(0)?, x.sum(1)?, x.max(0)?, x.argmin(0)?, inputs[0].sqr()?.sum(0)?])
        });
    }
}

#[test]
fn selects_by_each_comparison_in_chains() {
    for dtype in [DType::F32, DType::BF16] {
        check("selects", &[&[37, 150], &[150], &[37, 1]], dtype, 0., |inputs| {
            // Zero over zero gives NaNs to compare.
            let (x, row, column) = ((&inputs[0] / inputs[1].sign()?)?, &inputs[1], &inputs[2]);
            let mut results = Vec::new();
            for op in [CmpOp::Eq, CmpOp::Ne, CmpOp::Lt, CmpOp::Le, CmpOp::Gt, CmpOp::Ge] {
                let (first, second) = (x.cmp(column, op)?, row.cmp(&x, op)?);
                results.push((first.where_cond(&(&x + row)?.abs()?, column)? * 2.)?);
                results.push(second.where_cond(row, &(&x - 1.)?)?.neg()?);
                results.extend([x.masked_fill(&first, 7)?, first]);
            }
            Ok(results)
        });
    }
}

#[test]
fn few_rows_times_weights_of_each_width() {
    for rows in [2, 7, 16, 24, 25, 33] {
        for stored in [DType::F32, DType::F16, DType::BF16] {
            check(&format!("{rows} rows"), &[&[rows, 300], &[83, 300]], stored, 0., |inputs| {
                let [x, weight] = [0, 1].map(|at| inputs[at].to_dtype(DType::F32));
                Ok(vec![x?.copy()?.matmul(&weight?.t()?)?])
            });
        }
    }
}

//! Work at the sizes from which a GPU unrolls, holds rows in registers, or cuts sums into parts.
//! The conformance suite's operands are too small for those.

use fuel_tensor::{
    D, DType, Device, Result, Tensor,
    nn::ops::{layer_norm, softmax},
};

use crate::own_device::{private_cpu, test_device};

/// Asserts that `work` gives on the tests' device what it gives unfused on the CPU.
#[track_caller]
fn assert_agrees<const N: usize>(
    dtype: DType,
    shapes: [&[usize]; N],
    work: impl Fn([Tensor; N]) -> Result<Tensor>,
) {
    let (cpu, device) = (private_cpu(), test_device());
    cpu.set_fusion(false);
    cpu.set_seed(7).unwrap();
    let operands = shapes.map(|dims| Tensor::randn(0f32, 1., dims, &cpu)?.to_dtype(dtype));
    let operands = operands.map(Result::unwrap);
    let values = |on: &Device| {
        let moved =
            operands.each_ref().map(|it| it.eval().and_then(|()| it.to_device(on)).unwrap());
        work(moved)?.to_device(&cpu)?.flatten_all()?.to_dtype(DType::F64)?.to_vec1::<f64>()
    };
    let (found, expected) = (values(&device).unwrap(), values(&cpu).unwrap());
    let largest = expected.iter().fold(0., |most, it| it.abs().max(most));
    let allowed = largest * if dtype.is_half() { 1. / 64. } else { 1e-5 };
    let wrong =
        found.iter().zip(&expected).position(|(a, b)| !(0. ..=allowed).contains(&(a - b).abs()));
    assert_eq!(wrong.map(|at| (at, found[at], expected[at])), None, "{dtype} {shapes:?}");
}

#[test]
fn maps_take_several_turns_and_patches() {
    for (dtype, len) in [(DType::F32, 270_001), (DType::BF16, 1_050_004)] {
        assert_agrees(dtype, [&[len], &[len]], |[x, y]| (x * y)?.relu());
    }
    for [rows, columns] in [[260, 300], [515, 517]] {
        assert_agrees(DType::F32, [&[2, rows, columns], &[columns, rows]], |[x, y]| x.t()? + y);
    }
}

#[test]
fn rows_are_held_looped_over_or_cut() {
    for dims in [[701, 100], [300, 772], [260, 255], [33, 2052], [5, 13_201], [2, 70_004]] {
        let gain = &dims[1..];
        assert_agrees(DType::F32, [&dims, gain], |[x, gain]| layer_norm(&x, &gain, &gain, 1e-5));
        assert_agrees(DType::F32, [&dims], |[x]| x.argmax(1));
    }
    for dims in [[60, 1100], [3001, 33]] {
        assert_agrees(DType::F32, [&dims], |[x]| softmax(&x, 0));
    }
}

#[test]
fn scans_carry_from_tile_to_tile_and_chunk_to_chunk() {
    for dims in [[600, 1029], [3, 9000], [1, 140_001]] {
        assert_agrees(DType::F32, [&dims], |[x]| x.cumsum(1));
    }
}

#[test]
fn deep_products_are_cut_into_parts() {
    // The weights are narrower than the inputs, so that no library takes the product.
    let linear = |[x, weight, bias]: [Tensor; 3]| {
        let weight = weight.to_dtype(DType::BF16)?;
        weight.eval()?;
        (x.matmul(&weight.to_dtype(x.dtype())?.t()?)? + bias)?.relu()
    };
    for [m, k, n] in [[1, 20_004, 7], [3, 9001, 12], [17, 388, 70], [70, 1030, 66], [130, 516, 4]] {
        assert_agrees(DType::F32, [&[m, k], &[n, k], &[n]], linear);
    }
    assert_agrees(DType::F32, [&[2, 1, 5000], &[2, 5000, 36]], |[x, y]| x.matmul(&y));
}

#[test]
fn tiles_of_a_convolution_span_images() {
    for (dtype, [images, channels, side, filters, taps]) in [
        (DType::F32, [3, 40, 7, 36, 3]),
        (DType::F32, [3, 132, 6, 70, 1]),
        (DType::F32, [5, 2, 73, 66, 3]),
        (DType::F16, [3, 40, 7, 36, 3]),
    ] {
        let shapes: [&[usize]; 3] =
            [&[images, channels, side, side], &[filters, channels, taps, taps], &[filters, 1, 1]];
        assert_agrees(dtype, shapes, |[x, filters, bias]| {
            (x.conv2d(&filters, taps / 2, 1, 1, 1)? + bias)?.relu()
        });
    }
}

#[test]
fn attention_is_streamed_cut_or_tiled() {
    for [heads, queries, keys, width] in [
        [2, 1, 1301, 64],
        [1, 3, 1100, 130],
        [3, 21, 50, 20],
        [33, 70, 45, 16],
        [33, 70, 116, 8],
        [32, 65, 36, 68],
    ] {
        let (query, key) = ([heads, queries, width], [heads, keys, width]);
        assert_agrees(DType::F32, [&query, &key, &key, &[keys]], |[query, key, value, bias]| {
            // The first of the parts has no key that counts.
            let is_hidden = Tensor::arange(0, keys as u32, bias.device())?.lt(keys as f64 * 0.6)?;
            let mask = is_hidden.where_cond(&(&bias - f64::INFINITY)?, &bias)?;
            let scores = ((query.matmul(&key.t()?)? / (width as f64).sqrt())? + mask)?;
            softmax(&scores, D::Minus1)?.matmul(&value)
        });
    }
}

//! Errors name the op, the cause and the caller's line, and no input panics.

use fuel_tensor::{
    Context, DType, Device, Error, IndexOp, Module, Result, Tensor, Var, bail,
    nn::{self, VarBuilder, loss, ops, rotary_emb},
};

use crate::{
    against_pytorch::track,
    case::check_each,
    device,
    inputs::{Array, Layout, Sample},
    values,
};

pub fn expect_blamed_on_table(error: &Error) -> Result<()> {
    match error {
        Error::Op { origin, .. } if origin.site.file().contains("table") => Ok(()),
        _ => bail!("not blamed on the caller: {error}"),
    }
}

#[track_caller]
fn assert_says<T: std::fmt::Debug>(result: Result<T>, expected: &str) {
    let here = std::panic::Location::caller();
    let expected = format!("{expected} ({}:{})", here.file(), here.line());
    assert_eq!(result.unwrap_err().to_string(), expected);
}

fn ones(dims: &[usize]) -> Tensor {
    Tensor::ones(dims, DType::F32, device()).unwrap()
}

#[test]
#[rustfmt::skip]
fn a_call_that_cannot_work_says_why_and_where() -> Result<()> {
    let (x, image, kernel) = (ones(&[2, 3]), ones(&[1, 4, 5, 5]), ones(&[2, 3, 3, 3]));
    let (ints, vb) = (x.to_dtype(DType::I32)?, VarBuilder::zeros(DType::F32, device()));
    assert_says(x.matmul(&x), "matmul: inner sizes differ: [2, 3] @ [2, 3]");
    assert_says(&x + ones(&[2]), "add: shapes do not broadcast: [2, 3] and [2]");
    assert_says(&x * &ints, "mul: dtypes differ: f32 and i32");
    assert_says(&ints * 0.5, "mul: i32 cannot hold 0.5: convert the tensor with to_dtype");
    assert_says(ints.rsqrt(), "rsqrt: expected a float dtype, got i32");
    assert_says(x.remainder(&ints), "remainder: dtypes differ: f32 and i32");
    assert_says(x.sum(2), "sum: axis 2 is out of range for shape [2, 3]");
    assert_says(x.normalize_axis(-3), "normalize_axis: axis -3 is out of range for shape [2, 3]");
    assert_says(x.i((0, 3)), "i: index 3 is out of range for axis 1 of [2, 3]");
    assert_says(x.topk(4, 1), "topk: cannot take 4 from axis 1 of [2, 3]");
    assert_says(x.split(&[1, 1], 1), "split: [1, 1] do not add up to axis 1 of [2, 3]");
    assert_says(x.masked_fill(&x, 0), "masked_fill: the mask must be bool or an integer, got f32");
    assert_says(x.slice_scatter(&x, 1, 1), "slice_scatter: source [2, 3] does not fit axis 1 of [2, 3] from 1 on");
    assert_says(x.pad_with_reflection(1, 3, 0), "pad_with_reflection: axis 1 of [2, 3] is too short to mirror 3");
    assert_says(Tensor::einsum("ij,jk", &[&x, &x]), "einsum: 'j' has sizes 3 and 2");
    assert_says(Tensor::einsum("ij->k", &[&x]), "einsum: the output's 'k' is repeated, or is in no operand");
    assert_says(Tensor::einsum("ijk", &[&x]), "einsum: \"ijk\" does not fit [2, 3]");
    assert_says(x.max_pool2d(2), "max_pool2d: expected [batch, channels, height, width], got [2, 3]");
    assert_says(image.avg_pool2d(6), "avg_pool2d: a window that spans 6 gives no output on an axis of 5 padded by 0");
    assert_says(image.conv2d(&kernel, 0, 1, 1, 1), "conv2d: input [1, 4, 5, 5] does not fit kernel [2, 3, 3, 3] in 1 groups");
    assert_says(image.upsample_nearest2d(0, 2), "upsample_nearest2d: cannot resize [1, 4, 5, 5] to [0, 2]");
    assert_says(nn::linear(2, 2, vb.clone())?.forward(&x), "linear: input [2, 3] does not fit weight [2, 2]");
    assert_says(image.apply_t(&nn::batch_norm(3, 1e-5, vb.clone())?, false), "batch_norm: expected 3 channels on axis 1, got [1, 4, 5, 5]");
    assert_says(nn::group_norm(2, 3, 1e-5, vb), "group_norm: 3 channels do not split into 2 groups");
    assert_says(ops::dropout(&x, 1.5), "dropout: the probability must be between 0 and 1, got 1.5");
    assert_says(ops::sdpa(&x, &x, &image, None, false, 1., 1.), "sdpa: queries [2, 3], keys [2, 3] and values [1, 4, 5, 5] do not fit together");
    assert_says(rotary_emb::rope(&image, &x, &x), "rope: angles [2, 3] do not fit [1, 4, 5, 5]");
    assert_says(loss::mse(&x, &ones(&[3])), "mse: shapes differ: [2, 3] and [3]");
    assert_says(x.to_vec1::<f32>(), "to_vec1: expected rank 1, got shape [2, 3]");
    Ok(())
}

#[test]
#[rustfmt::skip]
fn bad_data_fails_at_the_read_and_names_the_op_that_met_it() -> Result<()> {
    let (x, at) = (Var::new([[1f32, 2.]], device())?, Tensor::new([2i64], device())?);
    let out_of_range = |op: &str| format!("{op}: index 2 is out of range for an axis of size 2");
    let gradient = |loss: Tensor| values(loss.backward()?.get(&x).unwrap());
    assert_says(values(&x.index_select(&at, 1)?.exp()?), &out_of_range("index_select"));
    assert_says(values(&x.index_add(&at, &ones(&[1, 1]), 1)?), &out_of_range("index_add"));
    assert_says(values(&nn::encoding::one_hot(at.clone(), 2, 1u8, 0)?), &out_of_range("one_hot"));
    assert_says(values(&loss::cross_entropy(&x, &at)?), &out_of_range("cross_entropy"));
    assert_says(gradient(loss::cross_entropy(&x, &at)?), &out_of_range("cross_entropy"));
    assert_says(values(&at.remainder(0)?), "remainder: integer division by zero");
    Ok(())
}

/// A result that can be computed must have gradients that can be, each of the right shape.
fn exercise(result: &Tensor, variables: &[Tensor]) -> Result<()> {
    if result.elem_count() > 1000 || result.eval().is_err() {
        return Ok(());
    }
    let gradients = result.backward()?;
    for (variable, gradient) in variables.iter().filter_map(|it| Some((it, gradients.get(it)?))) {
        assert_eq!(gradient.shape(), variable.shape());
        gradient.eval()?;
    }
    Ok(())
}

/// Nothing in these depends on the device, so they stay on the CPU and compile nothing.
#[test]
fn no_shape_makes_an_op_panic() {
    type Change = fn(&mut Vec<usize>);
    let changes: [Change; 7] = [
        Vec::clear,
        |dims| dims.insert(0, 2),
        |dims| dims.truncate(1),
        |dims| dims.fill(1),
        |dims| dims.iter_mut().take(1).for_each(|size| *size = 0),
        |dims| dims.iter_mut().skip(1).take(1).for_each(|size| *size = 0),
        |dims| dims.iter_mut().rev().take(1).for_each(|size| *size = 0),
    ];
    check_each(|_, case| {
        let like = |array: &Array| array.tensor(DType::F32, Layout::Contiguous);
        let models = Sample::Smooth.arrays(case).iter().map(like).collect::<Result<Vec<_>>>()?;
        // Each input by itself, and then all of them.
        for (changed, change) in (0..=models.len()).flat_map(|at| changes.map(|it| (at, it))) {
            let input = |(at, model): (usize, &Tensor)| {
                let mut dims = model.dims().to_vec();
                if changed == at || changed == models.len() {
                    change(&mut dims);
                }
                Tensor::zeros(dims, model.dtype(), &Device::Cpu)?.copy()
            };
            let mut inputs = models.iter().enumerate().map(input).collect::<Result<Vec<_>>>()?;
            let variables = track(case, &mut inputs)?;
            match (case.fuel)(&inputs) {
                Err(error) => expect_blamed_on_table(&error)?,
                Ok(result) => exercise(&result, &variables).context(format!("{inputs:?}"))?,
            }
        }
        Ok(())
    });
}

#[test]
fn no_number_makes_an_op_panic() -> Result<()> {
    let x = Var::from_tensor(&Tensor::arange(0f32, 16., &Device::Cpu)?.reshape((1, 4, 2, 2))?)?;
    let (kernel, vb) = (x.reshape((4, 4, 1, 1))?, VarBuilder::zeros(DType::F32, &Device::Cpu));
    let sizes = [0, 1, 3, 1 << 61, usize::MAX / 2, usize::MAX];
    for (a, b) in sizes.into_iter().flat_map(|a| sizes.map(|b| (a, b))) {
        let config = nn::Conv2dConfig { groups: a, dilation: b, ..Default::default() };
        let results = [
            x.conv2d(&kernel, a, b, 1, 1),
            x.conv2d(&x, 0, 1, a, b),
            x.conv_transpose2d(&kernel, a, 0, b, b),
            x.conv_transpose2d(&kernel, 0, a, b, 1),
            x.max_pool2d_with_padding(a, b, a / 2),
            x.avg_pool2d_with_stride(a, b),
            x.adaptive_avg_pool2d((a, b)),
            x.upsample_nearest2d(a, b),
            x.upsample_bilinear2d(a, b, a > b),
            x.upsample_bilinear2d_with_scale(a as f64 - 1., b as f64 / a as f64, false),
            x.pad_with_zeros(1, a, b),
            x.pad_with_same(1, a, b),
            x.pad_with_reflection(1, a, b),
            x.repeat((a, b)),
            x.repeat_interleave(a, b),
            x.narrow(1, a, b),
            x.unfold(1, a, b),
            x.slice_scatter(&x, a, b),
            x.slice_assign(&[a..=b, a..=b, 0..=1, 0..=1], &x),
            x.split(&[a, b], 1).map(|mut parts| parts.remove(0)),
            x.topk(a, b).map(|it| it.0),
            x.tril((a as i64).wrapping_sub(b as i64)),
            ops::pixel_shuffle(&x, a),
            ops::pixel_unshuffle(&x, a),
            nn::encoding::one_hot(x.argmax(1)?, a, 1u8, 0),
            nn::conv2d(4, a, b, config, vb.clone()).and_then(|layer| layer.forward(&x)),
            nn::group_norm(a, b, 0., vb.clone()).and_then(|layer| layer.forward(&x)),
            nn::kv_cache::RotatingCache::new(a, b).append(&x),
        ];
        for result in results.iter().flatten() {
            exercise(result, &[x.as_tensor().clone()]).context(format!("{a} and {b}"))?;
        }
    }
    for equation in
        ["", "->", "....", "...a...", "é..", "a,b", "abcd->->", "...->.", "aaaa", "ab-cd"]
    {
        assert!(Tensor::einsum(equation, &[&x]).is_err(), "{equation}");
    }
    assert!(Tensor::einsum::<Tensor>("", &[]).is_err());
    Ok(())
}

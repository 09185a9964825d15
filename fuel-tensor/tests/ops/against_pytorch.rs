//! Each case's values and gradients, in every dtype and layout.

use fuel_tensor::{Context, DType, Error, Result, Tensor, Var, bail};

use crate::{
    case::{Case, check_each},
    compare::Tolerance,
    fixture::{self, Outcome},
    inputs::{Array, Layout, Sample, any},
    is_reduced, values,
};

/// A reduced run takes every case in contiguous `F32`, and one case in six in some other dtype or
/// layout too.
fn trials(number: usize, case: &Case) -> Vec<(Sample, DType, Layout)> {
    let all = Sample::all_for(case).flat_map(|sample| {
        let is_special = matches!(sample, Sample::Special | Sample::NonFinite);
        let layouts = &Layout::ALL[..if is_special { 1 } else { 4 }];
        let of_dtype = move |&dtype| layouts.iter().map(move |&layout| (sample, dtype, layout));
        sample.dtypes().iter().flat_map(of_dtype)
    });
    if !is_reduced() {
        return all.collect();
    }
    let (mut plain, others): (Vec<_>, Vec<_>) =
        all.partition(|&(_, dtype, layout)| (dtype, layout) == (DType::F32, Layout::Contiguous));
    plain.extend(number.is_multiple_of(6).then(|| others[number / 6 * 5 % others.len()]));
    plain
}

fn tensors(arrays: &[Array], dtype: DType, layout: Layout) -> Result<Vec<Tensor>> {
    arrays.iter().map(|array| array.tensor(dtype, layout)).collect()
}

/// Makes a `Var` of each input that has a gradient, and gives those.
pub fn track(case: &Case, inputs: &mut [Tensor]) -> Result<Vec<Tensor>> {
    let tracked = inputs.iter_mut().zip(&case.inputs).filter(|(_, (_, it))| it.has_gradient());
    let to_var = |(tensor, _): (&mut Tensor, _)| {
        *tensor = Var::from_tensor(tensor)?.into_inner();
        Ok(tensor.clone())
    };
    tracked.map(to_var).collect()
}

pub fn upstream(result: &Tensor) -> Result<Tensor> {
    let weights = fixture::upstream(result.elem_count());
    Array { input: any(result.shape()), values: weights }.tensor(result.dtype(), Layout::Contiguous)
}

fn run(case: &Case, mut inputs: Vec<Tensor>, dtype: DType, differentiate: bool) -> Result<Outcome> {
    // A reduced run always tracks floats, so that its samples share their kernels.
    let is_tracked = differentiate || (is_reduced() && dtype.is_float());
    let variables = if is_tracked { track(case, &mut inputs)? } else { Vec::new() };
    let result = (case.fuel)(&inputs)?;
    if result.dtype() != case.gives(dtype) {
        bail!("gave {}, expected {}", result.dtype(), case.gives(dtype));
    }
    let (dims, values_read) = (result.dims().to_vec(), values(&result)?);
    let mut gradients = Vec::new();
    if differentiate {
        let store = result.backward_from(&upstream(&result)?)?;
        for variable in &variables {
            let gradient = store.get(variable).context("an input has no gradient")?;
            if (gradient.shape(), gradient.dtype()) != (variable.shape(), dtype) {
                bail!("the gradient of {variable:?} is {gradient:?}");
            }
            gradients.push(values(gradient)?);
        }
    }
    Ok(Outcome { dims, values: values_read, gradients })
}

/// PyTorch's 64-bit answer as an integer `dtype` would hold it.
fn wrapped(value: f64, dtype: DType) -> f64 {
    match dtype {
        DType::U8 => (value as i64 as u8).into(),
        DType::U32 => (value as i64 as u32).into(),
        DType::I32 => (value as i64 as i32).into(),
        _ => value,
    }
}

fn try_one(case: &Case, sample: Sample, dtype: DType, layout: Layout) -> Result<()> {
    let inputs = tensors(&sample.arrays(case), dtype, layout)?;
    // At special values, a gradient made from a half type's rounded result can be far from exact.
    let differentiate =
        sample.checks_gradients(case) && (sample == Sample::Smooth || !dtype.is_half());
    let expected = match layout {
        // These are other values, so the oracle is the contiguous form, which PyTorch checks.
        Layout::Broadcast => {
            let copies = inputs.iter().map(Tensor::copy).collect::<Result<Vec<_>>>()?;
            fuel_tensor::eval(&copies.iter().collect::<Vec<_>>())?;
            run(case, copies, dtype, differentiate)?
        }
        _ => fixture::expected(case, sample)?,
    };
    let actual = run(case, inputs, dtype, differentiate)?;
    if actual.dims != expected.dims {
        bail!("shape {:?}, expected {:?}", actual.dims, expected.dims);
    }
    let given = case.gives(dtype);
    let wanted: Vec<_> = expected.values.iter().map(|&value| wrapped(value, given)).collect();
    Tolerance::of_values(given).check("values", &actual.values, &wanted)?;
    for (at, gradient) in actual.gradients.iter().enumerate() {
        let wanted = &expected.gradients[at];
        Tolerance::of_gradient(dtype, wanted).check(&format!("gradient {at}"), gradient, wanted)?;
    }
    Ok(())
}

fn try_all(is_wanted: impl Fn(Sample) -> bool) {
    check_each(|number, case| {
        let mut trials = trials(number, case).into_iter().filter(|trial| is_wanted(trial.0));
        trials.try_for_each(|(sample, dtype, layout)| {
            try_one(case, sample, dtype, layout).context(format!("{sample:?} {dtype} {layout:?}"))
        })
    });
}

#[test]
fn floats_match_pytorch() {
    try_all(|sample| sample == Sample::Smooth);
}

#[test]
fn special_values_match_pytorch() {
    try_all(|sample| sample == Sample::Special);
}

#[test]
fn nans_and_infinities_spread_as_in_pytorch() {
    try_all(|sample| sample == Sample::NonFinite);
}

#[test]
fn integers_match_pytorch() {
    try_all(|sample| sample.dtypes()[0].is_int());
}

#[test]
fn other_dtypes_are_refused_at_the_call() {
    check_each(|_, case| {
        for dtype in DType::ALL.into_iter().filter(|&dtype| !case.accepts(dtype)) {
            match (case.fuel)(&tensors(&Sample::Bits.arrays(case), dtype, Layout::Contiguous)?) {
                Err(error) if matches!(error.root_cause(), Error::DType(_)) => {
                    crate::errors::expect_blamed_on_table(&error)?
                }
                other => bail!("{dtype} gave {other:?}"),
            }
        }
        Ok(())
    });
}

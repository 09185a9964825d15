//! Each case's first and second derivatives, against central differences in `F64`.

use fuel_tensor::{Context, DType, Result, Tensor};

use crate::{
    against_pytorch::{track, upstream},
    case::{Case, check_each},
    compare::Tolerance,
    device,
    inputs::{Array, Layout, Sample},
    is_reduced, values,
};

const STEP: f64 = 1e-6;

/// Rounding leaves about 1e-16 / `STEP` of a difference, times the size of the loss.
const TOLERANCE: Tolerance = Tolerance { relative: 1e-6, absolute: 1e-6, ..Tolerance::EXACT };

/// A loss and the variables that it is of. It is curved, so that the gradient which reaches the op
/// has a gradient too, even if the op is linear.
fn loss(case: &Case, arrays: &[Array]) -> Result<(Tensor, Vec<Tensor>)> {
    let inputs = arrays.iter().map(|array| array.tensor(DType::F64, Layout::Contiguous));
    let mut inputs = inputs.collect::<Result<Vec<_>>>()?;
    let variables = track(case, &mut inputs)?;
    let result = (case.fuel)(&inputs)?;
    Ok((((&result * (&result + 2.))? * upstream(&result)?)?.sum_all()?, variables))
}

/// The loss, and then all of its gradients.
fn loss_and_gradients(case: &Case, arrays: &[Array]) -> Result<Vec<f64>> {
    let (loss, variables) = loss(case, arrays)?;
    let (mut all, store) = (values(&loss)?, loss.backward()?);
    for variable in &variables {
        all.extend(values(store.get(variable).context("an input has no gradient")?)?);
    }
    Ok(all)
}

/// Moves the input `moved`, which is variable number `variable`, in a direction of no pattern.
fn check_along(case: &Case, arrays: &[Array], moved: usize, variable: usize) -> Result<()> {
    let count = arrays[moved].values.len();
    let direction: Vec<_> = (0..count).map(|at| (at as f64 * 2.4 + 1.).sin()).collect();
    let [ahead, behind] = [STEP, -STEP].map(|step| {
        let mut arrays = arrays.to_vec();
        arrays[moved].values.iter_mut().zip(&direction).for_each(|(x, by)| *x += step * by);
        loss_and_gradients(case, &arrays)
    });
    let slopes: Vec<_> = ahead?.iter().zip(behind?).map(|(a, b)| (a - b) / (2. * STEP)).collect();

    let (loss, variables) = loss(case, arrays)?;
    let first = loss.backward_with_graph()?;
    let first = first.get(&variables[variable]).context("an input has no gradient")?;
    let slope = (first * Tensor::from_vec(direction, first.shape(), device())?)?.sum_all()?;
    TOLERANCE.check(&format!("first order in input {moved}"), &values(&slope)?, &slopes[..1])?;

    let (second, mut curvatures) = (slope.backward()?, Vec::new());
    for variable in &variables {
        let constant = || Ok(vec![0.; variable.elem_count()]);
        curvatures.extend(second.get(variable).map_or_else(constant, values)?);
    }
    TOLERANCE.check(&format!("second order in input {moved}"), &curvatures, &slopes[1..])
}

/// The rules are the same on every device, so a reduced run takes one case in forty.
#[test]
fn gradients_match_finite_differences_to_second_order() {
    check_each(|number, case| {
        if !case.has_gradient() || (is_reduced() && !number.is_multiple_of(40)) {
            return Ok(());
        }
        let arrays = Sample::Smooth.arrays(case);
        let moving = (0..arrays.len()).filter(|&at| arrays[at].input.has_gradient());
        moving.enumerate().try_for_each(|(variable, at)| check_along(case, &arrays, at, variable))
    });
}

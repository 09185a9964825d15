//! Runs a kernel one step at a time, through temporaries, so that no dispatch has many operands.

use std::sync::Arc;

use fuel_core::{
    Result, View,
    kernel::{Axis, Expr, Family, Geometry, Kernel, Step},
};

use crate::{
    kernels,
    plan::{Array, Job, Planner},
};

pub(crate) fn plan(planner: &mut Planner, job: &Job<'_>) -> Result<()> {
    planner.spares_bindings = true;
    let axis = match *job.geometry {
        Geometry::Along(axis) => axis,
        _ => Axis { len: 1, inner: 1 },
    };
    let mut values: Vec<Array> = Vec::new();
    for step in &job.kernel.body {
        let count = if step.per_row { job.count / axis.len } else { job.count };
        let value = match step.expr {
            Expr::Load(input) => job.inputs[input].clone(),
            Expr::Spread(a) => {
                let outer = job.count / axis.len / axis.inner;
                let rows = dense(planner, job, &values[a])?;
                rows.with_view(View::new([(outer, axis.inner), (axis.len, 0), (axis.inner, 1)], 0))
            }
            Expr::Scalar(_) => {
                let one = planner.temporary(step.dtype, 1);
                run_step(planner, job, *step, &[], &one)?;
                one.with_view(View::new([(count, 0)], 0))
            }
            _ => {
                let result = planner.temporary(step.dtype, count);
                let operands: Vec<_> = step.expr.operands().map(|at| values[at].clone()).collect();
                run_step(planner, job, *step, &operands, &result)?;
                result
            }
        };
        values.push(value);
    }
    let mut stores = job.kernel.outputs.iter().zip(&job.outputs);
    stores.try_for_each(|(&step, output)| copy(planner, job, &values[step], output))
}

fn dense(planner: &mut Planner, job: &Job<'_>, array: &Array) -> Result<Array> {
    let result = planner.temporary(array.dtype, array.view.count());
    copy(planner, job, array, &result).map(|()| result)
}

fn copy(planner: &mut Planner, job: &Job<'_>, from: &Array, to: &Array) -> Result<()> {
    run_step(planner, job, Step::new(Expr::Cast(0), to.dtype), std::slice::from_ref(from), to)
}

/// Computes `step` of `job` from arrays that hold its operands.
fn run_step(
    planner: &mut Planner,
    job: &Job<'_>,
    step: Step,
    operands: &[Array],
    result: &Array,
) -> Result<()> {
    let expr = match step.expr {
        Expr::Cast(_) => Expr::Cast(0),
        Expr::Unary(op, _) => Expr::Unary(op, 0),
        Expr::Binary(op, ..) => Expr::Binary(op, 0, 1),
        Expr::Compare(op, ..) => Expr::Compare(op, 0, 1),
        Expr::Select(..) => Expr::Select(0, 1, 2),
        Expr::Reduce(op, _) => Expr::Reduce(op, 0),
        leaf => leaf,
    };
    let (family, inputs, geometry, count) = match expr {
        Expr::Head => (job.kernel.family.clone(), &job.inputs[..], job.geometry, job.count),
        Expr::Reduce(..) => (Family::Rows, operands, job.geometry, job.count),
        _ => (Family::Map, operands, &Geometry::Flat, result.view.count()),
    };
    let loads = operands.iter().enumerate().map(|(at, it)| Step::new(Expr::Load(at), it.dtype));
    let last = Step { expr, dtype: step.dtype, per_row: family == Family::Rows };
    let kernel = Arc::new(Kernel {
        family,
        inputs: inputs.iter().map(|input| input.dtype).collect(),
        body: loads.chain([last]).collect(),
        outputs: vec![operands.len()],
    });
    let (inputs, outputs) = (inputs.to_vec(), vec![result.clone()]);
    kernels::plan(planner, &Job { kernel, count, geometry, inputs, outputs, scalars: job.scalars })
}

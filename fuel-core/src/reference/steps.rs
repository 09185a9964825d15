//! What a list of steps means.

use super::{scalar_ops, tabulate};
use crate::{
    Fault, Result, Scalar,
    kernel::{Axis, Expr, Geometry, Launch, Step},
};

/// The value of every step at each of `count` positions, or at each row for a per-row step.
pub(super) fn evaluate(
    steps: &[Step],
    count: usize,
    head: &[Scalar],
    launch: &Launch<[u8]>,
    fault: &mut Option<Fault>,
) -> Result<Vec<Vec<Scalar>>> {
    let axis = match launch.geometry {
        Geometry::Along(axis) => axis,
        _ => Axis { len: 1, inner: 1 },
    };
    let mut values: Vec<Vec<Scalar>> = Vec::with_capacity(steps.len());
    for step in steps {
        let mut unrounded = |at: usize| match step.expr {
            Expr::Head => head[at],
            Expr::Load(input) => launch.inputs[input].at(at),
            Expr::Scalar(slot) => launch.scalars[slot],
            Expr::Position => Scalar::Int(at as i64),
            Expr::Random(distribution, slot) => {
                let bits = |slot: usize| launch.scalars[slot].as_i64() as u64;
                scalar_ops::random(distribution, step.dtype, (bits(slot), bits(slot + 1)), at)
            }
            Expr::Cast(a) => values[a][at],
            Expr::Unary(op, a) => scalar_ops::unary(op, values[a][at]),
            Expr::Binary(op, a, b) => scalar_ops::binary(op, values[a][at], values[b][at])
                .unwrap_or_else(|met| {
                    fault.get_or_insert(met);
                    Scalar::Int(0)
                }),
            Expr::Compare(op, a, b) => {
                Scalar::Int(scalar_ops::compare(op, values[a][at], values[b][at]).into())
            }
            Expr::Select(condition, a, b) => {
                values[if values[condition][at].is_true() { a } else { b }][at]
            }
            Expr::Reduce(op, a) => {
                scalar_ops::reduce(op, axis.positions(at).map(|position| values[a][position]))
            }
            Expr::Spread(a) => values[a][axis.row_of(at)],
        };
        let count = if step.per_row { count / axis.len } else { count };
        let rounded = tabulate(count, |at| match step.expr {
            Expr::Cast(_) | Expr::Scalar(_) => unrounded(at).cast(step.dtype),
            _ => unrounded(at).cast(step.dtype.compute_type()).cast(step.dtype),
        })?;
        values.push(rounded);
    }
    Ok(values)
}

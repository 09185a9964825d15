//! Lets a product read repeated heads where they lie.
//!
//! Grouped attention broadcasts its keys and then merges the repeats with the heads, which no
//! single stride expresses, so the reshape records a copy. A product takes any number of batch
//! axes, and so can read through that copy, which then is never made.

use fuel_core::{Result, View, shape::MAX_RANK};
use smallvec::SmallVec;

use super::Recorder;
use crate::{
    Value,
    node::{MapOp, Op},
};

type Axes = SmallVec<[(usize, usize); 4]>;

impl Recorder<'_> {
    /// The same matrices as `factor` in the same order, though perhaps on other batch axes.
    pub(super) fn without_repeating_copy(self, factor: Value) -> Result<Value> {
        let copy = factor.base();
        let source = matches!(copy.op(), Op::Map(MapOp::Cast)).then(|| copy.first_input());
        let Some(source) = source.flatten().filter(|source| source.dtype() == copy.dtype()) else {
            return Ok(factor);
        };
        let repeated = source.view().coalesced();
        let of_copy = factor.view();
        match repeated.strides().contains(&0).then(|| compose(&of_copy, &repeated)).flatten() {
            Some(view) if layout(&view) == layout(&of_copy) => {
                self.alias(&source, view, factor.dtype())
            }
            _ => Ok(factor),
        }
    }
}

/// What backends choose a product's algorithm by: which matrix axes are dense, and whether the
/// whole batch is one matrix. The bits must not depend on whether the copy was made before.
fn layout(factor: &View) -> [bool; 3] {
    let (batch, matrix) = factor.strides().split_at(factor.rank() - 2);
    let is_shared = factor.dims().iter().zip(batch).all(|(&size, &step)| size == 1 || step == 0);
    let is_dense = |at: usize| factor.dims()[batch.len() + at] == 1 || matrix[at] == 1;
    [is_dense(0), is_dense(1), is_shared]
}

/// `outer`, which is a view of `inner`'s positions, as a view of `inner`'s buffer. Each axis is
/// split as it must be, but for the last two.
fn compose(outer: &View, inner: &View) -> Option<View> {
    let steps = View::contiguous(inner.dims());
    // The greatest coordinate so far on each of `inner`'s axes. None may carry into the next.
    let reach = steps.axes().map(|(size, step)| outer.offset() / step % size);
    let mut reach: SmallVec<[usize; 6]> = reach.collect();
    let mut composed = Axes::new();
    for (axis, (mut size, mut step)) in outer.axes().enumerate() {
        let mut parts = Axes::new();
        while size > 1 && step > 0 {
            let at = steps.strides().iter().position(|&own| own <= step)?;
            let (own_size, own_step) = (steps.dims()[at], steps.strides()[at]);
            let (pace, taken) = (step / own_step, size.min(own_size * own_step / step));
            let is_whole = taken == size || taken * step == own_size * own_step;
            reach[at] += taken.checked_sub(1)? * pace;
            let fits =
                step % own_step == 0 && is_whole && size % taken == 0 && reach[at] < own_size;
            parts.push((taken, fits.then_some(pace * inner.strides()[at])?));
            (size, step) = (size / taken, step * taken);
        }
        if parts.is_empty() {
            parts.push((size, 0));
        }
        (parts.len() == 1 || axis + 2 < outer.rank()).then_some(())?;
        composed.extend(parts.into_iter().rev());
    }
    (composed.len() <= MAX_RANK).then(|| View::new(composed, inner.locate(outer.offset())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_composed_view_visits_the_same_elements() {
        let inner = View::new([(2, 100), (3, 0), (4, 7), (6, 1)], 5);
        let mut composed_any = 0;
        for dims in
            [[6, 4, 6], [2, 12, 6], [12, 2, 6], [3, 8, 6], [24, 3, 2], [4, 6, 6], [1, 6, 24]]
        {
            for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [2, 1, 0]] {
                let whole = View::contiguous(&dims).permute(&order).unwrap();
                let parts = (0..3).flat_map(|axis| {
                    [(0, 1), (1, 1), (1, 2), (0, 3), (2, 4)]
                        .map(|(start, len)| whole.narrow(axis, start, len))
                });
                for outer in parts.flatten().chain([whole.clone()]) {
                    let Some(view) = compose(&outer, &inner) else { continue };
                    composed_any += 1;
                    assert_eq!(view.count(), outer.count());
                    assert!(
                        (0..view.count())
                            .all(|at| view.locate(at) == inner.locate(outer.locate(at))),
                        "{outer:?}"
                    );
                }
            }
        }
        assert!(composed_any > 50, "{composed_any}");
    }
}

//! Work on transposed arrays goes through them in the order of their memory.
//!
//! The op is recorded on the arrays turned back, and its result is a transposed view in its turn.
//! So no kernel has to turn anything, and the next op finds the same order.

use fuel_core::{Result, Shape, View, shape::Sizes};

use super::Recorder;
use crate::{
    Value,
    node::{Input, Op},
};

/// Along shorter runs than this, vectors would be mostly idle.
const MIN_RUN: usize = 16;

/// A smaller array is turned in less time than the kernel takes that a later reshape would add.
const MIN_COUNT: usize = 4096;

/// The axes of `value` from the outermost in memory, if its runs are along another than its last.
#[inline]
pub(super) fn memory_order(value: &Value) -> Option<Sizes> {
    let Op::View(view) = value.op() else { return None };
    let long_axes = || view.axes().filter(|&(size, _)| size > 1);
    let is_transposed = long_axes().next_back()?.1 > 1
        && view.count() >= MIN_COUNT
        && long_axes().any(|(size, stride)| stride == 1 && size >= MIN_RUN)
        && long_axes().all(|(_, stride)| stride > 0);
    is_transposed.then(|| view.axes_from_outermost())
}

/// The [`memory_order`] of one of `inputs`, which have one rank, if none of the others is against it.
#[inline]
pub(super) fn shared_order(inputs: &[Input]) -> Option<Sizes> {
    let values = || inputs.iter().filter_map(Input::value);
    let order = values().find_map(memory_order)?;
    let follows = |value: &Value| {
        let view = value.view();
        let moving =
            order.iter().filter(|&&axis| view.dims()[axis] > 1 && view.strides()[axis] > 0);
        moving.rev().is_sorted_by_key(|&axis| view.strides()[axis])
    };
    values().all(follows).then_some(order)
}

/// Where `order` puts each axis.
fn places(order: &[usize]) -> Sizes {
    let mut places = Sizes::from_slice(order);
    order.iter().enumerate().for_each(|(place, &axis)| places[axis] = place);
    places
}

impl Recorder<'_> {
    pub(super) fn permute(self, value: &Value, order: &[usize]) -> Result<Value> {
        self.view(value, |view| view.permute(order))
    }

    /// What `record` makes, turned back from `order`. It gets a function that puts an operand's axes
    /// in that order, and the place there of each axis.
    pub(super) fn in_order(
        self,
        order: &[usize],
        record: impl FnOnce(&dyn Fn(&Value) -> Result<Value>, &[usize]) -> Result<Value>,
    ) -> Result<Value> {
        let places = places(order);
        self.permute(&record(&|value| self.permute(value, order), &places)?, &places)
    }

    /// A transposed `value` under `shape`, if only gaps in its memory keep that from being a view.
    /// Whether a `cat` has gaps depends on what has been evaluated, and the order of a sum must not.
    pub(super) fn reshape_without_gaps(
        self,
        value: &Value,
        shape: &Shape,
    ) -> Result<Option<Value>> {
        let Some(order) = memory_order(value) else { return Ok(None) };
        let in_order = self.permute(value, &order)?;
        let dense = self.check(View::from(in_order.shape()).permute(&places(&order)))?;
        let copied = |view| self.alias(&self.copy(&in_order)?, view, value.dtype());
        dense.reshape(shape.dims()).map(copied).transpose()
    }
}

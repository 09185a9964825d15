//! Concatenation. A result that is added to again and again, as a cache of keys is, gets spare room.

use std::sync::Arc;

use fuel_core::{DType, Error, Result, Shape, View, shape::MAX_RANK};
use smallvec::smallvec;

use super::{Recorder, elementwise::inlined};
use crate::{
    Value, lock,
    node::{Claim, Filling, Input, Inputs, Op, State},
};

impl Recorder<'_> {
    /// `parts`, one after another along `axis`.
    pub fn cat(self, parts: &[&Value], axis: usize) -> Result<Value> {
        let Some(first) = parts.first() else {
            return self.refuse(Error::Argument("expected at least one tensor".into()));
        };
        self.check_axis(first, axis)?;
        let (mut dtype, mut total) = (first.dtype(), 0usize);
        for part in parts {
            if part.dtype() != dtype {
                dtype = self.common_dtype(dtype, part.dtype())?;
            }
            let size = part.shape().dims().get(axis).copied().unwrap_or(0);
            if *part.shape() != first.shape().clone().with_dim(axis, size) {
                let (a, b) = (first.shape(), part.shape());
                let problem = format!("shapes differ off axis {axis}: {a} and {b}");
                return self.refuse(Error::Shape(problem));
            }
            total = total.saturating_add(size);
        }
        let shape = first.shape().clone().with_dim(axis, total);
        if let Some(whole) = parts.iter().find(|part| *part.shape() == shape) {
            return self.cast(whole, dtype);
        }
        self.check(shape.check_limits())?;
        if shape.rank() < MAX_RANK && parts.iter().all(|part| part.address() == first.address()) {
            return self.reshape(&self.repeated(first, parts.len(), axis)?, shape);
        }
        let kept = first.shape().dims()[axis];
        let is_append = dtype == first.dtype() && total <= 2 * kept;
        let earlier = (is_append && self.runtime.backend().appends_in_place())
            .then(|| stored_cat(first, axis));
        let earlier = earlier.flatten();
        let roomy = earlier.as_ref().filter(|base| base.shape().dims()[axis] >= total);
        let claim = roomy.and_then(claim_room);
        let (room, inputs) = match earlier {
            Some(base) if claim.is_some() => {
                let room = base.shape().clone();
                let mut inputs = self.places(&parts[1..], &room, axis, kept, dtype)?;
                inputs.insert(0, Input::Value(base));
                (room, inputs)
            }
            earlier => {
                let limit = self.runtime.description().limits.max_buffer_bytes;
                let may_double = (shape.elem_count() * dtype.size_in_bytes()) as u64 <= limit / 2;
                let len = if earlier.is_some() && may_double { 2 * total } else { total };
                let room = shape.clone().with_dim(axis, len);
                let inputs = self.places(parts, &room, axis, 0, dtype)?;
                (room, inputs)
            }
        };
        let filling = Filling { count: shape.elem_count(), _claim: claim, ..Filling::default() };
        let buffer = self.work(Op::Cat(filling), room, dtype, inputs)?;
        self.view(&buffer, |view| view.narrow(axis, 0, total))
    }

    /// `value` with a new axis before `axis`, along which it is repeated.
    fn repeated(self, value: &Value, times: usize, axis: usize) -> Result<Value> {
        self.view(value, |view| {
            let axes = view.axes().take(axis).chain([(times, 0)]).chain(view.axes().skip(axis));
            Ok(View::new(axes, view.offset()))
        })
    }

    /// Nodes that store `parts` in a buffer of shape `room`, from `start` on along `axis`.
    fn places(
        self,
        parts: &[&Value],
        room: &Shape,
        axis: usize,
        mut start: usize,
        dtype: DType,
    ) -> Result<Inputs> {
        let (whole, mut places) = (View::from(room), Inputs::new());
        for part in parts.iter().filter(|part| part.shape().elem_count() != 0) {
            let size = part.shape().dims()[axis];
            let place = Op::Place(self.check(whole.narrow(axis, start, size))?);
            let place = self.node(place, part.shape().clone(), dtype, smallvec![inlined(part)]);
            places.push(Input::Value(place));
            start += size;
        }
        Ok(places)
    }
}

/// The stored `Cat` of which `value` is all that is filled, if any spare room follows on `axis`.
fn stored_cat(value: &Value, axis: usize) -> Option<Value> {
    let (base, view) = (value.base(), value.view());
    let Op::Cat(filling) = base.op() else { return None };
    let filled = View::from(base.shape()).narrow(axis, 0, view.dims()[axis]).ok()?;
    let is_all = view == filled && view.count() == filling.count && base.dtype() == value.dtype();
    (is_all && matches!(*base.state(), State::Ready(..))).then(|| base.clone())
}

/// A claim on the room after what `base` has filled, unless something can still read that room.
fn claim_room(base: &Value) -> Option<Arc<Claim>> {
    let Op::Cat(filling) = base.op() else { return None };
    let mut extension = lock(&filling.extension);
    // What was built on an earlier claimant keeps that alive while pending, and then the buffer.
    let is_taken = extension.as_ref().is_some_and(|earlier| {
        earlier.strong_count() > 0
            || !matches!(&*base.state(), State::Ready(buffer, _) if Arc::strong_count(buffer) == 1)
    });
    let claim = (!is_taken).then(|| Arc::new(Claim))?;
    *extension = Some(Arc::downgrade(&claim));
    Some(claim)
}

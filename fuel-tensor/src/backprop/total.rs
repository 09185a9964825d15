//! The sum of what a tensor's readers add to its gradient.

use std::collections::BTreeMap;

use crate::{Result, Shape, Tensor, lazy::Call};

/// What one reader adds.
pub(super) enum Share {
    Whole(Tensor),
    Slice(Slice),
}

/// A share that is zero but for these `values`, from `start` on along `axis`.
pub(super) struct Slice {
    pub axis: usize,
    pub start: usize,
    pub values: Tensor,
}

/// Slices wait to be laid side by side. Padding each would make the gradient of a loop over a
/// sequence cost the square of its length.
#[derive(Default)]
pub(super) struct Total {
    whole: Option<Tensor>,
    /// By axis, start and length.
    slices: BTreeMap<[usize; 3], Tensor>,
    /// The elements in all of those.
    waiting: usize,
}

impl Total {
    /// Adds to the gradient of a tensor of `shape`.
    pub fn add(&mut self, share: Share, shape: &Shape) -> Result<()> {
        let plus = |earlier: Option<Tensor>, share: Tensor| match earlier {
            Some(earlier) => earlier + share,
            None => Ok(share),
        };
        match share {
            Share::Whole(share) => self.whole = Some(plus(self.whole.take(), share)?),
            Share::Slice(Slice { axis, start, values }) => {
                let place = [axis, start, values.dims()[axis]];
                let earlier = self.slices.remove(&place);
                self.waiting += if earlier.is_some() { 0 } else { values.elem_count() };
                self.slices.insert(place, plus(earlier, values)?);
                // Slices that overlap must not pile up.
                if self.waiting > shape.elem_count() {
                    self.join_slices(shape)?;
                }
            }
        }
        Ok(())
    }

    pub fn tensors(&self) -> impl Iterator<Item = &Tensor> {
        self.whole.iter().chain(self.slices.values())
    }

    /// The sum, if anything has been added.
    pub fn finish(mut self, shape: &Shape) -> Result<Option<Tensor>> {
        self.join_slices(shape).map(|()| self.whole)
    }

    /// Each round takes the first slice, and those after it that do not overlap.
    fn join_slices(&mut self, shape: &Shape) -> Result<()> {
        self.waiting = 0;
        while let Some((&[axis, ..], like)) = self.slices.first_key_value() {
            let (like, size) = (like.clone(), shape.dims()[axis]);
            let zeros = |len| {
                Call::to("backward").constant_like(&like, 0, shape.clone().with_dim(axis, len))
            };
            let (mut parts, mut end) = (Vec::new(), 0);
            while let Some((&place, _)) = self.slices.range([axis, end, 0]..[axis + 1, 0, 0]).next()
            {
                let [_, start, len] = place;
                parts.extend((start > end).then(|| zeros(start - end)).transpose()?);
                parts.extend(self.slices.remove(&place));
                end = start + len;
            }
            parts.push(zeros(size - end)?);
            self.add(Share::Whole(Tensor::cat(&parts, axis)?), shape)?;
        }
        Ok(())
    }
}

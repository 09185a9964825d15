//! The sum of what a tensor's readers add to its gradient.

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
    slices: Vec<Slice>,
}

impl Total {
    pub fn add(&mut self, share: Share) -> Result<()> {
        match share {
            Share::Slice(slice) => self.slices.push(slice),
            Share::Whole(share) => {
                self.whole = Some(match self.whole.take() {
                    Some(earlier) => (earlier + share)?,
                    None => share,
                });
            }
        }
        Ok(())
    }

    pub fn tensors(&self) -> impl Iterator<Item = &Tensor> {
        self.whole.iter().chain(self.slices.iter().map(|slice| &slice.values))
    }

    /// The sum, of `shape`, if anything has been added.
    pub fn finish(mut self, shape: &Shape) -> Result<Option<Tensor>> {
        let mut slices = std::mem::take(&mut self.slices);
        slices.sort_by_key(|slice| (slice.axis, slice.start));
        while !slices.is_empty() {
            self.add(Share::Whole(side_by_side(&mut slices, shape)?))?;
        }
        Ok(self.whole)
    }
}

/// Takes from the sorted `slices` the first, and those after it that do not overlap.
fn side_by_side(slices: &mut Vec<Slice>, shape: &Shape) -> Result<Tensor> {
    let (axis, like) = (slices[0].axis, slices[0].values.clone());
    let zeros =
        |len| Call::to("backward").constant_like(&like, 0, shape.clone().with_dim(axis, len));
    let (mut parts, mut end) = (Vec::new(), 0);
    for slice in std::mem::take(slices) {
        if slice.axis != axis || slice.start < end {
            slices.push(slice);
            continue;
        }
        parts.extend((slice.start > end).then(|| zeros(slice.start - end)).transpose()?);
        end = slice.start + slice.values.dims()[axis];
        parts.push(slice.values);
    }
    parts.push(zeros(shape.dims()[axis] - end)?);
    Tensor::cat(&parts, axis)
}

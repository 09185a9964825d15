//! Strided views.

use crate::{
    Error, Result, Shape,
    shape::{Sizes, copy_sizes, element_count},
};

/// A strided arrangement of a flat run of elements: the element at coordinates `c` is number
/// `offset + Σ c[axis] * strides[axis]` of the run. Everything counts elements, not bytes.
///
/// A view's own elements are numbered in row-major order; that number is their *position*.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct View {
    dims: Sizes,
    strides: Sizes,
    offset: usize,
}

impl Clone for View {
    #[inline]
    fn clone(&self) -> Self {
        Self {
            dims: copy_sizes(&self.dims),
            strides: copy_sizes(&self.strides),
            offset: self.offset,
        }
    }
}

impl View {
    /// The view with these `(size, stride)` axes.
    #[inline]
    pub fn new(axes: impl IntoIterator<Item = (usize, usize)>, offset: usize) -> Self {
        let mut view = Self { dims: Sizes::new(), strides: Sizes::new(), offset };
        for (size, stride) in axes {
            view.dims.push(size);
            view.strides.push(stride);
        }
        view
    }

    /// The row-major view of a whole run.
    #[inline]
    pub fn contiguous(dims: &[usize]) -> Self {
        let mut strides = copy_sizes(dims);
        let mut step = 1usize;
        for stride in strides.iter_mut().rev() {
            step = step.saturating_mul(std::mem::replace(stride, step));
        }
        Self { dims: copy_sizes(dims), strides, offset: 0 }
    }

    /// The size of each axis.
    #[inline]
    pub fn dims(&self) -> &[usize] {
        &self.dims
    }

    /// The distance between neighbours on each axis; 0 repeats an element.
    #[inline]
    pub fn strides(&self) -> &[usize] {
        &self.strides
    }

    /// Where the first element is.
    #[inline]
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// The `(size, stride)` of each axis.
    #[inline]
    pub fn axes(&self) -> impl DoubleEndedIterator<Item = (usize, usize)> + ExactSizeIterator {
        self.dims.iter().copied().zip(self.strides.iter().copied())
    }

    /// The number of axes.
    #[inline]
    pub fn rank(&self) -> usize {
        self.dims.len()
    }

    /// The number of elements.
    #[inline]
    pub fn count(&self) -> usize {
        element_count(&self.dims)
    }

    /// How long the run must be to hold every element, saturating.
    #[inline]
    pub fn span(&self) -> usize {
        if self.dims.contains(&0) {
            return 0;
        }
        self.axes().fold(self.offset.saturating_add(1), |end, (size, stride)| {
            end.saturating_add((size - 1).saturating_mul(stride))
        })
    }

    /// Where the element at `position` is in the run.
    #[inline]
    pub fn locate(&self, mut position: usize) -> usize {
        let mut at = self.offset;
        for (size, stride) in self.axes().rev() {
            at += position % size * stride;
            position /= size;
        }
        at
    }

    /// Whether the elements follow each other in the run, from the offset on.
    #[inline]
    pub fn is_contiguous(&self) -> bool {
        let mut expected = 1usize;
        self.axes().rev().all(|(size, stride)| {
            let fits = size == 1 || stride == expected;
            expected = expected.saturating_mul(size);
            fits
        })
    }

    /// The same elements in the same order, on as few axes as possible.
    #[inline]
    pub fn coalesced(&self) -> Self {
        let mut merged = Self::new([], self.offset);
        for (size, stride) in self.axes().filter(|&(size, _)| size != 1) {
            match (merged.dims.last_mut(), merged.strides.last_mut()) {
                (Some(outer), Some(outer_stride))
                    if size.checked_mul(stride) == Some(*outer_stride) =>
                {
                    *outer = outer.saturating_mul(size);
                    *outer_stride = stride;
                }
                _ => {
                    merged.dims.push(size);
                    merged.strides.push(stride);
                }
            }
        }
        merged
    }

    /// The view repeated to fill `dims`, by NumPy's rules.
    pub fn broadcast_to(&self, dims: &[usize]) -> Result<Self> {
        let refuse = || Error::Shape(format!("cannot broadcast {:?} to {dims:?}", self.dims));
        let added = dims.len().checked_sub(self.rank()).ok_or_else(refuse)?;
        let mut strides = Sizes::from_elem(0, dims.len());
        for (axis, (size, stride)) in (added..).zip(self.axes()) {
            if size == dims[axis] {
                strides[axis] = stride;
            } else if size != 1 {
                return Err(refuse());
            }
        }
        Ok(Self { dims: copy_sizes(dims), strides, offset: self.offset })
    }

    /// The view whose axis `i` is this one's axis `order[i]`.
    pub fn permute(&self, order: &[usize]) -> Result<Self> {
        if order.len() != self.rank() || !(0..self.rank()).all(|axis| order.contains(&axis)) {
            let dims = &self.dims;
            return Err(Error::Shape(format!("{order:?} is not an order of the axes of {dims:?}")));
        }
        Ok(Self::new(order.iter().map(|&axis| (self.dims[axis], self.strides[axis])), self.offset))
    }

    /// The `len` entries of `axis` from `start` on.
    pub fn narrow(&self, axis: usize, start: usize, len: usize) -> Result<Self> {
        let fits = |&size: &usize| start <= size && len <= size - start;
        if !self.dims.get(axis).is_some_and(fits) {
            let dims = &self.dims;
            return Err(Error::Shape(format!(
                "{len} entries from {start} do not fit axis {axis} of {dims:?}"
            )));
        }
        let mut narrowed = self.clone();
        narrowed.dims[axis] = len;
        narrowed.offset = self.offset.saturating_add(start.saturating_mul(self.strides[axis]));
        Ok(narrowed)
    }

    /// The same elements in the same order under other sizes, if strides can express that.
    pub fn reshape(&self, dims: &[usize]) -> Option<Self> {
        if element_count(dims) != self.count() {
            return None;
        }
        let mut reshaped = Self::contiguous(dims);
        reshaped.offset = self.offset;
        if self.is_contiguous() || self.dims.contains(&0) {
            return Some(reshaped);
        }
        let source = self.coalesced();
        let mut source_axes = source.axes().rev();
        let (mut left, mut step) = (1, 0);
        for (&size, stride) in dims.iter().zip(&mut reshaped.strides).rev() {
            if left == 1 && size != 1 {
                (left, step) = source_axes.next()?;
            }
            if !left.is_multiple_of(size) {
                return None;
            }
            *stride = step;
            (left, step) = (left / size, step * size);
        }
        Some(reshaped)
    }

    /// Whether the strides show that no element is visited twice.
    pub fn is_disjoint(&self) -> bool {
        if self.is_contiguous() {
            return true;
        }
        let mut reach = 1usize;
        self.axes_from_outermost().into_iter().rev().all(|axis| {
            let (size, stride) = (self.dims[axis], self.strides[axis]);
            let clear = size <= 1 || stride >= reach;
            reach = reach.saturating_add(size.saturating_sub(1).saturating_mul(stride));
            clear
        })
    }

    /// For a view that visits each of the run's first [`count`](Self::count) elements once, the
    /// view that gives each of those elements its position in this one.
    pub fn inverse(&self) -> Option<Self> {
        if self.offset != 0 || self.span() != self.count() || !self.is_disjoint() {
            return None;
        }
        Self::contiguous(&self.dims).permute(&self.axes_from_outermost()).ok()
    }

    /// The axes by falling stride.
    pub fn axes_from_outermost(&self) -> Sizes {
        let mut order: Sizes = (0..self.rank()).collect();
        order.sort_by_key(|&axis| std::cmp::Reverse(self.strides[axis]));
        order
    }
}

impl From<&Shape> for View {
    fn from(shape: &Shape) -> Self {
        Self::contiguous(shape.dims())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn locations(view: &View) -> Vec<usize> {
        (0..view.count()).map(|position| view.locate(position)).collect()
    }

    #[test]
    fn reshape_keeps_the_order_or_refuses() {
        let base = View::contiguous(&[2, 3, 4]);
        let swapped = base.permute(&[1, 0, 2]).unwrap();
        let repeated = View::contiguous(&[4]).broadcast_to(&[2, 3, 4]).unwrap();
        let narrowed = base.narrow(2, 1, 2).unwrap();
        let cases: [(&View, &[usize], bool); 7] = [
            (&base, &[4, 6], true),
            (&swapped, &[3, 1, 2, 2, 2], true),
            (&swapped, &[6, 4], false),
            (&repeated, &[6, 2, 2], true),
            (&repeated, &[2, 12], false),
            (&narrowed, &[3, 2, 2, 1], true),
            (&narrowed, &[12], false),
        ];
        for (view, dims, expressible) in cases {
            let expected = expressible.then(|| locations(view));
            assert_eq!(view.reshape(dims).as_ref().map(locations), expected, "{view:?} {dims:?}");
        }
    }

    #[test]
    fn inverse_undoes_a_permutation_and_nothing_else() {
        let base = View::contiguous(&[2, 3, 1, 4]);
        let permuted = base.permute(&[3, 0, 2, 1]).unwrap();
        let inverse = permuted.inverse().unwrap();
        assert!((0..24).all(|position| inverse.locate(permuted.locate(position)) == position));
        assert_eq!(base.narrow(1, 0, 2).unwrap().inverse(), None);
        assert_eq!(base.broadcast_to(&[2, 3, 2, 4]).unwrap().inverse(), None);
    }
}

//! One rule for every strided view: each element gets the sum over the places where it was seen.

use fuel_core::{
    View,
    kernel::{ReduceOp, ScatterOp},
    shape::Sizes,
};

use crate::{
    Result, Shape, Tensor,
    backprop::total::{Share, Slice},
    lazy::Call,
};

impl Call {
    /// `y` is `view` of `x`'s elements in row-major order.
    pub(crate) fn derive_view(self, x: &Tensor, view: View, y: &Tensor) -> Tensor {
        self.derive(y).by_viewing(x, view).finish()
    }

    /// What `g`, the gradient of `view`, adds to that of a tensor of `shape`.
    pub(in crate::backprop) fn unview(
        self,
        g: &Tensor,
        view: &View,
        shape: &Shape,
    ) -> Result<Share> {
        if g.elem_count() == 0 {
            return self.constant_like(g, 0, shape.clone()).map(Share::Whole);
        }
        let is_repeat = |axis: &usize| view.strides()[*axis] == 0 && view.dims()[*axis] > 1;
        let repeats: Sizes = (0..view.rank()).filter(is_repeat).collect();
        let g =
            if repeats.is_empty() { g.clone() } else { self.reduce(ReduceOp::Sum, g, &repeats)? };

        let order = view.axes_from_outermost();
        let g = g.permute(&order[..])?;
        let strides = order.iter().map(|&axis| view.strides()[axis]);
        let seen = View::new(g.dims().iter().copied().zip(strides), view.offset());
        if seen.is_contiguous() && seen.count() == shape.elem_count() {
            return g.reshape(shape).map(Share::Whole);
        }
        if let Some(ranges) = as_box(&seen, shape)
            && let Some(axis) = (0..ranges.len()).find(|&at| ranges[at].1 < shape.dims()[at])
        {
            let mut values = g.reshape(ranges.iter().map(|&(_, len)| len).collect::<Shape>())?;
            for (at, &(start, len)) in ranges.iter().enumerate().skip(axis + 1) {
                values = values.pad_with_zeros(at, start, shape.dims()[at] - start - len)?;
            }
            return Ok(Share::Slice(Slice { axis, start: ranges[axis].0, values }));
        }
        let positions = self.positions(shape.elem_count(), g.device())?;
        let places = self.view(&positions, |_| Ok(seen.clone()))?.flatten_all()?;
        let zeros = self.constant_like(&g, 0, shape.elem_count().into())?;
        let sums = self.scatter(ScatterOp::Add, &zeros, &places, &g.flatten_all()?, 0)?;
        sums.reshape(shape).map(Share::Whole)
    }
}

/// The start and length on each axis of `shape`, if `view` is what narrowing to them would give.
fn as_box(view: &View, shape: &Shape) -> Option<Vec<(usize, usize)>> {
    let mut long_axes = view.axes().filter(|&(size, _)| size > 1).peekable();
    let whole = View::from(shape);
    let ranges = whole.axes().map(|(size, stride)| {
        let start = view.offset() / stride % size;
        let len = long_axes.next_if(|&(_, own)| own == stride && size > 1).map_or(1, |axis| axis.0);
        (start + len <= size).then_some((start, len))
    });
    let ranges = ranges.collect();
    if long_axes.peek().is_none() { ranges } else { None }
}

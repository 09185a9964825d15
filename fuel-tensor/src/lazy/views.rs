//! Other arrangements of a tensor's elements, which copy nothing.

use fuel_core::{
    Error, Result, Shape, View,
    shape::{Dim, Dims, Sizes},
};

use super::Call;
use crate::Tensor;

/// # Views
///
/// A view shares the elements of the tensor that it is made from. Every op takes every view.
impl Tensor {
    /// With the last two axes swapped.
    #[track_caller]
    pub fn t(&self) -> Result<Self> {
        Call::to("t").transpose(self, crate::D::Minus2, crate::D::Minus1)
    }

    /// With two axes swapped.
    #[track_caller]
    pub fn transpose<D1: Dim, D2: Dim>(&self, dim1: D1, dim2: D2) -> Result<Self> {
        Call::to("transpose").transpose(self, dim1, dim2)
    }

    /// With the axes reordered: axis `i` of the result is this tensor's axis `dims[i]`.
    #[track_caller]
    pub fn permute<D: Dims>(&self, dims: D) -> Result<Self> {
        let call = Call::to("permute");
        let order = call.axes(self, dims)?;
        call.view(self, |view| view.permute(&order))
    }

    /// The `len` entries of axis `dim` from `start` on.
    ///
    /// ```
    /// # use fuel_tensor::{Device, Tensor};
    /// let x = Tensor::new(&[[1u8, 2, 3], [4, 5, 6]], &Device::cpu())?;
    /// assert_eq!(x.narrow(1, 1, 2)?.t()?.to_vec2::<u8>()?, [[2, 5], [3, 6]]);
    /// # Ok::<(), fuel_tensor::Error>(())
    /// ```
    #[track_caller]
    pub fn narrow<D: Dim>(&self, dim: D, start: usize, len: usize) -> Result<Self> {
        let call = Call::to("narrow");
        call.narrow(self, call.axis(self, dim)?, start, len)
    }

    /// Entry `i` of the first axis, without that axis. A 0-d tensor is its own entry 0.
    #[track_caller]
    pub fn get(&self, i: usize) -> Result<Self> {
        if self.rank() == 0 && i == 0 {
            return Ok(self.unchanged());
        }
        Call::to("get").entry(self, 0, i)
    }

    /// Entry `index` of axis `dim`, without that axis.
    #[track_caller]
    pub fn get_on_dim<D: Dim>(&self, dim: D, index: usize) -> Result<Self> {
        Call::to("get_on_dim").entry(self, dim, index)
    }

    /// Axis `dim` cut into `chunks` parts, or as many as it has entries if that is fewer. The parts'
    /// sizes differ by at most 1, and the longer ones come first.
    #[track_caller]
    pub fn chunk<D: Dim>(&self, chunks: usize, dim: D) -> Result<Vec<Self>> {
        let call = Call::to("chunk");
        let axis = call.axis(self, dim)?;
        if chunks == 0 {
            return call.refuse(Error::Argument("expected at least one chunk".into()));
        }
        let size = self.dims()[axis];
        let count = chunks.min(size);
        let start_of = |part: usize| part * (size / count) + part.min(size % count);
        let mut parts = call.check(fuel_core::backend::HostData::empty_vec(count))?;
        for part in 0..count {
            let start = start_of(part);
            parts.push(call.narrow(self, axis, start, start_of(part + 1) - start)?);
        }
        Ok(parts)
    }

    /// Axis `dim` cut into parts of `sizes`, which must add up to its own.
    #[track_caller]
    pub fn split<D: Dim>(&self, sizes: &[usize], dim: D) -> Result<Vec<Self>> {
        let call = Call::to("split");
        let (axis, mut end) = (call.axis(self, dim)?, 0);
        if sizes.iter().fold(0usize, |sum, &size| sum.saturating_add(size)) != self.dims()[axis] {
            let problem = format!("{sizes:?} do not add up to axis {axis} of {}", self.shape());
            return call.refuse(Error::Shape(problem));
        }
        let part = |&size: &usize| {
            end += size;
            call.narrow(self, axis, end - size, size)
        };
        sizes.iter().map(part).collect()
    }

    /// Each entry of axis `dim`, without that axis.
    #[track_caller]
    pub fn unbind<D: Dim>(&self, dim: D) -> Result<Vec<Self>> {
        let call = Call::to("unbind");
        let axis = call.axis(self, dim)?;
        let mut entries = call.check(fuel_core::backend::HostData::empty_vec(self.dims()[axis]))?;
        // The slices of a gradient wait to be joined at a view, and not at a variable.
        let whole = call.view(self, |view| Ok(view.clone()))?;
        for index in 0..self.dims()[axis] {
            entries.push(call.squeeze(&call.narrow(&whole, axis, index, 1)?, &[axis])?);
        }
        Ok(entries)
    }

    /// The windows of `size` entries along axis `dim` that start `step` apart. That axis counts the
    /// windows, and a new last axis runs through each.
    #[track_caller]
    pub fn unfold<D: Dim>(&self, dim: D, size: usize, step: usize) -> Result<Self> {
        let call = Call::to("unfold");
        let axis = call.axis(self, dim)?;
        if step == 0 {
            return call.refuse(Error::Argument("the step is zero".into()));
        }
        let Some(last_start) = self.dims()[axis].checked_sub(size) else {
            let problem =
                format!("a window of {size} does not fit axis {axis} of {}", self.shape());
            return call.refuse(Error::Shape(problem));
        };
        call.view(self, |view| {
            let stride = view.strides()[axis];
            // A step past the last start is never taken, and could overflow.
            let windows = (last_start / step + 1, stride * step.min(last_start));
            let outer =
                view.axes().enumerate().map(|(at, old)| if at == axis { windows } else { old });
            Ok(View::new(outer.chain([(size, stride)]), view.offset()))
        })
    }

    /// Repeated to fill `shape`, by NumPy's rules.
    #[track_caller]
    pub fn broadcast_as<S: Into<Shape>>(&self, shape: S) -> Result<Self> {
        Call::to("broadcast_as").broadcast(self, &shape.into())
    }

    /// [`broadcast_as`](Self::broadcast_as), under PyTorch's name.
    #[track_caller]
    pub fn expand<S: Into<Shape>>(&self, shape: S) -> Result<Self> {
        Call::to("expand").broadcast(self, &shape.into())
    }

    /// Repeated over new leading axes of the sizes `left_shape`.
    #[track_caller]
    pub fn broadcast_left<S: Into<Shape>>(&self, left_shape: S) -> Result<Self> {
        Call::to("broadcast_left").broadcast(self, &left_shape.into().extend(self.dims()))
    }

    /// This tensor. No op needs its input to be contiguous.
    pub fn contiguous(&self) -> Result<Self> {
        Ok(self.unchanged())
    }

    /// True, since every op takes every tensor as if it were.
    pub fn is_contiguous(&self) -> bool {
        true
    }
}

impl Call {
    pub(crate) fn transpose(self, x: &Tensor, a: impl Dim, b: impl Dim) -> Result<Tensor> {
        let mut order: Sizes = (0..x.rank()).collect();
        order.swap(self.axis(x, a)?, self.axis(x, b)?);
        self.view(x, |view| view.permute(&order))
    }

    pub(crate) fn narrow(
        self,
        x: &Tensor,
        axis: usize,
        start: usize,
        len: usize,
    ) -> Result<Tensor> {
        if start == 0 && x.dims().get(axis) == Some(&len) {
            return Ok(x.unchanged());
        }
        self.view(x, |view| view.narrow(axis, start, len))
    }

    pub(super) fn entry(self, x: &Tensor, dim: impl Dim, index: usize) -> Result<Tensor> {
        let axis = self.axis(x, dim)?;
        if index >= x.dims()[axis] {
            let problem = format!("index {index} is out of range for axis {axis} of {}", x.shape());
            return self.refuse(Error::Shape(problem));
        }
        self.view(x, |view| {
            let others = view.axes().take(axis).chain(view.axes().skip(axis + 1));
            Ok(View::new(others, view.offset() + index * view.strides()[axis]))
        })
    }

    /// `vector` laid along `axis` of `shape`, and repeated on the other axes.
    pub(crate) fn spread_along(
        self,
        vector: &Tensor,
        axis: usize,
        shape: &Shape,
    ) -> Result<Tensor> {
        self.view(vector, |view| {
            let stride = |at: usize| if at == axis { view.strides()[0] } else { 0 };
            let axes = shape.dims().iter().enumerate().map(|(at, &size)| (size, stride(at)));
            Ok(View::new(axes, view.offset()))
        })
    }
}

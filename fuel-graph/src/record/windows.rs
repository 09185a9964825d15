//! Ops on the sliding windows of `[batch, channels, height, width]` values.

use fuel_core::{
    DType, Error, Result, Scalar, Shape,
    kernel::{Geometry, PoolOp, Window},
};
use smallvec::smallvec;

use super::Recorder;
use crate::{
    Value,
    node::{Head, Op},
};

/// Below this, arithmetic on a window's coordinates cannot overflow.
const MAX_EXTENT: usize = 1 << 31;

impl Recorder<'_> {
    /// What [`Family::Conv`](fuel_core::kernel::Family::Conv) computes. The window's size is that
    /// of the filters.
    pub fn conv(
        self,
        input: &Value,
        filters: &Value,
        window: Window,
        transposed: bool,
    ) -> Result<Value> {
        let dtype = self.common_dtype(input.dtype(), filters.dtype())?;
        let (batch, channels) = self.check_window(input, &window)?;
        let (whole, per_group, height, width) = self.check(filters.shape().dims4())?;
        let grouped = per_group.saturating_mul(window.groups);
        let (taken, given) = if transposed { (whole, grouped) } else { (grouped, whole) };
        if taken != channels
            || !whole.is_multiple_of(window.groups)
            || window.size != [height, width]
        {
            let (input, filters, groups) = (input.shape(), filters.shape(), window.groups);
            let problem = format!("input {input} does not fit kernel {filters} in {groups} groups");
            return self.refuse(Error::Shape(problem));
        }
        let shape = Shape::from((batch, given, window.output[0], window.output[1]));
        if input.shape().elem_count() == 0 || filters.shape().elem_count() == 0 {
            return self.constant(Scalar::Int(0), dtype, shape);
        }
        let op = Op::Head(Head::Conv { transposed }, Geometry::Window(window.into()));
        self.work(op, shape, dtype, smallvec![input.into(), filters.into()])
    }

    /// Each window of `input`, reduced by `op`.
    pub fn pool(self, op: PoolOp, input: &Value, window: Window) -> Result<Value> {
        let (batch, channels) = self.check_window(input, &window)?;
        let plane = self.check_indexable(input.shape().dims()[2..].iter().product())?;
        if plane == 0 || window.size.contains(&0) {
            let (input, size) = (input.shape(), window.size);
            return self
                .refuse(Error::Shape(format!("cannot pool {input} by windows of {size:?}")));
        }
        let dtype = if op == PoolOp::ArgMax { DType::U32 } else { input.dtype() };
        let shape = Shape::from((batch, channels, window.output[0], window.output[1]));
        let op = Op::Head(Head::Pool(op), Geometry::Window(window.into()));
        self.work(op, shape, dtype, smallvec![input.into()])
    }

    /// The input's batch size and channels.
    fn check_window(self, input: &Value, window: &Window) -> Result<(usize, usize)> {
        self.expect_float(input.dtype())?;
        let (batch, channels, ..) = self.check(input.shape().dims4())?;
        let Window { size, stride, dilation, padding, output, groups } = *window;
        if groups == 0 || stride.contains(&0) || dilation.contains(&0) {
            let problem = "the stride, the dilation and the groups must be at least 1";
            return self.refuse(Error::Argument(problem.into()));
        }
        let extents = [size, stride, dilation, padding, output].into_iter().flatten();
        let mut extents = extents.chain([size[0].saturating_mul(size[1])]);
        if let Some(extent) = extents.find(|&extent| extent >= MAX_EXTENT) {
            let problem = format!("{extent} is past a window's limit of {}", MAX_EXTENT - 1);
            return self.refuse(Error::Argument(problem));
        }
        Ok((batch, channels))
    }
}

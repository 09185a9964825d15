//! Sliding windows, and the head of a pool.

use fuel_core::{
    Result, View,
    kernel::{PoolOp, ReduceOp, Window},
};

use super::reduce::{Accumulator, NO_INDEX};
use crate::{
    arguments::{Arguments, Divisor, PortId, Strides, Word},
    code::Value,
    plan::{Array, within_limit},
};

/// A window along one axis of a plane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Slide {
    pub taps: Divisor,
    pub output: Divisor,
    stride: Divisor,
    dilation: Word,
    padding: Word,
    size: Word,
    /// The distance in memory between the plane's entries.
    spacing: Word,
    transposed: bool,
}

impl Slide {
    /// Those along the height and the width of `input`.
    pub fn both(
        arguments: &mut Arguments,
        input: &Array,
        window: &Window,
        transposed: bool,
    ) -> Result<[Self; 2]> {
        let mut along = |axis: usize| -> Result<Self> {
            let Window { size, stride, dilation, padding, output, .. } = window;
            let last = (output[axis] - 1) * if transposed { 1 } else { stride[axis] };
            within_limit(last + (size[axis] - 1) * dilation[axis] + padding[axis])?;
            Ok(Self {
                taps: arguments.divisor(size[axis]),
                output: arguments.divisor(output[axis]),
                stride: arguments.divisor(stride[axis]),
                dilation: arguments.word(dilation[axis]),
                padding: arguments.word(padding[axis]),
                size: arguments.word(input.view.dims()[2 + axis]),
                spacing: arguments.word(input.view.strides()[2 + axis]),
                transposed,
            })
        };
        Ok([along(0)?, along(1)?])
    }

    /// What `tap` of the window at `output` reads.
    pub fn tap<'c>(self, output: Value<'c>, tap: Value<'c>) -> Tap<'c> {
        let reach = tap * self.dilation;
        let (coordinate, is_inside) = if self.transposed {
            let start = output + self.padding;
            let (coordinate, rest) = self.stride.divide(start - reach);
            (coordinate, !start.below(reach) & rest.equals(0) & coordinate.below(self.size))
        } else {
            // Before the plane, the difference wraps to past it.
            let coordinate = output * self.stride.size() + reach - self.padding;
            (coordinate, coordinate.below(self.size))
        };
        Tap { coordinate, offset: coordinate * self.spacing, is_inside }
    }
}

pub(super) struct Tap<'c> {
    coordinate: Value<'c>,
    pub offset: Value<'c>,
    /// False on padding, where the other fields mean nothing.
    pub is_inside: Value<'c>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Pool {
    op: PoolOp,
    port: PortId,
    planes: Strides,
    slides: [Slide; 2],
}

impl Pool {
    pub fn new(arguments: &mut Arguments, input: &Array, op: PoolOp, of: &Window) -> Result<Self> {
        Ok(Self {
            op,
            port: arguments.port(input, false, false),
            planes: arguments.strides(&View::new(input.view.axes().take(2), input.view.offset())),
            slides: Slide::both(arguments, input, of, false)?,
        })
    }

    pub fn emit<'c>(&self, position: Value<'c>) -> Value<'c> {
        let (code, [down, across]) = (position.code, self.slides);
        let (rest, x) = across.output.divide(position);
        let (plane, y) = down.output.divide(rest);
        let start = self.planes.locate(code, plane);
        let op = match self.op {
            PoolOp::Sum => ReduceOp::Sum,
            PoolOp::Max => ReduceOp::Max,
            PoolOp::ArgMax => ReduceOp::ArgMax,
        };
        let total = Accumulator::new(code, op, code.dtype_of(self.port));
        code.repeat(down.taps.size(), |tap| {
            let row = down.tap(y, tap);
            code.repeat(across.taps.size(), |tap| {
                let column = across.tap(x, tap);
                code.when(row.is_inside & column.is_inside, || {
                    let value = code.load(self.port, start + row.offset + column.offset);
                    total.add(&[value], row.coordinate * across.size + column.coordinate);
                });
            });
        });
        let total = total.partial();
        total.index.map_or(total.value, |index| index.below(NO_INDEX).select(index, 0))
    }
}

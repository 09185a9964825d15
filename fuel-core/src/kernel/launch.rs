//! The arguments of one run of a kernel.

use crate::{DType, Scalar, View, backend::Buffer, shape::element_count};

/// The arguments of one run of a kernel, on buffers of type `B`.
///
/// No operand is empty, and no output shares its buffer with another operand. Operands of the
/// body need not have the same sizes, only as many elements: the body pairs them by position.
pub struct Launch<'a, B: ?Sized = Buffer> {
    /// How many positions the head and the body have.
    pub count: usize,
    /// The sizes that the operands do not give.
    pub geometry: Geometry,
    /// One for each of [`Kernel::inputs`](super::Kernel::inputs).
    pub inputs: Vec<Operand<&'a B>>,
    /// One for each of [`Kernel::outputs`](super::Kernel::outputs). Elements of the buffer that
    /// the view leaves out must keep their values.
    pub outputs: Vec<Operand<&'a mut B>>,
    /// The constants that steps refer to.
    pub scalars: &'a [Scalar],
}

/// A view of a buffer that a kernel reads or writes.
#[derive(Clone, Debug)]
pub struct Operand<B> {
    /// The memory.
    pub buffer: B,
    /// What the buffer stores.
    pub dtype: DType,
    /// Which elements, in which order.
    pub view: View,
    /// Whether the buffer outlives this evaluation, so that a packed copy could be used again.
    pub persistent: bool,
}

impl<B> Operand<B> {
    /// An operand that is not persistent.
    pub fn new(buffer: B, dtype: DType, view: View) -> Self {
        Self { buffer, dtype, view, persistent: false }
    }

    /// The same view of what `convert` makes of the buffer.
    pub fn try_map<C, E>(self, convert: impl FnOnce(B) -> Result<C, E>) -> Result<Operand<C>, E> {
        let Self { buffer, dtype, view, persistent } = self;
        Ok(Operand { buffer: convert(buffer)?, dtype, view, persistent })
    }
}

/// The sizes of a launch that its operands do not give.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Geometry {
    /// None: for map, matmul and attention.
    Flat,
    /// For rows, scan and sort.
    Along(Axis),
    /// For gather and scatter: the axis of input 0 that the indices select on.
    Indexed(usize),
    /// For conv and pool.
    Window(Box<Window>),
}

/// Positions seen as `[outer, len, inner]`. A *row* is the `len` positions that share an outer
/// and an inner coordinate, and rows are numbered as `[outer, inner]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Axis {
    /// The number of elements in a row.
    pub len: usize,
    /// The distance between a row's elements: 1 for the last axis.
    pub inner: usize,
}

impl Axis {
    /// The adjacent `axes` of `dims`, taken as one.
    ///
    /// # Panics
    /// If `dims` has no such axes.
    pub fn of(dims: &[usize], axes: std::ops::Range<usize>) -> Self {
        Self { inner: element_count(&dims[axes.end..]), len: element_count(&dims[axes]) }
    }

    /// The row that `position` is in.
    pub fn row_of(self, position: usize) -> usize {
        position / (self.len * self.inner) * self.inner + position % self.inner
    }

    /// The positions of `row`, in order.
    pub fn positions(self, row: usize) -> impl Iterator<Item = usize> + Clone {
        let first = row / self.inner * self.len * self.inner + row % self.inner;
        (0..self.len).map(move |along| first + along * self.inner)
    }
}

/// A sliding window. Each pair is `[height, width]`; one-dimensional ops have a height of 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    /// The number of taps.
    pub size: [usize; 2],
    /// The distance between windows.
    pub stride: [usize; 2],
    /// The distance between taps.
    pub dilation: [usize; 2],
    /// How far before the plane the first window starts.
    pub padding: [usize; 2],
    /// The size of an output plane. Windows may run past the end of the plane.
    pub output: [usize; 2],
    /// Into how many independent groups a convolution splits its channels; 1 for a pool.
    pub groups: usize,
}

/// The sizes of a matrix product: `[batch, m, k] × [batch, k, n]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MatmulDims {
    /// The number of products.
    pub batch: usize,
    /// The rows of the result.
    pub m: usize,
    /// The columns of the result.
    pub n: usize,
    /// The length of each dot product.
    pub k: usize,
}

impl MatmulDims {
    /// The sizes of `left × right`, if they can be multiplied.
    pub fn of(left: &[usize], right: &[usize]) -> Option<Self> {
        let (left_batch, &[m, k]) = left.split_last_chunk()?;
        let (right_batch, &[right_k, n]) = right.split_last_chunk()?;
        let batch = element_count(left_batch);
        (k == right_k && batch == element_count(right_batch)).then_some(Self { batch, m, n, k })
    }

    /// The number of elements in the result.
    pub fn count(self) -> usize {
        element_count(&[self.batch, self.m, self.n])
    }
}

/// The sizes of attention's two products.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AttentionDims {
    /// Queries times keys.
    pub scores: MatmulDims,
    /// Probabilities times values.
    pub output: MatmulDims,
}

impl AttentionDims {
    /// The sizes for these operands, if they fit together.
    pub fn of(queries: &[usize], keys: &[usize], values: &[usize]) -> Option<Self> {
        let scores = MatmulDims::of(queries, keys)?;
        let output = MatmulDims::of(&[scores.batch, scores.m, scores.n], values)?;
        Some(Self { scores, output })
    }
}

impl<'a, B: ?Sized> Launch<'a, B> {
    /// The same launch on what `input` and `output` make of each buffer: how a backend gets from
    /// [`Buffer`]s to its own memory, or to the bytes that the reference interpreter takes.
    pub fn try_map<C: ?Sized, E>(
        self,
        input: impl Fn(&'a B) -> Result<&'a C, E>,
        output: impl Fn(&'a mut B) -> Result<&'a mut C, E>,
    ) -> Result<Launch<'a, C>, E> {
        let Self { count, geometry, inputs, outputs, scalars } = self;
        let inputs = inputs.into_iter().map(|operand| operand.try_map(&input));
        let outputs = outputs.into_iter().map(|operand| operand.try_map(&output));
        Ok(Launch {
            count,
            geometry,
            inputs: inputs.collect::<Result<_, E>>()?,
            outputs: outputs.collect::<Result<_, E>>()?,
            scalars,
        })
    }

    /// The sizes of input `index`, or none if there is no such input.
    pub fn input_dims(&self, index: usize) -> &[usize] {
        self.inputs.get(index).map_or(&[], |input| input.view.dims())
    }

    /// The sizes of a matmul launch.
    pub fn matmul_dims(&self) -> Option<MatmulDims> {
        MatmulDims::of(self.input_dims(0), self.input_dims(1))
    }

    /// The sizes of an attention launch.
    pub fn attention_dims(&self) -> Option<AttentionDims> {
        AttentionDims::of(self.input_dims(0), self.input_dims(1), self.input_dims(2))
    }
}

//! Matrix products. A convolution is one too: filters times patches that are never stored.

mod cores;
mod factor;
mod strip;
mod thin;
mod tile;
mod tiled;

use fuel_core::{
    Result, View,
    kernel::{MatmulDims, Window},
};

pub(crate) use cores::CoreProduct;
pub(super) use factor::{Factor, Matrix};
pub(super) use strip::{SLICE, Seat, Strip};
pub(crate) use thin::Thin;
pub(super) use tile::{DEPTH, Panel, Sums};
pub(crate) use tiled::Tiled;

use crate::{
    access::Walk,
    arguments::{Arguments, Divisor, Word},
    body::Body,
    code::{Code, Value},
    plan::{Job, Planner},
};

/// Up to this many rows or columns, most of a tile would be padding.
const THIN_SIDE: usize = 32;

/// `[batch, m, k] × [batch, k, n]` and its epilogue, which has a run for each row of the result.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Product {
    left: Factor,
    right: Factor,
    body: Body,
    m: Word,
    k: Word,
}

pub(super) fn plan_matmul(planner: &mut Planner, job: &Job<'_>) {
    let (mut left, mut right) = (Matrix::rows(&job.inputs[0]), Matrix::columns(&job.inputs[1]));
    // A batch of inputs times one weight is a single product with more rows.
    let stacked = View::new(left.batch.axes().chain([left.lines]), 0).coalesced();
    if right.batch.axes().all(|(size, stride)| size == 1 || stride == 0) && stacked.rank() <= 1 {
        left.lines = stacked.axes().next().unwrap_or(left.lines);
        for matrix in [&mut left, &mut right] {
            matrix.batch = View::new([], matrix.batch.offset());
        }
    }
    let (batch, k) = (left.batch.count(), left.depth.count());
    let dims = MatmulDims { batch, m: left.lines.0, n: right.lines.0, k };
    let mut arguments = Arguments::new();
    let factors = [left, right].map(|matrix| matrix.bind(&mut arguments));
    dispatch(planner, job, arguments, factors, dims);
}

pub(super) fn plan_conv(
    planner: &mut Planner,
    job: &Job<'_>,
    window: &Window,
    transposed: bool,
) -> Result<()> {
    let (input, weights) = (&job.inputs[0], &job.inputs[1]);
    let (images, groups) = (input.view.dims()[0], window.groups);
    let axes: Vec<_> = weights.view.axes().collect();
    let (grouped, other) = ((axes[0].0 / groups, axes[0].1), axes[1]);
    let (filters, channels) = if transposed { (other, grouped) } else { (grouped, other) };
    let left = Matrix {
        array: weights,
        batch: View::new([(images, 0), (groups, grouped.0 * grouped.1)], weights.view.offset()),
        lines: filters,
        depth: View::new([channels, axes[2], axes[3]], 0),
    };
    let (n, k) = (window.output[0] * window.output[1], left.depth.count());
    let mut arguments = Arguments::new();
    let patches = Factor::patches(&mut arguments, input, window, transposed)?;
    let factors = [left.bind(&mut arguments), patches];
    dispatch(
        planner,
        job,
        arguments,
        factors,
        MatmulDims { batch: images * groups, m: filters.0, n, k },
    );
    Ok(())
}

fn dispatch(
    planner: &mut Planner,
    job: &Job<'_>,
    mut arguments: Arguments,
    [left, right]: [Factor; 2],
    dims: MatmulDims,
) {
    let body = arguments.body(job, Walk::widest(dims.n));
    let product =
        Product { left, right, body, m: arguments.word(dims.m), k: arguments.word(dims.k) };
    if let Some(dtype) = planner.tensor_core_dtype(&job.inputs[..2])
        && dims.m.min(dims.n) >= cores::LEAST_SIDE
    {
        return cores::plan(planner, arguments, product, dims, dtype);
    }
    let is_wide = job.inputs[0].dtype.size_in_bytes() == 8;
    match dims.m.min(dims.n) {
        ..=THIN_SIDE => thin::plan(planner, arguments, product, dims, is_wide),
        _ => tiled::plan(planner, arguments, product, dims, is_wide),
    }
}

/// The tiles that cover a batch of results, one for each workgroup.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Grid {
    /// The rows and columns of a tile.
    pub tile: [u32; 2],
    counts: [Divisor; 2],
}

impl Grid {
    /// The grid and its number of workgroups.
    pub fn new(arguments: &mut Arguments, dims: MatmulDims, tile: [u32; 2]) -> (Self, usize) {
        let counts = [dims.m.div_ceil(tile[0] as usize), dims.n.div_ceil(tile[1] as usize)];
        let grid = Self { tile, counts: counts.map(|count| arguments.divisor(count)) };
        (grid, dims.batch * counts[0] * counts[1])
    }

    /// The workgroup's place in the batch, its first row, and its first column.
    pub fn origin<'c>(self, code: &'c Code<'c>) -> [Value<'c>; 3] {
        let (rest, across) = self.counts[1].divide(code.group());
        let (batch, down) = self.counts[0].divide(rest);
        [batch, down * self.tile[0], across * self.tile[1]]
    }
}

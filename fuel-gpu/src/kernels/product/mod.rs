//! Matrix products. A convolution is one too: filters times patches that are never stored.

mod cores;
mod epilogue;
mod factor;
mod strip;
mod thin;
mod tile;
mod tiled;

use std::ops::Range;

use fuel_core::{
    Result, View,
    kernel::{MatmulDims, Window},
};

pub(crate) use cores::CoreProduct;
pub(super) use epilogue::Epilogue;
use factor::Reader;
pub(super) use factor::{Factor, Matrix};
pub(super) use strip::{SLICE, Seat, Strip};
pub(crate) use thin::Thin;
pub(super) use tile::{DEPTH, Panel, Sums};
pub(crate) use tiled::Tiled;

use super::{map, parts::Parts};
use crate::{
    arguments::{Arguments, Divisor, Word},
    code::{Code, Value},
    plan::{Job, Planner},
    variant::Algorithm,
};

/// Up to this many rows or columns, most of a tile would be padding.
const THIN_SIDE: usize = 32;

/// `[batch, m, k] × [batch, k, n]` and its epilogue, with a workgroup for each tile of the result.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Product {
    left: Factor,
    right: Factor,
    epilogue: Epilogue,
    grid: Grid,
    k: Word,
    split: Option<Split>,
}

/// Cuts the depth into [`Parts`]. The grid covers the batch once for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Split {
    batch: Divisor,
    /// The depth and the runs of one part.
    depth: Word,
    runs: Word,
}

/// A workgroup's share of a product.
struct Task<'c> {
    readers: [Reader<'c>; 2],
    /// Its first row and column.
    corner: [Value<'c>; 2],
    depths: Range<Value<'c>>,
    /// The run of its result's row 0.
    first_run: Value<'c>,
}

impl Product {
    fn task<'c>(&'c self, code: &'c Code<'c>) -> Task<'c> {
        let ([batch, row, column], zero) = (self.grid.origin(code), code.index(0));
        let (batch, depths, part_run) = match self.split {
            None => (batch, zero..code.index(self.k), zero),
            Some(Split { batch: size, depth, runs }) => {
                let (part, batch) = size.divide(batch);
                (batch, part * depth..((part + 1) * depth).min(self.k), part * runs)
            }
        };
        let readers = [self.left.open(batch), self.right.open(batch)];
        Task {
            readers,
            corner: [row, column],
            depths,
            first_run: batch * self.epilogue.m + part_run,
        }
    }
}

/// A product whose algorithm has yet to choose its tiles.
struct Draft<'a> {
    job: &'a Job<'a>,
    arguments: Arguments,
    factors: [Factor; 2],
    dims: MatmulDims,
    /// The length of the body's runs: `n`, or the pixels of one of a convolution's images.
    run_len: usize,
}

/// How an algorithm covers a product.
#[derive(Clone, Copy)]
struct Tiling {
    tile: [u32; 2],
    /// About as many of its workgroups as a large GPU runs at once. With fewer, the depth is split.
    full_grid: usize,
    /// The depth of a part is at least the first, and a multiple of the second.
    part_depth: [usize; 2],
}

impl Tiling {
    fn tiles(self, dims: MatmulDims) -> usize {
        dims.batch * dims.m.div_ceil(self.tile[0] as usize) * dims.n.div_ceil(self.tile[1] as usize)
    }

    /// How many parts the depth is cut into, and the depth of each.
    fn parts(self, dims: MatmulDims) -> [usize; 2] {
        let [least, multiple] = self.part_depth;
        let most = (self.full_grid / self.tiles(dims)).min(dims.k / least).max(1);
        let depth = dims.k.div_ceil(most).max(1).next_multiple_of(multiple);
        [dims.k.div_ceil(depth).max(1), depth]
    }
}

impl Draft<'_> {
    fn is_wide(&self) -> bool {
        self.job.inputs[0].dtype.size_in_bytes() == 8
    }

    fn plan(self, planner: &mut Planner) {
        let side = self.dims.m.min(self.dims.n);
        match planner.tensor_core_dtype(&self.job.inputs[..2]) {
            Some(dtype) if side >= cores::LEAST_SIDE => cores::plan(planner, self, dtype),
            _ if side <= THIN_SIDE => thin::plan(planner, self),
            _ => tiled::plan(planner, self),
        }
    }

    fn dispatch<A: Into<Algorithm>>(
        self,
        planner: &mut Planner,
        tiling: Tiling,
        algorithm: impl FnOnce(Product) -> A,
    ) {
        let Self { job, mut arguments, factors: [left, right], dims, run_len } = self;
        let [count, depth] = tiling.parts(dims);
        let parts = (count > 1).then(|| Parts::new(planner, job, count, run_len));
        let storing = parts.as_ref().map(|parts| parts.filled_by(job));
        let mut epilogue =
            Epilogue::new(&mut arguments, storing.as_ref().unwrap_or(job), dims.m, run_len);
        if run_len < dims.n {
            epilogue = epilogue.of_images(&mut arguments, [run_len, dims.n, dims.batch * dims.m]);
        }
        let split = (count > 1).then(|| Split {
            batch: arguments.divisor(dims.batch),
            depth: arguments.word(depth),
            runs: arguments.word(job.count / run_len),
        });
        let (grid, groups) = Grid::new(&mut arguments, dims, tiling.tile);
        let product = Product { left, right, epilogue, grid, k: arguments.word(dims.k), split };
        planner.dispatch(algorithm(product), arguments, groups * count);
        parts.inspect(|parts| map::plan_merge(planner, job, parts));
    }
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
    Draft { job, arguments, factors, dims, run_len: dims.n }.plan(planner);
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
        batch: View::new([(groups, grouped.0 * grouped.1)], weights.view.offset()),
        lines: filters,
        depth: View::new([channels, axes[2], axes[3]], 0),
    };
    let pixels = window.output[0] * window.output[1];
    let dims =
        MatmulDims { batch: groups, m: filters.0, n: images * pixels, k: left.depth.count() };
    let mut arguments = Arguments::new();
    let patches = Factor::patches(&mut arguments, input, window, transposed)?;
    let factors = [left.bind(&mut arguments), patches];
    Draft { job, arguments, factors, dims, run_len: pixels }.plan(planner);
    Ok(())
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

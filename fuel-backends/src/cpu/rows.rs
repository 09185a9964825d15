//! Rows kernels. Rows that fit a block take one run of the code; longer ones are swept in pieces,
//! once for each level of reductions.
//!
//! How rows are cut depends on their shape alone, so neither threads nor fusion change a bit.

use std::ptr::null;

use fuel_core::{Result, kernel::Axis};

use super::{
    Context,
    array::{Array, Region},
    block::{Code, LANES, Lanes, MIN_LINE, Machine, Pass, Tile},
    gemm::part_size,
    lookahead::Lookahead,
    map::GRAIN,
    memory::Scratch,
    threads,
};

/// Short rows are taken together until they have this many elements.
const TILE: usize = 4096;
/// The most elements that are held in registers at once.
const MAX_TILE: usize = 8192;
/// The elements in a piece of long rows.
const PIECE: usize = 4096;
/// The pieces that one task reduces to a single partial result.
const PIECES_PER_SPAN: usize = 16;
/// The least and most rows that are taken side by side, where a row's elements are not adjacent.
const SIDE_BY_SIDE: [usize; 2] = [64, 1024];

/// How the positions `[outer, len, inner]` are cut into panels of whole rows, and those in pieces.
struct Cut {
    outer: usize,
    axis: Axis,
    /// The size of a piece on each of the three axes.
    piece: [usize; 3],
}

impl Cut {
    fn new(count: usize, axis: Axis, tile: usize) -> Self {
        let Axis { len, inner } = axis;
        let outer = count / (len * inner);
        let piece = if len * inner <= MAX_TILE {
            [(tile / (len * inner)).clamp(1, outer), len, inner]
        } else if len <= MAX_TILE / SIDE_BY_SIDE[0] {
            [1, len, (TILE / len).next_multiple_of(SIDE_BY_SIDE[0]).min(inner)]
        } else {
            let columns = part_size(inner, SIDE_BY_SIDE[1], LANES).min(inner);
            [1, if columns < MIN_LINE { PIECE } else { MAX_TILE } / columns, columns]
        };
        Self { outer, axis, piece }
    }

    fn capacity(&self) -> usize {
        self.piece.iter().product()
    }

    fn panels(&self) -> usize {
        self.outer.div_ceil(self.piece[0]) * self.axis.inner.div_ceil(self.piece[2])
    }

    fn pieces(&self) -> usize {
        self.axis.len.div_ceil(self.piece[1])
    }

    fn tile(&self, panel: usize, piece: usize) -> Tile {
        let Axis { len, inner } = self.axis;
        let across = inner.div_ceil(self.piece[2]);
        let (slab, along, column) =
            (panel / across * self.piece[0], piece * self.piece[1], panel % across * self.piece[2]);
        let shape = [
            self.piece[0].min(self.outer - slab),
            self.piece[1].min(len - along),
            self.piece[2].min(inner - column),
        ];
        let start = (slab * len + along) * inner + column;
        let tile = match inner {
            1 => Tile::new(start, [shape[0], shape[1]], shape[1]),
            _ => Tile::new(start, [shape[0] * shape[1], shape[2]], inner),
        };
        Tile { rows: Region::run(slab * inner + column, shape[0] * shape[2]), shape, along, ..tile }
    }
}

pub(super) fn run(code: &Code, passes: &[Pass], context: &Context, axis: Axis) -> Result<()> {
    let streams =
        axis.inner == 1 && code.is_one_loop() && context.inputs.iter().all(Array::has_long_runs);
    let cut = Cut::new(context.count, axis, if streams { MAX_TILE } else { TILE });
    let panel_cost = cut.capacity() * cut.pieces() * code.cost.max(1);
    let few_long_rows = cut.pieces() > PIECES_PER_SPAN && cut.panels() < 4 * threads::available();
    let grain = if few_long_rows { cut.panels() } else { GRAIN.div_ceil(panel_cost) };
    threads::share_runs(cut.panels(), grain, |panels| {
        let mut machine = Machine::new(code, context, cut.capacity())?;
        let mut ahead = Lookahead::new();
        for panel in panels {
            if cut.pieces() == 1 {
                let next =
                    (!streams && panel + 1 < cut.panels()).then(|| cut.tile(panel + 1, 0).elements);
                // SAFETY: the panels tile the launch's positions, and each goes to one thread.
                unsafe { machine.run_before(&cut.tile(panel, 0), next, &mut ahead) };
                continue;
            }
            for pass in passes {
                Sweep { code, pass, context, cut: &cut, panel }.run(&mut machine, few_long_rows)?;
            }
        }
        Ok(())
    })
}

/// One pass over one panel of long rows.
struct Sweep<'a> {
    code: &'a Code,
    pass: &'a Pass,
    context: &'a Context<'a>,
    cut: &'a Cut,
    panel: usize,
}

impl Sweep<'_> {
    /// `leader` has the per-row values of the earlier passes, and gets this one's.
    fn run(&self, leader: &mut Machine, in_parallel: bool) -> Result<()> {
        let first = self.cut.tile(self.panel, 0);
        for &index in &self.pass.per_row {
            // SAFETY: the panel is this thread's, and the passes come in order.
            unsafe { leader.execute(index, &first, Lanes::packed(null())) };
        }
        if self.pass.per_piece.is_empty() {
            return Ok(());
        }
        let (spans, rows) = (self.cut.pieces().div_ceil(PIECES_PER_SPAN), first.rows.len());
        let mut scratch = Partials::room(self.pass, spans, rows)?;
        let partials = Partials::new(&mut scratch, spans, rows);
        let row_values = &leader.values[..];
        let grain = if in_parallel { 1 } else { spans };
        threads::share_runs(spans, grain, |spans| self.reduce_spans(spans, row_values, &partials))?;
        for (number, &(index, reducer)) in self.pass.reductions.iter().enumerate() {
            // SAFETY: every span has left its line, and a register has room for the rows.
            unsafe { partials.combine(self.context, reducer, number, spans, leader.claim(index)) };
        }
        Ok(())
    }

    fn reduce_spans(
        &self,
        spans: &mut dyn Iterator<Item = usize>,
        row_values: &[Lanes],
        totals: &Partials,
    ) -> Result<()> {
        let mut machine = Machine::new(self.code, self.context, self.cut.capacity())?;
        machine.values.copy_from_slice(row_values);
        let mut scratch = Partials::room(self.pass, PIECES_PER_SPAN, totals.rows)?;
        let partials = Partials::new(&mut scratch, PIECES_PER_SPAN, totals.rows);
        for span in spans {
            let pieces =
                span * PIECES_PER_SPAN..self.cut.pieces().min((span + 1) * PIECES_PER_SPAN);
            // SAFETY: the span's positions and its lines of `totals` are this thread's. The
            // leader's registers are only read, and stay as they are until all spans are done.
            unsafe {
                for (line, piece) in pieces.clone().enumerate() {
                    let tile = self.cut.tile(self.panel, piece);
                    for &index in &self.pass.per_piece {
                        match self.pass.reductions.iter().position(|&(own, _)| own == index) {
                            Some(number) => {
                                let size = self.pass.reductions[number].1.size;
                                machine.reduce(index, &tile, partials.line(number, line, size));
                            }
                            None => machine.execute(index, &tile, Lanes::packed(null())),
                        }
                    }
                }
                for (number, &(_, reducer)) in self.pass.reductions.iter().enumerate() {
                    let total = totals.line(number, span, reducer.size);
                    partials.combine(self.context, reducer, number, pieces.len(), total);
                }
            }
        }
        Ok(())
    }
}

/// For each reduction, `lines` partial results for each row. One more such table is spare.
struct Partials {
    memory: *mut u8,
    lines: usize,
    rows: usize,
}

// SAFETY: threads write to different lines.
unsafe impl Sync for Partials {}

impl Partials {
    fn room(pass: &Pass, lines: usize, rows: usize) -> Result<Scratch> {
        Scratch::new::<u64>((1 + pass.reductions.len()) * lines * rows)
    }

    fn new(room: &mut Scratch, lines: usize, rows: usize) -> Self {
        Self { memory: room.as_mut_ptr(), lines, rows }
    }

    fn line(&self, reduction: usize, line: usize, size: usize) -> *mut u8 {
        let table = (1 + reduction) * self.lines * self.rows * size_of::<u64>();
        self.memory.wrapping_add(table + line * self.rows * size)
    }

    /// Reduces the first `lines` lines of a reduction into `results`.
    unsafe fn combine(
        &self,
        context: &Context,
        reducer: super::block::Reducer,
        reduction: usize,
        lines: usize,
        results: *mut u8,
    ) {
        let values = Lanes::packed(self.line(reduction, 0, reducer.size));
        // SAFETY: the caller vouches for `results` and for the lines; the first table is spare.
        unsafe { reducer.apply(context.arch, results, values, self.memory, [1, lines, self.rows]) };
    }
}

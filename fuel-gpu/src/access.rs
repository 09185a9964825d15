//! Loads and stores through views.
//!
//! A kernel sees its positions as *runs* of equal length, such as the rows of a product. Most views
//! are linear along a run, so a thread locates the run once and then only adds.

use fuel_core::View;
use smallvec::{SmallVec, smallvec};

use crate::{
    arguments::{Arguments, PortId, Strides, Word},
    code::{Code, Value},
    plan::Array,
};

/// The values at the one or four neighbouring positions that a thread works on together.
pub(crate) type Lanes<'c> = SmallVec<[Value<'c>; 4]>;

/// How a kernel walks its positions.
#[derive(Clone, Copy)]
pub(crate) struct Walk {
    /// The length of a run.
    pub run: usize,
    /// The positions taken at once: 1, or 4 if that divides `run`.
    pub lanes: u32,
}

impl Walk {
    /// Each position is a run.
    pub const SINGLY: Self = Self { run: 1, lanes: 1 };

    /// Runs of `run` positions, by fours if possible.
    pub fn widest(run: usize) -> Self {
        Self { run, lanes: if run.is_multiple_of(4) { 4 } else { 1 } }
    }
}

/// The layout class of a view along a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Spacing {
    /// Adjacent and aligned, so one vector access serves four lanes.
    Quads,
    /// One element, which serves all lanes.
    Repeated,
    /// This far apart.
    Even(Word),
    /// Uneven: each position, in runs of this length, is located on its own.
    Uneven(Word),
}

/// A view of a buffer, for one [`Walk`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Access {
    pub port: PortId,
    strides: Strides,
    spacing: Spacing,
    lanes: u32,
}

/// Whether every element of `view` is at a multiple of four.
pub(crate) fn is_aligned(view: &View) -> bool {
    view.offset().is_multiple_of(4)
        && view.axes().all(|(size, stride)| size == 1 || stride.is_multiple_of(4))
}

/// The view of each run's first element, and the stride along a run, if there is one.
fn split_runs(view: &View, run: usize) -> Option<(View, usize)> {
    if run == 1 {
        return Some((view.clone(), 0));
    }
    let view = view.coalesced();
    let (size, stride) = view.axes().next_back().filter(|(size, _)| size.is_multiple_of(run))?;
    let axes = view.axes().take(view.rank() - 1).chain([(size / run, stride * run)]);
    Some((View::new(axes, view.offset()), stride))
}

impl Arguments {
    pub fn read(&mut self, array: &Array, walk: Walk) -> Access {
        self.access(array, walk, false, true)
    }

    /// [`read`](Self::read), for addresses that are moved by what may not be a multiple of four.
    pub fn read_unaligned(&mut self, array: &Array, walk: Walk) -> Access {
        self.access(array, walk, false, false)
    }

    pub fn write(&mut self, array: &Array, walk: Walk) -> Access {
        self.access(array, walk, true, true)
    }

    fn access(&mut self, array: &Array, walk: Walk, written: bool, aligned: bool) -> Access {
        let Walk { run, lanes } = walk;
        let (spacing, strides) = match split_runs(&array.view, run) {
            Some((runs, stride)) => {
                let spacing = match stride {
                    1 if lanes == 4 && aligned && is_aligned(&runs) => Spacing::Quads,
                    0 if lanes == 4 || run == 1 => Spacing::Repeated,
                    _ => Spacing::Even(self.word(stride)),
                };
                (spacing, self.strides(&runs))
            }
            None => (Spacing::Uneven(self.word(run)), self.strides(&array.view)),
        };
        let port = self.port(array, spacing == Spacing::Quads, written);
        Access { port, strides, spacing, lanes }
    }
}

impl Access {
    pub fn is_repeated(self) -> bool {
        self.spacing == Spacing::Repeated
    }

    pub fn is_quads(self) -> bool {
        self.spacing == Spacing::Quads
    }

    /// Whether it numbers positions, and not only runs.
    pub fn counts_positions(self) -> bool {
        matches!(self.spacing, Spacing::Uneven(_))
    }

    pub fn run<'c>(self, run: Value<'c>) -> Cursor<'c> {
        let start = match self.spacing {
            Spacing::Uneven(len) => run * len,
            _ => self.strides.locate(run.code, run),
        };
        Cursor { access: self, code: run.code, start }
    }

    /// The element at `position`, on a [`Walk::SINGLY`].
    pub fn get(self, position: Value<'_>) -> Value<'_> {
        position.code.load(self.port, self.run(position).start)
    }

    /// Stores the element at `position`, on a [`Walk::SINGLY`].
    pub fn set<'c>(self, position: Value<'c>, value: Value<'c>) {
        position.code.store(self.port, self.run(position).start, value);
    }
}

/// One run of an [`Access`].
#[derive(Clone, Copy)]
pub(crate) struct Cursor<'c> {
    access: Access,
    code: &'c Code<'c>,
    start: Value<'c>,
}

impl<'c> Cursor<'c> {
    /// Where the element is that lies `lane` past `along`.
    pub fn address(self, along: Value<'c>, lane: u32) -> Value<'c> {
        let along = if lane == 0 { along } else { along + lane };
        match self.access.spacing {
            Spacing::Quads => self.start + along,
            Spacing::Repeated => self.start,
            Spacing::Even(stride) => self.start + along * stride,
            Spacing::Uneven(_) => self.access.strides.locate(self.code, self.start + along),
        }
    }

    pub fn load(self, along: Value<'c>) -> Lanes<'c> {
        let Access { port, lanes, spacing, .. } = self.access;
        match spacing {
            Spacing::Quads => self.code.load_quad(port, self.address(along, 0)).into(),
            Spacing::Repeated => smallvec![self.code.load(port, self.start); lanes as usize],
            _ => (0..lanes).map(|lane| self.code.load(port, self.address(along, lane))).collect(),
        }
    }

    pub fn store(self, along: Value<'c>, values: &[Value<'c>]) {
        let Access { port, spacing, .. } = self.access;
        if let (Spacing::Quads, Ok(quad)) = (spacing, values.try_into()) {
            return self.code.store_quad(port, self.address(along, 0), quad);
        }
        for (lane, &value) in (0..).zip(values) {
            self.code.store(port, self.address(along, lane), value);
        }
    }
}

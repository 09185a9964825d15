//! The walk from some roots to their [`Program`] and its [`Bindings`].

use std::{cell::Cell, hash::Hash, sync::Arc};

use fuel_core::{
    View,
    kernel::{Axis, Family, Geometry, MatmulDims},
};
use rustc_hash::FxHashMap;

use super::{Arg, Bindings, Bound, Code, Fusing, Id, Instr, Program, Reading, Want};
use crate::{
    Value,
    counters::Storage,
    node::{Head, Input, MapOp, Op, State},
};

impl Program {
    /// The pending nodes behind `roots`, each of which is wanted as `want` says.
    pub fn flatten(roots: &[Value], want: Want, fusing: Fusing) -> (Self, Bindings) {
        Self::flatten_after(&[], roots, want, fusing)
    }

    /// [`flatten`](Self::flatten), as it would be once `stored` were.
    pub fn flatten_after(
        stored: &[Value],
        roots: &[Value],
        want: Want,
        fusing: Fusing,
    ) -> (Self, Bindings) {
        let mut flattener = LAST.try_with(Cell::take).ok().flatten().unwrap_or_default();
        flattener.begin(fusing);
        for value in stored {
            flattener.emit(Code::Input, Work::visit(value.clone(), ROOT), None);
        }
        for root in roots {
            flattener.walk(root);
            if let Arg::Instr(index) = flattener.operands[ROOT] {
                flattener.program.instrs[index as usize].want = want;
            }
        }
        let flat = flattener.finish();
        if flattener.last_len <= MAX_KEPT_LEN {
            let _ = LAST.try_with(|last| last.set(Some(flattener)));
        }
        flat
    }
}

/// After a longer program, the tables are not worth their memory.
const MAX_KEPT_LEN: usize = 1 << 13;

thread_local! {
    /// This thread's last walk, whose tables are empty and the right size for a loop's next one.
    static LAST: Cell<Option<Box<Flattener>>> = const { Cell::new(None) };
}

/// The place of a root among the operands.
const ROOT: usize = 0;

/// Two words, so that it stays in registers.
struct Work {
    value: Value,
    /// Its place among the operands. Once it has been visited, the high half is where its own start.
    places: u64,
}

impl Work {
    fn visit(value: Value, slot: usize) -> Self {
        Self { value, places: slot as u64 }
    }

    fn slot(&self) -> usize {
        self.places as u32 as usize
    }

    fn start(&self) -> Option<usize> {
        Some((self.places >> 32) as usize).filter(|&start| start > ROOT)
    }

    /// With only its reader's reference and this one, a value cannot come up twice.
    fn is_shared(&self) -> bool {
        self.value.reference_count() > 2
    }
}

#[derive(Default)]
struct Flattener {
    program: Program,
    bindings: Bindings,
    last_len: usize,
    work: Vec<Work>,
    /// The arguments of the nodes on the way down from the root.
    operands: Vec<Arg>,
    seen: FxHashMap<usize, u32>,
    view_ids: FxHashMap<View, Id>,
    axis_ids: FxHashMap<Axis, Id>,
    geometry_ids: FxHashMap<Geometry, Id>,
}

fn id_of<T: Clone + Eq + Hash>(item: &T, ids: &mut FxHashMap<T, Id>) -> Id {
    let next = Id(ids.len() as u32);
    ids.get(item).copied().unwrap_or_else(|| {
        ids.insert(item.clone(), next);
        next
    })
}

impl Flattener {
    fn begin(&mut self, fusing: Fusing) {
        self.program.fusing = fusing;
        self.program.instrs.reserve(self.last_len);
        self.program.args.reserve(2 * self.last_len);
        self.bindings.values.reserve(self.last_len);
        self.operands.resize(ROOT + 1, Arg::Instr(0));
    }

    /// Emits all that `root` needs.
    fn walk(&mut self, root: &Value) {
        self.visit(Work::visit(root.clone(), ROOT));
        while let Some(work) = self.work.pop() {
            let Some(start) = work.start() else {
                self.visit(work);
                continue;
            };
            let code = self.code(&work.value, start);
            // A `Cat` that extends another starts with its buffer. No `Place` has one.
            let storage = match (code, self.operands.get(start)) {
                (Code::Cat, Some(&Arg::Instr(first))) => {
                    self.bindings.values[first as usize].storage.clone()
                }
                _ => None,
            };
            self.operands.drain(start..).for_each(|arg| self.program.args.push(arg));
            self.emit(code, work, storage);
        }
    }

    #[inline(always)]
    fn visit(&mut self, work: Work) {
        if let Some(index) = work.is_shared().then(|| self.reread(&work.value)).flatten() {
            self.operands[work.slot()] = Arg::Instr(index);
            return;
        }
        let (value, index) = (&work.value, self.program.instrs.len());
        let (below, start) = (self.work.len(), self.operands.len());
        if let Some(base) = value.viewed() {
            self.add_array(base);
            return self.await_operands(work, below, start);
        }
        let state = value.state();
        let storage = match &*state {
            State::Ready(storage, doubts) => {
                if !doubts.is_empty() {
                    self.bindings.doubts.push((index, doubts.clone()));
                }
                Some(storage.clone())
            }
            State::Failed(failure) => {
                self.bindings.failures.push((index, *failure));
                None
            }
            State::Pending(_) if matches!(value.op(), Op::Transfer(_)) => {
                self.bindings.transfers.push(value.clone());
                None
            }
            State::Pending(inputs) => {
                for input in inputs {
                    match *input {
                        Input::Value(ref value) => self.add_array(value),
                        Input::Scalar(scalar, dtype) => {
                            let slot = self.bindings.scalars.len() as u32;
                            self.bindings.scalars.push(scalar);
                            self.operands.push(Arg::Scalar(slot, dtype));
                        }
                    }
                }
                drop(state);
                return self.await_operands(work, below, start);
            }
        };
        drop(state);
        self.emit(Code::Input, work, storage);
    }

    /// Counting references is most of a walk's time, so this clones no more than it must.
    #[inline(always)]
    fn add_array(&mut self, value: &Value) {
        let seen = (value.reference_count() > 1).then(|| self.reread(value)).flatten();
        if seen.is_none() {
            self.work.push(Work::visit(value.clone(), self.operands.len()));
        }
        self.operands.push(Arg::Instr(seen.unwrap_or(u32::MAX)));
    }

    /// Has `work` come up again after the visits from `below` on, and the first of those come first.
    #[inline(always)]
    fn await_operands(&mut self, work: Work, below: usize, start: usize) {
        self.work.push(Work { places: work.places | (start as u64) << 32, ..work });
        self.work[below..].reverse();
    }

    /// Another reading of `value`, if it has been emitted.
    #[inline(always)]
    fn reread(&mut self, value: &Value) -> Option<u32> {
        let index = *self.seen.get(&value.address())?;
        self.bindings.values[index as usize].inner_references += 1;
        Some(index)
    }

    #[inline(always)]
    fn emit(&mut self, code: Code, work: Work, storage: Option<Arc<Storage>>) {
        let (index, args_end) = (self.program.instrs.len() as u32, self.program.args.len() as u32);
        if work.is_shared() {
            self.seen.insert(work.value.address(), index);
        }
        let (slot, value) = (work.slot(), work.value);
        self.program.instrs.push(Instr { code, dtype: value.dtype(), want: Want::No, args_end });
        // Its first reader's, and that of the bindings.
        let (inner_references, is_inherited) = (2, code == Code::Cat && storage.is_some());
        let bound = Bound { value, storage, held: false, is_inherited, inner_references };
        self.bindings.values.push(bound);
        self.operands[slot] = Arg::Instr(index);
    }

    /// The code for `value`, whose arguments are the operands from `start` on.
    #[inline(always)]
    fn code(&mut self, value: &Value, start: usize) -> Code {
        let argument = |at: usize| match self.operands.get(start + at) {
            Some(&Arg::Instr(index)) => Some(index as usize),
            _ => None,
        };
        let dims = |at| {
            argument(at).map_or(&[][..], |index| self.bindings.values[index].value.shape().dims())
        };
        match value.op() {
            Op::Upload | Op::Transfer(_) => Code::Input,
            Op::Constant(_) => Code::Map(MapOp::Cast),
            Op::Map(op) => Code::Map(*op),
            Op::Reduce(op, axis) => Code::Reduce(*op, self.axis_id(*axis)),
            Op::Head(head, geometry) => Code::Head(*head, id_of(geometry, &mut self.geometry_ids)),
            Op::Place(_) => Code::Place,
            Op::Cat(_) => Code::Cat,
            Op::User { code, .. } => {
                let (inputs, users) =
                    (self.operands.len() - start, &mut self.program.user_families);
                users.push(Family::User { code: (**code).clone(), inputs });
                Code::Head(Head::User(users.len() as u32 - 1), Id(0))
            }
            Op::Matmul => {
                let sizes = MatmulDims::of(dims(0), dims(1)).map_or([0; 3], |d| [d.m, d.n, d.k]);
                let [m, n, k] = sizes.map(|len| self.axis_id(Axis { len, inner: 1 }));
                Code::Matmul { m, n, k }
            }
            Op::View(view) => {
                let stored =
                    argument(0).is_none_or(|base| self.program.instrs[base].code == Code::Input);
                let base_count = dims(0).iter().product();
                let reading = if stored { Reading::Other } else { self.reading(view, base_count) };
                Code::View { id: id_of(view, &mut self.view_ids), reading }
            }
        }
    }

    fn reading(&mut self, view: &View, base_count: usize) -> Reading {
        if view.offset() != 0 || view.span() != base_count {
            return Reading::Other;
        }
        if view.is_contiguous() {
            return Reading::Whole;
        }
        let view = view.coalesced();
        let (len, inner) = match (view.dims(), view.strides()) {
            (&[len], [0]) | (&[_, len], [1, 0]) => (len, 1),
            (&[len, inner], [0, 1]) => (len, inner),
            (&[_, len, inner], &[outer_stride, 0, 1]) if outer_stride == inner => (len, inner),
            (_, &[.., last]) if view.count() == base_count && view.is_disjoint() => {
                return if last == 1 { Reading::Permuted } else { Reading::Transposed };
            }
            _ => return Reading::Other,
        };
        Reading::Spread(self.axis_id(Axis { len, inner }))
    }

    fn axis_id(&mut self, axis: Axis) -> Id {
        *self.axis_ids.entry(axis).or_insert_with(|| {
            self.bindings.axes.push(axis);
            Id(self.bindings.axes.len() as u32 - 1)
        })
    }

    /// Works out what is wanted. Other threads can make a value seem held or not when it is the
    /// opposite, which costs an extra output or a recomputation, never a result.
    fn finish(&mut self) -> (Program, Bindings) {
        let mut program = std::mem::take(&mut self.program);
        let mut bindings = std::mem::take(&mut self.bindings);
        self.last_len = program.instrs.len();
        self.seen.clear();
        self.view_ids.clear();
        self.axis_ids.clear();
        self.geometry_ids.clear();
        for index in (0..program.instrs.len()).rev() {
            let bound = &mut bindings.values[index];
            bound.held |= bound.value.reference_count() > bound.inner_references;
            let (instr, held) = (&mut program.instrs[index], bound.held);
            let want = instr.want.max(if held { Want::Held } else { Want::No });
            let stores = !matches!(instr.code, Code::Input | Code::View { .. } | Code::Place);
            instr.want = if stores { want } else { Want::No };
            if let Code::View { .. } = instr.code
                && let &[Arg::Instr(base)] = program.args(index)
            {
                bindings.values[base as usize].held |= held;
                let base = &mut program.instrs[base as usize];
                base.want = base.want.max(want);
            }
        }
        (program, bindings)
    }
}

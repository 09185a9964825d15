//! A kernel's steps: the body of every family, and attention's score.

use std::sync::Arc;

use fuel_core::{
    DType, Scalar,
    kernel::{BinaryOp, Expr, Kernel, Step},
};
use smallvec::smallvec;

use crate::{
    access::{Access, Cursor, Lanes, Walk},
    arguments::{Arguments, Word},
    code::Value,
    dialect::DIVISION_BY_ZERO,
    plan::Job,
    random,
};

/// What a step takes from the arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Supply {
    Nothing,
    Array(Access),
    Words(Word),
}

/// Steps, with the arguments that they load from and store to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Body {
    kernel: Arc<Kernel>,
    is_score: bool,
    supplies: Vec<Supply>,
    stores: Vec<Access>,
    pub run_len: Word,
    pub lanes: u32,
}

pub(crate) fn can_fault(step: &Step) -> bool {
    matches!(step.expr, Expr::Binary(op, ..) if op.can_fault(step.dtype))
}

impl Arguments {
    /// The job's body. Its per-row steps have a run for each row.
    pub fn body(&mut self, job: &Job<'_>, walk: Walk) -> Body {
        let mut body = self.steps(job, &job.kernel.body, walk);
        for (array, &step) in job.outputs.iter().zip(&job.kernel.outputs) {
            let walk = if job.kernel.body[step].per_row { Walk::SINGLY } else { walk };
            body.stores.push(self.write(array, walk));
        }
        body
    }

    pub fn score(&mut self, job: &Job<'_>, walk: Walk) -> Body {
        Body { is_score: true, ..self.steps(job, job.kernel.family.score(), walk) }
    }

    fn steps(&mut self, job: &Job<'_>, steps: &[Step], walk: Walk) -> Body {
        self.can_fault |= steps.iter().any(can_fault);
        let supplies = steps.iter().map(|step| match step.expr {
            Expr::Load(input) => {
                let walk = if step.per_row { Walk::SINGLY } else { walk };
                Supply::Array(self.read(&job.inputs[input], walk))
            }
            Expr::Scalar(slot) => Supply::Words(self.scalar(job.scalars[slot], step.dtype)),
            Expr::Random(_, slot) => {
                let [seed, _] = [slot, slot + 1].map(|at| self.scalar(job.scalars[at], DType::I64));
                Supply::Words(seed)
            }
            _ => Supply::Nothing,
        });
        Body {
            kernel: job.kernel.clone(),
            is_score: false,
            supplies: supplies.collect(),
            stores: Vec::new(),
            run_len: self.word(walk.run),
            lanes: walk.lanes,
        }
    }

    fn scalar(&mut self, value: Scalar, dtype: DType) -> Word {
        match (value.cast(dtype), dtype) {
            (Scalar::Float(float), DType::F64) => self.wide(float.to_bits()),
            (Scalar::Float(float), _) => self.word((float as f32).to_bits() as usize),
            (Scalar::Int(int), DType::I64) => self.wide(int.cast_unsigned()),
            (Scalar::Int(int), _) => self.word(int as usize),
        }
    }
}

/// The lanes of each step that has been computed, and none for the others.
pub(crate) type Known<'c> = Vec<Lanes<'c>>;

impl Body {
    pub fn steps(&self) -> &[Step] {
        if self.is_score { self.kernel.family.score() } else { &self.kernel.body }
    }

    /// The steps that are stored.
    pub fn outputs(&self) -> &[usize] {
        &self.kernel.outputs[..self.stores.len()]
    }

    pub fn nothing_known<'c>(&self) -> Known<'c> {
        vec![Lanes::new(); self.steps().len()]
    }

    /// Whether it numbers positions, and not only runs.
    pub fn counts_positions(&self) -> bool {
        self.steps().iter().zip(&self.supplies).any(|(step, supply)| match supply {
            Supply::Array(access) => access.counts_positions(),
            _ => matches!(step.expr, Expr::Position | Expr::Random(..)),
        })
    }

    /// Locates run `number` in the operands that have a value for each element.
    pub fn run<'c>(&'c self, number: Value<'c>) -> Run<'c> {
        self.locate(number, false)
    }

    /// Locates row `number` in the operands that have a value for each row.
    pub fn row<'c>(&'c self, number: Value<'c>) -> Run<'c> {
        self.locate(number, true)
    }

    fn locate<'c>(&'c self, number: Value<'c>, per_row: bool) -> Run<'c> {
        let cursor = |step: usize, access: Access| {
            (self.steps()[step].per_row == per_row).then(|| access.run(number))
        };
        let loads = self.supplies.iter().enumerate().map(|(step, supply)| match *supply {
            Supply::Array(access) => cursor(step, access),
            _ => None,
        });
        let stores = self.outputs().iter().zip(&self.stores).map(|(&step, &to)| cursor(step, to));
        Run { body: self, number, loads: loads.collect(), stores: stores.collect() }
    }
}

/// A body at one run.
pub(crate) struct Run<'c> {
    body: &'c Body,
    number: Value<'c>,
    loads: Vec<Option<Cursor<'c>>>,
    stores: Vec<Option<Cursor<'c>>>,
}

impl<'c> Run<'c> {
    /// Computes every step from the lanes of `head`, stores the outputs, and gives the last step.
    pub fn finish(&self, along: Value<'c>, head: &[Value<'c>]) -> Lanes<'c> {
        let mut known = self.body.nothing_known();
        self.compute(along, head, &mut known, |_| true);
        self.store(along, &known);
        known.pop().unwrap_or_default()
    }

    /// Adds to `known` the steps that are `wanted`, and those that they read.
    pub fn compute(
        &self,
        along: Value<'c>,
        head: &[Value<'c>],
        known: &mut Known<'c>,
        wanted: impl Fn(usize) -> bool,
    ) {
        let steps = self.body.steps();
        let mut needed: Vec<_> = (0..steps.len()).map(wanted).collect();
        for index in (0..steps.len()).rev() {
            needed[index] &= known[index].is_empty();
            if needed[index] {
                steps[index].expr.operands().for_each(|operand| needed[operand] = true);
            }
        }
        for index in (0..steps.len()).filter(|&index| needed[index]) {
            known[index] = self.step(index, along, head, known);
        }
    }

    pub fn store(&self, along: Value<'c>, known: &Known<'c>) {
        for (&step, cursor) in self.body.outputs().iter().zip(&self.stores) {
            cursor.inspect(|cursor| cursor.store(along, &known[step]));
        }
    }

    fn step(
        &self,
        index: usize,
        along: Value<'c>,
        head: &[Value<'c>],
        known: &Known<'c>,
    ) -> Lanes<'c> {
        let Step { expr, dtype, per_row } = self.body.steps()[index];
        let (code, computed) = (along.code, dtype.compute_type());
        let lanes = if per_row { 1 } else { self.body.lanes as usize };
        let each = |value: &dyn Fn(usize) -> Value<'c>| (0..lanes).map(value).collect();
        let position = || self.number * self.body.run_len + along;
        match (expr, self.body.supplies[index], self.loads[index]) {
            (Expr::Load(_), _, Some(cursor)) => cursor.load(along),
            (Expr::Scalar(_), Supply::Words(first), _) => {
                let words = &[first, first.after(1)][..computed.size_in_bytes().div_ceil(4)];
                smallvec![code.join_words(computed, words); lanes]
            }
            (Expr::Random(distribution, _), Supply::Words(stream), _) => {
                random::draw(distribution, dtype, stream, position(), lanes)
            }
            (Expr::Position, ..) => each(&|lane| (position() + lane as u32).cast(computed)),
            (Expr::Head, ..) => each(&|lane| head[lane].round_to(dtype)),
            (Expr::Spread(a), ..) => smallvec![known[a][0]; lanes],
            (Expr::Cast(a), ..) => each(&|lane| match dtype {
                DType::Bool => known[a][lane].round_to(dtype),
                _ => known[a][lane].cast(computed).round_to(dtype),
            }),
            (Expr::Unary(op, a), ..) => each(&|lane| known[a][lane].unary(op).round_to(dtype)),
            (Expr::Binary(op, a, b), ..) => {
                each(&|lane| checked(op, known[a][lane], known[b][lane]).round_to(dtype))
            }
            (Expr::Compare(op, a, b), ..) => {
                each(&|lane| known[a][lane].compare(op, known[b][lane]).count(computed))
            }
            (Expr::Select(condition, a, b), ..) => each(&|lane| {
                let holds = known[condition][lane].is_true();
                holds.select(known[a][lane], known[b][lane]).round_to(dtype)
            }),
            (Expr::Load(_) | Expr::Scalar(_) | Expr::Random(..) | Expr::Reduce(..), ..) => {
                unreachable!("`Arguments::steps` supplies leaves, and rows do their own reducing")
            }
        }
    }
}

/// `op(a, b)`, or a fault and 0 for an integer divided by zero.
fn checked<'c>(op: BinaryOp, a: Value<'c>, b: Value<'c>) -> Value<'c> {
    if !op.can_fault(a.dtype) {
        return a.binary(op, b);
    }
    let (code, is_sound) = (a.code, b.is_true());
    code.when(!is_sound, || code.raise([DIVISION_BY_ZERO, 0, 0, 0].map(|word| code.index(word))));
    is_sound.select(a.binary(op, is_sound.select(b, code.float(1.0, a.dtype))), code.zero(a.dtype))
}

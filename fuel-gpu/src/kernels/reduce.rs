//! Reductions: within a thread, and then across a team of threads.

use fuel_core::{
    DType, Scalar,
    kernel::{BinaryOp, ReduceOp},
};

use super::THREADS;
use crate::code::{Code, Shared, Value, Variable};

/// The index of a reduction over nothing. It loses every tie.
pub(super) const NO_INDEX: u32 = u32::MAX;

/// The reduction of some of a row.
#[derive(Clone, Copy)]
pub(super) struct Partial<'c> {
    pub value: Value<'c>,
    /// Where the value is, if the op gives an index.
    pub index: Option<Value<'c>>,
}

impl<'c> Partial<'c> {
    /// The reduction of nothing.
    pub fn identity(code: &'c Code<'c>, op: ReduceOp, dtype: DType) -> Self {
        let extreme = |sign: f64| match dtype {
            DType::U8 | DType::U32 => Scalar::Int(if sign > 0.0 { -1 } else { 0 }),
            _ => Scalar::Float(sign * f64::INFINITY),
        };
        let value = match op {
            ReduceOp::Sum | ReduceOp::Mean => Scalar::Int(0),
            ReduceOp::Prod => Scalar::Int(1),
            ReduceOp::Min | ReduceOp::ArgMin => extreme(1.0),
            ReduceOp::Max | ReduceOp::ArgMax => extreme(-1.0),
        };
        let index = op.gives_index().then(|| code.index(NO_INDEX));
        Self { value: code.constant(value, dtype).rounded(), index }
    }

    pub fn merge(self, op: ReduceOp, later: Self) -> Self {
        let (own, other) = (self.value, later.value);
        let Some((own_index, other_index)) = self.index.zip(later.index) else {
            let op = match op {
                ReduceOp::Prod => BinaryOp::Mul,
                ReduceOp::Min => BinaryOp::Min,
                ReduceOp::Max => BinaryOp::Max,
                _ => BinaryOp::Add,
            };
            return Self { value: other.binary(op, own).rounded(), index: None };
        };
        let beats = |a: Value<'c>, b: Value<'c>| {
            let is_better = if op == ReduceOp::ArgMin { a.below(b) } else { b.below(a) };
            if a.dtype.is_float() { is_better | (a.is_nan() & !b.is_nan()) } else { is_better }
        };
        let wins = beats(other, own) | (!beats(own, other) & other_index.below(own_index));
        later.or_else(wins, self)
    }

    /// `self` if `condition` holds, else `other`.
    fn or_else(self, condition: Value<'c>, other: Self) -> Self {
        let index = self.index.zip(other.index).map(|(own, other)| condition.select(own, other));
        Self { value: condition.select(self.value, other.value), index }
    }

    fn map(self, mut change: impl FnMut(Value<'c>) -> Value<'c>) -> Self {
        Self { value: change(self.value), index: self.index.map(change) }
    }
}

/// One thread's running reduction.
pub(super) struct Accumulator<'c> {
    op: ReduceOp,
    value: Variable<'c>,
    index: Option<Variable<'c>>,
    /// What the additions to a float sum have rounded away.
    error: Option<Variable<'c>>,
}

impl<'c> Accumulator<'c> {
    pub fn new(code: &'c Code<'c>, op: ReduceOp, dtype: DType) -> Self {
        Self::from(op, Partial::identity(code, op, dtype))
    }

    pub fn from(op: ReduceOp, Partial { value, index }: Partial<'c>) -> Self {
        let compensates = value.dtype.is_float() && matches!(op, ReduceOp::Sum | ReduceOp::Mean);
        let error = compensates.then(|| value.code.zero(value.dtype).variable());
        Self { op, value: value.variable(), index: index.map(Value::variable), error }
    }

    /// Takes in neighbouring `values`, of which the first is at `index`.
    pub fn add(&self, values: &[Value<'c>], index: Value<'c>) {
        let each = (0..).zip(values).map(|(lane, &value): (u32, _)| Partial {
            value,
            index: self.index.map(|_| index + lane),
        });
        each.reduce(|all, next| all.merge(self.op, next)).inspect(|&all| self.merge(all));
    }

    pub fn merge(&self, next: Partial<'c>) {
        let before = Partial { value: self.value.get(), index: self.index.map(Variable::get) };
        let after = before.merge(self.op, next);
        if let Some(error) = self.error {
            // Knuth's two-sum.
            let taken = (after.value - before.value).rounded();
            let kept = (after.value - taken).rounded();
            let lost = (before.value - kept).rounded() + (next.value - taken).rounded();
            error.set(error.get() + lost.rounded());
        }
        self.set(after);
    }

    fn set(&self, to: Partial<'c>) {
        self.value.set(to.value);
        self.index.zip(to.index).inspect(|(variable, index)| variable.set(*index));
    }

    pub fn partial(&self) -> Partial<'c> {
        let value = self.value.get();
        // The error of an infinite sum is NaN.
        let corrected = |error: Value<'c>| error.is_nan().select(value, (value + error).rounded());
        let value = self.error.map_or(value, |error| corrected(error.get()));
        Partial { value, index: self.index.map(Variable::get) }
    }
}

/// The threads of a workgroup that share a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Team {
    /// How many: a power of two.
    pub size: u32,
    /// How far apart their numbers are: 1, or the number of teams.
    pub spacing: u32,
    pub subgroup_width: u32,
}

impl Team {
    /// The teams in a workgroup.
    pub fn count(self) -> u32 {
        THREADS / self.size
    }

    /// The number of the thread's team, and the thread's number in it.
    pub fn place(self, thread: Value<'_>) -> (Value<'_>, Value<'_>) {
        match self.spacing {
            1 => (thread / self.size, thread % self.size),
            teams => (thread % teams, thread / teams),
        }
    }

    /// Gives each member the reduction of what all of them have. The whole workgroup must call it.
    ///
    /// Partners swap through the subgroup while they are in one, and then through workgroup memory.
    /// The order is the same either way, so the result does not depend on the subgroup's width.
    pub fn reduce<'c>(self, op: ReduceOp, own: Partial<'c>, memory: &mut Swaps<'c>) -> Partial<'c> {
        let (code, end) = (own.value.code, self.size * self.spacing);
        let (thread, total) =
            (code.thread(), Accumulator { error: None, ..Accumulator::from(op, own) });
        let butterfly =
            |start: u32, end: u32, swap: &mut dyn FnMut(Value<'c>, Value<'c>) -> Value<'c>| {
                if start < end {
                    code.repeat((end / start).ilog2(), |round| {
                        let (mask, own) = (code.index(start) << round, total.partial());
                        let (other, is_first) =
                            (own.map(|it| swap(it, mask)), (thread & mask).equals(0));
                        // Only between zeros of two signs does the order change a result.
                        total.set(match op {
                            ReduceOp::Min | ReduceOp::Max => {
                                own.or_else(is_first, other).merge(op, other.or_else(is_first, own))
                            }
                            _ => own.merge(op, other),
                        });
                    });
                }
            };
        let boundary = self.subgroup_width.clamp(self.spacing, end);
        butterfly(self.spacing, boundary, &mut |value, mask| value.shuffle_xor(mask));
        butterfly(boundary, end, &mut |value, mask| {
            let array = memory.array(code, value.dtype);
            array.set(thread, value);
            code.barrier();
            let other = array.get(thread ^ mask);
            code.barrier();
            other
        });
        total.partial()
    }
}

/// The workgroup memory that teams swap values through: an array for each dtype.
#[derive(Default)]
pub(super) struct Swaps<'c>(Vec<Shared<'c>>);

impl<'c> Swaps<'c> {
    fn array(&mut self, code: &'c Code<'c>, dtype: DType) -> Shared<'c> {
        self.0.iter().copied().find(|array| array.dtype == dtype).unwrap_or_else(|| {
            self.0.push(code.shared_values(dtype, THREADS));
            self.0[self.0.len() - 1]
        })
    }
}

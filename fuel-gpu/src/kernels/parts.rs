//! Heads with too few results to fill a GPU. Their sums are cut into *parts*, which other workgroups
//! compute, and a map then merges those and runs the body.

use std::sync::Arc;

use fuel_core::kernel::{BinaryOp, Expr, Family, Kernel, Step, UnaryOp};

use super::attention::shift_for;
use crate::{
    access::{Lanes, Walk},
    arguments::{Arguments, Divisor, PortId, Word},
    code::Value,
    plan::{Array, Job, Planner},
};

/// The parts that a thread loads at once.
const TURNS: u32 = 8;

/// The temporaries that hold a head's parts, one after another.
pub(super) struct Parts {
    pub count: usize,
    values: Array,
    /// For attention, the greatest score and the total weight of each row of each part.
    pub softmaxes: Option<Array>,
    /// The length of a row.
    width: usize,
}

impl Parts {
    pub fn new(planner: &mut Planner, job: &Job<'_>, count: usize, width: usize) -> Self {
        let dtype = job.inputs[0].dtype.compute_type();
        let softmaxes = matches!(job.kernel.family, Family::Attention { .. })
            .then(|| planner.temporary(dtype, 2 * count * job.count / width));
        Self { count, values: planner.temporary(dtype, count * job.count), softmaxes, width }
    }

    /// `job` with a body that only stores the head here.
    pub fn filled_by<'a>(&self, job: &Job<'a>) -> Job<'a> {
        let body = vec![Step::new(Expr::Head, self.values.dtype)];
        let kernel = Kernel { family: Family::Map, inputs: Vec::new(), body, outputs: vec![0] };
        let (count, outputs) = (self.count * job.count, vec![self.values.clone()]);
        Job { kernel: Arc::new(kernel), count, inputs: Vec::new(), outputs, ..*job }
    }

    /// Whether four neighbours can be merged alike.
    pub fn has_quads(&self) -> bool {
        self.softmaxes.is_none() || self.width.is_multiple_of(4)
    }

    pub fn merge(&self, arguments: &mut Arguments, walk: Walk) -> Merge {
        let softmaxes = self.softmaxes.as_ref();
        Merge {
            values: arguments.port(&self.values, walk.lanes == 4, false),
            softmaxes: softmaxes
                .map(|it| (arguments.port(it, false, false), arguments.divisor(self.width))),
            parts: arguments.word(self.count),
            part_len: arguments.word(self.values.view.count() / self.count),
            lanes: walk.lanes,
        }
    }
}

/// The head of the map that merges [`Parts`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Merge {
    values: PortId,
    /// With the length of a row.
    softmaxes: Option<(PortId, Divisor)>,
    parts: Word,
    part_len: Word,
    lanes: u32,
}

impl Merge {
    pub fn emit<'c>(&self, run: Value<'c>) -> Lanes<'c> {
        let (code, position) = (run.code, run * self.lanes);
        let zero = code.zero(code.dtype_of(self.values));
        let address = |part: Value<'c>| part * self.part_len + position;
        let softmax = |(port, width): (PortId, Divisor), part: Value<'c>, entry: u32| {
            code.load(port, width.divide(address(part)).0 * 2 + entry)
        };
        let shift = self.softmaxes.map(|of| {
            let greatest = code.float(f64::NEG_INFINITY, zero.dtype).variable();
            self.for_each_part(run, |part, _| {
                greatest.set(greatest.get().binary(BinaryOp::Max, softmax(of, part, 0)));
            });
            shift_for(greatest.get())
        });

        let (sums, total) =
            (Vec::from_iter((0..self.lanes).map(|_| zero.variable())), zero.variable());
        self.for_each_part(run, |part, exists| {
            let mut values: Lanes<'c> = match self.lanes {
                4 => code.load_quad(self.values, address(part)).into(),
                _ => Lanes::from_elem(code.load(self.values, address(part)), 1),
            };
            if let Some((of, shift)) = self.softmaxes.zip(shift) {
                let weight = (softmax(of, part, 0) - shift).unary(UnaryOp::Exp);
                total.set(total.get() + exists.select(weight * softmax(of, part, 1), zero));
                values.iter_mut().for_each(|value| *value = *value * weight);
            }
            for (sum, value) in sums.iter().zip(values) {
                sum.set(sum.get() + exists.select(value, zero));
            }
        });
        sums.iter().map(|sum| shift.map_or(sum.get(), |_| sum.get() / total.get())).collect()
    }

    /// Visits each part, and to fill the last turns, the last part again as one that is not there.
    fn for_each_part<'c>(&self, run: Value<'c>, visit: impl Fn(Value<'c>, Value<'c>)) {
        let last = run.code.index(self.parts) - 1;
        run.code.stride(0, self.parts, TURNS, |first| {
            for part in (0..TURNS).map(|turn| first + turn) {
                visit(part.min(last), part.below(self.parts));
            }
        });
    }
}

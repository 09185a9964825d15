//! Turns a kernel's steps into instructions on registers.

use fuel_core::{
    DType,
    kernel::{Distribution, Expr, ReduceOp, Step},
};
use smallvec::SmallVec;

use super::{
    Reducer,
    chain::{Link, MAX_OPERANDS},
    ops::{self, Operation},
};

pub(in crate::cpu) struct Code {
    pub(super) instrs: Vec<Instr>,
    /// The instructions that run for each tile: all but the scalars.
    pub(super) per_tile: Vec<usize>,
    /// The output that stores the head as it is.
    pub(super) head_output: Option<usize>,
    pub(super) registers: usize,
    /// Of the widest type that a register holds.
    pub(super) element_bytes: usize,
    /// The instruction that holds the last step.
    pub(super) result: usize,
    /// Roughly the time for one element, in units of one cheap instruction.
    pub cost: usize,
}

pub(super) struct Instr {
    pub action: Action,
    /// Earlier instructions.
    pub args: SmallVec<[usize; 3]>,
    /// The same, with the first in place of those that are missing.
    pub operands: [usize; 3],
    /// The compute type of the result.
    pub dtype: DType,
    pub per_row: bool,
    pub register: usize,
    /// An output that the result can be computed straight into.
    pub output: Option<usize>,
    /// What it does as a chain from its first argument, if it can be one.
    pub links: SmallVec<[Link; 8]>,
}

#[derive(Clone, Copy)]
pub(super) enum Action {
    Head,
    Load(usize),
    Scalar(usize),
    Position,
    /// Each element's index in its row.
    IndexAlong,
    Random(Distribution, DType, usize),
    Apply(Operation),
    Chain,
    /// It has become part of a later chain, or nothing reads it.
    Absorbed,
    /// Raises the fault if the argument has a zero.
    CheckDivisor,
    Reduce(Reducer),
    /// The per-row argument divided by the rows' length.
    PerElement,
    Spread,
    Store(usize),
}

/// One sweep over rows that are too long for a block.
pub(in crate::cpu) struct Pass {
    /// The per-row instructions to run first, once.
    pub per_row: Vec<usize>,
    /// The instructions to run on each piece of the rows.
    pub per_piece: Vec<usize>,
    /// The reductions to apply to each piece.
    pub reductions: Vec<(usize, Reducer)>,
}

impl Code {
    /// The code for valid `steps`, of which `outputs` are stored.
    pub fn new(steps: &[Step], outputs: &[usize]) -> Self {
        let mut code = Self {
            instrs: Vec::new(),
            per_tile: Vec::new(),
            head_output: None,
            registers: 0,
            element_bytes: 4,
            result: 0,
            cost: 0,
        };
        let mut holders = Vec::with_capacity(steps.len());
        for (index, step) in steps.iter().enumerate() {
            let first = code.instrs.len();
            code.result = code.add_step(steps, index, &holders);
            // Storing a half type rounds it anyway.
            let is_read = |later: &Step| later.expr.operands().any(|operand| operand == index);
            if step.dtype.is_half()
                && outputs.contains(&index)
                && !steps[index..].iter().any(is_read)
                && let [.., rounded] = &code.instrs[first..]
                && matches!(rounded.action, Action::Apply(operation) if operation.is_rounding)
            {
                code.result = rounded.args[0];
                code.instrs.pop();
                code.per_tile.pop();
            }
            holders.push(code.result);
            for output in (0..outputs.len()).filter(|&output| outputs[output] == index) {
                if !step.dtype.is_half() {
                    code.instrs[code.result].output.get_or_insert(output);
                }
                code.push(Action::Store(output), &[code.result], step.dtype, step.per_row);
            }
        }
        code.form_chains();
        code.assign_registers();
        let head = code.instrs.iter().find(|instr| matches!(instr.action, Action::Head));
        code.head_output = head.and_then(|head| head.output);
        code
    }

    /// Adds the instructions for a step, and returns the one that holds its value.
    fn add_step(&mut self, steps: &[Step], index: usize, holders: &[usize]) -> usize {
        let Step { expr, dtype, per_row } = steps[index];
        let args: SmallVec<[usize; 3]> = expr.operands().map(|step| holders[step]).collect();
        let action = match expr {
            Expr::Load(input) => return self.push(Action::Load(input), &[], dtype, per_row),
            Expr::Spread(_) => return self.push(Action::Spread, &args, dtype, per_row),
            Expr::Cast(from) if steps[from].dtype == dtype => return args[0],
            Expr::Cast(from) => match ops::cast(steps[from].dtype, dtype) {
                Some(convert) => Action::Apply(convert),
                None => return self.round(args[0], dtype),
            },
            Expr::Head => Action::Head,
            Expr::Scalar(slot) if dtype == DType::Bool => {
                let value = self.push(Action::Scalar(slot), &[], DType::F64, per_row);
                return self.push(Action::Apply(ops::truth(DType::F64)), &[value], dtype, per_row);
            }
            Expr::Scalar(slot) => Action::Scalar(slot),
            Expr::Position => Action::Position,
            Expr::Random(distribution, slot) => Action::Random(distribution, dtype, slot),
            Expr::Unary(op, _) => Action::Apply(ops::unary(op, dtype)),
            Expr::Binary(op, ..) => {
                if op.can_fault(dtype) {
                    self.push(Action::CheckDivisor, &args[1..], dtype, per_row);
                }
                Action::Apply(ops::binary(op, dtype))
            }
            Expr::Compare(op, a, _) => {
                let compare = Action::Apply(ops::compare(op, steps[a].dtype));
                return self.push(compare, &args, dtype, per_row);
            }
            Expr::Select(_, a, b)
                if [a, b, index].iter().all(|&it| steps[it].dtype == DType::Bool) =>
            {
                return self.push(Action::Apply(ops::select(dtype)), &args, dtype, per_row);
            }
            Expr::Select(condition, ..) => match steps[condition].expr {
                Expr::Compare(op, a, b)
                    if [a, index].map(|it| steps[it].dtype.compute_type()) == [DType::F32; 2] =>
                {
                    let (link, [a, b]) = Link::choosing(op, [holders[a], holders[b]]);
                    let chosen =
                        self.push(Action::Chain, &[args[1], args[2], a, b], dtype, per_row);
                    self.instrs[chosen].links.push(link);
                    return self.round(chosen, dtype);
                }
                _ => Action::Apply(ops::select(dtype)),
            },
            Expr::Reduce(op, of) => {
                let reduced = self.add_reduction(op, args[0], steps[of].dtype);
                return self.round(reduced, dtype);
            }
        };
        let value = self.push(action, &args, dtype, per_row);
        self.instrs[value].links.extend(Link::of(expr.map_operands(|step| holders[step]), dtype));
        if matches!(expr, Expr::Cast(_)) && dtype == DType::Bool {
            value
        } else {
            self.round(value, dtype)
        }
    }

    fn add_reduction(&mut self, op: ReduceOp, of: usize, dtype: DType) -> usize {
        let reduced = self.push(Action::Reduce(Reducer::new(op, dtype)), &[of], dtype, true);
        match op {
            ReduceOp::Mean => self.push(Action::PerElement, &[reduced], dtype, true),
            // The least index at which the row has its extreme.
            ReduceOp::ArgMin | ReduceOp::ArgMax => {
                let extreme = self.push(Action::Spread, &[reduced], dtype, false);
                let index = self.push(Action::IndexAlong, &[], DType::U32, false);
                let hit = Action::Apply(ops::index_where_equal(dtype));
                let hits = self.push(hit, &[of, extreme, index], DType::U32, false);
                let least = Action::Reduce(Reducer::new(ReduceOp::Min, DType::U32));
                self.push(least, &[hits], DType::U32, true)
            }
            _ => reduced,
        }
    }

    /// `value`, which is in the compute type of `dtype`, rounded to `dtype`.
    fn round(&mut self, value: usize, dtype: DType) -> usize {
        let per_row = self.instrs[value].per_row;
        ops::rounding(dtype)
            .map_or(value, |round| self.push(Action::Apply(round), &[value], dtype, per_row))
    }

    fn push(&mut self, action: Action, args: &[usize], dtype: DType, per_row: bool) -> usize {
        self.cost += match action {
            Action::Scalar(_) | Action::Head => 0,
            Action::Apply(operation) => operation.cost,
            Action::Random(..) => 24,
            _ => 1,
        };
        if !matches!(action, Action::Scalar(_)) {
            self.per_tile.push(self.instrs.len());
        }
        let operands = [0, 1, 2].map(|at| args.get(at).or(args.first()).copied().unwrap_or(0));
        let (args, dtype) = (args.into(), dtype.compute_type());
        self.element_bytes = self.element_bytes.max(dtype.size_in_bytes());
        self.instrs.push(Instr {
            action,
            args,
            operands,
            dtype,
            per_row,
            register: 0,
            output: None,
            links: SmallVec::new(),
        });
        self.instrs.len() - 1
    }

    /// Has each link take in the one before it, if nothing else reads that.
    fn form_chains(&mut self) {
        let mut readers = vec![0; self.instrs.len()];
        readers[self.result] += 1;
        for instr in &mut self.instrs {
            if instr.links.first().is_some_and(|link| !link.has_operand()) {
                instr.args.truncate(1);
            }
            instr.args.iter().for_each(|&arg| readers[arg] += 1);
        }
        // A comparison may have had no readers but the choices that now make it themselves.
        for index in 0..self.instrs.len() {
            let instr = &mut self.instrs[index];
            if readers[index] == 0 && matches!(instr.action, Action::Apply(_)) {
                instr.args.drain(..).for_each(|arg| readers[arg] -= 1);
                instr.action = Action::Absorbed;
                instr.links.clear();
            }
        }
        for index in 0..self.instrs.len() {
            let (earlier, [instr, ..]) = self.instrs.split_at_mut(index) else { break };
            let Some(&link) = instr.links.first() else { continue };
            let joining = |(at, link): (usize, Option<Link>)| {
                let arg = *instr.args.get(at)?;
                let fits = !earlier[arg].links.is_empty()
                    && earlier[arg].args.len() + instr.args.len() - 1 <= MAX_OPERANDS;
                (fits && readers[arg] == 1).then_some((at, link?))
            };
            let Some((at, link)) =
                [(0, Some(link)), (1, link.swapped())].into_iter().find_map(joining)
            else {
                continue;
            };
            let before = &mut earlier[instr.args.remove(at)];
            instr.args.insert_many(0, before.args.drain(..));
            instr.links = before.links.drain(..).chain([link]).collect();
            (before.action, instr.action) = (Action::Absorbed, Action::Chain);
        }
        self.per_tile.retain(|&index| !matches!(self.instrs[index].action, Action::Absorbed));
    }

    /// Reuses the most recently freed register, which is the likeliest to be in cache. Scalars
    /// and per-row values keep theirs, since they outlast a block.
    fn assign_registers(&mut self) {
        let mut last_use: Vec<usize> = (0..self.instrs.len()).collect();
        for (index, instr) in self.instrs.iter().enumerate() {
            instr.args.iter().for_each(|&arg| last_use[arg] = index);
        }
        last_use[self.result] = usize::MAX;
        let mut free = Vec::new();
        for index in 0..self.instrs.len() {
            let has_none =
                |instr: &Instr| matches!(instr.action, Action::Scalar(_) | Action::Absorbed);
            let lasts = |instr: &Instr| instr.per_row || has_none(instr);
            if !has_none(&self.instrs[index]) {
                let reused = if lasts(&self.instrs[index]) { None } else { free.pop() };
                self.instrs[index].register = reused.unwrap_or(self.registers);
                self.registers += usize::from(reused.is_none());
            }
            for &used in self.instrs[index].args.iter().chain([&index]) {
                if last_use[used] == index && !lasts(&self.instrs[used]) {
                    free.push(self.instrs[used].register);
                    last_use[used] = usize::MAX;
                }
            }
        }
    }

    /// Whether it is one loop over its operands, which the processor's own prefetching follows and
    /// which needs no register to stay in the first cache.
    pub fn is_one_loop(&self) -> bool {
        let is_loop = |instr: &&Instr| match instr.action {
            Action::Head | Action::Scalar(_) | Action::Absorbed | Action::Spread => false,
            Action::Load(_) | Action::Store(_) => false,
            _ => !instr.per_row,
        };
        self.instrs.iter().filter(is_loop).count() <= 1
    }

    /// The sweeps that long rows need: one for each level of reductions, and one to finish.
    pub fn passes(&self) -> Vec<Pass> {
        let mut levels: Vec<usize> = Vec::with_capacity(self.instrs.len());
        for instr in &self.instrs {
            let after = instr.args.iter().map(|&arg| levels[arg]).max().unwrap_or(0);
            levels.push(after + usize::from(matches!(instr.action, Action::Reduce(_))));
        }
        (0..=levels.iter().copied().max().unwrap_or(0))
            .map(|level| self.pass(level, &levels))
            .collect()
    }

    fn pass(&self, level: usize, levels: &[usize]) -> Pass {
        let mut pass = Pass { per_row: Vec::new(), per_piece: Vec::new(), reductions: Vec::new() };
        let mut needed = vec![false; self.instrs.len()];
        for (index, instr) in self.instrs.iter().enumerate().rev() {
            let has_effect = matches!(instr.action, Action::Store(_) | Action::CheckDivisor);
            match instr.action {
                Action::Reduce(reducer) if levels[index] == level + 1 => {
                    pass.reductions.push((index, reducer))
                }
                Action::Reduce(_) => continue,
                _ if instr.per_row => {
                    pass.per_row.extend((levels[index] == level).then_some(index));
                    continue;
                }
                _ if needed[index] || (has_effect && levels[index] == level) => {}
                _ => continue,
            }
            pass.per_piece.push(index);
            instr.args.iter().for_each(|&arg| needed[arg] = true);
        }
        pass.per_row.reverse();
        pass.per_piece.reverse();
        pass
    }
}

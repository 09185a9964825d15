//! Checks that a kernel is well formed and that a launch fits it, so that backends can rely on it.

use super::{Expr, Family, Geometry, Kernel, Launch, Operand, PoolOp, ReduceOp, Step, Window};
use crate::{DType, Error, Result, shape::MAX_ELEMENTS, shape::element_count};

impl Kernel {
    /// Checks the kernel's indices, dtypes and per-row marks.
    pub fn validate(&self) -> Result<()> {
        let refuse = |problem: &str| {
            Err(Error::Argument(format!("malformed {} kernel: {problem}", self.family.name())))
        };
        let Some(head) = self.head_type() else {
            return refuse("its head cannot take these inputs");
        };
        let score = self.family.score();
        if matches!(self.family, Family::Attention { .. })
            && score.last().map(|step| step.dtype.compute_type()) != head
        {
            return refuse("its score is missing or has the wrong dtype");
        }
        for steps in [&self.body[..], score] {
            if let Some(index) = (0..steps.len()).find(|&at| !self.step_fits(steps, at, head)) {
                return refuse(&format!("step {index}, {:?}, does not fit", steps[index]));
            }
        }
        if self.outputs.is_empty() || self.outputs.iter().any(|&step| step >= self.body.len()) {
            return refuse("it must store steps of its body");
        }
        let plain = matches!(self.body[..], [Step { expr: Expr::Head, .. }]);
        if !self.family.takes_epilogue() && (!plain || self.outputs.len() != 1) {
            return refuse("it takes no epilogue");
        }
        Ok(())
    }

    /// The compute type of the head, if there is one. `None` if the inputs do not suit it.
    fn head_type(&self) -> Option<Option<DType>> {
        use DType::{F32, F64, I64, U32};
        let inputs = self.inputs.get(..self.family.head_inputs())?;
        let Some(first) = inputs.first().map(DType::compute_type) else { return Some(None) };
        let alike = inputs.iter().all(|input| input.compute_type() == first);
        let (fits, result) = match self.family {
            Family::Matmul => (alike && matches!(first, F32 | F64 | I64), first),
            Family::Pool(PoolOp::ArgMax) => (first.is_float(), U32),
            Family::Attention { .. } | Family::Conv { .. } | Family::Pool(_) => {
                (alike && first.is_float(), first)
            }
            Family::Gather => (inputs[1].is_int(), first),
            Family::Scatter(_) => (inputs[1].is_int() && inputs[2].compute_type() == first, first),
            Family::Sort { .. } => (true, U32),
            Family::User { .. } => (true, self.body.first()?.dtype.compute_type()),
            Family::Scan(_) | Family::Map | Family::Rows => (true, first),
        };
        fits.then_some(Some(result))
    }

    fn step_fits(&self, steps: &[Step], index: usize, head: Option<DType>) -> bool {
        let Step { expr, dtype, per_row } = steps[index];
        let operands_per_row = match expr {
            Expr::Reduce(..) => false,
            Expr::Spread(_) => true,
            _ => per_row,
        };
        let in_order =
            |operand: usize| operand < index && steps[operand].per_row == operands_per_row;
        if !expr.operands().all(in_order) || (per_row && self.family != Family::Rows) {
            return false;
        }
        let computed = |operand: usize| steps[operand].dtype.compute_type();
        let own = dtype.compute_type();
        match expr {
            Expr::Head => head == Some(own),
            Expr::Load(input) => {
                input >= self.family.head_inputs() && self.inputs.get(input) == Some(&dtype)
            }
            Expr::Scalar(_) | Expr::Cast(_) => true,
            Expr::Position => dtype == DType::I64 && !per_row,
            Expr::Random(distribution, _) => distribution.gives(dtype) && !per_row,
            Expr::Unary(op, a) => op.takes(dtype) && computed(a) == own,
            Expr::Binary(_, a, b) => computed(a) == own && computed(b) == own,
            Expr::Compare(_, a, b) => dtype == DType::Bool && computed(a) == computed(b),
            Expr::Select(condition, a, b) => {
                computed(condition) == DType::U8 && computed(a) == own && computed(b) == own
            }
            Expr::Reduce(op, _) if op.gives_index() => per_row && dtype == DType::U32,
            Expr::Reduce(op, a) => {
                per_row && computed(a) == own && (op != ReduceOp::Mean || dtype.is_float())
            }
            Expr::Spread(a) => !per_row && steps[a].dtype == dtype,
        }
    }
}

impl<B: ?Sized> Launch<'_, B> {
    /// Checks that the launch fits `kernel`, which must be [valid](Kernel::validate): the sizes
    /// agree, every view lies inside its buffer of `byte_len` bytes, and no output view overlaps
    /// itself.
    pub fn validate(&self, kernel: &Kernel, byte_len: impl Fn(&B) -> usize) -> Result<()> {
        let refuse = |problem: &str| {
            Err(Error::Argument(format!("malformed {} launch: {problem}", kernel.family.name())))
        };
        if !self.inputs.iter().map(|input| input.dtype).eq(kernel.inputs.iter().copied())
            || !self.outputs.iter().map(|output| output.dtype).eq(kernel.output_dtypes())
        {
            return refuse("its operands' dtypes are not the kernel's");
        }
        if !self.inputs.iter().all(|input| input.lies_within(byte_len(input.buffer)))
            || !self.outputs.iter().all(|output| output.lies_within(byte_len(output.buffer)))
        {
            return refuse("a view is empty or reaches outside its buffer");
        }
        if !self.outputs.iter().all(|output| output.view.is_disjoint()) {
            return refuse("an output overlaps itself");
        }
        if self.count > MAX_ELEMENTS || self.head_count(&kernel.family) != Some(self.count) {
            return refuse("its sizes do not agree");
        }
        let count_of = |step: &Step| match self.geometry {
            Geometry::Along(axis) if step.per_row => self.count / axis.len,
            _ => self.count,
        };
        let stores_fit = self
            .outputs
            .iter()
            .zip(&kernel.outputs)
            .all(|(output, &step)| output.view.count() == count_of(&kernel.body[step]));
        let scores = || self.attention_dims().map_or(0, |dims| dims.scores.count());
        if !stores_fit
            || !kernel.body.iter().all(|step| self.supplies(step, count_of(step)))
            || !kernel.family.score().iter().all(|step| self.supplies(step, scores()))
        {
            return refuse("an operand has the wrong number of elements, or a scalar is missing");
        }
        Ok(())
    }

    #[inline]
    fn supplies(&self, step: &Step, count: usize) -> bool {
        match step.expr {
            Expr::Load(input) => self.inputs[input].view.count() == count,
            Expr::Scalar(slot) => slot < self.scalars.len(),
            Expr::Random(_, slot) => slot < self.scalars.len().saturating_sub(1),
            _ => true,
        }
    }

    /// How many positions the head's inputs and the geometry imply, if they fit together.
    fn head_count(&self, family: &Family) -> Option<usize> {
        let dims = |input: usize| self.input_dims(input);
        match (family, &self.geometry) {
            (Family::Map, Geometry::Flat) => Some(self.count),
            (Family::User { .. }, Geometry::Flat) => {
                let inputs = self.inputs.iter().map(|input| &input.view);
                let mut views = inputs.chain(self.outputs.iter().map(|output| &output.view));
                views.all(|view| view.is_contiguous()).then_some(self.count)
            }
            (Family::Rows | Family::Scan(_) | Family::Sort { .. }, Geometry::Along(axis)) => {
                let count =
                    if *family == Family::Rows { self.count } else { element_count(dims(0)) };
                (count.checked_rem(axis.len.checked_mul(axis.inner)?)? == 0).then_some(count)
            }
            (Family::Matmul, Geometry::Flat) => Some(self.matmul_dims()?.count()),
            (Family::Attention { .. }, Geometry::Flat) => {
                let dims = self.attention_dims()?;
                (dims.scores.count() <= MAX_ELEMENTS).then_some(dims.output.count())
            }
            (Family::Gather, &Geometry::Indexed(axis)) => {
                indices_fit(dims(0), dims(1), axis).then(|| element_count(dims(1)))
            }
            (Family::Scatter(_), &Geometry::Indexed(axis)) => {
                let fits = indices_fit(dims(0), dims(1), axis) && dims(1) == dims(2);
                fits.then(|| element_count(dims(0)))
            }
            (Family::Pool(_), Geometry::Window(window)) => {
                let &[batch, channels, _, _] = dims(0) else { return None };
                window.output_count(batch, channels)
            }
            (&Family::Conv { transposed }, Geometry::Window(window)) => {
                let &[batch, channels, _, _] = dims(0) else { return None };
                let &[whole, per_group, height, width] = dims(1) else { return None };
                let grouped = per_group.checked_mul(window.groups)?;
                let (taken, filters) = if transposed { (whole, grouped) } else { (grouped, whole) };
                let fits = taken == channels
                    && whole.checked_rem(window.groups)? == 0
                    && window.size == [height, width];
                window.output_count(batch, filters).filter(|_| fits)
            }
            _ => None,
        }
    }
}

impl<B> Operand<B> {
    #[inline]
    fn lies_within(&self, bytes: usize) -> bool {
        let span = self.view.span();
        span != 0
            && span.saturating_mul(self.dtype.size_in_bytes()) <= bytes
            && self.view.count() <= MAX_ELEMENTS
    }
}

fn indices_fit(indexed: &[usize], indices: &[usize], axis: usize) -> bool {
    indexed.len() == indices.len()
        && axis < indexed.len()
        && (0..indexed.len()).all(|other| other == axis || indices[other] <= indexed[other])
}

impl Window {
    fn output_count(&self, batch: usize, channels: usize) -> Option<usize> {
        // Below 2³¹ each, the arithmetic on coordinates cannot overflow.
        let small = |pair: &[usize; 2]| pair.iter().all(|&value| value < 1 << 31);
        let positive = [self.size, self.stride, self.dilation, self.output];
        let fits = positive.iter().all(|pair| small(pair) && !pair.contains(&0));
        (fits && small(&self.padding))
            .then(|| element_count(&[batch, channels, self.output[0], self.output[1]]))
    }
}

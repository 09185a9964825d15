//! One kernel with its data, and the builder that cases are written with.

use std::{fmt, mem};

use super::{
    Layout,
    bounds::Bound,
    data::{Array, Draw},
};
use crate::{
    DType, Scalar,
    kernel::{
        BinaryOp, CompareOp, Distribution, Expr, Family, Geometry, Kernel, ReduceOp, Step, UnaryOp,
    },
    shape::element_count,
};

/// Methods that add a step return its index.
#[derive(Clone)]
pub(super) struct Case {
    name: &'static str,
    /// The dtype that the report files it under.
    pub dtype: DType,
    pub kernel: Kernel,
    /// The sizes of the head and the body.
    pub dims: Vec<usize>,
    pub geometry: Geometry,
    pub inputs: Vec<Array>,
    pub scalars: Vec<Scalar>,
    /// For each output, a bound to use in place of its step's.
    pub bounds: Vec<Option<Bound>>,
    pub layouts: &'static [Layout],
}

impl Case {
    /// A case to run in every layout but the persistent one.
    pub fn new(name: &'static str, family: Family, dtype: DType, dims: &[usize]) -> Self {
        Self {
            name,
            dtype,
            kernel: Kernel { family, inputs: Vec::new(), body: Vec::new(), outputs: Vec::new() },
            dims: dims.to_vec(),
            geometry: Geometry::Flat,
            inputs: Vec::new(),
            scalars: Vec::new(),
            bounds: Vec::new(),
            layouts: &Layout::ALL[..Layout::ALL.len() - 1],
        }
    }

    pub fn with_geometry(self, geometry: Geometry) -> Self {
        Self { geometry, ..self }
    }

    pub fn in_layouts(self, layouts: &'static [Layout]) -> Self {
        Self { layouts, ..self }
    }

    pub fn count(&self) -> usize {
        element_count(&self.dims)
    }

    pub fn output_dims(&self, output: usize) -> Vec<usize> {
        match self.geometry {
            Geometry::Along(axis) if self.kernel.body[self.kernel.outputs[output]].per_row => {
                vec![self.count() / (axis.len * axis.inner), axis.inner]
            }
            _ => self.dims.clone(),
        }
    }

    /// Data that differs from that of the inputs so far.
    pub fn array(&self, dtype: DType, dims: &[usize], fill: impl Fn(Draw) -> Scalar) -> Array {
        Array::new(dtype, dims, self.inputs.len(), fill)
    }

    /// Adds one of the head's inputs, all of which come before any load.
    pub fn input(&mut self, array: Array) {
        self.kernel.inputs.push(array.dtype);
        self.inputs.push(array);
    }

    pub fn load(&mut self, array: Array) -> usize {
        let step = Step::new(Expr::Load(self.inputs.len()), array.dtype);
        self.input(array);
        self.push(step)
    }

    /// Loads an input with the case's own dtype and sizes.
    pub fn load_filled(&mut self, fill: impl Fn(Draw) -> Scalar) -> usize {
        self.load(self.array(self.dtype, &self.dims, fill))
    }

    /// Loads an input of `dims`, broadcast to the case's sizes.
    pub fn load_broadcast(&mut self, dims: &[usize], fill: impl Fn(Draw) -> Scalar) -> usize {
        self.load(self.array(self.dtype, dims, fill).broadcast_to(&self.dims))
    }

    pub fn head(&mut self, dtype: DType) -> usize {
        self.push(Step::new(Expr::Head, dtype))
    }

    pub fn scalar(&mut self, value: impl Into<Scalar>, dtype: DType) -> usize {
        self.scalars.push(value.into().cast(dtype));
        self.push(Step::new(Expr::Scalar(self.scalars.len() - 1), dtype))
    }

    pub fn position(&mut self) -> usize {
        self.push(Step::new(Expr::Position, DType::I64))
    }

    pub fn random(&mut self, from: Distribution, dtype: DType, stream: [u64; 2]) -> usize {
        self.scalars.extend(stream.map(|word| Scalar::Int(word as i64)));
        self.push(Step::new(Expr::Random(from, self.scalars.len() - 2), dtype))
    }

    /// Makes a load or a scalar one value for each row.
    pub fn per_row(&mut self, step: usize) -> usize {
        self.kernel.body[step].per_row = true;
        step
    }

    pub fn cast(&mut self, a: usize, dtype: DType) -> usize {
        self.push_like(a, Expr::Cast(a), dtype)
    }

    pub fn unary(&mut self, op: UnaryOp, a: usize) -> usize {
        self.push_like(a, Expr::Unary(op, a), self.arithmetic(a))
    }

    pub fn binary(&mut self, op: BinaryOp, a: usize, b: usize) -> usize {
        self.push_like(a, Expr::Binary(op, a, b), self.arithmetic(a))
    }

    pub fn compare(&mut self, op: CompareOp, a: usize, b: usize) -> usize {
        self.push_like(a, Expr::Compare(op, a, b), DType::Bool)
    }

    pub fn select(&mut self, condition: usize, a: usize, b: usize) -> usize {
        self.push_like(a, Expr::Select(condition, a, b), self.kernel.body[a].dtype)
    }

    pub fn reduce(&mut self, op: ReduceOp, a: usize) -> usize {
        let dtype = match op {
            ReduceOp::ArgMin | ReduceOp::ArgMax => DType::U32,
            ReduceOp::Min | ReduceOp::Max => self.kernel.body[a].dtype,
            _ => self.arithmetic(a),
        };
        self.push(Step::new(Expr::Reduce(op, a), dtype).per_row())
    }

    pub fn spread(&mut self, a: usize) -> usize {
        self.push(Step::new(Expr::Spread(a), self.kernel.body[a].dtype))
    }

    /// Makes the steps so far attention's score, and starts the body afresh.
    pub fn end_score(&mut self) {
        self.kernel.family = Family::Attention { score: mem::take(&mut self.kernel.body) };
    }

    /// Makes an output of the step that `add` returns.
    pub fn store(&mut self, add: impl FnOnce(&mut Self) -> usize) {
        let step = add(self);
        self.kernel.outputs.push(step);
        self.bounds.push(None);
    }

    pub fn store_within(&mut self, step: usize, bound: Bound) {
        self.kernel.outputs.push(step);
        self.bounds.push(Some(bound));
    }

    /// The same outputs from as many cases as it takes to keep within `max_operands`. An output
    /// that needs more by itself is left out, as no plan would ask for it.
    pub fn split(self, max_operands: usize) -> Vec<Self> {
        let fits = |case: &Self| case.inputs.len() + case.bounds.len() <= max_operands;
        if fits(&self) {
            return vec![self];
        }
        let at_once = max_operands.saturating_sub(self.inputs.len()).max(1);
        let outputs: Vec<_> = (0..self.bounds.len()).collect();
        outputs.chunks(at_once).map(|outputs| self.with_only(outputs)).filter(fits).collect()
    }

    /// The case with just these outputs, and the steps and inputs that they need.
    fn with_only(&self, outputs: &[usize]) -> Self {
        let Kernel { family, body, outputs: stored, .. } = &self.kernel;
        let mut needed = vec![false; body.len()];
        outputs.iter().for_each(|&output| needed[stored[output]] = true);
        for (index, step) in body.iter().enumerate().rev() {
            if needed[index] {
                step.expr.operands().for_each(|operand| needed[operand] = true);
            }
        }
        let score_loads = family.score().iter().filter(|step| matches!(step.expr, Expr::Load(_)));
        let fixed = family.head_inputs() + score_loads.count();

        let mut part = Self::new(self.name, family.clone(), self.dtype, &self.dims)
            .with_geometry(self.geometry.clone())
            .in_layouts(self.layouts);
        part.scalars = self.scalars.clone();
        self.inputs[..fixed].iter().for_each(|array| part.input(array.clone()));
        let mut moved = vec![0; body.len()];
        for (index, step) in body.iter().enumerate().filter(|&(index, _)| needed[index]) {
            let expr = match step.expr {
                Expr::Load(input) => {
                    part.input(self.inputs[input].clone());
                    Expr::Load(part.inputs.len() - 1)
                }
                other => other.map_operands(|operand| moved[operand]),
            };
            moved[index] = part.push(Step { expr, ..*step });
        }
        part.kernel.outputs = outputs.iter().map(|&output| moved[stored[output]]).collect();
        part.bounds = outputs.iter().map(|&output| self.bounds[output]).collect();
        part
    }

    fn arithmetic(&self, step: usize) -> DType {
        match self.kernel.body[step].dtype {
            DType::Bool => DType::U8,
            other => other,
        }
    }

    fn push_like(&mut self, operand: usize, expr: Expr, dtype: DType) -> usize {
        self.push(Step { expr, dtype, per_row: self.kernel.body[operand].per_row })
    }

    fn push(&mut self, step: Step) -> usize {
        self.kernel.body.push(step);
        self.kernel.body.len() - 1
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.name)?;
        for input in &self.inputs[..self.kernel.family.head_inputs()] {
            write!(f, " {}{:?}", input.dtype, input.dims)?;
        }
        write!(f, " giving {:?}", self.dims)
    }
}

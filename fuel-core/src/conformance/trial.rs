//! Runs a case on the backend in each of its layouts, and compares with the reference.

use std::{collections::HashMap, sync::LazyLock};

use super::{
    Layout, Outcome,
    bounds::{Bound, shown},
    case::Case,
    data::Array,
    guarded,
    launch::{Results, launch, place, upload},
};
use crate::{
    DType, Result, View,
    backend::{Buffer, CompiledKernel, DynBackendDevice},
    bail,
    kernel::{Expr, Family, Geometry, Kernel, Launch, Operand, Step},
    reference::ReferenceBackend,
};

pub(super) struct Trials<'a> {
    backend: &'a dyn DynBackendDevice,
    gpu: bool,
    /// `None` for a kernel that was declined.
    compiled: HashMap<Kernel, Option<CompiledKernel>>,
    /// Counts the cases, so that each varies the layouts differently.
    turn: usize,
}

impl<'a> Trials<'a> {
    pub fn new(backend: &'a dyn DynBackendDevice, gpu: bool) -> Self {
        Self { backend, gpu, compiled: HashMap::new(), turn: 0 }
    }

    pub fn run(&mut self, case: &Case, layouts: &[Layout]) -> Vec<(Layout, Outcome)> {
        self.turn += 1;
        if layouts.is_empty() {
            return Vec::new();
        }
        let all = |outcome: Outcome| layouts.iter().map(|&at| (at, outcome.clone())).collect();
        let kernel = match guarded(|| self.compile(&case.kernel)) {
            Ok(Some(kernel)) => kernel,
            Ok(None) => return all(Outcome::Declined),
            Err(error) => return all(Outcome::Wrong(format!("compiling: {error}"))),
        };
        let expected = match expected(case, &case.inputs) {
            Ok(expected) => expected,
            Err(error) => return all(Outcome::of(Err(error))),
        };
        let outcome = |&layout| {
            let result = guarded(|| match layout {
                Layout::Broadcast => self.broadcast(case, &kernel),
                Layout::Persistent => self.persistent(case, &kernel, &expected),
                _ => self.once(case, &kernel, &case.inputs, layout, &expected),
            });
            (layout, Outcome::of(result))
        };
        layouts.iter().map(outcome).collect()
    }

    fn compile(&mut self, kernel: &Kernel) -> Result<Option<CompiledKernel>> {
        if !self.compiled.contains_key(kernel) {
            self.compiled.insert(kernel.clone(), self.backend.compile(kernel)?);
        }
        Ok(self.compiled[kernel].clone())
    }

    fn once(
        &self,
        case: &Case,
        kernel: &CompiledKernel,
        inputs: &[Array],
        layout: Layout,
        expected: &Results,
    ) -> Result<()> {
        (self.turn..self.turn + layout.turns()).try_for_each(|turn| {
            let inputs = place(self.backend, inputs, layout, turn)?;
            self.compare(
                case,
                expected,
                &launch(self.backend, kernel, case, &inputs, layout, turn)?,
            )
        })
    }

    fn broadcast(&self, case: &Case, kernel: &CompiledKernel) -> Result<()> {
        let inputs = (self.turn..).zip(&case.inputs).map(|(turn, input)| input.repeated(turn));
        let inputs: Vec<_> = inputs.collect();
        self.once(case, kernel, &inputs, Layout::Broadcast, &expected(case, &inputs)?)
    }

    /// Each buffer holds its input, then the same reversed. Whatever the backend keeps of it must
    /// belong to the view, and must go when the buffer is written.
    fn persistent(
        &mut self,
        case: &Case,
        kernel: &CompiledKernel,
        forward: &Results,
    ) -> Result<()> {
        let reversed: Vec<_> = case.inputs.iter().map(Array::reversed).collect();
        let backward = expected(case, &reversed)?;
        let (mut inputs, mut halves) = (Vec::new(), Vec::new());
        for (turn, (first, second)) in (self.turn..).zip(case.inputs.iter().zip(&reversed)) {
            // Weights are most often read transposed.
            let half = Layout::Transposed.input_view(&first.stored, turn);
            let whole = View::new([(2, half.count())].into_iter().chain(half.axes()), 0);
            let values = [&first.values[..], &second.values].concat();
            let buffer = upload(self.backend, first.dtype, &values, &whole, 0)?;
            let view = half.broadcast_to(&first.dims)?;
            inputs.push(Operand { buffer, dtype: first.dtype, view, persistent: true });
            halves.push(View::new(half.axes(), half.count()));
        }
        let check = |trials: &Self, inputs: &[Operand<Buffer>], expected, stage: &str| {
            launch(trials.backend, kernel, case, inputs, Layout::Persistent, 0)
                .and_then(|actual| trials.compare(case, expected, &actual))
                .map_err(|error| error.context(stage))
        };
        for stage in ["first launch", "second launch", "third launch"] {
            check(self, &inputs, forward, stage)?;
        }
        for (input, half) in inputs.iter_mut().zip(&halves) {
            input.view = half.broadcast_to(input.view.dims())?;
        }
        for _ in 0..2 {
            check(self, &inputs, &backward, "through another view")?;
        }
        for ((input, array), half) in inputs.iter_mut().zip(&case.inputs).zip(&halves) {
            // A backend that declines copies never has a buffer written by one.
            let Some(copy) = self.compile(&copy_kernel(array.dtype))? else { return Ok(()) };
            self.overwrite(&copy, &mut input.buffer, half, array)?;
        }
        check(self, &inputs, forward, "after its buffers were written")
    }

    fn overwrite(
        &self,
        copy: &CompiledKernel,
        target: &mut Buffer,
        place: &View,
        with: &Array,
    ) -> Result<()> {
        let (dtype, count) = (with.dtype, with.values.len());
        let whole = View::contiguous(&[count]);
        let source = upload(self.backend, dtype, &with.values, &whole, 0)?;
        self.backend.submit(&mut || {
            let launch = Launch {
                count,
                geometry: Geometry::Flat,
                inputs: vec![Operand::new(&source, dtype, whole.clone())],
                outputs: vec![Operand::new(&mut *target, dtype, place.clone())],
                scalars: &[],
            };
            self.backend.start(copy, launch).map(drop)
        })
    }

    fn compare(&self, case: &Case, expected: &Results, actual: &Results) -> Result<()> {
        if actual.fault != expected.fault {
            bail!("the fault is {:?}, not {:?}", actual.fault, expected.fault);
        }
        let mut problems = Vec::new();
        for (output, (expected, actual)) in expected.outputs.iter().zip(&actual.outputs).enumerate()
        {
            let Step { expr, dtype, .. } = case.kernel.body[case.kernel.outputs[output]];
            let bound = case.bounds[output].unwrap_or_else(|| Bound::of_step(expr, self.gpu));
            let differs = |&at: &usize| !bound.admits(dtype, expected[at], actual[at], self.gpu);
            if let Some(at) = (0..expected.len()).find(differs) {
                let (actual, expected) = (shown(actual[at], dtype), shown(expected[at], dtype));
                problems.push(format!(
                    "element {at} of output {output}, {expr:?} as {dtype}, is {actual}, not {expected}"
                ));
            }
        }
        if !problems.is_empty() {
            bail!("{}", problems.join("; "));
        }
        Ok(())
    }
}

/// The kernel that copies its one input.
fn copy_kernel(dtype: DType) -> Kernel {
    let body = vec![Step::new(Expr::Load(0), dtype), Step::new(Expr::Cast(0), dtype)];
    Kernel { family: Family::Map, inputs: vec![dtype], body, outputs: vec![1] }
}

fn expected(case: &Case, inputs: &[Array]) -> Result<Results> {
    // Each new one would use up a custom location.
    static ORACLE: LazyLock<ReferenceBackend> = LazyLock::new(ReferenceBackend::default);
    let kernel = CompiledKernel::new(case.kernel.clone());
    let inputs = place(&*ORACLE, inputs, Layout::Contiguous, 0)?;
    launch(&*ORACLE, &kernel, case, &inputs, Layout::Contiguous, 0)
        .map_err(|error| error.context("the reference refuses this case, which is a bug in Fuel"))
}

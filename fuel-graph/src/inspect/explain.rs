//! Plans an evaluation, and runs none of it.

use std::{fmt, sync::Arc};

use fuel_core::{
    Result, Scalar,
    backend::DynBackendDevice,
    kernel::{Family, Geometry, Launch, Operand},
};

use super::{
    KernelSummary, cost,
    dot::Drawing,
    listing,
    text::{self, Column},
};
use crate::{
    Runtime, Value,
    node::Op,
    plan::{Compiled, Plan, Task},
    program::{Bindings, Program, Want},
    run::{self, Job},
};

/// The arrays of each side of a kernel that its row shows.
const ARRAYS_SHOWN: usize = 3;

/// What evaluating some tensors would do. It prints as a table, and keeps no tensor alive.
#[derive(Default)]
pub struct Explanation {
    kernels: Vec<PlannedKernel>,
    notes: Vec<String>,
    drawing: Drawing,
}

/// One kernel of an [`Explanation`].
pub struct PlannedKernel {
    /// What it computes, and from what.
    pub summary: KernelSummary,
    backend: Arc<dyn DynBackendDevice>,
    code: Arc<Compiled>,
    count: usize,
    geometry: Geometry,
    /// With each buffer's size in place of the buffer.
    inputs: Vec<Operand<usize>>,
    outputs: Vec<Operand<usize>>,
    scalars: Vec<Scalar>,
}

impl Explanation {
    /// What [`Runtime::eval`] would do with each runtime's values in turn.
    #[doc(hidden)]
    pub fn of(evaluations: Vec<(Arc<Runtime>, Vec<Value>)>) -> Result<Self> {
        let job = |(runtime, values)| Job::Compute(runtime, run::roots(values), Want::Root);
        let mut jobs: Vec<Job> = evaluations.into_iter().rev().map(job).collect();
        // `stored` has what the jobs so far would have stored.
        let (mut explanation, mut stored) = (Self::default(), Vec::<Value>::new());
        while let Some(job) = jobs.pop() {
            match job {
                Job::Compute(runtime, roots, want) => {
                    let (program, bindings) =
                        Program::flatten_after(&stored, &roots, want, runtime.fusing());
                    if let Some(&(_, failure)) = bindings.failures.first() {
                        return Err(failure.into());
                    } else if bindings.transfers.is_empty() {
                        stored.extend(explanation.add_plan(&runtime, &program, bindings)?);
                    } else {
                        runtime.defer(roots, want, &bindings.transfers, &mut jobs);
                    }
                }
                Job::Transfer(_, value)
                    if stored.iter().any(|it| it.address() == value.address()) => {}
                Job::Transfer(runtime, value) => {
                    explanation.add_transfer(&value, &runtime);
                    stored.push(value);
                }
            }
        }
        Ok(explanation)
    }

    /// The kernels, in the order in which they would run.
    pub fn kernels(&self) -> &[PlannedKernel] {
        &self.kernels
    }

    /// The graph in Graphviz's DOT language, with a box around each kernel's ops.
    pub fn to_dot(&self) -> String {
        self.drawing.to_string()
    }

    fn add_transfer(&mut self, value: &Value, to: &Runtime) {
        let (Op::Transfer(from), Some(source)) = (value.op(), value.first_input()) else { return };
        let (array, line) = (text::array(value.dtype(), value.shape()), value.origin().site);
        let (from, to) = (from.description().location, to.description().location);
        self.notes.push(format!("{array} is copied from {from} to {to} ({})", text::line(line)));
        self.drawing.add_transfer(source.base(), value);
    }

    /// Adds the kernels of `program`, and gives the values that they would store.
    fn add_plan(
        &mut self,
        runtime: &Runtime,
        program: &Program,
        mut bindings: Bindings,
    ) -> Result<Vec<Value>> {
        let Some(last) = bindings.values.last().map(|bound| bound.value.origin()) else {
            return Ok(Vec::new());
        };
        let location = runtime.description().location;
        let plan = Plan::new(program, runtime, |kernel| {
            let code = runtime.compile_aside(kernel)?;
            if let (Family::Attention { .. }, Some(why)) =
                (&code.kernel.family, runtime.why_declined(&code))
            {
                self.note(format!("attention is split up, as {location} declines it: {why}"));
            }
            Ok(code)
        });
        let plan = plan.map_err(|error| last.blame(error))?;
        plan.repeats.iter().for_each(|&index| bindings.repeat(index));
        for task in &plan.tasks {
            let kernel = runtime.rehearse(task, &bindings)?;
            if let Some(why) = &kernel.summary.fallback {
                let outcome =
                    if runtime.is_strict() { "fails in strict mode" } else { "runs on the host" };
                let family = kernel.summary.family;
                self.note(format!("{family} {outcome}, as {location} declines it: {why}"));
            }
            self.kernels.push(kernel);
        }
        let first = self.kernels.len() - plan.tasks.len();
        let summaries = (first + 1..).zip(self.kernels[first..].iter().map(|it| &it.summary));
        self.drawing.add_plan(program, &plan, &bindings, summaries);
        Ok(plan.results.iter().map(|&result| bindings.values[result].value.clone()).collect())
    }

    fn note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }
}

impl Runtime {
    fn rehearse(&self, task: &Task, bindings: &Bindings) -> Result<PlannedKernel> {
        let size = |buffer: usize| {
            let value = &bindings.values[buffer].value;
            value.shape().elem_count() * value.dtype().size_in_bytes()
        };
        let sources: Vec<_> = task.reads.iter().map(|read| size(read.buffer)).collect();
        let mut targets: Vec<_> = task.writes.iter().map(|write| size(write.buffer)).collect();
        let scalars = task.scalar_values(bindings);
        let launch = task.arguments(bindings, sources.iter(), targets.iter_mut(), &scalars)?;
        Ok(PlannedKernel {
            summary: self.summarise(&task.code, &launch, bindings.calls(task)),
            backend: self.backend().clone(),
            code: task.code.clone(),
            count: launch.count,
            inputs: launch.inputs.iter().map(|it| with_buffer(it, *it.buffer)).collect(),
            outputs: launch.outputs.iter().map(|it| with_buffer(it, *it.buffer)).collect(),
            geometry: launch.geometry,
            scalars: scalars.to_vec(),
        })
    }
}

fn with_buffer<A, B>(operand: &Operand<A>, buffer: B) -> Operand<B> {
    let Operand { dtype, view, persistent, .. } = operand;
    Operand { buffer, dtype: *dtype, view: view.clone(), persistent: *persistent }
}

impl PlannedKernel {
    /// The WGSL or CUDA C that its backend generates for it. On a backend that generates none,
    /// such as the CPU's, the steps that it interprets.
    pub fn source(&self) -> Result<String> {
        let mut sizes: Vec<_> = self.outputs.iter().map(|output| output.buffer).collect();
        let outputs = self.outputs.iter().zip(&mut sizes);
        let launch = Launch {
            count: self.count,
            geometry: self.geometry.clone(),
            inputs: self.inputs.iter().map(|input| with_buffer(input, &input.buffer)).collect(),
            outputs: outputs.map(|(output, size)| with_buffer(output, size)).collect(),
            scalars: &self.scalars,
        };
        let generated = match &self.code.native {
            Some(native) => self.backend.source(native, &launch)?,
            None => None,
        };
        Ok(generated.unwrap_or_else(|| listing::of(&self.code.kernel)))
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use Column::{Left, Right};
        let summaries = || self.kernels.iter().map(|kernel| &kernel.summary);
        let rows = (1..).zip(summaries()).map(|(number, kernel): (usize, _)| {
            [
                number.to_string(),
                kernel.device.to_string(),
                kernel.kind(),
                KernelSummary::list(&kernel.inputs, ARRAYS_SHOWN),
                KernelSummary::list(&kernel.outputs, ARRAYS_SHOWN),
                text::bytes(kernel.bytes),
                text::line(kernel.line),
                kernel.ops.join(", "),
            ]
        });
        if !self.kernels.is_empty() {
            let columns = [
                Right("#"),
                Left("device"),
                Left("kernel"),
                Left("reads"),
                Left("writes"),
                Right("moves"),
                Left("line"),
                Left("ops"),
            ];
            text::table(f, columns, rows)?;
        }
        let bytes = text::bytes(cost::sum(summaries().map(|kernel| kernel.bytes)));
        write!(f, "{}, moving {bytes}", text::kernels(self.kernels.len() as u64))?;
        self.notes.iter().try_for_each(|note| write!(f, "\n{}", text::printable(note)))
    }
}

impl fmt::Debug for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

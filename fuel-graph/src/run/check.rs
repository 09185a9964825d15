//! The checking mode: after each kernel, its operands come to the host and are looked at.

use std::iter::empty;

use fuel_core::{
    DType, Error, Fault, Origin, Result, Scalar, View,
    backend::{HostData, Started},
    conformance::{Audit, Finding},
    kernel::{Expr, Family, Geometry, Kernel, Launch, Operand},
};

use super::launch::written_view;
use crate::{Runtime, Value, counters::Storage, node::State, plan::Task, program::Bindings};

/// What a device checks as it evaluates. Each check is many times slower than the work itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Checking {
    /// Nothing.
    #[default]
    Off,
    /// That no op gives a NaN. Ops then run unfused.
    Nans,
    /// That each kernel agrees with the reference interpreter.
    Kernels,
    /// Both, on the fused kernels, though attention runs as it was written.
    All,
}

impl Checking {
    pub(crate) const MODES: [Self; 4] = [Self::Off, Self::Nans, Self::Kernels, Self::All];

    /// What a value of `FUEL_CHECK` asks for.
    pub(crate) fn named(name: &str) -> Self {
        match name.trim().to_lowercase().as_str() {
            "" | "0" | "off" => Self::Off,
            "nan" | "nans" => Self::Nans,
            "kernels" => Self::Kernels,
            _ => Self::All,
        }
    }

    pub(crate) fn has_nans(self) -> bool {
        matches!(self, Self::Nans | Self::All)
    }
}

impl Runtime {
    /// Submits `task` by itself, waits for it, and checks it.
    #[cold]
    pub(super) fn run_checked(&self, task: &Task, bindings: &mut Bindings) -> Result<()> {
        let fault =
            self.submitted(|| self.launch(task, bindings)).and_then(|started| match started {
                Started::Known(fault) => Ok(fault),
                Started::Flagged(flag) => flag.wait(),
            });
        let fault = fault.map_err(|error| task.blame(bindings, error))?;
        self.check(task, bindings, fault)?;
        task.finish(bindings, Started::Known(fault));
        Ok(())
    }

    fn submitted<T>(&self, mut work: impl FnMut() -> Result<T>) -> Result<T> {
        let mut outcome = None;
        self.backend().submit(&mut || work().map(|done| outcome = Some(done)))?;
        outcome.ok_or_else(|| Error::Device("the backend's submit did not run its work".into()))
    }

    fn check(&self, task: &Task, bindings: &Bindings, fault: Option<Fault>) -> Result<()> {
        let (kernel, checking) = (&task.code.kernel, self.checking());
        let origin = |instr: usize| bindings.values[instr].value.origin();
        let (mut sources, scalars) = (Vec::new(), task.scalar_values(bindings));
        for read in &task.reads {
            let (bound, view) =
                (&bindings.values[read.buffer], bindings.values[read.via].value.view());
            sources.push(self.fetch(&bound.stored()?.read(), bound.value.dtype(), view.span())?);
        }
        let launch =
            task.arguments(bindings, sources.iter().map(Vec::as_slice), empty(), &scalars)?;

        let is_audited =
            checking != Checking::Nans && !matches!(kernel.family, Family::User { .. });
        let values =
            if is_audited { self.audit(task, bindings, &launch, fault)? } else { Vec::new() };
        // What follows a fault means nothing, and the fault is the better error.
        if checking.has_nans() && fault.is_none() && bindings.failures.is_empty() {
            passed_nans(task, &launch, &values, origin)?;
        }
        Ok(())
    }

    /// The values of the body's steps, if they agree with the reference's.
    fn audit(
        &self,
        task: &Task,
        bindings: &Bindings,
        launch: &Launch<[u8]>,
        fault: Option<Fault>,
    ) -> Result<Vec<Vec<Scalar>>> {
        let (kernel, device) = (&task.code.kernel, self.description().location);
        let (is_gpu, precision) = (self.is_gpu, self.backend().precision());
        let audit = Audit { kernel, launch, fault, is_gpu, precision };
        let (instr, problem) = match audit.run(|step| self.computed(task, bindings, step))? {
            Finding::Agrees(values) => return Ok(values),
            Finding::Differs(step, problem) => (task.steps[step], problem),
            Finding::FaultDiffers(problem) => (task.fallible.unwrap_or(task.lead), problem),
        };
        let text = format!("wrong in a {} kernel on {device}: {problem}", kernel.family.name());
        Err(bindings.values[instr].value.origin().blame(Error::Check(text)))
    }

    /// The backend's values for a step: from its output, or from a launch that stores just that.
    fn computed(&self, task: &Task, bindings: &Bindings, step: usize) -> Result<Vec<Scalar>> {
        let kernel = &task.code.kernel;
        let dtype = kernel.body[step].dtype;
        if let Some(output) = kernel.outputs.iter().position(|&stored| stored == step) {
            let write = &task.writes[output];
            let stored = bindings.values[write.buffer].stored()?;
            return self.elements(stored, dtype, &written_view(write, bindings)?);
        }
        let probe = self.compile(Kernel { outputs: vec![step], ..kernel.clone() })?;
        let sources =
            task.reads.iter().map(|read| Ok(bindings.values[read.buffer].stored()?.read()));
        let (sources, scalars) =
            (sources.collect::<Result<Vec<_>>>()?, task.scalar_values(bindings));
        let origin = bindings.values[task.steps[step]].value.origin();
        let (stored, count) = self.submitted(|| {
            let launch =
                task.arguments(bindings, sources.iter().map(|it| &**it), empty(), &scalars)?;
            let count = match launch.geometry {
                Geometry::Along(axis) if kernel.body[step].per_row => launch.count / axis.len,
                _ => launch.count,
            };
            Ok((self.start_into_new(&probe, launch, count, origin)?, count))
        })?;
        self.elements(&stored, dtype, &View::contiguous(&[count]))
    }

    /// Fails if `value`, which has been computed, has a NaN.
    #[cold]
    pub(super) fn check_result(&self, value: &Value) -> Result<()> {
        let base = value.base();
        let stored = match &*base.state() {
            State::Ready(stored, _) if base.dtype().is_float() => stored.clone(),
            _ => return Ok(()),
        };
        let elements = self.elements(&stored, base.dtype(), &value.view())?;
        expect_no_nan(elements.into_iter(), base.origin())
    }

    fn elements(&self, stored: &Storage, dtype: DType, view: &View) -> Result<Vec<Scalar>> {
        let bytes = self.fetch(&stored.read(), dtype, view.span())?;
        let mut elements = HostData::empty_vec(view.count())?;
        elements.extend(each_element(&Operand::new(&bytes[..], dtype, view.clone())));
        Ok(elements)
    }
}

/// Fails if one public op has passed a NaN to another. Within an op, a later step may yet mask it.
/// `values` has those of the body's steps, unless the kernel is a single op.
fn passed_nans(
    task: &Task,
    launch: &Launch<[u8]>,
    values: &[Vec<Scalar>],
    origin: impl Fn(usize) -> Origin,
) -> Result<()> {
    let (kernel, of_step) = (&task.code.kernel, |step: usize| origin(task.steps[step]));
    let check_input = |input: usize, reader: Origin| match origin(task.reads[input].buffer) {
        maker if maker == reader => Ok(()),
        maker => expect_no_nan(each_element(&launch.inputs[input]), maker),
    };
    for (index, step) in kernel.body.iter().enumerate() {
        let reader = of_step(index);
        if step.expr == Expr::Head {
            (0..kernel.family.head_inputs()).try_for_each(|input| check_input(input, reader))?;
        }
        for operand in step.expr.operands() {
            let operand = match kernel.body[operand].expr {
                Expr::Spread(per_row) => per_row,
                _ => operand,
            };
            match (kernel.body[operand].expr, values.get(operand)) {
                (Expr::Load(input), _) => check_input(input, reader)?,
                (_, Some(values)) if of_step(operand) != reader => {
                    expect_no_nan(values.iter().copied(), of_step(operand))?;
                }
                _ => {}
            }
        }
    }
    Ok(())
}

fn each_element(operand: &Operand<&[u8]>) -> impl Iterator<Item = Scalar> {
    let (Operand { buffer, dtype, .. }, view) = (operand, operand.view.coalesced());
    (0..view.count()).map(move |at| Scalar::read(buffer, *dtype, view.locate(at)))
}

fn expect_no_nan(mut elements: impl Iterator<Item = Scalar>, maker: Origin) -> Result<()> {
    match elements.any(Scalar::is_nan) {
        true => Err(maker.blame(Error::Check("gives the first NaN".into()))),
        false => Ok(()),
    }
}

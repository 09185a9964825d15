//! Turns one task of a plan into a launch, with the sizes and buffers of this evaluation.

use std::sync::atomic::Ordering::Relaxed;

use fuel_core::{
    Error, Origin, Result, Scalar, View,
    backend::Started,
    kernel::{Expr, Family, Geometry, Kernel, Launch, Operand, Step},
};
use smallvec::SmallVec;

use crate::{
    Runtime,
    counters::Storage,
    faults::{Doubts, Suspect},
    inspect::Calls,
    node::Op,
    plan::{Compiled, Layout, Task, Write, channels_last},
    program::{Bindings, Bound},
};

impl Runtime {
    pub(super) fn run_task(&self, task: &Task, bindings: &mut Bindings) -> Result<()> {
        let started = self.launch(task, bindings).map_err(|error| task.blame(bindings, error))?;
        task.finish(bindings, started);
        Ok(())
    }

    pub(super) fn launch(&self, task: &Task, bindings: &mut Bindings) -> Result<Started> {
        for write in &task.writes {
            // A `Cat` has a buffer from its first part on.
            let bound = &mut bindings.values[write.buffer];
            if bound.storage.is_none() {
                let (dtype, count) = (bound.value.dtype(), bound.value.shape().elem_count());
                bound.storage = Some(self.allocate(dtype, count)?.into());
            } else if std::mem::take(&mut bound.is_inherited)
                && let Op::Cat(filling) = bound.value.op()
                && filling.is_started.swap(true, Relaxed)
            {
                bound.storage = Some(self.duplicate(bound)?.into());
            }
        }
        loop {
            match self.try_launch(task, bindings)? {
                Ok(started) => return Ok(started),
                Err(busy) => {
                    let bound = &mut bindings.values[busy];
                    bound.storage = Some(self.duplicate(bound)?.into());
                }
            }
        }
    }

    /// Launches `task`, unless one of its outputs is being read, whose buffer it then names.
    fn try_launch(&self, task: &Task, bindings: &Bindings) -> Result<Result<Started, usize>> {
        let mut sources = SmallVec::<[_; 8]>::new();
        for read in &task.reads {
            sources.push(bindings.values[read.buffer].stored()?.read());
        }
        let mut targets = SmallVec::<[_; 2]>::new();
        for write in &task.writes {
            match bindings.values[write.buffer].stored()?.try_write() {
                Some(target) => targets.push(target),
                None => return Ok(Err(write.buffer)),
            }
        }
        let scalars = task.scalar_values(bindings);
        let sources = sources.iter().map(|source| &**source);
        let targets = targets.iter_mut().map(|target| &mut **target);
        let launch = task.arguments(bindings, sources, targets, &scalars)?;
        let sizes = task
            .writes
            .iter()
            .map(|write| bindings.values[write.buffer].value.shape().elem_count());
        let calls = || bindings.calls(task);
        self.start(&task.code, launch, sizes, calls).map(Ok)
    }

    /// `output_sizes` has the number of elements in each output's whole buffer. `calls` is for
    /// the profiler.
    fn start(
        &self,
        code: &Compiled,
        launch: Launch<'_>,
        output_sizes: impl Iterator<Item = usize>,
        calls: impl FnOnce() -> Calls,
    ) -> Result<Started> {
        let started = match &code.native {
            _ if self.watchers.any() => self.start_profiled(code, launch, output_sizes, calls())?,
            Some(kernel) => self.backend().start(kernel, launch)?,
            None => Started::Known(self.run_on_host(&code.kernel, launch, output_sizes)?),
        };
        self.meter.kernels.fetch_add(1, Relaxed);
        Ok(started)
    }

    #[cold]
    fn duplicate(&self, bound: &Bound) -> Result<Storage> {
        let (dtype, count) = (bound.value.dtype(), bound.value.shape().elem_count());
        let body = vec![Step::new(Expr::Load(0), dtype)];
        let code = self.compile(Kernel {
            family: Family::Map,
            inputs: vec![dtype],
            body,
            outputs: vec![0],
        })?;
        let from = bound.stored()?.read();
        let inputs = vec![Operand::new(&*from, dtype, View::contiguous(&[count]))];
        let (geometry, outputs) = (Geometry::Flat, Vec::new());
        let launch = Launch { count, geometry, inputs, outputs, scalars: &[] };
        self.start_into_new(&code, launch, count, bound.value.origin())
    }

    /// Starts `launch` with a new buffer of `count` elements as its one output.
    pub(super) fn start_into_new(
        &self,
        code: &Compiled,
        launch: Launch<'_>,
        count: usize,
        origin: Origin,
    ) -> Result<Storage> {
        let dtype = code.kernel.body[code.kernel.outputs[0]].dtype;
        let stored = self.allocate(dtype, count)?;
        let mut target = stored.try_write().ok_or_else(|| broken_plan("a new buffer"))?;
        let outputs = vec![Operand::new(&mut *target, dtype, View::contiguous(&[count]))];
        let launch = Launch { outputs, ..launch };
        self.start(code, launch, std::iter::once(count), || Calls::only(origin))?;
        drop(target);
        Ok(stored)
    }
}

impl Task {
    pub(super) fn blame(&self, bindings: &Bindings, error: Error) -> Error {
        bindings.values[self.lead].value.origin().blame(error)
    }

    /// Notes the kernel's fault, and frees what it was the last to read.
    #[inline]
    pub(super) fn finish(&self, bindings: &mut Bindings, started: Started) {
        let index = self.fallible.unwrap_or(self.lead);
        let suspect = Suspect::of(&bindings.values[index].value);
        match started {
            Started::Known(None) => {}
            Started::Known(Some(fault)) => bindings.failures.push((index, suspect.failure(fault))),
            Started::Flagged(flag) => bindings.doubts.push((index, Doubts::new(suspect, flag))),
        }
        self.frees.iter().for_each(|&buffer| bindings.values[buffer].storage = None);
    }

    #[inline]
    pub fn scalar_values(&self, bindings: &Bindings) -> SmallVec<[Scalar; 8]> {
        self.scalars.iter().map(|&slot| bindings.scalars[slot]).collect()
    }

    /// Its launch, on one of `sources` for each read and one of `targets` for each write.
    #[inline]
    pub fn arguments<'a, B: ?Sized>(
        &self,
        bindings: &Bindings,
        sources: impl Iterator<Item = &'a B>,
        targets: impl Iterator<Item = &'a mut B>,
        scalars: &'a [Scalar],
    ) -> Result<Launch<'a, B>> {
        let inputs = self.reads.iter().zip(sources).map(|(read, buffer)| {
            let bound = &bindings.values[read.buffer];
            let view = match read.is_channels_last {
                true => channels_last::view(bound.value.shape()),
                false => bindings.values[read.via].value.view(),
            };
            Operand { buffer, dtype: bound.value.dtype(), view, persistent: bound.held }
        });
        let mut outputs = Vec::with_capacity(self.writes.len());
        for (write, target) in self.writes.iter().zip(targets) {
            let dtype = bindings.values[write.buffer].value.dtype();
            let view = written_view(write, bindings)?;
            outputs.push(Operand::new(target, dtype, view));
        }
        let (count, geometry) = extent(self, bindings);
        Ok(Launch { count, geometry, inputs: inputs.collect(), outputs, scalars })
    }
}

impl Bound {
    pub(super) fn stored(&self) -> Result<&Storage> {
        self.storage.as_deref().ok_or_else(|| broken_plan("a buffer"))
    }
}

pub(super) fn written_view(write: &Write, bindings: &Bindings) -> Result<View> {
    let value = |index: usize| &bindings.values[index].value;
    let view = match write.layout {
        Layout::RowMajor => Some(value(write.buffer).shape().into()),
        Layout::ChannelsLast => Some(channels_last::view(value(write.buffer).shape())),
        Layout::Permuted(view) => value(view).view().inverse(),
        Layout::Placed(place) => match value(place).op() {
            Op::Place(view) => Some(view.clone()),
            _ => None,
        },
    };
    view.ok_or_else(|| broken_plan("a layout"))
}

fn extent(task: &Task, bindings: &Bindings) -> (usize, Geometry) {
    let lead = &bindings.values[task.lead].value;
    let count = lead.shape().elem_count();
    match (task.axis.map(|id| bindings.axes[id.0 as usize]), lead.op()) {
        (Some(axis), _) if task.lead_per_row => (count * axis.len, Geometry::Along(axis)),
        (Some(axis), _) => (count, Geometry::Along(axis)),
        (None, Op::Head(_, geometry)) => (count, geometry.clone()),
        (None, _) => (count, Geometry::Flat),
    }
}

#[cold]
fn broken_plan(missing: &str) -> Error {
    Error::Msg(format!("the plan lacks {missing}, which is a bug in Fuel"))
}

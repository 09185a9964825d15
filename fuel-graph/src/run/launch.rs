//! Turns one task of a plan into a launch, with the sizes and buffers of this evaluation.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use fuel_core::{
    Error, Result, Scalar, View,
    backend::Started,
    kernel::{Geometry, Launch, Operand},
};
use smallvec::SmallVec;

use crate::{
    Runtime,
    counters::Storage,
    faults::{Doubts, Suspect},
    node::Op,
    plan::{Layout, Task, Write},
    program::Bindings,
};

impl Runtime {
    pub(super) fn run_task(&self, task: &Task, bindings: &mut Bindings) -> Result<()> {
        let started = self
            .launch(task, bindings)
            .map_err(|error| bindings.values[task.lead].value.origin().blame(error))?;
        let index = task.fallible.unwrap_or(task.lead);
        let suspect = Suspect::of(&bindings.values[index].value);
        match started {
            Started::Known(None) => {}
            Started::Known(Some(fault)) => bindings.failures.push((index, suspect.failure(fault))),
            Started::Flagged(flag) => bindings.doubts.push((index, Doubts::new(suspect, flag))),
        }
        task.frees.iter().for_each(|&buffer| bindings.values[buffer].storage = None);
        Ok(())
    }

    fn launch(&self, task: &Task, bindings: &mut Bindings) -> Result<Started> {
        let mut targets = SmallVec::<[Storage; 2]>::new();
        for write in &task.writes {
            let bound = &mut bindings.values[write.buffer];
            // A `Cat` has a buffer from its first part on.
            targets.push(match bound.storage.take().and_then(Arc::into_inner) {
                Some(storage) => storage,
                None => self.allocate(bound.value.dtype(), bound.value.shape().elem_count())?,
            });
        }
        let mut inputs = Vec::with_capacity(task.reads.len());
        for read in &task.reads {
            let bound = &bindings.values[read.buffer];
            let storage = bound.storage.as_deref().ok_or_else(|| broken_plan("an input"))?;
            let (dtype, view) = (bound.value.dtype(), bindings.values[read.via].value.view());
            inputs.push(Operand { buffer: &storage.buffer, dtype, view, persistent: bound.held });
        }
        let mut outputs = Vec::with_capacity(task.writes.len());
        for (write, target) in task.writes.iter().zip(&mut targets) {
            let dtype = bindings.values[write.buffer].value.dtype();
            let view = written_view(write, bindings).ok_or_else(|| broken_plan("a layout"))?;
            outputs.push(Operand::new(&mut target.buffer, dtype, view));
        }
        let scalars: SmallVec<[Scalar; 8]> =
            task.scalars.iter().map(|&slot| bindings.scalars[slot]).collect();
        let (count, geometry) = extent(task, bindings);
        let launch = Launch { count, geometry, inputs, outputs, scalars: &scalars };

        let started = match &task.code.native {
            Some(kernel) => self.backend().start(kernel, launch)?,
            None => {
                let sizes = task.writes.iter().map(|write| &bindings.values[write.buffer].value);
                let sizes = sizes.map(|value| value.shape().elem_count());
                Started::Known(self.run_on_host(&task.code.kernel, launch, sizes)?)
            }
        };
        self.meter.kernels.fetch_add(1, Relaxed);
        for (write, target) in task.writes.iter().zip(targets) {
            bindings.values[write.buffer].storage = Some(Arc::new(target));
        }
        Ok(started)
    }
}

fn written_view(write: &Write, bindings: &Bindings) -> Option<View> {
    let value = |index: usize| &bindings.values[index].value;
    match write.layout {
        Layout::RowMajor => Some(value(write.buffer).shape().into()),
        Layout::Permuted(view) => value(view).view().inverse(),
        Layout::Placed(place) => match value(place).op() {
            Op::Place(view) => Some(view.clone()),
            _ => None,
        },
    }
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

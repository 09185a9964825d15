//! From a launch to commands: cuBLASLt's product if it takes one, and generated kernels.

use std::sync::Arc;

use fuel_core::{
    Result, View,
    backend::{CompiledKernel, DynBackendDevice, Precision, Started},
    kernel::{Geometry, Kernel, Launch, Operand},
};
use fuel_gpu::Temporary;
use smallvec::SmallVec;

use super::{CudaBackend, Prepared};
use crate::{
    api::module::Arguments,
    matmul::Taken,
    queue::{Command, Memory},
};

impl CudaBackend {
    pub(super) fn push(&self, kernel: &CompiledKernel, launch: Launch<'_>) -> Result<Started> {
        let prepared = kernel.get::<Prepared>()?;
        let launch = launch.try_map(
            |buffer| self.own(buffer),
            |buffer| self.own(buffer).map(drop).and_then(|()| buffer.get_mut::<Memory>()),
        )?;
        launch.validate(&prepared.kernel, Memory::len)?;
        let allows_tf32 = self.precision() == Precision::Tf32;
        let taken = match &prepared.splits[..] {
            [] => None,
            splits => self.blas.take(&self.queue, splits, &launch, allows_tf32)?,
        };
        match taken {
            None => self.push_generated(prepared, &prepared.kernel, &launch),
            Some(Taken::Whole) => Ok(Started::Known(None)),
            Some(Taken::Head(split, result)) => {
                let mut rest = Launch { geometry: Geometry::Flat, ..launch };
                let view = View::contiguous(&[rest.count]);
                rest.inputs[..2].fill(Operand::new(&result, split.dtype, view));
                self.push_generated(prepared, &split.rest, &rest)
            }
        }
    }

    fn push_generated(
        &self,
        prepared: &Prepared,
        kernel: &Arc<Kernel>,
        launch: &Launch<'_, Memory>,
    ) -> Result<Started> {
        let plan = prepared.plan(kernel, launch, self.target, &self.queue.compiler)?;
        let sizes = plan.temporaries.iter().map(Temporary::bytes);
        let temporaries =
            sizes.map(|bytes| self.queue.allocate(bytes)).collect::<Result<Vec<_>>>()?;
        let can_fault = plan.runs.iter().any(|run| run.can_fault);
        let flag = can_fault.then(|| self.flags.take(self.queue.completion()?)).transpose()?;

        let (mut commands, mut used) = (SmallVec::<[_; 1]>::new(), SmallVec::<[&Memory; 8]>::new());
        for run in &plan.runs {
            let buffers = run.buffers.iter().map(|slot| slot.find(launch, &temporaries));
            used.extend(buffers.clone());
            let flag = flag.as_ref().filter(|_| run.can_fault);
            let pointers =
                buffers.map(|memory| memory.address()).chain(flag.map(|it| it.address()));
            let arguments = Arguments {
                grid: [run.groups, 1, 1],
                threads: run.threads,
                pointers: pointers.collect(),
                words: run.words.clone(),
            };
            commands.push(Command::Kernel(run.entry.clone(), arguments));
        }
        self.queue.push(commands, used)?;
        Ok(flag.map_or(Started::Known(None), |flag| Started::Flagged(Arc::new(flag))))
    }
}

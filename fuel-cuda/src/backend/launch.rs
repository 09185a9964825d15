//! From a launch to commands: cuBLASLt's product if it takes one, and generated kernels.

use std::{
    iter,
    sync::{Arc, Mutex},
};

use fuel_core::{
    Result, View,
    backend::{CompiledKernel, DynBackendDevice, Precision, Started},
    kernel::{Geometry, Kernel, Launch, Operand},
};
use fuel_gpu::{Temporary, Variant};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::CudaBackend;
use crate::{
    api::module::Arguments,
    compile::Entry,
    dialect, lock,
    matmul::{Split, Taken},
    queue::{Command, Memory},
    source,
};

/// What [`DynBackendDevice::compile`] gives. Programs depend on layouts, so they wait for a launch.
pub(super) struct Prepared {
    pub kernel: Arc<Kernel>,
    pub splits: Vec<Split>,
    programs: Mutex<FxHashMap<Variant, Arc<Entry>>>,
}

impl Prepared {
    pub fn new(kernel: &Kernel) -> Self {
        let (splits, kernel) = (Split::all(kernel), Arc::new(kernel.clone()));
        Self { kernel, splits, programs: Mutex::default() }
    }
}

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
        let plan = source::plan(kernel, launch, self.target)?;
        let sizes = plan.temporaries.iter().map(Temporary::bytes);
        let temporaries =
            sizes.map(|bytes| self.queue.allocate(bytes)).collect::<Result<Vec<_>>>()?;
        let can_fault = plan.dispatches.iter().any(|dispatch| dispatch.variant.can_fault());
        let flag = can_fault.then(|| self.flags.take(self.queue.completion()?)).transpose()?;

        let (mut commands, mut used) = (SmallVec::<[_; 1]>::new(), SmallVec::<[&Memory; 8]>::new());
        for dispatch in plan.dispatches {
            let buffers = dispatch.buffers.iter().map(|slot| slot.find(launch, &temporaries));
            used.extend(buffers.clone());
            let flag = flag.as_ref().filter(|_| dispatch.variant.can_fault());
            let pointers =
                buffers.map(|memory| memory.address()).chain(flag.map(|it| it.address()));
            let arguments = Arguments {
                grid: [dispatch.groups, 1, 1],
                threads: dispatch.variant.threads(),
                pointers: pointers.collect(),
                words: dispatch.words,
            };
            let (compiler, is_trusted) = (&self.queue.compiler, dispatch.variant.is_trusted());
            let entry = (lock(&prepared.programs).entry(dispatch.variant))
                .or_insert_with_key(|variant| compiler.entry(dialect::source(variant)))
                .clone();
            if !is_trusted {
                // Alone and now: its macros must reach no other kernel, and its errors name its op.
                compiler.load(iter::once(&*entry))?;
            }
            commands.push(Command::Kernel(entry, arguments));
        }
        self.queue.push(commands, used)?;
        Ok(flag.map_or(Started::Known(None), |flag| Started::Flagged(Arc::new(flag))))
    }
}

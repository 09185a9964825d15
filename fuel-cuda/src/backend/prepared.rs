//! A kernel with the programs and the plans that its launches have needed.

use std::{
    iter,
    sync::{Arc, Mutex},
};

use fuel_core::{
    Result, Scalar,
    kernel::{Geometry, Kernel, Launch},
};
use fuel_gpu::{Dispatch, Slot, Target, Temporary, Variant};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::{
    compile::{Compiler, Entry},
    dialect, lock,
    matmul::Split,
    source,
};

/// Enough for the shapes of one model's step. Lengths and scalars that change leave stale ones.
const MOST_PLANS: usize = 64;

/// What a backend's `compile` gives. Programs depend on layouts, so they wait for a launch.
pub(super) struct Prepared {
    pub kernel: Arc<Kernel>,
    pub splits: Vec<Split>,
    programs: Mutex<FxHashMap<Variant, Arc<Entry>>>,
    plans: Mutex<FxHashMap<PlanKey, Arc<Planned>>>,
}

/// All of a launch but its buffers.
#[derive(PartialEq, Eq, Hash)]
struct PlanKey(Geometry, SmallVec<[u64; 64]>);

impl PlanKey {
    fn of<B>(kernel: &Arc<Kernel>, launch: &Launch<'_, B>) -> Self {
        let mut numbers = SmallVec::new();
        numbers.extend([Arc::as_ptr(kernel).addr() as u64, launch.count as u64]);
        let inputs = launch.inputs.iter().map(|input| &input.view);
        for view in inputs.chain(launch.outputs.iter().map(|output| &output.view)) {
            for part in [&[view.offset(), view.rank()], view.dims(), view.strides()] {
                numbers.extend(part.iter().map(|&number| number as u64));
            }
        }
        numbers.extend(launch.scalars.iter().flat_map(|scalar| match *scalar {
            Scalar::Float(float) => [0, float.to_bits()],
            Scalar::Int(int) => [1, int.cast_unsigned()],
        }));
        Self(launch.geometry.clone(), numbers)
    }
}

/// A plan whose programs have been written.
pub(super) struct Planned {
    pub runs: Vec<Run>,
    pub temporaries: Vec<Temporary>,
}

/// A [`Dispatch`] with its program.
pub(super) struct Run {
    pub entry: Arc<Entry>,
    pub buffers: SmallVec<[Slot; 8]>,
    pub words: Arc<[u32]>,
    pub groups: u32,
    pub threads: u32,
    pub can_fault: bool,
}

impl Prepared {
    pub fn new(kernel: &Kernel) -> Self {
        let (splits, kernel) = (Split::all(kernel), Arc::new(kernel.clone()));
        Self { kernel, splits, programs: Mutex::default(), plans: Mutex::default() }
    }

    /// The plan for a valid launch of `kernel`, which is this one or the rest of one of its splits.
    pub fn plan<B>(
        &self,
        kernel: &Arc<Kernel>,
        launch: &Launch<'_, B>,
        target: Target,
        compiler: &Compiler,
    ) -> Result<Arc<Planned>> {
        let key = PlanKey::of(kernel, launch);
        if let Some(planned) = lock(&self.plans).get(&key) {
            return Ok(planned.clone());
        }
        let plan = source::plan(kernel, launch, target)?;
        let runs = plan.dispatches.into_iter().map(|dispatch| self.run(dispatch, compiler));
        let runs = runs.collect::<Result<_>>()?;
        let planned = Arc::new(Planned { runs, temporaries: plan.temporaries });
        let mut plans = lock(&self.plans);
        if plans.len() >= MOST_PLANS {
            plans.clear();
        }
        plans.insert(key, planned.clone());
        Ok(planned)
    }

    fn run(&self, dispatch: Dispatch, compiler: &Compiler) -> Result<Run> {
        let Dispatch { variant, buffers, words, groups } = dispatch;
        let (threads, can_fault) = (variant.threads(), variant.can_fault());
        let is_trusted = variant.is_trusted();
        let entry = (lock(&self.programs).entry(variant))
            .or_insert_with_key(|variant| compiler.entry(dialect::source(variant)))
            .clone();
        if !is_trusted {
            // Alone and now: its macros must reach no other kernel, and its errors name its op.
            compiler.load(iter::once(&*entry))?;
        }
        Ok(Run { entry, buffers, words: words.into(), groups, threads, can_fault })
    }
}

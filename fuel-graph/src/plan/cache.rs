//! A device's bounded caches of plans and compiled kernels. They own no tensors.
//!
//! No lock is held while planning or compiling: two threads that miss together both do the work.

use std::sync::{Arc, Mutex, atomic::Ordering::Relaxed};

use fuel_core::{Result, kernel::Kernel};
use hashlink::LruCache;
use rustc_hash::FxBuildHasher;

use super::{Compiled, Plan};
use crate::{Runtime, lock, program::Program};

const MAX_KERNELS: usize = 4096;
const MAX_PLANS: usize = 1024;

/// The most instructions in all cached programs together: some tens of megabytes of plans.
const MAX_INSTRUCTIONS: usize = 1 << 18;

pub(crate) struct Caches {
    plans: Mutex<LruCache<Program, Arc<Plan>, FxBuildHasher>>,
    kernels: Mutex<LruCache<Kernel, Arc<Compiled>, FxBuildHasher>>,
}

impl Default for Caches {
    fn default() -> Self {
        Self {
            plans: Mutex::new(LruCache::with_hasher(MAX_PLANS, FxBuildHasher)),
            kernels: Mutex::new(LruCache::with_hasher(MAX_KERNELS, FxBuildHasher)),
        }
    }
}

impl Runtime {
    pub(crate) fn plan(&self, program: &Program) -> Result<Arc<Plan>> {
        if let Some(plan) = lock(&self.caches.plans).get(program) {
            return Ok(plan.clone());
        }
        self.meter.plans.fetch_add(1, Relaxed);
        let plan = Arc::new(Plan::new(program, self, |kernel| self.compile(kernel))?);
        let mut plans = lock(&self.caches.plans);
        let mut total = plans.iter().map(|(cached, _)| cached.instrs.len()).sum::<usize>();
        while total + program.instrs.len() > MAX_INSTRUCTIONS
            && let Some((evicted, _)) = plans.remove_lru()
        {
            total -= evicted.instrs.len();
        }
        plans.insert(program.clone(), plan.clone());
        Ok(plan)
    }

    /// What [`compile`](Self::compile) would give, with the cache and the counters left as they are.
    pub(crate) fn compile_aside(&self, kernel: Kernel) -> Result<Arc<Compiled>> {
        if let Some(compiled) = lock(&self.caches.kernels).peek(&kernel) {
            return Ok(compiled.clone());
        }
        Ok(Arc::new(Compiled { native: self.backend().compile(&kernel)?, kernel }))
    }

    pub(crate) fn compile(&self, kernel: Kernel) -> Result<Arc<Compiled>> {
        if let Some(compiled) = lock(&self.caches.kernels).get(&kernel) {
            return Ok(compiled.clone());
        }
        self.meter.compiles.fetch_add(1, Relaxed);
        let native = self.backend().compile(&kernel)?;
        if native.is_none() {
            let device = self.description().location;
            tracing::info!(%device, family = kernel.family.name(), "the backend declined a kernel");
        }
        let compiled = Arc::new(Compiled { kernel: kernel.clone(), native });
        lock(&self.caches.kernels).insert(kernel, compiled.clone());
        Ok(compiled)
    }
}

//! Which generated programs a launch takes on a card.

use std::sync::Arc;

use fuel_core::{
    DType, Result,
    kernel::{Kernel, Launch},
};
use fuel_gpu::{Dispatch, Plan, Target, Variant};
use rustc_hash::FxHashSet;

use crate::dialect;

/// The most that a kernel's parameters may take, on every driver.
const PARAMETER_BYTES: usize = 4096;

/// What the generator may assume of a card. Turing's `mma.sync` takes `F16`, and Ampere's `BF16`.
pub(crate) fn target(compute_capability: (u32, u32), tensor_cores: bool) -> Target {
    let tensor_core_dtypes: &[DType] = match compute_capability {
        (8.., _) if tensor_cores => &[DType::F16, DType::BF16],
        (7, 5..) if tensor_cores => &[DType::F16],
        _ => &[],
    };
    Target { subgroup_width: 32, tensor_core_dtypes }
}

pub(crate) fn plan<B>(
    kernel: &Arc<Kernel>,
    launch: &Launch<'_, B>,
    target: Target,
) -> Result<Plan> {
    let fits = |dispatch: &Dispatch| {
        let pointers = dispatch.buffers.len() + usize::from(dispatch.variant.can_fault());
        pointers * size_of::<u64>() + size_of_val(&dispatch.words[..]) <= PARAMETER_BYTES
    };
    let plan = Plan::new(kernel, launch, target)?;
    if plan.dispatches.iter().all(fits) { Ok(plan) } else { Plan::unfused(kernel, launch, target) }
}

/// One generated program, for a [`Toolchain`](crate::Toolchain).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Source {
    /// The name of its algorithm, such as `rows`.
    pub algorithm: &'static str,
    /// Its CUDA C.
    pub text: String,
    /// False if it holds a user's code, which must not share a program with other kernels.
    pub is_trusted: bool,
}

/// Lists the programs that launches would take on a card, if cuBLASLt took none of them. It needs
/// neither the driver nor NVRTC.
pub struct Sources {
    target: Target,
    seen: FxHashSet<(Arc<Kernel>, Variant)>,
}

impl Sources {
    /// For a card of this major and minor compute capability.
    pub fn new(compute_capability: (u32, u32)) -> Self {
        Self { target: target(compute_capability, true), seen: FxHashSet::default() }
    }

    /// The programs of a valid launch that no earlier launch of this kernel had.
    pub fn add<B>(&mut self, kernel: &Arc<Kernel>, launch: &Launch<'_, B>) -> Result<Vec<Source>> {
        let variants =
            plan(kernel, launch, self.target)?.dispatches.into_iter().map(|it| it.variant);
        let new = variants.filter(|variant| self.seen.insert((kernel.clone(), variant.clone())));
        Ok(new
            .map(|it| Source {
                algorithm: it.name(),
                text: dialect::source(&it),
                is_trusted: it.is_trusted(),
            })
            .collect())
    }
}

//! From a kernel and its launch to dispatches.

use std::sync::Arc;

use fuel_core::{
    DType, Error, Result, Scalar, View,
    kernel::{Geometry, Kernel, Launch, Operand},
};
use smallvec::SmallVec;

use crate::{
    arguments::Arguments,
    kernels, unfuse,
    variant::{Algorithm, Variant},
};

/// Programs index with 32 bits, of which division by multiplying needs one: a launch and each of
/// its buffers have fewer elements than this.
const MAX_POSITIONS: usize = 1 << 31;

/// What the generator needs to know of a device.
#[derive(Clone, Copy, Debug)]
pub struct Target {
    /// The threads in a subgroup (a warp): a power of two, and 1 if that varies or there are none.
    pub subgroup_width: u32,
    /// The half types that it multiplies on [tensor cores](crate::TensorCores).
    pub tensor_core_dtypes: &'static [DType],
}

/// A buffer that a dispatch uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slot {
    /// This input of the launch.
    Input(usize),
    /// This output of the launch.
    Output(usize),
    /// This entry of [`Plan::temporaries`].
    Temporary(usize),
}

impl Slot {
    /// The buffer that it stands for, among those of `launch` and its plan's `temporaries`.
    pub fn find<'a, B>(self, launch: &'a Launch<'_, B>, temporaries: &'a [B]) -> &'a B {
        match self {
            Self::Input(at) => launch.inputs[at].buffer,
            Self::Output(at) => launch.outputs[at].buffer,
            Self::Temporary(at) => &temporaries[at],
        }
    }
}

/// A buffer that lives as long as its plan, and may start with any contents.
#[derive(Clone, Copy, Debug)]
pub struct Temporary {
    /// What it stores.
    pub dtype: DType,
    /// How many elements.
    pub count: usize,
}

impl Temporary {
    /// Its size.
    pub fn bytes(&self) -> usize {
        self.count * self.dtype.size_in_bytes()
    }
}

/// One run of one program.
#[derive(Debug)]
pub struct Dispatch {
    /// The program.
    pub variant: Variant,
    /// The buffer behind each of its [ports](Variant::ports), from the buffer's first byte.
    pub buffers: SmallVec<[Slot; 8]>,
    /// Its argument words.
    pub words: Vec<u32>,
    /// The number of workgroups.
    pub groups: u32,
}

/// All that a device must do for one launch.
#[derive(Debug, Default)]
pub struct Plan {
    /// To be run in order. They share one fault flag.
    pub dispatches: SmallVec<[Dispatch; 1]>,
    /// The buffers that they need besides the launch's.
    pub temporaries: Vec<Temporary>,
}

impl Plan {
    /// Plans a launch that has passed [`Launch::validate`].
    pub fn new<B>(kernel: &Arc<Kernel>, launch: &Launch<'_, B>, target: Target) -> Result<Self> {
        Planner::run(&Job::of(kernel, launch)?, target, kernels::plan)
    }

    /// The same work with a dispatch for each step, for a device that cannot bind all the operands
    /// at once.
    pub fn unfused<B>(
        kernel: &Arc<Kernel>,
        launch: &Launch<'_, B>,
        target: Target,
    ) -> Result<Self> {
        Planner::run(&Job::of(kernel, launch)?, target, unfuse::plan)
    }

    /// What `program` gives for each dispatch, under a comment that says how it is run.
    pub fn source(&self, program: impl Fn(&Dispatch) -> String) -> String {
        let headed = |dispatch @ Dispatch { variant, groups, .. }: &Dispatch| {
            let (name, threads) = (variant.name(), variant.threads());
            format!("// {name}: {groups} x {threads} threads\n{}", program(dispatch))
        };
        self.dispatches.iter().map(headed).collect::<Vec<_>>().join("\n")
    }
}

/// A view of a buffer.
#[derive(Clone)]
pub(crate) struct Array {
    pub slot: Slot,
    pub dtype: DType,
    pub view: View,
}

impl Array {
    fn of<B>(slot: Slot, operand: &Operand<B>) -> Result<Self> {
        within_limit(operand.view.span().max(operand.view.count()))?;
        Ok(Self { slot, dtype: operand.dtype, view: operand.view.clone() })
    }

    pub fn with_view(&self, view: View) -> Self {
        Self { view, ..*self }
    }
}

/// A launch, with slots for buffers.
pub(crate) struct Job<'a> {
    pub kernel: Arc<Kernel>,
    pub count: usize,
    pub geometry: &'a Geometry,
    pub inputs: Vec<Array>,
    pub outputs: Vec<Array>,
    pub scalars: &'a [Scalar],
}

impl<'a> Job<'a> {
    fn of<B>(kernel: &Arc<Kernel>, launch: &'a Launch<'_, B>) -> Result<Self> {
        within_limit(launch.count)?;
        let inputs = launch.inputs.iter().enumerate();
        let outputs = launch.outputs.iter().enumerate();
        Ok(Self {
            kernel: kernel.clone(),
            count: launch.count,
            geometry: &launch.geometry,
            inputs: inputs.map(|(at, it)| Array::of(Slot::Input(at), it)).collect::<Result<_>>()?,
            outputs: (outputs.map(|(at, it)| Array::of(Slot::Output(at), it)))
                .collect::<Result<_>>()?,
            scalars: launch.scalars,
        })
    }
}

pub(crate) fn within_limit(count: usize) -> Result<()> {
    if count >= MAX_POSITIONS {
        return Err(Error::Device(format!(
            "{count} elements are past the limit of a GPU kernel, which indexes fewer than \
             {MAX_POSITIONS}"
        )));
    }
    Ok(())
}

/// A plan in the making.
pub(crate) struct Planner {
    plan: Plan,
    pub target: Target,
    /// Whether a head must write one buffer only.
    pub spares_bindings: bool,
}

impl Planner {
    fn run(
        job: &Job<'_>,
        target: Target,
        method: fn(&mut Self, &Job<'_>) -> Result<()>,
    ) -> Result<Plan> {
        let mut planner = Self { plan: Plan::default(), target, spares_bindings: false };
        method(&mut planner, job)?;
        Ok(planner.plan)
    }

    /// The dtype of `factors`, if they have one and tensor cores take it.
    pub fn tensor_core_dtype(&self, factors: &[Array]) -> Option<DType> {
        let all_are = |dtype: &DType| factors.iter().all(|factor| factor.dtype == *dtype);
        self.target.tensor_core_dtypes.iter().copied().find(all_are)
    }

    pub fn temporary(&mut self, dtype: DType, count: usize) -> Array {
        let slot = Slot::Temporary(self.plan.temporaries.len());
        self.plan.temporaries.push(Temporary { dtype, count });
        Array { slot, dtype, view: View::contiguous(&[count]) }
    }

    pub fn dispatch(
        &mut self,
        algorithm: impl Into<Algorithm>,
        mut arguments: Arguments,
        groups: usize,
    ) {
        let groups = groups as u32;
        let words = arguments.take_words(groups);
        let Arguments { ports, buffers, can_fault, .. } = arguments;
        let variant = Variant { algorithm: algorithm.into(), ports, words: words.len(), can_fault };
        self.plan.dispatches.push(Dispatch { variant, buffers, words, groups });
    }
}

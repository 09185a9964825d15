//! A checked launch, in the form that kernels use.

use std::sync::OnceLock;

use fuel_core::{
    Error, Fault, Result, Scalar, View,
    kernel::{Expr, Family, Geometry, Kernel, Launch, Operand},
};
use pulp::Arch;

use super::{
    array::Array,
    buffer::CpuBuffer,
    windows::{dims_to_turn, turned},
};

/// An input as the launch gave it, which is how a head reads it.
pub(super) type Source<'a> = Operand<&'a CpuBuffer>;

/// What all of a kernel's threads share.
pub(super) struct Context<'a> {
    pub arch: Arch,
    pub count: usize,
    pub geometry: Geometry,
    /// Whether the body's positions are `[images, rows, columns, channels]`, and not a window's own.
    pub is_channels_last: bool,
    pub sources: Vec<Source<'a>>,
    /// The same inputs, as the body reads them. A head of windows must read the sources.
    pub inputs: Vec<Array>,
    pub outputs: Vec<Array>,
    pub scalars: &'a [Scalar],
    fault: OnceLock<Fault>,
}

impl<'a> Context<'a> {
    /// Checks `launch` against `kernel`, after which no position of it is out of bounds.
    pub fn new(arch: Arch, kernel: &Kernel, launch: Launch<'a>) -> Result<Self> {
        let launch =
            launch.try_map(|buffer| buffer.get::<CpuBuffer>(), |buffer| buffer.get_mut())?;
        launch.validate(kernel, |buffer| buffer.bytes().len())?;
        let turned_dims = dims_to_turn(kernel, &launch);
        let Launch { count, geometry, inputs: sources, outputs, scalars } = launch;
        if sources.iter().any(|input| input.buffer.dtype != input.dtype)
            || outputs.iter().any(|output| output.buffer.dtype != output.dtype)
        {
            return Err(Error::Argument("an operand's dtype is not its buffer's".into()));
        }
        // A convolution may have its filters packed, and aligns them itself if it must.
        let has_own_filters = matches!(kernel.family, Family::Conv { .. })
            && kernel.body.iter().all(|step| step.expr != Expr::Load(1));
        for (_, input) in sources.iter().enumerate().filter(|it| !(has_own_filters && it.0 == 1)) {
            input.buffer.align()?;
        }
        let array = |memory, dtype, view: &View| {
            let own = turned_dims.and_then(|dims| turned(view, dims));
            Array::new(memory, dtype, own.as_ref().unwrap_or(view))
        };
        let inputs = sources
            .iter()
            .map(|input| array(input.buffer.bytes().as_ptr(), input.dtype, &input.view));
        let outputs = outputs.into_iter().map(|output| {
            Ok(array(output.buffer.bytes_mut()?.as_mut_ptr(), output.dtype, &output.view))
        });
        let (inputs, outputs) = (inputs.collect(), outputs.collect::<Result<_>>()?);
        Ok(Self {
            arch,
            count,
            geometry,
            is_channels_last: turned_dims.is_some(),
            sources,
            inputs,
            outputs,
            scalars,
            fault: OnceLock::new(),
        })
    }

    /// The length of a rows kernel's rows.
    pub fn row_len(&self) -> usize {
        match self.geometry {
            Geometry::Along(axis) => axis.len,
            _ => 1,
        }
    }

    #[cold]
    pub fn raise(&self, fault: Fault) {
        self.fault.get_or_init(|| fault);
    }

    pub fn into_fault(self) -> Option<Fault> {
        self.fault.into_inner()
    }
}

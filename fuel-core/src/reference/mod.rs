//! The reference interpreter: what each kernel means, in plain scalar code.
//!
//! It computes floats in `f64` and rounds each step once, so it is at least as accurate as any
//! backend. It is the oracle for their tests, and runs the kernels that they decline.

mod device;
mod indexing;
pub(crate) mod products;
mod scalar_ops;
mod steps;
mod windows;

pub use device::{ReferenceBackend, read_range};
pub use scalar_ops::{binary, compare, random, reduce, unary};
pub(crate) use steps::Steps;

use crate::{
    Error, Fault, Result, Scalar,
    backend::HostData,
    kernel::{Family, Geometry, Kernel, Launch, Operand},
};

/// Runs `kernel` on host memory, and returns the first fault that it met.
pub fn run(kernel: &Kernel, mut launch: Launch<'_, [u8]>) -> Result<Option<Fault>> {
    kernel.validate()?;
    launch.validate(kernel, <[u8]>::len)?;
    if let Family::User { code, .. } = &kernel.family {
        return code.run(launch).map(|()| None);
    }
    let mut fault = None;
    let head = head(kernel, &launch, &mut fault)?;
    let values = Steps { count: launch.count, head: &head, launch: &launch }
        .all(&kernel.body, &mut fault)?;
    for (output, &step) in launch.outputs.iter_mut().zip(&kernel.outputs) {
        for (position, value) in values[step].iter().enumerate() {
            value.write(output.buffer, output.dtype, output.view.locate(position));
        }
    }
    Ok(fault)
}

/// The head's value at each position, not yet rounded.
pub(crate) fn head(
    kernel: &Kernel,
    launch: &Launch<[u8]>,
    fault: &mut Option<Fault>,
) -> Result<Vec<Scalar>> {
    let inputs = &launch.inputs;
    match (&kernel.family, &launch.geometry) {
        (Family::Map | Family::Rows, _) => Ok(Vec::new()),
        (Family::Matmul, _) => products::matmul(launch),
        (Family::Attention { score }, _) => products::attention(score, launch, fault),
        (&Family::Conv { transposed }, Geometry::Window(window)) => {
            windows::conv(&inputs[0], &inputs[1], window, transposed, launch.count)
        }
        (&Family::Pool(op), Geometry::Window(window)) => {
            windows::pool(op, &inputs[0], window, launch.count)
        }
        (Family::Gather, &Geometry::Indexed(axis)) => indexing::gather(inputs, axis, fault),
        (&Family::Scatter(op), &Geometry::Indexed(axis)) => {
            indexing::scatter(op, inputs, axis, fault)
        }
        (&Family::Scan(op), &Geometry::Along(axis)) => indexing::scan(op, &inputs[0], axis),
        (&Family::Sort { descending }, &Geometry::Along(axis)) => {
            indexing::sort(&inputs[0], axis, descending)
        }
        _ => Err(mismatch()),
    }
}

type Input<'a> = Operand<&'a [u8]>;

impl Input<'_> {
    fn at(&self, position: usize) -> Scalar {
        Scalar::read(self.buffer, self.dtype, self.view.locate(position))
    }

    pub(crate) fn values(&self) -> Result<Vec<Scalar>> {
        tabulate(self.view.count(), |position| self.at(position))
    }
}

/// `value` at each of `count` positions.
pub(crate) fn tabulate(count: usize, value: impl FnMut(usize) -> Scalar) -> Result<Vec<Scalar>> {
    let mut values = HostData::empty_vec(count)?;
    values.extend((0..count).map(value));
    Ok(values)
}

fn mismatch() -> Error {
    Error::Argument("the launch's sizes do not fit the kernel".into())
}

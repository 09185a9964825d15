//! One launch of a case: its operands laid out among filler, and its results read back.

use super::{Layout, case::Case, data::Array};
use crate::{
    DType, Fault, Result, Scalar, View,
    backend::{Buffer, CompiledKernel, DynBackendDevice, HostData, Started},
    bail,
    kernel::{Launch, Operand},
};

/// Elements after a view's last, so that a store past a tail has somewhere to show.
const MARGIN: usize = 19;

/// What one launch gave: each output's elements in order.
pub(super) struct Results {
    pub outputs: Vec<Vec<Scalar>>,
    pub fault: Option<Fault>,
}

pub(super) fn place(
    backend: &dyn DynBackendDevice,
    inputs: &[Array],
    layout: Layout,
    turn: usize,
) -> Result<Vec<Operand<Buffer>>> {
    let place = |(turn, input): (usize, &Array)| {
        let view = layout.input_view(&input.stored, turn);
        let buffer = upload(backend, input.dtype, &input.values, &view, margin(&view))?;
        Ok(Operand::new(buffer, input.dtype, view.broadcast_to(&input.dims)?))
    };
    (turn..).zip(inputs).map(place).collect()
}

/// A buffer with `values` at `view`, and filler in its gaps and for `margin` elements after it.
pub(super) fn upload(
    backend: &dyn DynBackendDevice,
    dtype: DType,
    values: &[Scalar],
    view: &View,
    margin: usize,
) -> Result<Buffer> {
    let mut bytes = filler(dtype).repeat(view.span() + margin);
    let view = view.coalesced();
    for (position, value) in values.iter().enumerate() {
        value.write(&mut bytes, dtype, view.locate(position));
    }
    backend.upload(dtype, HostData::new(bytes))
}

/// A view that is a whole buffer stays one, since backends treat that specially.
fn margin(view: &View) -> usize {
    if view.is_contiguous() && view.offset() == 0 { 0 } else { MARGIN }
}

/// One element that spoils whatever reads it: a NaN, or an integer too large to be an index.
fn filler(dtype: DType) -> Vec<u8> {
    let mut bytes = vec![0; dtype.size_in_bytes()];
    let value = if dtype.is_float() { Scalar::Float(f64::NAN) } else { Scalar::Int(i64::MAX / 3) };
    value.write(&mut bytes, dtype, 0);
    bytes
}

pub(super) fn launch(
    backend: &dyn DynBackendDevice,
    kernel: &CompiledKernel,
    case: &Case,
    inputs: &[Operand<Buffer>],
    layout: Layout,
    turn: usize,
) -> Result<Results> {
    let (mut outputs, mut started) = (Vec::new(), None);
    backend.submit(&mut || {
        for (output, dtype) in case.kernel.output_dtypes().enumerate() {
            let view = layout.output_view(&case.output_dims(output), turn + inputs.len() + output);
            let buffer = match margin(&view) {
                0 => backend.allocate(dtype, view.count())?,
                margin => upload(backend, dtype, &[], &view, margin)?,
            };
            outputs.push(Operand::new(buffer, dtype, view));
        }
        let inputs = inputs.iter().map(|input| Operand {
            persistent: input.persistent,
            ..Operand::new(&input.buffer, input.dtype, input.view.clone())
        });
        let outputs = outputs
            .iter_mut()
            .map(|output| Operand::new(&mut output.buffer, output.dtype, output.view.clone()));
        let launch = Launch {
            count: case.count(),
            geometry: case.geometry.clone(),
            inputs: inputs.collect(),
            outputs: outputs.collect(),
            scalars: &case.scalars,
        };
        started = Some(backend.start(kernel, launch)?);
        Ok(())
    })?;
    let fault = match started {
        Some(Started::Known(fault)) => fault,
        Some(Started::Flagged(flag)) => flag.wait()?,
        None => bail!("submit did not run its work"),
    };
    let outputs = outputs.iter().enumerate().map(|(index, output)| read(backend, index, output));
    Ok(Results { outputs: outputs.collect::<Result<_>>()?, fault })
}

/// The elements of output `index`, or an error if the rest of its buffer has changed.
fn read(
    backend: &dyn DynBackendDevice,
    index: usize,
    output: &Operand<Buffer>,
) -> Result<Vec<Scalar>> {
    let (dtype, view, filler) = (output.dtype, output.view.coalesced(), filler(output.dtype));
    let mut bytes = vec![0; (view.span() + margin(&view)) * filler.len()];
    backend.download(&output.buffer, 0, &mut bytes)?;
    let take = |position: usize| {
        let at = view.locate(position);
        let value = Scalar::read(&bytes, dtype, at);
        bytes[at * filler.len()..][..filler.len()].copy_from_slice(&filler);
        value
    };
    let values = (0..view.count()).map(take).collect();
    if let Some(at) = bytes.chunks(filler.len()).position(|element| element != filler) {
        bail!("element {at} of output {index}'s buffer is outside {view:?}, and was written");
    }
    Ok(values)
}

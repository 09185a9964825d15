//! Gradient rules that a program supplies.

use std::sync::Arc;

use fuel_graph::DrawTape;

use super::{backward::Pass, recording, snapshot::Snapshot};
use crate::{Error, Result, Tensor, lazy::Call};

/// `output`, with `rule` in place of the gradient that it would have.
///
/// The rule gets `inputs`, the output and the output's gradient. It returns a gradient for each
/// input, with that input's shape, dtype and device. `None` says that an input has no gradient,
/// which is an error if one is needed.
///
/// ```
/// # use fuel_tensor::{Device, Var, backprop::with_gradient};
/// // Rounds going forward, and lets the gradient straight through.
/// let x = Var::new(&[0.4f32, 1.7], &Device::cpu())?;
/// let rounded = with_gradient(&x.round()?, &[&x], |_, _, gradient| Ok(vec![Some(gradient.clone())]))?;
/// assert_eq!(rounded.sqr()?.backward()?.get(&x).unwrap().to_vec1::<f32>()?, [0., 4.]);
/// # Ok::<(), fuel_tensor::Error>(())
/// ```
#[track_caller]
pub fn with_gradient(
    output: &Tensor,
    inputs: &[&Tensor],
    rule: impl Fn(&[Tensor], &Tensor, &Tensor) -> Result<Vec<Option<Tensor>>> + Send + Sync + 'static,
) -> Result<Tensor> {
    Call::to("with_gradient").with_rule(output, inputs, rule)
}

impl Call {
    pub(crate) fn with_rule(
        self,
        output: &Tensor,
        inputs: &[&Tensor],
        rule: impl Fn(&[Tensor], &Tensor, &Tensor) -> Result<Vec<Option<Tensor>>>
        + Send
        + Sync
        + 'static,
    ) -> Result<Tensor> {
        if !inputs.iter().any(|input| input.is_tracked()) {
            return Ok(output.detach());
        }
        let mut output = output.detach();
        // Saved tensors are told from the output by their nodes.
        if inputs.iter().any(|input| input.value().address() == output.node.address()) {
            output = self.copy(&output)?;
        }
        let joint = move |gradient: &Tensor, saved: &[Tensor], pass: &mut Pass| {
            let (output, inputs) = (&saved[0], &saved[1..]);
            let gradients = rule(inputs, output, gradient)?;
            if gradients.len() != inputs.len() {
                let (given, needed) = (gradients.len(), inputs.len());
                let problem = format!("the rule gave {given} gradients for {needed} inputs");
                return self.refuse(Error::Argument(problem));
            }
            for (at, (input, gradient)) in inputs.iter().zip(gradients).enumerate() {
                match gradient {
                    _ if !input.track_op() => {}
                    Some(gradient) => {
                        self.expect_alike(input, &gradient)?;
                        pass.pass_to(input, &gradient)?;
                    }
                    None => {
                        let problem =
                            format!("input {at} has no gradient: detach it, or give a rule");
                        return self.refuse(Error::Argument(problem));
                    }
                }
            }
            Ok(())
        };
        Ok(self.derive(&output).jointly(&[&[&output], inputs].concat(), Arc::new(joint)).finish())
    }
}

/// `block(inputs)`, which keeps none of its activations: the backward pass runs it again, with the
/// same random draws. Weights that it captures get their gradients too.
///
/// The backward pass computes what it has so far on reaching a checkpoint, so that only one
/// block's activations are alive at a time. The second run finds each `Var` as the first did, and
/// sets none.
///
/// ```
/// # use fuel_tensor::{Device, Var, backprop::checkpoint};
/// let (x, weight) = (Var::new(3f32, &Device::cpu())?, Var::new(2f32, &Device::cpu())?);
/// let captured = weight.clone();
/// let y = checkpoint(&[&x], move |inputs| inputs[0].mul(&captured)?.sqr())?;
/// assert_eq!(y.backward()?.get(&weight).unwrap().to_scalar::<f32>()?, 36.);
/// # Ok::<(), fuel_tensor::Error>(())
/// ```
#[track_caller]
pub fn checkpoint(
    inputs: &[&Tensor],
    block: impl Fn(&[Tensor]) -> Result<Tensor> + Send + Sync + 'static,
) -> Result<Tensor> {
    let call = Call::to("checkpoint");
    let arguments: Vec<_> = inputs.iter().map(|input| input.unchanged()).collect();
    let ((output, draws), vars) = Snapshot::record(|| DrawTape::record(|| block(&arguments)));
    let output = output?;
    let is_input = |input: &Tensor| input.node.address() == output.node.address();
    if !output.is_tracked() || arguments.iter().any(is_input) {
        return Ok(output);
    }
    let joint = move |gradient: &Tensor, inputs: &[Tensor], pass: &mut Pass| {
        pass.catch_up(gradient)?;
        let again = recording(true, || vars.replay(|| draws.replay(|| block(inputs))))?;
        call.expect_alike(&again, gradient)?;
        pass.pass_to(&again, gradient)
    };
    Ok(call.derive(&output).jointly(inputs, Arc::new(joint)).finish())
}

//! Normalisation over groups of channels.

use super::{VarBuilder, init};
use crate::{Error, Module, Result, Tensor, lazy::Call, shape::element_count};

/// Normalises each group of channels in each sample of `[batch, channels, …]`, and then scales and
/// shifts each channel. It is rounded once. With a group for each channel it is instance norm.
#[derive(Clone, Debug)]
pub struct GroupNorm {
    weight: Tensor,
    bias: Tensor,
    channels: usize,
    groups: usize,
    eps: f64,
}

impl GroupNorm {
    /// The norm with this weight and bias, each of length `num_channels`.
    #[track_caller]
    pub fn new(
        weight: Tensor,
        bias: Tensor,
        num_channels: usize,
        num_groups: usize,
        eps: f64,
    ) -> Result<Self> {
        if num_groups == 0 || !num_channels.is_multiple_of(num_groups) {
            let problem = format!("{num_channels} channels do not split into {num_groups} groups");
            return Call::to("group_norm").refuse(Error::Argument(problem));
        }
        Ok(Self { weight, bias, channels: num_channels, groups: num_groups, eps })
    }
}

impl Module for GroupNorm {
    #[track_caller]
    fn forward(&self, xs: &Tensor) -> Result<Tensor> {
        let call = Call::to("group_norm");
        call.expect_channels(xs, self.channels)?;
        call.widened_float(xs, |x| {
            let per_group = element_count(&x.dims()[1..]) / self.groups;
            let groups = call.reshape(x, (x.dims()[0], self.groups, per_group))?;
            let normal = call.normalize(&groups, &[2], true, self.eps)?.values;
            call.affine_channels(xs, &call.reshape(&normal, x.shape())?, (&self.weight, &self.bias))
        })
    }
}

/// The norm of `vb`'s `weight` and `bias`.
#[track_caller]
pub fn group_norm(
    num_groups: usize,
    num_channels: usize,
    eps: f64,
    vb: VarBuilder,
) -> Result<GroupNorm> {
    let call = Call::to("group_norm");
    let weight = vb.weight(call, num_channels, "weight", init::ONE)?;
    let bias = vb.weight(call, num_channels, "bias", init::ZERO)?;
    GroupNorm::new(weight, bias, num_channels, num_groups, eps)
}

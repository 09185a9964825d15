//! Normalisation of each channel over a batch.

use super::{VarBuilder, init};
use crate::{Error, ModuleT, Result, Tensor, Var, lazy::Call, shape::Sizes};

/// The settings of a [`BatchNorm`]. An `f64` converts to the default ones with that `eps`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BatchNormConfig {
    /// Added to the variance; 1e-5 by default.
    pub eps: f64,
    /// Whether training subtracts the batch's mean and tracks it, as by default.
    pub remove_mean: bool,
    /// Whether there are a weight and a bias, as by default.
    pub affine: bool,
    /// The share of the running statistics that each batch replaces; 0.1 by default.
    pub momentum: f64,
}

impl Default for BatchNormConfig {
    fn default() -> Self {
        1e-5.into()
    }
}

impl From<f64> for BatchNormConfig {
    fn from(eps: f64) -> Self {
        Self { eps, remove_mean: true, affine: true, momentum: 0.1 }
    }
}

/// `(x − mean) / √(variance + eps) · weight + bias` for each channel of `[batch, channels, …]`,
/// rounded once.
///
/// Training uses the batch's own statistics, and moves the running ones toward them. Otherwise the
/// running ones are used. Clones share them.
///
/// ```
/// # use fuel_tensor::{Device, Tensor, nn::BatchNorm};
/// let one = |value: f32| Tensor::new(&[value], &Device::cpu());
/// let norm = BatchNorm::new_no_bias_with_momentum(1, one(0.)?, one(1.)?, 0., 0.5)?;
/// let batch = Tensor::new(&[[2f32], [6.]], &Device::cpu())?;
/// assert_eq!(batch.apply_t(&norm, true)?.to_vec2::<f32>()?, [[-1.], [1.]]);
/// assert_eq!(norm.running_mean().to_vec1::<f32>()?, [2.]);
/// # Ok::<(), fuel_tensor::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct BatchNorm {
    running_mean: Var,
    running_var: Var,
    weight_and_bias: Option<(Tensor, Tensor)>,
    config: BatchNormConfig,
}

impl BatchNorm {
    /// The norm with these vectors, each of length `num_features`.
    #[track_caller]
    pub fn new(
        num_features: usize,
        running_mean: Tensor,
        running_var: Tensor,
        weight: Tensor,
        bias: Tensor,
        eps: f64,
    ) -> Result<Self> {
        Self::checked(num_features, [running_mean, running_var], Some((weight, bias)), eps.into())
    }

    /// [`new`](Self::new), with no weight and no bias.
    #[track_caller]
    pub fn new_no_bias(
        num_features: usize,
        running_mean: Tensor,
        running_var: Tensor,
        eps: f64,
    ) -> Result<Self> {
        Self::checked(num_features, [running_mean, running_var], None, eps.into())
    }

    /// [`new`](Self::new), with another momentum.
    #[track_caller]
    pub fn new_with_momentum(
        num_features: usize,
        running_mean: Tensor,
        running_var: Tensor,
        weight: Tensor,
        bias: Tensor,
        eps: f64,
        momentum: f64,
    ) -> Result<Self> {
        let config = BatchNormConfig { momentum, ..eps.into() };
        Self::checked(num_features, [running_mean, running_var], Some((weight, bias)), config)
    }

    /// [`new_no_bias`](Self::new_no_bias), with another momentum.
    #[track_caller]
    pub fn new_no_bias_with_momentum(
        num_features: usize,
        running_mean: Tensor,
        running_var: Tensor,
        eps: f64,
        momentum: f64,
    ) -> Result<Self> {
        let config = BatchNormConfig { momentum, ..eps.into() };
        Self::checked(num_features, [running_mean, running_var], None, config)
    }

    #[track_caller]
    fn checked(
        channels: usize,
        [mean, variance]: [Tensor; 2],
        weight_and_bias: Option<(Tensor, Tensor)>,
        config: BatchNormConfig,
    ) -> Result<Self> {
        let (call, BatchNormConfig { eps, momentum, .. }) = (Call::to("batch_norm"), config);
        if !(eps >= 0. && (0.0..=1.).contains(&momentum)) {
            return call.refuse(Error::Argument(format!(
                "expected an eps of at least 0 and a momentum from 0 to 1, got {eps} and {momentum}"
            )));
        }
        let affine = weight_and_bias.iter().flat_map(|(weight, bias)| [weight, bias]);
        if let Some(odd) = affine.chain([&mean, &variance]).find(|it| it.dims() != [channels]) {
            let problem = format!("expected vectors of {channels}, got shape {}", odd.shape());
            return call.refuse(Error::Shape(problem));
        }
        let (running_mean, running_var) = (Var::from_tensor(&mean)?, Var::from_tensor(&variance)?);
        Ok(Self { running_mean, running_var, weight_and_bias, config })
    }

    /// The running mean of each channel.
    pub fn running_mean(&self) -> &Tensor {
        &self.running_mean
    }

    /// The running unbiased variance of each channel.
    pub fn running_var(&self) -> &Tensor {
        &self.running_var
    }

    /// The weight and the bias, if there are any.
    pub fn weight_and_bias(&self) -> Option<(&Tensor, &Tensor)> {
        self.weight_and_bias.as_ref().map(|(weight, bias)| (weight, bias))
    }

    /// What is added to the variance.
    pub fn eps(&self) -> f64 {
        self.config.eps
    }

    /// The share of the running statistics that each batch replaces.
    pub fn momentum(&self) -> f64 {
        self.config.momentum
    }

    /// Normalises `x` by its own statistics, and updates the running ones.
    #[track_caller]
    pub fn forward_train(&self, x: &Tensor) -> Result<Tensor> {
        let call = Call::to("batch_norm");
        call.expect_channels(x, self.running_mean.elem_count())?;
        let axes: Sizes = (0..x.rank()).filter(|&axis| axis != 1).collect();
        let count = axes.iter().map(|&axis| x.dims()[axis] as f64).product::<f64>();
        if count < 2. {
            let problem = format!("training needs two values a channel or more, got {}", x.shape());
            return call.refuse(Error::Shape(problem));
        }
        let train = |wide: &Tensor| {
            let normal = call.normalize(wide, &axes, self.config.remove_mean, self.eps())?;
            let y = match self.weight_and_bias() {
                Some(affine) => call.affine_channels(x, &normal.values, affine)?,
                None => normal.values,
            };
            let track = |running: &Var, batch: Tensor, correction: f64| {
                let kept = (call.widen_beside(x, &running.detach())? * (1. - self.momentum()))?;
                let added = batch.detach().flatten_all()? * (self.momentum() * correction);
                running.set(&(kept + added)?.to_dtype(running.dtype())?)
            };
            normal.mean.map_or(Ok(()), |mean| track(&self.running_mean, mean, 1.))?;
            track(&self.running_var, normal.variance, count / (count - 1.))?;
            Ok(y)
        };
        call.as_one(|| call.widened_float(x, train))
    }

    pub(super) fn forward_eval(&self, call: Call, xs: &Tensor) -> Result<Tensor> {
        let infer = |x: &Tensor| {
            let spread = |vector: &Tensor| call.per_channel(&call.widen_beside(xs, vector)?, x);
            let centred = (x - spread(&self.running_mean.detach())?)?;
            let scaled = (centred * call.per_channel(&self.scale(call, xs)?, x)?)?;
            match self.weight_and_bias() {
                Some((_, bias)) => scaled + spread(bias)?,
                None => Ok(scaled),
            }
        };
        call.as_one(|| call.widened_float(xs, infer))
    }

    /// What multiplies each centred channel outside training, in the compute type of `xs`.
    pub(super) fn scale(&self, call: Call, xs: &Tensor) -> Result<Tensor> {
        let scale = (call.widen_beside(xs, &self.running_var.detach())? + self.eps())?.rsqrt()?;
        match self.weight_and_bias() {
            Some((weight, _)) => scale * call.widen_beside(xs, weight)?,
            None => Ok(scale),
        }
    }
}

impl ModuleT for BatchNorm {
    #[track_caller]
    fn forward_t(&self, xs: &Tensor, train: bool) -> Result<Tensor> {
        if train { self.forward_train(xs) } else { self.forward_eval(Call::to("batch_norm"), xs) }
    }
}

/// The norm of `vb`'s `running_mean`, `running_var`, `weight` and `bias`.
#[track_caller]
pub fn batch_norm<C: Into<BatchNormConfig>>(
    num_features: usize,
    config: C,
    vb: VarBuilder,
) -> Result<BatchNorm> {
    let (call, config) = (Call::to("batch_norm"), config.into());
    let vector = |name, init| vb.weight(call, num_features, name, init);
    let running = [vector("running_mean", init::ZERO)?, vector("running_var", init::ONE)?];
    let affine = match config.affine {
        true => Some((vector("weight", init::ONE)?, vector("bias", init::ZERO)?)),
        false => None,
    };
    BatchNorm::checked(num_features, running, affine, config)
}

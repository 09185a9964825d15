//! The steps that the norms share.

use fuel_core::kernel::{
    BinaryOp::{Add, Mul, Sub},
    ReduceOp::Mean,
};

use crate::{Error, Result, Shape, Tensor, lazy::Call, shape::Sizes};

/// Values with a mean square of 1, and the statistics that they were made with.
pub(super) struct Normalized {
    pub values: Tensor,
    pub mean: Option<Tensor>,
    pub variance: Tensor,
}

impl Call {
    /// `x` is in its compute type.
    pub(super) fn normalize(
        self,
        x: &Tensor,
        axes: &[usize],
        remove_mean: bool,
        eps: f64,
    ) -> Result<Normalized> {
        // Centring comes first, as `mean(x²) − mean(x)²` cancels.
        let mean = remove_mean.then(|| self.reduce(Mean, x, axes)).transpose()?;
        let centred = mean.as_ref().map_or(Ok(x.clone()), |mean| self.binary(Sub, x, mean))?;
        let variance = self.reduce(Mean, &self.square(&centred)?, axes)?;
        let scale = self.rsqrt(&self.binary(Add, &variance, eps)?)?;
        let values = self.binary(Mul, &centred, &scale)?;
        // The steps' own rules would read three arrays of this size, where this reads one.
        let axes = Sizes::from_slice(axes);
        let rule = move |g: &Tensor, [values, scale]: [&Tensor; 2]| {
            let along = (values * (g * values)?.mean_keepdim(&axes[..]))?;
            let g = if remove_mean { self.centre(Mean, g, &axes)? } else { g.clone() };
            (g - along)? * scale
        };
        let values = self.derive(&values).by(x, [&values, &scale], rule).finish();
        Ok(Normalized { values, mean, variance })
    }

    /// `vector`, shaped to broadcast over the channels of `x`, which are on its second axis.
    pub(super) fn per_channel(self, vector: &Tensor, x: &Tensor) -> Result<Tensor> {
        self.expect_channels(x, self.check(vector.dims1())?)?;
        let size = |axis: usize| if axis == 1 { x.dims()[1] } else { 1 };
        self.reshape(vector, (1..x.rank()).map(size).collect::<Shape>())
    }

    pub(super) fn expect_channels(self, x: &Tensor, channels: usize) -> Result<()> {
        if x.dims().get(1) != Some(&channels) {
            let problem = format!("expected {channels} channels on axis 1, got {}", x.shape());
            return self.refuse(Error::Shape(problem));
        }
        Ok(())
    }

    /// `normal · weight + bias` for each channel. `normal` was widened from `input`.
    pub(super) fn affine_channels(
        self,
        input: &Tensor,
        normal: &Tensor,
        (weight, bias): (&Tensor, &Tensor),
    ) -> Result<Tensor> {
        let spread = |vector| self.per_channel(&self.widen_beside(input, vector)?, normal);
        self.binary(Add, &self.binary(Mul, normal, &spread(weight)?)?, &spread(bias)?)
    }
}

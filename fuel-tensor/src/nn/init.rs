//! How a weight would start out. A source that has the weight already ignores this.

use fuel_core::Scalar;

use crate::{DType, Device, Result, Shape, Var, lazy::Call};

/// The distribution of a new weight's values.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Init {
    /// One value everywhere.
    Const(f64),
    /// Normal.
    Randn {
        /// The mean.
        mean: f64,
        /// The standard deviation.
        stdev: f64,
    },
    /// Uniform.
    Uniform {
        /// The least value.
        lo: f64,
        /// The bound that values stay below.
        up: f64,
    },
    /// Centred on 0 with the standard deviation `gain / √fan` (He et al., 2015).
    Kaiming {
        /// The shape of the distribution.
        dist: NormalOrUniform,
        /// Which fan to divide by.
        fan: FanInOut,
        /// What follows the layer, which sets the gain.
        non_linearity: NonLinearity,
    },
}

impl Init {
    /// A new weight, drawn from the device's random stream.
    #[track_caller]
    pub fn var<S: Into<Shape>>(&self, s: S, dtype: DType, device: &Device) -> Result<Var> {
        let (call, shape) = (Call::to("Init::var"), s.into());
        call.as_one(|| match *self {
            // With no elements, a fan or a bound may be 0 or infinite.
            _ if shape.elem_count() == 0 => Var::zeros(shape, dtype, device),
            Self::Const(value) => {
                Var::from_tensor(&call.constant(Scalar::Float(value), dtype, shape, device)?)
            }
            Self::Randn { mean, stdev } => Var::randn_f64(mean, stdev, shape, dtype, device),
            Self::Uniform { lo, up } => Var::rand_f64(lo, up, shape, dtype, device),
            Self::Kaiming { dist, fan, non_linearity } => {
                let stdev = non_linearity.gain() / (fan.for_shape(&shape) as f64).sqrt();
                let bound = 3f64.sqrt() * stdev;
                match dist {
                    NormalOrUniform::Normal => Var::randn_f64(0., stdev, shape, dtype, device),
                    NormalOrUniform::Uniform => Var::rand_f64(-bound, bound, shape, dtype, device),
                }
            }
        })
    }
}

impl Default for Init {
    fn default() -> Self {
        ZERO
    }
}

/// All zeros.
pub const ZERO: Init = Init::Const(0.);

/// All ones.
pub const ONE: Init = Init::Const(1.);

/// Kaiming uniform, by fan-in, for ReLU.
pub const DEFAULT_KAIMING_UNIFORM: Init = kaiming_for_relu(NormalOrUniform::Uniform);

/// Kaiming normal, by fan-in, for ReLU.
pub const DEFAULT_KAIMING_NORMAL: Init = kaiming_for_relu(NormalOrUniform::Normal);

const fn kaiming_for_relu(dist: NormalOrUniform) -> Init {
    Init::Kaiming { dist, fan: FanInOut::FanIn, non_linearity: NonLinearity::ReLU }
}

/// The shape of a distribution.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NormalOrUniform {
    /// A bell curve.
    Normal,
    /// Flat.
    Uniform,
}

/// A count of a layer's connections.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FanInOut {
    /// The inputs that each output reads.
    FanIn,
    /// The outputs that each input reaches.
    FanOut,
}

impl FanInOut {
    /// The count for a weight of shape `[outputs, inputs, window…]`.
    pub fn for_shape(&self, shape: &Shape) -> usize {
        let own_axis = match self {
            Self::FanIn => 0,
            Self::FanOut => 1,
        };
        let others = shape.dims().iter().enumerate().filter(|&(axis, _)| axis != own_axis);
        others.fold(1, |count, (_, &size)| count.saturating_mul(size))
    }
}

/// The function that follows a layer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NonLinearity {
    /// `max(x, 0)`.
    ReLU,
    /// None.
    Linear,
    /// The logistic function.
    Sigmoid,
    /// The hyperbolic tangent.
    Tanh,
    /// The scaled exponential linear unit.
    SELU,
    /// Any other, by its gain.
    ExplicitGain(f64),
}

impl NonLinearity {
    /// The factor on the standard deviation, as PyTorch's `calculate_gain` gives it.
    pub fn gain(&self) -> f64 {
        match *self {
            Self::ReLU => std::f64::consts::SQRT_2,
            Self::Linear | Self::Sigmoid => 1.,
            Self::Tanh => 5. / 3.,
            Self::SELU => 0.75,
            Self::ExplicitGain(gain) => gain,
        }
    }
}

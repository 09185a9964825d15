//! Convolutional layers.

use super::{BatchNorm, Init, VarBuilder, init};
use crate::{
    Error, Module, Result, Shape, Tensor,
    conv::CudnnFwdAlgo,
    lazy::{Call, Slide},
};

macro_rules! config {
    ($Config:ident of $Layer:ident { $($(#[$doc:meta])* $field:ident: $Type:ty = $default:expr,)* }) => {
        #[doc = concat!("The settings of a [`", stringify!($Layer), "`].")]
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub struct $Config {
            /// Added to the input's ends or, if transposed, cut from the output's; 0 by default.
            pub padding: usize,
            /// The distance between windows; 1 by default.
            pub stride: usize,
            /// The distance between taps; 1 by default.
            pub dilation: usize,
            $($(#[$doc])* pub $field: $Type,)*
        }

        impl Default for $Config {
            fn default() -> Self {
                Self { padding: 0, stride: 1, dilation: 1, $($field: $default,)* }
            }
        }
    };
}

config!(Conv1dConfig of Conv1d {
    /// How many sets of channels stay apart; 1 by default.
    groups: usize = 1,
    /// Ignored.
    cudnn_fwd_algo: Option<CudnnFwdAlgo> = None,
});

config!(Conv2dConfig of Conv2d {
    /// How many sets of channels stay apart; 1 by default.
    groups: usize = 1,
    /// Ignored.
    cudnn_fwd_algo: Option<CudnnFwdAlgo> = None,
});

config!(ConvTranspose1dConfig of ConvTranspose1d {
    /// Added to the output's far end; 0 by default.
    output_padding: usize = 0,
    /// How many sets of channels stay apart; 1 by default.
    groups: usize = 1,
});

config!(ConvTranspose2dConfig of ConvTranspose2d {
    /// Added to the output's far ends; 0 by default.
    output_padding: usize = 0,
});

impl From<Conv1dConfig> for Slide {
    fn from(it: Conv1dConfig) -> Self {
        Self::line(it.padding, it.stride, it.dilation, it.groups)
    }
}

impl From<Conv2dConfig> for Slide {
    fn from(it: Conv2dConfig) -> Self {
        Self::plane([it.padding; 2], [it.stride; 2], [it.dilation; 2], it.groups)
    }
}

impl From<ConvTranspose1dConfig> for Slide {
    fn from(it: ConvTranspose1dConfig) -> Self {
        Self::line(it.padding, it.stride, it.dilation, it.groups).transposed([0, it.output_padding])
    }
}

impl From<ConvTranspose2dConfig> for Slide {
    fn from(it: ConvTranspose2dConfig) -> Self {
        let slide = Self::plane([it.padding; 2], [it.stride; 2], [it.dilation; 2], 1);
        slide.transposed([it.output_padding; 2])
    }
}

macro_rules! layer {
    ($Layer:ident, $Config:ident, $axes:literal, $load:ident, $load_no_bias:ident) => {
        #[doc = concat!("[`Tensor::", stringify!($load), "`] plus a bias for each channel, rounded once.")]
        #[derive(Clone, Debug)]
        pub struct $Layer {
            weight: Tensor,
            bias: Option<Tensor>,
            config: $Config,
        }

        impl $Layer {
            /// The layer with this kernel and bias.
            pub fn new(weight: Tensor, bias: Option<Tensor>, config: $Config) -> Self {
                Self { weight, bias, config }
            }

            /// The kernel.
            pub fn weight(&self) -> &Tensor {
                &self.weight
            }

            /// The bias, if there is one.
            pub fn bias(&self) -> Option<&Tensor> {
                self.bias.as_ref()
            }

            /// The settings.
            pub fn config(&self) -> &$Config {
                &self.config
            }
        }

        impl Module for $Layer {
            #[track_caller]
            fn forward(&self, xs: &Tensor) -> Result<Tensor> {
                let call = Call::to(stringify!($load));
                forward(call, xs, &self.weight, self.bias(), $axes, self.config.into())
            }
        }

        layer!(@load $Layer, $Config, $axes, $load, true, "`weight` and `bias`");
        layer!(@load $Layer, $Config, $axes, $load_no_bias, false, "`weight`");
    };
    (@load $Layer:ident, $Config:ident, $axes:literal, $name:ident, $bias:literal, $what:literal) => {
        #[doc = concat!("The [`", stringify!($Layer), "`] of `vb`'s ", $what, ".")]
        #[track_caller]
        pub fn $name(
            in_channels: usize,
            out_channels: usize,
            kernel_size: usize,
            cfg: $Config,
            vb: VarBuilder,
        ) -> Result<$Layer> {
            let (call, channels) = (Call::to(stringify!($name)), [in_channels, out_channels]);
            let (weight, bias) = load(call, channels, &[kernel_size; $axes], cfg.into(), $bias, vb)?;
            Ok($Layer::new(weight, bias, cfg))
        }
    };
}

layer!(Conv1d, Conv1dConfig, 1, conv1d, conv1d_no_bias);
layer!(Conv2d, Conv2dConfig, 2, conv2d, conv2d_no_bias);
layer!(ConvTranspose1d, ConvTranspose1dConfig, 1, conv_transpose1d, conv_transpose1d_no_bias);
layer!(ConvTranspose2d, ConvTranspose2dConfig, 2, conv_transpose2d, conv_transpose2d_no_bias);

impl Conv2d {
    /// The one layer that does what this one followed by `bn` does outside training.
    #[track_caller]
    pub fn absorb_bn(&self, bn: &BatchNorm) -> Result<Self> {
        let call = Call::to("absorb_bn");
        call.as_one(|| {
            let outputs = self.weight.dims4()?.0;
            let bias = match &self.bias {
                Some(bias) => bias.reshape((1, outputs))?,
                None => call.constant_like(&self.weight, 0, (1, outputs).into())?,
            };
            let bias = bn.forward_eval(call, &bias)?.flatten_all()?;
            let scale = bn.scale(call, &self.weight)?.reshape((outputs, 1, 1, 1))?;
            let weight = call.widened(&self.weight, |weight| weight * scale)?;
            Ok(Self::new(weight, Some(bias), self.config))
        })
    }
}

fn forward(
    call: Call,
    xs: &Tensor,
    weight: &Tensor,
    bias: Option<&Tensor>,
    axes: usize,
    slide: Slide,
) -> Result<Tensor> {
    let Some(bias) = bias else { return call.convolve(xs, weight, axes, slide) };
    let (weight, bias) = (call.widen_beside(xs, weight)?, call.widen_beside(xs, bias)?);
    call.as_one(|| {
        call.widened(xs, |x| {
            let y = call.convolve(x, &weight, axes, slide)?;
            call.per_channel(&bias, &y)? + y
        })
    })
}

fn load(
    call: Call,
    [inputs, outputs]: [usize; 2],
    taps: &[usize],
    Slide { groups, output_padding, .. }: Slide,
    has_bias: bool,
    vb: VarBuilder,
) -> Result<(Tensor, Option<Tensor>)> {
    if groups == 0 || !inputs.is_multiple_of(groups) || !outputs.is_multiple_of(groups) {
        let problem = format!("{inputs} and {outputs} channels do not split into {groups} groups");
        return call.refuse(Error::Argument(problem));
    }
    let is_transposed = output_padding.is_some();
    let channels =
        if is_transposed { (inputs, outputs / groups) } else { (outputs, inputs / groups) };
    let shape = Shape::from(channels).extend(taps);
    let bound = (init::FanInOut::FanIn.for_shape(&shape).max(1) as f64).sqrt().recip();
    let uniform = Init::Uniform { lo: -bound, up: bound };
    let weight_init = if is_transposed { uniform } else { init::DEFAULT_KAIMING_NORMAL };
    let weight = vb.weight(call, shape, "weight", weight_init)?;
    Ok((weight, has_bias.then(|| vb.weight(call, outputs, "bias", uniform)).transpose()?))
}

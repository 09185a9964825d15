//! ResNet (He et al., 2015), with the names that timm's and torchvision's checkpoints have.

use fuel_tensor::nn::{self, Conv2d, Conv2dConfig, Linear, VarBuilder};
use fuel_tensor::{Module, Result, Tensor, bail};

/// An image classifier, for inference.
pub struct ResNet {
    stem: NormalisedConv,
    blocks: Vec<Block>,
    head: Linear,
}

impl ResNet {
    /// `architecture` is `resnet` and its depth: 18, 34, 50, 101 or 152.
    pub fn load(architecture: &str, classes: usize, vb: VarBuilder) -> Result<Self> {
        let (has_bottlenecks, stages) = match architecture {
            "resnet18" => (false, [2, 2, 2, 2]),
            "resnet34" => (false, [3, 4, 6, 3]),
            "resnet50" => (true, [3, 4, 6, 3]),
            "resnet101" => (true, [3, 4, 23, 3]),
            "resnet152" => (true, [3, 8, 36, 3]),
            other => bail!("the architecture is `{other}`, not resnet18, 34, 50, 101 or 152"),
        };
        let (mut channels, mut blocks) = (64, Vec::new());
        let stem = NormalisedConv::load([3, channels, 7, 2], vb.pp("conv1"), vb.pp("bn1"))?;
        for (stage, count) in stages.into_iter().enumerate() {
            let width = 64 << stage;
            for index in 0..count {
                let stride = if stage > 0 && index == 0 { 2 } else { 1 };
                let layers: &[_] = match has_bottlenecks {
                    true => &[
                        [channels, width, 1, 1],
                        [width, width, 3, stride],
                        [width, 4 * width, 1, 1],
                    ],
                    false => &[[channels, width, 3, stride], [width, width, 3, 1]],
                };
                blocks.push(Block::load(
                    layers,
                    stride,
                    vb.pp(format!("layer{}.{index}", stage + 1)),
                )?);
                channels = layers[layers.len() - 1][1];
            }
        }
        Ok(Self { stem, blocks, head: nn::linear(channels, classes, vb.pp("fc"))? })
    }
}

impl Module for ResNet {
    /// From `[batch, 3, height, width]` images to `[batch, classes]` logits.
    fn forward(&self, images: &Tensor) -> Result<Tensor> {
        let x = self.stem.forward(images)?.relu()?.max_pool2d_with_padding(3, 2, 1)?;
        self.blocks
            .iter()
            .try_fold(x, |x, block| block.forward(&x))?
            .mean((2, 3))?
            .apply(&self.head)
    }
}

/// The channels in, the channels out, the kernel's side and the stride.
type Layer = [usize; 4];

/// A convolution and its batch norm. Folding that into the filters would make a copy of them.
struct NormalisedConv {
    conv: Conv2d,
    scale: Tensor,
    shift: Tensor,
}

impl NormalisedConv {
    fn load(
        [inputs, outputs, side, stride]: Layer,
        conv: VarBuilder,
        norm: VarBuilder,
    ) -> Result<Self> {
        let config = Conv2dConfig { padding: side / 2, stride, ..Default::default() };
        let conv = nn::conv2d_no_bias(inputs, outputs, side, config, conv)?;
        let per_channel = |name| norm.get(outputs, name)?.reshape((outputs, 1, 1));
        let scale = (per_channel("weight")? / (per_channel("running_var")? + 1e-5)?.sqrt())?;
        let shift = (per_channel("bias")? - per_channel("running_mean")? * &scale)?;
        Ok(Self { conv, scale, shift })
    }
}

impl Module for NormalisedConv {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        (self.conv.forward(x)? * &self.scale)? + &self.shift
    }
}

struct Block {
    convs: Vec<NormalisedConv>,
    /// Where the input must change shape to be added.
    shortcut: Option<NormalisedConv>,
}

impl Block {
    fn load(layers: &[Layer], stride: usize, vb: VarBuilder) -> Result<Self> {
        let conv = |(number, &layer)| {
            NormalisedConv::load(
                layer,
                vb.pp(format!("conv{number}")),
                vb.pp(format!("bn{number}")),
            )
        };
        let (inputs, outputs) = (layers[0][0], layers[layers.len() - 1][1]);
        let shortcut = (stride > 1 || inputs != outputs).then(|| {
            NormalisedConv::load(
                [inputs, outputs, 1, stride],
                vb.pp("downsample.0"),
                vb.pp("downsample.1"),
            )
        });
        Ok(Self {
            convs: (1..).zip(layers).map(conv).collect::<Result<_>>()?,
            shortcut: shortcut.transpose()?,
        })
    }

    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        let first = self.convs[0].forward(x)?;
        let residual =
            self.convs[1..].iter().try_fold(first, |y, conv| conv.forward(&y.relu()?))?;
        (residual + self.shortcut.as_ref().forward(x))?.relu()
    }
}

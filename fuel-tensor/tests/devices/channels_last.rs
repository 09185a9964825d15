//! Images stay channels-last between the CPU's convolutions, which no value may show.

use std::sync::Mutex;

use fuel_tensor::{
    DType, Result, Tensor,
    backend::{Kernel, Launch, reference},
};

use crate::{
    cpu_kernels::{Dice, check, cpus, values},
    planted::Planted,
};

#[derive(Clone, Copy, Debug)]
enum Kind {
    Plain,
    Transposed,
    Max,
    Mean,
}

#[derive(Clone, Copy, Debug)]
struct Layer {
    kind: Kind,
    channels: usize,
    filters: usize,
    groups: usize,
    size: usize,
    stride: usize,
    dilation: usize,
    epilogue: usize,
}

impl Layer {
    fn draw(dice: &mut Dice, channels: usize) -> Self {
        use Kind::*;
        let kind = dice.pick(&[Plain, Plain, Plain, Plain, Transposed, Max, Mean]);
        let groups = dice.pick(&[1, 1, 1, 2, channels / 4, channels, channels]).max(1);
        let groups = if channels.is_multiple_of(groups) { groups } else { 1 };
        let filters = match (kind, groups) {
            (Max | Mean, _) => channels,
            (_, 1 | 2) => dice.pick(&[4, 16, 24, 34, 70, 274]),
            _ => channels,
        };
        let size = if channels * filters / groups > 2500 { 1 } else { dice.pick(&[1, 2, 3, 3, 5]) };
        let (stride, dilation) = (dice.pick(&[1, 1, 1, 2]), dice.pick(&[1, 1, 1, 2]));
        Self { kind, channels, filters, groups, size, stride, dilation, epilogue: dice.below(5) }
    }

    fn weights(&self) -> [usize; 4] {
        match self.kind {
            Kind::Transposed => [self.channels, self.filters / self.groups, self.size, self.size],
            _ => [self.filters, self.channels / self.groups, self.size, self.size],
        }
    }

    fn forward(&self, x: &Tensor, weights: &Tensor) -> Result<Tensor> {
        let Self { groups, size, stride, dilation, .. } = *self;
        // With no zeros, filters of 3 × 3 take Winograd's algorithm.
        let (filters, padding) = (weights.masked_fill(&weights.eq(0)?, 1)?, size / 2 * dilation);
        let y = match self.kind {
            Kind::Plain => x.conv2d(&filters, padding, stride, dilation, groups)?,
            Kind::Transposed => {
                x.conv_transpose2d_with_groups(&filters, (size - 1) / 2, 0, stride, 1, groups)?
            }
            Kind::Max => x.max_pool2d_with_padding(size, stride, size / 2)?,
            Kind::Mean => (x.avg_pool2d_with_padding(4, stride, 2)? * 16.)?,
        };
        let counting =
            |count: usize| Tensor::arange(0, count as i64, x.device())?.to_dtype(x.dtype());
        let y = match self.epilogue {
            0 if y.shape() == x.shape() => (y + x)?,
            1 => (&y - counting(self.filters)?.clamp(0, 5)?.reshape((self.filters, 1, 1))?)?,
            2 => (&y + counting(y.elem_count())?.reshape(y.shape())?.clamp(0, 9)?)?,
            3 => (&y * counting(y.dim(3)?)?.clamp(0, 2)?)?,
            _ => y,
        };
        y.clamp(-3, 3)
    }
}

/// Some layers, and the shapes of their weights and then of the input.
fn draw_network(dice: &mut Dice) -> (Vec<Layer>, Vec<[usize; 4]>) {
    let [height, width] = dice.pick(&[[1, 70], [3, 2], [7, 7], [9, 14], [17, 16]]);
    let input = [dice.pick(&[1, 2]), dice.pick(&[3, 16, 40]), height, width];
    let mut layers = vec![Layer::draw(dice, input[1])];
    for _ in 0..2 {
        layers.push(Layer::draw(dice, layers[layers.len() - 1].filters));
    }
    let shapes = layers.iter().map(Layer::weights).chain([input]).collect();
    (layers, shapes)
}

fn forward(layers: &[Layer], operands: &[Tensor], stores_each: bool) -> Result<Tensor> {
    layers.iter().zip(operands).try_fold(operands[layers.len()].clone(), |x, (layer, weights)| {
        let y = layer.forward(&x, weights)?;
        if stores_each { y.eval().map(|()| y) } else { Ok(y) }
    })
}

#[test]
fn networks_agree_with_the_reference() {
    let mut dice = Dice(5);
    for _ in 0..120 {
        let (layers, shapes) = draw_network(&mut dice);
        let dtype = dice.pick(&[DType::F32, DType::F32, DType::F64, DType::BF16]);
        let shapes: Vec<_> = shapes.iter().map(|shape| &shape[..]).collect();
        check(&format!("{layers:?} on {:?}", shapes.last()), &shapes, dtype, 0., |operands| {
            Ok(vec![forward(&layers, operands, false)?])
        });
    }
}

#[test]
fn the_layout_changes_no_bits() -> Result<()> {
    let mut dice = Dice(6);
    for cpu in cpus() {
        for _ in 0..150 {
            let (layers, shapes) = draw_network(&mut dice);
            let draw = |shape: &[usize; 4]| Tensor::randn(0f32, 0.3, shape, &cpu);
            let mut operands = shapes.iter().map(draw).collect::<Result<Vec<_>>>()?;
            let expected = values(&forward(&layers, &operands, true)?);
            assert!(values(&forward(&layers, &operands, false)?) == expected, "{layers:?}");

            let pixels = operands[layers.len()].permute((0, 2, 3, 1))?.copy()?;
            operands[layers.len()] = pixels.permute((0, 3, 1, 2))?;
            assert!(values(&forward(&layers, &operands, false)?) == expected, "{layers:?}");
        }
    }
    Ok(())
}

#[test]
fn only_what_passes_between_windows_is_turned_and_only_if_the_backend_asks() -> Result<()> {
    static TURNED: Mutex<Vec<bool>> = Mutex::new(Vec::new());
    let watch = |kernel: &Kernel, launch: Launch<'_, [u8]>| {
        TURNED.lock().unwrap().push(!launch.outputs[0].view.is_contiguous());
        reference::run(kernel, launch)
    };
    let turned = |prefers_channels_last: bool| -> Result<Vec<bool>> {
        let mut backend = Planted::taking(|_| true).running(watch);
        backend.prefers_channels_last = prefers_channels_last;
        let device = backend.device();
        let stored = |shape: [usize; 4]| Tensor::from_vec(vec![1f32; 256], &shape[..], &device);
        let (image, weights) = (stored([1, 16, 4, 4])?, stored([16, 16, 1, 1])?);
        let conv = |x: Tensor| x.conv2d(&weights, 0, 1, 1, 1)?.relu();
        let held = conv(conv(image)?.max_pool2d(2)?)?;
        let total = conv(conv(held.clone())?)?.sum_all()?;
        assert_eq!(total.to_scalar::<f32>()?, 64. * 16f32.powi(4));
        Ok(std::mem::take(&mut TURNED.lock().unwrap()))
    };
    assert_eq!(turned(true)?, [true, true, false, true, false, false]);
    assert_eq!(turned(false)?, [false; 6]);
    Ok(())
}

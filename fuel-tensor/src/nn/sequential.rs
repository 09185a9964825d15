//! Layers in a row.

use crate::{Module, Result, Tensor};

/// Layers that each take the output of the one before.
///
/// ```
/// # use fuel_tensor::{Device, Tensor, nn::{Activation, seq}};
/// let model = seq().add(Activation::Relu).add_fn(|xs| xs + 1.);
/// let x = Tensor::new(&[-5f32, 5.], &Device::cpu())?;
/// assert_eq!(x.apply(&model)?.to_vec1::<f32>()?, [1., 6.]);
/// # Ok::<(), fuel_tensor::Error>(())
/// ```
#[derive(Default)]
pub struct Sequential {
    layers: Vec<Box<dyn Module>>,
}

/// No layers yet.
pub fn seq() -> Sequential {
    Sequential::default()
}

impl Sequential {
    /// With `layer` at the end.
    #[expect(clippy::should_implement_trait, reason = "the name is candle's")]
    pub fn add<M: Module + 'static>(mut self, layer: M) -> Self {
        self.layers.push(Box::new(layer));
        self
    }

    /// With the closure `f` at the end.
    pub fn add_fn<F: Fn(&Tensor) -> Result<Tensor> + Send + Sync + 'static>(self, f: F) -> Self {
        self.add(f)
    }

    /// The number of layers.
    pub fn len(&self) -> i64 {
        self.layers.len() as i64
    }

    /// Whether there are no layers.
    pub fn is_empty(&self) -> bool {
        self.layers.is_empty()
    }

    /// The output of each layer.
    pub fn forward_all(&self, xs: &Tensor) -> Result<Vec<Tensor>> {
        let mut outputs = Vec::with_capacity(self.layers.len());
        for layer in &self.layers {
            outputs.push(layer.forward(outputs.last().unwrap_or(xs))?);
        }
        Ok(outputs)
    }
}

impl Module for Sequential {
    fn forward(&self, xs: &Tensor) -> Result<Tensor> {
        self.layers.iter().try_fold(xs.unchanged(), |xs, layer| layer.forward(&xs))
    }
}

//! Things that map a tensor to a tensor: layers, models and closures.

use crate::{Result, Tensor};

// `#[track_caller]` goes on Fuel's own impls. On the traits it would apply to users' impls too, and
// an error would name the line that called a model instead of the line within it.

/// A function of one tensor.
///
/// ```
/// use fuel_tensor::{Device, Module, Result, Tensor};
///
/// struct Double;
///
/// impl Module for Double {
///     fn forward(&self, xs: &Tensor) -> Result<Tensor> {
///         xs * 2.
///     }
/// }
///
/// let x = Tensor::new(3f32, &Device::cpu())?;
/// assert_eq!(x.apply(&Double)?.apply(&Tensor::sqr)?.to_scalar::<f32>()?, 36.);
/// # Ok::<(), fuel_tensor::Error>(())
/// ```
pub trait Module {
    /// The output for the input `xs`.
    fn forward(&self, xs: &Tensor) -> Result<Tensor>;
}

impl<F: Fn(&Tensor) -> Result<Tensor>> Module for F {
    fn forward(&self, xs: &Tensor) -> Result<Tensor> {
        self(xs)
    }
}

/// `None` passes its input through.
impl<M: Module> Module for Option<&M> {
    #[track_caller]
    fn forward(&self, xs: &Tensor) -> Result<Tensor> {
        match self {
            Some(module) => module.forward(xs),
            None => Ok(xs.clone()),
        }
    }
}

/// A function of one tensor that may behave differently in training.
pub trait ModuleT {
    /// The output for the input `xs`.
    fn forward_t(&self, xs: &Tensor, train: bool) -> Result<Tensor>;
}

impl<M: Module> ModuleT for M {
    #[track_caller]
    fn forward_t(&self, xs: &Tensor, _train: bool) -> Result<Tensor> {
        self.forward(xs)
    }
}

impl Tensor {
    /// `m.forward(self)`, for chaining.
    #[track_caller]
    pub fn apply<M: Module>(&self, m: &M) -> Result<Self> {
        m.forward(self)
    }

    /// `m.forward_t(self, train)`, for chaining.
    #[track_caller]
    pub fn apply_t<M: ModuleT>(&self, m: &M, train: bool) -> Result<Self> {
        m.forward_t(self, train)
    }
}

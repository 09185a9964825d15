//! Dropout.

use crate::{DType, Error, ModuleT, Result, Tensor, lazy::Call};

/// Zeroes each element with probability `drop_p`, and scales the others to keep the expectation.
///
/// The draw comes from the device's random stream, and is the same for every float dtype.
#[track_caller]
pub fn dropout(xs: &Tensor, drop_p: f32) -> Result<Tensor> {
    let call = Call::to("dropout");
    call.expect_float(xs)?;
    if !(0.0..=1.).contains(&drop_p) {
        let problem = format!("the probability must be between 0 and 1, got {drop_p}");
        return call.refuse(Error::Argument(problem));
    }
    if drop_p == 0. {
        return Ok(xs.unchanged());
    }
    call.as_one(|| {
        let draws = Tensor::zeros(xs.shape(), DType::F32, xs.device())?.rand_like(0., 1.)?;
        let scale = if drop_p == 1. { 0. } else { (1. - f64::from(drop_p)).recip() };
        call.select(&draws.ge(drop_p)?, &(xs * scale)?, 0.)
    })
}

/// [`dropout`] in training, and nothing otherwise.
#[derive(Clone, Debug)]
pub struct Dropout {
    drop_p: f32,
}

impl Dropout {
    /// The layer that zeroes an element with probability `drop_p`.
    pub fn new(drop_p: f32) -> Self {
        Self { drop_p }
    }

    /// The output for the input `xs`.
    #[track_caller]
    pub fn forward(&self, xs: &Tensor, train: bool) -> Result<Tensor> {
        if train { dropout(xs, self.drop_p) } else { Ok(xs.unchanged()) }
    }
}

impl ModuleT for Dropout {
    #[track_caller]
    fn forward_t(&self, xs: &Tensor, train: bool) -> Result<Tensor> {
        self.forward(xs, train)
    }
}

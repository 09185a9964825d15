//! Functions of each element.

use fuel_core::{
    Error, Result, WithDType,
    kernel::{
        BinaryOp::{Add, Div, Mul, Pow},
        CompareOp,
        UnaryOp::{self, Expm1, Recip, Round, Sqrt},
    },
};

use super::Call;
use crate::Tensor;

macro_rules! unary_ops {
    ($($(#[$doc:meta])* $name:ident => $op:ident,)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(&self) -> Result<Self> {
            Call::to(stringify!($name)).unary(UnaryOp::$op, self)
        }
    )*};
}

/// # Functions of each element
///
/// Those whose result need not be whole take only floats.
impl Tensor {
    unary_ops! {
        /// `-x`. Integers wrap.
        neg => Neg,
        /// `|x|`. Integers wrap.
        abs => Abs,
        /// −1, 0 or 1; 0 for NaN.
        sign => Sign,
        /// `max(x, 0)`.
        relu => Relu,
        /// Rounds down.
        floor => Floor,
        /// Rounds up.
        ceil => Ceil,
        /// Rounds to nearest, ties to even.
        round => Round,
        /// `1 / x`.
        recip => Recip,
        /// The square root.
        sqrt => Sqrt,
        /// `eˣ`.
        exp => Exp,
        /// `eˣ − 1`, accurate near 0.
        expm1 => Expm1,
        /// The natural logarithm.
        log => Log,
        /// `log(1 + x)`, accurate near 0.
        log1p => Log1p,
        /// The sine.
        sin => Sin,
        /// The cosine.
        cos => Cos,
        /// The hyperbolic tangent.
        tanh => Tanh,
        /// The error function.
        erf => Erf,
        /// `1 / (1 + e⁻ˣ)`.
        sigmoid => Sigmoid,
        /// `x · sigmoid(x)`.
        silu => Silu,
        /// GELU approximated with `tanh`. PyTorch's default is [`gelu_erf`](Self::gelu_erf).
        gelu => GeluTanh,
        /// GELU: `x · Φ(x)`, with `Φ` the normal distribution function.
        gelu_erf => GeluErf,
    }

    /// `x²`.
    #[track_caller]
    pub fn sqr(&self) -> Result<Self> {
        Call::to("sqr").square(self)
    }

    /// `1 / √x`.
    #[track_caller]
    pub fn rsqrt(&self) -> Result<Self> {
        Call::to("rsqrt").rsqrt(self)
    }

    /// Rounds toward zero.
    #[track_caller]
    pub fn trunc(&self) -> Result<Self> {
        Call::to("trunc").as_one(|| self.lt(0)?.where_cond(&self.ceil()?, &self.floor()?))
    }

    /// `x · mul + add`.
    ///
    /// ```
    /// # use fuel_tensor::{Device, Tensor};
    /// let celsius = Tensor::new(&[0f32, 100.], &Device::cpu())?;
    /// assert_eq!(celsius.affine(1.8, 32.)?.to_vec1::<f32>()?, [32., 212.]);
    /// # Ok::<(), fuel_tensor::Error>(())
    /// ```
    #[track_caller]
    pub fn affine(&self, mul: f64, add: f64) -> Result<Self> {
        Call::to("affine").affine(self, mul, add)
    }

    /// `x` where it is positive, else `alpha · (eˣ − 1)`.
    #[track_caller]
    pub fn elu(&self, alpha: f64) -> Result<Self> {
        let call = Call::to("elu");
        call.widened_float(self, |x| {
            let is_positive = call.compare(CompareOp::Gt, x, 0.)?;
            // An exponential that overflowed would make the gradient NaN, even where it is not used.
            let rest = call.select(&is_positive, &call.constant_like(x, 0, ().into())?, x)?;
            call.select(&is_positive, x, &call.binary(Mul, &call.unary(Expm1, &rest)?, alpha)?)
        })
    }

    /// `xᵉ`. As in PyTorch, the exponents ±0.5, ±1, ±2 and 3 use roots, products and reciprocals.
    #[track_caller]
    pub fn powf(&self, e: f64) -> Result<Self> {
        let call = Call::to("powf");
        if self.dtype().is_int() {
            if e < 0. {
                let problem = format!("cannot raise {} to the negative power {e}", self.dtype());
                return call.refuse(Error::DType(problem));
            }
            return call.binary(Pow, self, e);
        }
        if e == 1. {
            return Ok(self.unchanged());
        }
        let y = call.widened(&self.detach(), |x| match e {
            2. => call.square(x),
            3. => call.binary(Mul, &call.square(x)?, x),
            0.5 => call.unary(Sqrt, x),
            -0.5 => call.rsqrt(x),
            -1. => call.unary(Recip, x),
            -2. => call.unary(Recip, &call.square(x)?),
            _ => call.binary(Pow, x, e),
        })?;
        let y_from = call.derive(&y);
        Ok(match e {
            0. => y_from.by(self, [], |g, []| g.zeros_like()),
            _ => y_from.widened_by(self, [self], move |g, [x]| g * (x.powf(e - 1.)? * e)),
        }
        .finish())
    }

    /// Rounds to `decimals` places, ties to even; to tens, hundreds and so on if it is negative.
    #[track_caller]
    pub fn round_to(&self, decimals: i32) -> Result<Self> {
        let call = Call::to("round_to");
        // Whole powers of ten are exact where their reciprocals are not.
        let scale = 10f64.powf(decimals.unsigned_abs().into());
        let (there, back) = if decimals < 0 { (Div, Mul) } else { (Mul, Div) };
        call.widened_float(self, |x| {
            call.binary(back, &call.unary(Round, &call.binary(there, x, scale)?)?, scale)
        })
    }
}

impl Call {
    pub(crate) fn square(self, x: &Tensor) -> Result<Tensor> {
        self.binary(Mul, x, x)
    }

    pub(crate) fn rsqrt(self, x: &Tensor) -> Result<Tensor> {
        let y = self.widened(&x.detach(), |x| self.unary(Recip, &self.unary(Sqrt, x)?))?;
        Ok(self.derive(&y).widened_by(x, [&y], |g, [y]| (g * -0.5)? * y.powf(3.)).finish())
    }

    pub(super) fn affine<T: WithDType>(self, x: &Tensor, mul: T, add: T) -> Result<Tensor> {
        self.widened(x, |x| self.binary(Add, &self.binary(Mul, x, mul)?, add))
    }
}

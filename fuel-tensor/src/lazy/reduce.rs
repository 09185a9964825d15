//! Reductions along axes.

use fuel_core::{
    Error, Result,
    kernel::{
        BinaryOp::{Add, Div, Sub},
        CompareOp,
        ReduceOp::{self, Max, Mean, Sum},
        UnaryOp::{Abs, Exp, Log, Sqrt},
    },
    shape::{Dim, Dims, Sizes},
};

use super::Call;
use crate::Tensor;

/// Defines each reduction and its `*_keepdim` twin.
macro_rules! reductions {
    ($($(#[$doc:meta])* $name:ident, $twin:ident: $Axes:ident => $how:ident($($op:ident)?),)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name<D: $Axes>(&self, dims: D) -> Result<Self> {
            let call = Call::to(stringify!($name));
            let axes = call.axes_to_reduce(self, dims)?;
            call.squeeze(&call.$how($(ReduceOp::$op,)? self, &axes)?, &axes)
        }

        #[doc = concat!("[`Self::", stringify!($name), "`], keeping each reduced axis with size 1.")]
        #[track_caller]
        pub fn $twin<D: $Axes>(&self, dims: D) -> Result<Self> {
            let call = Call::to(stringify!($twin));
            call.$how($(ReduceOp::$op,)? self, &call.axes_to_reduce(self, dims)?)
        }
    )*};
}

/// # Reductions
///
/// Half types accumulate in `F32`. As in PyTorch, a 0-d tensor can be reduced on axis 0 or −1.
///
/// ```
/// # use fuel_tensor::{D, Device, Tensor};
/// let x = Tensor::new(&[[1f32, 5.], [4., 2.]], &Device::cpu())?;
/// assert_eq!(x.sum(0)?.to_vec1::<f32>()?, [5., 7.]);
/// assert_eq!(x.argmax_keepdim(D::Minus1)?.to_vec2::<u32>()?, [[1], [0]]);
/// # Ok::<(), fuel_tensor::Error>(())
/// ```
impl Tensor {
    reductions! {
        /// The sum over `dims`; 0 of nothing. Integers keep their dtype and wrap, `Bool` as `U8`.
        sum, sum_keepdim: Dims => reduce(Sum),
        /// The mean of floats over `dims`; NaN of nothing.
        mean, mean_keepdim: Dims => reduce(Mean),
        /// The product over `dims`; 1 of nothing. Integers wrap.
        prod, prod_keepdim: Dims => reduce(Prod),
        /// Whether any element over `dims` is not zero, as `Bool`; false of nothing.
        any, any_keepdim: Dims => quantify(Max),
        /// Whether no element over `dims` is zero, as `Bool`; true of nothing.
        all, all_keepdim: Dims => quantify(Min),
        /// The variance of floats along one axis, dividing by one less than its size.
        var, var_keepdim: Dim => variance(),
        /// The least along one axis, which must not be empty; NaN if there is one.
        min, min_keepdim: Dim => reduce(Min),
        /// The greatest along one axis, which must not be empty; NaN if there is one.
        max, max_keepdim: Dim => reduce(Max),
        /// The `U32` index along one axis of the first NaN, or else of the first least.
        argmin, argmin_keepdim: Dim => reduce(ArgMin),
        /// The `U32` index along one axis of the first NaN, or else of the first greatest.
        argmax, argmax_keepdim: Dim => reduce(ArgMax),
    }

    /// The [`sum`](Self::sum) of all elements, as a 0-d tensor.
    #[track_caller]
    pub fn sum_all(&self) -> Result<Self> {
        Call::to("sum_all").reduce_all(Sum, self)
    }

    /// The [`mean`](Self::mean) of all elements, as a 0-d tensor.
    #[track_caller]
    pub fn mean_all(&self) -> Result<Self> {
        Call::to("mean_all").reduce_all(Mean, self)
    }

    /// The [`prod`](Self::prod) of all elements, as a 0-d tensor.
    #[track_caller]
    pub fn prod_all(&self) -> Result<Self> {
        Call::to("prod_all").reduce_all(ReduceOp::Prod, self)
    }

    /// The [`min`](Self::min) of all elements, as a 0-d tensor.
    #[track_caller]
    pub fn min_all(&self) -> Result<Self> {
        Call::to("min_all").reduce_all(ReduceOp::Min, self)
    }

    /// The [`max`](Self::max) of all elements, as a 0-d tensor.
    #[track_caller]
    pub fn max_all(&self) -> Result<Self> {
        Call::to("max_all").reduce_all(Max, self)
    }

    /// `√(Σ x²)` over all elements, as a 0-d tensor.
    #[track_caller]
    pub fn norm(&self) -> Result<Self> {
        let call = Call::to("norm");
        let root = |x: &Tensor| call.unary(Sqrt, &call.reduce_all(Sum, &call.square(x)?)?);
        let y = call.widened_float(&self.detach(), root)?;
        // As in PyTorch, the gradient at 0 is 0 and not NaN.
        let rule =
            move |g: &Tensor, [x, y]: [&Tensor; 2]| call.select(&y.ne(0.)?, &(x * (g / y))?, 0.);
        Ok(call.derive(&y).widened_by(self, [self, &y], rule).finish())
    }

    /// `log(Σ eˣ)` over `sum_dims`, without overflow; −∞ of nothing.
    #[track_caller]
    pub fn log_sum_exp<D: Dims>(&self, sum_dims: D) -> Result<Self> {
        let call = Call::to("log_sum_exp");
        let axes = call.axes_to_reduce(self, sum_dims)?;
        let kept = call.widened_float(self, |x| {
            if x.elem_count() == 0 {
                return call.log_sum_exp_unshifted(x, &axes);
            }
            let greatest = call.reduce(Max, &x.detach(), &axes)?;
            // Subtracting an infinity from itself would give NaN.
            let is_finite =
                call.compare(CompareOp::Lt, &call.unary(Abs, &greatest)?, f64::INFINITY)?;
            let shift = call.select(&is_finite, &greatest, 0.)?;
            let shifted = call.log_sum_exp_unshifted(&call.binary(Sub, x, &shift)?, &axes)?;
            call.binary(Add, &shifted, &shift)
        })?;
        call.squeeze(&kept, &axes)
    }
}

impl Call {
    pub(crate) fn axes_to_reduce(self, x: &Tensor, dims: impl Dims) -> Result<Sizes> {
        if x.rank() > 0 {
            return self.axes(x, dims);
        }
        match dims.to_axes(&1.into(), self.origin().op) {
            Ok(_) => Ok(Sizes::new()),
            Err(_) => self.refuse(Error::Shape("a 0-d tensor has only axis 0 or -1".into())),
        }
    }

    pub(super) fn reduce_all(self, op: ReduceOp, x: &Tensor) -> Result<Tensor> {
        self.reshape(&self.reduce(op, x, &(0..x.rank()).collect::<Sizes>())?, ())
    }

    /// `x` less its own reduction `op` over `axes`.
    pub(crate) fn centre(self, op: ReduceOp, x: &Tensor, axes: &[usize]) -> Result<Tensor> {
        self.binary(Sub, x, &self.reduce(op, x, axes)?)
    }

    pub(crate) fn log_sum_exp_unshifted(self, x: &Tensor, axes: &[usize]) -> Result<Tensor> {
        self.unary(Log, &self.reduce(Sum, &self.unary(Exp, x)?, axes)?)
    }

    fn variance(self, x: &Tensor, axes: &[usize]) -> Result<Tensor> {
        let count: usize = axes.iter().map(|&axis| x.dims()[axis]).product();
        self.widened_float(x, |x| {
            let squares = self.square(&self.centre(Mean, x, axes)?)?;
            self.binary(Div, &self.reduce(Sum, &squares, axes)?, count.saturating_sub(1) as f64)
        })
    }
}

//! Functions of one and two elements.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use fuel_core::kernel::{BinaryOp, UnaryOp};

use crate::{Result, Tensor, lazy::Call, scalar::Operand};

/// `√(2 / π)`.
const GELU_SCALE: f64 = FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
const GELU_CUBIC: f64 = 0.044715;

/// `x`, but 0 where `mask` holds.
fn zero_where(mask: &Tensor, x: &Tensor) -> Result<Tensor> {
    mask.where_cond(&x.zeros_like()?, x)
}

impl Call {
    pub(crate) fn derive_unary(self, op: UnaryOp, x: &Tensor, y: &Tensor) -> Tensor {
        use UnaryOp::*;
        let y_from = self.derive(y);
        match op {
            Neg => y_from.by(x, [], |g, []| -g),
            Sign | Floor | Ceil | Round => y_from.by(x, [], |g, []| g.zeros_like()),
            Abs => y_from.by(x, [x], |g, [x]| g * x.sign()),
            Relu => y_from.by(x, [y], |g, [y]| zero_where(&y.le(0.)?, g)),
            Recip => y_from.widened_by(x, [y], |g, [y]| (-g)? * y.sqr()),
            Sqrt => y_from.widened_by(x, [y], |g, [y]| g / (y * 2.)),
            Exp => y_from.by(x, [y], |g, [y]| g * y),
            Expm1 => y_from.widened_by(x, [y], |g, [y]| g * (y + 1.)),
            Log => y_from.by(x, [x], |g, [x]| g / x),
            Log1p => y_from.widened_by(x, [x], |g, [x]| g / (x + 1.)),
            Sin => y_from.widened_by(x, [x], |g, [x]| g * x.cos()),
            Cos => y_from.widened_by(x, [x], |g, [x]| g * x.sin()?.neg()),
            Tanh => y_from.widened_by(x, [y], |g, [y]| g * (1. - y.sqr()?)),
            Erf => {
                y_from.widened_by(x, [x], |g, [x]| g * (x.sqr()?.neg()?.exp()? * FRAC_2_SQRT_PI))
            }
            Sigmoid => y_from.widened_by(x, [y], |g, [y]| g * (1. - y) * y),
            Silu => y_from.widened_by(x, [x], |g, [x]| {
                let gate = x.sigmoid()?;
                (g * &gate)? * (1. + (x * (1. - &gate))?)
            }),
            GeluErf => y_from.widened_by(x, [x], |g, [x]| {
                let distribution = (x * FRAC_1_SQRT_2)?.erf()?.affine(0.5, 0.5)?;
                let density = (x.sqr()? * -0.5)?.exp()? * (GELU_SCALE / 2.);
                g * (distribution + x * density)
            }),
            GeluTanh => y_from.widened_by(x, [x], |g, [x]| {
                let square = x.sqr()?;
                let tanh = (x * square.affine(GELU_SCALE * GELU_CUBIC, GELU_SCALE))?.tanh()?;
                let half_slope = square.affine(1.5 * GELU_SCALE * GELU_CUBIC, 0.5 * GELU_SCALE);
                g * (tanh.affine(0.5, 0.5)? + (x * (1. - tanh.sqr()?))? * half_slope)
            }),
        }
        .finish()
    }

    pub(crate) fn derive_binary(
        self,
        op: BinaryOp,
        a: Operand,
        b: Operand,
        y: &Tensor,
    ) -> Result<Tensor> {
        use BinaryOp::*;
        // A number is used in the compute type, so its gradient rule has it in that type too.
        let tensor = |operand| match operand {
            Operand::Tensor(tensor) => Ok(Tensor::clone(tensor)),
            Operand::Scalar(number) => {
                self.constant(number, y.dtype().compute_type(), ().into(), y.device())
            }
        };
        let (a, b, y_from) = (&tensor(a)?, &tensor(b)?, self.derive(y));
        Ok(match op {
            Add => y_from.by(a, [], |g, []| Ok(g.clone())).by(b, [], |g, []| Ok(g.clone())),
            Sub => y_from.by(a, [], |g, []| Ok(g.clone())).by(b, [], |g, []| -g),
            Mul => y_from.widened_by(a, [b], |g, [b]| g * b).widened_by(b, [a], |g, [a]| g * a),
            Div => {
                (y_from.widened_by(a, [b], |g, [b]| g / b))
                    .widened_by(b, [a, b], |g, [a, b]| (-g)? * ((a / b) / b))
            }
            Min | Max => {
                // Ties share the gradient, and a NaN gives it to both.
                let rule = move |g: &Tensor, [own, other]: [&Tensor; 2]| {
                    let loses = if op == Max { own.lt(other)? } else { own.gt(other)? };
                    zero_where(&loses, &own.eq(other)?.where_cond(&(g * 0.5)?, g)?)
                };
                y_from.widened_by(a, [a, b], rule).widened_by(b, [b, a], rule)
            }
            Pow => y_from
                .widened_by(a, [a, b], |g, [a, b]| {
                    zero_where(&b.eq(0.)?, &(g * (b * a.pow(&(b - 1.)?)))?)
                })
                .widened_by(b, [a, b, y], |g, [a, b, y]| {
                    g * zero_where(&(a.eq(0.)? * b.ge(0.))?, &(y * a.log())?)
                }),
        }
        .finish())
    }

    pub(crate) fn derive_select(
        self,
        condition: &Tensor,
        a: &Tensor,
        b: Operand,
        y: &Tensor,
    ) -> Tensor {
        let y_from =
            self.derive(y).by(a, [condition], |g, [it]| it.where_cond(g, &g.zeros_like()?));
        match b {
            Operand::Tensor(b) => y_from.by(b, [condition], |g, [it]| zero_where(it, g)),
            Operand::Scalar(_) => y_from,
        }
        .finish()
    }
}

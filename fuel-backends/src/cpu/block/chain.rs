//! A run of cheap `F32` operations, each on the result of the one before, which stays in registers.
//!
//! By itself such an operation waits on its loads and its store. Each link still rounds.

use fuel_core::{
    DType,
    kernel::{BinaryOp, Expr, UnaryOp},
};
use pulp::{Arch, Scalar, Simd, WithSimd};

use super::Lanes;

/// The most operands, the first among them.
pub(super) const MAX_OPERANDS: usize = 12;

/// What is done to the running value `x`, with the link's own operand `y`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Link {
    Add,
    Sub,
    /// `y − x`.
    SubFrom,
    Mul,
    Div,
    Min,
    Max,
    Square,
    Relu,
    Neg,
}

impl Link {
    pub fn of(expr: Expr, dtype: DType) -> Option<Self> {
        (dtype.compute_type() == DType::F32).then_some(match expr {
            Expr::Binary(BinaryOp::Mul, a, b) if a == b => Self::Square,
            Expr::Binary(_, a, b) if a == b => return None,
            Expr::Binary(BinaryOp::Add, ..) => Self::Add,
            Expr::Binary(BinaryOp::Sub, ..) => Self::Sub,
            Expr::Binary(BinaryOp::Mul, ..) => Self::Mul,
            Expr::Binary(BinaryOp::Div, ..) => Self::Div,
            Expr::Binary(BinaryOp::Min, ..) => Self::Min,
            Expr::Binary(BinaryOp::Max, ..) => Self::Max,
            Expr::Unary(UnaryOp::Relu, _) => Self::Relu,
            Expr::Unary(UnaryOp::Neg, _) => Self::Neg,
            _ => return None,
        })
    }

    /// The link that does the same with `x` and `y` swapped.
    pub fn swapped(self) -> Option<Self> {
        match self {
            Self::Add | Self::Mul => Some(self),
            Self::Sub => Some(Self::SubFrom),
            _ => None,
        }
    }

    pub fn has_operand(self) -> bool {
        !matches!(self, Self::Square | Self::Relu | Self::Neg)
    }
}

/// Runs `links` from `operands[0]` over `[lines, len]` values.
///
/// # Safety
/// There must be an operand for each link that has one, and they and `result` must be that large.
pub(super) unsafe fn run(
    arch: Arch,
    links: &[Link],
    operands: &[Lanes],
    result: Lanes,
    shape: [usize; 2],
) {
    arch.dispatch(Chain { links, operands, result, shape });
}

/// Made only by [`run`], whose caller vouches for it.
#[derive(Clone, Copy)]
struct Chain<'a> {
    links: &'a [Link],
    operands: &'a [Lanes],
    result: Lanes,
    shape: [usize; 2],
}

impl WithSimd for Chain<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let ([lines, len], lanes) = (self.shape, S::F32_LANES);
        for line in 0..lines {
            let mut at = 0;
            // SAFETY: each piece is within the line.
            unsafe {
                while at + 8 * lanes <= len {
                    self.piece::<S, 8>(simd, line, at);
                    at += 8 * lanes;
                }
                // The result overlaps no operand, so the last piece may overlap the one before.
                while at < len && len >= 4 * lanes && len - at > lanes {
                    self.piece::<S, 4>(simd, line, at.min(len - 4 * lanes));
                    at += 4 * lanes;
                }
                while at < len && len >= lanes {
                    self.piece::<S, 1>(simd, line, at.min(len - lanes));
                    at += lanes;
                }
                (at..len).for_each(|at| self.piece::<Scalar, 1>(Scalar::new(), line, at));
            }
        }
    }
}

impl Chain<'_> {
    #[inline(always)]
    unsafe fn piece<S: Simd, const N: usize>(self, simd: S, line: usize, at: usize) {
        let line_bytes = self.shape[1].wrapping_mul(size_of::<f32>());
        let start = |lanes: &Lanes| {
            lanes.address.wrapping_add(line.wrapping_mul(lanes.pitch(line_bytes))).cast::<f32>()
        };
        let mut operands = self.operands.iter();
        let mut values = [simd.splat_f32s(0.); N];
        macro_rules! with_operand {
            (|$x:pat_param, $y:ident| $body:expr) => {{
                let Some(operand) = operands.next() else { return };
                let start = start(operand);
                if operand.uniform {
                    // SAFETY: the caller vouches for the operand.
                    let $y = simd.splat_f32s(unsafe { *start });
                    for value in &mut values {
                        let $x = *value;
                        *value = $body;
                    }
                } else {
                    for (index, value) in values.iter_mut().enumerate() {
                        let vector = start.wrapping_add(at).cast::<S::f32s>().wrapping_add(index);
                        // SAFETY: the caller vouches for the operand.
                        let $y = unsafe { vector.read_unaligned() };
                        let $x = *value;
                        *value = $body;
                    }
                }
            }};
        }
        macro_rules! alone {
            (|$x:ident| $body:expr) => {
                for value in &mut values {
                    let $x = *value;
                    *value = $body;
                }
            };
        }
        // `x` if it is NaN or `wins`.
        macro_rules! extreme {
            ($x:ident, $y:ident, $wins:ident) => {
                simd.select_f32s(
                    simd.equal_f32s($x, $x),
                    simd.select_f32s(simd.$wins($x, $y), $x, $y),
                    $x,
                )
            };
        }
        with_operand!(|_, y| y);
        let zero = simd.splat_f32s(0.);
        for link in self.links {
            match link {
                Link::Add => with_operand!(|x, y| simd.add_f32s(x, y)),
                Link::Sub => with_operand!(|x, y| simd.sub_f32s(x, y)),
                Link::SubFrom => with_operand!(|x, y| simd.sub_f32s(y, x)),
                Link::Mul => with_operand!(|x, y| simd.mul_f32s(x, y)),
                Link::Div => with_operand!(|x, y| simd.div_f32s(x, y)),
                Link::Min => with_operand!(|x, y| extreme!(x, y, less_than_f32s)),
                Link::Max => with_operand!(|x, y| extreme!(x, y, greater_than_f32s)),
                Link::Square => alone!(|x| simd.mul_f32s(x, x)),
                Link::Relu => alone!(|x| simd.select_f32s(simd.less_than_f32s(x, zero), zero, x)),
                Link::Neg => alone!(|x| simd.xor_f32s(x, simd.splat_f32s(-0.))),
            }
        }
        // SAFETY: the caller vouches for the result.
        unsafe {
            start(&self.result).cast_mut().add(at).cast::<[S::f32s; N]>().write_unaligned(values)
        };
    }
}

//! A run of cheap `F32` operations, each on the result of the one before, which stays in registers.
//!
//! By itself such an operation waits on its loads and its store. Each link still rounds.

use fuel_core::{
    DType,
    kernel::{BinaryOp, CompareOp, Expr, UnaryOp},
};
use pulp::{Arch, Scalar, Simd, WithSimd};

use super::Lanes;

/// The most operands, the first among them.
pub(super) const MAX_OPERANDS: usize = 12;

/// Shorter lines are worked on a few together, so that they share the cost of choosing a link.
pub(super) const LONG_LINE: usize = 256;
const TOGETHER: usize = 3;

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
    Abs,
    /// `x` where the comparison of two more operands comes out as `keeps_if`, and else `y`.
    Choose {
        test: Test,
        keeps_if: bool,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Test {
    Equal,
    Less,
    AtMost,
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
            Expr::Unary(UnaryOp::Abs, _) => Self::Abs,
            _ => return None,
        })
    }

    /// The link that keeps `x` where `op` holds of `sides`, and the order in which it takes those.
    pub fn choosing(op: CompareOp, [a, b]: [usize; 2]) -> (Self, [usize; 2]) {
        let (test, sides) = match op {
            CompareOp::Eq | CompareOp::Ne => (Test::Equal, [a, b]),
            CompareOp::Lt => (Test::Less, [a, b]),
            CompareOp::Gt => (Test::Less, [b, a]),
            CompareOp::Le => (Test::AtMost, [a, b]),
            CompareOp::Ge => (Test::AtMost, [b, a]),
        };
        (Self::Choose { test, keeps_if: op != CompareOp::Ne }, sides)
    }

    /// The link that does the same with `x` and `y` swapped.
    pub fn swapped(self) -> Option<Self> {
        match self {
            Self::Add | Self::Mul => Some(self),
            Self::Sub => Some(Self::SubFrom),
            Self::Choose { test, keeps_if } => Some(Self::Choose { test, keeps_if: !keeps_if }),
            _ => None,
        }
    }

    pub fn has_operand(self) -> bool {
        !matches!(self, Self::Square | Self::Relu | Self::Neg | Self::Abs)
    }
}

/// Runs `links` from `operands[0]` over `[lines, len]` values.
///
/// # Safety
/// Each link must have its operands, and they and `result` must be that large.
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
        let grouped =
            if (lanes..LONG_LINE).contains(&len) { lines / TOGETHER * TOGETHER } else { 0 };
        // SAFETY: each piece is within its lines. The result overlaps no operand, so the last piece
        // may overlap the one before.
        unsafe {
            for line in (0..grouped).step_by(TOGETHER) {
                let mut at = 0;
                while at + 4 * lanes <= len {
                    self.piece::<S, TOGETHER, 4>(simd, line, at);
                    at += 4 * lanes;
                }
                while at + lanes < len && len >= 2 * lanes {
                    self.piece::<S, TOGETHER, 2>(simd, line, at.min(len - 2 * lanes));
                    at += 2 * lanes;
                }
                while at < len {
                    self.piece::<S, TOGETHER, 1>(simd, line, at.min(len - lanes));
                    at += lanes;
                }
            }
            for line in grouped..lines {
                let mut at = 0;
                while at + 8 * lanes <= len {
                    self.piece::<S, 1, 8>(simd, line, at);
                    at += 8 * lanes;
                }
                while at + lanes < len && len >= 4 * lanes {
                    self.piece::<S, 1, 4>(simd, line, at.min(len - 4 * lanes));
                    at += 4 * lanes;
                }
                while at < len && len >= lanes {
                    self.piece::<S, 1, 1>(simd, line, at.min(len - lanes));
                    at += lanes;
                }
                (at..len).for_each(|at| self.piece::<Scalar, 1, 1>(Scalar::new(), line, at));
            }
        }
    }
}

impl Chain<'_> {
    /// `N` vectors from `at` on, in each of `LINES` lines from `line` on.
    #[inline(always)]
    unsafe fn piece<S: Simd, const LINES: usize, const N: usize>(
        self,
        simd: S,
        line: usize,
        at: usize,
    ) {
        let line_bytes = self.shape[1].wrapping_mul(size_of::<f32>());
        let start = |lanes: &Lanes, after: usize| {
            let offset = line.wrapping_add(after).wrapping_mul(lanes.pitch(line_bytes));
            lanes.address.wrapping_add(offset).cast::<f32>()
        };
        let mut operands = self.operands.iter();
        let mut values = [[simd.splat_f32s(0.); N]; LINES];
        // Each name after the first takes the next operand. A loop for each kind of a lone operand
        // lets its loads be part of the operations.
        macro_rules! each {
            (|$x:pat_param, $y:ident| $body:expr) => {{
                let Some($y) = operands.next() else { return };
                match $y.is_uniform() {
                    true => each!(@all $x, $body, $y true),
                    false => each!(@all $x, $body, $y false),
                }
            }};
            (|$x:ident $(, $name:ident)*| $body:expr) => {{
                $(let Some($name) = operands.next() else { return };)*
                each!(@all $x, $body $(, $name $name.is_uniform())*)
            }};
            (@all $x:pat_param, $body:expr $(, $name:ident $is_uniform:expr)*) => {
                for line in 0..LINES {
                    // SAFETY: the caller vouches for the operand.
                    $(let $name: [S::f32s; N] = unsafe {
                        match $is_uniform {
                            true => [simd.splat_f32s(*start($name, line)); N],
                            false => start($name, line).add(at).cast::<[_; N]>().read_unaligned(),
                        }
                    };)*
                    for index in 0..N {
                        let $x = values[line][index];
                        $(let $name = $name[index];)*
                        values[line][index] = $body;
                    }
                }
            };
        }
        each!(|_, first| first);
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
        macro_rules! choose {
            ($holds:ident, $keeps_if:expr) => {
                match $keeps_if {
                    true => each!(|x, y, a, b| simd.select_f32s(simd.$holds(a, b), x, y)),
                    false => each!(|x, y, a, b| simd.select_f32s(simd.$holds(a, b), y, x)),
                }
            };
        }
        let zero = simd.splat_f32s(0.);
        for link in self.links {
            match *link {
                Link::Add => each!(|x, y| simd.add_f32s(x, y)),
                Link::Sub => each!(|x, y| simd.sub_f32s(x, y)),
                Link::SubFrom => each!(|x, y| simd.sub_f32s(y, x)),
                Link::Mul => each!(|x, y| simd.mul_f32s(x, y)),
                Link::Div => each!(|x, y| simd.div_f32s(x, y)),
                Link::Min => each!(|x, y| extreme!(x, y, less_than_f32s)),
                Link::Max => each!(|x, y| extreme!(x, y, greater_than_f32s)),
                Link::Square => each!(|x| simd.mul_f32s(x, x)),
                Link::Relu => each!(|x| simd.select_f32s(simd.less_than_f32s(x, zero), zero, x)),
                Link::Neg => each!(|x| simd.xor_f32s(x, simd.splat_f32s(-0.))),
                Link::Abs => each!(|x| simd.abs_f32s(x)),
                Link::Choose { test: Test::Equal, keeps_if } => choose!(equal_f32s, keeps_if),
                Link::Choose { test: Test::Less, keeps_if } => choose!(less_than_f32s, keeps_if),
                Link::Choose { test: Test::AtMost, keeps_if } => {
                    choose!(less_than_or_equal_f32s, keeps_if)
                }
            }
        }
        for (line, values) in values.into_iter().enumerate() {
            let result = start(&self.result, line).cast_mut().wrapping_add(at);
            // SAFETY: the caller vouches for the result.
            unsafe { result.cast::<[S::f32s; N]>().write_unaligned(values) };
        }
    }
}

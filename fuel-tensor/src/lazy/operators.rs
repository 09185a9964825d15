//! `+`, `-`, `*` and `/`. Each gives a `Result`, and takes one beside a tensor, so that a formula
//! needs a single `?`.

use std::{borrow::Borrow, ops};

use fuel_core::{Result, kernel::BinaryOp};

use super::Call;
use crate::Tensor;

macro_rules! operator {
    ($Op:ident, $method:ident) => {
        operator!($Op, $method, Tensor);
        operator!($Op, $method, &Tensor);
    };
    ($Op:ident, $method:ident, $Tensor:ty) => {
        operator!(@impl $Op, $method, <B> |a: $Tensor, b: B| binary(a.borrow(), b.borrow()));
        operator!(@impl $Op, $method, <B> |a: $Tensor, b: Result<B>| binary(a.borrow(), b?.borrow()));
        operator!(@impl $Op, $method, <B> |a: Result<B>, b: $Tensor| binary(a?.borrow(), operand(&b)));
        operator!(@impl $Op, $method, |a: $Tensor, b: f64| binary(a.borrow(), b));
        operator!(@impl $Op, $method, |a: f64, b: $Tensor| binary_from(a, b.borrow()));
    };
    (
        @impl $Op:ident, $method:ident, $(<$B:ident>)?
        |$a:ident: $Left:ty, $b:ident: $Right:ty| $how:ident($left:expr, $right:expr)
    ) => {
        impl$(<$B: Borrow<Tensor>>)? ops::$Op<$Right> for $Left {
            type Output = Result<Tensor>;

            #[track_caller]
            fn $method(self, $b: $Right) -> Result<Tensor> {
                let $a = self;
                Call::to(stringify!($method)).$how(BinaryOp::$Op, $left, $right)
            }
        }
    };
}

operator!(Add, add);
operator!(Sub, sub);
operator!(Mul, mul);
operator!(Div, div);

/// Names the type that `borrow` should give, where nothing else does.
fn operand(tensor: &impl Borrow<Tensor>) -> &Tensor {
    tensor.borrow()
}

impl ops::Neg for &Tensor {
    type Output = Result<Tensor>;

    #[track_caller]
    fn neg(self) -> Result<Tensor> {
        Tensor::neg(self)
    }
}

impl ops::Neg for Tensor {
    type Output = Result<Tensor>;

    #[track_caller]
    fn neg(self) -> Result<Tensor> {
        Tensor::neg(&self)
    }
}

use fuel_tensor::op::CmpOp;

use super::prelude::*;

pub fn all() -> Vec<Case> {
    cases! {
        Numbers => {
            neg(x = each()) => x.neg(), "-x";
            abs(x = each()) => x.abs(), "x.abs()";
            sign(x = each()) => x.sign(), "x.sign()";
            relu(x = each()) => x.relu(), "x.relu()";
            floor(x = each()) => x.floor(), "x.floor()";
            ceil(x = each()) => x.ceil(), "x.ceil()";
            round(x = each()) => x.round(), "x.round()";
            trunc(x = each()) => x.trunc(), "x.trunc()";
            sqr(x = each()) => x.sqr(), "x.square()";
            affine(x = each()) => x.affine(3., 2.), "x * 3 + 2";
            powf(x = each()) => x.powf(3.), "x ** 3";
            powf(x = each()) => x.powf(2.), "x ** 2";
            powf(x = each()) => x.powf(1.), "x ** 1";
            powf(x = each()) => x.powf(0.), "x ** 0";
            powf(x = each()) => x.powf(4.), "x ** 4";
            add(x = each(), y = each()) => x + y, "x + y";
            add(x = any([2, 1, 3]), y = any([2, 1])) => x.broadcast_add(y), "x + y";
            add(x = any(()), y = any([3])) => x.add(y), "x + y";
            add(x = any([0, 3]), y = any([3])) => x + y, "x + y";
            add(x = each()) => 2. + x, "2 + x";
            sub(x = each(), y = each()) => x - y, "x - y";
            sub(x = any([3]), y = any([2, 3])) => x.broadcast_sub(y), "x - y";
            sub(x = each()) => 1. - x, "1 - x";
            mul(x = each(), y = each()) => x * y, "x * y";
            mul(x = any([2, 1]), y = any([3])) => x.broadcast_mul(y), "x * y";
            mul(x = each()) => x * 0., "x * 0";
            div(x = each(), y = each_positive()) => x / y, "divide(x, y)";
            div(x = any([2, 3]), y = positive([2, 1])) => x.broadcast_div(y), "divide(x, y)";
            div(x = each()) => x / 3., "divide(x, 3)";
            remainder(x = each(), y = each_positive().frozen()) => x.remainder(y), "x % y";
            remainder(x = positive([2, 3]), y = positive([3])) => x.remainder(y), "x % y";
            remainder(x = each()) => x.remainder(3), "x % 3";
            pow(x = each_positive(), y = each_positive()) => x.pow(y), "x ** y";
            pow(x = positive([2, 1]), y = positive([3])) => x.broadcast_pow(y), "x ** y";
            minimum(x = each(), y = each()) => x.minimum(y), "x.minimum(y)";
            minimum(x = any([2, 3]), y = any([3])) => x.broadcast_minimum(y), "x.minimum(y)";
            maximum(x = each(), y = each()) => x.maximum(y), "x.maximum(y)";
            maximum(x = any([2, 1]), y = any([3])) => x.broadcast_maximum(y), "x.maximum(y)";
            maximum(x = each()) => x.maximum(1), "x.maximum(torch.tensor(1))";
            clamp(x = each()) => x.clamp(0, 1), "x.clamp(0, 1)";
            clamp(x = any([2, 4]), y = any([4])) => x.clamp(y, 7), "x.clamp(y, torch.tensor(7))";
            clamp(x = each()) => x.clamp(3, 1), "x.clamp(3, 1)";
        }
        Floats => {
            recip(x = each()) => x.recip(), "x.reciprocal()";
            sqrt(x = each_positive()) => x.sqrt(), "x.sqrt()";
            rsqrt(x = each_positive()) => x.rsqrt(), "x.rsqrt()";
            exp(x = each()) => x.exp(), "x.exp()";
            expm1(x = each()) => x.expm1(), "x.expm1()";
            log(x = each_positive()) => x.log(), "x.log()";
            log1p(x = each_positive()) => x.log1p(), "x.log1p()";
            sin(x = each()) => x.sin(), "x.sin()";
            cos(x = each()) => x.cos(), "x.cos()";
            tanh(x = each()) => x.tanh(), "x.tanh()";
            erf(x = each()) => x.erf(), "x.erf()";
            sigmoid(x = each()) => x.sigmoid(), "x.sigmoid()";
            silu(x = each()) => x.silu(), "F.silu(x)";
            gelu(x = each()) => x.gelu(), "F.gelu(x, approximate='tanh')";
            gelu_erf(x = each()) => x.gelu_erf(), "F.gelu(x)";
            elu(x = each()) => x.elu(0.5), "F.elu(x, 0.5)";
            round_to(x = each()) => x.round_to(1), "x.round(decimals=1)";
            round_to(x = each()) => x.round_to(-1), "x.round(decimals=-1)";
            powf(x = each_positive()) => x.powf(0.5), "x ** 0.5";
            powf(x = each_positive()) => x.powf(-0.5), "x ** -0.5";
            powf(x = each()) => x.powf(-1.), "x ** -1";
            powf(x = each()) => x.powf(-2.), "x ** -2";
            powf(x = each_positive()) => x.powf(1.5), "x ** 1.5";
            div(x = each_positive()) => 0.5 / x, "torch.tensor(0.5) / x";
            remainder(x = each()) => x.remainder(-0.75), "x % -0.75";
        }
        AllTo(DType::Bool) => {
            eq(x = each(), y = each()) => x.eq(y), "x == y";
            eq(x = each()) => x.eq(0.5), "x == 0.5";
            ne(x = each(), y = each()) => x.ne(y), "x != y";
            lt(x = each(), y = each()) => x.lt(y), "x < y";
            lt(x = any([2, 1]), y = any([3])) => x.broadcast_lt(y), "x < y";
            le(x = each(), y = each()) => x.le(y), "x <= y";
            gt(x = each(), y = each()) => x.gt(y), "x > y";
            gt(x = each()) => x.gt(-1.5), "x > -1.5";
            ge(x = each(), y = each()) => x.ge(y), "x >= y";
            cmp(x = each()) => x.cmp(1, CmpOp::Ge), "x >= 1";
            logical_not(x = each()) => x.logical_not(), "x.logical_not()";
            logical_and(x = each(), y = each()) => x.logical_and(y), "x.logical_and(y)";
            logical_and(x = any([3]), y = mask([2, 1])) => x.logical_and(y), "x.logical_and(y)";
            logical_or(x = each(), y = each()) => x.logical_or(y), "x.logical_or(y)";
            logical_xor(x = each(), y = each()) => x.logical_xor(y), "x.logical_xor(y)";
            isnan(x = each()) => x.isnan(), "x.isnan()";
            isinf(x = each()) => x.isinf(), "x.isinf()";
            isfinite(x = each()) => x.isfinite(), "x.isfinite()";
        }
        Asked(DType::F64) => {
            to_dtype(x = each()) => x.to_dtype(DType::F64), "x.double()";
        }
        Asked(DType::Bool) => {
            to_dtype(x = each()) => x.to_dtype(DType::Bool), "x.bool()";
        }
        Asked(DType::I32) => {
            to_dtype(x = positive([2, 3])) => x.to_dtype(DType::I32), "x.int()";
        }
    }
}

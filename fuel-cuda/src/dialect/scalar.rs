//! Scalar types and operations in CUDA C.
//!
//! Each result initialises a variable of its type, which wraps an integer. Signed overflow is
//! undefined in C, so signed integers compute as unsigned.

use fuel_core::{
    DType, Scalar,
    kernel::{BinaryOp, UnaryOp},
};

/// The prelude names its types as Fuel does.
pub(super) fn type_name(dtype: DType) -> &'static str {
    dtype.as_str()
}

fn unsigned(dtype: DType) -> &'static str {
    if dtype == DType::I64 { "u64" } else { "u32" }
}

pub(super) fn from_bits(dtype: DType, bits: &str) -> String {
    match dtype {
        DType::F32 => format!("__uint_as_float({bits})"),
        DType::F64 => format!("__longlong_as_double((i64)({bits}))"),
        _ => format!("({})({bits})", type_name(dtype)),
    }
}

pub(super) fn literal(value: Scalar, dtype: DType) -> String {
    let float = value.as_f64();
    match dtype {
        DType::F32 if float.is_finite() => format!("{:e}f", float as f32),
        DType::F64 if float.is_finite() => format!("{float:e}"),
        DType::F32 => from_bits(dtype, &format!("{:#x}u", (float as f32).to_bits())),
        DType::F64 => from_bits(dtype, &format!("{:#x}ull", float.to_bits())),
        _ => from_bits(dtype, &format!("{:#x}ull", value.as_i64())),
    }
}

pub(super) fn cast(from: DType, to: DType, value: &str) -> String {
    match to {
        DType::I32 if from.is_float() => format!("saturate_i32({value})"),
        _ if from.is_float() && !to.is_float() => {
            format!("({})saturate_i64({value})", type_name(to))
        }
        _ => format!("({}){value}", type_name(to)),
    }
}

pub(super) fn unary(op: UnaryOp, dtype: DType, x: &str) -> String {
    use UnaryOp::*;
    let suffix = if dtype == DType::F32 { "f" } else { "" };
    let call = |function: &str| format!("{function}{suffix}({x})");
    let negated = || format!("({})0 - ({0}){x}", unsigned(dtype));
    match op {
        Sign if matches!(dtype, DType::U8 | DType::U32) => format!("{x} != 0"),
        Abs | Relu if matches!(dtype, DType::U8 | DType::U32) => x.into(),
        Neg if !dtype.is_float() => negated(),
        Abs if !dtype.is_float() => format!("{x} < 0 ? {} : {x}", negated()),
        Floor | Ceil | Round if !dtype.is_float() => x.into(),
        Neg => format!("-({x})"),
        Abs => call("fabs"),
        Sign => format!("({x} > 0) - ({x} < 0)"),
        Relu => format!("{x} < 0 ? 0 : {x}"),
        Floor => call("floor"),
        Ceil => call("ceil"),
        Round => call("rint"),
        Recip => format!("1 / {x}"),
        Sqrt => call("sqrt"),
        Exp => call("exp"),
        Expm1 => call("expm1"),
        Log => call("log"),
        Log1p => call("log1p"),
        Sin => call("sin"),
        Cos => call("cos"),
        Tanh => call("tanh"),
        Erf => call("erf"),
        Sigmoid => format!("sigmoid({x})"),
        Silu => format!("{x} * sigmoid({x})"),
        GeluErf => format!("gelu_erf({x})"),
        GeluTanh => format!("gelu_tanh({x})"),
    }
}

pub(super) fn binary(op: BinaryOp, dtype: DType, a: &str, b: &str) -> String {
    use BinaryOp::*;
    let is_signed = matches!(dtype, DType::I32 | DType::I64);
    let infix = |symbol: &str| match is_signed {
        true => format!("({}){a} {symbol} ({0}){b}", unsigned(dtype)),
        false => format!("{a} {symbol} {b}"),
    };
    let pick = |symbol: &str| match dtype.is_float() {
        true => format!("({a} != {a}) | ({a} {symbol} {b}) ? {a} : {b}"),
        false => format!("{a} {symbol} {b} ? {a} : {b}"),
    };
    match op {
        Add => infix("+"),
        Sub => infix("-"),
        Mul => infix("*"),
        Div if is_signed => format!("{b} == -1 ? {} : {a} / {b}", unary(UnaryOp::Neg, dtype, a)),
        Div => infix("/"),
        Min => pick("<"),
        Max => pick(">"),
        Pow if dtype == DType::F32 => format!("powf({a}, {b})"),
        Pow if dtype == DType::F64 => format!("pow({a}, {b})"),
        Pow => format!("integer_power({a}, {b})"),
    }
}

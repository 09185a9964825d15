//! Element types.

use std::{fmt, str::FromStr};

use half::{bf16, f16};
use serde::{Deserialize, Serialize};

use crate::{Error, Scalar};

/// The type of a tensor's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DType {
    /// False or true, stored as the byte 0 or 1. It acts as `U8` in arithmetic and reads.
    Bool,
    /// Unsigned 8-bit integer.
    U8,
    /// Unsigned 32-bit integer.
    U32,
    /// Signed 32-bit integer.
    I32,
    /// Signed 64-bit integer.
    I64,
    /// 16-bit float with the range of `F32`, computed in `F32`.
    BF16,
    /// IEEE half precision, computed in `F32`.
    F16,
    /// IEEE single precision.
    F32,
    /// IEEE double precision.
    F64,
}

impl DType {
    /// Every dtype.
    pub const ALL: [Self; 9] = {
        use DType::*;
        [Bool, U8, U32, I32, I64, BF16, F16, F32, F64]
    };

    /// The name in lower case, as [`FromStr`] reads it.
    pub const fn as_str(&self) -> &'static str {
        match self {
            Self::Bool => "bool",
            Self::U8 => "u8",
            Self::U32 => "u32",
            Self::I32 => "i32",
            Self::I64 => "i64",
            Self::BF16 => "bf16",
            Self::F16 => "f16",
            Self::F32 => "f32",
            Self::F64 => "f64",
        }
    }

    /// The bytes that one stored element takes.
    pub const fn size_in_bytes(&self) -> usize {
        match self {
            Self::Bool | Self::U8 => 1,
            Self::BF16 | Self::F16 => 2,
            Self::U32 | Self::I32 | Self::F32 => 4,
            Self::I64 | Self::F64 => 8,
        }
    }

    /// Whether this is a floating-point type.
    pub const fn is_float(&self) -> bool {
        matches!(self, Self::BF16 | Self::F16 | Self::F32 | Self::F64)
    }

    /// Whether this is an integer type or `Bool`.
    pub const fn is_int(&self) -> bool {
        !self.is_float()
    }

    /// Whether this is `BF16` or `F16`.
    pub const fn is_half(&self) -> bool {
        matches!(self, Self::BF16 | Self::F16)
    }

    /// The type that kernels compute in: `F32` for half types, `U8` for `Bool`, else itself.
    pub const fn compute_type(&self) -> Self {
        match self {
            Self::BF16 | Self::F16 => Self::F32,
            Self::Bool => Self::U8,
            other => *other,
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl FromStr for DType {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let named = |dtype: &Self| dtype.as_str().eq_ignore_ascii_case(name.trim());
        Self::ALL.into_iter().find(named).ok_or_else(|| {
            let known = Self::ALL.map(|dtype| dtype.as_str()).join(", ");
            Error::DType(format!("unknown dtype {name:?}: expected one of {known}"))
        })
    }
}

/// A Rust type that is a tensor's element.
pub trait WithDType:
    bytemuck::Pod + PartialOrd + fmt::Debug + fmt::Display + Send + Sync + 'static
{
    /// The matching dtype.
    const DTYPE: DType;

    /// The exact value.
    fn to_scalar(self) -> Scalar;

    /// Converts as [`Scalar::cast`] does.
    fn from_scalar(value: Scalar) -> Self;

    /// Converts as [`Scalar::cast`] does.
    fn from_f64(value: f64) -> Self {
        Self::from_scalar(Scalar::Float(value))
    }

    /// The nearest `f64`.
    fn to_f64(self) -> f64 {
        self.to_scalar().as_f64()
    }
}

/// An integer element type.
pub trait IntDType: WithDType {}

/// A floating-point element type.
pub trait FloatDType: WithDType {}

macro_rules! element {
    ($type:ty, $dtype:ident, $family:ident, $kind:ident, |$value:ident| $convert:expr) => {
        impl WithDType for $type {
            const DTYPE: DType = DType::$dtype;

            fn to_scalar(self) -> Scalar {
                Scalar::$kind(self.into())
            }

            fn from_scalar($value: Scalar) -> Self {
                $convert
            }
        }

        impl $family for $type {}
    };
}

element!(u8, U8, IntDType, Int, |value| value.as_i64() as u8);
element!(u32, U32, IntDType, Int, |value| value.as_i64() as u32);
element!(i32, I32, IntDType, Int, |value| match value {
    Scalar::Float(float) => float as i32,
    Scalar::Int(int) => int as i32,
});
element!(i64, I64, IntDType, Int, |value| value.as_i64());
element!(bf16, BF16, FloatDType, Float, |value| bf16::from_f32(f32::from_scalar(value)));
element!(f16, F16, FloatDType, Float, |value| f16::from_f32(f32::from_scalar(value)));
element!(f32, F32, FloatDType, Float, |value| match value {
    Scalar::Float(float) => float as f32,
    Scalar::Int(int) => int as f32,
});
element!(f64, F64, FloatDType, Float, |value| value.as_f64());

/// Evaluates `$body` with `$T` naming the Rust type that stores `$dtype` (`u8` for `Bool`).
#[macro_export]
macro_rules! with_element_type {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::with_element_type!(@match $dtype, $T, $body,
            Bool u8, U8 u8, U32 u32, I32 i32, I64 i64,
            BF16 ::half::bf16, F16 ::half::f16, F32 f32, F64 f64)
    };
    (@match $dtype:expr, $T:ident, $body:expr, $($name:ident $type:ty),*) => {
        match $dtype {
            $($crate::DType::$name => {
                type $T = $type;
                $body
            })*
        }
    };
}

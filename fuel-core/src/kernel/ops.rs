//! The scalar operations that kernels are made of. Values follow PyTorch.

use crate::DType;

macro_rules! operations {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $name {
            $($(#[$variant_doc])* $variant,)+
        }

        impl $name {
            /// Every one of them.
            pub const ALL: &[Self] = &[$(Self::$variant),+];
        }
    };
}

operations! {
    /// A function of one value.
    UnaryOp {
        /// `-x`, wrapping for integers.
        Neg,
        /// `|x|`, wrapping for integers.
        Abs,
        /// −1, 0 or 1; 0 for NaN.
        Sign,
        /// `x` unless it is negative, then 0. NaN stays.
        Relu,
        /// Rounds down.
        Floor,
        /// Rounds up.
        Ceil,
        /// Rounds to nearest, ties to even.
        Round,
        /// `1 / x`.
        Recip,
        /// The square root.
        Sqrt,
        /// `eˣ`.
        Exp,
        /// `eˣ − 1`, accurate near 0.
        Expm1,
        /// The natural logarithm.
        Log,
        /// `log(1 + x)`, accurate near 0.
        Log1p,
        /// The sine.
        Sin,
        /// The cosine.
        Cos,
        /// The hyperbolic tangent.
        Tanh,
        /// The error function.
        Erf,
        /// `1 / (1 + e⁻ˣ)`.
        Sigmoid,
        /// `x · sigmoid(x)`.
        Silu,
        /// `x · Φ(x)`, with `Φ` the normal distribution function.
        GeluErf,
        /// `x / 2 · (1 + tanh(√(2/π) · (x + 0.044715 x³)))`.
        GeluTanh,
    }
}

impl UnaryOp {
    /// Whether the op is defined for `dtype`.
    pub fn takes(self, dtype: DType) -> bool {
        use UnaryOp::*;
        dtype.is_float() || matches!(self, Neg | Abs | Sign | Relu | Floor | Ceil | Round)
    }
}

operations! {
    /// A function of two values. Integers wrap.
    BinaryOp {
        /// `a + b`.
        Add,
        /// `a − b`.
        Sub,
        /// `a · b`.
        Mul,
        /// `a / b`. Integers round toward zero; dividing one by zero is a fault, and gives 0.
        Div,
        /// `a` if it is NaN or less than `b`, else `b`.
        Min,
        /// `a` if it is NaN or greater than `b`, else `b`.
        Max,
        /// `aᵇ`, with C's special cases. A negative integer exponent gives 0 unless `|a|` is 1.
        Pow,
    }
}

impl BinaryOp {
    /// Whether some operands of `dtype` make the op fault.
    pub fn can_fault(self, dtype: DType) -> bool {
        self == Self::Div && dtype.is_int()
    }
}

operations! {
    /// A comparison. Only `Ne` holds when an operand is NaN.
    CompareOp {
        /// `a == b`.
        Eq,
        /// `a != b`.
        Ne,
        /// `a < b`.
        Lt,
        /// `a <= b`.
        Le,
        /// `a > b`.
        Gt,
        /// `a >= b`.
        Ge,
    }
}

operations! {
    /// A reduction of one row.
    ReduceOp {
        /// The sum, wrapping for integers. The rounding error must not grow with the row's length
        /// as a plain loop's does: twenty million ones add up to twenty million.
        Sum,
        /// The sum of floats divided by their number, before rounding to the dtype.
        Mean,
        /// The product, wrapping for integers.
        Prod,
        /// The least; NaN if there is one.
        Min,
        /// The greatest; NaN if there is one.
        Max,
        /// The `U32` index of the first NaN, or else of the first least.
        ArgMin,
        /// The `U32` index of the first NaN, or else of the first greatest.
        ArgMax,
    }
}

impl ReduceOp {
    /// Whether the result is an index into the row.
    pub fn gives_index(self) -> bool {
        matches!(self, Self::ArgMin | Self::ArgMax)
    }
}

operations! {
    /// How [Philox](crate::philox) words become values.
    ///
    /// A dtype of up to four bytes takes one word for each element: position `p` uses word `p % 4`
    /// of block `counter + p / 4`. One of eight bytes takes wide word `p % 2` of block
    /// `counter + p / 2`.
    Distribution {
        /// The word itself, as `U32` or `I64`.
        Bits,
        /// A float in `[0, 1)`: the word's top bits, as many as the dtype's significand has.
        Uniform,
        /// A standard normal float, by Box–Muller. An even position and the next take uniform `u`
        /// and `v` from their words, in the compute type, and get `√(−2 log(1 − u))` times the
        /// cosine and the sine of `2πv`.
        Normal,
    }
}

impl Distribution {
    /// Whether the distribution gives values of `dtype`.
    pub fn gives(self, dtype: DType) -> bool {
        match self {
            Self::Bits => matches!(dtype, DType::U32 | DType::I64),
            Self::Uniform | Self::Normal => dtype.is_float(),
        }
    }

    /// How many elements of `dtype` one block gives.
    pub const fn elements_per_block(dtype: DType) -> usize {
        if dtype.size_in_bytes() == 8 { 2 } else { 4 }
    }

    /// How many bits of a word a uniform float of `dtype` takes.
    pub const fn uniform_bits(dtype: DType) -> u32 {
        match dtype {
            DType::BF16 => half::bf16::MANTISSA_DIGITS,
            DType::F16 => half::f16::MANTISSA_DIGITS,
            DType::F64 => f64::MANTISSA_DIGITS,
            _ => f32::MANTISSA_DIGITS,
        }
    }
}

operations! {
    /// A reduction of one window of floats.
    PoolOp {
        /// The sum. An epilogue makes it an average.
        Sum,
        /// The greatest; NaN if there is one, and −∞ if the window is all padding.
        Max,
        /// Where in its plane the first NaN or else the first greatest is, as the `U32`
        /// `row * width + column`; 0 if the window is all padding.
        ArgMax,
    }
}

operations! {
    /// How a scatter updates an element.
    ScatterOp {
        /// Replaces it. Of several updates to one element, the last stays.
        Set,
        /// Adds to it. Several updates to one element add up.
        Add,
    }
}

operations! {
    /// What a scan accumulates.
    ScanOp {
        /// The running sum.
        Sum,
        /// The running product.
        Prod,
    }
}

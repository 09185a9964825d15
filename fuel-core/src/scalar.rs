//! One value of any dtype.

use crate::{DType, WithDType, with_element_type};

/// One value of any dtype, held exactly.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Scalar {
    /// A value of a float dtype.
    Float(f64),
    /// A value of an integer dtype, or `Bool` as 0 or 1.
    Int(i64),
}

impl Scalar {
    /// The nearest `f64`.
    pub fn as_f64(self) -> f64 {
        match self {
            Self::Float(float) => float,
            Self::Int(int) => int as f64,
        }
    }

    /// The value truncated toward zero, saturating; NaN gives 0.
    pub fn as_i64(self) -> i64 {
        match self {
            Self::Float(float) => float as i64,
            Self::Int(int) => int,
        }
    }

    /// Whether the value is not zero. NaN is true.
    pub fn is_true(self) -> bool {
        self.as_f64() != 0.0
    }

    /// Whether the value is NaN.
    pub fn is_nan(self) -> bool {
        self.as_f64().is_nan()
    }

    /// The value after conversion to `dtype`.
    ///
    /// Floats round to nearest, ties to even, and reach the half types by way of `F32`. Integers
    /// wrap. A float becomes an integer by truncation, with NaN as 0: it saturates in `I32` and
    /// `I64`, and wraps from `I64` into the unsigned types. Anything but zero is true.
    pub fn cast(self, dtype: DType) -> Self {
        if dtype == DType::Bool {
            return Self::Int(self.is_true().into());
        }
        with_element_type!(dtype, T => T::from_scalar(self).to_scalar())
    }

    /// Element `index` of `bytes`, which need not be aligned.
    ///
    /// # Panics
    /// If `bytes` ends before that element does.
    pub fn read(bytes: &[u8], dtype: DType, index: usize) -> Self {
        let size = dtype.size_in_bytes();
        let element = &bytes[index * size..][..size];
        with_element_type!(dtype, T => bytemuck::pod_read_unaligned::<T>(element).to_scalar())
    }

    /// Stores the value as element `index` of `bytes`, which need not be aligned.
    ///
    /// # Panics
    /// If `bytes` ends before that element does.
    pub fn write(self, bytes: &mut [u8], dtype: DType, index: usize) {
        let size = dtype.size_in_bytes();
        let (element, value) = (&mut bytes[index * size..][..size], self.cast(dtype));
        with_element_type!(dtype, T => {
            element.copy_from_slice(bytemuck::bytes_of(&T::from_scalar(value)));
        });
    }
}

impl<T: WithDType> From<T> for Scalar {
    fn from(value: T) -> Self {
        value.to_scalar()
    }
}

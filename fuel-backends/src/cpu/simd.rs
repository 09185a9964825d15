//! The choice of vector instructions, made at run time.

use std::{fmt, str::FromStr};

use fuel_core::{Error, Result};
use pulp::{Arch, Simd, WithSimd};

/// A set of vector instructions that the CPU backend has kernels for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SimdLevel {
    /// x86-64-v4.
    Avx512,
    /// x86-64-v3: AVX2 with FMA.
    Avx2,
    /// 64-bit Arm.
    Neon,
    /// Only what every processor of the build's target has.
    Scalar,
}

impl SimdLevel {
    const ALL: [Self; 4] = [Self::Avx512, Self::Avx2, Self::Neon, Self::Scalar];

    /// The levels that this processor has, widest first.
    pub fn available() -> Vec<Self> {
        Self::ALL.into_iter().filter(|level| level.arch().is_some()).collect()
    }

    pub(super) fn arch(self) -> Option<Arch> {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => pulp::x86::V4::try_new().map(Arch::V4),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => pulp::x86::V3::try_new().map(Arch::V3),
            #[cfg(target_arch = "aarch64")]
            Self::Neon => pulp::aarch64::Neon::try_new().map(Arch::Neon),
            Self::Scalar => Some(Arch::Scalar),
            _ => None,
        }
    }

    /// How many `F32` values a vector holds.
    pub(super) fn width(self) -> usize {
        match self {
            Self::Avx512 => 16,
            Self::Avx2 => 8,
            Self::Neon => 4,
            Self::Scalar => 1,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Avx512 => "avx512",
            Self::Avx2 => "avx2",
            Self::Neon => "neon",
            Self::Scalar => "scalar",
        }
    }
}

impl fmt::Display for SimdLevel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for SimdLevel {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let named = |level: &Self| level.name().eq_ignore_ascii_case(name.trim());
        Self::ALL.into_iter().find(named).ok_or_else(|| {
            let known = Self::ALL.map(Self::name).join(", ");
            Error::Argument(format!("unknown SIMD level {name:?}: expected one of {known}"))
        })
    }
}

/// Runs code that is compiled once for each level, so that its plain loops use that level's
/// vectors. Whatever it calls must be `#[inline(always)]` to be compiled with it.
macro_rules! vectorized {
    ($arch:expr, $body:expr) => {
        $crate::cpu::simd::dispatch(
            $arch,
            #[inline(always)]
            || $body,
        )
    };
}
pub(super) use vectorized;

/// The bound makes the closure a true `FnOnce`, which is called with no shim that could stay
/// out of line, and so without the level's instructions.
#[inline(always)]
pub(super) fn dispatch<R>(arch: Arch, body: impl FnOnce() -> R) -> R {
    arch.dispatch(Vectorized(body))
}

struct Vectorized<F>(F);

impl<F: FnOnce() -> R, R> WithSimd for Vectorized<F> {
    type Output = R;

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) -> R {
        (self.0)()
    }
}

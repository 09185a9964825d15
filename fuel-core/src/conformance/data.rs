//! The values that cases compute with. They are the same on every run.

use std::f64::consts::PI;

use super::bounds::{Format, is_subnormal};
use crate::{DType, Scalar, View, philox, shape::element_count};

/// An input's values, before a layout places them.
#[derive(Clone)]
pub(super) struct Array {
    pub dtype: DType,
    /// The sizes that the kernel sees.
    pub dims: Vec<usize>,
    /// The sizes of `values`, which broadcast to `dims`.
    pub stored: Vec<usize>,
    pub values: Vec<Scalar>,
}

/// What a fill makes one element from.
#[derive(Clone, Copy)]
pub(super) struct Draw {
    pub dtype: DType,
    pub position: usize,
    pub bits: u64,
}

impl Array {
    /// Arrays with different `seed`s get different random bits.
    pub fn new(dtype: DType, dims: &[usize], seed: usize, fill: impl Fn(Draw) -> Scalar) -> Self {
        let element = |position: usize| {
            let [bits, _] = philox::wide_words(philox::block(seed as u64, position as u64));
            fill(Draw { dtype, position, bits }).cast(dtype)
        };
        let values = (0..element_count(dims)).map(element).collect();
        Self { dtype, dims: dims.to_vec(), stored: dims.to_vec(), values }
    }

    pub fn broadcast_to(self, dims: &[usize]) -> Self {
        Self { dims: dims.to_vec(), ..self }
    }

    /// The array with its first entries on one stored axis, chosen by `turn`, repeated along it.
    pub fn repeated(&self, turn: usize) -> Self {
        let long: Vec<_> = (0..self.stored.len()).filter(|&axis| self.stored[axis] > 1).collect();
        let mut stored = self.stored.clone();
        if !long.is_empty() {
            stored[long[turn % long.len()]] = 1;
        }
        let strides = View::contiguous(&self.stored).strides().to_vec();
        let kept = View::new(stored.iter().copied().zip(strides), 0);
        let values = (0..kept.count()).map(|at| self.values[kept.locate(at)]).collect();
        Self { dtype: self.dtype, dims: self.dims.clone(), stored, values }
    }

    pub fn reversed(&self) -> Self {
        Self { values: self.values.iter().rev().copied().collect(), ..self.clone() }
    }
}

impl Draw {
    pub fn below(self, count: usize) -> usize {
        (self.bits % count as u64) as usize
    }

    /// Rung `level`, from −10 to 10, of a ladder in the dtype. Floats are quarters, so that their
    /// sums and products are exact; integers use their type's high bits, so that theirs wrap.
    pub fn rung(self, level: i64) -> Scalar {
        Scalar::Int(match self.dtype {
            DType::Bool => (level > 0).into(),
            DType::U8 => (level + 10) * 12,
            DType::U32 => (level + 10) * 200_000_001,
            DType::I32 => level * 200_000_001,
            DType::I64 => level * ((1 << 55) + 1),
            _ => return Scalar::Float(level as f64 / 4.0),
        })
    }
}

/// One of the 17 middle rungs: sums are exact in any order, and ties are common.
pub(super) fn coarse(draw: Draw) -> Scalar {
    draw.rung(draw.below(17) as i64 - 8)
}

/// A float within ±1 that uses all of its dtype's bits, or any integer.
pub(super) fn fine(draw: Draw) -> Scalar {
    match draw.dtype {
        DType::Bool => coarse(draw),
        dtype if dtype.is_int() => Scalar::Int(draw.bits as i64),
        dtype => {
            let value = 2.0 * philox::unit_f64(draw.bits) - 1.0;
            Scalar::Float(if is_subnormal(value, dtype) { 0.0 } else { value })
        }
    }
}

/// A float of either sign between 2⁻¹² and 2⁷ in size, or an integer of any length.
pub(super) fn wide(draw: Draw) -> Scalar {
    let sign = if draw.bits & 1 << 10 == 0 { 1.0 } else { -1.0 };
    match fine(draw) {
        Scalar::Int(value) if draw.dtype == DType::Bool => Scalar::Int(value),
        Scalar::Int(value) => Scalar::Int(value >> draw.below(64)),
        Scalar::Float(_) => {
            let significand = 1.0 + philox::unit_f64(draw.bits);
            Scalar::Float(sign * significand * f64::from(1 << draw.below(19)) / 4096.0)
        }
    }
}

/// Signs and a few powers of two among `len` elements, so that products neither round nor
/// overflow; for integers, odd numbers, so that products do not wrap to 0.
pub(super) fn factors(len: usize) -> impl Fn(Draw) -> Scalar {
    move |draw| {
        if draw.dtype.is_int() {
            return Scalar::Int(if draw.dtype == DType::Bool {
                (draw.below(2 * len) != 0).into()
            } else {
                draw.bits as i64 | 1
            });
        }
        let size = [2.0, 0.5, 2.0].get(draw.below(len + 3)).copied().unwrap_or(1.0);
        Scalar::Float(if draw.bits >> 63 == 0 { size } else { -size })
    }
}

/// [`coarse`] values with NaN or an infinity, if the dtype has them, about once in `period`.
pub(super) fn spoiled(period: usize) -> impl Fn(Draw) -> Scalar {
    move |draw| {
        let specials = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY];
        match specials.get((draw.bits >> 32) as usize % (3 * period)) {
            Some(&special) if draw.dtype.is_float() => Scalar::Float(special),
            _ => coarse(draw),
        }
    }
}

pub(super) fn indices(size: usize) -> impl Fn(Draw) -> Scalar {
    move |draw| Scalar::Int(draw.below(size) as i64)
}

/// `values`, over and over.
pub(super) fn cycle(values: &[f64]) -> impl Fn(Draw) -> Scalar {
    |draw| Scalar::Float(values[draw.position % values.len()])
}

/// The values of `dtype` at which ops have edges. A GPU gets no subnormals, which it may flush.
pub(super) fn specials(dtype: DType, gpu: bool) -> Vec<Scalar> {
    if dtype.is_int() {
        let small = [0, 1, 2, 3, 7, 31, 32, 64, 127, 128, 255, 256, 65_519, 65_520];
        let large =
            [24, 31, 32, 53].into_iter().flat_map(|bits| [-1, 0, 1].map(|by| (1 << bits) + by));
        let sizes = small.into_iter().chain(large).chain([i64::MAX]);
        return sizes.flat_map(|size| [size, -size]).chain([i64::MIN]).map(Scalar::Int).collect();
    }
    let Format { epsilon, least_normal, greatest } = Format::of(dtype);
    let limits =
        [least_normal * epsilon, least_normal / 2.0, least_normal, greatest, f64::INFINITY];
    let ties =
        [0.5 - epsilon / 4.0, 0.5, 1.5, 2.5, 1.0 + epsilon, 1.0 + 1.0 / 256.0, 1.0 / epsilon + 1.0];
    let plain = [0.0, 1e-10, 1.0, 2.0, 2.9, 3.0, PI, 30.0, 60.0, 88.0, 120.0, 200.0, 300.0, 710.0];
    let large = [65_520.0, 1e9, 2_147_483_648.0, 5e9, 1e19];
    let sizes = limits.into_iter().chain(ties).chain(plain).chain(large);
    let values = sizes.flat_map(|size| [size, -size]).chain([f64::NAN]);
    let values = values.map(|value| Scalar::Float(value).cast(dtype));
    values.filter(|value| !(gpu && is_subnormal(value.as_f64(), dtype))).collect()
}

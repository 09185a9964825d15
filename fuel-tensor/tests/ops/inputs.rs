//! The numbers that cases run on, and the ways that they lie in memory.

use fuel_tensor::{DType, Device, Result, Shape, Tensor};

use crate::{case::Case, device};

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Any,
    Positive,
    /// Between 0 and 1.
    Fraction,
    /// Integers below this, with repeats.
    Index(usize),
    /// Integers below this, with no repeats while it lasts.
    DistinctIndex(usize),
    Mask,
}

#[derive(Clone)]
pub struct Input {
    pub dims: Vec<usize>,
    kind: Kind,
    is_frozen: bool,
    /// The op takes each element by itself, so it can be given every special value at once.
    is_pointwise: bool,
}

fn input(kind: Kind, dims: impl Into<Shape>) -> Input {
    Input { dims: dims.into().into_dims(), kind, is_frozen: false, is_pointwise: false }
}

pub fn any(dims: impl Into<Shape>) -> Input {
    input(Kind::Any, dims)
}

pub fn positive(dims: impl Into<Shape>) -> Input {
    input(Kind::Positive, dims)
}

pub fn fraction(dims: impl Into<Shape>) -> Input {
    input(Kind::Fraction, dims)
}

pub fn index(dims: impl Into<Shape>, bound: usize) -> Input {
    input(Kind::Index(bound), dims)
}

pub fn distinct_index(dims: impl Into<Shape>, bound: usize) -> Input {
    input(Kind::DistinctIndex(bound), dims)
}

pub fn mask(dims: impl Into<Shape>) -> Input {
    input(Kind::Mask, dims)
}

pub fn each() -> Input {
    Input { is_pointwise: true, ..any([2, 3]) }
}

/// Positive, but for the special values.
pub fn each_positive() -> Input {
    Input { kind: Kind::Positive, ..each() }
}

impl Input {
    pub fn frozen(self) -> Self {
        Self { is_frozen: true, ..self }
    }

    /// Whether it takes the dtype under test, as indices and masks do not.
    fn is_data(&self) -> bool {
        matches!(self.kind, Kind::Any | Kind::Positive | Kind::Fraction)
    }

    pub fn has_gradient(&self) -> bool {
        self.is_data() && !self.is_frozen
    }
}

/// A set of values, each of which every dtype that uses the set holds exactly. So one answer from
/// PyTorch, in 64 bits, serves them all.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sample {
    /// Floats that are all different, and away from every kink.
    Smooth,
    /// Every special value for pointwise ops; zeros and ties for the others.
    Special,
    /// NaN and both infinities in the first input. Only the values are compared, as PyTorch's own
    /// kernels disagree on how far a NaN spreads through a gradient.
    NonFinite,
    Signed,
    Unsigned,
    Bits,
}

const INF: f64 = f64::INFINITY;
const SPECIAL: &[f64] =
    &[0., -0., 1., -1., 0.5, -0.5, 1.5, 2.5, 3., -3., 6., -30., 100., -120., INF, -INF, f64::NAN];
const SPECIAL_IN_PAIRS: &[f64] = &[0., 1., -1., 2., -0.5, INF, -INF, f64::NAN];

impl Sample {
    pub fn dtypes(self) -> &'static [DType] {
        use DType::*;
        match self {
            Self::Smooth | Self::Special | Self::NonFinite => &[F32, F64, BF16, F16],
            Self::Signed => &[I32, I64],
            Self::Unsigned => &[U8, U32],
            Self::Bits => &[Bool],
        }
    }

    pub fn all_for(case: &Case) -> impl Iterator<Item = Self> {
        use Sample::*;
        let is_pointwise = case.inputs.iter().any(|(_, input)| input.is_pointwise);
        [Smooth, Special, NonFinite, Signed, Unsigned, Bits]
            .into_iter()
            .filter(move |&it| case.accepts(it.dtypes()[0]) && !(is_pointwise && it == NonFinite))
    }

    pub fn checks_gradients(self, case: &Case) -> bool {
        matches!(self, Self::Smooth | Self::Special) && case.has_gradient()
    }

    pub fn arrays(self, case: &Case) -> Vec<Array> {
        let array = |(at, (_, input)): (usize, &(_, Input))| {
            let (dims, values) = match (self, case.inputs.len()) {
                (Self::Special, 1) if input.is_pointwise => (vec![SPECIAL.len()], SPECIAL.to_vec()),
                (Self::Special, _) if input.is_pointwise => {
                    let count = SPECIAL_IN_PAIRS.len();
                    let pick = |pair: usize| SPECIAL_IN_PAIRS[[pair / count, pair % count][at]];
                    (vec![count, count], (0..count * count).map(pick).collect())
                }
                _ => {
                    let count = input.dims.iter().product();
                    let values = (0..count).map(|place| self.value(input.kind, at, place, count));
                    (input.dims.clone(), values.collect())
                }
            };
            Array { input: Input { dims, ..input.clone() }, values }
        };
        case.inputs.iter().enumerate().map(array).collect()
    }

    /// Element `place` of the `count` in input number `input`.
    fn value(self, kind: Kind, input: usize, place: usize, count: usize) -> f64 {
        // Cubing permutes the numbers below 251, and breaks up the straight line.
        let draw = (place * 7 + input * 89 + 20).pow(3) % 251;
        let odd = (2 * draw + 1) as f64;
        match (kind, self) {
            (Kind::Index(bound), _) => (draw % bound) as f64,
            (Kind::DistinctIndex(bound), _) => (bound - 1 - place * 7 % bound) as f64,
            (Kind::Mask, _) | (Kind::Any, Self::Bits) => (draw % 2) as f64,
            (Kind::Fraction, _) => (draw + 1) as f64 / 256.,
            (Kind::Positive, Self::Smooth | Self::NonFinite) => (draw % 125 * 2 + 5) as f64 / 128.,
            (Kind::Positive, Self::Bits) => 1.,
            (Kind::Positive, _) => (draw % 3 + 1) as f64,
            (_, Self::NonFinite) if input == 0 && place == 1 => f64::NAN,
            (_, Self::NonFinite) if input == 0 && place == count / 2 => INF,
            (_, Self::NonFinite) if input == 0 && place + 1 == count => -INF,
            (_, Self::Smooth | Self::NonFinite) => (odd - 250.) / 128.,
            (_, Self::Special) => (draw % 3) as f64 - 1.,
            (_, Self::Signed) => (draw % 19) as f64 - 9.,
            (_, Self::Unsigned) => (draw % 23) as f64,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layout {
    Contiguous,
    /// The axes lie in reverse order, and no two elements are neighbours in a vector.
    Transposed,
    /// The middle of a larger tensor, whose other elements would spoil any result.
    Offset,
    /// The first entry of the first long axis, repeated. This changes the values.
    Broadcast,
}

impl Layout {
    pub const ALL: [Self; 4] = [Self::Contiguous, Self::Transposed, Self::Offset, Self::Broadcast];
}

/// One input with its values.
#[derive(Clone)]
pub struct Array {
    pub input: Input,
    pub values: Vec<f64>,
}

impl Array {
    /// How PyTorch is to hold it, given how it holds the data.
    pub fn torch_dtype(&self, of_data: &'static str) -> &'static str {
        match self.input.kind {
            Kind::Mask => "bool",
            Kind::Index(_) | Kind::DistinctIndex(_) => "int64",
            _ => of_data,
        }
    }

    /// A view of stored elements on the device under test.
    pub fn tensor(&self, dtype: DType, layout: Layout) -> Result<Tensor> {
        let dtype = match self.input.kind {
            Kind::Mask => DType::Bool,
            // Each layout tries another dtype of indices.
            Kind::Index(_) | Kind::DistinctIndex(_) => {
                [DType::U32, DType::I64, DType::U8, DType::I32][layout as usize]
            }
            _ => dtype,
        };
        let store = |host: Tensor| {
            let stored = host.to_dtype(dtype)?.copy()?.to_device(device())?;
            stored.eval().map(|()| stored)
        };
        let (dims, axes) = (&self.input.dims[..], 0..self.input.dims.len());
        let host = Tensor::from_slice(&self.values, dims, &Device::Cpu)?;
        let junk = if dtype.is_float() { f64::NAN } else { 99. };
        match layout {
            Layout::Contiguous => store(host),
            Layout::Transposed if dims.len() < 2 => {
                store(host.unsqueeze(dims.len())?.pad_with_value(dims.len(), 0, 1, junk)?)?
                    .get_on_dim(dims.len(), 0)
            }
            Layout::Transposed => {
                let reversed: Vec<_> = axes.rev().collect();
                store(host.permute(&reversed[..])?)?.permute(reversed)
            }
            Layout::Offset => {
                let padded =
                    axes.clone().try_fold(host, |x, at| x.pad_with_value(at, 1, 1, junk))?;
                let stored = store(padded.unsqueeze(0)?.pad_with_value(0, 1, 0, junk)?)?.get(1)?;
                axes.into_iter().try_fold(stored, |x, axis| x.narrow(axis, 1, dims[axis]))
            }
            Layout::Broadcast => match dims.iter().position(|&size| size > 1) {
                Some(axis) => store(host.narrow(axis, 0, 1)?)?.broadcast_as(dims),
                None => store(host),
            },
        }
    }
}

//! One op, and the operands that it is timed on.

use std::{collections::HashMap, path::PathBuf};

use anyhow::Result;
use clap::ValueEnum;
use fuel_tensor::{DType, Device, Tensor};

pub struct Case {
    pub op: &'static str,
    /// Each input's name, kind and axes. An axis is a digit, or a letter of [`Sizes`].
    pub inputs: Vec<(&'static str, Kind, &'static str)>,
    pub fuel: fn(&Operands) -> fuel_tensor::Result<Tensor>,
    /// The same in Python, with `torch`, `F` and the inputs in scope.
    pub torch: &'static str,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Normal,
    Positive,
    /// Positive, and with no gradient.
    Constant,
    /// Integers below the size of this axis.
    Index(char),
    Mask,
}

pub struct Operands {
    pub tensors: Vec<Tensor>,
    /// The first tensor's values.
    pub host: Vec<f32>,
    /// A safetensors file of the tensors.
    pub file: PathBuf,
}

/// Rows of `op(input: Kind "axes", …) => Fuel, "PyTorch";`.
macro_rules! cases {
    ($($op:ident($($name:ident: $kind:ident$(($of:literal))? $axes:literal),*) => $fuel:expr, $torch:literal;)*) => {
        vec![$($crate::case::Case {
            op: stringify!($op),
            inputs: vec![$((stringify!($name), $crate::case::Kind::$kind$(($of))?, $axes)),*],
            fuel: |operands| {
                let [$($name),*] = &operands.tensors[..] else { unreachable!("one for each input") };
                $fuel
            },
            torch: $torch,
        }),*]
    };
}
pub(crate) use cases;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Scale {
    Tiny,
    Medium,
    Large,
}

/// A size for each letter.
pub struct Sizes(HashMap<char, usize>);

impl Sizes {
    /// Draws them from the CPU's random stream.
    pub fn draw(scale: Scale) -> Result<Self> {
        // The letters, what their sizes are multiples of, and their ranges at each scale.
        let groups = [
            ("m", 1, [3..9, 100..300, 1000..2000]), // A matrix's rows
            ("n", 2, [2..5, 50..150, 500..1000]),   // and columns.
            ("pqr", 1, [2..9, 64..200, 400..900]),  // A product's sides.
            ("b", 1, [1..3, 2..4, 3..6]),           // A batch.
            ("ck", 4, [1..2, 4..9, 12..21]),        // Channels in and out.
            ("hw", 2, [3..6, 12..20, 30..45]),      // An image's sides.
            ("t", 1, [3..9, 50..150, 300..600]),    // Tokens.
            ("d", 8, [1..2, 4..9, 6..13]),          // An attention head's width.
        ];
        let mut sizes = HashMap::new();
        for (letters, unit, ranges) in groups {
            let range: &std::ops::Range<u32> = &ranges[scale as usize];
            let draws = Tensor::randint(range.start, range.end, letters.len(), &Device::Cpu)?;
            let draws = draws.to_vec1::<u32>()?.into_iter().map(|draw| unit * draw as usize);
            sizes.extend(letters.chars().zip(draws));
        }
        // Half a head's width, and the gates of a GRU and of an LSTM.
        sizes.extend([('D', sizes[&'d'] / 2), ('G', 3 * sizes[&'r']), ('L', 4 * sizes[&'r'])]);
        Ok(Self(sizes))
    }

    fn of(&self, axis: char) -> usize {
        axis.to_digit(10).map_or_else(|| self.0[&axis], |size| size as usize)
    }

    pub fn input(&self, kind: Kind, axes: &str) -> fuel_tensor::Result<Tensor> {
        let (shape, cpu): (Vec<_>, _) =
            (axes.chars().map(|it| self.of(it)).collect(), &Device::Cpu);
        match kind {
            Kind::Normal => Tensor::randn(0f32, 1., shape, cpu),
            Kind::Positive | Kind::Constant => Tensor::rand(0.8f32, 1.2, shape, cpu),
            Kind::Index(axis) => Tensor::randint(0, self.of(axis) as i64, shape, cpu),
            Kind::Mask => Tensor::randint(0u8, 2, shape, cpu)?.to_dtype(DType::Bool),
        }
    }
}

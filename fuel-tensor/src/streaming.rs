//! Models that take a long signal a piece at a time, as audio codecs do.

use crate::{D, Module, Result, Shape, Tensor, lazy::Call};

/// An axis that can be named more than once.
pub trait Dim: crate::shape::Dim + Copy {}

impl<T: crate::shape::Dim + Copy> Dim for T {}

/// The next piece of a signal, if there is one yet.
#[derive(Clone, Debug, Default)]
pub struct StreamTensor(Option<Tensor>);

impl From<Option<Tensor>> for StreamTensor {
    fn from(piece: Option<Tensor>) -> Self {
        Self(piece)
    }
}

impl From<Tensor> for StreamTensor {
    fn from(piece: Tensor) -> Self {
        Self(Some(piece))
    }
}

impl From<()> for StreamTensor {
    fn from((): ()) -> Self {
        Self(None)
    }
}

impl StreamTensor {
    /// No piece.
    pub fn empty() -> Self {
        Self(None)
    }

    /// This piece.
    pub fn from_tensor(tensor: Tensor) -> Self {
        tensor.into()
    }

    /// The piece.
    pub fn as_option(&self) -> Option<&Tensor> {
        self.0.as_ref()
    }

    /// The piece's shape.
    pub fn shape(&self) -> Option<&Shape> {
        self.as_option().map(Tensor::shape)
    }

    /// Lets go of the piece.
    pub fn reset(&mut self) {
        *self = Self::empty();
    }

    /// The size of axis `dim`; 0 if there is no piece.
    #[track_caller]
    pub fn seq_len<D: Dim>(&self, dim: D) -> Result<usize> {
        let Some(piece) = self.as_option() else { return Ok(0) };
        piece.dim(dim)
    }

    /// This piece and then `rhs`, along axis `dim`.
    #[track_caller]
    pub fn cat2<D: Dim>(&self, rhs: &Self, dim: D) -> Result<Self> {
        match self.0.iter().chain(&rhs.0).collect::<Vec<_>>().as_slice() {
            [] => Ok(Self::empty()),
            pieces => Tensor::cat(pieces, dim).map(Self::from),
        }
    }

    /// Up to `len` entries of axis `dim` from `offset` on; no piece if that is past the end.
    #[track_caller]
    pub fn narrow<D: Dim>(&self, dim: D, offset: usize, len: usize) -> Result<Self> {
        match (self.as_option(), self.seq_len(dim)?.saturating_sub(offset)) {
            (Some(piece), rest @ 1..) => piece.narrow(dim, offset, len.min(rest)).map(Self::from),
            _ => Ok(Self::empty()),
        }
    }

    /// The first `lhs_len` entries of axis `dim`, and the others.
    #[track_caller]
    pub fn split<D: Dim>(&self, dim: D, lhs_len: usize) -> Result<(Self, Self)> {
        let first = if lhs_len == 0 { Self::empty() } else { self.narrow(dim, 0, lhs_len)? };
        Ok((first, self.narrow(dim, lhs_len, usize::MAX)?))
    }

    /// What `m` makes of the piece.
    pub fn apply<M: Module>(&self, m: &M) -> Result<Self> {
        self.as_option().map(|piece| m.forward(piece)).transpose().map(Self)
    }
}

/// A layer that may hold input back until it has enough to give output.
pub trait StreamingModule {
    /// Takes the next piece, and gives whatever output is now known.
    fn step(&mut self, xs: &StreamTensor) -> Result<StreamTensor>;

    /// Forgets the signal so far.
    fn reset_state(&mut self);
}

/// How a [`StreamingBinOp`] combines its signals.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BinOp {
    /// `lhs + rhs`.
    Add,
    /// `lhs · rhs`.
    Mul,
    /// `lhs − rhs`.
    Sub,
    /// `lhs / rhs`.
    Div,
}

/// Combines two signals whose pieces arrive in different lengths.
#[derive(Clone, Debug)]
pub struct StreamingBinOp {
    /// How.
    pub op: BinOp,
    /// The axis of time.
    pub dim: D,
    /// What each signal has that the other has not yet matched.
    ahead: [StreamTensor; 2],
}

impl StreamingBinOp {
    /// With nothing held back.
    pub fn new(op: BinOp, dim: D) -> Self {
        Self { op, dim, ahead: Default::default() }
    }

    /// Forgets what is held back.
    pub fn reset_state(&mut self) {
        self.ahead = Default::default();
    }

    /// Combines two whole signals.
    #[track_caller]
    pub fn forward(&self, lhs: &Tensor, rhs: &Tensor) -> Result<Tensor> {
        match self.op {
            BinOp::Add => lhs + rhs,
            BinOp::Mul => lhs * rhs,
            BinOp::Sub => lhs - rhs,
            BinOp::Div => lhs / rhs,
        }
    }

    /// Combines as much as both signals now have, and holds the rest back.
    #[track_caller]
    pub fn step(&mut self, lhs: &StreamTensor, rhs: &StreamTensor) -> Result<StreamTensor> {
        Call::to("step").as_one(|| {
            let dim = self.dim;
            let (lhs, rhs) = (self.ahead[0].cat2(lhs, dim)?, self.ahead[1].cat2(rhs, dim)?);
            let matched = lhs.seq_len(dim)?.min(rhs.seq_len(dim)?);
            let (lhs, rhs) = (lhs.split(dim, matched)?, rhs.split(dim, matched)?);
            let ready = lhs.0.as_option().zip(rhs.0.as_option());
            let combined = ready.map(|(lhs, rhs)| self.forward(lhs, rhs)).transpose()?;
            self.ahead = [lhs.1, rhs.1];
            Ok(combined.into())
        })
    }
}

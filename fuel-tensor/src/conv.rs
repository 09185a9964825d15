//! Arguments of convolution and pooling.

/// A height and a width, or one number for both.
pub trait ToUsize2 {
    /// The height and the width.
    fn to_usize2(self) -> (usize, usize);
}

impl ToUsize2 for usize {
    fn to_usize2(self) -> (usize, usize) {
        (self, self)
    }
}

impl ToUsize2 for (usize, usize) {
    fn to_usize2(self) -> (usize, usize) {
        self
    }
}

pub(crate) fn pair(sizes: impl ToUsize2) -> [usize; 2] {
    sizes.to_usize2().into()
}

/// The cuDNN algorithms that a program written for candle may ask for. Fuel ignores the choice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CudnnFwdAlgo {
    /// A product that gathers its patches as it goes.
    ImplicitGemm,
    /// The same, with indices worked out beforehand.
    ImplicitPrecompGemm,
    /// A product of stored patches.
    Gemm,
    /// Plain loops.
    Direct,
    /// A Fourier transform of whole planes.
    Fft,
    /// A Fourier transform of tiles.
    FftTiling,
    /// Winograd's transform, in one kernel.
    Winograd,
    /// Winograd's transform, in several kernels.
    WinogradNonFused,
    /// The end of cuDNN's list.
    Count,
}

//! Ways to arrange a case's operands in memory.

use crate::View;

macro_rules! layouts {
    ($($(#[$doc:meta])* $variant:ident $name:literal,)+) => {
        /// How a check's operands lie in memory. Those that it does not mention are contiguous.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Layout {
            $($(#[$doc])* $variant,)+
        }

        impl Layout {
            /// Every layout.
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            /// The name that reports use.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)+
                }
            }
        }
    };
}

layouts! {
    /// Every operand fills its buffer in row-major order.
    Contiguous "contiguous",
    /// Every operand starts at an odd element of its buffer.
    Offset "offset",
    /// Inputs are stored with their last two axes swapped: of two, each alone and then both.
    Transposed "transposed",
    /// Inputs are stored with the two axes before the last swapped, as attention's heads are.
    Permuted "permuted",
    /// Each input repeats along one axis, with a stride of 0.
    Broadcast "broadcast",
    /// Inputs are cut from longer rows.
    Narrowed "narrowed",
    /// Inputs take every other element.
    Strided "strided",
    /// Outputs are parts of longer rows, as the parts of a concatenation are.
    NarrowedOutput "narrowed output",
    /// Outputs are stored with axes swapped.
    PermutedOutput "permuted output",
    /// Outputs take every other element.
    StridedOutput "strided output",
    /// Neighbouring operands each have a different one of the layouts above.
    Mixed "mixed",
    /// Inputs are marked persistent, and launched again, through another view, and once rewritten.
    Persistent "persistent",
}

impl Layout {
    /// How many successive turns a case takes to meet each arrangement that matters.
    pub(super) fn turns(self) -> usize {
        if self == Self::Transposed { 3 } else { 1 }
    }

    /// The view of an input of `dims`. Operands with different `turn`s vary where a layout lets them.
    pub(super) fn input_view(self, dims: &[usize], turn: usize) -> View {
        use Layout::*;
        let whole = View::contiguous(dims);
        let rank = dims.len();
        match self {
            Offset => View::new(whole.axes(), 1 + 2 * (turn % 4)),
            Transposed if rank >= 2 && turn % 3 != 2 => swapped(dims, rank - 2),
            Permuted if rank >= 2 => swapped(dims, rank.saturating_sub(3)),
            Narrowed if rank >= 1 => {
                let mut wider = dims.to_vec();
                wider[rank - 1] += 5;
                let strides = View::contiguous(&wider).strides().to_vec();
                View::new(dims.iter().copied().zip(strides), 2)
            }
            Strided => View::new(whole.axes().map(|(size, stride)| (size, 2 * stride)), 1),
            Mixed => {
                let each = [Contiguous, Transposed, Narrowed, Offset, Permuted, Strided];
                each[turn % each.len()].input_view(dims, turn)
            }
            _ => whole,
        }
    }

    /// The view of an output of `dims`.
    pub(super) fn output_view(self, dims: &[usize], turn: usize) -> View {
        use Layout::*;
        let like = match self {
            NarrowedOutput => Narrowed,
            PermutedOutput => [Transposed, Transposed, Permuted][turn % 3],
            StridedOutput => Strided,
            Offset | Mixed => self,
            _ => Contiguous,
        };
        like.input_view(dims, turn)
    }
}

/// The view of `dims` that is stored with `axis` and the next one swapped.
fn swapped(dims: &[usize], axis: usize) -> View {
    let mut stored = dims.to_vec();
    stored.swap(axis, axis + 1);
    let mut strides = View::contiguous(&stored).strides().to_vec();
    strides.swap(axis, axis + 1);
    View::new(dims.iter().copied().zip(strides), 0)
}

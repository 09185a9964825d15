//! Views as cuBLASLt's column-major matrices.
//!
//! Row-major `left × right` is column-major `rightᵀ × leftᵀ`, so each view is described
//! transposed, and a bias along the last axis has a value for each of cuBLASLt's rows.

use fuel_core::{DType, View, kernel::MatmulDims};

use crate::api::blas::{BIAS_ALIGNMENT, Matrix};

/// cuBLASLt's kernels count in `i32`, and some put the batch on a short axis of their grid.
const MOST_SIZE: usize = i32::MAX as usize;
const MOST_BATCH: usize = 65_535;

/// An operand: its view, its dtype, and the address of its buffer.
#[derive(Clone, Copy)]
pub(super) struct Placed<'a>(pub &'a View, pub DType, pub u64);

impl Placed<'_> {
    /// The address of the first element.
    pub fn address(self) -> u64 {
        self.2 + (self.0.offset() * self.1.size_in_bytes()) as u64
    }

    /// The view as `[batch, rows, columns]`, if cuBLASLt can walk it so.
    pub fn matrix(self, dims: [usize; 3]) -> Option<Matrix> {
        let view = self.0.reshape(dims.as_slice())?;
        let ([batch, rows, columns], strides) = (dims, view.strides());
        let batch_stride = if batch == 1 { 0 } else { strides[0] };
        let stored = |(near, step): (usize, usize), (far, stride): (usize, usize), transposed| {
            let column_stride = if far == 1 { near } else { stride };
            let fits = (near == 1 || step == 1) && (near..=MOST_SIZE).contains(&column_stride);
            let batch_bytes = (batch_stride * self.1.size_in_bytes()) as u64;
            (fits && far <= MOST_SIZE && batch <= MOST_BATCH).then(|| Matrix {
                dtype: self.1,
                rows: near,
                columns: far,
                column_stride,
                batch_stride,
                transposed,
                alignment: alignment(self.address() | batch_bytes),
            })
        };
        let (down, across) = ((rows, strides[1]), (columns, strides[2]));
        stored(across, down, false).or_else(|| stored(down, across, true))
    }

    /// Whether the view repeats one aligned, contiguous row of `n` values.
    pub fn is_bias(self, dims: MatmulDims) -> bool {
        let rows = self.0.reshape(&[dims.batch * dims.m, dims.n]);
        self.address().is_multiple_of(BIAS_ALIGNMENT)
            && rows.is_some_and(|rows| {
                rows.axes().zip([0, 1]).all(|((size, by), wanted)| size == 1 || by == wanted)
            })
    }
}

fn alignment(address: u64) -> u32 {
    1 << (address | 256).trailing_zeros()
}

/// The same product with its batch as more rows, if all of it has one right side.
pub(super) fn stacked(dims: MatmulDims, right: &View) -> Option<(MatmulDims, View)> {
    let batch_rank = right.rank().checked_sub(2)?;
    let is_shared = right.axes().take(batch_rank).all(|(size, stride)| size == 1 || stride == 0);
    let matrix = View::new(right.axes().skip(batch_rank), right.offset());
    is_shared.then_some((MatmulDims { batch: 1, m: dims.batch * dims.m, ..dims }, matrix))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_view_is_a_matrix_if_one_axis_is_dense_and_the_other_does_not_overlap() {
        let describe = |axes: &[(usize, usize)], offset| {
            let view = View::new(axes.iter().copied(), offset);
            let matrix = Placed(&view, DType::F32, 1024).matrix([1, axes[0].0, axes[1].0])?;
            Some((
                matrix.rows,
                matrix.columns,
                matrix.column_stride,
                matrix.transposed,
                matrix.alignment,
            ))
        };
        assert_eq!(describe(&[(3, 5), (5, 1)], 0), Some((5, 3, 5, false, 256)));
        assert_eq!(describe(&[(3, 8), (5, 1)], 2), Some((5, 3, 8, false, 8)));
        assert_eq!(describe(&[(3, 1), (5, 4)], 1), Some((3, 5, 4, true, 4)));
        assert_eq!(describe(&[(3, 0), (5, 1)], 0), None);
        assert_eq!(describe(&[(3, 10), (5, 2)], 0), None);
    }
}

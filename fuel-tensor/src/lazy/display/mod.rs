//! Printing tensors as NumPy does.

mod cells;

use std::fmt;

use fuel_core::{
    Result, Scalar, View,
    shape::{MAX_RANK, element_count},
};

use super::Call;
use crate::{Device, Tensor};

/// A tensor with more elements than this shows only the ends of its long axes.
const MAX_IN_FULL: usize = 1000;

/// The entries shown at each end of a long axis.
const EDGE: usize = 3;

/// What one entry at each end can come to. Where [`EDGE`] would show more, one is used instead.
const MAX_SHOWN: usize = 1 << MAX_RANK;

const LINE_WIDTH: usize = 80;

/// The shape, the dtype and any device but the CPU. It computes nothing.
impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tensor[{}, {}", self.shape(), self.dtype())?;
        if *self.device() != Device::Cpu {
            write!(f, ", {}", self.device().location())?;
        }
        f.write_str("]")
    }
}

/// The values in aligned columns, and then the `Debug` form. A precision, as in `{:.3}`, sets the
/// decimals. If the values cannot be computed, the error stands in their place.
///
/// ```
/// # use fuel_tensor::{Device, Tensor};
/// let x = Tensor::new(&[[1f32, -2.5], [30., 4.]], &Device::cpu())?;
/// assert_eq!(x.to_string(), "[[ 1.0, -2.5],\n [30.0,  4.0]]\nTensor[[2, 2], f32]");
/// # Ok::<(), fuel_tensor::Error>(())
/// ```
impl fmt::Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let summary = Summary::of(self.dims());
        match summary.read(self) {
            Ok(values) if values.is_empty() => f.write_str("[]")?,
            Ok(values) => {
                summary.write(f, 0, &cells::format(&values, self.dtype(), f.precision()))?;
            }
            // Returning an error here would make `to_string` and `println!` panic.
            Err(error) => write!(f, "<error: {error}>")?,
        }
        write!(f, "\n{self:?}")
    }
}

/// Which entries are shown: `edge` at each end of every axis that is longer than both ends.
#[derive(Clone, Copy)]
struct Summary<'a> {
    dims: &'a [usize],
    edge: usize,
}

impl<'a> Summary<'a> {
    fn of(dims: &'a [usize]) -> Self {
        if element_count(dims) <= MAX_IN_FULL {
            return Self { dims, edge: MAX_IN_FULL };
        }
        let usual = Self { dims, edge: EDGE };
        let shown: usize = dims.iter().map(|&size| usual.shown(size)).product();
        Self { dims, edge: if shown <= MAX_SHOWN { EDGE } else { 1 } }
    }

    fn shown(self, size: usize) -> usize {
        size.min(2 * self.edge)
    }

    /// Copies only the shown elements to the host, through a view that splits each long axis into
    /// its two ends.
    fn read(self, x: &Tensor) -> Result<Vec<Scalar>> {
        let call = Call::to("display");
        let shown = call.view(x, |view| {
            let ends = view.axes().flat_map(|(size, stride)| match self.shown(size) == size {
                true => [(1, 0), (size, stride)],
                false => [(2, (size - self.edge) * stride), (self.edge, stride)],
            });
            Ok(View::new(ends.filter(|&(size, _)| size != 1), view.offset()))
        })?;
        let bytes = call.download::<u8>(&shown)?;
        Ok((0..shown.elem_count()).map(|index| Scalar::read(&bytes, x.dtype(), index)).collect())
    }

    /// Writes the block that `cells` fill, on the axes from `axis` on.
    fn write(self, f: &mut fmt::Formatter<'_>, axis: usize, cells: &[String]) -> fmt::Result {
        let Some(&size) = self.dims.get(axis) else { return f.write_str(&cells[0]) };
        let shown = self.shown(size);
        let mut entries: Vec<_> = cells.chunks(cells.len() / shown).map(Some).collect();
        if shown < size {
            entries.insert(self.edge, None);
        }
        let (indent, inner_axes) = (axis + 1, self.dims.len() - 1 - axis);
        let per_line = match inner_axes {
            0 => (LINE_WIDTH.saturating_sub(indent) / (cells[0].len() + 2)).max(1),
            _ => 1,
        };
        f.write_str("[")?;
        for (index, entry) in entries.into_iter().enumerate() {
            if index % per_line != 0 {
                f.write_str(", ")?;
            } else if index != 0 {
                write!(f, ",{}{:indent$}", "\n".repeat(inner_axes.max(1)), "")?;
            }
            match entry {
                Some(cells) => self.write(f, axis + 1, cells)?,
                None => f.write_str("...")?,
            }
        }
        f.write_str("]")
    }
}

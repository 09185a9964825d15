//! The input of a convolution or a pool, in its compute type.

use fuel_core::{Result, View};

use crate::cpu::{Context, dense, gemm::Float};

/// `[images, channels, rows, columns]` of `values`, with neighbouring channels or columns.
pub(super) struct Planes<'a, T> {
    pub values: &'a [T],
    pub view: View,
}

impl<T: Float> Planes<'_, T> {
    /// Calls `read` with the launch's input 0, where it lies if it can be.
    pub fn with<R>(context: &Context, read: impl FnOnce(&Planes<T>) -> Result<R>) -> Result<R> {
        let source = &context.sources[0];
        match has_pixels(&source.view) {
            true => Self::with_pixels(context, read),
            false if source.dtype.is_half() || source.view.strides()[3] != 1 => {
                Self::with_dense(context, read)
            }
            false => read(&Planes { values: source.buffer.elements(), view: source.view.clone() }),
        }
    }

    /// [`with`](Self::with), with neighbouring channels.
    fn with_pixels<R>(context: &Context, read: impl FnOnce(&Planes<T>) -> Result<R>) -> Result<R> {
        let source = &context.sources[0];
        if has_pixels(&source.view) && !source.dtype.is_half() {
            return read(&Planes { values: source.buffer.elements(), view: source.view.clone() });
        }
        let turned = source.view.permute(&[0, 2, 3, 1])?;
        let view = View::contiguous(turned.dims()).permute(&[0, 3, 1, 2])?;
        dense::with_view(context.arch, source.buffer, &turned, |values| {
            read(&Planes { values, view })
        })
    }

    /// [`with`](Self::with), in row-major order from the start of `values`.
    pub fn with_dense<R>(
        context: &Context,
        read: impl FnOnce(&Planes<T>) -> Result<R>,
    ) -> Result<R> {
        let view = View::contiguous(context.sources[0].view.dims());
        dense::with_input(context, 0, |values| read(&Planes { values, view }))
    }

    pub fn strides(&self) -> [usize; 4] {
        std::array::from_fn(|axis| self.view.strides()[axis])
    }

    /// The values from these coordinates on.
    #[inline(always)]
    pub fn from(&self, coordinates: [usize; 4]) -> &[T] {
        let steps = coordinates.iter().zip(self.view.strides()).map(|(at, stride)| at * stride);
        &self.values[self.view.offset() + steps.sum::<usize>()..]
    }
}

/// Whether the channels of these images are neighbours.
pub(super) fn has_pixels(view: &View) -> bool {
    view.strides()[1] == 1 && view.dims()[1] > 1
}

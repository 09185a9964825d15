//! Filters of one tap, as a product whose rows are those of the result's memory.
//!
//! Both forms, and `direct`, add the same terms in the same order.

use fuel_core::{Result, View, kernel::MatmulDims};

use super::{
    Sizes,
    filters::{Filters, Form},
    planes::Planes,
};
use crate::cpu::{
    Context,
    block::Code,
    dense,
    gemm::{self, Depth, Float, Matrices},
};

/// Filters times planes of `n` elements.
pub(super) fn by_planes<T: Float>(
    code: &Code,
    context: &Context,
    sizes: Sizes,
    n: usize,
) -> Result<()> {
    let Sizes { images, groups, channels: k, filters: m, .. } = sizes;
    with_planes(context, &[images, groups, k, n], |planes: &[T], view| {
        dense::with_input(context, 1, |weights: &[T]| {
            let (down, across) = (sizes.slice(0, 1, 0), sizes.slice(0, 0, 1));
            let axes = [(images, 0), (groups, m * k), (m, down), (k, across)];
            let (left, right) = (matrices(weights, &View::new(axes, 0)), matrices(planes, &view));
            let dims = MatmulDims { batch: images * groups, m, n, k };
            gemm::multiply::<T>(code, context, dims, &left, &right, Depth::Full)
        })
    })
}

/// Images of `m` pixels times the filters of the one group.
pub(super) fn by_pixels<T: Float>(
    code: &Code,
    context: &Context,
    sizes: Sizes,
    m: usize,
) -> Result<()> {
    let Sizes { images, channels: k, filters: n, .. } = sizes;
    let filters = Filters::<T>::of(context, sizes, Form::Direct)?;
    with_planes(context, &[images, k, m], |planes: &[T], view| {
        let pixels = view.permute(&[0, 2, 1])?;
        let pixels = pixels.reshape(&[1, images * m, k]).unwrap_or(pixels);
        let dims = MatmulDims { batch: pixels.dims()[0], m: pixels.dims()[1], n, k };
        gemm::multiply(code, context, dims, &matrices(planes, &pixels), &filters, Depth::Full)
    })
}

/// Calls `read` with the input as `dims`.
fn with_planes<T: Float>(
    context: &Context,
    dims: &[usize],
    read: impl Fn(&[T], View) -> Result<()>,
) -> Result<()> {
    Planes::with(context, |planes| match planes.view.reshape(dims) {
        Some(view) => read(planes.values, view),
        None => dense::with_input(context, 0, |values| read(values, View::contiguous(dims))),
    })
}

fn matrices<T: Float>(values: &[T], view: &View) -> Matrices {
    Matrices::new(values.as_ptr().cast(), T::DTYPE, view)
}

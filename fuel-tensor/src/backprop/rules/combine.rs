//! Reductions, products, and ops that move elements.

use fuel_core::{
    kernel::{ReduceOp, ScatterOp},
    shape::{Sizes, element_count},
};

use crate::{Result, Shape, Tensor, lazy::Call};

impl Call {
    pub(crate) fn derive_reduce(
        self,
        op: ReduceOp,
        x: &Tensor,
        axes: &[usize],
        y: Tensor,
    ) -> Result<Tensor> {
        let (shape, axes) = (x.shape().clone(), Sizes::from_slice(axes));
        let len = element_count(&axes.iter().map(|&axis| x.dims()[axis]).collect::<Sizes>());
        let y_from = self.derive(&y);
        Ok(match op {
            ReduceOp::Sum => y_from.by(x, [], move |g, []| g.broadcast_as(&shape)),
            ReduceOp::Mean => y_from.by(x, [], move |g, []| (g / len as f64)?.broadcast_as(&shape)),
            ReduceOp::Min | ReduceOp::Max => y_from.widened_by(x, [x, &y], move |g, [x, y]| {
                let ties = x.eq(y)?.to_dtype(g.dtype())?;
                (g / ties.sum_keepdim(&axes[..]))? * ties
            }),
            ReduceOp::Prod if len == 0 => y_from.by(x, [], move |g, []| g.broadcast_as(&shape)),
            ReduceOp::Prod => {
                let twin = self.as_one(|| self.widened(x, |x| product_of_halves(x, &axes)))?;
                return Ok(y.with_gradient_of(&twin));
            }
            ReduceOp::ArgMin | ReduceOp::ArgMax => y_from,
        }
        .finish())
    }

    pub(crate) fn derive_matmul(self, a: &Tensor, b: &Tensor, y: &Tensor) -> Tensor {
        let [a_layout, b_layout] = [a, b].map(Layout::of);
        (self.derive(y).by(a, [b], move |g, [b]| a_layout.product(g, &b.t()?)))
            .by(b, [a], move |g, [a]| match b_layout.is_one_matrix && a.elem_count() > 0 {
                // One product with more depth, in place of a batch of them and their sum.
                true => b_layout.product(&all_rows(a)?.t()?, &all_rows(g)?),
                false => b_layout.product(&a.t()?, g),
            })
            .finish()
    }

    pub(crate) fn derive_gather(
        self,
        x: &Tensor,
        indices: &Tensor,
        axis: usize,
        y: &Tensor,
    ) -> Tensor {
        let shape = x.shape().clone();
        let rule = move |g: &Tensor, [indices]: [&Tensor; 1]| {
            self.scatter(
                ScatterOp::Add,
                &self.constant_like(g, 0, shape.clone())?,
                indices,
                g,
                axis,
            )
        };
        self.derive(y).by(x, [indices], rule).finish()
    }

    pub(crate) fn derive_scatter(
        self,
        op: ScatterOp,
        [base, indices, updates]: [&Tensor; 3],
        axis: usize,
        y: &Tensor,
    ) -> Tensor {
        let y_from = self.derive(y).by(updates, [indices], move |g, [at]| self.gather(g, at, axis));
        match op {
            ScatterOp::Add => y_from.by(base, [], |g, []| Ok(g.clone())),
            ScatterOp::Set => y_from.by(base, [indices], move |g, [at]| {
                self.scatter(op, g, at, &self.constant_like(g, 0, at.shape().clone())?, axis)
            }),
        }
        .finish()
    }

    pub(crate) fn derive_cumsum(self, x: &Tensor, axis: usize, y: &Tensor) -> Tensor {
        let rule =
            move |g: &Tensor, []: [&Tensor; 0]| self.cumsum(&g.flip(&[axis])?, axis)?.flip(&[axis]);
        self.derive(y).by(x, [], rule).finish()
    }

    pub(crate) fn derive_cat(
        self,
        parts: &[impl AsRef<Tensor>],
        axis: usize,
        y: &Tensor,
    ) -> Tensor {
        let (mut y_from, mut end) = (self.derive(y), 0);
        for part in parts.iter().map(AsRef::as_ref) {
            let (start, len) = (end, part.dims()[axis]);
            y_from = y_from.by(part, [], move |g, []| g.narrow(axis, start, len));
            end += len;
        }
        y_from.finish()
    }
}

/// The product over `axes` as a tree of multiplications. Dividing the product by each element would
/// be shorter, and wrong at zeros.
fn product_of_halves(x: &Tensor, axes: &[usize]) -> Result<Tensor> {
    let mut x = x.unchanged();
    for &axis in axes {
        while let len @ 2.. = x.dims()[axis] {
            let half = len / 2;
            let pairs = (x.narrow(axis, 0, half)? * x.narrow(axis, half, half))?;
            x = Tensor::cat(&[pairs, x.narrow(axis, 2 * half, len % 2)?], axis)?;
        }
    }
    Ok(x)
}

/// A batch of matrices, one below another.
fn all_rows(x: &Tensor) -> Result<Tensor> {
    let (leading, last) = x.dims().split_at(x.rank() - 1);
    x.reshape(Shape::from(element_count(leading)).extend(last))
}

/// How a factor lies in memory.
#[derive(Clone, Copy)]
struct Layout {
    is_transposed: bool,
    is_one_matrix: bool,
}

impl Layout {
    fn of(factor: &Tensor) -> Self {
        let (view, rank) = (factor.node.view(), factor.rank());
        Self {
            is_transposed: view.strides()[rank - 2] < view.strides()[rank - 1],
            is_one_matrix: rank == 2,
        }
    }

    /// `a @ b`, lying as the factor does, so that an update reads both in order.
    fn product(self, a: &Tensor, b: &Tensor) -> Result<Tensor> {
        if self.is_transposed { b.t()?.matmul(&a.t()?)?.t() } else { a.matmul(b) }
    }
}

//! Sums of products in Einstein's notation, as views and matrix products.

mod equation;

use std::collections::BTreeMap;

use equation::{Equation, Label, describe};
use fuel_core::{Error, Result, Shape, View, shape::element_count};

use super::Call;
use crate::Tensor;

impl Tensor {
    /// The sum of products that `equation` describes, as in NumPy and PyTorch.
    ///
    /// Each operand has a letter for each axis, and `...` for any others. A letter that is not in
    /// the output is summed over, and one that an operand repeats takes its diagonal. With no `->`,
    /// the output has the letters that appear once, in order of their codes. Axes of size 1
    /// broadcast. The operands are multiplied from left to right.
    ///
    /// ```
    /// # use fuel_tensor::{Device, Tensor};
    /// let x = Tensor::new(&[[1f32, 2.], [3., 4.]], &Device::cpu())?;
    /// assert_eq!(Tensor::einsum("ii", &[&x])?.to_scalar::<f32>()?, 5.);
    /// assert_eq!(Tensor::einsum("ij,ij->i", &[&x, &x])?.to_vec1::<f32>()?, [5., 25.]);
    /// # Ok::<(), fuel_tensor::Error>(())
    /// ```
    #[track_caller]
    pub fn einsum<A: AsRef<Tensor>>(equation: &str, operands: &[A]) -> Result<Self> {
        let call = Call::to("einsum");
        let operands: Vec<_> = operands.iter().map(AsRef::as_ref).collect();
        call.as_one(|| call.einsum(&Equation::parse(equation, &operands)?, &operands))
    }
}

impl Call {
    fn einsum(self, equation: &Equation, operands: &[&Tensor]) -> Result<Tensor> {
        let (sizes, first) = (sizes(equation, operands)?, operands[0]);
        let term = |at: usize| {
            self.term(&self.widen_beside(first, operands[at])?, &equation.inputs[at], &sizes)
        };
        let mut total = term(0)?;
        for at in 1..operands.len() {
            let needed = [&equation.output[..], &equation.inputs[at + 1..].concat()].concat();
            total = total.times(term(at)?, &needed)?;
        }
        let result = total.summed_but_for(&equation.output)?.merged(&[&equation.output])?;
        let result =
            result.reshape(equation.output.iter().map(|it| sizes[it]).collect::<Shape>())?;
        if first.dtype().is_half() { result.to_dtype(first.dtype()) } else { Ok(result) }
    }

    /// `x` with one axis for each distinct label, but for those that are broadcast.
    fn term(self, x: &Tensor, labels: &[Label], sizes: &BTreeMap<Label, usize>) -> Result<Term> {
        let is_first = |axis: usize| !labels[..axis].contains(&labels[axis]);
        let kept = (0..x.rank()).filter(|&it| is_first(it) && x.dims()[it] == sizes[&labels[it]]);
        let kept: Vec<_> = kept.map(|axis| labels[axis]).collect();
        let values = self.view(x, |view| {
            let diagonal = |label: &Label| {
                let strides = labels.iter().zip(view.strides()).filter(|(it, _)| *it == label);
                (sizes[label], strides.map(|(_, stride)| stride).sum())
            };
            Ok(View::new(kept.iter().map(diagonal), view.offset()))
        })?;
        Ok(Term { values, labels: kept })
    }
}

/// The size of each label.
fn sizes(equation: &Equation, operands: &[&Tensor]) -> Result<BTreeMap<Label, usize>> {
    let mut sizes = BTreeMap::new();
    for (labels, operand) in equation.inputs.iter().zip(operands) {
        let mut own = BTreeMap::new();
        for (&label, &size) in labels.iter().zip(operand.dims()) {
            let (beside, known) =
                (*own.entry(label).or_insert(size), sizes.entry(label).or_insert(1));
            if beside != size || (*known != size && *known != 1 && size != 1) {
                let (label, other) =
                    (describe(label), if beside != size { beside } else { *known });
                return Err(Error::Shape(format!("{label} has sizes {other} and {size}")));
            }
            if size != 1 {
                *known = size;
            }
        }
    }
    Ok(sizes)
}

/// A tensor with a different label on each axis.
struct Term {
    values: Tensor,
    labels: Vec<Label>,
}

impl Term {
    fn labels_where(&self, test: impl Fn(&Label) -> bool) -> Vec<Label> {
        self.labels.iter().copied().filter(test).collect()
    }

    fn axes(&self, labels: &[Label]) -> Vec<usize> {
        labels.iter().filter_map(|label| self.labels.iter().position(|it| it == label)).collect()
    }

    fn sizes(&self, labels: &[Label]) -> Vec<usize> {
        self.axes(labels).into_iter().map(|axis| self.values.dims()[axis]).collect()
    }

    fn summed_but_for(self, needed: &[Label]) -> Result<Self> {
        let summed = self.axes(&self.labels_where(|label| !needed.contains(label)));
        if summed.is_empty() {
            return Ok(self);
        }
        let labels = self.labels_where(|label| needed.contains(label));
        Ok(Self { values: self.values.sum(summed)?, labels })
    }

    /// The values with one axis for each of `groups`.
    fn merged(&self, groups: &[&[Label]]) -> Result<Tensor> {
        let sizes = groups.iter().map(|group| element_count(&self.sizes(group)));
        self.values.permute(self.axes(&groups.concat()))?.reshape(sizes.collect::<Shape>())
    }

    /// The product, summed over the labels that are not `needed`.
    fn times(self, other: Self, needed: &[Label]) -> Result<Self> {
        let left = self.summed_but_for(&[needed, &other.labels].concat())?;
        let right = other.summed_but_for(&[needed, &left.labels].concat())?;
        let batch = left.labels_where(|it| right.labels.contains(it) && needed.contains(it));
        let inner = left.labels_where(|it| !needed.contains(it));
        let rows = left.labels_where(|it| !right.labels.contains(it));
        let columns = right.labels_where(|it| !left.labels.contains(it));
        let a = left.merged(&[&batch, &rows, &inner])?;
        let b = right.merged(&[&batch, &inner, &columns])?;
        let product = if inner.is_empty() { a * b } else { a.matmul(&b) };
        let sizes = [left.sizes(&batch), left.sizes(&rows), right.sizes(&columns)].concat();
        Ok(Self { values: product?.reshape(sizes)?, labels: [batch, rows, columns].concat() })
    }
}

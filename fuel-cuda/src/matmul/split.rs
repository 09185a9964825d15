//! Splits a matmul kernel into what cuBLASLt computes and the map that finishes it.
//!
//! Of cuBLASLt's epilogues only the bias is used, and only where Fuel would not round before it.
//! Its ReLU is not documented to keep NaN, and its GELU has no documented accuracy.

use std::sync::Arc;

use fuel_core::{
    DType,
    kernel::{BinaryOp, Expr, Family, Kernel},
};

pub(crate) struct Split {
    /// The dtype of cuBLASLt's result.
    pub dtype: DType,
    /// The input that it adds to the product.
    pub bias: Option<usize>,
    /// Whether its result is all that the kernel stores.
    pub is_whole: bool,
    /// The kernel's body as a map, whose inputs 0 and 1 are that result.
    pub rest: Arc<Kernel>,
}

impl Split {
    /// The ways to split `kernel`, the best first.
    pub fn all(kernel: &Kernel) -> Vec<Self> {
        let steps = &kernel.body;
        let heads: Vec<_> = (0..steps.len()).filter(|&at| steps[at].expr == Expr::Head).collect();
        let (Family::Matmul, &[head], &[left, right, ..]) =
            (&kernel.family, &heads[..], &kernel.inputs[..])
        else {
            return Vec::new();
        };
        let dtype = steps[head].dtype;
        if left != right || !left.is_float() || ![left, left.compute_type()].contains(&dtype) {
            return Vec::new();
        }
        let split = |result: usize, bias| {
            let mut rest = Kernel { family: Family::Map, ..kernel.clone() };
            rest.inputs[..2].fill(dtype);
            rest.body[result].expr = Expr::Cast(head);
            rest.body[head].expr = Expr::Load(0);
            Self { dtype, bias, is_whole: kernel.outputs == [result], rest: Arc::new(rest) }
        };
        let biased = added_input(kernel, head).filter(|_| left == DType::F32);
        let biased = biased.map(|(sum, input)| split(sum, Some(input)));
        biased.into_iter().chain([split(head, None)]).collect()
    }
}

/// The step that adds an input to `head`, and that input, if nothing else uses the head.
fn added_input(kernel: &Kernel, head: usize) -> Option<(usize, usize)> {
    let steps = &kernel.body;
    let mut readers = (0..steps.len()).filter(|&at| steps[at].expr.operands().any(|it| it == head));
    let (Some(sum), None) = (readers.next(), readers.next()) else { return None };
    let Expr::Binary(BinaryOp::Add, a, b) = steps[sum].expr else { return None };
    let other = steps[if a == head { b } else { a }];
    let Expr::Load(input) = other.expr else { return None };
    let is_alike = [other.dtype, steps[sum].dtype] == [steps[head].dtype; 2];
    (is_alike && !kernel.outputs.contains(&head)).then_some((sum, input))
}

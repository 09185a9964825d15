use super::prelude::*;

/// An input that gives only its dtype and device.
fn like() -> Input {
    any([2]).frozen()
}

pub fn all() -> Vec<Case> {
    cases! {
        All => {
            zeros(x = like()) => Tensor::zeros((2, 3), x.dtype(), x.device()), "torch.zeros(2, 3)";
            ones(x = like()) => Tensor::ones((), x.dtype(), x.device()), "torch.ones(())";
            zeros_like(x = like()) => x.zeros_like(), "torch.zeros_like(x)";
            ones_like(x = like()) => x.ones_like(), "torch.ones_like(x)";
            full(x = like()) => Tensor::full(1i64, 3, x.device())?.to_dtype(x.dtype()),
                "torch.full([3], 1)";
            eye(x = like()) => Tensor::eye(3, x.dtype(), x.device()), "torch.eye(3)";
            tril2(x = like()) => Tensor::tril2(3, x.dtype(), x.device()), "torch.ones(3, 3).tril()";
            triu2(x = like()) => Tensor::triu2(3, x.dtype(), x.device()), "torch.ones(3, 3).triu()";
        }
        Asked(DType::I32) => {
            arange(x = like()) => Tensor::arange(-2i32, 3, x.device()), "torch.arange(-2, 3)";
        }
        Asked(DType::F32) => {
            arange_step(x = like()) => Tensor::arange_step(1f32, -0.25, -0.375, x.device()),
                "torch.arange(1, -0.25, -0.375)";
        }
    }
}

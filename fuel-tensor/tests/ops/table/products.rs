use super::prelude::*;

pub fn all() -> Vec<Case> {
    cases! {
        Numbers => {
            matmul(x = any([2, 3]), y = any([3, 4])) => x.matmul(y), "x @ y";
            matmul(x = any([2, 2, 3]), y = any([3, 2])) => x.matmul(y), "x @ y";
            matmul(x = any([2, 3]), y = any([2, 3, 1])) => x.matmul(y), "x @ y";
            matmul(x = any([2, 1, 1, 3]), y = any([2, 3, 2])) => x.broadcast_matmul(y), "x @ y";
            matmul(x = any([3, 0]), y = any([0, 2])) => x.matmul(y), "x @ y";
            matmul(x = any([0, 2, 3]), y = any([3, 2])) => x.matmul(y), "x @ y";
            dot(x = any([5]), y = any([5])) => x.dot(y), "x.dot(y)";
            mv(x = any([2, 3]), y = any([3])) => x.mv(y), "x.mv(y)";
            einsum(x = any([2, 2, 3]), y = any([2, 2, 3])) =>
                Tensor::einsum("bqd,bkd->bqk", &[x, y]),
                "torch.einsum('bqd,bkd->bqk', x, y)";
            einsum(x = any([2, 3]), y = any([3, 2])) => Tensor::einsum("kj, jA", &[x, y]),
                "torch.einsum('kj, jA', x, y)";
            einsum(x = any([3, 3])) => Tensor::einsum("ii", &[x]), "torch.einsum('ii', x)";
            einsum(x = any([2]), y = any([3])) => Tensor::einsum("i,j->ji", &[x, y]),
                "torch.einsum('i,j->ji', x, y)";
            einsum(x = any([2, 1, 2]), y = any([3, 2])) =>
                Tensor::einsum("...i,...i->...", &[x, y]),
                "torch.einsum('...i,...i->...', x, y)";
            einsum(x = any([2, 3]), y = any([1, 2])) => Tensor::einsum("ij,jk->i", &[x, y]),
                "torch.einsum('ij,jk->i', x, y)";
            einsum(x = any([2, 2]), y = any([2, 2, 3]), z = any([2, 3])) =>
                Tensor::einsum("bn,anm,bm->ba", &[x, y, z]),
                "torch.einsum('bn,anm,bm->ba', x, y, z)";
            einsum(x = any([2, 0]), y = any([0])) => Tensor::einsum("ij,j", &[x, y]),
                "torch.einsum('ij,j', x, y)";
        }
        All => {
            einsum(x = any([2, 3, 2])) => Tensor::einsum("iji->ji", &[x]),
                "torch.einsum('iji->ji', x)";
        }
    }
}

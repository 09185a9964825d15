use fuel_tensor::IndexOp;

use super::prelude::*;

pub fn all() -> Vec<Case> {
    cases! {
        All => {
            i(x = any([2, 3, 2])) => x.i((1, 1.., ..=0)), "x[1, 1:, :1]";
            i(x = any([2, 3])) => x.i((.., vec![2, 0, 2])), "x[:, [2, 0, 2]]";
            gather(x = any([2, 3]), at = index([2, 4], 3)) => x.gather(at, 1), "x.gather(1, at)";
            gather(x = any([3, 3]), at = index([2, 2], 3)) => x.gather(at, 0), "x.gather(0, at)";
            index_select(x = any([2, 3, 2]), at = index([4], 3)) => x.index_select(at, 1),
                "x.index_select(1, at)";
            index_select(x = any([3]), at = index([0], 3)) => x.index_select(at, 0),
                "x.index_select(0, at)";
            embedding(x = any([3, 2]), at = index([2, 2], 3)) => x.embedding(at),
                "F.embedding(at, x)";
            scatter(x = any([2, 4]), at = distinct_index([2, 2], 4), y = any([2, 2])) =>
                x.scatter(at, y, 1),
                "x.scatter(1, at, y)";
            scatter(x = any([3, 3]), at = distinct_index([2, 2], 3), y = any([2, 2])) =>
                x.scatter(at, y, 0),
                "x.scatter(0, at, y)";
            slice_scatter(x = any([2, 4]), y = any([2, 2])) => x.slice_scatter(y, 1, 1),
                "x.slice_scatter(y, 1, 1, 3)";
            slice_scatter0(x = any([3, 2]), y = any([1, 2])) => x.slice_scatter0(y, 2),
                "x.slice_scatter(y, 0, 2)";
            slice_assign(x = any([3, 4]), y = any([2, 2])) => x.slice_assign(&[1..3, 1..3], y),
                "x.slice_scatter(x[1:3].slice_scatter(y, 1, 1, 3), 0, 1, 3)";
            where_cond(x = any([2, 3]), y = any([3]), m = mask([2, 3])) => m.where_cond(x, y),
                "torch.where(m, x, y)";
            where_cond(x = any([3]), y = any(()), m = index([2, 3], 3)) => m.where_cond(x, y),
                "torch.where(m != 0, x, y)";
            masked_fill(x = any([2, 4]), m = mask([4])) => x.masked_fill(m, 1),
                "x.masked_fill(m, 1)";
            masked_fill(x = any([2, 3]), m = mask([2, 3]), y = any(())) => x.masked_fill(m, y),
                "x.masked_fill(m, y)";
            masked_select(x = any([2, 4]), m = mask([4])) => x.masked_select(m),
                "x.masked_select(m)";
            tril(x = any([3, 4])) => x.tril(0), "x.tril()";
            tril(x = any([2, 3, 2])) => x.tril(-1), "x.tril(-1)";
            triu(x = any([3, 4])) => x.triu(1), "x.triu(1)";
        }
        Numbers => {
            scatter_add(x = any([2, 3]), at = index([2, 4], 3), y = any([2, 4])) =>
                x.scatter_add(at, y, 1),
                "x.scatter_add(1, at, y)";
            index_add(x = any([3, 2]), at = index([4], 3), y = any([4, 2])) =>
                x.index_add(at, y, 0),
                "x.index_add(0, at, y)";
            index_add(x = any([2, 2]), at = index([3], 2), y = any([2, 3])) =>
                x.index_add(at, y, 1),
                "x.index_add(1, at, y)";
        }
        AllTo(DType::U32) => {
            nonzero(x = any([2, 2, 3])) => x.nonzero(), "x.nonzero()";
            nonzero(x = any(())) => x.nonzero(), "x.nonzero()";
            nonzero(x = any([2, 0])) => x.nonzero(), "x.nonzero()";
        }
    }
}

use super::prelude::*;

pub fn all() -> Vec<Case> {
    cases! {
        Numbers => {
            sum(x = any([2, 3, 2])) => x.sum(1), "x.sum(1)";
            sum(x = any([2, 3, 2])) => x.sum((0, 2)), "x.sum((0, 2))";
            sum(x = any([2, 0])) => x.sum(1), "x.sum(1)";
            sum(x = any(())) => x.sum(0), "x.sum(0)";
            sum_keepdim(x = any([2, 5])) => x.sum_keepdim(D::Minus1), "x.sum(-1, keepdim=True)";
            sum_all(x = any([2, 3])) => x.sum_all(), "x.sum()";
            prod(x = any([3, 5])) => x.prod(1), "x.prod(1)";
            prod(x = any([2, 2, 2])) => x.prod((0, 2)), "x.prod(2).prod(0)";
            prod(x = any([2, 0])) => x.prod(1), "x.prod(1)";
            prod(x = any([2, 1])) => x.prod(1), "x.prod(1)";
            prod_keepdim(x = any([2, 3])) => x.prod_keepdim(0), "x.prod(0, keepdim=True)";
            prod_all(x = any([2, 2])) => x.prod_all(), "x.prod()";
            cumsum(x = any([2, 5])) => x.cumsum(1), "x.cumsum(1)";
            cumsum(x = any([3, 2])) => x.cumsum(0), "x.cumsum(0)";
            cumsum(x = any(())) => x.cumsum(0), "x.cumsum(0)";
            cumsum(x = any([2, 0])) => x.cumsum(1), "x.cumsum(1)";
        }
        All => {
            min(x = any([3, 4])) => x.min(1), "x.amin(1)";
            min_keepdim(x = any([3, 4])) => x.min_keepdim(0), "x.amin(0, keepdim=True)";
            min_all(x = any([2, 3])) => x.min_all(), "x.amin()";
            max(x = any([2, 3, 2])) => x.max(1), "x.amax(1)";
            max(x = any(())) => x.max(0), "x.amax(0)";
            max(x = any([0, 2])) => x.max(1), "x.amax(1)";
            max_keepdim(x = any([3, 4])) => x.max_keepdim(1), "x.amax(1, keepdim=True)";
            max_all(x = any([2, 3])) => x.max_all(), "x.amax()";
            sort(x = any([2, 5])) => Ok(x.sort(1, false)?.0), "x.sort(dim=1, stable=True).values";
            sort(x = any([4, 2])) => Ok(x.sort(0, true)?.0),
                "x.sort(dim=0, descending=True, stable=True).values";
            sort(x = any(())) => Ok(x.sort(0, true)?.0), "x.sort().values";
            sort_last_dim(x = any([2, 4])) => Ok(x.sort_last_dim(true)?.0),
                "x.sort(stable=True).values";
            topk(x = any([2, 5])) => Ok(x.topk(2, 1)?.0),
                "x.sort(dim=1, descending=True, stable=True).values[:, :2]";
            topk(x = any([3])) => Ok(x.topk(0, 0)?.0), "x.topk(0).values";
        }
        Floats => {
            mean(x = any([2, 3, 2])) => x.mean((1, 2)), "x.mean((1, 2))";
            mean(x = any([0, 2])) => x.mean(1), "x.mean(1)";
            mean_keepdim(x = any([3, 2])) => x.mean_keepdim(0), "x.mean(0, keepdim=True)";
            mean_all(x = any([2, 3])) => x.mean_all(), "x.mean()";
            var(x = any([3, 4])) => x.var(1), "x.var(1)";
            var_keepdim(x = any([3, 4])) => x.var_keepdim(0), "x.var(0, keepdim=True)";
            norm(x = any([2, 3])) => x.norm(), "x.norm()";
            log_sum_exp(x = any([4, 3])) => x.log_sum_exp(1), "x.logsumexp(1)";
            log_sum_exp(x = any([2, 3, 2])) => x.log_sum_exp((0, 2)), "x.logsumexp((0, 2))";
        }
        AllTo(DType::U32) => {
            argmin(x = any([3, 4])) => x.argmin(1), "x.argmin(1)";
            argmin_keepdim(x = any([3, 4])) => x.argmin_keepdim(0), "x.argmin(0, keepdim=True)";
            argmax(x = any([2, 3, 2])) => x.argmax(1), "x.argmax(1)";
            argmax_keepdim(x = any([3, 4])) => x.argmax_keepdim(1), "x.argmax(1, keepdim=True)";
            arg_sort(x = any([5, 2])) => x.arg_sort(0, false), "x.argsort(dim=0, stable=True)";
            arg_sort_last_dim(x = any([2, 5])) => x.arg_sort_last_dim(false),
                "x.argsort(descending=True, stable=True)";
            topk(x = any([2, 5])) => Ok(x.topk(3, 1)?.1),
                "x.argsort(descending=True, stable=True)[:, :3]";
        }
        AllTo(DType::Bool) => {
            any(x = any([6, 2])) => x.any(1), "x.any(1)";
            any(x = any([2, 0])) => x.any(1), "x.any(1)";
            any_keepdim(x = any([2, 4, 1])) => x.any_keepdim((0, 2)), "x.any((0, 2), keepdim=True)";
            any_true(x = any([2, 3])) => x.any_true(), "x.any()";
            all(x = any([6, 2])) => x.all(1), "x.all(1)";
            all(x = any([2, 0])) => x.all(1), "x.all(1)";
            all_keepdim(x = any([2, 6])) => x.all_keepdim(0), "x.all(0, keepdim=True)";
            all_true(x = any([2, 3])) => x.all_true(), "x.all()";
            all_true(x = any(())) => x.all_true(), "x.all()";
        }
    }
}

use super::prelude::*;

pub fn all() -> Vec<Case> {
    cases! {
        All => {
            reshape(x = any([2, 3])) => x.reshape((3, ())), "x.reshape(3, -1)";
            flatten(x = any([2, 2, 2])) => x.flatten(0, 1), "x.flatten(0, 1)";
            flatten_to(x = any([2, 2, 1])) => x.flatten_to(1), "x.flatten(0, 1)";
            flatten_from(x = any([1, 2, 2])) => x.flatten_from(1), "x.flatten(1)";
            flatten_all(x = any([2, 2])) => x.flatten_all(), "x.flatten()";
            squeeze(x = any([2, 1, 2])) => x.squeeze(1), "x.squeeze(1)";
            unsqueeze(x = any([2, 2])) => x.unsqueeze(D::Minus1), "x.unsqueeze(-1)";
            t(x = any([2, 3])) => x.t(), "x.mT";
            transpose(x = any([2, 1, 3])) => x.transpose(0, 2), "x.transpose(0, 2)";
            permute(x = any([2, 3, 2])) => x.permute((2, 0, 1)), "x.permute(2, 0, 1)";
            narrow(x = any([2, 4])) => x.narrow(1, 1, 2), "x.narrow(1, 1, 2)";
            narrow(x = any([4, 2])) => x.narrow(0, 0, 3), "x.narrow(0, 0, 3)";
            narrow(x = any([2, 2])) => x.narrow(1, 2, 0), "x.narrow(1, 2, 0)";
            get(x = any([3, 2])) => x.get(1), "x[1]";
            get_on_dim(x = any([2, 3, 2])) => x.get_on_dim(1, 2), "x.select(1, 2)";
            chunk(x = any([5])) => Tensor::cat(&reversed(x.chunk(3, 0)?), 0),
                "torch.cat(x.tensor_split(3)[::-1])";
            split(x = any([2, 4])) => Ok(x.split(&[1, 0, 3], 1)?.remove(2)),
                "x.split([1, 0, 3], 1)[2]";
            unbind(x = any([2, 5])) => Tensor::cat(&x.unbind(1)?, 0), "torch.cat(x.unbind(1))";
            unfold(x = any([2, 5])) => x.unfold(1, 3, 1), "x.unfold(1, 3, 1)";
            unfold(x = any([6, 2])) => x.unfold(0, 2, 3), "x.unfold(0, 2, 3)";
            broadcast_as(x = any([2, 1])) => x.broadcast_as((2, 2, 3)), "x.broadcast_to(2, 2, 3)";
            expand(x = any(())) => x.expand(3), "x.expand(3)";
            broadcast_left(x = any([3])) => x.broadcast_left(2), "x.expand(2, 3)";
            contiguous(x = any([2, 2])) => x.contiguous(), "x.contiguous()";
            copy(x = any([2, 2])) => x.copy(), "x.clone()";
            meshgrid(x = any([2]), y = any([3])) =>
                Tensor::stack(&Tensor::meshgrid(&[x, y], true)?, 0),
                "torch.stack(torch.meshgrid(x, y, indexing='xy'))";
            cat(x = any([2, 1]), y = any([2, 3])) => Tensor::cat(&[x, y, x], 1),
                "torch.cat([x, y, x], 1)";
            cat(x = any([0, 2]), y = any([2, 2])) => Tensor::cat(&[x, y], 0), "torch.cat([x, y])";
            cat(x = any([2, 2])) => Tensor::cat(&[x, x], 0), "torch.cat([x, x])";
            stack(x = any([3]), y = any([3])) => Tensor::stack(&[x, y], 1),
                "torch.stack([x, y], 1)";
            repeat(x = any([2, 2])) => x.repeat((2, 1, 2)), "x.repeat(2, 1, 2)";
            repeat_interleave(x = any([2, 2])) => x.repeat_interleave(3, 0),
                "x.repeat_interleave(3, 0)";
            flip(x = any([2, 3])) => x.flip(&[0, 1]), "x.flip(0, 1)";
            roll(x = any([2, 4])) => x.roll(-5, 1), "x.roll(-5, 1)";
            pad_with_zeros(x = any([2, 2])) => x.pad_with_zeros(1, 1, 2), "F.pad(x, (1, 2))";
            pad_with_value(x = any([2, 2])) => x.pad_with_value(0, 0, 1, 1),
                "F.pad(x, (0, 0, 0, 1), value=1)";
            pad_with_same(x = any([2, 3])) => x.pad_with_same(1, 2, 1),
                "F.pad(x, (2, 1), 'replicate')";
            pad_with_reflection(x = any([2, 3])) => x.pad_with_reflection(1, 2, 1),
                "F.pad(x, (2, 1), 'reflect')";
        }
    }
}

fn reversed(parts: Vec<Tensor>) -> Vec<Tensor> {
    parts.into_iter().rev().collect()
}

"""What each workload computes, in PyTorch. `benches/src/catalogue.rs` names the operands."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
import torch.nn.functional as F
from decoder import Decoder
from safetensors.torch import load_file
from torch import Tensor, nn

Forward = Callable[..., Tensor]


@dataclass(frozen=True)
class Task:
    """One row's work, as `benches/src/protocol.rs` describes it."""

    workload: str
    sizes: list[int]
    weights: str
    inputs: str
    model: str | None


class Bert(nn.Module):
    def __init__(self, folder: str) -> None:
        super().__init__()
        # Imported here because it takes seconds, which the other rows need not wait.
        from transformers import BertModel

        dtype = torch.get_default_dtype()
        self.bert = BertModel.from_pretrained(folder, add_pooling_layer=False, dtype=dtype)

    def forward(self, tokens: Tensor, segments: Tensor, mask: Tensor) -> Tensor:
        output = self.bert(input_ids=tokens, token_type_ids=segments, attention_mask=mask)
        states: Tensor = output.last_hidden_state
        return states


class ResNet(nn.Module):
    def __init__(self, architecture: str, folder: str) -> None:
        super().__init__()
        import timm

        resnet = timm.create_model(architecture).eval()
        resnet.load_state_dict(load_file(f"{folder}/model.safetensors"))
        self.resnet = resnet

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.resnet(images)
        return logits


def tiny_ops(count: int, x: Tensor, y: Tensor, z: Tensor) -> Tensor:
    for step in range(count):
        match step % 4:
            case 0:
                x = x * y
            case 1:
                x = x + z
            case 2:
                x = x.tanh()
            case _:
                x = x - y
    return x


def forward_of(task: Task, past: Tensor | None, keeps_halves: bool) -> Forward:
    """The workload as a function whose parameters are its operands."""
    match task.workload:
        case "bert" | "bert-base" if task.model:
            return Bert(task.model)
        case "resnet18" | "resnet50" if task.model:
            return ResNet(task.workload, task.model)
        case "prompt" | "decode" if task.model:
            return Decoder(task.model, past, keeps_halves)
        case "conv":
            return lambda x, weight: F.conv2d(x, weight, None, task.sizes[5], task.sizes[4] // 2)
        case "matmul" | "matmul-bf16":
            return lambda x, weight: F.linear(x, weight)
        case "matmul-fresh" | "matmul-batched":
            return lambda a, b: a @ b
        case "linear-gelu":
            return lambda x, weight, bias: F.gelu(F.linear(x, weight, bias))
        case "elementwise":
            return lambda x, y: ((x * 2 + y).relu() * x).tanh()
        case "softmax":
            return lambda x: x.softmax(-1)
        case "layer-norm":
            return lambda x, weight, bias: F.layer_norm(x, weight.shape, weight, bias, 1e-5)
        case "attention":
            return lambda query, key, value: F.scaled_dot_product_attention(query, key, value)
        case "tiny-ops":
            return partial(tiny_ops, task.sizes[0])
        case "randn":
            return lambda: torch.randn(task.sizes[0])
    raise ValueError(f"workloads.py does not define `{task.workload}`")


class Workload(nn.Module):
    """A task as a module that owns its weights, so that compilers take them as constants."""

    def __init__(
        self, task: Task, weights: dict[str, Tensor], input_names: list[str], keeps_halves: bool
    ) -> None:
        super().__init__()
        self.compute = forward_of(task, weights.pop("past", None), keeps_halves)
        self.is_model = task.model is not None
        self.is_random = task.workload == "randn"
        self.input_names = input_names
        self.weight_names = list(weights)
        for name, weight in weights.items():
            self.register_parameter(name, nn.Parameter(weight, requires_grad=False))
        self.eval()

    def forward(self, *inputs: Tensor) -> Tensor:
        weights = {name: getattr(self, name) for name in self.weight_names}
        return self.compute(**dict(zip(self.input_names, inputs, strict=True)), **weights)

"""PyTorch's side of the breadth benchmark: the twin of `benches/src/breadth/trial.rs`."""

import json
import sys
import time
from collections.abc import Callable

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor


def dense(x: Tensor) -> Tensor:
    return x.clone(memory_format=torch.contiguous_format)


def swiglu(gate: Tensor, value: Tensor) -> Tensor:
    return F.silu(gate) * value


def rope(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    a, b = x.chunk(2, -1)
    return torch.cat([a * cos - b * sin, a * sin + b * cos], -1)


def rope_i(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    a, b = x[..., ::2], x[..., 1::2]
    return torch.stack([a * cos - b * sin, a * sin + b * cos], -1).flatten(-2)


HELPERS = {function.__name__: function for function in (dense, swiglu, rope, rope_i, load_file)}


def prepare(
    file: str, expression: str, is_transposed: bool, variables: list[str]
) -> tuple[Callable[[], object], Tensor]:
    """The call to time, and the expression's value."""
    inputs = load_file(file)
    host = next(iter(inputs.values())).numpy().copy()
    swapped = [name for name, tensor in inputs.items() if is_transposed and tensor.dim() > 1]
    stored = {
        name: dense(tensor.mT if name in swapped else tensor).requires_grad_(name in variables)
        for name, tensor in inputs.items()
    }
    scope = HELPERS | stored | {"torch": torch, "F": F, "file": file, "host": host}
    arguments = ", ".join(f"{name}.mT" for name in swapped)
    if swapped:
        scope["compute"] = eval(f"lambda {', '.join(swapped)}: {expression}", scope)
        expression = f"compute({arguments})"
    forward = eval(f"lambda: {expression}", scope)
    result = forward()
    if not variables:
        return forward, result
    leaves, upstream = [stored[name] for name in variables], torch.ones(result.shape).to(result)
    return lambda: torch.autograd.grad(forward(), leaves, upstream), result.detach()


def times(call: Callable[[], object], seconds: float) -> list[float]:
    call()
    end, taken = time.perf_counter() + seconds, list[float]()
    while not taken or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        taken.append(time.perf_counter() - start)
    return taken


def serve() -> None:
    call: Callable[[], object] = object
    for line in sys.stdin:
        request = json.loads(line)
        answer: object
        if "seconds" in request:
            answer = times(call, request["seconds"])
        else:
            call, result = prepare(**request)
            answer = result.shape, result.double().abs().sum().item()
        print(json.dumps({"Ok": answer}), flush=True)


if __name__ == "__main__":
    serve()

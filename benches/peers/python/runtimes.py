"""Turns a workload into a callable in each peer, set up for speed in F32."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from transformer import Transformer
from workloads import Task, Workload

# Both libraries read these as they are imported, which is why the functions below import them.
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


@dataclass(frozen=True)
class Compiled:
    """A workload that is ready to run in one peer."""

    version: str
    # Takes the inputs, and returns a tensor or an array.
    run: Callable[..., Any]
    takes_numpy: bool = False


def is_on_cuda() -> bool:
    return bool(torch.get_default_device().type == "cuda")


def pytorch(module: Workload, _example: Sequence[Tensor]) -> Compiled:
    return Compiled(torch.__version__, module.forward)


def torch_compile(module: Workload, _example: Sequence[Tensor]) -> Compiled:
    torch.compiler.reset()
    # Freezing packs the weights. With `fullgraph`, no part can quietly run eagerly.
    options = {"freezing": True, "triton.cudagraphs": module.is_model and is_on_cuda()}
    run = torch.compile(module, fullgraph=True, dynamic=False, options=options)
    return Compiled(torch.__version__, run)


def to_onnx(module: Workload, example: Sequence[Tensor]) -> bytes:
    # Opset 23 is the first with attention as one op, but ONNX Runtime's random ops end at 21.
    opset = 21 if module.is_random else 23
    program = torch.onnx.export(module, tuple(example), opset_version=opset)
    assert program is not None
    return bytes(program.model_proto.SerializeToString())


def onnxruntime(module: Workload, example: Sequence[Tensor]) -> Compiled:
    import onnxruntime as ort  # type: ignore[import-untyped]

    options = ort.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    model = to_onnx(module, example)
    session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    names = [argument.name for argument in session.get_inputs()]

    def run(*inputs: Any) -> Any:
        return session.run(None, dict(zip(names, inputs, strict=True)))[0]

    return Compiled(ort.__version__, run, takes_numpy=True)


def openvino(module: Workload, example: Sequence[Tensor]) -> Compiled:
    import openvino as ov  # type: ignore[import-untyped]

    if module.is_random:
        # OpenVINO cannot convert `randn` straight from PyTorch.
        model = ov.Core().read_model(to_onnx(module, example))
    else:
        model = ov.convert_model(torch.export.export(module, tuple(example)))
        model.reshape({index: list(tensor.shape) for index, tensor in enumerate(example)})
    settings = {
        # Otherwise it computes in BF16 wherever the CPU can.
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": torch.get_num_threads(),
    }
    request = ov.compile_model(model, "CPU", settings).create_infer_request()

    def run(*inputs: Any) -> Any:
        return request.infer(inputs, share_inputs=True, share_outputs=True)[0]

    return Compiled(ov.get_version().partition("-")[0], run, takes_numpy=True)


def training(peer: str, task: Task, weights: dict[str, Tensor]) -> Compiled:
    """A step of the `train` workload, in PyTorch, compiled, or across processes."""
    _, tokens, layers, heads, head_width, vocabulary = task.sizes
    with torch.device("meta"):
        model = Transformer(vocabulary, tokens, heads * head_width, heads, layers)
    model.load_state_dict(weights, assign=True)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)
    forward: Callable[[Tensor], Tensor] = model
    if peer == "torch-compile":
        torch.compiler.reset()
        options = {"triton.cudagraphs": is_on_cuda()}
        forward = torch.compile(model, fullgraph=True, dynamic=False, options=options)
    elif peer == "ddp":
        forward = torch.nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)

    def run(ids: Tensor) -> Tensor:
        loss = forward(ids)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.detach()

    return Compiled(torch.__version__, run)


def llama_cpp(task: Task, weights: dict[str, Tensor]) -> Compiled:
    import llama_cpp_peer

    return Compiled(*llama_cpp_peer.load(str(task.model), weights.get("past")), takes_numpy=True)


RUNTIMES = {
    "pytorch": pytorch,
    "reference": pytorch,
    # For the tiny product that comes before a model is weighed.
    "llama-cpp": pytorch,
    "torch-compile": torch_compile,
    "onnxruntime": onnxruntime,
    "openvino": openvino,
}

"""A Python peer's process in the comparison: the twin of `benches/src/worker.rs`."""

import json
import os
import sys
import time
from typing import Any

import numpy as np
import torch
from runtimes import RUNTIMES, is_on_cuda, llama_cpp, training
from safetensors.torch import load_file, save_file
from torch import Tensor
from workloads import Task, Workload

WARM_UP_CALLS = 2


def renewed(tensor: Tensor) -> Tensor:
    """A copy made by one thread, as the Rust peers' are, in PyTorch's aligned memory."""
    if torch.get_default_dtype() == torch.float64 and tensor.is_floating_point():
        tensor = tensor.double()
    if torch.get_default_device().type != "cpu":
        return tensor.to(torch.get_default_device(), copy=True)
    copy = torch.empty_like(tensor)
    np.copyto(copy.view(torch.uint8).numpy(), tensor.view(torch.uint8).numpy())
    return copy


class Runner:
    """A task that is ready to be called in one peer."""

    def __init__(self, peer: str, task: Task) -> None:
        inputs = load_file(task.inputs)
        weights = {name: renewed(weight) for name, weight in load_file(task.weights).items()}
        self.inputs = [renewed(tensor) for tensor in inputs.values()]
        self.is_training = task.workload == "train"
        if self.is_training:
            start = load_file(f"{task.model}/model.safetensors")
            start = {name: renewed(weight) for name, weight in start.items()}
            self.compiled = training(peer, task, start)
        elif peer == "llama-cpp" and task.model:
            self.compiled = llama_cpp(task, weights)
        else:
            # Only OpenVINO widens 16-bit weights as it reads them.
            workload = Workload(task, weights, list(inputs), keeps_halves=peer == "openvino")
            workload.to(torch.get_default_device())
            self.compiled = RUNTIMES[peer](workload, self.inputs)
        self.is_on_cuda = is_on_cuda()
        for _ in range(WARM_UP_CALLS if peer != "reference" or self.is_training else 0):
            self.call()

    def call(self) -> tuple[Any, float]:
        """Runs the workload once, and returns its result and the seconds that it took."""
        tensors = [renewed(tensor) for tensor in self.inputs]
        inputs = [tensor.numpy() for tensor in tensors] if self.compiled.takes_numpy else tensors
        with torch.enable_grad() if self.is_training else torch.inference_mode():
            self.synchronize()
            start = time.perf_counter()
            output = self.compiled.run(*inputs)
            self.synchronize()
            return output, time.perf_counter() - start

    def synchronize(self) -> None:
        if self.is_on_cuda:
            torch.cuda.synchronize()

    def save(self, path: str) -> None:
        save_file({"output": torch.as_tensor(self.call()[0]).cpu().contiguous()}, path)

    def time(self, seconds: float) -> list[float]:
        # Not counted: it refills the caches after the other peers' turns.
        self.call()
        end = time.perf_counter() + seconds
        times = [self.call()[1]]
        while time.perf_counter() < end:
            times.append(self.call()[1])
        return times


def serve(peer: str, device: str) -> None:
    """Answers the requests on stdin until it closes."""
    # Libraries print to stdout, so replies keep its descriptor and the rest goes to stderr.
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    torch.set_num_threads(int(os.environ["OMP_NUM_THREADS"]))
    torch.set_grad_enabled(False)
    if peer == "reference":
        torch.set_default_dtype(torch.float64)
    if device != "cpu":
        torch.cuda.set_device(device)
        torch.set_default_device(device)
        # Otherwise convolutions round their factors to TF32.
        torch.backends.cudnn.allow_tf32 = False
        torch.backends.cudnn.benchmark = True

    runner: Runner | None = None
    for line in sys.stdin:
        request = json.loads(line)
        reply: dict[str, object]
        try:
            match request.pop("do"), runner:
                case "prepare", _:
                    runner = Runner(peer, Task(**request))
                    reply = {"Ok": runner.compiled.version}
                case "save", Runner() as ready:
                    ready.save(request["path"])
                    reply = {"Ok": None}
                case "time", Runner() as ready:
                    reply = {"Ok": ready.time(request["seconds"])}
                case _:
                    reply = {"Err": "no task is prepared"}
        except Exception as error:  # noqa: BLE001 - whatever a peer raises belongs in the report
            reply = {"Err": f"{type(error).__name__}: {error}"[:500]}
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    serve(sys.argv[1], sys.argv[2])

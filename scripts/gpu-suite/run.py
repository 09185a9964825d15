"""Checks and times Fuel on this machine's GPU, and prints a table.

The exit status is 1 unless every step passes.
"""

import argparse
import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

HERE = Path(__file__).resolve().parent
# The checks run side by side in this share of the time. The benchmarks then have the card alone.
CHECKING_SHARE = 0.6
# What a log's summary line starts with or holds, in the order in which they are looked for.
SUMMARIES = ("SUMMARY:", "test result:", " passed, ", "failed**", "Median time", "rror")


@dataclass(frozen=True)
class Step:
    name: str
    command: Sequence[str | Path]
    environment: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Outcome:
    name: str
    verdict: str
    seconds: float
    log: str

    def summary(self) -> str:
        lines = self.log.splitlines()[::-1]
        found = (line for words in SUMMARIES for line in lines if words in line)
        return next(found, "").strip("= -").replace("|", "/")[:160]


def run(step: Step, deadline: float, logs: Path) -> Outcome:
    """Runs a step until it ends or the deadline comes, with its output in a file of its own."""
    path, start = logs / f"{step.name.replace(' ', '-')}.log", time.monotonic()
    if start >= deadline:
        return Outcome(step.name, "no time left", 0, "")
    with path.open("w") as log:
        try:
            process = subprocess.Popen(
                step.command,
                stdout=log,
                stderr=subprocess.STDOUT,
                env=os.environ | step.environment,
                # In a group of its own, so that its workers can be ended with it.
                start_new_session=True,
            )
        except OSError as error:
            return Outcome(step.name, "not run", 0, f"error: {error}")
        try:
            verdict = "passed" if process.wait(deadline - start) == 0 else "FAILED"
        except subprocess.TimeoutExpired:
            verdict = "timed out"
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
    outcome = Outcome(
        step.name, verdict, time.monotonic() - start, path.read_text(errors="replace")
    )
    print(f"{step.name}: {verdict}", file=sys.stderr, flush=True)
    return outcome


def sanitize(tool: str) -> Step:
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
    sanitizer = shutil.which("compute-sanitizer") or toolkit / "bin/compute-sanitizer"
    # Fuel asks the driver some questions whose answer is an error code.
    options = ["--tool", tool, "--error-exitcode", "1", "--report-api-errors", "no"]
    tests = ["--ignored", "conformance::generated", "conformance::matmuls", "tensor_cores"]
    command = [sanitizer, *options, HERE / "cuda_card", *tests]
    return Step(f"compute-sanitizer {tool}", command, {"FUEL_CUDA_DISABLE": "pooling"})


def compare(args: argparse.Namespace) -> Step:
    command: list[str | Path] = [HERE / "compare", "--device", args.time_on]
    command += ["--python", sys.executable, "--peers", args.peers, "--rows", args.rows]
    # Compiling the rows one after another would take `torch.compile` most of the time.
    command += ["--jobs", str(max(1, (os.cpu_count() or 1) - 2)), "--threads", "2"]
    command += ["--rounds", "3", "--turn-ms", "60"]
    environment = {"FUEL_BENCH_PEERS": str(HERE / "peers"), "FUEL_STRICT": "1"}
    return Step("benchmarks", command, environment | {"TORCHINDUCTOR_COMPILE_THREADS": "2"})


def run_all(args: argparse.Namespace) -> list[Outcome]:
    start = time.monotonic()
    checked_by, done_by = (start + share * args.minutes * 60 for share in (CHECKING_SHARE, 1))

    def in_turn(*steps: Step) -> list[Outcome]:
        return [run(step, checked_by, args.logs) for step in steps]

    tests: list[str | Path] = [HERE / "cuda_card", "--ignored"]
    alone = [
        Step("wgpu conformance", [HERE / "conformance", "--device", args.wgpu]),
        Step("weights", [sys.executable, HERE / "make_models.py"]),
        # Apart, since a thread that frees memory can keep NCCL's kernels from starting.
        Step("NCCL", [*tests, "nccl::"], {"FUEL_GROUP_TIMEOUT": "60"}),
    ]
    with ThreadPoolExecutor(max_workers=8) as threads:
        lanes = [threads.submit(in_turn, step) for step in alone]
        # This fills the kernel cache, so that the sanitizers compile nothing.
        outcomes = in_turn(Step("CUDA conformance and tests", [*tests, "--skip", "nccl::"]))
        tools = ("memcheck", "racecheck", "synccheck")
        lanes += [threads.submit(in_turn, sanitize(tool)) for tool in tools]
        outcomes += [outcome for lane in lanes for outcome in lane.result()]
    return [*outcomes, run(compare(args), done_by, args.logs)]


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--minutes", type=float, default=9.5, help="when to stop, done or not")
    parser.add_argument("--logs", type=Path, default="gpu-suite-logs", help="a folder for logs")
    parser.add_argument("--wgpu", default="wgpu:0", help="the adapter to check")
    parser.add_argument("--time-on", default="cuda:0", help="the device of the benchmarks")
    parser.add_argument("--peers", default="pytorch,torch-compile", help="as for `compare`")
    parser.add_argument("--rows", default="models,kernels", help="as for `compare`")
    args = parser.parse_args()

    # Fuel then finds NVRTC and cuBLASLt beside this PyTorch, even if its Python is not on PATH.
    os.environ.setdefault("VIRTUAL_ENV", sys.prefix)
    args.logs.mkdir(parents=True, exist_ok=True)
    args.logs = args.logs.resolve()
    # The models are folders under their hub names, which the benchmarks find before the hub.
    with tempfile.TemporaryDirectory() as models, contextlib.chdir(models):
        outcomes = run_all(args)

    print("| step | result | seconds | summary |\n|---|---|--:|---|")
    for outcome in outcomes:
        print(
            f"| {outcome.name} | {outcome.verdict} | {outcome.seconds:.0f} | {outcome.summary()} |"
        )
    log = outcomes[-1].log.splitlines()
    report = [line for line in log if ": preparing " not in line and not line.endswith(": timing")]
    print("", *report, "", f"The logs are in {args.logs}.", sep="\n")
    return int(any(outcome.verdict != "passed" for outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main())

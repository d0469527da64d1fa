"""PyTorch's side. Each peer has a process of its own, which prepares it and later times it.

On a GPU a peer runs in FP16 and channels-last, on an input already there, as one CUDA graph.
"""

from __future__ import annotations

import itertools
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import by_hand
import networks
import torch
import torch._inductor.config
from cases import Job
from torch import Tensor

WARM_UP_SECONDS = 0.2


@dataclass
class Prepared:
    replay: Callable[[], object]
    outputs: list[Tensor]  # Filled by each replay.
    keep_alive: object  # A CUDA graph holds only the addresses of the weights and the input.


prepared: dict[str, Prepared] = {}


def place(model: Any, example: Tensor, device: str) -> tuple[Any, Tensor]:
    dtype = torch.float32 if device == "cpu" else torch.float16
    model = model.to(device=device, dtype=dtype, memory_format=torch.channels_last)
    if not example.is_floating_point():
        return model, example.to(device)
    return model, example.to(device, dtype).contiguous(memory_format=torch.channels_last)


def capture(run: Callable[[], list[Tensor]]) -> Prepared:
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            run()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        outputs = run()
    return Prepared(graph.replay, outputs, run)


def prepare(job: Job, peer: str) -> None:
    on_gpu = job.device != "cpu"
    if on_gpu:
        torch.cuda.set_device(torch.device(job.device).index or 0)
    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    torch._inductor.config.freezing = True
    model, example = networks.make(job.case)
    model = by_hand.rewrite(model) if peer == "by hand" else model
    with job.device_alone():
        model, example = place(model, example, job.device)
        model(example)  # cuDNN chooses its algorithms here, and keeps them for the compiled form.
        if on_gpu:
            torch.cuda.synchronize()
    if not isinstance(model, by_hand.FusedResNet):
        model = torch.compile(model, dynamic=False)

    def run() -> list[Tensor]:
        return networks.as_list(model(example))

    outputs = run()
    with job.device_alone():
        prepared[peer] = capture(run) if on_gpu else Prepared(run, outputs, None)


def gpu_milliseconds(replay: Callable[[], object], runs: int) -> list[float]:
    events = [torch.cuda.Event(enable_timing=True) for _ in range(runs + 1)]
    for event in events:
        replay()
        event.record()
    torch.cuda.synchronize()
    return [start.elapsed_time(end) for start, end in itertools.pairwise(events)]


def cpu_milliseconds(replay: Callable[[], object], runs: int) -> list[float]:
    stamps = [time.perf_counter()]
    for _ in range(runs):
        replay()
        stamps.append(time.perf_counter())
    return [1000 * (end - start) for start, end in itertools.pairwise(stamps)]


def measure(job: Job, peer: str, runs: int) -> tuple[float, float]:
    """The median time in milliseconds, and the outputs' error."""
    milliseconds = cpu_milliseconds if job.device == "cpu" else gpu_milliseconds
    ready = prepared[peer]
    warm = time.perf_counter() + WARM_UP_SECONDS
    while time.perf_counter() < warm:
        milliseconds(ready.replay, 1)
    median = statistics.median(milliseconds(ready.replay, runs))
    return median, job.error_of([output.float().cpu().numpy() for output in ready.outputs])

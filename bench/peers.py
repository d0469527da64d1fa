"""PyTorch's side. A worker process prepares the peers that share a model, and later times them.

On a GPU a peer runs in FP16 and channels-last, on inputs already there, as one CUDA graph.
"""

from __future__ import annotations

import functools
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
    keep_alive: object  # A CUDA graph holds only the addresses of the weights and the inputs.


prepared: dict[str, Prepared] = {}


def place(model: Any, inputs: list[Tensor], device: str) -> tuple[Any, list[Tensor]]:
    dtype = torch.float32 if device == "cpu" else torch.float16
    formats = {4: torch.channels_last, 5: torch.channels_last_3d}

    def convert(tensor: Tensor) -> Tensor:
        if not tensor.is_floating_point():
            return tensor.to(device)
        return tensor.to(device, dtype, memory_format=formats.get(tensor.dim(), torch.preserve_format))

    model = model.to(device, dtype, memory_format=formats.get(inputs[0].dim(), torch.channels_last))
    return model, [convert(tensor) for tensor in inputs]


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


@functools.cache
def load(job: Job, rewrite: bool) -> tuple[Any, list[Tensor]]:
    """The network and its inputs on the device."""
    torch.set_grad_enabled(False)
    torch._inductor.config.freezing = True
    model, named_inputs = networks.make(job.case)
    model = by_hand.rewrite(model) if rewrite else model
    if job.device == "cpu":
        return place(model, list(named_inputs.values()), job.device)
    torch.cuda.set_device(torch.device(job.device).index or 0)
    model, inputs = place(model, list(named_inputs.values()), job.device)
    # The libraries load here, so that other workers do not wait for that.
    ones = torch.ones(8, 8, 8, 8, device=job.device, dtype=torch.float16)
    torch.nn.functional.conv2d(ones @ ones, ones)
    torch.backends.cudnn.benchmark = True
    with job.device_alone():
        model(*inputs)  # cuDNN chooses its algorithms here, and keeps them for the compiled form.
        torch.cuda.synchronize()
    return model, inputs


def prepare(job: Job, peer: str) -> None:
    model, inputs = load(job, peer == "by hand")
    if peer != "eager" and not isinstance(model, by_hand.FusedResNet | by_hand.FastestAttention):
        model = torch.compile(model, dynamic=False)

    def run() -> list[Tensor]:
        return networks.as_list(model(*inputs))

    outputs = run()
    with job.device_alone():
        prepared[peer] = Prepared(run, outputs, None) if job.device == "cpu" else capture(run)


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

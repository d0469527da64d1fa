#!/usr/bin/env python3
"""Times torch.compile(backend="kiln") on a GPU by the wall clock, beside PyTorch's own backend.

Each side of each case has a process. All make their first calls at once, from empty caches, and then each is
timed alone. The ONNX side is the engine of the same network's export, which shares Kiln's cache.
"""

from __future__ import annotations

import argparse
import multiprocessing
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from cases import Case

DEFAULT_CASES = ["resnet50:1", "resnet50:32", "bert-base:1", "bert-base:32", "swin_t:32", "sd-unet:2"]
SIDES = ("kiln", "reduce-overhead", "onnx")
WARM_UP_CALLS, CALLS = 10, 100

calls: list[Callable[[], Any]] = []  # A worker keeps its side's call here, and then that of eager mode.


def first_call(case: Case, side: str, folder: Path) -> float:
    """Prepares this worker's side, and returns the seconds until its first result."""
    import export
    import kilnrt
    import networks
    import peers
    import torch

    torch.set_grad_enabled(False)
    module, named = networks.make(case)
    module, inputs = peers.place(module, list(named.values()), "cuda")
    torch.cuda.synchronize()
    start = time.perf_counter()
    if side == "onnx":
        inputs = [tensor.contiguous() for tensor in inputs]
        named, path = dict(zip(named, inputs, strict=True)), folder / f"{case}.onnx"
        export.write_model(module, named, path)
        engine = kilnrt.build(path, precision="fp16")
        calls.append(lambda: next(iter(engine.run(named).values())))
    else:
        settings: dict[str, Any] = {"backend": side} if side == "kiln" else {"mode": side}
        compiled = module if side == "eager" else torch.compile(module, dynamic=False, **settings)
        calls.append(lambda: compiled(*inputs))
    calls.append(lambda: module(*inputs))
    calls[0]()
    torch.cuda.synchronize()
    return time.perf_counter() - start


def measure() -> tuple[float, float, float]:
    """Returns the milliseconds of a call that is waited for, and of one among many, and then the error."""
    import networks
    import torch

    call, eager = calls
    seconds = []
    for _ in range(WARM_UP_CALLS + CALLS):
        start = time.perf_counter()
        result = call()
        torch.cuda.synchronize()
        seconds.append(time.perf_counter() - start)
    start = time.perf_counter()
    for _ in range(CALLS):
        result = call()
    torch.cuda.synchronize()
    among_many = (time.perf_counter() - start) / CALLS
    actual, expected = (networks.as_list(outputs)[0].double() for outputs in (result, eager()))
    error = (actual - expected).norm() / expected.norm()
    return 1e3 * statistics.median(seconds[WARM_UP_CALLS:]), 1e3 * among_many, float(error)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", type=Case.parse, default=[*map(Case.parse, DEFAULT_CASES)])
    cases = parser.parse_args().cases
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        os.environ |= {name: str(folder / name) for name in ("KILN_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR")}

        def start(sides: tuple[str, ...]) -> dict[tuple[Case, str], Any]:
            context = multiprocessing.get_context("spawn")
            workers = {(case, side): ProcessPoolExecutor(1, context) for case in cases for side in sides}
            for worker in workers.values():
                cleanup.callback(worker.shutdown, wait=False)
            started = {key: worker.submit(first_call, *key, folder) for key, worker in workers.items()}
            return {key: (workers[key], first.result()) for key, first in started.items()}

        sides, ratios = start(SIDES), []
        for case in cases:
            times = {}
            for side in SIDES:
                worker, first = sides[case, side]
                times[side], among_many, error = worker.submit(measure).result()
                figures = f"{times[side]:7.3f} ms, {among_many:7.3f} among many, error {error:.1e}"
                print(f"{case!s:14} {side:16} {figures}, first call {first:5.1f} s", flush=True)
            ratios.append(times["reduce-overhead"] / times["kiln"])
        print(f"Kiln is {statistics.geometric_mean(ratios):.2f}x as fast in the geometric mean.", flush=True)
        for (case, side), (_, first) in start(("kiln", "eager")).items():
            print(f"{case!s:14} {side:16} first call of a second process {first:5.1f} s", flush=True)


if __name__ == "__main__":
    main()

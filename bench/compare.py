#!/usr/bin/env python3
"""Times Kiln beside PyTorch's fastest forms of the same networks, and checks the outputs.

Exports and PyTorch's compilations run first, in parallel. Then each build and each timing has the machine
to itself. It needs the packages in bench/requirements.txt.
"""

from __future__ import annotations

import argparse
import importlib
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import Future, ProcessPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from cases import DEFAULT_CASES, Case, Job

TOLERANCES = {"fp32": 1e-4, "tf32": 1e-2, "fp16": 1e-2, "int8": 1e-1}
CALIBRATION_ITEMS = 8


@dataclass
class Measurement:
    median_ms: float
    error: float  # Relative L2, against PyTorch's FP32.


@dataclass
class Result:
    case: str
    precision: str
    device: str = ""
    kiln: Measurement | None = None
    cold_build_s: float | None = None
    warm_build_s: float | None = None
    enqueue_us: float | None = None
    arena_per_live: float | None = None  # The activations' memory over the most that is live at once.
    peers: dict[str, Measurement] = field(default_factory=dict)
    fastest_peer: str | None = None
    ratio: float | None = None  # The fastest peer's time over Kiln's.
    failures: list[str] = field(default_factory=list)


def call(module: str, function: str, *arguments: object) -> Any:
    """Runs in a worker, so that only workers pay for importing PyTorch."""
    return getattr(importlib.import_module(module), function)(*arguments)


def peer_names(job: Job) -> list[str]:
    has_rewrite = job.case.network == "bert-base" or (job.case.network == "resnet50" and job.device != "cpu")
    return ["torch.compile", "by hand"] if has_rewrite else ["torch.compile"]


class Comparison:
    """One case. Creating it starts the export and the peers' compilations in the background."""

    def __init__(self, job: Job, options: argparse.Namespace, cleanup: ExitStack) -> None:
        def new_worker() -> ProcessPoolExecutor:
            worker = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
            cleanup.callback(worker.shutdown, wait=False)
            return worker

        self.job, self.options = job, options
        self.peers: dict[str, Measurement] = {}
        self.workers = {peer: new_worker() for peer in ([] if options.no_peers else peer_names(job))}
        self.preparations: dict[str, Future[Any]] = {
            peer: worker.submit(call, "peers", "prepare", job, peer) for peer, worker in self.workers.items()
        }
        if not job.file("want.npz").exists():
            self.preparations["export"] = new_worker().submit(call, "export", "export", job)

    def measure(self, precision: str) -> Result:
        """One side's failure is recorded, and does not cost the other measurements."""
        result = Result(str(self.job.case), precision, peers=self.peers)
        if "export" in self.preparations and (failure := self.preparations["export"].exception()):
            result.failures.append(f"export: {failure!r}")
            return result
        for side in ["Kiln", *self.workers]:
            try:
                measured = self.measure_kiln(result) if side == "Kiln" else self.measure_peer(side)
            except Exception as error:
                result.failures.append(f"{side}: {error!r}")
                continue
            if measured.error > TOLERANCES[precision if side == "Kiln" else "fp16"]:
                result.failures.append(f"{side}: the outputs are off by {measured.error:.1e}")
        if result.peers:
            result.fastest_peer = min(result.peers, key=lambda peer: result.peers[peer].median_ms)
            if result.kiln:
                result.ratio = result.peers[result.fastest_peer].median_ms / result.kiln.median_ms
        return result

    def measure_peer(self, peer: str) -> Measurement:
        if peer not in self.peers:
            self.preparations[peer].result()
            timing = self.workers[peer].submit(call, "peers", "measure", self.job, peer, self.options.runs)
            self.peers[peer] = Measurement(*timing.result())
        return self.peers[peer]

    def measure_kiln(self, result: Result) -> Measurement:
        job, engine = self.job, self.job.file(f"{result.precision}.engine")
        build = ["build", job.file("onnx"), "-o", engine, "--precision", result.precision]
        if result.precision == "int8":
            with np.load(job.file("in.npz")) as inputs:
                np.save(job.file("calibration.npy"), inputs["input"][:CALIBRATION_ITEMS])
            build += ["--calib", job.file("calibration.npy"), "--calib-method", "minmax"]
        with tempfile.TemporaryDirectory() as empty_cache:
            cache = self.options.cache or Path(empty_cache)
            first_build_s = self.time_build(build, cache)
            result.cold_build_s = None if self.options.cache else first_build_s
            result.warm_build_s = self.time_build(build, cache)
        self.kiln("run", engine, "--input", job.file("in.npz"), "--output", job.file("got.npz"))
        with np.load(job.file("got.npz")) as outputs:
            error = job.error_of(list(outputs.values()))
        timing = json.loads(self.kiln("bench", engine, "--json", "--runs", self.options.runs))
        result.device = timing["target"]["name"]
        result.enqueue_us = timing.get("enqueue_us")
        memory = json.loads(self.kiln("inspect", engine, "--json", on_device=False))
        result.arena_per_live = memory["arena_bytes"] / max(memory["live_bytes"], 1)
        result.kiln = Measurement(timing["median_ms"], error)
        return result.kiln

    def time_build(self, arguments: Sequence[object], cache: Path) -> float:
        start = time.perf_counter()
        self.kiln(*arguments, cache=cache)
        return time.perf_counter() - start

    def kiln(self, *arguments: object, cache: Path | None = None, on_device: bool = True) -> str:
        device = ["--device", self.job.device] if on_device else []
        command = [str(part) for part in (self.options.kiln, *arguments, *device)]
        # The driver keeps a cache of NVRTC's results too, which would warm a cold build.
        environment = os.environ | (
            {"KILN_CACHE_DIR": str(cache), "CUDA_CACHE_DISABLE": "1"} if cache else {}
        )
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", env=environment)
        if done.returncode:
            raise RuntimeError(
                f"kiln {arguments[0]} exited with {done.returncode}: {done.stderr.strip()[-1000:]}"
            )
        return done.stdout


HEADINGS = [
    "case",
    "Kiln ms",
    "error",
    "torch.compile",
    "by hand",
    "peer error",
    "ratio",
    "cold s",
    "warm s",
    "enqueue us",
    "arena/live",
]


def print_row(cells: list[str]) -> None:
    widths = [max(len(heading), 8) + 2 for heading in HEADINGS[1:]]
    print(cells[0].ljust(22) + "".join(map(str.rjust, cells[1:], widths)), flush=True)


def print_result(result: Result) -> None:
    def median(peer: str) -> float | None:
        return result.peers[peer].median_ms if peer in result.peers else None

    figures = [
        (result.kiln.median_ms if result.kiln else None, "{:.3f}"),
        (result.kiln.error if result.kiln else None, "{:.1e}"),
        (median("torch.compile"), "{:.3f}"),
        (median("by hand"), "{:.3f}"),
        (result.peers[result.fastest_peer].error if result.fastest_peer else None, "{:.1e}"),
        (result.ratio, "{:.2f}x"),
        (result.cold_build_s, "{:.1f}"),
        (result.warm_build_s, "{:.1f}"),
        (result.enqueue_us, "{:.1f}"),
        (result.arena_per_live, "{:.2f}"),
    ]
    print_row(
        [f"{result.case} {result.precision}"]
        + ["-" if value is None else form.format(value) for value, form in figures]
    )
    for failure in result.failures:
        print(f"  FAILED {failure}", flush=True)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add(
        "cases",
        nargs="*",
        type=Case.parse,
        metavar="NETWORK:BATCH[:SIZE]",
        help=f"default: {' '.join(DEFAULT_CASES)}",
    )
    add(
        "--kiln",
        type=Path,
        default=Path(__file__).resolve().parents[1] / "build/bin/kiln",
        help="the command",
    )
    add("--device", default="cuda", help="cuda (default), cuda:N or cpu")
    add(
        "--precision",
        default="fp16",
        choices=TOLERANCES,
        help="Kiln's (default: fp16); GPU peers run in FP16",
    )
    add(
        "--int8",
        action="append",
        default=[],
        type=Case.parse,
        metavar="CASE",
        help="also measure that case in INT8; repeatable",
    )
    add("--runs", type=int, default=200, help="timed runs on each side (default: 200)")
    add("--no-peers", action="store_true", help="measure Kiln alone")
    add("--keep", type=Path, metavar="FOLDER", help="keep models and engines there, and reuse its exports")
    add("--cache", type=Path, metavar="FOLDER", help="build with this cache, so that no cold build is timed")
    add("--json", type=Path, metavar="FILE", help="also write the results there")
    options = parser.parse_args()
    options.kiln = options.kiln.resolve()
    options.cases = list(dict.fromkeys([*(options.cases or map(Case.parse, DEFAULT_CASES)), *options.int8]))
    if not options.kiln.is_file():
        parser.error(f"there is no {options.kiln}; run make first")
    if options.runs < 1:
        parser.error("--runs must be at least 1")
    return options


def main() -> int:
    options = parse_options()
    if options.device != "cpu":  # The workers share the cores, and none of them is timed on those.
        share = str(max(2, len(os.sched_getaffinity(0)) // len(options.cases)))
        os.environ.setdefault("OMP_NUM_THREADS", share)
        os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", share)
    results: list[Result] = []
    with ExitStack() as cleanup:
        folder = options.keep or Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        folder.mkdir(parents=True, exist_ok=True)
        start = time.perf_counter()
        comparisons = [
            Comparison(Job(case, options.device, folder), options, cleanup) for case in options.cases
        ]
        wait([future for comparison in comparisons for future in comparison.preparations.values()])
        print(f"Exported and compiled in {time.perf_counter() - start:.0f} s.", file=sys.stderr, flush=True)
        print_row(HEADINGS)
        measurements = [
            (comparison, precision)
            for comparison in comparisons
            for precision in [options.precision] + ["int8"] * (comparison.job.case in options.int8)
        ]
        for comparison, precision in measurements:
            results.append(comparison.measure(precision))
            print_result(results[-1])
            if options.json:  # After each case, so that an interrupted run leaves what it had.
                options.json.write_text(json.dumps([asdict(result) for result in results], indent=2) + "\n")
    devices = ", ".join(sorted({result.device for result in results if result.device})) or options.device
    print(f"Medians of {options.runs} runs on {devices}. The ratio is the fastest peer's time over Kiln's.")
    return int(any(result.failures for result in results))


if __name__ == "__main__":
    sys.exit(main())

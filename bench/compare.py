#!/usr/bin/env python3
"""Times Kiln beside PyTorch's fastest forms of the same networks, and checks the outputs.

Exports and PyTorch's compilations run first, in parallel. Then each build and each timing has the machine
to itself. It needs the packages in bench/requirements.txt.
"""

from __future__ import annotations

import argparse
import hashlib
import importlib
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import Future, ProcessPoolExecutor, as_completed
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from cases import DEFAULT_CASES, Case, Job

TOLERANCES = {"fp32": 1e-4, "tf32": 1e-2, "fp16": 1e-2, "int8": 1e-1}
PEER_TOLERANCE = 5e-2
PEER_ERROR_FACTOR = 1.5  # In FP16, Kiln's error may also reach this multiple of the fastest peer's.
CALIBRATION_ITEMS = 8
PROFILE_RUNS = 20
WORKER_EXIT_SECONDS = 10
COMPILE_THREADS = 8  # Each worker may use this many, so that the last to finish have the idle cores.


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
    before: Measurement | None = None  # Of the other build of Kiln.
    cold_build_s: float | None = None
    warm_build_s: float | None = None
    enqueue_us: float | None = None
    arena_per_live: float | None = None  # The activations' memory over the most that is live at once.
    peers: dict[str, Measurement] = field(default_factory=dict)
    fastest_peer: str | None = None
    ratio: float | None = None  # The fastest peer's time over Kiln's.
    gain: float | None = None  # The other build's time over Kiln's.
    failures: list[str] = field(default_factory=list)

    def judge(self) -> None:
        """Works out the ratios, and adds a failure for each side whose outputs are too far off."""
        tolerance = TOLERANCES[self.precision]
        if self.peers:
            self.fastest_peer = min(self.peers, key=lambda peer: self.peers[peer].median_ms)
            fastest = self.peers[self.fastest_peer]
            self.ratio = fastest.median_ms / self.kiln.median_ms if self.kiln else None
            if self.precision == "fp16" and fastest.error <= PEER_TOLERANCE:
                tolerance = max(tolerance, PEER_ERROR_FACTOR * fastest.error)
        if self.kiln and self.before:
            self.gain = self.before.median_ms / self.kiln.median_ms
        for side, measured in {"Kiln": self.kiln, "before": self.before, **self.peers}.items():
            if measured and measured.error > (PEER_TOLERANCE if side in self.peers else tolerance):
                self.failures.append(f"{side}: the outputs are off by {measured.error:.1e}")


@dataclass(frozen=True)
class Kiln:
    """One build's `kiln` command."""

    path: Path

    def __call__(self, *arguments: object, cache: Path | None = None) -> str:
        command = [str(part) for part in (self.path, *arguments)]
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

    def fingerprint(self) -> str:
        """Tells builds apart by the contents of the command and of its library."""
        files = [self.path, *sorted(self.path.parents[1].glob("lib/libkiln.*"))]
        return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]


def call(module: str, function: str, *arguments: object) -> Any:
    """Runs in a worker, so that only workers pay for importing PyTorch."""
    return getattr(importlib.import_module(module), function)(*arguments)


def peer_groups(job: Job) -> list[list[str]]:
    """The peers of a group share a model, and therefore a worker."""
    has_rewrite = job.case.network == "bert-base" or (
        (job.case.network == "resnet50" or job.case.network.startswith("attention-")) and job.device != "cpu"
    )
    return [["torch.compile", "eager"]] + [["by hand"]] * has_rewrite


class Comparison:
    """One case. Creating it starts the export and the peers' compilations in the background."""

    def __init__(self, job: Job, options: argparse.Namespace, cleanup: ExitStack) -> None:
        def new_worker() -> ProcessPoolExecutor:
            worker = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
            cleanup.callback(worker.shutdown, wait=False)
            return worker

        self.job, self.options = job, options
        self.peers_file = job.file(f"{job.device.replace(':', '')}.peers.json")
        self.peers: dict[str, Measurement] = {}
        if options.reuse_peers and self.peers_file.exists():
            kept = json.loads(self.peers_file.read_text())
            self.peers = {peer: Measurement(**figures) for peer, figures in kept.items()}
        self.peer_failures: list[str] = []
        self.workers: dict[str, ProcessPoolExecutor] = {}
        for group in [] if options.no_peers else peer_groups(job):
            if missing := [peer for peer in group if peer not in self.peers]:
                self.workers |= dict.fromkeys(missing, new_worker())
        self.preparations: dict[str, Future[Any]] = {
            peer: worker.submit(call, "peers", "prepare", job, peer) for peer, worker in self.workers.items()
        }
        if not job.file("want.npz").exists():
            exporter = new_worker()
            self.preparations["export"] = exporter.submit(call, "export", "export", job)
            exporter.shutdown(wait=False)  # It gives its memory back as soon as it is done.

    def export_failure(self) -> BaseException | None:
        return self.preparations["export"].exception() if "export" in self.preparations else None

    def measure_peers(self) -> None:
        """One peer's failure is recorded, and does not cost the other measurements."""
        for peer, worker in {} if self.export_failure() else self.workers.items():
            try:
                self.preparations[peer].result()
                timing = worker.submit(call, "peers", "measure", self.job, peer, self.options.runs)
                self.peers[peer] = Measurement(*timing.result())
            except Exception as error:
                self.peer_failures.append(f"{peer}: {error!r}")
            else:
                self.peers_file.write_text(json.dumps(self.peers, default=asdict))

    def measure(self, precision: str) -> Result:
        """One build's failure is recorded, and does not cost the other measurements."""
        result = Result(str(self.job.case), precision, peers=self.peers, failures=list(self.peer_failures))
        if failure := self.export_failure():
            result.failures.append(f"export: {failure!r}")
            return result
        sides = {"Kiln": self.measure_kiln} | ({"before": self.measure_before} if self.options.before else {})
        for side, measure in sides.items():
            try:
                measure(result)
            except Exception as error:
                result.failures.append(f"{side}: {error!r}")
        result.judge()
        return result

    def measure_kiln(self, result: Result) -> None:
        kiln, engine = Kiln(self.options.kiln), self.job.file(f"{result.precision}.engine")
        with tempfile.TemporaryDirectory() as empty_cache:
            cache = self.options.cache or Path(empty_cache)
            if not self.options.cache:
                result.cold_build_s = self.build(kiln, engine, result.precision, cache)
            if self.options.cache or not self.options.no_warm_build:
                result.warm_build_s = self.build(kiln, engine, result.precision, cache)
        result.kiln, timing = self.run(kiln, engine)
        result.device = timing["target"]["name"]
        result.enqueue_us = timing.get("enqueue_us")
        memory = json.loads(kiln("inspect", engine, "--json"))
        result.arena_per_live = memory["arena_bytes"] / max(memory["live_bytes"], 1)
        self.write_profile(kiln, engine, result.precision)

    def measure_before(self, result: Result) -> None:
        """The engine is built once for each build of Kiln, and never from the other build's timings."""
        kiln = Kiln(self.options.before)
        device = self.job.device.replace(":", "")
        engine = self.job.file(f"{result.precision}.{device}.{kiln.fingerprint()}.engine")
        if not engine.exists():
            with tempfile.TemporaryDirectory() as empty_cache:
                self.build(kiln, engine, result.precision, Path(empty_cache))
        result.before, _ = self.run(kiln, engine)
        self.write_profile(kiln, engine, f"{result.precision}.before")

    def build(self, kiln: Kiln, engine: Path, precision: str, cache: Path) -> float:
        """Returns the seconds that it took."""
        job = self.job
        command = ["build", job.file("onnx"), "-o", engine, "--precision", precision, "--device", job.device]
        if precision == "int8":
            with np.load(job.file("in.npz")) as inputs:
                samples = {name: array[:CALIBRATION_ITEMS] for name, array in inputs.items()}
            np.savez(job.file("calibration.npz"), **samples)
            command += ["--calib", job.file("calibration.npz"), "--calib-method", "minmax"]
        start = time.perf_counter()
        kiln(*command, cache=cache)
        return time.perf_counter() - start

    def run(self, kiln: Kiln, engine: Path) -> tuple[Measurement, dict[str, Any]]:
        """Also returns all that `kiln bench` reports."""
        job = self.job
        kiln("run", engine, "-i", job.file("in.npz"), "-o", job.file("got.npz"), "--device", job.device)
        with np.load(job.file("got.npz")) as outputs:
            error = job.error_of(list(outputs.values()))
        timing = json.loads(
            kiln("bench", engine, "--json", "--runs", self.options.runs, "--device", job.device)
        )
        return Measurement(timing["median_ms"], error), timing

    def write_profile(self, kiln: Kiln, engine: Path, label: str) -> None:
        if self.options.profiles:
            runs = min(self.options.runs, PROFILE_RUNS)
            steps = kiln("bench", engine, "--profile", "--runs", runs, "--device", self.job.device)
            (self.options.profiles / self.job.file(f"{label}.txt").name).write_text(steps)


def cells(result: Result, with_before: bool) -> dict[str, str]:
    """A row of the table, by its headings."""

    def median(measured: Measurement | None) -> float | None:
        return measured.median_ms if measured else None

    figures = {
        "Kiln ms": (median(result.kiln), "{:.3f}"),
        "error": (result.kiln.error if result.kiln else None, "{:.1e}"),
        "before ms": (median(result.before), "{:.3f}"),
        "gain": (result.gain, "{:.2f}x"),
        "eager": (median(result.peers.get("eager")), "{:.3f}"),
        "torch.compile": (median(result.peers.get("torch.compile")), "{:.3f}"),
        "by hand": (median(result.peers.get("by hand")), "{:.3f}"),
        "peer error": (result.peers[result.fastest_peer].error if result.fastest_peer else None, "{:.1e}"),
        "ratio": (result.ratio, "{:.2f}x"),
        "cold s": (result.cold_build_s, "{:.1f}"),
        "warm s": (result.warm_build_s, "{:.1f}"),
        "enqueue us": (result.enqueue_us, "{:.1f}"),
        "arena/live": (result.arena_per_live, "{:.2f}"),
    }
    return {
        heading: "-" if value is None else form.format(value)
        for heading, (value, form) in figures.items()
        if with_before or heading not in ("before ms", "gain")
    }


def print_row(label: str, row: dict[str, str]) -> None:
    columns = (cell.rjust(max(len(heading), 8) + 2) for heading, cell in row.items())
    print(label.ljust(28) + "".join(columns), flush=True)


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
    add("--before", type=Path, metavar="KILN", help="also measure another build's command")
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
    add("--no-peers", action="store_true", help="compile and time no peer")
    add("--keep", type=Path, metavar="FOLDER", help="keep models and engines there, and reuse its exports")
    add(
        "--reuse-peers",
        action="store_true",
        help="take the peers' times from the kept folder, if it has them",
    )
    add("--cache", type=Path, metavar="FOLDER", help="build once with this cache, and report that as warm")
    add("--no-warm-build", action="store_true", help="do not follow each cold build with a warm one")
    add("--profiles", type=Path, metavar="FOLDER", help="write the times of each engine's steps there")
    add("--json", type=Path, metavar="FILE", help="also write the results there")
    options = parser.parse_args()
    options.kiln = options.kiln.resolve()
    options.cases = list(dict.fromkeys([*(options.cases or map(Case.parse, DEFAULT_CASES)), *options.int8]))
    options.before = options.before and options.before.resolve()
    if not options.kiln.is_file():
        parser.error(f"there is no {options.kiln}; run make first")
    if options.before and not options.before.is_file():
        parser.error(f"there is no {options.before}")
    if options.reuse_peers and not options.keep:
        parser.error("--reuse-peers needs --keep")
    if options.runs < 1:
        parser.error("--runs must be at least 1")
    return options


def prepare(options: argparse.Namespace, folder: Path) -> list[Comparison]:
    """Exports the networks and times their peers. No worker is left to disturb Kiln's builds."""
    if options.device != "cpu":  # The workers share the cores, and none of them is timed on those.
        cores = len(os.sched_getaffinity(0))
        os.environ.setdefault("OMP_NUM_THREADS", str(max(2, cores // len(options.cases))))
        os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", str(min(cores, COMPILE_THREADS)))
    start = time.perf_counter()
    with ExitStack() as cleanup:
        comparisons = [
            Comparison(Job(case, options.device, folder), options, cleanup) for case in options.cases
        ]
        names = {
            future: f"{comparison.job.case} {name}"
            for comparison in comparisons
            for name, future in comparison.preparations.items()
        }
        for future in as_completed(names):
            outcome = "failed" if future.exception() else "ready"
            print(f"{time.perf_counter() - start:4.0f} s: {names[future]} {outcome}", file=sys.stderr)
        for comparison in comparisons:
            comparison.measure_peers()
    for worker in multiprocessing.active_children():
        worker.join(WORKER_EXIT_SECONDS)
    return comparisons


def main() -> int:
    options = parse_options()
    results: list[Result] = []
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.keep or Path(temporary)
        for needed in filter(None, [folder, options.profiles]):
            needed.mkdir(parents=True, exist_ok=True)
        comparisons = prepare(options, folder)
        print_row("case", {heading: heading for heading in cells(Result("", ""), bool(options.before))})
        measurements = [
            (comparison, precision)
            for comparison in comparisons
            for precision in [options.precision] + ["int8"] * (comparison.job.case in options.int8)
        ]
        for comparison, precision in measurements:
            results.append(comparison.measure(precision))
            print_row(f"{comparison.job.case} {precision}", cells(results[-1], bool(options.before)))
            for failure in results[-1].failures:
                print(f"  FAILED {failure}", flush=True)
            if options.json:  # After each case, so that an interrupted run leaves what it had.
                options.json.write_text(json.dumps([asdict(result) for result in results], indent=2) + "\n")
    devices = ", ".join(sorted({result.device for result in results if result.device})) or options.device
    print(f"Medians of {options.runs} runs on {devices}. The ratio is the fastest peer's time over Kiln's.")
    return int(any(result.failures for result in results))


if __name__ == "__main__":
    sys.exit(main())

#!/usr/bin/env python3
"""Measures an image network's INT8 throughput at several batch sizes, and checks the outputs.

It is calibrated once, on a few images. Every engine takes its scales from that calibration cache.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from cases import Case, Job
from compare import CALIBRATION_ITEMS, TOLERANCES


def kiln(options: argparse.Namespace, *arguments: object) -> str:
    command = [str(part) for part in (options.kiln, *arguments, "--device", options.device)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def build(options: argparse.Namespace, job: Job, batch: int, *calibration: object) -> Path:
    engine, size = job.file(f"{batch}.engine"), job.case.size
    shape = f"input={batch}x3x{size}x{size}"
    kiln(
        options,
        "build",
        job.file("onnx"),
        "-o",
        engine,
        "--precision",
        "int8",
        "--shape",
        shape,
        *calibration,
    )
    return engine


def error_at(options: argparse.Namespace, job: Job, engine: Path, batch: int) -> float:
    """The batch repeats the exported inputs. Its first and last copies are judged."""
    with np.load(job.file("in.npz")) as inputs:
        np.save(job.file("batch.npy"), np.tile(inputs["input"], (batch // job.case.batch, 1, 1, 1)))
    kiln(options, "run", engine, "--input", f"input={job.file('batch.npy')}", "--output", job.file("got.npz"))
    with np.load(job.file("got.npz")) as archive:
        outputs = list(archive.values())
    copies = (slice(job.case.batch), slice(-job.case.batch, None))
    return max(job.error_of([output[rows] for output in outputs]) for rows in copies)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("batches", nargs="*", type=int, default=[128, 256, 512, 1024, 2048], help="multiples of 8")
    add("--network", default="resnet50")
    add("--kiln", type=Path, default=Path(__file__).resolve().parents[1] / "build/bin/kiln")
    add("--device", default="cuda")
    add("--keep", type=Path, metavar="FOLDER", help="keep the export and the scales there, and reuse them")
    options = parser.parse_args()
    if any(batch <= 0 or batch % CALIBRATION_ITEMS for batch in options.batches):
        parser.error(f"each batch must be a multiple of {CALIBRATION_ITEMS}")

    with tempfile.TemporaryDirectory() as temporary:
        folder = options.keep or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        job = Job(Case.parse(f"{options.network}:{CALIBRATION_ITEMS}"), options.device, folder)
        scales = job.file("scales")
        if not scales.exists():
            import export  # Importing PyTorch takes seconds.

            export.export(job, any_batch=True)
            samples = ["--calib", job.file("in.npz"), "--calib-method", "minmax"]
            build(options, job, CALIBRATION_ITEMS, *samples, "--save-calib", scales)
        errors = []
        for batch in options.batches:
            engine = build(options, job, batch, "--calib", scales)
            milliseconds = json.loads(kiln(options, "bench", engine, "--json", "--runs", 50))["median_ms"]
            errors.append(error_at(options, job, engine, batch))
            rate = 1000 * batch / milliseconds
            print(
                f"batch {batch}: {milliseconds:.3f} ms, {rate:,.0f} images/s, error {errors[-1]:.1e}",
                flush=True,
            )
    return int(max(errors) > TOLERANCES["int8"])


if __name__ == "__main__":
    sys.exit(main())

"""Compares one GPU engine for a range of batches with static engines, and alternates between two batches.

Flags that it does not know go to `kiln build`:
    bench/ranges.py resnet50.onnx --precision fp16
"""

from __future__ import annotations

import argparse
import ctypes
import itertools
import json
import math
import statistics
import subprocess
import time
from pathlib import Path

MAX_RANK = 12


class Shape(ctypes.Structure):
    _fields_ = (("rank", ctypes.c_int32), ("dims", ctypes.c_int64 * MAX_RANK))


class Runner:
    """A context whose input stays on the GPU, so that a change of shape copies nothing."""

    def __init__(self, library: Path, engine_file: Path, input_bytes: int) -> None:
        self.library, self.context = ctypes.CDLL(str(library)), ctypes.c_void_p()
        engine, memory, gpu = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()
        self.call("engine_load", bytes(engine_file), ctypes.byref(engine))
        self.call("context_create", engine, None, ctypes.byref(self.context))
        driver, size = ctypes.CDLL("libcuda.so.1"), ctypes.c_size_t(input_bytes)
        if (
            driver.cuDevicePrimaryCtxRetain(ctypes.byref(gpu), 0)
            or driver.cuCtxSetCurrent(gpu)
            or driver.cuMemAlloc_v2(ctypes.byref(memory), size)
            or driver.cuMemsetD8_v2(memory, 0x3C, size)
        ):
            raise RuntimeError("The input cannot be placed on the GPU.")
        self.call("context_bind_input", self.context, 0, memory, size)

    def call(self, function: str, *arguments: object) -> None:
        if status := getattr(self.library, f"kiln_{function}")(*arguments, None):
            raise RuntimeError(f"kiln_{function} failed with status {status}.")

    def milliseconds(self, shapes: list[list[int]], rounds: int = 40) -> float:
        """For running each shape once, in turn, by the host's clock."""
        given = [ctypes.byref(Shape(len(shape), tuple(shape))) for shape in shapes]
        start = time.perf_counter()
        for shape in given * rounds:
            self.call("context_set_input_shape", self.context, 0, shape)
            self.call("context_enqueue", self.context, None)
        self.call("context_synchronize", self.context)
        return (time.perf_counter() - start) * 1000 / rounds


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", help="with one input")
    parser.add_argument("--item", default="3x224x224", help="the input's shape, without the batch")
    parser.add_argument("--batches", type=int, nargs=3, default=[1, 8, 128], metavar=("MIN", "OPT", "MAX"))
    parser.add_argument("--build", type=Path, default=Path("build"), help="holds bin/ and lib/")
    parser.add_argument("--folder", type=Path, default=Path("build/ranges"), help="receives the engines")
    options, build_flags = parser.parse_known_args()
    options.folder.mkdir(parents=True, exist_ok=True)

    def kiln(*arguments: str | Path) -> str:
        return subprocess.check_output([options.build / "bin/kiln", *arguments], text=True)

    def build(name: str, batches: list[int]) -> Path:
        engine: Path = options.folder / f"{name}.engine"
        shapes = ":".join(f"{batch}x{options.item}" for batch in batches)
        print(
            kiln("build", options.model, "-o", engine, "--device", "cuda", "--shape", shapes, *build_flags),
            end="",
        )
        return engine

    def median_ms(engine: Path, batch: int) -> float:
        return float(
            json.loads(kiln("bench", engine, "--json", "--shape", f"{batch}x{options.item}"))["median_ms"]
        )

    ranged = build("range", options.batches)
    item = [int(size) for size in options.item.split("x")]
    runner = Runner(options.build / "lib/libkiln.so", ranged, 8 * options.batches[2] * math.prod(item))
    for pair in itertools.combinations(options.batches, 2):
        first, second = ([batch, *item] for batch in pair)
        rounds = [
            [runner.milliseconds(shapes) for shapes in ([first], [second], [first, second])] for _ in range(3)
        ]
        *alone, both = map(statistics.median, zip(*rounds, strict=True))
        print(f"{pair}: {both:.4f} ms alternating, {sum(alone):.4f} ms alone, {both / sum(alone) - 1:+.1%}")
    for batch in options.batches:
        static, dynamic = median_ms(build(f"static{batch}", [batch]), batch), median_ms(ranged, batch)
        print(f"Batch {batch}: {dynamic:.4f} ms ranged, {static:.4f} ms static, {dynamic / static - 1:+.1%}")


if __name__ == "__main__":
    main()

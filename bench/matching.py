"""Exports networks with dynamic sizes, and checks Kiln's answers against PyTorch's in FP32 on the CPU."""

from __future__ import annotations

import argparse
import multiprocessing
import subprocess
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

TOLERANCES = {"fp32": 1e-4, "fp16": 1e-2}
LARGEST_BATCH = 3


@dataclass(frozen=True)
class Subject:
    network: nn.Module  # It returns a tensor, or a tuple of them.
    runs: tuple[dict[str, Tensor], dict[str, Tensor]]  # The inputs of a small and a large run.


Maker = Callable[[str, argparse.Namespace], Subject]


def export(subject: Subject, folder: Path, torchscript: bool) -> None:
    """Writes the model, and each run's inputs and outputs. Axes that differ between the runs are dynamic."""
    network = subject.network.eval().requires_grad_(False)
    for run, inputs in enumerate(subject.runs):
        outputs = network(*inputs.values())
        np.savez(folder / f"in{run}.npz", **{name: value.numpy() for name, value in inputs.items()})
        np.savez(folder / f"want{run}.npz", *(outputs if isinstance(outputs, tuple) else [outputs]))

    small, large = subject.runs
    axes = {
        name: {
            axis: f"size{axis}" for axis, size in enumerate(value.shape) if size != small[name].shape[axis]
        }
        for name, value in large.items()
    }
    shapes = torch.export.ShapesCollection()
    for name, value in large.items():
        shapes[value] = dict.fromkeys(axes[name], torch.export.Dim.DYNAMIC)
    arguments = tuple(large.values())
    torch.onnx.export(
        network,
        arguments,
        folder / "model.onnx",
        input_names=list(large),
        dynamo=not torchscript,
        verbose=False,
        dynamic_axes=axes if torchscript else None,
        dynamic_shapes=None if torchscript else shapes.dynamic_shapes(network, arguments),
    )


def largest_error(folder: Path, options: argparse.Namespace) -> float:
    """Builds one engine for both runs. The error is the relative L2 distance."""
    engine, small, large = folder / "model.engine", np.load(folder / "in0.npz"), np.load(folder / "in1.npz")
    build = [options.kiln, "build", folder / "model.onnx", "-o", engine, "--precision", options.precision]
    build += ["--target", options.target] if options.target else ["--device", options.device]
    for name in small:
        shapes = [small[name].shape, large[name].shape, (LARGEST_BATCH, *large[name].shape[1:])]
        build += ["--shape", name + "=" + ":".join("x".join(map(str, shape)) for shape in shapes)]
    subprocess.run(build, check=True)
    errors = []
    for run in range(2):
        files: list[str | Path] = ["--input", folder / f"in{run}.npz", "--output", folder / "got.npz"]
        subprocess.run([options.kiln, "run", engine, *files], check=True, stdout=subprocess.DEVNULL)
        pairs = zip(
            np.load(folder / "got.npz").values(), np.load(folder / f"want{run}.npz").values(), strict=True
        )
        errors += [np.linalg.norm(got - want) / np.linalg.norm(want) for got, want in pairs]
    return float(np.max(errors))


def matches(make: Maker, options: argparse.Namespace, name: str) -> bool:
    folder = options.folder / (name + "-script" * options.torchscript)
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "model.onnx").exists():
        torch.manual_seed(0)
        export(make(name, options), folder, options.torchscript)
    try:
        error = largest_error(folder, options)
    except subprocess.CalledProcessError:
        error = float("nan")
    is_close = error <= TOLERANCES[options.precision]
    print(f"{name}: relative error {error:.1e}, {'passed' if is_close else 'FAILED'}", flush=True)
    return is_close


def check_all(parser: argparse.ArgumentParser, names: Iterable[str], make: Maker) -> int:
    """Adds the common flags, checks the models that the command line names, and returns the exit code."""
    known = list(names)
    parser.add_argument("models", nargs="*", default=known, help=f"any of: {', '.join(known)}")
    parser.add_argument("--kiln", default="build/bin/kiln")
    parser.add_argument("--folder", type=Path, default=Path("build/matching"), help="keeps the exports")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--target", help="build for this GPU architecture without timing, which is faster")
    parser.add_argument("--precision", default="fp32", choices=list(TOLERANCES))
    parser.add_argument("--torchscript", action="store_true", help="use PyTorch's older exporter")
    parser.add_argument("--jobs", type=int, default=1, help="models at a time")
    options = parser.parse_args()
    if unknown := set(options.models) - set(known):
        parser.error(f"there is no model named {', '.join(sorted(unknown))}")
    with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("fork")) as pool:
        verdicts = list(pool.map(partial(matches, make, options), options.models))
    return 0 if all(verdicts) else 1

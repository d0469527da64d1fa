#!/usr/bin/env python3
"""Times BERT-base on a full batch and on one that is two thirds padding, with and without --skip-padding.

It needs the packages in bench/requirements.txt, and kilnrt.
"""

from __future__ import annotations

import argparse
import statistics
import sys
import tempfile
import timeit
from pathlib import Path

import kilnrt
import networks
import numpy as np
import torch
from cases import Case
from compare import TOLERANCES, Kiln
from export import write_model


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kiln", type=Path, default=Path(__file__).resolve().parents[1] / "build/bin/kiln")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--length", type=int, default=384)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the model there, and reuse it")
    return parser.parse_args()


def prepare(options: argparse.Namespace, folder: Path) -> None:
    """The padded batch's lengths are spread evenly from a sixth to a half of the full one."""
    model, inputs = networks.make(Case("bert-base", options.batch, options.length))
    lengths = torch.linspace(options.length / 6, options.length / 2, options.batch)[
        torch.randperm(options.batch)
    ]
    padded = (torch.arange(options.length) < lengths[:, None]).long()
    for name, mask in {"full": torch.ones_like(padded), "padded": padded}.items():
        np.savez(folder / f"{name}.npz", input=inputs["input"].numpy(), mask=mask.numpy())
    write_model(model, inputs | {"mask": padded}, folder / "bert.onnx")


def measure(engine: kilnrt.Engine, batch: Path, options: argparse.Namespace) -> tuple[float, torch.Tensor]:
    """Returns the median milliseconds of a run from Python, and the real tokens' results."""
    with np.load(batch) as arrays:
        inputs = {name: torch.from_numpy(array).to(options.device) for name, array in arrays.items()}
    outputs = engine.run(inputs)

    def run() -> None:
        engine.run(inputs, out=outputs)
        if options.device != "cpu":
            torch.cuda.synchronize(options.device)

    seconds = statistics.median(timeit.repeat(run, number=1, repeat=options.runs))
    (result,) = outputs.values()
    return 1000 * seconds, result[inputs["mask"] == 1]


def main() -> int:
    options = parse_options()
    kiln, results = Kiln(options.kiln.resolve()), {}
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.keep or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        if not (folder / "bert.onnx").exists():
            prepare(options, folder)
        for label, flags in {"plain": [], "skipping": ["--skip-padding"]}.items():
            path = folder / f"{label}.engine"
            kiln(
                "build",
                folder / "bert.onnx",
                "-o",
                path,
                "--precision",
                "fp16",
                "--device",
                options.device,
                *flags,
            )
            engine = kilnrt.load(path)
            for batch in "full", "padded":
                milliseconds, results[label] = measure(engine, folder / f"{batch}.npz", options)
                print(f"{label:10}{batch:8}{milliseconds:8.3f} ms", flush=True)
    error = float((results["skipping"] - results["plain"]).norm() / results["plain"].norm())
    print(f"The real tokens' results differ by {error:.1e}.")
    return int(not error < TOLERANCES["fp16"])


if __name__ == "__main__":
    sys.exit(main())

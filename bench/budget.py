"""Checks that an error budget holds on images that calibration did not see.

The reference is an FP32 engine on the CPU. Flags that this script does not know, such as --image-mean, go to
the kiln command.
"""

from __future__ import annotations

import argparse
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np


def outputs(kiln: str, engine: str, image: Path, flags: list[str]) -> list[np.ndarray]:
    result = f"{engine}.{image.name}.npz"
    command = [kiln, "run", engine, "-i", str(image), "-o", result, "--threads", "1", *flags]
    subprocess.run(command, check=True, capture_output=True)
    with np.load(result) as archive:
        return list(archive.values())


def worst_error(kiln: str, engines: list[str], image: Path, flags: list[str]) -> float:
    pairs = zip(*(outputs(kiln, engine, image, flags) for engine in engines), strict=True)
    return max(float(np.linalg.norm(got - want) / np.linalg.norm(want)) for want, got in pairs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("calibration", help="a folder of images")
    parser.add_argument("unseen", type=Path, help="another folder of images")
    parser.add_argument("--precision", default="best")
    parser.add_argument("--max-error", type=float, default=0.05)
    parser.add_argument("--kiln", default="build/bin/kiln")
    parser.add_argument("--jobs", type=int, default=2, help="images to run at once")
    args, flags = parser.parse_known_args()
    narrow = ["--precision", args.precision, "--calib", args.calibration, "--max-error", str(args.max_error)]
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(args.jobs) as pool:
        engines = [f"{scratch}/wide.engine", f"{scratch}/narrow.engine"]
        for engine, own in zip(engines, ([*flags, "--device", "cpu"], [*flags, *narrow]), strict=True):
            subprocess.run([args.kiln, "build", args.model, "-o", engine, *own], check=True)
        images = sorted(args.unseen.iterdir())
        errors = list(pool.map(lambda image: worst_error(args.kiln, engines, image, flags), images))
    beyond = sum(not error <= args.max_error for error in errors)
    print(f"Of {len(errors)} images, {beyond} are beyond the budget.")
    print(f"The median error is {np.median(errors):.3g}, and the worst {max(errors):.3g}.")
    raise SystemExit(beyond > 0)


if __name__ == "__main__":
    main()

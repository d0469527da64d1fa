"""Checks that an error budget holds on images that calibration did not see.

Flags that this script does not know, such as --image-mean, go to the kiln command.
"""

from __future__ import annotations

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("calibration", help="a folder of images")
    parser.add_argument("unseen", type=Path, help="another folder of images")
    parser.add_argument("--precision", default="best")
    parser.add_argument("--max-error", type=float, default=0.05)
    parser.add_argument("--kiln", default="build/bin/kiln")
    args, flags = parser.parse_known_args()
    narrow = ["--precision", args.precision, "--calib", args.calibration, "--max-error", str(args.max_error)]
    errors = []
    with tempfile.TemporaryDirectory() as scratch:
        wide_engine, narrow_engine, output = (
            f"{scratch}/{name}" for name in ("a.engine", "b.engine", "y.npz")
        )
        subprocess.run([args.kiln, "build", args.model, "-o", wide_engine, *flags], check=True)
        subprocess.run([args.kiln, "build", args.model, "-o", narrow_engine, *flags, *narrow], check=True)
        for image in sorted(args.unseen.iterdir()):
            results = []
            for engine in (wide_engine, narrow_engine):
                command = [args.kiln, "run", engine, "-i", str(image), "-o", output, *flags]
                subprocess.run(command, check=True, capture_output=True)
                results.append(list(np.load(output).values()))
            pairs = zip(*results, strict=True)
            errors.append(
                max(float(np.linalg.norm(got - want) / np.linalg.norm(want)) for want, got in pairs)
            )
    beyond = sum(not error <= args.max_error for error in errors)
    print(f"Of {len(errors)} images, {beyond} are beyond the budget.")
    print(f"The median error is {np.median(errors):.3g}, and the worst {max(errors):.3g}.")
    raise SystemExit(beyond > 0)


if __name__ == "__main__":
    main()

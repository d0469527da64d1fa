"""What is measured, where its files lie, and how outputs are judged."""

from __future__ import annotations

import argparse
import fcntl
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

# A size is the side of the input's images, latents or volumes, or the length of its sequences.
DEFAULT_SIZES = {
    "attention-256": 4096,
    "attention-causal-128": 8192,
    "bert-base": 128,
    "bert-base-sparse": 128,
    "dit-b2": 32,
    "dit-xl2": 32,
    "gru": 200,
    "llama-135m": 512,
    "llama-1b": 2048,
    "lstm": 200,
    "sd-unet": 64,
    "sd-vae-decoder": 64,
    "unet3d": 128,
    "wav2vec2-base": 160_000,
    "whisper-small": 3000,
    "yolo11s": 640,
    "yolov3-tiny": 416,
}
OTHER_SIZE = 224  # Of the images of any other network.
DEFAULT_CASES = [
    "yolov3-tiny:16",
    "yolov3-tiny:1",
    "resnet50:1",
    "resnet50:8",
    "resnet50:128",
    "mobilenet-v2:32",
    "bert-base:1",
    "bert-base:32",
    "vit-b16:32",
]


@dataclass(frozen=True)
class Case:
    network: str
    batch: int
    size: int

    @staticmethod
    def parse(text: str) -> Case:
        network, *numbers = text.split(":")
        counts = [int(number) if number.isdecimal() else 0 for number in numbers]
        if len(counts) not in (1, 2) or 0 in counts:
            raise argparse.ArgumentTypeError(f"'{text}' is not NETWORK:BATCH[:SIZE]")
        return Case(
            network, counts[0], counts[1] if len(counts) == 2 else DEFAULT_SIZES.get(network, OTHER_SIZE)
        )

    def __str__(self) -> str:
        size = "" if self.size == DEFAULT_SIZES.get(self.network, OTHER_SIZE) else f":{self.size}"
        return f"{self.network}:{self.batch}{size}"


@dataclass(frozen=True)
class Job:
    """A case, the device that runs it, and the folder that all cases share."""

    case: Case
    device: str
    folder: Path

    def file(self, suffix: str) -> Path:
        return self.folder / f"{self.case.network}-{self.case.batch}-{self.case.size}.{suffix}"

    @contextmanager
    def device_alone(self) -> Iterator[None]:
        """Keeps heavy work in other processes off the device while cuDNN times its algorithms."""
        with (self.folder / "device.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def error_of(self, outputs: Sequence[NDArray[Any]]) -> float:
        """The largest relative L2 distance from PyTorch's FP32; infinite for a wrong shape or a NaN."""
        with np.load(self.file("want.npz")) as archive:
            wanted = [want.astype(np.float64) for want in archive.values()]
        if [got.shape for got in outputs] != [want.shape for want in wanted]:
            return np.inf
        errors = [
            np.linalg.norm(got - want) / np.linalg.norm(want)
            for got, want in zip(outputs, wanted, strict=True)
        ]
        return float(np.max(errors)) if np.isfinite(errors).all() else np.inf

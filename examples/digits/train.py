#!/usr/bin/env python3
"""Trains the demo's classifier, and writes digits.onnx and samples.txt beside this script.

The data is scikit-learn's copy of "Optical Recognition of Handwritten Digits" by E. Alpaydin and
C. Kaynak (UCI Machine Learning Repository, CC BY 4.0). It needs torch, onnxscript and scikit-learn.
"""

from pathlib import Path

import onnx
import torch
from sklearn.datasets import load_digits
from torch import Tensor, nn

HERE = Path(__file__).parent
LEVELS = 16  # A pixel counts the inked cells of a 4x4 block.
HELD_OUT = 360
SAMPLES = 100


def block(inputs: int, outputs: int) -> list[nn.Module]:
    return [
        nn.Conv2d(inputs, outputs, 3, padding=1, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(),
        nn.MaxPool2d(2),
    ]


def train(images: Tensor, labels: Tensor) -> nn.Module:
    model = nn.Sequential(*block(1, 16), *block(16, 32), nn.Flatten(), nn.Dropout(0.3), nn.Linear(128, 10))
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    for _ in range(30):
        for batch in torch.randperm(len(images)).split(64):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images[batch]), labels[batch]).backward()
            optimizer.step()
    return nn.Sequential(*model, nn.Softmax(dim=1)).eval()


def export(model: nn.Module, example: Tensor, path: Path) -> None:
    torch.onnx.export(
        model,
        (example,),
        path,
        input_names=["image"],
        output_names=["probabilities"],
        dynamo=True,
        external_data=False,
        verbose=False,
    )
    exported = onnx.load(path)
    for node in exported.graph.node:
        del node.metadata_props[:]  # Stack traces, with this machine's paths.
    onnx.save(exported, path)


def write_samples(images: Tensor, labels: Tensor, path: Path) -> None:
    """A line for each: the label, then the 64 pixels row by row."""
    rows = torch.cat([labels[:, None], (images.flatten(1) * LEVELS).round().long()], dim=1)
    path.write_text("".join(" ".join(map(str, row)) + "\n" for row in rows.tolist()))


def main() -> None:
    torch.manual_seed(0)
    digits = load_digits()
    order = torch.randperm(len(digits.target))
    images = torch.tensor(digits.images / LEVELS, dtype=torch.float32)[order, None]
    labels = torch.tensor(digits.target)[order]
    model = train(images[HELD_OUT:], labels[HELD_OUT:])
    right = (model(images[:HELD_OUT]).argmax(1) == labels[:HELD_OUT]).sum()
    print(f"{right} of {HELD_OUT} held-out digits are classified right.")
    export(model, images[:1], HERE / "digits.onnx")
    write_samples(images[:SAMPLES], labels[:SAMPLES], HERE / "samples.txt")


if __name__ == "__main__":
    main()

"""Exports Hugging Face models with dynamic sizes, and checks Kiln's answers against PyTorch's on the CPU."""

from __future__ import annotations

import argparse
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import transformers
from torch import Tensor, nn

TOLERANCES = {"fp32": 1e-4, "fp16": 1e-2}
LARGEST_BATCH = 3


def padded_tokens(batch: int, length: int) -> dict[str, Tensor]:
    """Each row has more padding than the one before."""
    mask = torch.arange(length) < length - 2 * torch.arange(batch).unsqueeze(1)
    return {"input_ids": torch.randint(1000, 2000, (batch, length)), "attention_mask": mask.long()}


@dataclass(frozen=True)
class Model:
    repository: str
    architecture: str
    inputs: Callable[[int, int], dict[str, Tensor]]  # For a batch size and a length.
    outputs: tuple[str, ...] = ("logits",)
    lengths: tuple[int, int] = (0, 0)  # Of the inputs' last axis, in the two runs. Equal if it is fixed.
    part: str = ""


MODELS = {
    "bert": Model(
        "google-bert/bert-base-uncased", "BertModel", padded_tokens, ("last_hidden_state",), (7, 19)
    ),
    "vit": Model(
        "google/vit-base-patch16-224",
        "ViTForImageClassification",
        lambda batch, _: {"pixel_values": torch.randn(batch, 3, 224, 224)},
    ),
    "detr": Model(
        "facebook/detr-resnet-50",
        "DetrForObjectDetection",
        lambda batch, width: {"pixel_values": torch.randn(batch, 3, 128, width)},
        ("logits", "pred_boxes"),
        (96, 200),
    ),
    "wav2vec2": Model(
        "facebook/wav2vec2-base-960h",
        "Wav2Vec2ForCTC",
        lambda batch, length: {"input_values": torch.randn(batch, length)},
        lengths=(4000, 9001),
    ),
    "whisper": Model(
        "openai/whisper-tiny",
        "WhisperModel",
        lambda batch, _: {"input_features": torch.randn(batch, 80, 3000)},
        ("last_hidden_state",),
        part="encoder",
    ),
    "distilgpt2": Model("distilbert/distilgpt2", "GPT2LMHeadModel", padded_tokens, lengths=(7, 19)),
}


class Exportable(nn.Module):
    """A model with plain tensors as its inputs and outputs."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        network = getattr(transformers, model.architecture).from_pretrained(model.repository)
        network.config.use_cache = False
        self.network = network.get_submodule(model.part)
        self.input_names = list(model.inputs(1, model.lengths[0]))
        self.output_names = list(model.outputs)

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        outputs = self.network(**dict(zip(self.input_names, inputs, strict=True)))
        return tuple(outputs[name] for name in self.output_names)


def export(model: Model, folder: Path, options: argparse.Namespace) -> None:
    """Writes the model, and the inputs and PyTorch's outputs of a small and a large run."""
    torch.manual_seed(0)
    network = Exportable(model).eval().requires_grad_(False)
    for run, inputs in enumerate([model.inputs(1, model.lengths[0]), model.inputs(2, model.lengths[1])]):
        np.savez(folder / f"in{run}.npz", **{name: value.numpy() for name, value in inputs.items()})
        np.savez(folder / f"want{run}.npz", *(value.numpy() for value in network(*inputs.values())))

    axes = {name: {0: "batch"} for name in inputs}
    if model.lengths[0] != model.lengths[1]:
        axes = {name: {0: "batch", value.dim() - 1: "length"} for name, value in inputs.items()}
    dynamic = {"dynamic_axes": axes} if options.torchscript else {"dynamic_shapes": (tuple(axes.values()),)}
    torch.onnx.export(
        network,
        tuple(inputs.values()),
        folder / "model.onnx",
        input_names=network.input_names,
        output_names=network.output_names,
        dynamo=not options.torchscript,
        verbose=False,
        **dynamic,
    )


def largest_error(folder: Path, options: argparse.Namespace) -> float:
    """Builds one engine for both runs. The error is the relative L2 distance."""
    engine, small, large = folder / "model.engine", np.load(folder / "in0.npz"), np.load(folder / "in1.npz")
    build = [options.kiln, "build", folder / "model.onnx", "-o", engine]
    for name in small:
        shapes = [small[name].shape, large[name].shape, (LARGEST_BATCH, *large[name].shape[1:])]
        build += ["--shape", name + "=" + ":".join("x".join(map(str, shape)) for shape in shapes)]
    subprocess.run([*build, "--device", options.device, "--precision", options.precision], check=True)
    errors = []
    for run in range(2):
        files: list[str | Path] = ["--input", folder / f"in{run}.npz", "--output", folder / "got.npz"]
        subprocess.run([options.kiln, "run", engine, *files], check=True, stdout=subprocess.DEVNULL)
        pairs = zip(
            np.load(folder / "got.npz").values(), np.load(folder / f"want{run}.npz").values(), strict=True
        )
        errors += [np.linalg.norm(got - want) / np.linalg.norm(want) for got, want in pairs]
    return float(np.max(errors))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS), help=f"any of: {', '.join(MODELS)}")
    parser.add_argument("--kiln", default="build/bin/kiln")
    parser.add_argument("--folder", type=Path, default=Path("build/hugging-face"), help="keeps the exports")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--precision", default="fp32", choices=list(TOLERANCES))
    parser.add_argument("--torchscript", action="store_true", help="use PyTorch's older exporter")
    options = parser.parse_args()
    if unknown := set(options.models) - set(MODELS):
        parser.error(f"there is no model named {', '.join(sorted(unknown))}")

    failures = 0
    for name in options.models:
        folder = options.folder / (name + "-script" * options.torchscript)
        folder.mkdir(parents=True, exist_ok=True)
        if not (folder / "model.onnx").exists():
            export(MODELS[name], folder, options)
        try:
            error = largest_error(folder, options)
        except subprocess.CalledProcessError:
            error = float("nan")
        matches = error <= TOLERANCES[options.precision]
        print(f"{name}: relative error {error:.1e}, {'passed' if matches else 'FAILED'}", flush=True)
        failures += not matches
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())

"""Exports Hugging Face models with dynamic sizes, and checks Kiln's answers against PyTorch's on the CPU."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable
from dataclasses import dataclass, field

import matching
import torch
import transformers
from torch import Tensor, nn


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
    settings: dict[str, int] = field(
        default_factory=dict
    )  # Where it differs from its architecture's defaults.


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
    "distilgpt2": Model(
        "distilbert/distilgpt2", "GPT2LMHeadModel", padded_tokens, lengths=(7, 19), settings={"n_layer": 6}
    ),
}


class Exportable(nn.Module):
    """A model with plain tensors as its inputs and outputs."""

    def __init__(self, model: Model, random_weights: bool) -> None:
        super().__init__()
        kind = getattr(transformers, model.architecture)
        network = (
            kind(kind.config_class(**model.settings))
            if random_weights
            else kind.from_pretrained(model.repository)
        )
        network.config.use_cache = False
        self.network = network.get_submodule(model.part)
        self.input_names = list(model.inputs(1, model.lengths[0]))
        self.output_names = list(model.outputs)

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        outputs = self.network(**dict(zip(self.input_names, inputs, strict=True)))
        return tuple(outputs[name] for name in self.output_names)


def make(name: str, options: argparse.Namespace) -> matching.Subject:
    model = MODELS[name]
    runs = model.inputs(1, model.lengths[0]), model.inputs(2, model.lengths[1])
    return matching.Subject(Exportable(model, options.random_weights), runs)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--random-weights", action="store_true", help="download nothing")
    sys.exit(matching.check_all(parser, MODELS, make))

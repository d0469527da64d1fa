"""The benchmark's networks and inputs, drawn from fixed seeds so that every process gets the same ones."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from cases import Case
from torch import Tensor, nn
from torch.nn import functional

from . import (
    attention,
    bert,
    dit,
    llama,
    recurrent,
    speech,
    stable_diffusion,
    unet3d,
    weights,
    yolo11,
    yolov3,
)

Inputs = dict[str, Tensor]  # By their names in the ONNX model, in the order of the network's arguments.
TIMESTEPS = 1000
BATCH_NORM_SAMPLES = 8


def patches(batch: int, channels: int, *sizes: int) -> Tensor:
    """Noise over large patches of colour. With noise alone, pooling would give every item one answer."""
    coarse = torch.randn(batch, channels, *[4] * len(sizes))
    smooth = functional.interpolate(coarse, sizes, mode=("linear", "bilinear", "trilinear")[len(sizes) - 1])
    return smooth + 0.5 * torch.randn(batch, channels, *sizes)


def images(batch: int, size: int) -> Inputs:
    return {"input": patches(batch, 3, size, size)}


def volumes(batch: int, size: int) -> Inputs:
    return {"input": patches(batch, 1, size, size, size)}


def spectrograms(batch: int, size: int) -> Inputs:
    return {"input": patches(batch, speech.MEL_BINS, size)}


def waveforms(batch: int, size: int) -> Inputs:
    return {"input": torch.randn(batch, size)}


def frames(batch: int, size: int) -> Inputs:
    return {"input": torch.randn(batch, size, recurrent.FEATURES)}


def tokens(vocabulary: int) -> Callable[[int, int], Inputs]:
    return lambda batch, size: {"input": torch.randint(vocabulary, (batch, size))}


def latents(batch: int, size: int) -> Inputs:
    return {"input": patches(batch, stable_diffusion.LATENT_CHANNELS, size, size)}


def prompted_latents(batch: int, size: int) -> Inputs:
    return latents(batch, size) | {
        "timestep": torch.randint(TIMESTEPS, (batch,)),
        "context": torch.randn(batch, stable_diffusion.CONTEXT_TOKENS, stable_diffusion.CONTEXT_WIDTH),
    }


def labelled_latents(batch: int, size: int) -> Inputs:
    return latents(batch, size) | {
        "timestep": torch.randint(TIMESTEPS, (batch,)),
        "label": torch.randint(dit.CLASSES, (batch,)),
    }


def timm_model(name: str, **settings: int) -> nn.Module:
    import timm

    model: nn.Module = timm.create_model(name, **settings)
    return model


def classifier(name: str) -> nn.Module:
    import torchvision

    return (
        torchvision.models.get_model(name) if name in torchvision.models.list_models() else timm_model(name)
    )


@dataclass(frozen=True)
class Network:
    define: Callable[[int], nn.Module]  # Takes the case's size.
    inputs: Callable[[int, int], Inputs]  # Takes the case's batch and size.
    keep_initial_weights: bool = False


NETWORKS = {
    "attention-256": Network(lambda _: attention.Attention(256, is_causal=False), attention.inputs),
    "attention-causal-128": Network(lambda _: attention.Attention(128, is_causal=True), attention.inputs),
    "bert-base": Network(lambda _: bert.Bert(), tokens(bert.VOCABULARY)),
    "bert-base-sparse": Network(lambda _: weights.prune_linear_layers(bert.Bert()), tokens(bert.VOCABULARY)),
    # Its layer scales of 1e-6 are below FP16's normal range, which must not cost speed.
    "convnext-initial": Network(lambda _: classifier("convnext_tiny"), images, keep_initial_weights=True),
    "dit-b2": Network(lambda size: dit.DiT(size, width=768, heads=12, depth=12), labelled_latents),
    "dit-xl2": Network(lambda size: dit.DiT(size, width=1152, heads=16, depth=28), labelled_latents),
    "gru": Network(lambda _: recurrent.Recurrent(nn.GRU), frames),
    "llama-135m": Network(partial(llama.Llama, llama.SMOLLM2_135M), tokens(llama.SMOLLM2_135M.vocabulary)),
    "llama-1b": Network(partial(llama.Llama, llama.LLAMA_1B), tokens(llama.LLAMA_1B.vocabulary)),
    "lstm": Network(lambda _: recurrent.Recurrent(nn.LSTM), frames),
    "sd-unet": Network(lambda _: stable_diffusion.UNet(), prompted_latents),
    "sd-vae-decoder": Network(lambda _: stable_diffusion.vae_decoder(), latents),
    "unet3d": Network(lambda _: unet3d.UNet3d(), volumes),
    "vit-b16": Network(lambda size: timm_model("vit_base_patch16_224", img_size=size), images),
    "wav2vec2-base": Network(lambda _: speech.wav2vec2_base(), waveforms),
    "whisper-small": Network(speech.whisper_small_encoder, spectrograms),
    "yolo11s": Network(yolo11.Yolo11s, images),
    "yolov3-tiny": Network(lambda _: yolov3.YoloV3Tiny(), images),
}


def make(case: Case) -> tuple[nn.Module, Inputs]:
    """The network in FP32 on the CPU, ready for inference, and its inputs.

    A name outside NETWORKS is that of an image classifier in torchvision, or else in timm.
    """
    network = NETWORKS.get(
        case.network, Network(lambda _: classifier(case.network.replace("-", "_")), images)
    )
    torch.manual_seed(0)
    model = network.define(case.size).requires_grad_(False)
    if not network.keep_initial_weights:
        weights.fill_constant_parameters(model)
    if weights.randomize_batch_norms(model):
        model.train()(*network.inputs(BATCH_NORM_SAMPLES, case.size).values())
    return model.eval(), network.inputs(case.batch, case.size)


def as_list(outputs: Tensor | tuple[Tensor, ...]) -> list[Tensor]:
    return list(outputs) if isinstance(outputs, tuple) else [outputs]

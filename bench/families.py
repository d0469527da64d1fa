"""Checks Kiln against PyTorch on vision networks of many kinds, with random weights and a dynamic batch."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable
from functools import partial

import matching
import timm
import torch
import torchvision
from torch import Tensor, nn
from torch.nn import functional


def double_conv(inputs: int, outputs: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for channels in (inputs, outputs):
        layers += [nn.Conv2d(channels, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU()]
    return nn.Sequential(*layers)


class UNet(nn.Module):
    def __init__(self, inputs: int = 3, width: int = 32, depth: int = 4) -> None:
        super().__init__()
        self.down = double_conv(inputs, width)
        self.inner = UNet(width, 2 * width, depth - 1) if depth > 1 else double_conv(width, 2 * width)
        self.upsample = nn.ConvTranspose2d(2 * width, width, 2, stride=2)
        self.up = double_conv(2 * width, width)

    def forward(self, image: Tensor) -> Tensor:
        skip = self.down(image)
        inner = self.upsample(self.inner(functional.max_pool2d(skip, 2)))
        result: Tensor = self.up(torch.cat([skip, inner], 1))
        return result


class DeepLab(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.network = torchvision.models.segmentation.deeplabv3_mobilenet_v3_large(weights_backbone=None)

    def forward(self, image: Tensor) -> Tensor:
        result: Tensor = self.network(image)["out"]
        return result


IMAGE = (3, 224, 224)
FAMILIES: dict[str, tuple[Callable[[], nn.Module], tuple[int, ...]]] = {
    "convnext": (torchvision.models.convnext_tiny, IMAGE),
    "deeplab": (DeepLab, IMAGE),
    "densenet": (torchvision.models.densenet121, IMAGE),
    "efficientnet": (partial(timm.create_model, "tf_efficientnet_b0"), IMAGE),
    "inception": (partial(timm.create_model, "inception_v3"), (3, 299, 299)),
    "maxvit": (partial(timm.create_model, "maxvit_pico_rw_256"), (3, 256, 256)),
    "mixer": (partial(timm.create_model, "mixer_s32_224"), IMAGE),
    "regnet": (torchvision.models.regnet_y_400mf, IMAGE),
    "shufflenet": (torchvision.models.shufflenet_v2_x1_0, IMAGE),
    "swin": (partial(timm.create_model, "swin_tiny_patch4_window7_224"), IMAGE),
    "unet": (UNet, (3, 128, 128)),
    "video-resnet": (torchvision.models.video.r3d_18, (3, 8, 56, 56)),
}


def settle(network: nn.Module, samples: Tensor) -> None:
    """Gives BatchNorms real statistics, and undoes starts at zero that would hide a branch."""
    for name, parameter in network.named_parameters():
        if name.endswith("layer_scale") or not parameter.any():
            nn.init.normal_(parameter, 0.0, 0.05)
    for norm in network.modules():
        if isinstance(norm, nn.BatchNorm2d | nn.BatchNorm3d):
            # An untrained network magnifies rounding errors unless its activations are mostly linear.
            nn.init.uniform_(norm.weight, 0.3, 0.6)
            nn.init.normal_(norm.bias, 0.5, 0.2)
            norm.momentum = 1.0
    with torch.no_grad():
        network.train()(samples)


def random_inputs(count: int, shape: tuple[int, ...]) -> Tensor:
    """Noise over large patches. With noise alone, pooling would give every item one answer."""
    patches = functional.interpolate(torch.randn(count, shape[0], *[4] * len(shape[1:])), size=shape[1:])
    return patches + 0.5 * torch.randn(count, *shape)


def make(name: str, _: argparse.Namespace) -> matching.Subject:
    define, shape = FAMILIES[name]
    network, samples = define(), random_inputs(6, shape)
    settle(network, samples)
    return matching.Subject(network, ({"input": samples[:1]}, {"input": samples[1:3]}))


if __name__ == "__main__":
    sys.exit(matching.check_all(argparse.ArgumentParser(description=__doc__), FAMILIES, make))

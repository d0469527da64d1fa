"""Networks rewritten as an expert would, on the fused calls that PyTorch offers."""

from __future__ import annotations

import math
import timeit
from typing import Any

import torch
from networks.attention import Attention
from networks.bert import Bert
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.utils.fusion import fuse_conv_bn_eval


def conv_relu(conv: Any, x: Tensor, residual: Tensor | None = None) -> Tensor:
    geometry = conv.stride, conv.padding, conv.dilation, conv.groups
    if residual is None:
        return torch.cudnn_convolution_relu(x, conv.weight, conv.bias, *geometry)
    return torch.cudnn_convolution_add_relu(x, conv.weight, residual, 1, conv.bias, *geometry)


class FusedBottleneck(nn.Module):
    def __init__(self, block: Any) -> None:
        super().__init__()
        self.narrow = fuse_conv_bn_eval(block.conv1, block.bn1)
        self.spatial = fuse_conv_bn_eval(block.conv2, block.bn2)
        self.widen = fuse_conv_bn_eval(block.conv3, block.bn3)
        self.shortcut: nn.Module = nn.Identity()
        if block.downsample is not None:
            # Added on its own, the shortcut's bias would cost a pass over the tensor.
            shortcut = fuse_conv_bn_eval(block.downsample[0], block.downsample[1])
            self.widen.bias = nn.Parameter(self.widen.bias + shortcut.bias, requires_grad=False)
            shortcut.bias = None
            self.shortcut = shortcut

    def forward(self, x: Tensor) -> Tensor:
        return conv_relu(self.widen, conv_relu(self.spatial, conv_relu(self.narrow, x)), self.shortcut(x))


class FusedResNet(nn.Module):
    """torchvision's ResNet-50 on cuDNN's convolution + bias + residual + ReLU. It needs a GPU."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.stem = fuse_conv_bn_eval(model.conv1, model.bn1)
        stages = model.layer1, model.layer2, model.layer3, model.layer4
        blocks = [FusedBottleneck(block) for stage in stages for block in stage]
        self.rest = nn.Sequential(model.maxpool, *blocks, model.avgpool, nn.Flatten(), model.fc)

    def forward(self, image: Tensor) -> Tensor:
        result: Tensor = self.rest(conv_relu(self.stem, image))
        return result


class MergedProjections(nn.Module):
    """Queries, keys and values from one product."""

    def __init__(self, separate: Any) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.cat([part.weight for part in separate.parts]), requires_grad=False)
        self.bias = nn.Parameter(torch.cat([part.bias for part in separate.parts]), requires_grad=False)

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        return tuple(nn.functional.linear(x, self.weight, self.bias).chunk(3, dim=-1))


class FastestAttention(nn.Module):
    """Runs on the backend of scaled_dot_product_attention that its first call finds fastest on the GPU."""

    def __init__(self, attention: nn.Module) -> None:
        super().__init__()
        self.attention = attention
        self.backend: SDPBackend | None = None

    def run(self, backend: SDPBackend, inputs: tuple[Tensor, ...]) -> Tensor:
        with sdpa_kernel(backend):
            result: Tensor = self.attention(*inputs)
        return result

    def seconds(self, backend: SDPBackend, inputs: tuple[Tensor, ...]) -> float:
        def run() -> None:
            self.run(backend, inputs)
            torch.cuda.synchronize()

        try:
            return min(timeit.repeat(run, number=1, repeat=10))
        except RuntimeError:  # The backend does not take these sizes.
            return math.inf

    def forward(self, *inputs: Tensor) -> Tensor:
        if self.backend is None:
            backends = SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION
            self.backend = min(backends, key=lambda backend: self.seconds(backend, inputs))
        return self.run(self.backend, inputs)


def rewrite(model: nn.Module) -> nn.Module:
    if isinstance(model, Attention):
        return FastestAttention(model)
    if not isinstance(model, Bert):
        return FusedResNet(model).eval()
    for layer in model.layers:
        layer.project = MergedProjections(layer.project)
    return model

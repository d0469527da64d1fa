"""Makes freshly initialized networks resemble trained ones, so that every layer counts in the outputs."""

from __future__ import annotations

from torch import nn


def fill_constant_parameters(model: nn.Module) -> None:
    """Libraries start many parameters at zero or one, which would hide a branch or be optimized away."""
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            continue
        if isinstance(layer, nn.Linear | nn.Conv2d) and not layer.weight.any():
            layer.reset_parameters()
        for name, parameter in layer.named_parameters(recurse=False):
            if name == "bias" and not parameter.any():
                nn.init.normal_(parameter, 0.0, 0.1 if "Norm" in type(layer).__name__ else 0.02)
            elif name == "weight" and parameter.dim() == 1:  # Only a normalization has such a weight.
                nn.init.uniform_(parameter, 0.7, 1.3)
            elif name in ("layer_scale", "gamma"):
                nn.init.uniform_(parameter, 0.1, 0.5)


def prune_linear_layers(model: nn.Module) -> nn.Module:
    """Gives them 2:4 sparsity, by keeping the larger two of every four weights."""
    for layer in model.modules():
        if isinstance(layer, nn.Linear):
            groups = layer.weight.detach().view(-1, 4)
            groups.scatter_(1, groups.abs().topk(2, largest=False).indices, 0.0)
    return model


def randomize_batch_norms(model: nn.Module) -> bool:
    """Says whether there are any. They take their statistics from the next run in training mode."""
    norms = {name: norm for name, norm in model.named_modules() if isinstance(norm, nn.BatchNorm2d)}
    for name, norm in norms.items():
        # An untrained network magnifies rounding errors at each layer, unless its residual branches are
        # weak and most of its activations are in their linear range.
        nn.init.uniform_(norm.weight, *((0.1, 0.3) if name.endswith("bn3") else (0.5, 1.0)))
        nn.init.normal_(norm.bias, 0.0 if name.endswith("bn3") else 0.5, 0.3)
        norm.momentum = 1.0
    return bool(norms)

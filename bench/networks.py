"""The benchmark's networks and inputs, drawn from fixed seeds so that every process gets the same ones."""

from __future__ import annotations

import torch
from cases import Case
from torch import Tensor, nn
from torch.nn import functional

BERT_VOCABULARY = 30522


def darknet_conv(inputs: int, outputs: int, size: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=False),
        nn.BatchNorm2d(outputs),
        nn.LeakyReLU(0.1),
    )


class YoloV3Tiny(nn.Module):
    """Darknet's yolov3-tiny.cfg, up to its two raw heads."""

    def __init__(self) -> None:
        super().__init__()
        stem: list[nn.Module] = []
        for inputs, outputs in [(3, 16), (16, 32), (32, 64), (64, 128)]:
            stem += [darknet_conv(inputs, outputs, 3), nn.MaxPool2d(2, 2)]
        self.fine = nn.Sequential(*stem, darknet_conv(128, 256, 3))
        self.coarse = nn.Sequential(
            nn.MaxPool2d(2, 2),
            darknet_conv(256, 512, 3),
            nn.ZeroPad2d((0, 1, 0, 1)),
            nn.MaxPool2d(2, 1),
            darknet_conv(512, 1024, 3),
            darknet_conv(1024, 256, 1),
        )
        self.coarse_head = nn.Sequential(darknet_conv(256, 512, 3), nn.Conv2d(512, 255, 1))
        self.upsample = nn.Sequential(darknet_conv(256, 128, 1), nn.Upsample(scale_factor=2))
        self.fine_head = nn.Sequential(darknet_conv(384, 256, 3), nn.Conv2d(256, 255, 1))

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        fine = self.fine(image)
        coarse = self.coarse(fine)
        return self.coarse_head(coarse), self.fine_head(torch.cat([self.upsample(coarse), fine], 1))


class Projections(nn.Module):
    """Queries, keys and values from three products, as BERT's checkpoints store them."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.parts = nn.ModuleList(nn.Linear(width, width) for _ in range(3))

    def forward(self, x: Tensor) -> list[Tensor]:
        return [part(x) for part in self.parts]


class BertLayer(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.project: nn.Module = Projections(width)
        self.mix = nn.Linear(width, width)
        self.attention_norm = nn.LayerNorm(width, eps=1e-12)
        self.feed_forward = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))
        self.output_norm = nn.LayerNorm(width, eps=1e-12)

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = (part.unflatten(2, (self.heads, -1)).transpose(1, 2) for part in self.project(x))
        attended = functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        x = self.attention_norm(x + self.mix(attended))
        result: Tensor = self.output_norm(x + self.feed_forward(x))
        return result


class Bert(nn.Module):
    """BERT-base without a mask, from tokens to the last hidden state."""

    def __init__(self, width: int = 768, heads: int = 12, depth: int = 12) -> None:
        super().__init__()
        self.words = nn.Embedding(BERT_VOCABULARY, width)
        self.positions = nn.Parameter(torch.randn(512, width))
        self.norm = nn.LayerNorm(width, eps=1e-12)
        self.layers = nn.Sequential(*(BertLayer(width, heads) for _ in range(depth)))

    def forward(self, tokens: Tensor) -> Tensor:
        result: Tensor = self.layers(self.norm(self.words(tokens) + self.positions[: tokens.shape[1]]))
        return result


def define(case: Case) -> nn.Module:
    """Any other name is that of an image classifier in torchvision, or else in timm."""
    if case.network == "yolov3-tiny":
        return YoloV3Tiny()
    if case.network == "bert-base":
        return Bert()
    import timm
    import torchvision

    model: nn.Module
    name = case.network.replace("-", "_")
    if case.network == "vit-b16":
        model = timm.create_model("vit_base_patch16_224", img_size=case.size)
    elif name in torchvision.models.list_models():
        model = torchvision.models.get_model(name)
    else:
        model = timm.create_model(name)
    return model


def random_images(count: int, size: int) -> Tensor:
    """Noise over large patches of colour. With noise alone, pooling would give every image one answer."""
    patches = functional.interpolate(torch.randn(count, 3, 4, 4), size=size, mode="bilinear")
    return patches + 0.5 * torch.randn(count, 3, size, size)


def settle_batch_norms(model: nn.Module, size: int) -> None:
    """Gives each BatchNorm random parameters and the statistics of real activations, as training would."""
    norms = {name: norm for name, norm in model.named_modules() if isinstance(norm, nn.BatchNorm2d)}
    for name, norm in norms.items():
        # An untrained network magnifies rounding errors at each layer, unless its residual branches are
        # weak and most of its activations are in their linear range.
        nn.init.uniform_(norm.weight, *((0.1, 0.3) if name.endswith("bn3") else (0.5, 1.0)))
        nn.init.normal_(norm.bias, 0.0 if name.endswith("bn3") else 0.5, 0.3)
        norm.momentum = 1.0
    if norms:
        with torch.no_grad():
            model.train()(random_images(8, size))


def fill_empty_layers(model: nn.Module) -> None:
    """Some libraries start a classifier at zero, whose outputs would check nothing."""
    for layer in model.modules():
        if isinstance(layer, nn.Linear) and not layer.weight.any():
            layer.reset_parameters()


def make(case: Case) -> tuple[nn.Module, Tensor]:
    """The network in FP32 on the CPU, ready for inference, and its input."""
    torch.manual_seed(0)
    model = define(case)
    fill_empty_layers(model)
    settle_batch_norms(model, case.size)
    model.eval().requires_grad_(False)
    if case.network == "bert-base":
        return model, torch.randint(BERT_VOCABULARY, (case.batch, case.size))
    return model, random_images(case.batch, case.size)


def as_list(outputs: Tensor | tuple[Tensor, ...]) -> list[Tensor]:
    return list(outputs) if isinstance(outputs, tuple) else [outputs]

"""A Llama, from a prompt to the next token's logits.

Attention is told that it is causal instead of being given a mask, so that PyTorch takes its fastest kernel.
"""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from .layers import merge_heads, split_heads

HEAD_WIDTH = 64


@dataclass(frozen=True)
class Sizes:
    vocabulary: int
    width: int
    hidden_width: int
    query_heads: int
    key_heads: int
    depth: int
    rotary_base: int


SMOLLM2_135M = Sizes(49152, 576, 1536, query_heads=9, key_heads=3, depth=30, rotary_base=100_000)
LLAMA_1B = Sizes(128256, 2048, 8192, query_heads=32, key_heads=8, depth=16, rotary_base=500_000)


class RMSNorm(nn.Module):
    """Made of primitives, as in the transformers library, so that an export holds no operator for it."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))

    def forward(self, x: Tensor) -> Tensor:
        wide = x.float()
        return self.weight * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-5)).to(x.dtype)


def rotate(x: Tensor, cosines: Tensor, sines: Tensor) -> Tensor:
    half = HEAD_WIDTH // 2
    return x * cosines + torch.cat([-x[..., half:], x[..., :half]], -1) * sines


class Layer(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.sizes = sizes
        self.attention_norm = RMSNorm(sizes.width)
        self.query = nn.Linear(sizes.width, sizes.query_heads * HEAD_WIDTH, bias=False)
        self.key = nn.Linear(sizes.width, sizes.key_heads * HEAD_WIDTH, bias=False)
        self.value = nn.Linear(sizes.width, sizes.key_heads * HEAD_WIDTH, bias=False)
        self.mix = nn.Linear(sizes.query_heads * HEAD_WIDTH, sizes.width, bias=False)
        self.feed_forward_norm = RMSNorm(sizes.width)
        self.gate = nn.Linear(sizes.width, sizes.hidden_width, bias=False)
        self.up = nn.Linear(sizes.width, sizes.hidden_width, bias=False)
        self.down = nn.Linear(sizes.hidden_width, sizes.width, bias=False)

    def forward(self, x: Tensor, cosines: Tensor, sines: Tensor) -> Tensor:
        normalized = self.attention_norm(x)
        query = rotate(split_heads(self.query(normalized), self.sizes.query_heads), cosines, sines)
        key = rotate(split_heads(self.key(normalized), self.sizes.key_heads), cosines, sines)
        value = split_heads(self.value(normalized), self.sizes.key_heads)
        attended = functional.scaled_dot_product_attention(query, key, value, is_causal=True, enable_gqa=True)
        x = x + self.mix(merge_heads(attended))
        normalized = self.feed_forward_norm(x)
        result: Tensor = x + self.down(functional.silu(self.gate(normalized)) * self.up(normalized))
        return result


class Llama(nn.Module):
    def __init__(self, sizes: Sizes, length: int) -> None:
        super().__init__()
        frequencies = sizes.rotary_base ** -(torch.arange(0, HEAD_WIDTH, 2) / HEAD_WIDTH)
        angles = (torch.arange(length)[:, None] * frequencies).repeat(1, 2)
        self.cosines, self.sines = nn.Buffer(angles.cos()), nn.Buffer(angles.sin())
        self.words = nn.Parameter(0.1 * torch.randn(sizes.vocabulary, sizes.width))
        self.layers = nn.ModuleList(Layer(sizes) for _ in range(sizes.depth))
        self.norm = RMSNorm(sizes.width)

    def forward(self, tokens: Tensor) -> Tensor:
        x = functional.embedding(tokens, self.words)
        for layer in self.layers:
            x = layer(x, self.cosines, self.sines)
        return functional.linear(self.norm(x)[:, -1], self.words)

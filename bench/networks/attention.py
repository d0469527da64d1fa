"""One attention layer without its projections, on FP16 queries, keys and values."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

from .layers import merge_heads, split_heads

WIDTH = 2048


class Attention(nn.Module):
    def __init__(self, head_width: int, is_causal: bool) -> None:
        super().__init__()
        self.heads, self.is_causal = WIDTH // head_width, is_causal

    def forward(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        query, key, value = (split_heads(x, self.heads) for x in (query, key, value))
        return merge_heads(
            functional.scaled_dot_product_attention(query, key, value, is_causal=self.is_causal)
        )


def inputs(batch: int, size: int) -> dict[str, Tensor]:
    return {name: torch.randn(batch, size, WIDTH).half() for name in ("query", "key", "value")}

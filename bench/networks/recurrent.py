"""Two bidirectional recurrent layers, of the size that speech recognizers use."""

from __future__ import annotations

from torch import Tensor, nn

FEATURES = 256
HIDDEN = 512


class Recurrent(nn.Module):
    def __init__(self, kind: type[nn.LSTM] | type[nn.GRU]) -> None:
        super().__init__()
        self.layers = kind(FEATURES, HIDDEN, num_layers=2, bidirectional=True, batch_first=True)

    def forward(self, frames: Tensor) -> Tensor:
        outputs: Tensor = self.layers(frames)[0]
        return outputs

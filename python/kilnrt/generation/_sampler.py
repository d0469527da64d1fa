"""Chooses each row's next token in a small engine of its own, so that the logits stay on the device."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import onnx
import onnx.parser

from .._build import build
from .._engine import Engine
from .._types import TensorInfo

INVALID = -1  # This stands for the token of a row whose logits are not finite.

# Kiln's ArgMax takes a NaN for the greatest value, so `best` shows whether a row has one.
_FRAME = """
<ir_version: 8, opset_import: ["" : 18]>
sampler (float[batch, tokens, {vocabulary}] logits, float[{vocabulary}] bias {inputs}) => (int64[batch] token)
<int64 last = {{-1}}, int64 axis = {{1}}, int64[1] axes = {{1}}, int64 invalid = {{{invalid}}},
 int64[1] count = {{{count}}}, float zero = {{0}}> {{
  given = Gather <axis = 1> (logits, last)
  floats = Cast <to = 1> (given)
  scores = Add (floats, bias)
  likeliest = ArgMax <axis = 1> (scores)
  best = GatherElements <axis = 1> (scores, likeliest)
  {choice}
  is_nan = IsNaN (best)
  is_infinite = IsInf (best)
  is_invalid = Or (is_nan, is_infinite)
  column = Where (is_invalid, invalid, chosen)
  token = Squeeze (column, axes)
}}"""

_GREEDY = "chosen = Identity (likeliest)"

# This inverts the cumulative distribution of the `candidates` at a `draw` from (0, 1].
_DRAW = """
  shifted = Sub (candidates, best)
  scaled = Div (shifted, temperature)
  probabilities = Softmax <axis = 1> (scaled)
  before = CumSum <exclusive = 1> (probabilities, axis)
  is_in_nucleus = Less (before, top_p)
  nucleus = Where (is_in_nucleus, probabilities, zero)
  cumulative = CumSum (nucleus, axis)
  total = ReduceMax (cumulative, axes)
  threshold = Mul (draw, total)
  is_reached = GreaterOrEqual (cumulative, threshold)
  reached = Cast <to = 1> (is_reached)
  place = ArgMax <axis = 1> (reached)
"""
_FROM_ALL = f"candidates = Identity (scores) {_DRAW} chosen = Identity (place)"
_FROM_TOP = f"""
  candidates, tokens = TopK <axis = 1> (scores, count) {_DRAW}
  chosen = GatherElements <axis = 1> (tokens, place)"""


@dataclass(frozen=True)
class Sampling:
    temperature: float = 0
    top_k: int = 0
    top_p: float = 1

    @property
    def is_greedy(self) -> bool:
        return self.temperature == 0 or self.top_k == 1

    def inputs(self) -> dict[str, float]:
        """A sum of probabilities may round to 1 before its end, so a `top_p` of 1 is given as more."""
        return {"temperature": max(self.temperature, 1e-30), "top_p": 2 if self.top_p == 1 else self.top_p}


class Samplers:
    """Builds each kind of sampler when it is first needed. Threads may share it."""

    def __init__(
        self, logits: TensorInfo, max_batch: int, max_tokens: int, options: Mapping[str, Any]
    ) -> None:
        self.vocabulary = logits.shape[-1]
        self._dtype, self._options = logits.dtype, options
        self._dims = {"batch": (1, max_batch, max_batch), "tokens": (1, 1, max_tokens)}
        self._engines: dict[tuple[str, int], Engine] = {}
        self._lock = threading.Lock()

    def engine_for(self, sampling: Sampling) -> Engine:
        count = min(sampling.top_k or self.vocabulary, self.vocabulary)
        needs_order = count < self.vocabulary or sampling.top_p < 1
        key = (_GREEDY, 1) if sampling.is_greedy else (_FROM_TOP if needs_order else _FROM_ALL, count)
        with self._lock:
            if key not in self._engines:
                self._engines[key] = self._build(*key)
            return self._engines[key]

    def _build(self, choice: str, count: int) -> Engine:
        inputs = "" if choice == _GREEDY else ", float temperature, float top_p, float[batch, 1] draw"
        text = _FRAME.format(
            vocabulary=self.vocabulary, inputs=inputs, invalid=INVALID, count=count, choice=choice
        )
        model = onnx.parser.parse_model(text)
        model.graph.input[0].type.tensor_type.elem_type = onnx.helper.np_dtype_to_tensor_dtype(self._dtype)
        return build(model.SerializeToString(), dims=self._dims, **self._options)

"""Chooses each row's next token in a small engine of its own, so that the logits stay on the device."""

from __future__ import annotations

import math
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

_FRAME = """
<ir_version: 8, opset_import: ["" : 18]>
sampler (float[batch, tokens, {vocabulary}] logits, float[{vocabulary}] bias {inputs}) => (int64[batch] token)
<int64 last = {{-1}}, int64 axis = {{1}}, int64[1] axes = {{1}}, int64[1] last_axes = {{-1}},
 int64 invalid = {{{invalid}}}, int64[1] count = {{{count}}}, float zero = {{0}}, float lowest = {{-inf}}> {{
  given = Gather <axis = 1> (logits, last)
  floats = Cast <to = 1> (given)
  scores = Add (floats, bias)
  {choice}
  is_nan = IsNaN (best)
  is_infinite = IsInf (best)
  is_invalid = Or (is_nan, is_infinite)
  column = Where (is_invalid, invalid, chosen)
  token = Squeeze (column, axes)
}}"""


class _Blocks:
    """Writes reductions of a long row in two levels, since a GPU gives each row only one multiprocessor.

    Each method returns ONNX text, whose own values are named after its result.
    """

    def __init__(self, length: int) -> None:
        self._width = 8 * math.ceil(math.sqrt(length) / 8)
        self._padding = -length % self._width

    def split(self, result: str, row: str) -> str:
        """Turns [batch, length] into [batch, blocks, width]. The padding is -inf."""
        return f"""
          {result}_pads = Constant <value_ints = [0, 0, 0, {self._padding}]> ()
          {result}_shape = Constant <value_ints = [0, -1, {self._width}]> ()
          {result}_padded = Pad ({row}, {result}_pads, lowest)
          {result} = Reshape ({result}_padded, {result}_shape)"""

    def largest(self, value: str, index: str, blocks: str) -> str:
        """Gives each row's first greatest element as [batch, 1]. Kiln takes a NaN for the greatest."""
        return f"""
          {index}_tops = ReduceMax <keepdims = 0> ({blocks}, last_axes)
          {index}_places = ArgMax <axis = 2, keepdims = 0> ({blocks})
          {index}_block = ArgMax <axis = 1> ({index}_tops)
          {index}_place = GatherElements <axis = 1> ({index}_places, {index}_block)
          {index}_width = Constant <value_int = {self._width}> ()
          {index}_start = Mul ({index}_block, {index}_width)
          {index} = Add ({index}_start, {index}_place)
          {value} = GatherElements <axis = 1> ({index}_tops, {index}_block)"""

    def running_sum(self, result: str, blocks: str) -> str:
        """The sums are 0 wherever the element is, so that rounding never singles such an element out."""
        return f"""
          {result}_within = CumSum ({blocks}, last)
          {result}_totals = ReduceMax ({result}_within, last_axes)
          {result}_before = CumSum <exclusive = 1> ({result}_totals, axis)
          {result}_sums = Add ({result}_before, {result}_within)
          {result}_counts = Greater ({blocks}, zero)
          {result} = Where ({result}_counts, {result}_sums, zero)
          {result}_ends = ReduceMax ({result}, last_axes)
          {result}_total = ReduceMax ({result}_ends, axes)"""


def _choice(vocabulary: int, count: int, is_sorted: bool) -> str:
    """Returns the text that computes `best` and `chosen` from `scores`, with `count` candidates."""
    whole, kept = _Blocks(vocabulary), _Blocks(count)
    text = whole.split("blocks", "scores") + whole.largest("best", "likeliest", "blocks")
    if count == 1:
        return f"{text} chosen = Identity (likeliest)"
    if is_sorted:
        text += " top, tokens = TopK <axis = 1> (scores, count)" + kept.split("candidates", "top")
    text += f"""
      reference = Unsqueeze (best, axes)
      shifted = Sub ({"candidates" if is_sorted else "blocks"}, reference)
      scaled = Div (shifted, temperature)
      weights = Exp (scaled)"""
    if is_sorted:
        text += f"""{kept.running_sum("all", "weights")}
          before = Sub (all, weights)
          limit = Mul (top_p, all_total)
          is_in_nucleus = Less (before, limit)
          nucleus = Where (is_in_nucleus, weights, zero)"""
    # This inverts the cumulative distribution at a `draw` from (0, 1].
    return f"""{text} {kept.running_sum("cumulative", "nucleus" if is_sorted else "weights")}
      share = Unsqueeze (draw, axes)
      threshold = Mul (share, cumulative_total)
      is_reached = GreaterOrEqual (cumulative, threshold)
      reached = Cast <to = 1> (is_reached)
      {kept.largest("unused", "place", "reached")}
      chosen = {"GatherElements <axis = 1> (tokens, place)" if is_sorted else "Identity (place)"}"""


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
        self._engines: dict[tuple[int, bool], Engine] = {}
        self._lock = threading.Lock()

    def engine_for(self, sampling: Sampling) -> Engine:
        count = min(sampling.top_k or self.vocabulary, self.vocabulary)
        needs_order = count < self.vocabulary or sampling.top_p < 1
        key = (1, False) if sampling.is_greedy else (count, needs_order)
        with self._lock:
            if key not in self._engines:
                self._engines[key] = self._build(*key)
            return self._engines[key]

    def _build(self, count: int, is_sorted: bool) -> Engine:
        inputs = "" if count == 1 else ", float temperature, float top_p, float[batch, 1] draw"
        choice = _choice(self.vocabulary, count, is_sorted)
        text = _FRAME.format(
            vocabulary=self.vocabulary, inputs=inputs, invalid=INVALID, count=count, choice=choice
        )
        model = onnx.parser.parse_model(text)
        model.graph.input[0].type.tensor_type.elem_type = onnx.helper.np_dtype_to_tensor_dtype(self._dtype)
        return build(model.SerializeToString(), dims=self._dims, **self._options)

"""Checks that engines are those of a decoder, and reads from their shapes how much they take."""

from __future__ import annotations

from collections.abc import Iterable

from .._engine import Engine
from .._errors import ArgumentError, UnsupportedError
from .._types import ShapeRange, quoted
from . import _names
from ._building import Engines

_FILLED = (*_names.TOKENS, *_names.MASKS, _names.POSITIONS, _names.CACHE_POSITIONS)


class Limits:
    def __init__(self, engines: Engines) -> None:
        decoder = engines.decoder
        _check_decoder(decoder, has_encoder=engines.encoder is not None)
        names = [info.name for info in decoder.inputs]
        self._tokens, self._mask = _first(_names.TOKENS, names), _first(_names.MASKS, names)
        self._cache = next(info for info in decoder.states if info.length_axis is not None)
        self.has_mask, self.has_positions = bool(self._mask), _names.POSITIONS in names
        described = decoder.inspect()
        self.appends_in_place = all(state["in_place"] for state in described["states"])
        self._profiles = [
            {
                tensor["name"]: ShapeRange(tensor["min"], tensor["typical"], tensor["max"])
                for tensor in profile
            }
            for profile in described["profiles"]
        ]
        single = [profile for profile in self._profiles if profile[self._tokens].min[1] <= 1]
        if not single:
            raise ArgumentError(f"The engine must take {self._tokens!r} with a single token in each row.")
        if self._past(self._cache.shapes)[0] > 0:
            raise ArgumentError(
                f"The engine must take {self._cache.name!r} with a length of 0, for a prompt."
            )
        widest = max(single, key=lambda profile: profile[self._tokens].max[0])
        self.min_batch, self.max_batch = widest[self._tokens].min[0], widest[self._tokens].max[0]
        self.max_length = min(self._past(widest[self._cache.name])[1] + 1, self._longest_mask(widest))

    def width(self, batch: int, past: int, wanted: int) -> int:
        """Returns the most of the `wanted` tokens that one run takes after a cache of that length."""
        widths = [1]
        for profile in self._profiles:
            tokens, (least, most) = profile[self._tokens], self._past(profile[self._cache.name])
            width = min(wanted, tokens.max[1], self._longest_mask(profile) - past)
            if tokens.min[0] <= batch <= tokens.max[0] and least <= past <= most and width >= tokens.min[1]:
                widths.append(width)
        return max(widths)

    def _past(self, shapes: ShapeRange) -> tuple[int, int]:
        axis = self._cache.length_axis or 0
        return shapes.min[axis], shapes.max[axis]

    def _longest_mask(self, profile: dict[str, ShapeRange]) -> int:
        return profile[self._mask].max[1] if self._mask else 2**62


def _first(wanted: Iterable[str], names: list[str]) -> str:
    return next((name for name in wanted if name in names), "")


def _check_decoder(engine: Engine, has_encoder: bool) -> None:
    inputs = [info.name for info in engine.inputs]
    logits = [info for info in engine.outputs if info.name == _names.LOGITS]
    if not _first(_names.TOKENS, inputs) or not logits:
        raise UnsupportedError(
            f"A decoder needs the input {_names.TOKENS[0]!r} and the output {_names.LOGITS!r}, but this has "
            f"the inputs {quoted(inputs)} and the outputs {quoted(info.name for info in engine.outputs)}."
        )
    if len(logits[0].shape) != 3 or logits[0].shape[-1] < 0 or not logits[0].is_plain:
        raise UnsupportedError(
            f"The logits are {list(logits[0].shape)}, not a plain [batch, tokens, vocabulary]."
        )
    if all(info.length_axis is None for info in engine.states):
        raise ArgumentError(
            "The engine keeps no cache that grows. Build it with --state auto, or state='auto'."
        )
    for name in inputs:
        if name not in _FILLED and not has_encoder:
            raise UnsupportedError(f"The decoder has the input {name!r}, which a generator cannot fill.")

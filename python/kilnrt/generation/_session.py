"""Generates for one batch at a time, in contexts of its own."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .._engine import Engine
from .._errors import ModelError
from .._types import Array
from . import _names
from ._batching import Feed, LeftPadded, RightPadded
from ._building import Engines
from ._limits import Limits
from ._sampler import INVALID, Samplers, Sampling
from ._settings import Settings
from ._stage import Stage
from ._staging import CHOSEN, Staging


@dataclass
class Batch:
    prompts: Sequence[Any]  # These are the encoder's if there is one.
    decoder_start: Sequence[Sequence[int]]
    sampling: Sampling
    randoms: Sequence[np.random.Generator]
    is_right_padded: bool
    most_tokens: int  # No row gets more new tokens than this.


class Session:
    def __init__(
        self,
        engines: Engines,
        limits: Limits,
        samplers: Samplers,
        settings: Settings,
        staging: Staging | None,
    ) -> None:
        """With `staging`, each token's run is enqueued before the host has seen the token before it."""
        self._staging = Stage(staging.engine) if staging else None
        self._limits, self._samplers, self._settings = limits, samplers, settings
        self._decoder = Stage(engines.decoder)
        self._first = Stage(engines.first) if engines.first else None
        self._encoder = Stage(engines.encoder) if engines.encoder else None
        self._sampler_stages: dict[Engine, Stage] = {}
        self._latest = self._decoder  # This stage holds the last logits.

    def reads_only_lengths(self) -> bool:
        """Returns whether the decoder takes only a count from each row of its mask, wherever the ones are."""
        rows = np.ones((self._limits.min_batch, 1), np.int64)
        logits = []
        for mask in ([0, 1], [1, 0]):
            self._decoder.context.reset_state()
            self._run(self._decoder, Feed(0 * rows, rows, 0 * rows))
            self._run(self._decoder, Feed(rows, rows * mask, 0 * rows))
            logits.append(self._decoder.read(_names.LOGITS).tobytes())
        return logits[0] == logits[1]

    def generate(self, batch: Batch) -> Iterator[Array]:
        """Yields the next token of every row. The caller may stop at any time."""
        prompts, open_choices = batch.prompts, batch.decoder_start
        if self._encoder:
            self._encode(self._encoder, prompts)
            known = next((i for i, choices in enumerate(open_choices) if len(choices) > 1), len(open_choices))
            prompts = [[choices[0] for choices in open_choices[:known]]] * len(prompts)
            open_choices = open_choices[known:]
        layout = (
            RightPadded(prompts) if batch.is_right_padded else LeftPadded(prompts, splits=not self._first)
        )
        self._prefill(layout, len(prompts))
        for choices in open_choices:
            sampler = self._sampler(Sampling(), self._bias(allowed=choices))
            self._start_sampling(sampler)
            self._run(self._decoder, layout.step(self._chosen_tokens(sampler)))

        settings = self._settings
        allowed = () if settings.forced_first is None else [settings.forced_first]
        bias = self._bias(allowed, () if allowed else [*settings.suppressed, *settings.suppressed_at_first])
        sampler = self._sampler(batch.sampling, bias)
        later = {"bias": self._bias(suppressed=settings.suppressed)}
        for left in reversed(range(batch.most_tokens)):
            if not batch.sampling.is_greedy:
                sampler.write({"draw": [[1 - random.random(dtype=np.float32)] for random in batch.randoms]})
            self._start_sampling(sampler)
            if left and self._staging:
                self._run_ahead(self._staging, layout.step(np.zeros(len(prompts), np.int64)), sampler)
            tokens = self._chosen_tokens(sampler)
            yield tokens
            sampler.write(later)
            later = {}
            if left and not self._staging:
                self._run(self._decoder, layout.step(tokens))

    def _encode(self, encoder: Stage, prompts: Sequence[Any]) -> None:
        mask = None
        if np.ndim(prompts[0]) == 1:
            longest = max(map(len, prompts))
            mask = np.arange(longest) < np.array([[len(prompt)] for prompt in prompts])
            prompts = [[*prompt] + [0] * (longest - len(prompt)) for prompt in prompts]
        encoder.run(
            {
                info.name: mask if info.name in _names.MASKS else np.array(prompts)
                for info in encoder.engine.inputs
            }
        )
        encoder.context.synchronize()
        results = {
            _names.input_fed_by(info.name): encoder.on_device(info.name) for info in encoder.engine.outputs
        }
        for stage in filter(None, (self._first, self._decoder)):
            stage.write(results | {_names.SOURCE_MASK: mask})

    def _prefill(self, layout: LeftPadded | RightPadded, rows: int) -> None:
        self._decoder.context.reset_state()
        if not self._first:
            for feed in layout.prefill(partial(self._limits.width, rows)):
                self._run(self._decoder, feed)
            return
        feeds = layout.prefill(lambda past, wanted: wanted)
        self._run(self._first, next(feeds))
        states = {info.name for info in self._decoder.engine.states}
        for info in self._first.engine.outputs:
            name = _names.input_fed_by(info.name)
            if name in states:
                self._decoder.context.write_state(name, self._first.read(info.name))
            else:
                self._decoder.write({name: self._first.on_device(info.name)})
        for feed in feeds:
            self._run(self._decoder, feed)

    def _run(self, stage: Stage, feed: Feed) -> None:
        stage.run(_inputs_of(feed))
        self._latest = stage

    def _run_ahead(self, staging: Stage, feed: Feed, sampler: Stage) -> None:
        """Runs the decoder on the tokens that the sampler is yet to choose, in place of the feed's."""
        staging.run(_inputs_of(feed) | {CHOSEN: sampler.on_device("token")})
        names = (info.name for info in staging.engine.outputs)
        self._decoder.run({name.removeprefix(Staging.prefix): staging.on_device(name) for name in names})
        self._latest = self._decoder

    def _bias(self, allowed: Sequence[int] = (), suppressed: Sequence[int] = ()) -> Array:
        """A configuration may name tokens beyond the vocabulary, which cannot be chosen anyway."""
        tokens = np.arange(self._samplers.vocabulary)
        is_open = np.isin(tokens, allowed) if allowed else ~np.isin(tokens, suppressed)
        return np.where(is_open, np.float32(0), np.float32(-np.inf))

    def _sampler(self, sampling: Sampling, bias: Array) -> Stage:
        engine = self._samplers.engine_for(sampling)
        if engine not in self._sampler_stages:
            self._sampler_stages[engine] = Stage(engine)
        stage = self._sampler_stages[engine]
        stage.write(sampling.inputs() | {"bias": bias})
        return stage

    def _start_sampling(self, sampler: Stage) -> None:
        sampler.run({"logits": self._latest.on_device(_names.LOGITS)})

    def _chosen_tokens(self, sampler: Stage) -> Array:
        tokens = sampler.read("token")
        if INVALID in tokens:
            # On a GPU, a check that fails turns the logits into NaN, and waiting reports it.
            for stage in filter(None, (self._first, self._decoder)):
                stage.context.synchronize()
            raise ModelError(
                "The decoder's logits are not finite. If its values overflow fp16, use bf16 or fp32."
            )
        return tokens


def _inputs_of(feed: Feed) -> dict[str, Any]:
    total = feed.mask.shape[1]
    return (
        dict.fromkeys(_names.TOKENS, feed.tokens)
        | dict.fromkeys(_names.MASKS, feed.mask.astype(np.int64))
        | {
            _names.POSITIONS: feed.positions,
            _names.CACHE_POSITIONS: np.arange(total - feed.tokens.shape[1], total),
        }
    )

"""The generator: takes prompts, divides them into batches, and ends each at a stop token or a limit."""

from __future__ import annotations

import contextlib
import math
import numbers
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from .._build import Precision
from .._errors import ArgumentError
from . import _names
from ._prompts import Prompts
from ._text import TextStream, Tokenizer

if TYPE_CHECKING:
    from ._sampler import Sampling
    from ._session import Session

_DEFAULT_LENGTH = 2048


class Generator:
    """Generates tokens or text with a decoder, or an encoder and a decoder. Threads may share it."""

    def __init__(
        self,
        model: Any,
        *,
        device: str = "auto",
        precision: Precision | None = None,
        max_length: int | None = None,
        max_batch: int | None = None,
        tokenizer: Any = None,
        calibration: Any = None,
        threads: int = 0,
        **options: Any,
    ) -> None:
        """`model` is an ONNX decoder, its folder, an engine, a Hugging Face name or a `transformers` module.

        `max_length` counts a prompt and its new tokens. `max_batch` prompts run together, and more take
        turns. `calibration` holds texts or lists of token ids. `options` are further ones of `kilnrt.build`.
        """
        # These need onnx, which is too slow to import with the package.
        from ._building import build_engines
        from ._limits import Limits
        from ._sampler import Samplers
        from ._sources import open_source
        from ._staging import Staging

        for name, count in {"max_length": max_length, "max_batch": max_batch}.items():
            if count is not None:
                _check_count(name, count, least=2 if name == "max_length" else 1)
        with tempfile.TemporaryDirectory(prefix="kiln-") as scratch:
            source = open_source(model, Path(scratch), device, threads)
            self._tokenizer = None if tokenizer is None else Tokenizer(tokenizer)
            self._find_tokenizer = source.find_tokenizer
            sequences = [] if calibration is None else self._calibration_sequences(calibration)
            length = max_length or min(source.settings.position_limit or _DEFAULT_LENGTH, _DEFAULT_LENGTH)
            building = {"device": device, "precision": precision, "threads": threads, **options}
            self._engines = build_engines(source, length, max_batch or 1, sequences, building)
        self.engine = self._engines.decoder
        is_given = self.engine is source.decoder
        unused = [*options, *["precision"] * bool(precision), *["calibration"] * bool(sequences)]
        if is_given and unused:
            raise ArgumentError(f"The engine is built already, so it takes no `{unused[0]}`.")

        self._limits, self._settings = Limits(self._engines), source.settings
        self.max_length = _within("max_length", max_length, self._limits.max_length)
        self.max_batch = _within("max_batch", max_batch, self._limits.max_batch)
        logits = [
            info
            for engine in filter(None, (self.engine, self._engines.first))
            for info in engine.outputs
            if info.name == _names.LOGITS
        ]
        place = self.engine.target["device"] if self.engine._device == "auto" else self.engine._device
        sampling = {
            "device": place,
            "threads": self.engine._threads,
            "cache_folder": options.get("cache_folder"),
        }
        most_tokens = max(info.shapes.max[1] for info in logits)
        self._samplers = Samplers(logits[0], self._limits.max_batch, most_tokens, sampling)
        staging = Staging(self.engine, self._limits.max_batch, self.max_length, sampling)
        self._staging = None if place == "cpu" else staging
        self._idle: list[Session] = []
        self._reads_only_lengths: bool | None = None

    @property
    def tokenizer(self) -> Tokenizer:
        """Has `encode(text)` and `decode(tokens)`. It is the model's tokenizer.json, unless one was given."""
        if self._tokenizer is None:
            path = self._find_tokenizer()
            if path is None:
                raise ArgumentError(
                    "The model has no tokenizer.json. Give the generator a `tokenizer`, or give token ids."
                )
            self._tokenizer = Tokenizer(path)
        return self._tokenizer

    def generate(self, prompts: Any, max_new_tokens: int | None = None, **options: Any) -> Any:
        """Returns what follows each prompt: new token ids for token ids or features, and text for text.

        A single prompt gives a single result. The options are those of `stream`.
        """
        given = self._read(prompts)
        pieces: list[list[Any]] = [[] for _ in given.items]
        for index, piece in self.stream(given, max_new_tokens, **options):
            pieces[index].append(piece)
        results = ["".join(each) for each in pieces] if given.is_text else pieces
        return results[0] if given.is_single else results

    def stream(
        self,
        prompts: Any,
        max_new_tokens: int | None = None,
        *,
        temperature: float = 0,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
        stop_tokens: Iterable[int] | None = None,
        decoder_prompt: Sequence[int] | None = None,
    ) -> Iterator[tuple[int, Any]]:
        """Yields a prompt's index with each new token, or with each piece of text, as soon as it is known.

        A `temperature` of 0 is greedy. Otherwise a token is drawn from the `top_k` likeliest, and of those
        from the fewest whose probabilities add up to `top_p`. A sequence ends with one of the `stop_tokens`,
        by default the model's, or after `max_new_tokens`, by default all that fit in `max_length`.
        """
        given, sampling = self._read(prompts), _to_sampling(temperature, top_k, top_p)
        start = self._decoder_start(decoder_prompt)
        budgets = [
            self._budget(i, len(start) or len(prompt), max_new_tokens) for i, prompt in enumerate(given.items)
        ]
        if seed is not None:
            _check_count("seed", seed, least=0)
        stops = self._settings.stop_tokens
        if stop_tokens is not None:
            stops = Prompts.token_ids(stop_tokens, "`stop_tokens`", self._samplers.vocabulary)
        # Each prompt has its own random numbers, so its result does not depend on how prompts are batched.
        randoms = [*map(np.random.default_rng, np.random.SeedSequence(seed).spawn(len(given.items)))]
        events = self._events(given.items, start, sampling, randoms, budgets, {*stops})
        if given.is_text:
            return self._pieces(events, len(given.items), {*stops})
        return ((index, token) for index, token, _ in events)

    def _calibration_sequences(self, given: Any) -> list[list[int]]:
        try:
            sequences = Prompts(given, lambda text: self.tokenizer.encode(text), None, None).items
        except ArgumentError as error:
            raise ArgumentError(f"`calibration` is read like prompts: {error}") from None
        if not sequences:
            raise ArgumentError("`calibration` holds no text.")
        return sequences

    def _read(self, prompts: Any) -> Prompts:
        if isinstance(prompts, Prompts):
            return prompts
        encoder = self._engines.encoder
        source = next(info for info in encoder.inputs if info.name not in _names.MASKS) if encoder else None
        return Prompts(prompts, lambda text: self.tokenizer.encode(text), self._samplers.vocabulary, source)

    def _decoder_start(self, given: Sequence[int] | None) -> Sequence[Sequence[int]]:
        if not self._engines.encoder:
            if given is not None:
                raise ArgumentError("`decoder_prompt` is for a model with an encoder.")
            return ()
        start = self._settings.decoder_start
        if given is not None:
            start = [
                [token] for token in Prompts.token_ids(given, "`decoder_prompt`", self._samplers.vocabulary)
            ]
        if not start:
            raise ArgumentError(
                "The decoder has no first token. Give a `decoder_prompt` that starts with it."
            )
        return start

    def _budget(self, index: int, length: int, max_new_tokens: int | None) -> int:
        if max_new_tokens is not None:
            _check_count("max_new_tokens", max_new_tokens, least=0)
        wanted = max(self.max_length - length, 1) if max_new_tokens is None else max_new_tokens
        if length + wanted > self.max_length:
            raise ArgumentError(
                f"Prompt {index} has {length} tokens, so {wanted} more would pass the generator's max_length "
                f"of {self.max_length}."
            )
        return wanted

    def _events(
        self,
        prompts: Sequence[Any],
        start: Sequence[Sequence[int]],
        sampling: Sampling,
        randoms: Sequence[np.random.Generator],
        budgets: Sequence[int],
        stops: set[int],
    ) -> Iterator[tuple[int, int, bool]]:
        """Yields a prompt's index, its next token, and whether that is its last."""
        from ._session import Batch

        with self._session() as session:
            for group in self._groups(prompts, budgets, session):
                spare = self._limits.min_batch - len(group)
                rows = [prompts[index] for index in group + group[:1] * spare]
                draws = [randoms[index] for index in group] + [np.random.default_rng(0)] * spare
                is_right_padded = self._pads_on_the_right and len({*map(len, rows)}) > 1
                running = dict(enumerate(group))
                most = max(budgets[index] for index in group)
                steps = session.generate(Batch(rows, start, sampling, draws, is_right_padded, most))
                for count, step in enumerate(steps, 1):
                    tokens = step.tolist()
                    for row, index in [*running.items()]:
                        if tokens[row] in stops or count == budgets[index]:
                            del running[row]
                        yield index, tokens[row], row not in running
                    if not running:
                        break

    def _groups(
        self, prompts: Sequence[Any], budgets: Sequence[int], session: Session
    ) -> Iterator[list[int]]:
        """Yields the indices of each batch. Prompts of similar lengths go together, which saves padding."""
        group: list[int] = []
        for index in sorted(range(len(prompts)), key=lambda index: len(prompts[index])):
            if budgets[index] == 0:
                continue
            length = len(prompts[index])
            if group and (
                len(group) == self.max_batch
                or (
                    length != len(prompts[group[0]])
                    and not self._can_pad(length + budgets[group[0]], session)
                )
            ):
                yield group
                group = []
            group.append(index)
        if group:
            yield group

    def _can_pad(self, padded_length: int, session: Session) -> bool:
        """Without `position_ids`, a decoder might count the padding on the left as positions."""
        if encoder := self._engines.encoder:
            return any(info.name in _names.MASKS for info in encoder.inputs)
        if not self._limits.has_mask or padded_length > self.max_length:
            return False
        if self._reads_only_lengths is None:
            self._reads_only_lengths = session.reads_only_lengths()
        return self._reads_only_lengths or self._limits.has_positions

    @property
    def _pads_on_the_right(self) -> bool:
        """A cache that is appended to has every row's token in one column, so it is padded on the left."""
        return bool(self._reads_only_lengths) and not self._limits.appends_in_place

    def _pieces(
        self, events: Iterator[tuple[int, int, bool]], count: int, stops: set[int]
    ) -> Iterator[tuple[int, str]]:
        streams = [TextStream(self.tokenizer) for _ in range(count)]
        for index, token, is_last in events:
            if piece := streams[index].add([] if token in stops else [token], is_last):
                yield index, piece

    @contextlib.contextmanager
    def _session(self) -> Iterator[Session]:
        from ._session import Session

        try:
            session = self._idle.pop()
        except IndexError:
            session = Session(self._engines, self._limits, self._samplers, self._settings, self._staging)
        try:
            yield session
        finally:
            self._idle.append(session)


def _check_count(name: str, value: Any, least: int) -> None:
    if not isinstance(value, numbers.Integral) or int(value) < least:
        raise ArgumentError(f"`{name}` is {value!r}, but must be a whole number of at least {least}.")


def _within(name: str, wanted: int | None, most: int) -> int:
    if wanted is not None and wanted > most:
        raise ArgumentError(f"`{name}` is {wanted}, but the decoder takes at most {most}.")
    return wanted or most


def _to_sampling(temperature: float, top_k: int | None, top_p: float | None) -> Sampling:
    from ._sampler import Sampling

    if not 0 <= temperature < math.inf:
        raise ArgumentError(f"`temperature` is {temperature}, but must be a finite number of at least 0.")
    if top_p is not None and not 0 < top_p <= 1:
        raise ArgumentError(f"`top_p` is {top_p}, but must be above 0 and at most 1.")
    _check_count("top_k", top_k or 0, least=0)
    return Sampling(temperature, top_k or 0, top_p or 1)

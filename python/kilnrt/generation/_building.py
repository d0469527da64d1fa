"""Works out the shapes of a model's graphs from the names of their inputs, and builds their engines."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .. import _driver
from .._build import build
from .._engine import Engine
from .._errors import UnsupportedError
from .._types import Format, ShapeRange
from . import _names
from ._calibration import decoder_samples
from ._graphs import Graph
from ._sources import Source

# A run takes a chunk of a prompt. A GPU needs long ones to be busy, but a mask or the scores of each head may
# have an element for every token of the chunk and every token of the cache.
_SHORTEST_CHUNK, _LONGEST_CHUNK, _MOST_SCORES = 256, 2048, 2**23
_TYPICAL_LENGTH = 2048

Axes = Sequence[int | str]  # Each is a size, or the name of a range of sizes.
Ranges = Mapping[str, tuple[int, int, int]]
Sequences = Sequence[Sequence[int]]


@dataclass
class Engines:
    decoder: Engine
    first: Engine | None = None
    encoder: Engine | None = None


def build_engines(
    source: Source, max_length: int, max_batch: int, calibration: Sequences, options: Mapping[str, Any]
) -> Engines:
    if isinstance(source.decoder, Engine):
        return Engines(source.decoder)
    return _Builder(source, max_length, max_batch, options).build(source.decoder, calibration)


class _Builder:
    def __init__(self, source: Source, max_length: int, max_batch: int, options: Mapping[str, Any]) -> None:
        self._source, self._max_length, self._options = source, max_length, options
        self._whole = (1, min(_TYPICAL_LENGTH // 4, max_length) // 4 or 1, max_length)
        self._ranges = {"batch": (1, max_batch, max_batch), "source": self._whole}
        self._provided: dict[str, Axes] = {}  # These are the inputs that earlier engines compute.

    def build(self, decoder: Graph, calibration: Sequences) -> Engines:
        source = self._source
        if calibration and (source.encoder or source.first):
            raise UnsupportedError(
                "A generator calibrates only a decoder that is one graph, but this model has "
                f"{'an encoder' if source.encoder else 'another graph for its first run'}."
            )
        encoder = self._build_encoder(source.encoder) if source.encoder else None
        first = self._build_first(source.first) if source.first else None
        decoder.keep_outputs(lambda name: _is_needed(name) and not _names.is_cross_attention(name))
        decoder.keep_last_logits()
        has_one_row = self._ranges["batch"][-1] == 1
        if has_one_row or not first:
            decoder.pad_on_the_left(has_one_row)
        profiles = [self._decoding(1, 1)]
        # Where a graph of its own takes the prompt, the decoder may have been traced for single tokens.
        if not first and not encoder and self._max_length > 2:
            profiles.append(self._decoding(2, min(self._chunk(), self._max_length)))
        axes = {name: self._decoder_axes(name, declared) for name, declared in decoder.inputs.items()}
        more = self._cache_formats(decoder)
        if calibration:
            more["calibration"] = decoder_samples(calibration, axes, profiles[-1]["tokens"][-1])
        return Engines(self._build(decoder, axes, profiles, state="auto", **more), first, encoder)

    def _is_for_gpu(self) -> bool:
        options = self._options
        return bool(options.get("target") or (options["device"] != "cpu" and _driver.gpu_name(0)))

    def _chunk(self) -> int:
        if not self._is_for_gpu():
            return _SHORTEST_CHUNK
        fitting = _MOST_SCORES // (self._ranges["batch"][-1] * self._max_length)
        return min(max(fitting // _SHORTEST_CHUNK, 1) * _SHORTEST_CHUNK, _LONGEST_CHUNK)

    def _cache_formats(self, decoder: Graph) -> dict[str, Any]:
        """A GPU that computes in 16 bits keeps its cache in them too, which halves what each token reads."""
        dtype = {"fp16": "float16", "bf16": "bfloat16"}.get(self._options["precision"])
        if not dtype or not self._is_for_gpu():
            return {}
        presents = [x.name for x in decoder.model.graph.output if x.name.startswith(_names.PRESENT)]
        return {
            "input_formats": dict.fromkeys(map(_names.input_fed_by, presents), Format(dtype)),
            "output_formats": dict.fromkeys(presents, Format(dtype)),
        }

    def _decoding(self, fewest: int, most: int) -> Ranges:
        past = min(_TYPICAL_LENGTH, self._max_length - most) // 2
        return {
            "tokens": (fewest, most, most),
            "past": (0, past, self._max_length - fewest),
            "total": (fewest, past + most, self._max_length),
        }

    def _build_encoder(self, graph: Graph) -> Engine:
        axes = {
            name: self._encoder_axes(name, declared, graph.has_integers(name))
            for name, declared in graph.inputs.items()
        }
        engine = self._build(graph, axes, [{}])
        self._provide(engine)
        if _names.MASKS[0] in axes:
            self._provided[_names.SOURCE_MASK] = axes[_names.MASKS[0]]
        return engine

    def _build_first(self, graph: Graph) -> Engine:
        graph.keep_outputs(_is_needed)
        graph.keep_last_logits()
        axes = {
            name: ("batch", "tokens") if name in _names.MASKS else self._decoder_axes(name, declared)
            for name, declared in graph.inputs.items()
        }
        engine = self._build(
            graph, axes, [{"tokens": (1, 1, self._max_length) if self._source.encoder else self._whole}]
        )
        self._provide(engine)
        return engine

    def _provide(self, engine: Engine) -> None:
        for info in engine.outputs:
            if not info.name.startswith(_names.PRESENT) or _names.is_cross_attention(info.name):
                sizes = ("source" if size < 0 else size for size in info.shape[1:])
                self._provided[_names.input_fed_by(info.name)] = ("batch", *sizes)

    def _encoder_axes(self, name: str, declared: Any, has_integers: bool) -> Axes:
        if has_integers:
            return "batch", "source"
        sizes = [dim.dim_value for dim in declared[1:]]
        if all(size > 0 for size in sizes):
            return "batch", *sizes
        if len(self._source.settings.feature_shape) == len(sizes):
            return "batch", *self._source.settings.feature_shape
        raise UnsupportedError(
            f"Neither the encoder nor a preprocessor_config.json gives the shape of the input {name!r}."
        )

    def _decoder_axes(self, name: str, declared: Any) -> Axes:
        if name in _names.TOKENS or name == _names.POSITIONS:
            return "batch", "tokens"
        if name in _names.MASKS:
            return "batch", "total"
        if name == _names.CACHE_POSITIONS:
            return ("tokens",)
        if name in self._provided:
            return self._provided[name]
        if not name.startswith(_names.PAST) or _names.is_cross_attention(name):
            raise UnsupportedError(f"The decoder has the input {name!r}, which a generator cannot fill.")
        sizes = [dim.dim_value if dim.dim_value > 0 else "past" for dim in declared[1:]]
        if sizes.count("past") > 1 and sizes[-1] == "past" and self._source.settings.head_size:
            sizes[-1] = self._source.settings.head_size
        if sizes.count("past") != 1:
            raise UnsupportedError(
                f"A generator needs a cache that grows on one axis, but {name!r} has {sizes.count('past')} "
                "dynamic axes besides the batch."
            )
        return "batch", *sizes

    def _build(
        self, graph: Graph, axes: Mapping[str, Axes], profiles: Sequence[Ranges], **more: Any
    ) -> Engine:
        """Also renames the graph's axes, since exporters give one name to several sizes, and the reverse."""
        fixed = {}
        for name, declared in graph.inputs.items():
            if len(declared) != len(axes[name]):
                raise UnsupportedError(
                    f"The input {name!r} has {len(declared)} axes, where a generator gives {len(axes[name])}."
                )
            for dim, axis in zip(declared, axes[name], strict=True):
                if isinstance(axis, int):
                    dim.dim_value = axis
                elif dim.dim_value > 0:
                    fixed[axis] = (dim.dim_value,) * 3
                else:
                    dim.dim_param = axis
        if "tokens" in fixed:
            profiles = profiles[:1]
        shapes = []
        for profile in profiles:
            ranges = {**self._ranges, **profile, **fixed}
            shapes.append({name: _shape_range(of_input, ranges) for name, of_input in axes.items()})
        content = graph.model.SerializeToString()
        graph.model.Clear()  # This lets go of a copy of the weights before the build.
        given = {"shapes": shapes[0]} if len(shapes) == 1 else {"profiles": shapes}
        return build(content, model_folder=graph.folder, **{**given, **more, **self._options})


def _is_needed(output: str) -> bool:
    return output == _names.LOGITS or output.startswith(_names.PRESENT)


def _shape_range(axes: Axes, ranges: Ranges) -> ShapeRange:
    return ShapeRange(
        *zip(*((axis,) * 3 if isinstance(axis, int) else ranges[axis] for axis in axes), strict=True)
    )

#!/usr/bin/env python3
"""Times kilnrt.Generator on a GPU, by the wall clock, for Llama decoders with random weights.

The share of bandwidth is the bytes of the weights and of the cache that a token reads, over the token's time,
over the rate of a large copy in the same run. It needs CuPy for that copy.
"""

from __future__ import annotations

import argparse
import itertools
import tempfile
import time
from pathlib import Path
from typing import Any

import cupy
import kilnrt
import numpy as np
from decoder_files import INT4_BLOCK, SIZES, Sizes, write_decoder

COPY_BYTES, COPIES = 2**31, 10
WARM_UP_TOKENS = 8


def copy_bytes_per_second() -> float:
    """Counts the bytes that are read and those that are written."""
    source, target = cupy.zeros((2, COPY_BYTES), cupy.uint8)
    start, end = cupy.cuda.Event(), cupy.cuda.Event()
    for copy in range(COPIES + 1):
        target.data.copy_from_device_async(source.data, COPY_BYTES)
        (end if copy else start).record()
    end.synchronize()
    return float(2e3 * COPY_BYTES * COPIES / cupy.cuda.get_elapsed_time(start, end))


def transformers_model(sizes: Sizes) -> Any:
    import torch
    import transformers

    config = transformers.LlamaConfig(
        num_hidden_layers=sizes.layers,
        hidden_size=sizes.width,
        intermediate_size=sizes.hidden_width,
        num_attention_heads=sizes.heads,
        num_key_value_heads=sizes.key_heads,
        vocab_size=sizes.vocabulary,
    )
    with torch.device("cuda"):
        return transformers.LlamaForCausalLM(config).half()


def time_tokens(generator: kilnrt.Generator, batch: int, past: int, count: int) -> tuple[float, float]:
    """Returns the seconds until the first token, and those of each later one."""
    prompts = np.random.default_rng(0).integers(1000, size=(batch, past)).tolist()
    generator.generate(prompts, WARM_UP_TOKENS, stop_tokens=[])
    start = time.perf_counter()
    tokens = generator.stream(prompts, count + 1, stop_tokens=[])
    stamps = [time.perf_counter() for _ in itertools.islice(tokens, 0, None, batch)]
    return stamps[0] - start, (stamps[-1] - stamps[0]) / count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", choices=SIZES)
    parser.add_argument(
        "--int4", action="store_true", help=f"store the products as MatMulNBits of {INT4_BLOCK}"
    )
    parser.add_argument("--transformers", action="store_true", help="start from a transformers module")
    parser.add_argument("--batch", type=int, nargs="+", default=[1])
    parser.add_argument("--past", type=int, default=1024)
    parser.add_argument("--tokens", type=int, default=200)
    parser.add_argument("--tactics", default="", help="Kiln's kernel families")
    parser.add_argument("--keep", type=Path, help="keep the model and the engine there, and reuse the model")
    args = parser.parse_args()
    if args.int4 and args.transformers:
        parser.error("--int4 is for the ONNX file")
    sizes = SIZES[args.sizes]
    with tempfile.TemporaryDirectory() as temporary:
        folder = args.keep or Path(temporary)
        model = transformers_model(sizes) if args.transformers else folder / "model.onnx"
        if not args.transformers and not model.exists():
            write_decoder(sizes, args.int4, folder)
        options = {
            "max_length": args.past + args.tokens + 1,
            "max_batch": max(args.batch),
            "tactics": args.tactics,
        }
        start = time.perf_counter()
        generator = kilnrt.Generator(model, device="cuda", precision="fp16", **options)
        print(f"{generator.engine.target['name']}: built in {time.perf_counter() - start:.1f} s", flush=True)
    if args.keep:
        generator.engine.save(args.keep / "decoder.engine")
    rate = copy_bytes_per_second()
    weight_bytes = sizes.matrix_elements() * (0.5 + 2 / INT4_BLOCK if args.int4 else 2)
    for batch in args.batch:
        first, each = time_tokens(generator, batch, args.past, args.tokens)
        read = weight_bytes + 2 * batch * sizes.cache_elements(args.past + args.tokens // 2)
        print(
            f"batch {batch}: prompt {1e3 * first:.1f} ms, token {1e3 * each:.3f} ms, "
            f"{batch / each:.0f} tokens/s, {read / each / rate:.0%} of {rate / 1e12:.2f} TB/s",
            flush=True,
        )


if __name__ == "__main__":
    main()

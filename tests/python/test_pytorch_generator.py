"""The generator's tokens must be those of `transformers`, for small random models of each kind."""

import os

import kilnrt
import numpy as np
import pytest
from python_support import needs_gpu
from pytorch_support import torch

if os.environ.get("KILN_TEST_REQUIRE_TORCH"):
    import transformers
else:
    transformers = pytest.importorskip("transformers")

DEVICES = ["cpu", pytest.param("cuda", marks=needs_gpu)]
SIZES = {
    "vocab_size": 96,
    "hidden_size": 32,
    "intermediate_size": 48,
    "head_dim": 8,
    "initializer_range": 0.4,
}
HEADS = {"num_attention_heads": 4, "num_key_value_heads": 2}
PROMPTS = [np.random.default_rng(length).integers(3, 96, length).tolist() for length in (9, 1, 4)]


def random_model(kind, config):
    torch.manual_seed(0)
    return kind.from_config(config).eval()


def expected(model, prompt):
    tokens = model.generate(torch.tensor(np.array([prompt])), max_new_tokens=12, do_sample=False)[0].tolist()
    return tokens[1 if model.config.is_encoder_decoder else len(prompt) :]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("name", "options"),
    [
        (
            "qwen3_moe",
            {"num_hidden_layers": 1, "num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16},
        ),
        (
            "gemma3_text",
            {
                "num_hidden_layers": 2,
                "sliding_window": 5,
                "layer_types": ["sliding_attention", "full_attention"],
                "tie_word_embeddings": False,
            },
        ),
    ],
)
def test_decoders(name, options, device):
    config = transformers.AutoConfig.for_model(name, **SIZES, **HEADS, **options)
    model = random_model(transformers.AutoModelForCausalLM, config)
    tokens = [expected(model, prompt) for prompt in PROMPTS]
    assert len({*tokens[0]}) > 3
    generator = kilnrt.Generator(model.train(), device=device, max_length=32, max_batch=3)
    assert generator.generate(PROMPTS, 12) == tokens
    assert model.training and all(state["in_place"] for state in generator.engine.inspect()["states"])


@pytest.mark.parametrize("device", DEVICES)
def test_an_encoder_of_text_from_a_folder(tmp_path, device):
    sizes = {"vocab_size": 96, "d_model": 32, "d_kv": 8, "d_ff": 48, "num_layers": 1, "num_heads": 2}
    config = transformers.T5Config(**sizes, decoder_start_token_id=0, initializer_factor=4.0)
    model = random_model(transformers.AutoModelForSeq2SeqLM, config)
    model.save_pretrained(tmp_path)
    tokens = [expected(model, prompt) for prompt in PROMPTS]
    assert len({*map(tuple, tokens)}) > 1
    assert (
        kilnrt.Generator(tmp_path, device=device, max_length=32, max_batch=3).generate(PROMPTS, 12) == tokens
    )


@pytest.mark.parametrize("device", DEVICES)
def test_an_encoder_of_speech(device):
    parts = {
        f"{part}_{key}": size
        for part in ("encoder", "decoder")
        for key, size in {"layers": 1, "attention_heads": 2, "ffn_dim": 32}.items()
    }
    tokens = {
        "pad_token_id": 0,
        "bos_token_id": 1,
        "eos_token_id": 1,
        "decoder_start_token_id": 2,
        "begin_suppress_tokens": [1],
    }
    sizes = {
        "vocab_size": 96,
        "d_model": 16,
        "num_mel_bins": 6,
        "max_source_positions": 10,
        "max_target_positions": 24,
    }
    config = transformers.WhisperConfig(**parts, **tokens, **sizes, init_std=0.8)
    model = random_model(transformers.AutoModelForSpeechSeq2Seq, config)
    features = torch.randn(3, 6, 20)
    plain = transformers.GenerationMixin.generate
    results = [plain(model, row[None], max_new_tokens=12)[0, 1:].tolist() for row in features]
    assert len({*map(tuple, results)}) > 1
    generator = kilnrt.Generator(model, device=device, max_batch=2)
    assert generator.max_length == 24
    assert generator.generate(features, 12) == results and generator.generate(features[1], 12) == results[1]
    with pytest.raises(kilnrt.ArgumentError, match=r"\[6, 19\], but the encoder takes \[6, 20\]"):
        generator.generate(features[..., 1:])


WIDE = (
    SIZES | HEADS | {"hidden_size": 256, "intermediate_size": 512, "head_dim": 64, "initializer_range": 0.05}
)
WIDE_MODELS = {
    "llama": WIDE,
    "qwen3": WIDE,
    "gemma3_text": WIDE | {"sliding_window": 5},
    "qwen3_moe": WIDE | {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 64},
    "gpt2": {"vocab_size": 96, "n_embd": 256, "n_head": 4, "initializer_range": 0.05},
    "t5": {"vocab_size": 96, "d_model": 256, "d_ff": 512, "num_heads": 4, "decoder_start_token_id": 0},
    "whisper": {"d_model": 384, "decoder_layers": 2, "max_source_positions": 50, "num_mel_bins": 16},
}


@needs_gpu
@pytest.mark.parametrize("name", WIDE_MODELS)
def test_logits_in_fp16(name):
    config = transformers.AutoConfig.for_model(name, num_hidden_layers=2, **WIDE_MODELS[name])
    kinds = {"t5": transformers.AutoModelForSeq2SeqLM, "whisper": transformers.AutoModelForSpeechSeq2Seq}
    model = random_model(kinds.get(name, transformers.AutoModelForCausalLM), config)
    prompt = torch.randn(16, 100) if name == "whisper" else torch.tensor(PROMPTS[0])
    generator = kilnrt.Generator(model, device="cuda", precision="fp16", max_length=24)
    given = torch.tensor([generator.generate(prompt.numpy(), 12, stop_tokens=[])[:-1]])
    with torch.no_grad():
        if config.is_encoder_decoder:
            start = torch.tensor([[config.decoder_start_token_id]])
            outputs = model(prompt[None], decoder_input_ids=torch.cat([start, given], 1))
        else:
            outputs = model(torch.cat([prompt[None], given], 1))
    wanted, logits = outputs.logits[0, -1].numpy(), generator._idle[0]._decoder.read("logits")[0, -1]
    error = np.linalg.norm(logits - wanted) / np.linalg.norm(wanted)
    print(f"The logits of {name} are off by {error:.1e}.")
    assert error < 1e-2


def test_other_modules_are_refused():
    with pytest.raises(kilnrt.ArgumentError, match="language modelling head, not a Linear"):
        kilnrt.Generator(torch.nn.Linear(2, 2))

"""The generator's tokens must be those that ONNX Runtime gives each prompt alone, without a cache."""

import json
from concurrent.futures import ThreadPoolExecutor

import kilnrt
import numpy as np
import onnx
import pytest
from cli_support import Model
from decoder_support import (
    VOCABULARY,
    Decoder,
    Reference,
    random_prompts,
    save_encoder,
    save_graph,
    save_merged,
    session_of,
)
from kilnrt.generation._staging import Staging
from python_support import needs_gpu

PROMPTS = random_prompts(7, 1, 12, 7, 2)


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def device(request):
    return request.param


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    return Reference(Decoder(past=False).save(tmp_path_factory.mktemp("reference") / "model.onnx"))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Its tokenizer has a token for each byte that it knows, so an accented letter takes two."""
    folder = tmp_path_factory.mktemp("decoder")
    Decoder().save(folder / "model.onnx")
    letters = ["Ã", "©", *(chr(code) for code in range(ord("A"), ord("A") + VOCABULARY - 2))]
    bytewise = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": False}
    tokenizer = {
        "version": "1.0",
        "truncation": {"max_length": 2, "strategy": "LongestFirst", "stride": 0, "direction": "Right"},
        "added_tokens": [],
        "pre_tokenizer": bytewise,
        "decoder": bytewise,
        "model": {"type": "BPE", "vocab": {letter: i for i, letter in enumerate(letters)}, "merges": []},
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return folder


@pytest.fixture(scope="module")
def generator(folder, device):
    return kilnrt.Generator(folder, device=device, max_length=40, max_batch=4)


def runs_of(generator, *arguments):
    """Returns the results, and the number of prompts in the first batch."""
    order = [index for index, _ in generator.stream(*arguments)]
    together = next(count for count in range(1, len(order)) if order[count] == order[0])
    return generator.generate(*arguments), together


@pytest.mark.parametrize(
    ("save", "together"),
    [
        (lambda path: Decoder().save(path), 4),
        (lambda path: Decoder("group_query").save(path), 4),
        (lambda path: Decoder(has_positions=False).save(path), 1),
        (save_merged, 4),
    ],
    ids=["concat", "group query", "no positions", "merged"],
)
def test_unequal_and_long_prompts(tmp_path, reference, device, save, together):
    generator = kilnrt.Generator(save(tmp_path / "model.onnx"), device=device, max_length=600, max_batch=4)
    expected = [reference.greedy(prompt, 10) for prompt in PROMPTS]
    assert len({*map(tuple, expected)}) == len(PROMPTS)
    assert runs_of(generator, PROMPTS, 10) == (expected, together)
    long = random_prompts(590, 257, 3, 300)
    assert generator.generate(long, 3) == [reference.greedy(prompt, 3) for prompt in long]


def test_a_group_query_cache_is_appended_to_in_place(tmp_path, reference, device):
    path = Decoder("group_query").save(tmp_path / "model.onnx")
    generator = kilnrt.Generator(path, device=device, max_length=600, max_batch=3)
    prompts = [*PROMPTS, *random_prompts(590)]
    assert runs_of(generator, prompts, 6) == ([reference.greedy(prompt, 6) for prompt in prompts], 3)
    assert all(state["in_place"] for state in generator.engine.inspect()["states"])


def test_an_engine_that_keeps_each_row_at_its_own_length_is_padded_on_the_right(tmp_path, reference, device):
    dims = {"batch_size": (1, 4, 4), "sequence_length": (1, 1, 5), "past_sequence_length": (0, 9, 39)}
    shapes = {"attention_mask": kilnrt.ShapeRange((1, 1), (4, 10), (4, 40))}
    path = Decoder("group_query").save(tmp_path / "model.onnx")
    generator = kilnrt.Generator(kilnrt.build(path, dims=dims, shapes=shapes, state="auto", device=device))
    assert runs_of(generator, PROMPTS, 6) == ([reference.greedy(prompt, 6) for prompt in PROMPTS], 4)


def test_running_ahead_of_the_host_as_on_a_gpu_changes_no_token(folder, reference):
    generator = kilnrt.Generator(folder, device="cpu", max_length=20, max_batch=4)
    generator._staging = Staging(generator.engine, 4, 20, {"device": "cpu"})
    expected = [reference.greedy(prompt, 20 - len(prompt)) for prompt in PROMPTS]
    stop = expected[0][2]
    assert generator.generate(PROMPTS[0], stop_tokens=[stop]) == expected[0][: expected[0].index(stop) + 1]
    assert generator.generate(PROMPTS) == expected
    assert generator.generate(PROMPTS, 8) == [tokens[:8] for tokens in expected]


def test_calibration_brings_four_bit_logits_closer(tmp_path, folder, device):
    model = Model()
    tokens = model.input("input_ids", ["batch_size", "sequence_length"], np.int64)
    table = model.random.normal(size=(VOCABULARY, 4)) @ model.random.normal(size=(4, 64))
    x = model.node("Gather", model.constant(table.astype(np.float32)), tokens)
    past = model.input("past_key_values.0.key", ["batch_size", "past_sequence_length", 64])
    model.output("present.0.key", model.node("Concat", past, x, axis=1))
    model.output("logits", model.node("MatMul", x, model.weights(64, VOCABULARY)))
    path = save_graph(model.graph, tmp_path / "model.onnx")

    def logits(**options):
        engine = kilnrt.Generator(path, device=device, tokenizer=folder, **options).engine
        return np.array([kilnrt.Context(engine).run({"input_ids": [[i]]})["logits"] for i in range(20)])

    exact = logits()
    nearest, by_tokens, by_text = (
        np.linalg.norm(logits(weight_precision="int4", calibration=given) - exact)
        for given in (None, random_prompts(600, 40), "ABCDEFGHIJKLMNOPQRSTUVWXYZ" * 20)
    )
    assert max(by_tokens, by_text) < 0.5 * nearest
    with pytest.raises(kilnrt.ArgumentError, match="`calibration` holds no text"):
        logits(calibration=[])
    with pytest.raises(kilnrt.UnsupportedError, match="another graph for its first run"):
        kilnrt.Generator(save_merged(tmp_path / "merged.onnx"), calibration=PROMPTS)


def test_only_the_last_token_gets_logits(generator):
    assert generator.engine.outputs[0].shape == (-1, 1, VOCABULARY)


def test_single_prompts_arrays_and_nothing(generator, reference):
    expected = reference.greedy(PROMPTS[0], 4)
    assert generator.generate(PROMPTS[0], 4) == generator.generate(np.array(PROMPTS[0]), 4) == expected
    assert generator.generate(np.array([PROMPTS[0]] * 2), max_new_tokens=4) == [expected] * 2
    assert generator.generate([]) == [] and generator.generate(PROMPTS[:2], 0) == [[], []]


def test_max_length_is_reached_but_not_passed(generator, reference):
    assert generator.generate(PROMPTS[:3]) == [
        reference.greedy(prompt, 40 - len(prompt)) for prompt in PROMPTS[:3]
    ]
    with pytest.raises(kilnrt.ArgumentError, match="Prompt 2 has 12 tokens, so 29 more .* max_length of 40"):
        generator.generate(PROMPTS, 29)
    with pytest.raises(kilnrt.ArgumentError, match="max_length of 40"):
        generator.generate([1] * 40)


def test_a_stop_token_ends_only_its_own_sequence(generator, reference):
    whole = [reference.greedy(prompt, 12) for prompt in PROMPTS]
    stop = whole[0][3]
    expected = [tokens[: tokens.index(stop) + 1] if stop in tokens else tokens for tokens in whole]
    assert len({*map(len, expected)}) > 1
    assert generator.generate(PROMPTS, 12, stop_tokens=[stop]) == expected


def test_the_folder_gives_stop_tokens_and_suppressed_ones(tmp_path, reference):
    Decoder().save(tmp_path / "decoder.onnx")
    best, second = np.argsort(-reference.logits(PROMPTS[0]))[:2].tolist()
    model = {"decoder": {"filename": "decoder.onnx"}, "eos_token_id": [second], "context_length": 30}
    (tmp_path / "genai_config.json").write_text(json.dumps({"model": model}))
    (tmp_path / "generation_config.json").write_text(json.dumps({"begin_suppress_tokens": [best]}))
    generator = kilnrt.Generator(tmp_path, device="cpu")
    assert (generator.max_length, generator.generate(PROMPTS[0])) == (30, [second])


@pytest.mark.parametrize(("top_k", "top_p"), [(None, None), (5, None), (None, 0.6), (8, 0.7)])
def test_tokens_are_drawn_with_their_probabilities(generator, reference, top_k, top_p):
    scores = reference.logits([3]) / 1.5
    order = np.argsort(-scores)[:top_k]
    weights = np.exp(scores[order]) / np.exp(scores[order]).sum()
    weights[weights.cumsum() - weights >= (top_p or 2)] = 0
    expected = np.zeros(VOCABULARY)
    expected[order] = weights / weights.sum()
    drawn = generator.generate([[3]] * 2000, 1, temperature=1.5, top_k=top_k, top_p=top_p, seed=0)
    shares = np.bincount(np.ravel(drawn), minlength=VOCABULARY) / 2000
    assert np.all(np.abs(shares - expected) <= 5 * np.sqrt(expected / 2000))


def test_a_seed_repeats_a_result_however_prompts_are_batched(generator, folder, device):
    alone = kilnrt.Generator(folder, device=device, max_length=40)
    drawn = generator.generate(PROMPTS, 8, temperature=1, seed=7)
    assert drawn == alone.generate(PROMPTS, 8, temperature=1, seed=7)
    assert drawn != generator.generate(PROMPTS, 8, temperature=1, seed=8)
    assert generator.generate(PROMPTS, 8, temperature=1e-9) == generator.generate(PROMPTS, 8)


def test_text_is_streamed_in_whole_characters(generator, reference):
    tokenizer = generator.tokenizer
    prompts = ["Café", "Kiln"]
    assert len(tokenizer.encode("Café")) == 5
    expected = [tokenizer.decode(reference.greedy(tokenizer.encode(text), 9)) for text in prompts]
    assert generator.generate(prompts, 9) == expected and generator.generate("Kiln", 9) == expected[1]
    stream = kilnrt.generation._text.TextStream(tokenizer)
    assert [stream.add([token], is_last=False) for token in tokenizer.encode("fée")] == ["f", "", "é", "e"]


def test_streams_and_threads_do_not_share_a_cache(generator, reference):
    expected = [reference.greedy(prompt, 6) for prompt in PROMPTS]
    pairs = zip(generator.stream(PROMPTS[0], 6), generator.stream(PROMPTS[2], 6), strict=True)
    assert [(a, b) for (_, a), (_, b) in pairs] == [*zip(expected[0], expected[2], strict=True)]
    next(generator.stream(PROMPTS[3], 6))
    with ThreadPoolExecutor(3) as pool:
        assert [*pool.map(lambda prompt: generator.generate(prompt, 6), PROMPTS)] == expected


def test_engines(generator, folder, reference, device, tmp_path):
    expected = [reference.greedy(prompt, 5) for prompt in PROMPTS]
    generator.engine.save(tmp_path / "saved.engine")
    loaded = kilnrt.Generator(tmp_path / "saved.engine", tokenizer=folder)
    assert (loaded.max_length, loaded.max_batch, loaded.generate(PROMPTS, 5)) == (40, 4, expected)
    assert loaded.generate("Kiln", 5) == generator.generate("Kiln", 5)
    with pytest.raises(kilnrt.ArgumentError, match="`max_length` is 41, but the decoder takes at most 40"):
        kilnrt.Generator(generator.engine, max_length=41)
    with pytest.raises(kilnrt.ArgumentError, match="takes no `precision`"):
        kilnrt.Generator(generator.engine, precision="fp16")

    dims = {
        "batch_size": 3,
        "sequence_length": (1, 1, 3),
        "past_sequence_length": (0, 4, 20),
        "* + 1": (1, 5, 21),
    }
    fixed_batch = kilnrt.build(folder / "model.onnx", dims=dims, state="auto", device=device)
    assert kilnrt.Generator(fixed_batch).generate(PROMPTS, 5) == expected
    with pytest.raises(kilnrt.ArgumentError, match="Build it with --state auto"):
        kilnrt.Generator(kilnrt.build(folder / "model.onnx", dims=dims, device="cpu"))


@pytest.mark.parametrize("is_merged", [False, True])
def test_an_encoder_and_a_decoder(tmp_path, device, is_merged):
    encoder = session_of(save_encoder(tmp_path / "encoder_model.onnx"))
    first = Decoder(past=False, attends=True).save(tmp_path / "decoder_model.onnx")
    if is_merged:
        save_merged(tmp_path / "decoder_model_merged.onnx", attends=True)
    else:
        Decoder(attends=True).save(tmp_path / "decoder_with_past_model.onnx")
    config = {
        "decoder_start_token_id": 4,
        "forced_decoder_ids": [[1, None], [2, 9]],
        "lang_to_id": {"a": 20, "b": 21},
    }
    (tmp_path / "generation_config.json").write_text(json.dumps(config))
    reference, expected, prompted = Reference(first), [], []
    for prompt in PROMPTS:
        mask = np.ones((1, len(prompt)), np.int64)
        [hidden] = encoder.run(None, {"input_ids": np.int64([prompt]), "attention_mask": mask})
        encoded = {"encoder_hidden_states": hidden, "encoder_attention_mask": mask}
        language = 20 + int(reference.logits([4], **encoded)[20:22].argmax())
        expected.append(reference.greedy([4, language, 9], 8, **encoded))
        prompted.append(reference.greedy([5, 6], 8, **encoded))
    generator = kilnrt.Generator(tmp_path, device=device, max_length=20, max_batch=4)
    assert runs_of(generator, PROMPTS, 8) == (expected, 4)
    assert generator.generate(PROMPTS, 8, decoder_prompt=[5, 6]) == prompted
    with pytest.raises(kilnrt.ArgumentError, match="21 tokens, but max_length lets the encoder take 20"):
        generator.generate([1] * 21, 1)


@pytest.mark.parametrize(
    ("prompts", "options", "words"),
    [
        ([[1], []], {}, "Prompt 1 is empty"),
        ([[VOCABULARY]], {}, "token 61, but the model's tokens are from 0 to 60"),
        ([[-1]], {}, "token -1"),
        ([[0.5]], {}, "must be a list of token ids"),
        (["a", [1]], {}, "mix text and token ids"),
        (3, {}, "not int"),
        ([[1]], {"max_new_tokens": -1}, "`max_new_tokens` is -1"),
        ([[1]], {"temperature": -1}, "`temperature` is -1"),
        ([[1]], {"top_p": 0}, "`top_p` is 0"),
        ([[1]], {"top_k": -2}, "`top_k` is -2"),
        ([[1]], {"decoder_prompt": [1]}, "for a model with an encoder"),
    ],
)
def test_wrong_arguments_are_refused(generator, prompts, options, words):
    with pytest.raises(kilnrt.ArgumentError, match=words):
        generator.generate(prompts, **options)


def test_wrong_models_are_refused(tmp_path):
    with pytest.raises(kilnrt.FileError, match="no file or folder"):
        kilnrt.Generator(tmp_path / "absent.onnx")
    with pytest.raises(kilnrt.FileError, match="neither an ONNX decoder nor a config.json"):
        kilnrt.Generator(tmp_path)
    with pytest.raises(kilnrt.UnsupportedError, match="Export the decoder with its cache"):
        kilnrt.Generator(Decoder(past=False).save(tmp_path / "model.onnx"))
    with pytest.raises(kilnrt.FileError, match="encoder_model.onnx"):
        kilnrt.Generator(Decoder(attends=True).save(tmp_path / "model.onnx"))
    broken = Decoder()
    broken.graph.initializer[0].CopyFrom(
        onnx.numpy_helper.from_array(np.full((VOCABULARY, 16), np.nan, np.float32), "weight0")
    )
    generator = kilnrt.Generator(broken.save(tmp_path / "model.onnx"), device="cpu", max_length=8)
    with pytest.raises(kilnrt.ModelError, match="logits are not finite"):
        generator.generate([1], 1)
    with pytest.raises(kilnrt.ArgumentError, match="no tokenizer.json"):
        generator.generate("text", 1)

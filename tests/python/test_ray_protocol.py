"""The server's messages and batches, which need no cluster."""

import json

import numpy as np
import pytest
from kilnrt import ArgumentError
from kilnrt.ray import _batches, _protocol
from python_support import assert_scores, echo, image


@pytest.fixture(scope="module")
def copier(tmp_path_factory):
    return echo(tmp_path_factory.mktemp("echo"), [2, 2], np.int64)


def request(**changes):
    return {"inputs": [{"name": "x", "datatype": "INT64", "shape": [2, 2], "data": [1, 2, 3, 4]} | changes]}


def decode(engine, message, binary=b""):
    head = json.dumps(message).encode()
    return _protocol.decode(head + binary, str(len(head)), engine)


def test_data_may_be_nested_and_large_integers_stay_exact(copier):
    data = [[2**62 + 1, -1], [0, 1]]
    inference = decode(copier, request(data=data))
    [response] = _protocol.encode({}, inference, copier.run(inference.inputs))
    assert json.loads(response) == {"outputs": request(name="y", data=data[0] + data[1])["inputs"]}


@pytest.mark.parametrize(
    ("message", "binary", "reason"),
    [
        ([], b"", "needs an object"),
        ({}, b"", "'inputs' must be a JSON list"),
        ({"inputs": []}, b"", "missing: 'x'"),
        ({"inputs": request()["inputs"] * 2}, b"", "twice"),
        (request(name="z"), b"", "no input 'z'"),
        (request(datatype="BYTES"), b"", "must be one of"),
        (request(shape=[-1, 2]), b"", "not negative"),
        (request(shape=[10**30]), b"", "do not fill"),
        (request(data=[1, 2, 3, 4.5]), b"", "cannot hold"),
        (request(data=["1", 2, 3, 4]), b"", "real numbers"),
        (request(), b"?", "1 bytes after"),
        (request(parameters={"binary_data_size": 32}), bytes(31), "31 are left"),
        (request(parameters={"binary_data_size": 8}), bytes(8), "takes 32 bytes"),
        (request() | {"outputs": [{"name": "z"}]}, b"", "no output 'z'"),
        (request() | {"outputs": [{"name": "y", "parameters": {"classification": 3}}]}, b"", "extension"),
    ],
)
def test_a_wrong_message_is_explained(copier, message, binary, reason):
    with pytest.raises(ArgumentError, match=reason):
        decode(copier, message, binary)


@pytest.mark.parametrize("length", ["-1", "3", "two"])
def test_a_wrong_json_length_is_explained(copier, length):
    with pytest.raises(ArgumentError, match="Content-Length"):
        _protocol.decode(b"{}", length, copier)


def test_requests_share_a_run_and_a_wrong_one_fails_alone(engine, model, monkeypatch):
    sizes, run = [], engine.run
    monkeypatch.setattr(engine, "run", lambda arrays: sizes.append(len(arrays["image"])) or run(arrays))
    first, wrong, last = _batches.Batcher(engine).run(
        [{"image": x} for x in (image(1), image(2)[0], image(3))]
    )
    assert sizes[0] == 4
    assert isinstance(wrong, ArgumentError)
    assert_scores(first["scores"], model, image(1))
    assert_scores(last["scores"], model, image(3))

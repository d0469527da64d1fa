"""Random chains of ONNX nodes, in opsets 9 to 21, beside ONNX Runtime."""

import os

import numpy as np
import onnx
from random_model import RandomModel, onnx_runtime_outputs

FIRST_SEED, COUNT = int(os.environ.get("KILN_FUZZ_SEED", 0)), int(os.environ.get("KILN_FUZZ_GRAPHS", 150))


def shape_range(drawn):
    def sizes(change):
        axes = enumerate(drawn.x.shape)
        return "x".join(str(max(size + change * (axis in drawn.dynamic_axes), 1)) for axis, size in axes)

    return f"x={sizes(-2)}:{sizes(0)}:{sizes(3)}"


def test_none_is_wrong_and_few_are_refused(kiln, device):
    refusals = {}
    seeds = range(FIRST_SEED, FIRST_SEED + (COUNT if device == "cpu" else COUNT // 5))
    for seed in seeds:
        drawn = RandomModel(seed)
        onnx.save(drawn.model, kiln.folder / "m.onnx")
        done = kiln(
            "build", "m.onnx", "-o", "e", "--device", device, "--shape", shape_range(drawn), code=None
        )
        if done.returncode != 0:
            assert done.returncode == 1 and "nternal" not in done.stderr, f"seed {seed}: {done.stderr}"
            refusals[seed] = done.stderr
            continue
        outputs, wanted = kiln.run("e", {"x": drawn.x}), onnx_runtime_outputs(drawn.model, {"x": drawn.x})
        for got, want in zip(outputs.values(), wanted, strict=True):
            bound = 2e-3 * np.abs(want).max(initial=1)
            np.testing.assert_allclose(got, want, atol=bound, strict=True, err_msg=f"seed {seed}")
    assert len(refusals) <= 1 + len(seeds) // 50, refusals

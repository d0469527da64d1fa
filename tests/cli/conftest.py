import pytest
from cli_support import Kiln, small_cnn


@pytest.fixture
def kiln(tmp_path):
    """The command, run in a folder of its own with an empty cache."""
    return Kiln(tmp_path)


@pytest.fixture(scope="session")
def cnn(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "cnn.onnx"
    small_cnn().save(path)
    return path


@pytest.fixture(scope="session")
def cnn_engine(cnn):
    """For batches of 1 to 4."""
    engine = cnn.with_suffix(".engine")
    Kiln(cnn.parent)(
        "build", cnn, "-o", engine, "--device", "cpu", "--shape", "image=1x3x9x11:2x3x9x11:4x3x9x11"
    )
    return engine

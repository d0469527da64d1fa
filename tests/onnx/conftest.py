import pytest
from cli_support import Kiln


@pytest.fixture
def kiln(tmp_path):
    return Kiln(tmp_path)

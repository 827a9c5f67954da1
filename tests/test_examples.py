import re
import subprocess
import sys
from importlib.util import find_spec

import pytest

import mindrecord
from tests.helpers import FIXTURES, ROOT, unavailable


def example(name, *arguments):
    return subprocess.check_output(
        [sys.executable, ROOT / "examples" / name, *arguments], text=True
    )


@pytest.fixture
def shapes(tmp_path):
    mindrecord.convert(FIXTURES / "shapes", tmp_path / "shapes")
    return tmp_path / "shapes"


def test_an_epoch_is_read_shuffled(shapes):
    names = re.findall(r"\b[a-z]+\b", example("read_epoch.py", shapes))
    assert sorted(names) == sorted(path.parent.name for path in FIXTURES.glob("shapes/train/*/*"))
    assert names != sorted(names)


@pytest.mark.torch
def test_digits_are_learned_and_resumed_exactly(tmp_path):
    if not (find_spec("torch") and find_spec("sklearn")):
        unavailable("PyTorch or scikit-learn is not installed; run `make test-torch`")
    accuracy, same = (
        line.split(": ")[1] for line in example("train_digits.py", tmp_path).splitlines()
    )
    assert float(accuracy) > 0.95
    assert same == "True"

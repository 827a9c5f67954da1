import os
import re
import subprocess
import sys
from importlib.util import find_spec

import pytest

import mindrecord
from tests.helpers import FIXTURES, ROOT, unavailable


def example(name, *arguments, python=sys.executable, **variables):
    command = [python, ROOT / "examples" / name, *arguments]
    return subprocess.check_output(command, text=True, env=os.environ | variables)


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


@pytest.mark.compat
def test_a_mindspore_model_is_fed(shapes, tmp_path, mindspore):
    # What we need and MindSpore's environment lacks is put beside it, not into it.
    install = [mindspore.python, "-m", "pip", "install", "--quiet", "--target", tmp_path / "site"]
    subprocess.run([*install, "msgspec", "google-crc32c"], check=True)
    path = f"{ROOT}{os.pathsep}{tmp_path / 'site'}"
    output = example("feed_mindspore.py", shapes, python=mindspore.python, PYTHONPATH=path)
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", output)]
    assert len(losses) == 10
    assert losses[-1] < losses[0] / 2

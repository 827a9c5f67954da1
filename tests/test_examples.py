import re
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest

import mindrecord
from tests.converters.tiny_tokenizers import SPECIAL, numbered, write_tokenizer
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


@pytest.mark.torch
def test_a_language_model_resumes_on_another_number_of_ranks(tmp_path, monkeypatch):
    if not find_spec("torch"):
        unavailable("PyTorch is not installed; run `make test-torch`")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    words = numbered([*SPECIAL, "plus", "is", *map(str, range(40))])
    model = {"type": "WordLevel", "vocab": words, "unk_token": "<unk>"}
    tokenizer = write_tokenizer(tmp_path / "tokenizer.json", model=model)
    printed = example("train_language_model.py", tmp_path, tokenizer, "</s>")
    ranks, losses = np.array(re.findall(r"on (\d) ranks: loss (.*)", printed), float).T
    assert ranks.tolist() == [2] * 10 + [3] * 10 + [1] * 20
    assert losses[:20] == pytest.approx(losses[20:], abs=0.002)
    assert losses[-1] < 0.7 * losses[0]

import pickle
from collections import Counter
from importlib import import_module

import numpy as np
import pytest
from numpy import array

from mindrecord import dtype as mstype
from mindrecord.dataset import config, text, transforms, vision
from mindrecord.dataset.transforms import (
    Compose,
    Concatenate,
    Duplicate,
    Fill,
    Mask,
    OneHot,
    PadEnd,
    RandomApply,
    RandomChoice,
    Relational,
    Slice,
    TypeCast,
    Unique,
)
from tests.dataset.operators.checks import assert_same

pytestmark = pytest.mark.usefixtures("seeded")

GRID = np.arange(12).reshape(3, 4)
SENTENCE = ["This", "is", "a", "string"]


@pytest.mark.parametrize(
    ("operator", "value", "expected"),
    [
        (
            Concatenate(0, array(["dw", "df"], "S"), array(["dwsdf", "df"], "S")),
            SENTENCE,
            ["dw", "df", *SENTENCE, "dwsdf", "df"],
        ),
        (Concatenate(-1, array(["é".encode()])), ["a"], ["é", "a"]),
        (Duplicate(), [1, 2, 3], ([1, 2, 3], [1, 2, 3])),
        (Fill(3), [4], [3]),
        (Fill(3.7), [[0, 1]], [[3, 3]]),
        (Fill(-3), array([0], "u1"), array([253], "u1")),
        (Fill("longer"), ["a", "b"], ["longer", "longer"]),
        (Mask(Relational.EQ, 2), [1, 2, 3], [False, True, False]),
        (Mask(Relational.NE, 2), [1, 2, 3], [True, False, True]),
        (Mask(Relational.GT, 2), [1, 2, 3], [False, False, True]),
        (Mask(Relational.GE, 2), [1, 2, 3], [False, True, True]),
        (Mask(Relational.LT, 2), [1, 2, 3], [True, False, False]),
        (Mask(Relational.LE, 2), [1, 2, 3], [True, True, False]),
        (Mask(Relational.EQ, 2.5, mstype.int8), [2, 3], array([1, 0], "i1")),
        (Mask(Relational.LT, "b", mstype.bool_), ["a", "bb"], [True, False]),
        (OneHot(10), array(7, "u4"), np.eye(10, dtype="u4")[7]),
        (OneHot(3), [1], [0, 1, 0]),
        (OneHot(3), [2, 0], [[0, 0, 1], [1, 0, 0]]),
        (OneHot(3), [[2], [0]], [[0, 0, 1], [1, 0, 0]]),
        (OneHot(4, 0.5), 1, [0.125, 0.625, 0.125, 0.125]),
        (PadEnd([4], 10), [1, 2, 3], [1, 2, 3, 10]),
        (PadEnd([2], 10), [1, 2, 3], [1, 2]),
        (PadEnd([2], 2.9), [1], [1, 2]),
        (PadEnd([2]), ["a"], ["a", ""]),
        (PadEnd([2], "<pad>"), ["a"], ["a", "<pad>"]),
        (PadEnd([None, 3]), [[1], [2]], [[1, 0, 0], [2, 0, 0]]),
        (PadEnd([3]), 5, 5),
        (Slice(slice(1, 3)), [1, 2, 3], [2, 3]),
        (Slice(slice(None, None, -1)), [1, 2, 3], [3, 2, 1]),
        (Slice(slice(5, 9)), [1, 2, 3], array([], int)),
        (Slice(-1), GRID, [[8, 9, 10, 11]]),
        (Slice(..., 1), GRID, [[1], [5], [9]]),
        (Slice(None, [3]), GRID, [[3], [7], [11]]),
        (Slice([2, 0], [1, 3]), GRID, [[9, 11], [1, 3]]),
        (TypeCast(mstype.int32), [63], array([63], "i4")),
        (TypeCast(np.int8), [1.9, -1.9], array([1, -1], "i1")),
        (TypeCast("uint8"), [300, -3], array([44, 253], "u1")),
        (TypeCast("uint8"), [300.5, -3.5], array([44, 253], "u1")),
        (TypeCast(mstype.string), ["abc"], ["abc"]),
        (
            Unique(),
            [[0, 1, 2], [1, 2, 3]],
            ([0, 1, 2, 3], array([0, 1, 2, 1, 2, 3], "i4"), array([1, 2, 2, 1], "i4")),
        ),
        (Unique(), [[9, 2, 9, 5]], ([9, 2, 5], array([0, 1, 0, 2], "i4"), array([2, 1, 1], "i4"))),
        (Compose([Duplicate(), np.add, Duplicate(), Concatenate()]), [1, 2], [2, 4, 2, 4]),
        (Compose([np.ndarray.tolist]), [1, 2], [1, 2]),
    ],
)
def test_examples(operator, value, expected):
    value = array(value)
    value.flags.writeable = False
    assert_same(pickle.loads(pickle.dumps(operator))(value), expected)


def test_functions_compose():
    assert_same(Compose([lambda x: x * 2, lambda x: x**2 + 3])(array([1, 2, 3])), [7, 19, 39])


@pytest.mark.parametrize(
    ("operator", "value", "message"),
    [
        (Concatenate(), [[1]], "1-D"),
        (Concatenate(0, array([1.0])), [1], "one type"),
        (Concatenate(0, array([1])), ["a"], "do not mix"),
        (Fill("a"), [1], "do not mix"),
        (Mask(Relational.EQ, 1), ["a"], "do not mix"),
        (OneHot(3), 3, "0 to 2, not 3"),
        (OneHot(3), -1, "0 to 2, not -1"),
        (OneHot(3), 1.0, "integer"),
        (OneHot(3), [[1, 2], [0, 1]], r"\(2, 2\)"),
        (PadEnd([2, 2]), [1], "axes"),
        (Slice(3), [1, 2, 3], "out of bounds"),
        (Slice(0, 0), [1], "axis for each"),
        (TypeCast("int32"), ["1"], "ToNumber"),
        (TypeCast("string"), [1], "do not mix"),
        (Unique(), [1], "two axes"),
        (Unique(), [["a"]], "numbers"),
        (Compose([lambda x: None]), 1, "returned None"),
    ],
)
def test_bad_input(operator, value, message):
    with pytest.raises(RuntimeError, match=message):
        operator(array(value))


@pytest.mark.parametrize(
    ("error", "operator", "arguments"),
    [
        (ValueError, Compose, [[]]),
        (TypeError, Compose, [[1]]),
        (ValueError, RandomApply, [[abs], 1.5]),
        (ValueError, Concatenate, [1]),
        (ValueError, Concatenate, [0, GRID]),
        (TypeError, Mask, ["==", 1]),
        (ValueError, OneHot, [0]),
        (TypeError, OneHot, [2.0]),
        (TypeError, Slice, ["a"]),
        (TypeError, TypeCast, [None]),
        (TypeError, TypeCast, ["whole"]),
    ],
)
def test_bad_arguments(error, operator, arguments):
    with pytest.raises(error):
        operator(*arguments)


def test_duplicates_are_independent():
    assert not np.shares_memory(*Duplicate()(GRID))


@pytest.mark.parametrize("prob", [0, 0.2, 1])
def test_random_apply_takes_the_whole_list_or_none(prob):
    operator = RandomApply([lambda x: x + 1, lambda x: x + 1], prob)
    counts = Counter(int(operator(0)) for _ in range(2000))
    assert counts[0] + counts[2] == 2000
    assert counts[2] == pytest.approx(2000 * prob, abs=60 * (0 < prob < 1))


def test_random_choice_is_uniform():
    operator = RandomChoice([Fill(0), Fill(1), lambda x: 2])
    counts = Counter(int(operator(9)) for _ in range(1500))
    assert counts == pytest.approx({0: 500, 1: 500, 2: 500}, abs=60)


def test_the_seed_repeats_plain_calls():
    def draws(seed):
        config.set_seed(seed)
        return [int(RandomChoice([Fill(0), Fill(1)])(0)) for _ in range(40)]

    assert draws(1) == draws(1) != draws(2)


@pytest.mark.parametrize(
    "operator",
    [
        Fill(2),
        Mask(Relational.GT, 4),
        OneHot(10),
        OneHot(10, 0.1),
        TypeCast("float16"),
        vision.Rescale(1 / 255, -0.5),
        vision.Normalize([2.5], [0.3]),
        vision.Normalize([1, 2, 3], [4, 5, 6]),
        vision.Normalize([1, 2, 3], [4, 5, 6], is_hwc=False),
        vision.HWC2CHW(),
        vision.ToTensor(),
    ],
    ids=lambda operator: type(operator).__name__,
)
def test_a_batch_gives_what_its_rows_give(operator):
    worked = 0
    for shape in (), (1,), (3,), (3, 1), (3, 3), (4, 5, 1), (3, 5, 3), (2, 3, 5, 3):
        for count in 1, 3:
            rows = np.random.default_rng(0).integers(0, 10, (count, *shape), np.uint8)
            try:
                expected = np.stack([operator(row) for row in rows])
            except RuntimeError:
                assert operator._on_batch(rows) is None
            else:
                assert_same(operator._on_batch(rows), expected)
                worked += 1
    assert worked


def test_older_module_paths():
    assert import_module("mindrecord.dataset.transforms.c_transforms").Relational is Relational
    assert import_module("mindrecord.dataset.vision.c_transforms").Decode is vision.Decode
    assert transforms.c_transforms.OneHot is OneHot
    shared = set(transforms.__all__) - {"PyTensorOperation", "RandomOrder", "TensorOperation"}
    assert all(getattr(text, name) is getattr(transforms, name) for name in shared)


@pytest.mark.parametrize(
    ("enum", "names"),
    [
        (Relational, "EQ NE GT GE LT LE"),
        (text.JiebaMode, "MIX MP HMM"),
        (text.SentencePieceModel, "UNIGRAM BPE CHAR WORD"),
        (text.SPieceTokenizerOutType, "STRING INT"),
        (text.SPieceTokenizerLoadType, "FILE MODEL"),
        (vision.Inter, "NEAREST ANTIALIAS BILINEAR BICUBIC AREA PILCUBIC"),
        (vision.Inter, "NEAREST ANTIALIAS LINEAR CUBIC AREA PILCUBIC"),
    ],
)
def test_enums_keep_their_numbers(enum, names):
    assert [enum[name] for name in names.split()] == list(range(len(enum)))

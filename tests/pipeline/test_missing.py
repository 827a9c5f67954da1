"""Nullable and JSON columns in the loader, and ``save``."""

import io
import sys

import numpy as np
import pytest

import mindrecord
import mindrecord.dataset as ds
from mindrecord.dataset import _host
from mindrecord.errors import DataError, RowError
from tests.helpers import write
from tests.typed import FOLDER, ROWS, SCHEMA, exact, loaded

NUMBERED = {
    "n": {"type": "int32"},
    "x": {"type": "uint8", "nullable": True},
    "v": {"type": "bfloat16", "shape": [2], "nullable": True},
    "ids": {"type": "uint16", "shape": [-1], "nullable": True},
}


def is_gap(n):
    return n % 7 == 3


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    rows = [
        {"n": n, "x": n, "v": [n, -n], "ids": [n] * 3}
        | (dict.fromkeys(["x", "v", "ids"]) if is_gap(n) else {})
        for n in range(40)
    ]
    return write(tmp_path_factory.mktemp("missing") / "d", rows, NUMBERED)


def same(*cells):
    return cells


WAYS = {
    "in order": lambda p: ds.MindDataset(p, shuffle=False),
    "shuffled": lambda p: ds.MindDataset(p).shuffle(9),
    "cached": lambda p: ds.MindDataset(p, cache=True),
    "joined": lambda p: ds.MindDataset(p).take(5) + ds.MindDataset(p).repeat(2),
    "filtered": lambda p: ds.MindDataset(p).filter(lambda n: n != 1, ["n"]).shuffle(9),
    "mapped": lambda p: ds.MindDataset(p).map(same, ["x", "v", "ids"]),
    "in processes": lambda p: ds.MindDataset(p).map(
        same, ["x", "v"], num_parallel_workers=2, python_multiprocessing=True
    ),
}


@pytest.mark.parametrize("way", WAYS)
def test_a_batch_of_nullable_numbers_is_always_masked(path, way):
    batches = WAYS[way](path).batch(3).create_dict_iterator(num_epochs=2)
    seen = set()
    for batch in [*batches, *batches]:
        numbers = batch["n"].tolist()
        seen |= set(numbers)
        for name, value in ("x", lambda n: n), ("v", lambda n: [n, -n]), ("ids", lambda n: [n] * 3):
            column = batch[name]
            assert (column.dtype.name, column.mask.shape) == (NUMBERED[name]["type"], column.shape)
            for n, data, mask in zip(numbers, column.data, column.mask, strict=True):
                assert mask.all() if is_gap(n) else (data.tolist(), mask.any()) == (value(n), False)
    assert len(seen) >= 39


def test_every_type_survives_a_cache_and_a_worker_process():
    data = ds.MindDataset(FOLDER, shuffle=False, cache=True)
    data = data.map(same, list(SCHEMA), num_parallel_workers=2, python_multiprocessing=True)
    assert exact(loaded(data.repeat(2), SCHEMA)) == exact(ROWS * 2)


def test_batches_of_json_text_and_bytes_hold_the_values():
    names = ["meta", "extra", "note", "data"]
    (batch,) = ds.MindDataset(FOLDER, names, shuffle=False).batch(3).create_dict_iterator(1)
    assert [batch[name].shape for name in names] == [(3,), (3,), (3,), (3, 1)]
    for name in names:
        assert exact(batch[name].ravel().tolist()) == exact([row[name] for row in ROWS])


def test_padding_is_not_masked_and_a_missing_row_is(tmp_path):
    write(
        tmp_path / "d", [{"ids": ids} for ids in ([1, 2], None, [], None)], {"ids": NUMBERED["ids"]}
    )
    data = ds.MindDataset(tmp_path / "d", shuffle=False)
    padded = data.padded_batch(2, pad_info={"ids": (None, 9)})
    assert [ids.tolist() for (ids,) in padded] == [[[1, 2], [None, None]], [[9], [None]]]


def test_a_function_may_give_numpys_masked_constant(path):
    data = ds.MindDataset(path, ["x"], shuffle=False).map(lambda x: x + np.uint8(1)).batch(5)
    (first,) = data[0]
    assert (first.dtype, first.tolist()) == (np.uint8, [1, 2, 3, None, 5])


@pytest.mark.parametrize(("name", "row"), [("count", 0), ("point", 0), ("note", 1), ("data", 2)])
def test_a_framework_gets_no_missing_value(monkeypatch, name, row):
    class Host:
        def to_tensor(self, cell, copy):
            return type(cell)

    monkeypatch.setattr(_host, "host", Host())
    data = ds.MindDataset(FOLDER, ["ok", name], shuffle=False)
    assert list(data.skip((row + 1) % 3).take(1).batch(1)) == [[np.ndarray, np.ndarray]]
    for each in data, data.batch(3):
        with pytest.raises(DataError, match=f"column '{name}' has a missing value"):
            list(each)


@pytest.mark.parametrize("name", ["x", "ids"])
def test_an_operator_takes_no_filler_for_a_value(path, name):
    data, cast = ds.MindDataset(path, [name], shuffle=False), ds.transforms.TypeCast(np.float32)
    assert data.take(3).map(cast)[2][0].max() == 2
    with pytest.raises(DataError, match=r"TypeCast failed on row 3.*missing"):
        list(data.map(cast))


def test_slices_of_a_masked_array_keep_their_masks():
    scores = np.ma.array([0.5, 7, 2], mask=[False, True, False])
    ((batch,),) = ds.NumpySlicesDataset({"score": scores}, shuffle=False).batch(3)
    assert batch.tolist() == [0.5, None, 2]


def test_a_padded_sample_may_have_any_type():
    data = ds.MindDataset(FOLDER, list(SCHEMA), shuffle=False, padded_sample=ROWS[1], num_padded=1)
    assert exact(loaded(data, SCHEMA)) == exact([*ROWS, ROWS[1]])


def test_save_takes_the_types_of_what_a_function_makes(tmp_path):
    def rows():
        for n in range(2):
            yield n == 1, np.uint16([n] * (n + 1)), np.ma.array(np.int8(n), mask=not n), {"n": n}

    ds.GeneratorDataset(rows, ["ok", "ids", "x", "meta"]).save(tmp_path / "d", keep_types=True)
    assert exact(list(mindrecord.open(tmp_path / "d"))) == exact(
        [
            {"ok": False, "ids": np.uint16([0]), "x": None, "meta": {"n": 0}},
            {"ok": True, "ids": np.uint16([1, 1]), "x": 1, "meta": {"n": 1}},
        ]
    )
    halved = ds.MindDataset(FOLDER, ["u8"], shuffle=False).map(lambda x: np.float16(x / 2))
    halved.save(tmp_path / "d", keep_types=True, overwrite=True)
    assert mindrecord.open(tmp_path / "d").schema == {"u8": {"type": "float16"}}


def test_by_default_save_widens_and_refuses_what_it_cannot(tmp_path):
    ds.MindDataset(FOLDER, ["ok", "brain"], shuffle=False).save(tmp_path / "d")
    assert exact(mindrecord.open(tmp_path / "d")[0]) == exact({"ok": 1, "brain": 1.5})
    with pytest.raises(RowError, match="row 1: field 'score' expects float32, got None"):
        ds.MindDataset(FOLDER, ["score"], shuffle=False).save(tmp_path / "e")
    with pytest.raises(DataError, match=r"'meta'.*keep_types=True"):
        ds.MindDataset(FOLDER, ["meta"], shuffle=False).save(tmp_path / "e")


def test_save_replaces_a_dataset_only_if_asked_even_its_own_source(tmp_path):
    write(tmp_path / "d", [{"n": n} for n in range(4)], {"n": NUMBERED["n"]})
    data = ds.MindDataset(tmp_path / "d", shuffle=False).skip(2)
    with pytest.raises(DataError, match="overwrite"):
        data.save(tmp_path / "d")
    data.save(tmp_path / "d", overwrite=True)
    assert list(mindrecord.open(tmp_path / "d")) == [{"n": 2}, {"n": 3}]


@pytest.mark.parametrize("progress", [False, True])
def test_save_draws_a_bar_on_a_terminal_if_asked(path, tmp_path, monkeypatch, progress):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stderr", Terminal())
    ds.MindDataset(path, ["n"]).save(tmp_path / "d", progress=progress)
    assert ("/40.0" in sys.stderr.getvalue()) == progress

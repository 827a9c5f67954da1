import os
from collections import UserDict
from copy import deepcopy
from itertools import islice

import numpy as np
import pytest

import mindrecord.dataset as ds
from mindrecord import DataError, UsageError
from tests.helpers import write, write_shards
from tests.pipeline.numbered import Counted, ids, ordered, slices, stream, table

ROWS = [
    {"text": "one two", "data": b"a\0", "label": 1, "box": np.array([1, 2])},
    {"text": "ends\0", "data": b"b\0", "label": 2, "box": np.array([3])},
    {"text": "", "data": b"c\0", "label": 3, "box": np.array([4])},
]
SCHEMA = {
    "text": {"type": "string"},
    "data": {"type": "bytes"},
    "label": {"type": "int32"},
    "box": {"type": "int64", "shape": [-1]},
}


@pytest.fixture
def data(tmp_path):
    return ds.MindDataset(write_shards(tmp_path / "set.mr", ROWS, 1, SCHEMA), shuffle=False)


def by_rows(data, function):
    return data.map_rows(function)


def by_batches(data, function):
    def on_each(batch):
        made = [
            function(dict(zip(batch, r, strict=True))) for r in zip(*batch.values(), strict=True)
        ]
        return {name: [row[name] for row in made] for name in made[0]}

    return data.map_batches(on_each, 2)


BOTH = pytest.mark.parametrize("mapped", [by_rows, by_batches])


def test_a_row_comes_as_arrays_and_python_text(data):
    seen = []
    list(data.map_rows(lambda row: seen.append(row) or row, num_parallel_workers=1))
    assert [(row["text"], row["data"]) for row in seen[1:]] == [
        (r["text"], r["data"]) for r in ROWS
    ]
    kinds = {"text": str, "data": bytes, "label": np.ndarray, "box": np.ndarray}
    assert all({name: type(value) for name, value in row.items()} == kinds for row in seen)


def test_a_batch_comes_as_arrays_and_lists(data):
    seen = []
    list(data.map_batches(lambda batch: seen.append(batch) or batch, 2, num_parallel_workers=1))
    _, first, last = seen
    assert (first["text"], first["data"]) == (["one two", "ends\0"], [b"a\0", b"b\0"])
    assert first["label"].tolist() == [1, 2] and last["box"].tolist() == [[4]]
    assert [box.tolist() for box in first["box"]] == [[1, 2], [3]]


@BOTH
def test_the_result_is_the_whole_new_row(data, mapped):
    def tokenize(row):
        return UserDict(ids=list(map(len, row["text"].split())), text=row["text"].upper())

    made = mapped(data, tokenize)
    assert made.get_col_names() == ["ids", "text"]
    assert table(made) == [
        {"ids": [3, 3], "text": "ONE TWO"},
        {"ids": [5], "text": "ENDS\0"},
        {"ids": [], "text": ""},
    ]
    ((padded,),) = made.project("ids").padded_batch(3, pad_info={})
    assert padded.tolist() == [[3, 3], [5, 0], [0, 0]] and padded.dtype == np.int64


@BOTH
def test_ragged_lists_and_chats_reach_the_next_function(mapped):
    chat = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    first = mapped(
        ordered(3),
        lambda _: {"chat": chat, "lines": [[1, 2], [3]], "words": ["a", "b"], "mixed": [1, "a"]},
    )

    def check(row):
        assert row["chat"] == chat and row["words"] == ["a", "b"]
        assert row["mixed"] == [1, "a"]
        return {"sums": list(map(sum, row["lines"]))}

    assert table(mapped(first, check)) == [{"sums": [3, 3]}] * 3


def test_an_array_that_the_function_fills_again_is_copied():
    buffer = np.zeros((2, 1), int)

    def rows(row):
        buffer[0] = row["id"]
        return {"id": buffer[0]}

    def batches(batch):
        buffer[: len(batch["id"]), 0] = batch["id"]
        return {"id": buffer[: len(batch["id"])]}

    expected = [[n] for n in range(9)]
    assert ids(ordered(9).map_rows(rows, num_parallel_workers=1)) == expected
    assert ids(ordered(9).map_batches(batches, 2, num_parallel_workers=1)) == expected


def first_of_batch(batch):
    return {"id": batch["id"], "first": np.full(len(batch["id"]), batch["id"][0])}


@pytest.mark.parametrize("source", [ordered, stream])
def test_batches_are_the_same_whatever_comes_after(source):
    data = source(50).map_batches(first_of_batch, 7)
    for later in data, data.skip(12), data.shard(4, 3), data.shuffle(9), data.split([20, 30])[0]:
        rows = table(later)
        assert len(rows) == len(later) and all(r["first"] == r["id"] // 7 * 7 for r in rows)
    assert table(data.batch(50))[0]["id"] == list(range(50))
    assert data[33][1] == 28


def test_a_resume_starts_at_its_batch():
    def iterator(source):
        data = ds.GeneratorDataset(source, "id", shuffle=False).map_batches(first_of_batch, 10)
        assert len(data) == 100
        return data.create_tuple_iterator()

    list(islice(first := iterator(Counted(100)), 75))
    (second := iterator(source := Counted(100))).load_state_dict(first.state_dict())
    assert [row[1] for row in second] == [70] * 5 + [80] * 10 + [90] * 10
    assert sorted(source.reads) == [*range(10), *range(70, 100)]


@pytest.mark.parametrize("in_processes", [False, True])
def test_it_runs_in_processes_if_asked(in_processes):
    how = {"num_parallel_workers": 2, "python_multiprocessing": in_processes}
    for data in (
        ordered().map_rows(lambda _: {"pid": os.getpid()}, **how),
        ordered().map_batches(lambda b: {"pid": [os.getpid()] * len(b["id"])}, 3, **how),
    ):
        assert {pid == os.getpid() for pid in ids(data)} == {not in_processes}


@pytest.mark.parametrize(
    ("mapped", "message", "count"),
    [(by_rows, "on row 41: KeyError", 41), (by_batches, "on the batch from row 40: KeyError", 40)],
)
def test_an_error_comes_after_the_rows_before_it(mapped, message, count):
    found = []
    with pytest.raises(DataError, match=message):
        found.extend(mapped(ordered(60), lambda row: {"id": row["x" if row["id"] == 41 else "id"]}))
    assert [row[0] for row in found] == list(range(count))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda d: d.map_rows(lambda row: None), "must give a dict"),
        (lambda d: d.map_rows(lambda row: {}), "must give a dict"),
        (lambda d: d.map_rows(lambda r: {str(r["id"]): 1}), r"row 1.*\['1'\], and for the first"),
        (lambda d: d.map_batches(lambda b: {"id": b["id"][:1]}), "got 10 rows, and gave 1 in 'id'"),
        (lambda d: d.map_batches(lambda b: {"id": "x"}), "a value for each row in 'id'"),
        (lambda d: d.map_batches(lambda b: {"id": 3}), "a value for each row in 'id'"),
    ],
)
def test_a_wrong_result_is_named(make, message):
    with pytest.raises(DataError, match=message):
        list(make(ordered()))


@pytest.mark.parametrize("method", ["map_rows", "map_batches"])
def test_json_and_missing_values_come_and_go(tmp_path, method):
    schema = {
        "chat": {"type": "json"},
        "note": {"type": "string", "nullable": True},
        "score": {"type": "float32", "nullable": True},
    }
    rows = [
        {"chat": [{"role": "user", "content": "Hi"}], "note": None, "score": 0.5},
        {"chat": [1, 2.5], "note": "kept", "score": None},
    ]
    write(tmp_path / "set.mr", rows, schema)
    data, seen = ds.MindDataset(tmp_path / "set.mr", shuffle=False), []
    for _ in range(2):
        data = getattr(data, method)(lambda x: seen.append(x) or x, num_parallel_workers=1)
    found = table(data)
    assert [row["note"] for row in found] == [None, "kept"]
    assert [row["score"] for row in found] == [0.5, None]
    assert repr([row["chat"] for row in found]) == repr([row["chat"] for row in rows])
    last = seen[-1] if method == "map_batches" else {n: [x[n] for x in seen[-2:]] for n in schema}
    assert last["note"][1] == "kept" and last["chat"][1] == rows[1]["chat"]
    assert method == "map_rows" or last["score"].mask.tolist() == [False, True]


@BOTH
def test_learning_the_names_takes_no_row_of_a_generator(mapped):
    def negate(row):
        row["id"] *= -1
        return row

    numbers = iter(range(1, 9))
    data = mapped(mapped(ds.GeneratorDataset(lambda: (n for n in numbers), "id"), negate), dict)
    assert [row[0] for row in data] == list(range(-1, -9, -1))
    again = mapped(stream(5), negate)
    assert ids(again) == ids(deepcopy(again)) == ids(again) == [0, -1, -2, -3, -4]


def test_the_names_are_learned_from_a_whole_batch():
    assert ids(ordered(8).map_batches(lambda b: {"id": b["id"][[3, 2, 1, 0]]}, 4))[:2] == [3, 2]


def test_a_cache_would_freeze_the_batches_of_a_shuffle():
    with pytest.raises(UsageError, match="A cache cannot follow map_batches"):
        list(slices(8).map_batches(dict, 3).map(abs, cache=True))
    assert ids(ordered(8).map_batches(dict, 3).map(abs, cache=True)) == list(range(8))

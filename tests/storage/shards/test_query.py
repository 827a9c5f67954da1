"""Finding rows by value gives the same rows with the index as without."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest

import mindrecord
from mindrecord.storage.opening import open_shards
from mindrecord.storage.shards.query import matching_rows
from mindrecord.storage.shards.shardset import ShardSet
from tests.helpers import write
from tests.inspection.samples import write_with_gaps

SCHEMA = {
    "label": {"type": "int32"},
    "big": {"type": "int64"},
    "order": {"type": "string"},
    "score": {"type": "float32"},
    "labels": {"type": "int32", "shape": [-1]},
}
TEXTS = ["a", "A", "a\0", "", "1", "01", "'; DROP TABLE INDEXES; --", "猫"]
SCORES = [0.1, np.float32(0.1), np.nan, np.inf, 0.0, -0.0, 3.0, 3.5]
ROWS = [
    {"label": n % 3, "big": 2**62 + n, "order": text, "score": score, "labels": range(n % 4)}
    for n, (text, score) in enumerate(zip(TEXTS, SCORES, strict=True))
]
CLASSES = {"label": ["crane", "dog", "crane"], "labels": ["x", "y", "z"]}


@pytest.fixture(scope="module", params=[None, []], ids=["indexed", "not indexed"])
def shards(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("query") / "d"
    write(path, ROWS, SCHEMA, index=request.param, classes=CLASSES, shard_size=250)
    opened = open_shards(path)
    assert len(opened.shards) > 1
    return opened


@pytest.mark.parametrize(
    ("conditions", "rows"),
    [
        ({}, list(range(8))),
        ({"label": 1}, [1, 4, 7]),
        ({"label": np.int64(1), "order": "1"}, [4]),
        ({"label": "crane"}, [0, 2, 3, 5, 6]),
        ({"label": ["dog", 2]}, [1, 2, 4, 5, 7]),
        ({"label": np.array([0, 9])}, [0, 3, 6]),
        ({"label": []}, []),
        ({"label": range(2, 50_000)}, [2, 5]),
        ({"big": 2**62 + 1}, [1]),
        *(({"order": text}, [row]) for row, text in enumerate(TEXTS)),
        ({"score": 0.1}, [0, 1]),
        ({"score": np.nan}, [2]),
        ({"score": [0, np.inf]}, [3, 4, 5]),
        ({"labels": "z"}, [3, 7]),
        ({"labels": 1, "label": 0}, [3, 6]),
    ],
)
def test_matches(shards, conditions, rows):
    found = matching_rows(shards, conditions)
    assert (found.tolist(), found.dtype) == (rows, np.int64)


@pytest.mark.parametrize(
    "conditions",
    [
        {"nope": 1},
        {"label": 1.5},
        {"label": "cat"},
        {"big": "1"},
        {"order": 1},
        {"order": "\ud800"},
    ],
)
def test_a_value_that_cannot_occur_is_refused(shards, conditions):
    with pytest.raises(mindrecord.UsageError, match=repr(next(iter(conditions)))):
        matching_rows(shards, conditions)


def test_with_the_index_only_matches_are_read(shards, monkeypatch):
    seen, read = [], ShardSet.read
    monkeypatch.setattr(ShardSet, "read", lambda s, r, n: seen.extend(r) or read(s, r, n))
    matching_rows(shards, {"label": 1})
    assert seen == ([1, 4, 7] if shards.blueprint.index_fields else list(range(8)))


def test_an_index_that_is_gone_or_wrong_is_not_believed(tmp_path):
    shards = open_shards(write(tmp_path / "d", ROWS, SCHEMA))
    with closing(sqlite3.connect(tmp_path / "d.db")) as db, db:
        db.execute("UPDATE INDEXES SET label_0 = 1 WHERE ROW_ID = 3")
    assert matching_rows(shards, {"label": 0}).tolist() == [0, 3, 6]
    (tmp_path / "d.db").unlink()
    assert matching_rows(shards, {"label": 0}).tolist() == [0, 3, 6]


def test_an_index_without_a_checksum_is_held_against_the_rows(corpus, tmp_path):
    folder = corpus / "mindrecord" / "many_blobs"
    for file in folder.iterdir():
        (tmp_path / file.name).write_bytes(file.read_bytes())
    with closing(sqlite3.connect(next(tmp_path.glob("*.db")))) as db, db:
        db.execute("UPDATE INDEXES SET label_0 = 1 - label_0")
    with pytest.warns(mindrecord.MindRecordWarning, match="disagrees"):
        assert matching_rows(open_shards(tmp_path), {"label": 0}).tolist() == [0, 2, 4]


def test_a_filler_is_not_a_match(tmp_path):
    shards = open_shards(write_with_gaps(tmp_path / "d"))
    assert matching_rows(shards, {"age": 0}).tolist() == [0]
    assert matching_rows(shards, {"age": [None, 7]}).tolist() == [1, 2, 3]


@pytest.mark.parametrize("case", ["scalars_only", "twelve_shards", "unicode", "old_v2", "appended"])
def test_the_indexes_of_mindspore(corpus, case):
    shards = open_shards(corpus / "mindrecord" / case)
    assert shards.blueprint.index_fields
    for name, column in shards.take(range(len(shards)), shards.blueprint.index_fields).items():
        values = column.tolist()
        for wanted in list(dict.fromkeys(value for value in values if value == value))[:12]:
            rows = [row for row, value in enumerate(values) if value == wanted]
            assert matching_rows(shards, {name: wanted}).tolist() == rows

"""MindSpore opens datasets of the types that it lacks, and sees their stored fields."""

import json

import numpy as np
import pytest
from hypothesis import given, settings

import mindrecord
from mindrecord.format.batch import to_rows
from mindrecord.format.decoding import Form
from mindrecord.storage.opening import open_shards
from mindrecord.storage.upkeep.reshape import reshard
from tests.converters.tiny_tokenizers import BOS, EOS, STOP, A, B, C, write_lines, write_tokenizer
from tests.helpers import write
from tests.reference.test_storage import their_append, their_epoch, their_rows
from tests.typed import FOLDER, ROWS, SCHEMA, datasets, exact

pytestmark = pytest.mark.compat


def stored_rows(path):
    shards = open_shards(path)
    names = list(shards.blueprint.stored_schema)
    return to_rows(shards.read(np.arange(len(shards)), names, Form.STORED), len(shards))


@settings(max_examples=30)
@given(datasets())
def test_it_opens_any(mindspore, tmp_path_factory, dataset):
    schema, rows = dataset
    path = write(tmp_path_factory.mktemp("typed") / "d", rows, schema)
    for theirs, ours in zip(mindspore(their_rows, path), stored_rows(path), strict=True):
        assert theirs.keys() == ours.keys()
        for name, value in ours.items():
            if not isinstance(value, float):  # Its reader rounds those, whoever wrote them.
                np.testing.assert_equal(theirs[name], value)
    assert len(mindspore(their_epoch, path, False)) == len(rows)


def test_its_loader_gives_the_numbers(mindspore):
    first, second, _ = mindspore(their_epoch, FOLDER / "data.mindrecord", False)
    assert (first["ids"].tolist(), first["vector"].tolist()) == ([1, 50256], [0, 1])
    assert (second["u32"], second["half"], second["ok"]) == (2**32 - 1, 65504, 0)
    assert (first["count__missing"], second["count__missing"]) == (1, 0)


@pytest.mark.filterwarnings("ignore:.*checksums")
@pytest.mark.parametrize("index", [None, []])
def test_the_types_survive_its_append(mindspore, tmp_path, run, index):
    # It aborts when it indexes NaN or an infinity.
    schema = {name: field for name, field in SCHEMA.items() if name not in ("half", "score")}
    rows = [{name: row[name] for name in schema} for row in ROWS]
    path = write(tmp_path / "d", rows, schema, index=index)
    mindspore(their_append, path, stored_rows(path)[:1])
    data = mindrecord.open(path)
    assert (data.schema, exact(list(data))) == (schema, exact([*rows, rows[0]]))
    assert json.loads(run("schema", path).stdout)["fields"] == schema
    reshard(path, shards=2)
    assert exact(list(mindrecord.open(f"{path}0"))) == exact([*rows, rows[0]])


def test_it_reads_tokens(mindspore, tmp_path):
    write_lines(tmp_path / "text.jsonl", ["a b", "c ."])
    tokenizer = write_tokenizer(tmp_path / "tokenizer.json")
    mindrecord.convert(tmp_path / "text.jsonl", tmp_path / "out", tokenizer=tokenizer, eos="</s>")
    (path,) = tmp_path.glob("out/*.mindrecord")
    found = [row["input_ids"].tolist() for row in mindspore(their_epoch, path, False)]
    assert found == [[BOS, A, B, EOS], [BOS, C, STOP, EOS]]

"""Values that no one Arrow type holds stay exact, on the way in and out."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mindrecord
from mindrecord.converters.writing import write_datasets
from mindrecord.format.metadata import Metadata, TokenizerRecord
from mindrecord.storage.mapped import Mapped
from mindrecord.storage.reader import stored_source


@pytest.mark.parametrize(
    ("first", "kind", "later"),
    [
        ({"a": 1}, None, {"a": 2, "extra": "KEEP"}),
        ({"a": 1}, None, {"a": 2.5}),
        ({"a": 1}, None, {"a": 2**70}),
        ({"a": 1}, None, {"a": True}),
        ({"a": 1, "b": 2}, None, {"a": 1}),
        ({"a": 0.5}, pa.struct({"a": pa.float32()}), {"a": 0.1}),
        (["a"], None, "abc"),
    ],
)
def test_json_that_outgrew_its_type_is_exported_as_text(tmp_path, first, kind, later):
    table, out = pa.table({"m": pa.array([first], kind)}), tmp_path / "out"
    mindrecord.convert(table, out, keep_types=True)
    assert pa.table(mindrecord.open(out)).equals(table)
    with mindrecord.append(out) as writer:
        writer.write({"m": later})
    for name in ("d.jsonl", "d.parquet"):
        mindrecord.export(out, tmp_path / name)
    lines = (tmp_path / "d.jsonl").read_text().splitlines()
    assert [json.loads(line)["m"] for line in lines] == [first, later]
    for found in (pa.table(mindrecord.open(out)), pq.read_table(tmp_path / "d.parquet")):
        assert list(map(json.loads, found["m"].to_pylist())) == [first, later]


@pytest.mark.parametrize("options", [{}, {"shuffle": 0}, {"columns": ["a"]}])
def test_a_reader_keeps_its_schema(tmp_path, options):
    schema = {"a": {"type": "uint8", "shape": [-1, -1]}, "n": {"type": "int8"}}
    with mindrecord.create(tmp_path / "in/d.mindrecord", schema) as out:
        for n in (1, 2):
            out.write({"a": np.eye(n, dtype="uint8"), "n": n})
    source = {"train": mindrecord.open(tmp_path / "in").where(n=2)}
    assert mindrecord.convert(source, tmp_path / "out", **options) == {"train": 1}
    copy = mindrecord.open(tmp_path / "out")
    assert copy.schema == {name: schema[name] for name in options.get("columns", schema)}
    assert copy[0]["a"].tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize(
    "values",
    [
        ['[{"f":3.14159265358979323846}]'],
        ['{"f":3.14159265358979323846}'],
        ["3.14159265358979323846", '"a"'],
        ["[NaN]", '"a"'],
        ["[[1],[2,3]]", "[[1.5]]"],
    ],
)
def test_json_lines_come_back_as_written(tmp_path, values):
    text = "".join(f'{{"m":{value}}}\n' for value in values)
    (tmp_path / "in.jsonl").write_text(text)
    mindrecord.convert(tmp_path / "in.jsonl", tmp_path / "out", keep_types=True)
    mindrecord.export(tmp_path / "out", tmp_path / "back.jsonl")
    assert (tmp_path / "back.jsonl").read_text() == text


def test_a_large_uint64_survives_webdataset(tmp_path):
    table = pa.table({"n": pa.array([1, 2**64 - 1], pa.uint64())})
    mindrecord.convert(table, tmp_path / "out", keep_types=True)
    mindrecord.export(tmp_path / "out", tmp_path / "d.tar")
    mindrecord.convert(tmp_path / "d.tar", tmp_path / "back", format="webdataset")
    assert str(2**64 - 1) in map(str, mindrecord.open(tmp_path / "back")[1].values())


def test_a_clash_with_a_hidden_field_has_a_remedy(tmp_path):
    with pytest.raises(mindrecord.MindRecordException, match="Rename one of the two"):
        mindrecord.convert(
            pa.table({"m": [1, None], "m__missing": [1, 2]}), tmp_path, keep_types=True
        )


def test_an_arrow_file_with_a_dictionary_of_views(tmp_path):
    words = pa.DictionaryArray.from_arrays([1, 0], pa.array(["a", "b"], pa.string_view()))
    table = pa.table({"w": words})
    with pa.ipc.new_file(str(tmp_path / "d.arrow"), table.schema) as file:
        file.write_table(table)
    mindrecord.convert(tmp_path / "d.arrow", tmp_path / "out")
    assert [row["w"] for row in mindrecord.open(tmp_path / "out")] == ["b", "a"]


def test_a_reader_keeps_its_tokenizer(tmp_path):
    mindrecord.convert(pa.table({"ids": [[1, 2]]}), tmp_path / "in")
    source = stored_source(tmp_path / "in")
    record = TokenizerRecord(field="ids", name="t", digest="0", vocabulary_size=3)
    tagged = Mapped(source, source.schema, dict, metadata=Metadata(tokenizer=record))
    write_datasets(tmp_path / "tagged", {"data.mindrecord": tagged})
    mindrecord.convert(mindrecord.open(tmp_path / "tagged"), tmp_path / "out")
    shards = stored_source(tmp_path / "out").shards
    assert shards.blueprint.metadata.tokenizer == record

import gzip
import json
import lzma

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mindrecord.errors import DataError, MindRecordWarning
from mindrecord.sources.tables import json_outline, text_files
from mindrecord.sources.tables.formats import open_jsonl
from tests.helpers import least_peak
from tests.sources.contract import check_source, rows_of
from tests.sources.tables.support import splits_of, write_files

ROWS = [{"n": 1, "s": 'a "],{" \\'}, {"n": 2, "s": "é\n"}, {"n": 3, "s": '\\"'}]
ARRAY = json.dumps(ROWS, indent=1, ensure_ascii=False)
LINES = "".join(f"{json.dumps(row)}\n" for row in ROWS)


@pytest.fixture(params=[3, 2**20], ids=["tiny blocks", "one block"])
def each_block_size(request, monkeypatch):
    monkeypatch.setattr(text_files, "BLOCK_BYTES", request.param)


@pytest.fixture
def file(tmp_path):
    return lambda content, name="t.json": write_files(tmp_path, {name: content}) / name


def read(path, **options):
    return rows_of(open_jsonl(path, **options)["data"])


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (ARRAY, "t.jsonl"),
        (json.dumps(ROWS), "T.JSON"),
        ("\ufeff\r\n" + ARRAY.replace("\n", "\r\n") + "\r\n\r\n", "t.json"),
        (ARRAY.replace("}\n]", "},\n]"), "t.json"),
        ("[\n" + LINES.strip().replace("\n", ",\n") + "\n]", "t.json"),
        ('{"data":[\n' + LINES.strip().replace("\n", ",\n") + "\n]}", "t.json"),
        (f'{{\n"questions": {ARRAY}}}', "t.jsonl"),
        (gzip.compress(ARRAY.encode()), "t.json.gz"),
        (LINES, "t.json"),
    ],
    ids=range(9),
)
def test_as_people_save_it(file, each_block_size, content, name):
    assert read(file(content, name)) == ROWS


@pytest.mark.parametrize("name", ["t.json", "t.json.xz"])
def test_the_contract(file, monkeypatch, name):
    monkeypatch.setattr(text_files, "BLOCK_BYTES", 16)
    content = f'{{"version": "{"1" * 300}", "data": {ARRAY}, "more": {{"a": [1]}}}}'.encode()
    with pytest.warns(MindRecordWarning, match="and not the keys 'version', 'more'"):
        source = open_jsonl(file(lzma.compress(content) if "xz" in name else content, name))["data"]
    assert check_source(source) == ROWS
    assert (len(source.partitions()) > 1) == (name == "t.json")


def test_an_encoding_and_every_digit(file):
    path = file('[{"a": "é", "x": 0.12345678901234567890}]'.encode("utf-16"))
    with pytest.raises(DataError, match="`encoding`"):
        read(path)
    assert read(path, encoding="utf-16") == [{"a": "é", "x": "0.12345678901234567890"}]


@given(st.lists(st.text('"\\[]{},\na', max_size=5), min_size=1, max_size=5), st.integers(1, 20))
def test_whatever_python_writes_is_read(file, texts, block_bytes):
    rows = [{"s": text} for text in texts]
    path = file(json.dumps({texts[0]: rows}, indent=block_bytes % 2 or None))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text_files, "BLOCK_BYTES", block_bytes)
        assert read(path) == rows


@pytest.mark.filterwarnings("ignore:.*only the records are stored")
def test_the_key_of_the_records_is_chosen(file):
    path = file(json.dumps({"users": [{"id": 7}], "posts": ROWS}))
    with pytest.raises(DataError, match=r"several keys: 'users', 'posts'.*records_key=.posts"):
        read(path)
    assert read(path, records_key="users") == [{"id": 7}]
    assert read(path, records_key=".")[0]["users"] == '[{"id":7}]'
    with pytest.raises(DataError, match="no records under 'x', but under 'users', 'posts'"):
        read(path, records_key="x")
    assert read(file(json.dumps({"id": "x", "data": ROWS}))) == ROWS
    assert read(file(json.dumps({"data": ROWS}), "t.jsonl"), records_key="data") == ROWS
    with pytest.raises(DataError, match="`records_key` means nothing"):
        read(file(LINES), records_key="x")


@pytest.mark.parametrize(
    ("document", "likeness"),
    [
        ({"type": "FeatureCollection", "features": ROWS}, 'GeoJSON.*records_key="features"'),
        ({"cells": ROWS, "metadata": {}, "nbformat": 4}, "a Jupyter notebook"),
        ({"0": "cat", "1": "dog"}, "a map of labels"),
        ({"text": 0, "title": 1}, "a map of labels"),
        ({"text": {"0": "a"}, "n": {"0": 1}}, "an object of objects, as pandas"),
        ({"columns": ["a"], "index": [0], "data": [[1]]}, 'a table .* orient="split"'),
        ({"text": ["a"], "n": [1]}, "an object of lists"),
        ([[1, 2]], "an array of arrays"),
        (["cat", "dog"], "a list of plain values"),
        ({"rate": 0.1, "layers": [{"units": 3}]}, "settings.* 'rate', 'layers'"),
        ({}, "an empty object"),
        ({f"w{n}": "x" for n in range(5000)}, "a map, .* more"),
    ],
    ids=range(12),
)
@pytest.mark.parametrize("indent", [None, 1])
def test_another_document_is_refused_with_its_likeness(file, document, likeness, indent):
    with pytest.raises(DataError, match=rf"t\.json is no table.* looks like {likeness}"):
        read(file(json.dumps(document, indent=indent)))


@pytest.mark.parametrize(
    ("files", "count"),
    [
        ({"t.jsonl": '{"data": [{"a": 1}, {"a": 2}]}'}, 1),
        ({"t.json": '{"data": [{"a": 1}, {"a": 2}]}\n' * 3}, 3),
        ({"t.json": '{"text": "a", "n": 1}\n'}, 1),
        ({"part-00000-0123abcd-c000.json": '{"a": 1}\n'}, 1),
        ({f"{n}.json": f'{{"x": {n}, "y": 1}}' for n in range(5)}, 5),
        ({"train.json": '{"data": [{"a": 1}]}\n' * 2, "test.json": '{"data": [{}, {}]}\n'}, 3),
    ],
)
def test_one_line_may_still_be_json_lines(tmp_path, files, count):
    assert sum(map(len, splits_of(write_files(tmp_path, files)).values())) == count


def test_a_file_for_each_conversation_stays_a_row(tmp_path):
    write_files(tmp_path, {f"{n}.json": json.dumps({"messages": ROWS[n:]}) for n in range(2)})
    with pytest.warns(MindRecordWarning, match='of one row.*records_key="messages"'):
        assert len(read(tmp_path)) == 2
    assert len(read(tmp_path, records_key="messages")) == 5


def test_a_folder_of_documents(tmp_path):
    files = {
        "train.json": json.dumps({"task": "a", "pairs": ROWS * 9}),
        "test.json": json.dumps({"task": "a", "pairs": ROWS[:1]}),
        "dev.json": ARRAY,
        "train_args.json": '{"rate": 0.1}',
    }
    with pytest.warns(MindRecordWarning) as caught:
        found = splits_of(write_files(tmp_path, files))
    assert found == {"train": ROWS * 9, "test": ROWS[:1], "dev": ROWS}
    keys, left_out = (str(warning.message) for warning in caught)
    assert "not the keys 'task'" in keys
    assert "hold no records: train_args.json" in left_out


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (b'{"a": 1 "b": 2}', "not JSON"),
        (b"null", "not a JSON object"),
        (b'{"a": 1, "a": 2}', "the key 'a' twice"),
        (b'{"a": "\\ud83d"}', "surrogate"),
        (b'{"a": "\xff"}', "`encoding`"),
    ],
)
def test_a_bad_record_is_named_or_skipped(file, each_block_size, bad, cause):
    path = file(b'[{"a": 1}, {"a":\n2},\n' + bad + b',\n{"a": 3}]')
    with pytest.raises(DataError, match=rf"t\.json, record 3 \(line 3\): .*{cause}"):
        read(path)
    errors = []
    source = open_jsonl(path, on_error=errors.append)["data"]
    batches = [batch for part in source.partitions() for batch in source.scan(part, errors.append)]
    assert ([n for batch in batches for n in batch["a"]], len(errors)) == ([1, 2, 3], 1)


@pytest.mark.parametrize(
    ("content", "fault"),
    [
        ('[\n{"a": 1},\n{"a"', "line 3: .* cut short"),
        ('[{"a": "x\\', "line 1: .* cut short"),
        ('[\n{"a": "x},\n{"a": "y"}]', "line 2: a quoted text is not closed"),
        ('[\n{"a": 1}]\n[{"a": 2}]', "line 3: more follows"),
        ('{"a": [{"n": 1}]\n "b": [{"n": 2}]}', "line 2: .*',' or '}' is expected"),
        ('{"a": [{"n": 1}], "a": [{"n": 2}]}', "the key 'a' twice"),
        ('{\n "a": 1\n}\n{\n "a": 2\n}', r"line 1: .*`jq -c \.`"),
        ('[{"a": %s}]' % ("[" * 10**6 + "]" * 10**6), "record 1 .* nested too deeply"),
    ],
    ids=range(8),
)
def test_a_broken_document(file, content, fault):
    with pytest.raises(DataError, match=fault):
        read(file(content))


def test_a_record_has_a_limit(file, monkeypatch):
    monkeypatch.setattr(json_outline, "MAX_RECORD_BYTES", 100)
    with pytest.raises(DataError, match="has not ended after the limit"):
        read(file(json.dumps([{"a": "x" * 10**4}])))


def test_memory_does_not_grow_with_the_document(file, monkeypatch):
    monkeypatch.setattr(text_files, "BLOCK_BYTES", 2**14)
    path = file(json.dumps({"data": [{"s": "x" * 1000}] * 2000}))
    assert least_peak(lambda: open_jsonl(path)["data"].count()) < path.stat().st_size / 4

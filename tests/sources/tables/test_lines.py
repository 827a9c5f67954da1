import gzip
import json
import lzma

import pytest

import mindrecord
from mindrecord.converters.export_tables import write_jsonl
from mindrecord.errors import DataError, MindRecordWarning
from mindrecord.sources.tables import json_lines, text_files
from mindrecord.sources.tables.formats import open_jsonl, open_text
from mindrecord.storage.opening import open_shards
from tests.sources.contract import check_source
from tests.sources.tables.support import columns, converted, table_of, types


@pytest.fixture(autouse=True, params=[5, 2**20], ids=["tiny blocks", "one block"])
def each_block_size(request, monkeypatch):
    monkeypatch.setattr(text_files, "BLOCK_BYTES", request.param)


def exported(folder):
    write_jsonl(open_shards(folder / "out", None, True), folder / "export")
    return (folder / "export").read_text()


# A name, its value in three rows, its field, and the first value as stored.
VALUES = [
    ("code", ['"007"', '"2020-01-01"', '"NA"'], "string", "007"),
    ("n", ["9223372036854775807", "null", "-1"], "int64", 2**63 - 1),
    ("f", ["0.5", "NaN", "-Infinity"], "float64", 0.5),
    ("yes", ["true", "false", "null"], "int32", 1),
    ("ids", ["[]", "null", "[1,2]"], "int64[-1]", []),
    ("boxes", ["[[0.5,1.5]]", "[]", "[[1.0,2.0],[3.0,4.0]]"], "float64[-1, 2]", [[0.5, 1.5]]),
    ("words", ['["é","\\n"]', "[]", "[null]"], "string", '["é","\\n"]'),
    ("chat", ['[{"who":"me","n":1}]', "[]", "null"], "string", '[{"who":"me","n":1}]'),
    ("long", ["1", "2", "18446744073709551617"], "string", "1"),
    ("fine", ["0.12345678901234567890", "1e999", "NaN"], "string", "0.12345678901234567890"),
    ("near", ["9007199254740993", "null", "0.5"], "string", "9007199254740993"),
    ("mixed", ['"1"', "1", '{"a":[true,NaN]}'], "string", '"1"'),
    ("deep", ['[{"a":1}]', '[{"a":"x"}]', "[{}]"], "string", '[{"a":1}]'),
    ("empty", ["{}", "{}", "null"], "string", "{}"),
]


@pytest.mark.parametrize("count", [2, 8, len(VALUES)])
def test_json_values_are_stored_and_come_back_as_they_were_written(tmp_path, count):
    chosen = VALUES[:count]
    lines = [",".join(f'"{name}":{texts[n]}' for name, texts, *_ in chosen) for n in range(3)]
    text = "".join(f"{{{line}}}\n" for line in lines)
    (tmp_path / "t.jsonl").write_text(text)
    check_source(open_jsonl(tmp_path / "t.jsonl")["data"])
    data = converted(tmp_path / "t.jsonl")
    for name, _, field, first in chosen:
        assert (types(data)[name], columns(data)[name][0]) == (field, first)
    assert exported(tmp_path) == text


def test_absent_keys_are_missing_values(tmp_path):
    (tmp_path / "raw").mkdir()
    (tmp_path / "raw/1.jsonl").write_text('{"a":1}\n{}\n{"m":{"any":1}}\n')
    (tmp_path / "raw/2.jsonl").write_text('{"a":0.5,"m":{"any":"x","k":2},"late key":"y"}\n')
    assert columns(converted(tmp_path / "raw"))["m_k"] == [0, 0, 0, 2]
    assert list(map(json.loads, exported(tmp_path).splitlines())) == [
        {"a": 1, "m": None, "late key": None},
        {"a": None, "m": None, "late key": None},
        {"a": None, "m": {"any": 1, "k": None}, "late key": None},
        {"a": 0.5, "m": {"any": "x", "k": 2}, "late key": "y"},
    ]


def test_objects_that_are_maps_or_very_deep_stay_json(tmp_path, monkeypatch):
    deep = "[" * 40 + "1" + "]" * 40
    text = "".join(f'{{"by_id":{{"{n}":1}},"deep":{deep}}}\n' for n in range(4))
    (tmp_path / "t.jsonl").write_text(text)
    monkeypatch.setattr(json_lines, "MAX_INNER_KEYS", 3)
    assert converted(tmp_path / "t.jsonl")[3] == {"by_id": '{"3":1}', "deep": deep}
    monkeypatch.setattr(json_lines, "MAX_KEYS", 1)
    with pytest.raises(DataError, match="more than 1 different keys"):
        converted(tmp_path / "t.jsonl")


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (b'{"a": 1', "not JSON"),
        (b"7", "not a JSON object"),
        (b'[{"a": 1}]', "one whole object on each line"),
        (b'{"a": 1, "a": 2}', "the key 'a' twice"),
        (b'{"a": "\\ud83d"}', "surrogate"),
        (b'{"a": "\xff"}', "`encoding`"),
        pytest.param(b'{"a":' + b"[" * 10**5, "nested too deeply", id="deep"),
    ],
)
def test_a_bad_json_line_is_named_or_skipped(tmp_path, bad, cause):
    path = tmp_path / "t.ndjson"
    path.write_bytes(b'\xef\xbb\xbf{"a": 1}\r\n\r\n' + bad + b'\r\n{"a": 2}')
    with pytest.raises(DataError, match=rf"t\.ndjson, line 3: .*{cause}"):
        converted(path)
    with pytest.warns(MindRecordWarning, match="left out: 1"):
        assert columns(converted(path, on_error="skip")) == {"a": [1, 2]}


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("name", ["t.txt", "t.txt.gz"])
def test_text_lines(tmp_path, ending, name):
    content = ending.join(["\ufeff007", "", ' "a",\tb\u2028 ', "好"]).encode()
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    expected = [{"text": text} for text in ("007", ' "a",\tb\u2028 ', "好")]
    assert check_source(open_text(tmp_path / name)["data"]) == expected
    converted(tmp_path / name)
    assert table_of(tmp_path / "out").to_pylist() == expected


def test_an_encoding_for_lines(tmp_path):
    (tmp_path / "t.jsonl").write_bytes('{"a":"é"}'.encode("latin-1"))
    assert converted(tmp_path / "t.jsonl", encoding="latin-1")[0] == {"a": "é"}
    as_text = converted(tmp_path / "t.jsonl", format="text", encoding="latin-1")
    assert as_text[0] == {"text": '{"a":"é"}'}


def test_xz_streams_are_all_read_and_damage_is_named(tmp_path):
    path = tmp_path / "t.txt.XZ"
    whole = lzma.compress(b"a\nb\n", preset=0) + bytes(8) + lzma.compress(b"c\n", preset=0)
    path.write_bytes(whole)
    assert [row["text"] for row in check_source(open_text(path)["data"])] == ["a", "b", "c"]
    for content, cause in (whole[:-9], "cut short"), (whole + b"not xz at all", "as xz"):
        path.write_bytes(content)
        with pytest.raises(DataError, match=rf"t\.txt\.XZ: .*{cause}"):
            converted(path)


def test_a_nested_key_that_is_always_null(tmp_path):
    row = '{"chat":[{"n":1,"calls":null},{"n":2,"calls":null}],"m":{"x":[null,null],"y":null}}\n'
    (tmp_path / "t.jsonl").write_text(row)
    converted(tmp_path / "t.jsonl")
    assert exported(tmp_path) == row


@pytest.mark.parametrize("on_error", ["stop", "skip"])
def test_a_file_of_bad_lines_is_not_called_empty(tmp_path, on_error):
    (tmp_path / "t.jsonl").write_text('{"a": 1,}\n{"a": 2,}\n')
    with pytest.raises(DataError, match=r"t\.jsonl, line 1: it is not JSON"):
        mindrecord.convert(tmp_path / "t.jsonl", tmp_path / "out", on_error=on_error)


def test_a_skipped_line_is_not_blamed_for_a_missing_column(tmp_path):
    (tmp_path / "train.jsonl").write_text('{"a": 1}\n')
    (tmp_path / "test.jsonl").write_text('{"b": 1}\n{bad\n')
    with pytest.raises(DataError, match=r"test\.jsonl .* none of the columns"):
        mindrecord.convert(tmp_path, tmp_path / "out", on_error="skip", columns=["a"])

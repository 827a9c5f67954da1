"""What a conversion does with a tokenizer: columns, metadata, and the other options."""

import json
import pickle
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mindrecord
from mindrecord import DataError, MindRecordWarning, UsageError
from mindrecord.converters.tasks import Job
from tests.converters.tiny_tokenizers import (
    BOS,
    EOS,
    STOP,
    UNK,
    WORDS,
    A,
    B,
    C,
    ids_in,
    numbered,
    template,
    write_lines,
    write_tokenizer,
)
from tests.helpers import snapshot

# Datasets carry it, so it must be the same in every release and with every library.
DIGEST = "7898988d0f976bfd"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_tokenizer("words.json")


def convert(rows, dest="out", **options):
    source = rows if isinstance(rows, str) else write_lines("raw.jsonl", rows)
    mindrecord.convert(source, dest, **{"tokenizer": "words.json", **options})
    return ids_in(dest)


def inspected(run, path):
    return json.loads(run("inspect", path, "--json").stdout)["splits"]["data"]


def test_ids_take_the_place_of_the_text_and_other_columns_stay(run):
    assert convert([{"n": 7, "text": "a b", "url": "x"}]) == [[BOS, A, B]]
    [row] = mindrecord.open("out")
    assert (row["n"], row["url"], row["input_ids"].dtype) == (7, "x", np.int32)
    summary = inspected(run, "out")
    assert summary["schema"]["input_ids"] == {"type": "int32", "shape": [-1]}
    assert sorted(summary["schema"]) == ["input_ids", "n", "url"]
    assert summary["index_fields"] == ["n", "url"]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ([], [[BOS, A, B], [BOS], [BOS, C, STOP]]),
        (["--no-template"], [[A, B], [], [C, STOP]]),
        (["--eos", "</s>"], [[BOS, A, B, EOS], [BOS, EOS], [BOS, C, STOP, EOS]]),
        (["--eos", "<s>"], [[BOS, A, B, BOS], [BOS, BOS], [BOS, C, STOP, BOS]]),
        (["--eos", ".", "--no-template"], [[A, B, STOP], [STOP], [C, STOP, STOP]]),
    ],
)
def test_the_template_and_eos(run, flags, expected):
    write_lines("raw.jsonl", ["a b", "", "c ."])
    run("convert", "raw.jsonl", "out", "--tokenizer", "words.json", *flags)
    assert ids_in("out") == expected


@pytest.mark.parametrize(("applied", "expected"), [(True, [BOS, A, EOS]), (False, [A, EOS])])
def test_a_row_ends_with_one_eos_if_the_template_has_it_too(applied, expected):
    write_tokenizer("words.json", post_processor=template("<s>", "A", "</s>"))
    assert convert(["a"], eos="</s>", template=applied) == [expected]


def test_an_eos_outside_the_vocabulary_is_refused():
    with pytest.raises(UsageError, match=r"not a token of words.json.*are: <unk> <s> </s>$"):
        convert(["a"], eos="<eos>")


@pytest.mark.parametrize(
    "flags", [["--eos", "a"], ["--text-column", "text"], ["--no-template"], ["--parse-special"]]
)
def test_a_flag_of_the_tokenizer_is_refused_without_one(run, flags):
    result = run("convert", write_lines("raw.jsonl", ["a"]), "out", *flags, status=2)
    assert f"{' '.join(flags)} goes with --tokenizer." in result.stderr


@pytest.mark.parametrize(
    ("row", "column"),
    [
        ({"title": "b", "text": "a"}, None),
        ({"n": 1, "body": "a", "tags": ["b"]}, None),
        ({"text": "b", "body": "a"}, "body"),
        ({"text": "b", "the body": "a"}, "the body"),
        ({"text": "b", "the body": "a"}, "the_body"),
        ({"doc": {"body": "a", "title": "b"}}, "doc.body"),
    ],
)
def test_which_column_is_the_text(run, row, column):
    assert convert([row], text_column=column) == [[BOS, A]]
    summary = inspected(run, "out")
    assert summary["original_names"].keys() <= summary["schema"].keys() - {"input_ids"}


@pytest.mark.parametrize(
    ("rows", "column", "message"),
    [
        ([{"q": "a", "r": "b", "n": 1}], None, "Several columns.*`text_column` from: q, r"),
        ([{"messages": [{"content": "a"}]}], None, "No column of data may be the text"),
        ([{"messages": [{"content": "a"}]}], "messages", "holds lists, objects or numbers"),
        (["a", 5], None, "'text' of data holds lists, objects or numbers"),
        ([{"text": 5, "title": "a"}], None, "'text' of data holds int64"),
        (["a"], "txet", "No column 'txet' in data. There are: text"),
        ([{"text": "a", "input_ids": [1]}], None, "already has such a column.*`columns`"),
    ],
)
def test_a_doubtful_column_is_refused(rows, column, message):
    with pytest.raises(UsageError, match=message):
        convert(rows, text_column=column)


def test_missing_text_stays_missing_and_the_export_has_the_original_types():
    types = {"ok": pa.bool_(), "text": pa.string(), "note": pa.string()}
    columns = {"ok": [True, False, True], "text": ["a", None, ""], "note": [None, "x", "y"]}
    pq.write_table(pa.table(columns, pa.schema(types)), "raw.parquet")
    assert convert("raw.parquet", eos="</s>") == [[BOS, A, EOS], [], [BOS, EOS]]
    assert [row["input_ids_missing"] for row in mindrecord.open("out")] == [0, 1, 0]
    mindrecord.export("out", "back.parquet")
    back = pq.read_table("back.parquet")
    del columns["text"]
    assert back.to_pydict() == columns | {"input_ids": [[BOS, A, EOS], None, [BOS, EOS]]}
    assert back.schema.field("ok").type == pa.bool_()


def test_with_kept_types_missing_text_gives_missing_ids(run):
    rows = [{"text": "a b", "meta": {"n": 1}}, {"text": None, "meta": None}]
    source = write_lines("raw.jsonl", rows)
    mindrecord.convert(source, "out", tokenizer="words.json", keep_types=True)
    first, second = mindrecord.open("out")
    assert (first["input_ids"].tolist(), first["meta"]) == ([BOS, A, B], {"n": 1})
    assert second == {"input_ids": None, "meta": None}
    assert inspected(run, "out")["tokens"] == 3
    mindrecord.export("out", "back.parquet")
    assert pq.read_table("back.parquet")["input_ids"].to_pylist() == [[BOS, A, B], None]
    with pytest.raises(UsageError, match="'meta' of data holds"):
        convert(rows, "other", text_column="meta", keep_types=True)


def test_text_that_is_missing_with_its_object():
    assert convert([{"doc": {"body": "a", "n": 1}}, {"doc": None}]) == [[BOS, A], []]
    mindrecord.export("out", "back.parquet")
    assert pq.read_table("back.parquet").to_pylist()[1] == {"input_ids": None, "doc.n": None}


def test_a_schema_describes_the_source_and_may_leave_old_ids_out():
    old = pa.array([[0.5], None], pa.list_(pa.float32()))
    pq.write_table(pa.table({"text": ["a", "b c"], "input_ids": old}), "raw.parquet")
    schema = {"version": 1, "fields": {"text": {"type": "string"}}, "index": ["text"]}
    assert convert("raw.parquet", schema=schema) == [[BOS, A], [BOS, B, C]]
    mindrecord.export("out", "back.parquet")
    assert pq.read_table("back.parquet").schema.types == [pa.list_(pa.int32())]


def test_bytes_are_read_as_utf8_and_a_bad_row_is_named_or_skipped(tmp_path):
    pq.write_table(pa.table({"text": [b"z", b"\xff", b"b"]}), "raw.parquet")
    with pytest.raises(DataError, match=r"raw.parquet, row 1: 'text' is not UTF-8"):
        convert("raw.parquet")
    with pytest.warns(MindRecordWarning) as caught:
        assert convert("raw.parquet", on_error="skip") == [[BOS, UNK], [BOS, B]]
    assert "gave 1 unknown token in" in str(caught[-1].message)
    assert "row 1" in (tmp_path / "out/data.skipped.txt").read_text()


def test_text_that_the_tokenizer_refuses_is_a_bad_row():
    model = {"type": "WordLevel", "vocab": numbered(WORDS), "unk_token": "none"}
    write_tokenizer("words.json", model=model)
    with pytest.raises(DataError, match=r"raw.jsonl, row 2: 'text' cannot be tokenized: .*UNK"):
        convert(["a", "b", "z", "c"])


def test_workers_change_nothing_and_a_long_row_stays_whole(monkeypatch):
    monkeypatch.setattr("mindrecord.converters.tokenizing._CHUNK_CHARACTERS", 50)
    counts = [*range(40), 20_000, 3]
    texts = ["a " * count for count in counts]
    assert convert(texts, workers=3, eos=".") == [[BOS, *[A] * n, STOP] for n in counts]
    convert(texts, "alone", workers=1, eos=".")
    assert snapshot("alone") == snapshot("out")


def test_the_splits_of_an_object():
    splits = {"train": pa.table({"text": ["a b"]}), "test": pa.table({"text": ["c"]})}
    mindrecord.convert(splits, "out", tokenizer="words.json")
    assert (ids_in("out", "train"), ids_in("out", "test")) == ([[BOS, A, B]], [[BOS, C]])


def test_shuffled_rows_keep_their_ids():
    ids = convert([{"n": n, "text": "a " * n} for n in range(20)], shuffle=1)
    order = [row["n"] for row in mindrecord.open("out")]
    assert order != sorted(order) == list(range(20))
    assert ids == [[BOS, *[A] * n] for n in order]


def test_a_dry_run_shows_the_new_column(run, tmp_path):
    write_lines("raw.jsonl", ["a"])
    result = run("convert", "raw.jsonl", "out", "--tokenizer", "words.json", "--dry-run", "--json")
    assert list(json.loads(result.stdout)["datasets"]["data"]["schema"]) == ["input_ids"]
    assert not (tmp_path / "out").exists()


@pytest.fixture
def interrupted(monkeypatch):
    """A conversion that has finished one of two shards. Returns what resumes it."""
    rows, run = [{"text": "a b", "title": "c"}] * 4, Job.run
    write_lines("raw.jsonl", rows)

    def run_one(self, task, progress):
        if task.number:
            raise KeyboardInterrupt
        return run(self, task, progress)

    options = {"tokenizer": "words.json", "shards": 2, "shuffle": 0}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Job, "run", run_one)
        mindrecord.convert("raw.jsonl", "out", **options)
    return lambda **changes: mindrecord.convert(
        "raw.jsonl", "out", resume=True, **options | changes
    )


def test_a_conversion_resumes_only_with_the_same_tokenizer_and_settings(interrupted):
    changes = {"eos": ".", "template": False, "parse_special": True, "text_column": "title"}
    for name, value in changes.items():
        with pytest.raises(DataError, match=f"`{name}` has changed"):
            interrupted(**{name: value})
    with pytest.raises(DataError, match="has changed"):
        interrupted(tokenizer=None)
    write_tokenizer("words.json", normalizer={"type": "Lowercase"})
    with pytest.raises(DataError, match="`tokenizer` has changed"):
        interrupted()
    write_tokenizer("words.json")
    assert interrupted().outcomes["data"].resumed == 2
    assert ids_in("out") == [[BOS, A, B]] * 4


def elsewhere(function, tasks):
    return (pickle.loads(pickle.dumps(function))(task) for task in tasks)


def test_tasks_run_on_pickled_copies_and_report_their_losses(monkeypatch):
    ray = SimpleNamespace(check_shared=lambda *_: None, map_on_ray=elsewhere, run_on_ray=elsewhere)
    monkeypatch.setitem(sys.modules, "mindrecord.converters.ray_tasks", ray)
    (folder := Path("raw")).mkdir()
    write_lines(folder / "1.jsonl", ["z a"])
    write_lines(folder / "2.jsonl", ["z z"])
    with pytest.warns(MindRecordWarning, match="gave 3 unknown tokens"):
        assert convert("raw", shards=2, ray=True) == [[BOS, UNK, A], [BOS, UNK, UNK]]
    with pytest.raises(UsageError, match="ray=True needs files"):
        mindrecord.convert(pa.table({"text": ["a"]}), "other", tokenizer="words.json", ray=True)


def test_inspect_shows_the_tokenizer_and_counts_appended_tokens(run):
    convert(["a b", "c"], eos="</s>")
    summary = inspected(run, "out")
    assert summary["tokens"] == 7
    assert summary["tokenizer"] == {
        "added": 2,
        "field": "input_ids",
        "name": "words.json",
        "digest": DIGEST,
        "vocabulary_size": 7,
        "eos": "</s>",
    }
    with mindrecord.append("out/data.mindrecord") as writer:
        writer.write({"input_ids": np.arange(1000, dtype=np.int32)})
    line = f"1,007 tokens from words.json, vocabulary of 7, digest {DIGEST}, rows end with </s>"
    assert line in run("inspect", "out").stdout


def test_the_digest_is_of_the_vocabulary_alone(run):
    def digest(**parts):
        shutil.rmtree("out", ignore_errors=True)
        convert(["a"], tokenizer=write_tokenizer("other.json", **parts), parse_special=True)
        return inspected(run, "out")["tokenizer"]["digest"]

    swapped = numbered(WORDS) | {"b": C, "c": B}
    assert digest(post_processor=None, normalizer={"type": "Lowercase"}) == DIGEST
    assert digest(model={"type": "WordLevel", "vocab": swapped, "unk_token": "<unk>"}) != DIGEST


def test_appended_rows_are_tokenized_as_the_others_were():
    assert convert(["a", ""], eos="</s>") == [[BOS, A, EOS], [BOS, EOS]]
    for options, words in [
        ({}, 'end otherwise. Give eos="</s>"'),
        ({"eos": "</s>", "template": False}, "made with the tokenizer's template"),
        ({"tokenizer": None}, "holds tokens of words.json"),
    ]:
        with pytest.raises(UsageError, match=words):
            convert(["b"], append=True, **options)
    assert convert(["b"], eos="</s>", append=True)[2:] == [[BOS, B, EOS]]
    (finding,) = mindrecord.audit("out").findings
    assert (finding.kind, finding.rows) == ("empty", (("data", 1),))

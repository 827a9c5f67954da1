"""Folders of tables: their detection, their account, and labels that lie in their names."""

import pytest

import mindrecord
from mindrecord.errors import DataError, MindRecordWarning, UsageError
from mindrecord.sources.tables.formats import FORMATS, open_csv, open_jsonl, open_text
from tests.sources.accounting import check_account
from tests.sources.contract import check_source
from tests.sources.tables.support import numbered_table, splits_of, table_of, write_files

IMDB = {
    "imdb/train/pos/0_9.txt": "fine",
    "imdb/train/neg/0_1.txt": "dull",
    "imdb/train/unsup/0_0.txt": "long",
    "imdb/test/pos/0_7.txt": "good",
}


def formats_of(folder):
    return [format.name for format in FORMATS if format.detect(folder)]


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "json", "parquet", "arrow", "txt", "tfrecord"])
@pytest.mark.parametrize("name", ["data/train", "rows"])
def test_the_account(tmp_path, suffix, name):
    sample = write_files(tmp_path / "raw", {f"{name}.{suffix}": numbered_table(f".{suffix}", 1, 2)})
    check_account(sample, tmp_path)


@pytest.mark.parametrize(
    ("names", "formats"),
    [
        (["a.csv", "x.png", "y.png", "z.R", "raw.zip", "model.bin", "notes.txt"], ["csv"]),
        (["train.csv", "train.zip", "test.csv", "test.zip"], ["csv"]),
        (["train.json", "test.json", "classes.txt"], ["jsonl"]),
        (["train.txt", "config.json"], ["text"]),
        (["a.txt", "b.json"], ["jsonl", "text"]),
        (["a.csv", "a.parquet", "x.png"], ["csv", "parquet"]),
        (["train.json", "test.json", "sample_submission.csv"], ["csv", "jsonl"]),
        (["labels.csv", *(f"clips/{n}.mp4" for n in range(21))], []),
        (["labels.csv", "clips/ant.mp4", "clips/bee.mp4"], []),
        (["1.txt", "1.mp4", "2.txt", "2.mp4"], []),
        (["x.bin"], []),
    ],
    ids=str,
)
def test_tables_are_the_data_unless_they_describe_other_files(tmp_path, names, formats):
    write_files(tmp_path, dict.fromkeys(names, "file,n\nclips/ant.mp4,1\nbee.mp4,2\n"))
    assert formats_of(tmp_path) == formats


def test_a_large_table_is_no_list_of_labels(tmp_path):
    write_files(tmp_path, {f"{n}.svg": "" for n in range(21)} | {"a.csv": "n\n" * 2**20})
    assert formats_of(tmp_path) == ["csv"]


@pytest.mark.parametrize(
    ("names", "kind", "classes"),
    [
        (["negative.txt", "positive.txt"], "file", ["negative", "positive"]),
        (["train_neg.csv.gz", "train_pos.csv.gz"], "file", ["neg", "pos"]),
        (["neg_1.jsonl", "pos_1.jsonl"], "file", ["neg", "pos"]),
        (["x/class_0.parquet", "x/class_1.parquet"], "file", ["class_0", "class_1"]),
        (["1_star.json", "5_stars.json"], "file", ["1_star", "5_stars"]),
        (["x/Neg/a/1.txt", "x/Pos/b/1.txt"], "folder", ["Neg", "Pos"]),
        (["0.txt", "1.txt"], "file", ["0", "1"]),
        (["0/1.arrow", "1/1.arrow"], "folder", ["0", "1"]),
    ],
)
def test_names_are_reported_or_become_labels(tmp_path, names, kind, classes):
    raw = write_files(tmp_path / "raw", {n: numbered_table(n, at) for at, n in enumerate(names)})
    with pytest.warns(MindRecordWarning, match=f'{names[0]}, {names[1]}.*label_from="{kind}"'):
        (rows,) = splits_of(raw).values()
    assert all("label" not in row for row in rows)
    mindrecord.convert(raw, tmp_path / "out", label_from=kind)
    data = mindrecord.open(tmp_path / "out")
    assert (data.classes, data.schema["label"]) == (classes, {"type": "int32"})
    assert table_of(tmp_path / "out")["label"].to_pylist() == [0, 1]


@pytest.mark.parametrize("keep_types", [False, True])
@pytest.mark.parametrize(("suffix", "empty"), [("json", "[]"), ("json", "[\n]\n"), ("jsonl", "")])
def test_an_empty_split_gets_the_columns_of_the_others(tmp_path, suffix, empty, keep_types):
    files = {f"train.{suffix}": numbered_table(f".{suffix}", 1, 2), f"test.{suffix}": empty}
    raw, out = write_files(tmp_path / "raw", files), tmp_path / "out"
    with pytest.warns(MindRecordWarning, match=r"test\.mindrecord has no rows"):
        mindrecord.convert(raw, out, keep_types=keep_types)
    train, test = mindrecord.open(out, "train"), mindrecord.open(out, "test")
    assert (list(train), list(test)) == ([{"n": 1}, {"n": 2}], [])
    assert test.schema == train.schema
    with pytest.raises(DataError, match="is empty"):
        mindrecord.convert(raw / f"test.{suffix}", tmp_path / "alone")


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({}, ["a", "b", "lang"]),
        ({"label_from": "file"}, ["a", "b", "lang", "label"]),
        ({"columns": ["b"]}, ["b"]),
    ],
)
def test_an_empty_split_whose_path_gives_columns(tmp_path, options, names):
    files = {"train/lang=en/pos.jsonl": '{"a": 1, "b": 2}\n', "test/lang=en/neg.jsonl": ""}
    splits = open_jsonl(write_files(tmp_path, files), **options)
    assert list(splits["test"].schema) == names
    assert splits["test"].schema == splits["train"].schema


@pytest.mark.parametrize("names", [["0.csv", "1.csv"], ["part1/0.txt", "part2/0.txt"]])
def test_numbered_parts_are_joined_without_a_warning(tmp_path, names):
    write_files(tmp_path, {name: numbered_table(name, at) for at, name in enumerate(names)})
    assert [int(*row.values()) for row in splits_of(tmp_path)["data"]] == [0, 1]


def test_all_splits_share_the_classes(tmp_path):
    write_files(tmp_path, IMDB | {"imdb/train/urls_pos.txt": "a link"})
    with pytest.warns(MindRecordWarning, match="no folder name gives their class.*urls_pos"):
        splits = open_text(tmp_path, label_from="folder")
    assert check_source(splits["test"]) == [{"text": "good", "label": 1}]
    assert [row["label"] for row in check_source(splits["train"])] == [0, 1, 2]
    assert splits["test"].metadata.classes == {"label": ["neg", "pos", "unsup"]}


def test_classes_may_hold_the_splits_and_be_named_like_versions(tmp_path):
    write_files(tmp_path, {"new/train.csv": "a,b\n1,2\n", "old/train.csv": "a,b\n3,4\n"})
    with pytest.raises(DataError, match=r'each have a split.*label_from="folder"'):
        open_csv(tmp_path)
    rows = splits_of(tmp_path, label_from="folder", columns=["b"])
    assert rows == {"train": [{"b": 2, "label": 0}, {"b": 4, "label": 1}]}


def test_a_folder_that_holds_a_value_gives_json_a_column_too(tmp_path):
    write_files(tmp_path, {"k=x/0.jsonl": '{"a": 1}\n', "k=y/0.jsonl": '{"a": 2}\n'})
    assert splits_of(tmp_path) == {"data": [{"a": 1, "k": "x"}, {"a": 2, "k": "y"}]}


def test_names_that_give_no_label_are_refused(tmp_path):
    write_files(tmp_path, {"neg.csv": "label\n1\n", "pos.csv": "label\n2\n"})
    with pytest.raises(DataError, match="has a column 'label' of its own"):
        splits_of(tmp_path, label_from="file")
    with pytest.raises(DataError, match="needs a folder for each class"):
        splits_of(tmp_path, label_from="folder")
    with pytest.raises(UsageError, match="needs a folder"):
        splits_of(tmp_path / "pos.csv", label_from="file")


@pytest.mark.parametrize(
    ("names", "splits"),
    [
        ("train_test_split/train train_test_split/test", {"train": [0], "test": [1]}),
        ("training/train training/val test/test", {"train": [0], "val": [1], "test": [2]}),
        ("eval_suite_train eval_suite_test", {"train": [0], "test": [1]}),
        ("training/train testing/test", {"training": [0], "testing": [1]}),
    ],
)
def test_a_word_that_files_share_does_not_join_their_splits(tmp_path, names, splits):
    write_files(tmp_path, {f"{name}.csv": f"n\n{n}\n" for n, name in enumerate(names.split())})
    assert {s: [row["n"] for row in rows] for s, rows in splits_of(tmp_path).items()} == splits


def test_documents_that_have_split_words_in_their_titles_stay_together(tmp_path):
    write_files(tmp_path, {f"train/{name}.txt": name for name in ("dev_log", "news", "test_drive")})
    with pytest.warns(MindRecordWarning, match="train joins"):
        assert list(splits_of(tmp_path)) == ["train"]

"""Folders of arrays: what the files are to each other, and whether they are the data."""

import shutil

import numpy as np
import pytest

import mindrecord
from mindrecord import DataError, MindRecordWarning, UsageError
from mindrecord.sources.formats import detected
from mindrecord.sources.opening import open_raw
from tests.sources.accounting import check_account
from tests.sources.arrays.support import save, stored
from tests.sources.contract import check_source
from tests.sources.images.samples import tree
from tests.sources.tables.support import types

X, Y = [[0.5, 1.5], [2.5, 3.5], [4.5, 5.5]], [7, 8, 9]
SPLITS = {"train": {"x": X[:2], "y": Y[:2]}, "test": {"x": X[2:], "y": Y[2:]}}


@pytest.fixture
def raw(tmp_path):
    return tmp_path / "raw"


def by_split(pattern):
    return {
        pattern.format(split=split, column=column): values
        for split, table in SPLITS.items()
        for column, values in table.items()
    }


@pytest.mark.parametrize(
    "files",
    [
        by_split("{column}_{split}.npy"),
        by_split("{column}{split}.npy"),
        by_split("{split}{column}.npy"),
        by_split("{split}/{column}.npy"),
        by_split("{column}/{split}.npy"),
        by_split("training/{split}/{column}_{split}.npy"),
        by_split("{split}/{column}-00000-of-00001.npy"),
        {name: {"arr_0": values} for name, values in by_split("{split}-{column}.npz").items()},
        {f"{split}.npz": table for split, table in SPLITS.items()},
        {"all.npz": by_split("{column}_{split}")},
    ],
    ids=lambda files: next(iter(files)),
)
def test_names_give_splits_and_columns(raw, files):
    assert stored(save(raw, files)) == SPLITS


@pytest.mark.parametrize(
    ("pattern", "options"),
    [
        ("{column}_part{n}.npy", {}),
        ("shard-{n}/{column}.npy", {}),
        ("{column}/chunk_{n}.npy", {}),
        ("{column}{n}.npy", {"each_file": "shard"}),
        ("day{n}/{column}.npy", {"each_file": "shard"}),
    ],
)
def test_shards_follow_each_other_by_number(raw, pattern, options):
    for n, rows in (9, slice(2)), (10, slice(2, 3)):
        save(raw, {pattern.format(column=c, n=n): v[rows] for c, v in [("x", X), ("y", Y)]})
    assert stored(raw, **options) == {"data": {"x": X, "y": Y}}


def test_shards_of_one_array_and_of_npz_files(raw):
    save(raw, {"train/part-0.npy": X[:1], "train/part-1.npy": X[1:2], "test.npy": X[2:]})
    assert stored(raw) == {"train": {"data": X[:2]}, "test": {"data": X[2:]}}
    packed = save(raw / "packed", {f"batch_{n}.npz": t for n, t in enumerate(SPLITS.values())})
    with open_raw(packed, None, {}) as opened:
        assert [row["y"] for row in check_source(opened.splits["data"])] == Y


def test_structured_arrays_of_one_type_are_shards(raw):
    save(raw, {f"{year}.npy": np.array([(year, 0.5)], "i4,f4") for year in (2023, 2024)})
    assert stored(raw) == {"data": {"f0": [2023, 2024], "f1": [0.5, 0.5]}}


def test_shards_that_are_absent_or_unlike(raw):
    save(raw, {"x_part0.npy": X, "x_part1.npy": X[::-1], "x_part3.npy": X[:1]})
    with pytest.warns(MindRecordWarning, match="No file has the number 2"):
        assert stored(raw)["data"] == {"x": X + X[::-1] + X[:1]}
    with pytest.raises(DataError, match="their shards do not pair up"):
        stored(save(raw, {"y_part0.npy": Y}))
    with pytest.raises(DataError, match=r"x_part0.npy and .*x_part2.npy differ in type"):
        stored(save(raw, {"x_part2.npy": Y}), exclude=["y_*"])


@pytest.mark.parametrize("names", [("cat", "dog"), ("0", "1"), ("a/x", "b/x")])
def test_a_folder_with_several_readings_names_the_flag(raw, run, names):
    save(raw, {f"{name}.npy": values for name, values in zip(names, (X, X[::-1]), strict=True)})
    with pytest.raises(DataError, match=r'each_file="column" .*"shard" .*each_file="row"'):
        stored(raw)
    counts = [run("count", raw, "--each-file", each).stdout for each in ("column", "shard", "row")]
    assert counts == ["3\n", "6\n", "2\n"]


def test_a_file_for_each_class(raw):
    save(raw, {"cat.npy": X[:2], "dog.npy": X[2:]})
    with pytest.warns(MindRecordWarning, match='joins cat.npy, dog.npy.* label_from="file"'):
        assert stored(raw, each_file="shard") == {"data": {"data": X}}
    found = stored(raw, each_file="shard", label_from="file")
    assert found == {"data": {"data": X, "label": [0, 0, 1]}}
    assert mindrecord.open(raw.parent / "out").classes == ["cat", "dog"]
    with pytest.raises(UsageError, match="`label_from` needs a folder of shards or of rows"):
        stored(raw, each_file="column", label_from="file")


def test_a_file_for_each_row_in_class_folders(raw):
    clips = {"no/1.npy": X, "no/2.npy": np.asfortranarray(X[:2]), "yes/1.npy": X[2:]}
    clips["yes/2.npy"] = np.zeros((0, 2))
    assert stored(save(raw, clips), each_file="row", label_from="folder")["data"] == {
        "data": [X, X[:2], X[2:], []],
        "file_name": list(clips),
        "label": [0, 0, 1, 1],
    }
    assert types(mindrecord.open(raw.parent / "out"))["data"] == "float64[-1, 2]"


@pytest.mark.parametrize("pattern", ["{column}/{name}.npy", "{name}/{column}.npy", "{name}.npz"])
def test_files_that_pair_up_are_one_row(raw, pattern):
    for name, x, y in zip("abc", X, Y, strict=True):
        pair = {pattern.format(name=name, column=c): value for c, value in [("x", x), ("y", y)]}
        save(raw, pair if len(pair) == 2 else {f"{name}.npz": {"x": x, "y": y}})
    assert stored(raw, each_file="row", columns=["x", "y"]) == {"data": {"x": X, "y": Y}}


def test_a_shard_beside_its_compressed_copy_is_refused(raw):
    with pytest.raises(DataError, match=r"may hold the same rows.* exclude=\[.part-0.npz"):
        stored(save(raw, {"part-0.npy": X, "part-0.npz": {"arr_0": X}}))


def test_two_files_for_one_column_are_refused(raw):
    with pytest.raises(DataError, match="would be the same column"):
        stored(save(raw, {"x_train.npy": X, "train_x.npy": X}), each_file="column")


def test_the_account(raw, tmp_path):
    save(raw, by_split("{column}_{split}.npy"))
    check_account(raw, tmp_path)
    with pytest.warns(MindRecordWarning, match="give no split: mean.npy"):
        options = {"split": "test", "columns": ["y"], "dry_run": True}
        account = mindrecord.convert(save(raw, {"mean.npy": 1.0}), tmp_path, **options).account
    assert account.used == 1
    assert {group.reason.text: group.examples for group in account.left_out} == {
        "as their names give no split": ["mean.npy"],
        "as their split was not asked for": ["x_train.npy", "y_train.npy"],
        "as their column was not asked for": ["x_test.npy"],
    }


def test_the_fingerprint_covers_every_column_but_not_the_place(raw, tmp_path):
    def fingerprint(folder):
        with open_raw(folder, None, {}) as opened:
            return opened.splits["data"].fingerprint()

    before = fingerprint(save(raw, {"x.npy": X, "y.npy": Y}))
    assert fingerprint(shutil.copytree(raw, tmp_path / "moved")) == before
    assert fingerprint(save(raw, {"y.npy": Y[::-1]})) != before


@pytest.mark.parametrize(
    ("files", "format"),
    [
        (["cat/1.png", "dog/2.png"], "imagefolder"),
        (["cat/1.png"], "imagefolder"),
        (["1.png", "2.png"], "imagefolder"),
        ([{"train.csv": "a,b\n1,2\n"}], "csv"),
        ([{"notes.txt": "Some words.\n"}], "text"),
    ],
)
def test_arrays_beside_another_format_are_strays(raw, files, format):
    save(tree(raw, *files), {"x.npy": np.zeros(9999), "y.npy": np.arange(9999)})
    assert [each.name for each in detected(raw)] == [format]
    with pytest.warns(MindRecordWarning, match="the format numpy does not read them"):
        assert mindrecord.convert(raw, raw / "out", format="numpy", dry_run=True) == {"data": 9999}


def test_one_array_beside_a_dataset_or_archives_is_a_stray(raw, tmp_path):
    mindrecord.convert(save(raw, {"mean.npy": Y}), out := tmp_path / "out")
    with pytest.raises(DataError, match="is MindRecord already"):
        stored(save(out, {"mean.npy": Y}))
    with pytest.raises(DataError, match="has archives in it"):
        stored(tree(raw, {"a.zip": "x" * 999, "b.zip": "x" * 999}))


def test_rows_that_vary_in_two_axes_keep_their_shapes_with_their_types(raw):
    masks = [np.ones((2, 3), np.uint8), np.zeros((1, 2), np.uint8)]
    save(raw, {f"{n}.npy": mask for n, mask in enumerate(masks)})
    found = stored(raw, each_file="row", keep_types=True)["data"]
    assert found["data"] == [mask.tolist() for mask in masks]
    assert types(mindrecord.open(raw.parent / "out"))["data"] == "uint8[-1, -1]"

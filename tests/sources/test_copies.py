"""Folders of images that repeat another."""

import re
import shutil

import pytest

import mindrecord
from mindrecord.errors import DataError, MindRecordWarning
from tests.sources.images.samples import annotation, picture, tree

FILES = ["cat/1.png", "cat/2.png", "dog/3.png", "dog/4.png"]


def file_names(raw, **options):
    mindrecord.convert(raw, raw.parent / "out", **options)
    return [row["file_name"] for row in mindrecord.open(raw.parent / "out")]


def advised_exclusion(raw, fault):
    with pytest.raises(DataError, match=fault) as refusal:
        file_names(raw)
    return re.findall(r"exclude=\[.(.*?).\]", str(refusal.value))


@pytest.mark.parametrize("copy", ["cat - Copy", "cat (1)", "cat_old", "cat/cat", "cat/backup"])
def test_a_copy_of_a_class_is_refused(tmp_path, copy):
    raw = tree(tmp_path / "raw", *FILES)
    shutil.move(shutil.copytree(raw / "cat", tmp_path / "copy"), raw / copy)
    assert file_names(raw, exclude=advised_exclusion(raw, "copies of one file")) == FILES


def test_the_advice_spares_other_splits(tmp_path):
    raw = tree(tmp_path / "raw", "test/cat_old/1.png", "test/cat/2.png")
    tree(raw / "train", *FILES)
    shutil.copytree(raw / "train/cat", raw / "train/cat_old")
    assert advised_exclusion(raw, "copies of one file") == ["train/cat_old"]


def test_the_advice_spares_a_wrapper_of_the_same_name(tmp_path):
    raw = tmp_path / "raw"
    tree(raw / "pets", *FILES)
    tree(raw / "pets/pets", *FILES)
    assert file_names(raw, exclude=advised_exclusion(raw, "repeats the folders")) == FILES


def test_classes_may_be_named_like_versions(tmp_path):
    files = ["car_v1/1.png", "car_v1/2.png", "car_v2/1.png", "car_v2/2.png"]
    assert file_names(tree(tmp_path / "raw", *files)) == files


def test_a_shared_placeholder_is_no_copy(tmp_path):
    files = ["car_v1/1.png", "car_v1/2.png", "car_v2/1.png", "car_v2/2.png"]
    raw = tree(tmp_path / "raw", dict.fromkeys(files, picture("blank")))
    with pytest.warns(MindRecordWarning, match="car_v2/1.png have the same bytes"):
        assert file_names(raw) == files


@pytest.mark.parametrize(("one", "other"), [("v1/", "v2/"), ("", "backup/")])
def test_two_versions_of_pairs_are_refused(tmp_path, one, other):
    files = [f"{top}{side}/1.png" for top in (one, other) for side in ("images", "masks")]
    raw = tree(tmp_path / "raw", *files)
    assert file_names(raw, exclude=advised_exclusion(raw, "two versions")) == files[:1]


def test_videos_may_be_named_like_versions(tmp_path):
    files = [f"{side}/v{n}/1.png" for side in ("images", "masks") for n in (1, 2)]
    assert file_names(tree(tmp_path / "raw", *files)) == files[:2]


def test_the_advice_spares_the_other_table(tmp_path):
    raw = tree(tmp_path / "raw", {"old/a/old/rows.csv": "n\n1\n", "a/old/rows.csv": "n\n1\n"})
    exclude = advised_exclusion(raw, "rows.csv")
    assert mindrecord.convert(raw, tmp_path / "out", exclude=exclude) == {"data": 1}


def test_a_copy_inside_pairs_is_refused(tmp_path):
    raw, files = tmp_path / "raw", ["images/1.png", "images/2.png", "masks/1.png", "masks/2.png"]
    tree(raw, *files), tree(raw / "roads", *files)
    assert file_names(raw, exclude=advised_exclusion(raw, "copies of one file")) == files[:2]


def test_a_copy_inside_annotated_images_is_refused(tmp_path):
    raw, notes = tmp_path / "raw", dict.fromkeys(["1.xml", "2.xml"], annotation(("a", 1, 1, 2, 2)))
    tree(raw, "1.png", "2.png", notes), tree(raw / "signs", "1.png", "2.png", notes)
    exclude = advised_exclusion(raw, "copies of one file")
    assert file_names(raw, exclude=exclude) == ["1.png", "2.png"]

"""The splits that names speak of, in each family of formats."""

import pytest

import mindrecord
from tests.helpers import write
from tests.sources.images.samples import tree

NAMES = ["Training", "seg_val2017", "test-dev", "trainset", "contest", "devices"]


@pytest.mark.parametrize(
    ("suffix", "splits"),
    [
        (".csv", ["training", "val", "test", "train", "data", "data"]),
        (".tfrecord", ["training", "val", "test-dev", "data", "data", "data"]),
    ],
)
def test_the_name_of_a_file(tmp_path, suffix, splits):
    rows = write(tmp_path / "rows", [{"n": 1}], {"n": {"type": "int64"}})
    mindrecord.export(rows, tmp_path / "rows.tfrecord")
    (tmp_path / "rows.csv").write_text("n\n1\n")
    content, found = (tmp_path / f"rows{suffix}").read_bytes(), []
    for name in NAMES:
        source = tree(tmp_path / name, {name + suffix: content})
        found += mindrecord.convert(source, tmp_path / "out", dry_run=True)
    assert found == splits


def test_the_name_of_a_list_of_images(tmp_path):
    lists = {"trainLabels.txt": "1.png a", "Validation.txt": "2.png a", "testid.txt": "3.png a"}
    source = tree(tmp_path / "raw", "jpg/1.png", "jpg/2.png", "jpg/3.png", lists)
    assert mindrecord.convert(source, tmp_path / "out") == {"test": 1, "train": 1, "val": 1}

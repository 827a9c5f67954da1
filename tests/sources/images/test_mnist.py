import gzip
import shutil
import struct

import numpy as np
import pytest

from mindrecord.errors import DataError, MindRecordWarning
from mindrecord.sources.formats import find_format
from mindrecord.sources.images.mnist import open_mnist
from tests.sources.contract import check_source, rows_of
from tests.sources.images.samples import idx, mnist_files, noise, tree

IMAGES, LABELS = "train-images-idx3-ubyte", "train-labels-idx1-ubyte"
GOOD = mnist_files()


def check(path, read=rows_of):
    assert find_format(path).name == "mnist"
    splits = open_mnist(path)
    assert list(splits) == ["train", "test"]
    for source, count in zip(splits.values(), (5, 3), strict=True):
        rows = read(source)
        assert [row["label"] for row in rows] == list(range(count))
        expected = noise(count, 28, 28, seed=count)[..., np.newaxis]
        np.testing.assert_array_equal([row["image"] for row in rows], expected)


def test_contract(tmp_path):
    check(tree(tmp_path, GOOD), check_source)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    "pattern",
    [
        "{}-{}-idx{}-ubyte.gz",
        "{}-{}.idx{}-ubyte",
        "{}_{}_IDX{}_UBYTE",
        "FashionMNIST/raw/{}-{}-idx{}-ubyte",
        "emnist-digits-{}-{}-idx{}-ubyte.gz",
        "{0}-{1}-idx{2}-ubyte/{0}-{1}.idx{2}-ubyte",
    ],
)
def test_any_spelling_packed_or_not(tmp_path, pattern, pack):
    check(tree(tmp_path, mnist_files(pattern=pattern, pack=pack)))


def test_plain_files_beside_their_packed_twins(tmp_path):
    check(tree(tmp_path, GOOD, {f"{name}.gz": b"unread" for name in GOOD}))


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_archives(tmp_path, kind):
    raw = tree(tmp_path / "raw", mnist_files(pattern="x/{}-{}-idx{}-ubyte.gz", pack=gzip.compress))
    check(tmp_path / shutil.make_archive(tmp_path / "digits", kind, raw))


def test_several_families_are_named_and_a_file_chooses_one(tmp_path):
    tree(tmp_path, mnist_files(pattern="a-{}-{}-idx{}-ubyte"))
    tree(tmp_path, mnist_files(2, 1, pattern="b-{}-{}-idx{}-ubyte"))
    with pytest.raises(DataError, match=r"(?s)several datasets.*/a-t.*/b-t"):
        open_mnist(tmp_path)
    check(tmp_path / f"a-{IMAGES}")


def test_other_sizes_and_wide_labels(tmp_path):
    labels = struct.pack(">2x2B2I4i", 0x0C, 2, 2, 2, 300, 9, 7, 9)
    source = open_mnist(tree(tmp_path, {IMAGES: idx(noise(2, 4, 5)), LABELS: labels}))["train"]
    assert source.metadata.pixels == {"image": (4, 5, 1)}
    assert source.take([0, 1])["label"].tolist() == [300, 7]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (IMAGES, GOOD[IMAGES][:-1], "cut short"),
        (IMAGES, GOOD[IMAGES][:-784], "cut short"),
        (IMAGES, gzip.compress(GOOD[IMAGES][:-784]), "cut short"),
        (IMAGES, GOOD[IMAGES] + bytes(784), "too long"),
        (IMAGES, gzip.compress(GOOD[IMAGES])[:-20], "damaged"),
        (IMAGES, gzip.compress(GOOD[IMAGES])[:-8] + bytes(8), "damaged"),
        (IMAGES, gzip.compress(struct.pack(">4I", 2051, 2**32 - 1, 28, 28)), "more than"),
        (IMAGES, b"", "empty"),
        (IMAGES, b"<html>", "not an IDX file"),
        (IMAGES, GOOD[LABELS], "not images"),
        (LABELS, GOOD[LABELS][:-1], "cut short"),
        (LABELS, idx(range(4)), "5 images, but .* 4 labels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damage_names_the_file(tmp_path, name, content, message):
    with pytest.raises(DataError, match=message) as caught:
        open_mnist(tree(tmp_path, GOOD, {name: content}))
    assert name in str(caught.value)


def test_images_without_labels(tmp_path):
    with pytest.raises(DataError, match="no file of labels"):
        open_mnist(tree(tmp_path, {IMAGES: GOOD[IMAGES]}))


def test_a_sample_with_stale_headers_is_read_with_a_warning(corpus):
    with pytest.warns(MindRecordWarning, match="header promises"):
        splits = open_mnist(corpus / "sources/mnist-gz")
    assert len(splits["train"]) == 20
    assert [row["label"] for row in rows_of(splits["test"])] == [1, 0, 2, 0, 0, 3, 0, 0, 0, 4]

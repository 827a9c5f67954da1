import gzip
import pickle

import numpy as np
import pytest

import mindrecord
from mindrecord.converters.image_tools import Cifar10ToMR, Cifar100ToMR, ImageNetToMR, MnistToMR
from mindrecord.errors import (
    DataError,
    MindRecordWarning,
    MRMDefineIndexError,
    ParamValueError,
    PathNotExistsError,
)
from tests.sources.images.samples import idx, mnist_files, noise, picture, pixels_of, planes, tree

IMAGES = noise(5, 32, 32, 3)


def cifar(root, batches, keys):
    """Each label is its image's number, plus ten for each key before it."""
    for name, rows in batches.items():
        labels = {key: [row + 10 * n for row in rows] for n, key in enumerate(keys)}
        tree(root, {name: pickle.dumps({"data": planes(IMAGES[rows]), **labels})})
    return root


def test_mnist_is_exact_and_sharded(tmp_path):
    raw = tree(tmp_path / "raw", mnist_files(pattern="{}-{}-idx{}-ubyte.gz", pack=gzip.compress))
    assert MnistToMR(raw, tmp_path / "m", 2).transform() is None
    for split, count in ("train", 5), ("test", 3):
        rows = list(mindrecord.open(tmp_path / f"m_{split}.mindrecord1"))
        assert [row["label"] for row in rows] == list(range(count))
        images = [pixels_of(row["data"]) for row in rows]
        np.testing.assert_array_equal(images, noise(count, 28, 28, seed=count))


def test_mnist_with_too_few_labels_writes_nothing(tmp_path):
    raw = tree(tmp_path / "raw", mnist_files(), {"t10k-labels-idx1-ubyte": idx([1])})
    with pytest.raises(DataError, match="3 images"):
        MnistToMR(raw, tmp_path / "m").transform()
    assert list(tmp_path.iterdir()) == [raw]


def test_cifar10_is_exact_and_sorted(tmp_path):
    batches = {"data_batch_2": [2], "data_batch_1": [0, 1], "test_batch": [3, 4]}
    Cifar10ToMR(cifar(tmp_path / "raw", batches, ["labels"]), tmp_path / "c").transform()
    rows = [*mindrecord.open(tmp_path / "c"), *mindrecord.open(tmp_path / "c_test")]
    assert [(row["id"], row["label"]) for row in rows] == [(0, 0), (1, 1), (2, 2), (0, 3), (1, 4)]
    np.testing.assert_array_equal([pixels_of(row["data"]) for row in rows], IMAGES)


def test_cifar100_indexes_the_fields_given(tmp_path):
    raw = cifar(tmp_path / "raw", {"train": [0, 1], "test": [2]}, ["fine_labels", "coarse_labels"])
    tool = Cifar100ToMR(raw, tmp_path / "c")
    with pytest.raises(MRMDefineIndexError):
        tool.transform(["data"])
    tool.transform(["coarse_label"])
    (row,) = mindrecord.open(tmp_path / "c_test")
    assert (row["fine_label"], row["coarse_label"]) == (2, 12)
    assert mindrecord.MindPage(tmp_path / "c").candidate_fields == ["coarse_label"]


def test_imagenet_takes_every_image_and_every_folder_of_a_label(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["b/1.JPEG", "b/2.png", "a/1.JPG", "c/1.jpeg"]
    tree(tmp_path / "raw", *names), tree(tmp_path, {"map": "b 0\na 1\nc 1"})
    ImageNetToMR("map", "raw", "out", 2).transform()
    assert list(mindrecord.open("out0")) == [
        {"label": label, "image": picture(name), "file_name": f"raw/{name}"}
        for name, label in zip(names, [0, 0, 1, 1], strict=True)
    ]
    assert [len(mindrecord.open([shard])) for shard in ("out0", "out1")] == [2, 2]
    with pytest.raises(RuntimeError, match="exists"):
        ImageNetToMR("map", "raw", "out", 2).transform()


def test_imagenet_reports_what_it_leaves_out(tmp_path):
    raw = tree(tmp_path / "raw", {"a/0.jpg": "", "a/list.txt": "x"}, "a/1.jpg", "extra/1.jpg")
    tree(tmp_path, {"map": "a 0\ngone 1\n"})
    with pytest.warns(MindRecordWarning) as caught:
        ImageNetToMR(tmp_path / "map", raw, tmp_path / "out").transform()
    reported = [str(warning.message).rpartition(": ")[2] for warning in caught]
    assert reported == ["gone.", "extra.", f"{raw}/a/list.txt.", "a/0.jpg."]
    assert [row["image"] for row in mindrecord.open(tmp_path / "out")] == [picture("a/1.jpg")]


def test_refusals_have_mindspores_classes(tmp_path):
    tree(tmp_path, {"map": "a 0\n"})
    for error, call in (
        (ValueError, lambda: MnistToMR(tmp_path, "out", "2")),
        (ParamValueError, lambda: MnistToMR(tmp_path, "out", 0)),
        (ParamValueError, lambda: MnistToMR(None, "out")),
        (ParamValueError, lambda: MnistToMR(tmp_path, "o?t")),
        (FileNotFoundError, lambda: Cifar10ToMR(tmp_path / "absent", "out")),
        (PathNotExistsError, lambda: Cifar10ToMR(tmp_path, "out")),
        (OSError, ImageNetToMR(tmp_path / "absent", tmp_path, "out").transform),
        (PathNotExistsError, ImageNetToMR(tmp_path / "map", tmp_path, "out").transform),
    ):
        with pytest.raises(error):
            call()

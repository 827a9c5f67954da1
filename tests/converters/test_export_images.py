import numpy as np
import pytest

import mindrecord
from mindrecord.converters.export_images import write_image_folder
from mindrecord.converters.writing import write_datasets
from mindrecord.errors import DataError, MindRecordWarning, UsageError
from mindrecord.format.metadata import Metadata
from mindrecord.sources.images.image_files import LABEL, ImageFiles, Paths
from mindrecord.sources.images.imagefolder.formats import open_image_folder
from mindrecord.sources.images.mnist import open_mnist
from mindrecord.storage.opening import open_shards
from tests.helpers import write
from tests.sources.contract import rows_of
from tests.sources.images.samples import mnist_files, noise, picture, pixels_of, tree

IMAGE = {"image": {"type": "bytes"}}
AWKWARD = [
    *("..", ".", "../../up.png", "/tmp/root.png", "C:\\up.png", "a/b", "a_b", "A_B", "nul\0.png"),
    *(".hidden.png", "Thumbs.db", "CON.png", "trailing.", "é" * 300 + ".png", "é" * 301 + ".png"),
    *("same.png", "SAME.png", "x/same.png", "same~18.png", "y/same.png", "line\nbreak", " "),
    *("train", "test", "images", "mindrecord-classes.json"),
]


def exported(dataset, dest):
    write_image_folder(open_shards(dataset), dest)
    return open_image_folder(dest)["data"]


def test_a_converted_folder_comes_back_as_it_was(tmp_path):
    raw = tree(tmp_path / "raw", "cat/1.jpg", "cat/2.PNG", "dog/1.jpg", "empty/")
    mindrecord.convert(raw, tmp_path / "set")
    done = []
    write_image_folder(open_shards(tmp_path / "set"), tmp_path / "out", done.append)
    before, after = (open_image_folder(folder)["data"] for folder in (raw, tmp_path / "out"))
    assert (rows_of(after), after.metadata, sum(done)) == (rows_of(before), before.metadata, 3)


@pytest.mark.parametrize("classes", [AWKWARD, ["images"], ["train", "test"], ["b", "", "a", "a"]])
def test_any_names_stay_inside_and_apart(tmp_path, classes):
    files = [f"{number}.png" for number in range(2 * len(AWKWARD))]
    # The first half has a row in each class. The second half shares one.
    labels = np.arange(len(files), dtype=np.int32) % len(classes)
    labels[len(AWKWARD) :] = 0
    source = ImageFiles(
        tree(tmp_path / "raw", *files),
        {"image": Paths(files)},
        {LABEL: labels},
        Metadata(classes={"label": classes}),
        file_names=Paths(name.replace("\0", "\1") for name in AWKWARD * 2),
    )
    write_datasets(tmp_path / "set", {"data.mindrecord": source})
    (tmp_path / "a/b").mkdir(parents=True)
    again = exported(tmp_path / "set", tmp_path / "a/b/out")
    assert again.metadata.classes == {"label": classes}
    pairs = [sorted((r["image"], r["label"]) for r in rows_of(each)) for each in (source, again)]
    assert pairs[0] == pairs[1]
    made = [path for path in (tmp_path / "a").rglob("*") if path.is_file()]
    assert len(made) == len(files) + 1
    assert all(path.is_relative_to(tmp_path / "a/b/out") for path in made)


@pytest.mark.parametrize(
    ("kind", "labels", "expected"),
    [("int64", [10, 2, -1, -7], [10, 2, -1, -7]), ("string", ["b", "a\0", "", "b"], [2, 1, 0, 2])],
)
def test_labels_without_class_names(tmp_path, kind, labels, expected):
    images = [picture(str(n), format=f) for n, f in enumerate(["PNG", "JPEG", "BMP", "WEBP"])]
    rows = [{"image": image, "label": label} for image, label in zip(images, labels, strict=True)]
    dataset = write(tmp_path / "set", rows, {**IMAGE, "label": {"type": kind}})
    again = {row["image"]: row for row in rows_of(exported(dataset, tmp_path / "out"))}
    assert [again[image]["label"] for image in images] == expected
    names = [again[image]["file_name"].partition("/")[2] for image in images]
    assert names == ["0.png", "1.jpg", "2.bmp", "3.webp"]


def test_plain_pixels_become_png(tmp_path):
    source = open_mnist(tree(tmp_path / "raw", mnist_files()))["train"]
    write_datasets(tmp_path / "set", {"data.mindrecord": source})
    rows = rows_of(exported(tmp_path / "set", tmp_path / "out"))
    images = [pixels_of(row["image"]) for row in rows]
    np.testing.assert_array_equal(images, noise(5, 28, 28, seed=5))


def test_splits_come_back_with_their_numbers(tmp_path):
    raw = tree(tmp_path / "raw", "train/a/1.jpg", "train/b/1.jpg", "val/a/2.jpg")
    mindrecord.convert(tree(raw, {"label_map.txt": "b 0\na 3\n"}), tmp_path / "set")
    (tmp_path / "out").mkdir()
    for split in "train", "val":
        write_image_folder(open_shards(tmp_path / "set", split), tmp_path / "out" / split)
    splits = open_image_folder(tmp_path / "out")
    labels = {name: [row["label"] for row in rows_of(rows)] for name, rows in splits.items()}
    assert labels == {"train": [3, 0], "val": [3]}


@pytest.mark.parametrize(
    ("kind", "train", "test"), [("int32", [0, 2], [1, 2]), ("string", ["a", "c"], ["b", "c"])]
)
def test_splits_without_class_names_may_have_different_labels(tmp_path, kind, train, test):
    (tmp_path / "out").mkdir()
    for split, labels in ("train", train), ("test", test):
        rows = [{"image": picture("a"), "label": label} for label in labels]
        dataset = write(tmp_path / split, rows, {**IMAGE, "label": {"type": kind}})
        write_image_folder(open_shards(dataset), tmp_path / "out" / split)
    splits = open_image_folder(tmp_path / "out")
    labels = {name: [row["label"] for row in rows_of(rows)] for name, rows in splits.items()}
    assert labels == {"train": [0, 2], "test": [1, 2]}


def test_other_columns_are_reported(tmp_path):
    rows = [{"image": picture("a"), "score": 0.5}]
    dataset = write(tmp_path / "set", rows, {**IMAGE, "score": {"type": "float32"}})
    with pytest.warns(MindRecordWarning, match="no place for score"):
        write_image_folder(open_shards(dataset), tmp_path / "out")
    assert (tmp_path / "out/0.png").read_bytes() == picture("a")


def test_datasets_without_images_are_refused(tmp_path):
    numbers = write(tmp_path / "numbers", [{"n": 1}], {"n": {"type": "int32"}})
    with pytest.raises(UsageError, match="has none"):
        write_image_folder(open_shards(numbers), tmp_path / "out")
    sounds = write(tmp_path / "sounds", [{"image": b"OggS"}], IMAGE)
    with pytest.raises(DataError, match="Row 0: image is in no image format"):
        write_image_folder(open_shards(sounds), tmp_path / "out")

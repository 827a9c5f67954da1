"""Datasets as people really have them convert with no flag, to the values in cases.json."""

import io
import json

import numpy as np
import pytest
from PIL import Image

import mindrecord
from mindrecord.storage.opening import open_shards
from tests.converters.samples import decoded

REFUSED = ["voc-listed-image-absent", "mnist-error-page-download", "tfrecord-truncated-shard"]
CHECKS = {}


def check(function):
    CHECKS[function.__name__.replace("_", "-")] = function
    return function


class Converted:
    """A converted folder, with its columns under the names that they had in the source."""

    def __init__(self, folder, splits):
        self.folder, self.splits = folder, splits

    def __call__(self, name, split=None):
        originals = open_shards(self.folder, split).blueprint.metadata.original_names
        stored = {original: legal for legal, original in originals.items()}.get(name, name)
        cells = [row[stored] for row in mindrecord.open(self.folder, split)]
        return [cell.tolist() if isinstance(cell, np.ndarray) else cell for cell in cells]

    def classes(self):
        [names] = {tuple(mindrecord.open(self.folder, split).classes) for split in self.splits}
        return list(names)

    def objects(self, split=None):
        """For each image, its objects as (class, xmin, ymin, xmax, ymax)."""
        rows = zip(self("labels", split), self("boxes", split), strict=True)
        return [[(self.classes()[n], *box) for n, box in zip(*row, strict=True)] for row in rows]


@pytest.fixture(scope="module")
def cases(corpus):
    listed = json.loads((corpus / "messy" / "cases.json").read_text())
    return {case["name"]: {**case, "source": corpus / "messy" / case["source"]} for case in listed}


def test_no_case_is_left_out(cases):
    assert sorted(cases) == sorted([*CHECKS, *REFUSED])


@pytest.mark.parametrize("name", REFUSED)
def test_refusal(cases, name, run, tmp_path):
    message = run("convert", cases[name]["source"], tmp_path / "out", status=1).stderr
    assert all(words in message for words in cases[name]["error_mentions"])
    assert not (tmp_path / "out").exists()


@check
def imagefolder_desktop_litter(data):
    assert (data.classes(), data("label")) == (["apple", "pear", "plum"], [0, 0, 0, 1, 1, 2])


@check
def imagefolder_mixed_encodings(data):
    assert (data.classes(), data("label")) == (["n00000001", "n00000002"], [0] * 4 + [1] * 4)
    assert {Image.open(io.BytesIO(file)).convert("RGB").size for file in data("image")} == {
        (64, 48)
    }


@check
def imagefolder_val_lacks_a_class(data):
    assert data.splits == {"train": 6, "val": 2}
    assert (data.classes(), data("label", "val")) == (["ant", "bee", "wasp"], [0, 2])


@check
def voc_labelimg_side_by_side(data):
    assert data.objects() == [
        [("cup", 4, 6, 30, 40), ("pen", 33, 10, 60, 20)],
        [("cup", 10, 12, 44, 46)],
        [("pen", 2, 3, 50, 14)],
    ]
    assert (data("width"), data("height")) == ([64] * 3, [48] * 3)


@check
def voc_cvat_export(data):
    assert data.objects() == [
        [("forklift", 3.25, 4.5, 40.75, 30.5), ("pallet", 20.5, 22.25, 61.0, 45.75)],
        [],
        [("pallet", 1.5, 2.5, 18.25, 19.75)],
    ]
    assert "loaded" not in data.classes()


@check
def voc_roboflow_splits(data):
    assert data.splits == {"train": 2, "valid": 1, "test": 1}
    assert data.objects("valid") == [[("vest", 5, 20, 15, 44)]]


@check
def manifest_classification(data):
    names = {split: [data.classes()[n] for n in data("label", split)] for split in data.splits}
    assert names == {"train": ["rose", "tulip", "daisy"], "eval": ["tulip"], "test": ["rose"]}


@check
def manifest_detection(data):
    assert data.objects("train") == [
        [("bolt", 3, 4, 20, 22), ("nut", 30, 10, 44, 24)],
        [("nut", 12, 14, 28, 30)],
    ]
    assert data.objects("eval") == [[("bolt", 25, 5, 60, 41)]]


@check
def mnist_dotted_names(data):
    assert (data("label", "train"), data("label", "test")) == ([3, 1, 4, 1, 5, 9], [2, 6, 8])
    images = np.array([decoded(file) for file in data("image", "train") + data("image", "test")])
    assert images.shape == (9, 28, 28)
    assert images[:, 2, 20].tolist() == [*range(10, 16), *range(50, 53)]


def check_cifar_pixels(files):
    for number, file in enumerate(files):
        expected = np.full((32, 32, 3), (10 + number, 100, 200))
        expected[0, -1] = 255
        assert np.array_equal(decoded(file), expected)


@check
def cifar10_python_archive(data):
    assert (data("label", "train"), data("label", "test")) == (list(range(10)), [7, 3])
    check_cifar_pixels(data("image", "train"))


@check
def cifar100_binary_nested(data):
    assert data("coarse_label", "train") + data("coarse_label", "test") == [4, 19, 7, 0, 11, 2]
    assert data("fine_label", "train") + data("fine_label", "test") == [0, 99, 42, 55, 19, 70]
    check_cifar_pixels(data("image", "train"))


@check
def tfrecord_gzip_detection(data):
    assert data("image/object/class/label") == [[1], [], [2, 1, 2], [1, 1]]
    assert data("image/object/bbox/xmin") == [[0.125], [], [0.25, 0.5, 0.625], [0.0, 0.375]]
    assert {Image.open(io.BytesIO(file)).format for file in data("image/encoded")} == {"JPEG"}


@check
def tfrecord_sequence_example(data):
    [steps] = set(mindrecord.open(data.folder).schema) - {"clip", "label"}
    assert (data("clip"), data("label")) == (["a", "b", "c"], [5, 0, 2])
    assert data(steps) == [
        [[0.5, 1.0], [1.5, 2.0]],
        [[2.5, 3.0]],
        [[3.5, 4.0], [4.5, 5.0], [5.5, 6.0]],
    ]


@check
def csv_spreadsheet_export(data):
    ids, *others = mindrecord.open(data.folder).schema
    columns = list(map(data, others))
    assert (ids, data(ids)) == ("id", [1, 2, 3, 4, 5])
    assert ["00420", "00017", "10500", "00003", "A0099"] in columns
    assert [3, 4.5, 12, 0.25, 7] in columns
    [comments] = [cells for cells in columns if cells[3:] == ["NA", "null"]]
    assert "\n" in comments[2]


@pytest.mark.parametrize("name", CHECKS)
def test_values(cases, name, run, tmp_path):
    case = cases[name]
    summary = json.loads(run("convert", case["source"], tmp_path, "--json").stdout)
    assert (summary["format"], summary["rows"]) == (case["format"], case["rows"])
    assert run("count", case["source"]).stdout == run("count", tmp_path).stdout
    CHECKS[name](Converted(tmp_path, summary["splits"]))

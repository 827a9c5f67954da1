"""MindSpore reads whatever ``convert`` writes."""

import numpy as np
import pytest

import mindrecord
from tests.converters.samples import untidy_sample
from tests.converters.test_raw_pixels import IMAGES, folder_of
from tests.helpers import plain

pytestmark = pytest.mark.compat

SOURCES = [
    ("audio", {}),
    ("celeba", {}),
    ("cifar10-python", {}),
    ("cifar100-python", {"encode": "raw"}),
    ("csv/chinese.csv", {"header": 0}),
    ("csv/data.csv", {"shards": 7}),
    ("csv/data2.csv", {"header": 1}),
    ("csv/embedded.csv", {"header": 0}),
    ("csv/header.csv", {}),
    ("csv/quoted.csv", {"header": 0}),
    ("imagenet/images", {"shards": 3, "shuffle": 0}),
    ("manifest/data/dataset/testManifestData/test.manifest", {}),
    ("manifest/data/dataset/testManifestData/test5trainimgs.json", {}),
    ("masks", {}),
    ("metadata-audio", {}),
    ("metadata-images", {}),
    ("mnist-gz", {}),
    ("tfrecord/test.data", {}),
    ("voc", {"split": ["train", "val"]}),
    ("voc", {"task": "segmentation", "split": "val"}),
]


def their_epoch(path):
    import mindspore.dataset as ds

    data = ds.MindDataset(path, shuffle=False, num_parallel_workers=1)
    return list(data.create_dict_iterator(num_epochs=1, output_numpy=True))


def as_loaded(value, kind):
    if kind == "bytes":
        return np.array([bytes(value)])
    return np.array(value, None if kind == "string" else kind)


@untidy_sample
@pytest.mark.parametrize(("source", "options"), SOURCES)
def test_every_sample(mindspore, corpus, tmp_path, monkeypatch, source, options):
    monkeypatch.chdir(corpus / "sources/manifest/data")  # The manifests' paths start here.
    for split in mindrecord.convert(corpus / "sources" / source, tmp_path, **options):
        data = mindrecord.open(tmp_path, split)
        ours = [{n: as_loaded(row[n], data.schema[n]["type"]) for n in row} for row in data]
        theirs = mindspore(their_epoch, min(tmp_path.glob(f"{split}.mindrecord*")))
        assert ours and plain(theirs) == plain(ours)


def test_photos_come_back_byte_for_byte(mindspore, corpus, tmp_path, run):
    photos = corpus / "sources/imagenet/images"
    run("convert", photos, tmp_path)
    rows = mindspore(their_epoch, tmp_path / "data.mindrecord")
    assert [(row["image"].tobytes(), row["label"]) for row in rows] == [
        (file.read_bytes(), number // 5) for number, file in enumerate(sorted(photos.glob("*/*")))
    ]


def test_raw_pixels_of_several_sizes_come_with_their_shapes(mindspore, tmp_path):
    mindrecord.convert(folder_of(IMAGES, tmp_path / "files"), tmp_path / "out", encode="raw")
    rows = mindspore(their_epoch, str(tmp_path / "out" / "data.mindrecord"))
    found = [np.frombuffer(row["image"], np.uint8).reshape(row["image__shape"]) for row in rows]
    assert plain(found) == plain(IMAGES)

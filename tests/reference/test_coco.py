"""COCO against pycocotools, and ``CocoDataset`` against MindSpore's."""

import json

import numpy as np
import pytest

import mindrecord
import mindrecord.dataset as ds
from tests.helpers import plain
from tests.reference.test_images import signatures
from tests.sources.images.coco_samples import coco, every_task, thing
from tests.sources.images.samples import tree

pytestmark = [pytest.mark.compat, pytest.mark.filterwarnings("ignore:Left out")]

FILES = {
    "Detection": "instances",
    "Stuff": "instances",
    "Keypoint": "person_keypoints",
    "Panoptic": "panoptic",
    "Captioning": "captions",
}


@pytest.fixture
def samples(corpus, tmp_path):
    """By name: a source, one of its splits, and that split's folder of images and file."""
    official, roboflow, flies = (
        corpus / f"sources/coco{s}" for s in ("", "-roboflow", "-keypoints")
    )
    made = every_task(tmp_path / "made")
    return {
        "made": (made, "val", made / "val2017", made / "annotations/instances_val2017.json"),
        "official": (
            official,
            "val",
            official / "val",
            official / "annotations/instances_val.json",
        ),
        "roboflow": (
            roboflow,
            "train",
            roboflow / "train",
            roboflow / "train/_annotations.coco.json",
        ),
        "flies": (flies, "test", flies, flies / "test_fly.json"),
    }


def outcome(folder, file, task, arguments, ds=None):
    """All that a script can see, or else the kind of error."""
    if ds is None:
        import mindspore.dataset as ds
    try:
        if arguments.get("sampler"):
            arguments = {"sampler": ds.PKSampler(1), "shuffle": None}
        dataset = ds.CocoDataset(str(folder), str(file), task, **{"shuffle": False, **arguments})
        classes = dataset.get_class_indexing() if task in ("Detection", "Panoptic") else None
        facts = dataset.get_col_names(), dataset.get_dataset_size(), dataset.num_classes(), classes
        if arguments.get("extra_metadata"):
            dataset = dataset.rename("_meta-filename", "name")
        rows = dataset.create_dict_iterator(num_epochs=1, output_numpy=True)
        return facts, [list(row.items()) for row in rows]
    except (TypeError, ValueError, RuntimeError) as error:
        return next(
            k.__name__ for k in (TypeError, ValueError, RuntimeError) if isinstance(error, k)
        )


def read_as_dataset(file):
    import mindspore.dataset as ds

    rows = ds.MindDataset(str(file), shuffle=False)
    return list(rows.create_dict_iterator(num_epochs=1, output_numpy=True))


def test_the_signature(mindspore):
    names = ["CocoDataset"]
    assert signatures(ds.__name__, names) == mindspore(signatures, "mindspore.dataset", names)


@pytest.mark.parametrize("arguments", [{}, {"decode": True, "extra_metadata": True}])
@pytest.mark.parametrize("task", FILES)
def test_each_task_loads_alike(mindspore, tmp_path, task, arguments):
    file = every_task(tmp_path) / f"annotations/{FILES[task]}_val2017.json"
    theirs = mindspore(outcome, tmp_path / "val2017", file, task, arguments)
    assert not isinstance(theirs, str)
    assert plain(outcome(tmp_path / "val2017", file, task, arguments, ds)) == plain(theirs)


@pytest.mark.parametrize("task", FILES)
@pytest.mark.parametrize("sample", ["official", "roboflow", "flies"])
def test_the_corpus_loads_or_fails_alike(mindspore, samples, sample, task):
    given = *samples[sample][2:], task, {"extra_metadata": True}
    assert plain(outcome(*given, ds)) == plain(mindspore(outcome, *given))


@pytest.mark.parametrize(
    ("task", "bad", "arguments", "error"),
    [
        ("Detection", thing(9), {}, "RuntimeError"),
        ("Detection", thing(1, 9), {}, "RuntimeError"),
        (
            "Stuff",
            thing(iscrowd=1, segmentation={"counts": "8", "size": [2, 4]}),
            {},
            "RuntimeError",
        ),
        ("Stuff", thing(iscrowd=0, segmentation=[]), {}, "RuntimeError"),
        ("Keypoint", thing(keypoints=[1, 1, 2]), {}, "RuntimeError"),
        ("detection", thing(), {}, "ValueError"),
        (None, thing(), {}, "TypeError"),
        ("Detection", thing(), {"sampler": "PKSampler"}, "ValueError"),
        ("Detection", thing(), {"decode": 1}, "TypeError"),
    ],
)
def test_errors_are_alike(mindspore, tmp_path, task, bad, arguments, error):
    tree(tmp_path, {"a.json": coco([1], [bad | {"id": 1}])}, "1.png")
    given = tmp_path, tmp_path / "a.json", task, arguments
    assert outcome(*given, ds) == mindspore(outcome, *given) == error


@pytest.mark.parametrize("sample", ["made", "official", "roboflow", "flies"])
def test_pycocotools_agrees(samples, tmp_path, sample):
    from pycocotools.coco import COCO

    source, split, folder, file = samples[sample]
    mindrecord.convert(source, tmp_path / "out")
    rows, index = list(mindrecord.open(tmp_path / "out", split=split)), COCO(file)
    poses = file.with_name(file.name.replace("instances", "person_keypoints"))
    posed = COCO(poses).anns if poses.exists() else {}
    assert [row["image_id"] for row in rows] == index.getImgIds()
    for row in rows:
        image, found = index.imgs[row["image_id"]], index.imgToAnns[row["image_id"]]
        assert row["image"] == (folder / image["file_name"]).read_bytes()
        assert all(row[key] == image[key] for key in ("file_name", "width", "height"))
        corners = [[x, y, x + w, y + h] for x, y, w, h in (each["bbox"] for each in found)]
        assert row["boxes"].tolist() == np.float32(corners).tolist()
        assert [sorted(index.cats)[n] for n in row["labels"]] == [a["category_id"] for a in found]
        assert row["iscrowd"].tolist() == [each["iscrowd"] for each in found]
        shapes = [each.get("segmentation", []) for each in found]
        assert (
            json.loads(row["segmentation"]) == shapes if "segmentation" in row else not any(shapes)
        )
        for points, each in zip(row["keypoints"], found, strict=True) if "keypoints" in row else ():
            expected = np.float32(posed.get(each["id"], {}).get("keypoints", 0))
            assert (points.ravel() == expected).all()


def test_the_bounds_of_masks_are_those_of_pycocotools(tmp_path):
    from pycocotools import mask

    random = np.random.default_rng(0)
    pixels = [random.random((60, 80)) < share for share in (0, 0.0003, 0.001, 0.01, 0.5, 1)]
    masks = [mask.encode(np.asfortranarray(each, np.uint8)) for each in pixels]
    shapes = [each | {"counts": each["counts"].decode()} for each in masks]
    text = coco([1], [thing(bbox=None, segmentation=shape) for shape in shapes])
    mindrecord.convert(tree(tmp_path / "raw", {"a.json": text}, "1.png"), tmp_path / "out")
    expected = [[x, y, x + w, y + h] for x, y, w, h in mask.toBbox(masks)]
    assert mindrecord.open(tmp_path / "out")[0]["boxes"].tolist() == expected


@pytest.mark.parametrize("sample", ["made", "official", "roboflow", "flies"])
def test_mindspore_reads_the_result(mindspore, samples, tmp_path, sample):
    mindrecord.convert(samples[sample][0], tmp_path / "out")
    for file in tmp_path.glob("out/*.mindrecord"):
        for ours, theirs in zip(
            mindrecord.open(file), mindspore(read_as_dataset, file), strict=True
        ):
            assert theirs.pop("image").tobytes() == ours.pop("image")
            assert theirs.keys() == ours.keys()
            for name, cell in ours.items():
                if np.size(cell):  # It misreads an empty array, of which the conversion warns.
                    assert theirs[name].tolist() == np.asarray(cell).tolist()

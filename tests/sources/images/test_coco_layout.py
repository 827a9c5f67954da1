"""Which JSON is COCO, what its splits are, and where their images lie."""

import json
from itertools import permutations

import pytest

import mindrecord
from mindrecord.errors import DataError, MindRecordWarning, UsageError
from mindrecord.sources.images.coco import FORMATS
from mindrecord.sources.opening import open_raw
from tests.sources.contract import rows_of
from tests.sources.images.coco_samples import CATEGORIES, coco, image, thing
from tests.sources.images.samples import picture, tree

detect = FORMATS[0].detect


def images_of(source, *splits, **options):
    with open_raw(source, None, options, splits) as raw:
        return {name: [row["image"] for row in rows_of(s)] for name, s in raw.splits.items()}


def pictures(**folders):
    return {split: [picture(f"{folder}1.png")] for split, folder in folders.items()}


@pytest.mark.parametrize(
    "layout",
    [
        {
            "train": ("annotations/instances_train2017.json", "train2017/"),
            "val": ("annotations/instances_val2017.json", "val2017/"),
            "test": ("annotations/image_info_test2017.json", "test2017/"),
            "unlabeled2017": ("annotations/image_info_unlabeled2017.json", "unlabeled2017/"),
        },
        {
            "train2014": ("annotations/instances_train2014.json", "images/train2014/"),
            "train2017": ("annotations/instances_train2017.json", "images/train2017/"),
        },
        {"train": ("annotations_trainval2017/annotations/instances_train2017.json", "train2017/")},
        {"default": ("annotations/instances_default.json", "images/default/")},
        {"default": ("annotations/instances_default.json", "images/")},
        {
            "train": ("train/_annotations.coco.json", "train/"),
            "valid": ("valid/_annotations.coco.json", "valid/"),
        },
        {
            "train": ("set/Train/annotations/instances_default.json", "set/Train/images/"),
            "val": ("set/val/labels.JSON", "set/val/data/"),
        },
        {"train": ("annotations/train/a.json", "images/train/"), "val": ("meta/val.json", "val/")},
        {"a": ("a/result.json", "a/"), "b": ("b/result.json", "b/")},
        {"data": ("flies.json", "")},
        {"data": ("annotations.json", "photos/")},
    ],
)
def test_layouts(tmp_path, layout):
    """Every split has an image of the same id and name."""
    for split, (file, folder) in layout.items():
        tree(tmp_path, {file: coco(info=split)}, f"{folder}1.png")
    assert images_of(tmp_path) == pictures(**{split: each[1] for split, each in layout.items()})


@pytest.mark.parametrize("source", ["annotations", "annotations/instances_val.json"])
def test_the_images_may_lie_outside_the_source(tmp_path, source):
    tree(tmp_path, {"annotations/instances_val.json": coco()}, "train/1.png", "val/1.png")
    assert images_of(tmp_path / source) == pictures(val="val/")


@pytest.mark.parametrize("start", ["", "./", "images/", "../images/", "C:\\me\\images\\", "/me/"])
def test_names_may_have_folders_and_start_elsewhere(tmp_path, start):
    text = coco([image(1, f"{start}a/x.png"), image(2, f"{start}b/x.png")])
    tree(tmp_path, {"a.json": text}, *(names := ["images/a/x.png", "images/b/x.png"]))
    assert images_of(tmp_path) == {"data": list(map(picture, names))}


def test_masks_of_the_same_names_are_not_taken_for_images(tmp_path):
    tree(tmp_path, {"val.json": coco()}, "masks/val/1.png", "photos/1.png", "photos/2.png")
    with pytest.warns(MindRecordWarning) as caught:
        assert images_of(tmp_path) == pictures(val="photos/")
    assert "no COCO file lists them: photos/2.png" in "".join(str(each.message) for each in caught)


@pytest.mark.filterwarnings("ignore:Left out")
def test_two_folders_of_images_need_a_choice(tmp_path):
    tree(tmp_path, {"a.json": coco()}, "large/1.png", "small/1.png")
    with pytest.raises(DataError, match=r"large and .*small both have.*`image_dir`"):
        images_of(tmp_path)
    assert images_of(tmp_path, image_dir="small") == pictures(data="small/")
    assert images_of(tmp_path, exclude=["small"]) == pictures(data="large/")
    with pytest.raises(UsageError, match="not a folder"):
        images_of(tmp_path, image_dir="absent")


def test_a_file_without_its_images(tmp_path, run):
    tree(tmp_path, {"raw/annotations/instances_val.json": coco()}, "far/val/1.png")
    output = run("convert", tmp_path / "raw", tmp_path / "out", status=1).output
    assert "such as '1.png', but none of them was found" in output
    assert "--image-dir" in output
    run("convert", tmp_path / "raw", tmp_path / "out", "--image-dir", tmp_path / "far")
    assert mindrecord.open(tmp_path / "out")[0]["image"] == picture("far/val/1.png")


@pytest.mark.parametrize("name", ["1.png", "other.png"])
def test_a_split_without_its_images_does_not_take_those_of_another(tmp_path, name):
    tree(tmp_path, {"train.json": coco([image(1, name)]), "val.json": coco()}, "val/1.png")
    with pytest.warns(MindRecordWarning, match="none of their images was found: train.json"):
        assert images_of(tmp_path) == pictures(val="val/")
    assert images_of(tmp_path, "val") == pictures(val="val/")
    with pytest.raises(DataError, match=r"train\.json lists images"):
        images_of(tmp_path, "train")


def test_splits_may_divide_one_folder(tmp_path):
    files = {"train.json": coco([1]), "val.json": coco([2], []), "trainval.json": coco([1, 2])}
    tree(tmp_path, files, "train/1.png", "train/2.png")
    assert images_of(tmp_path) == pictures(train="train/") | {"val": [picture("train/2.png")]}
    (tmp_path / "trainval.json").rename(tmp_path / "all.json")
    with pytest.warns(MindRecordWarning, match=r"splits all and (train|val) .* share images \(1\)"):
        assert len(images_of(tmp_path)) == 3


def test_an_excluded_image_loses_its_row(tmp_path):
    tree(tmp_path, {"raw/a.json": coco([1, 2], [thing(1, 0), thing(2, 7)])})
    tree(tmp_path / "raw", "1.png", "2.png")
    mindrecord.convert(tmp_path / "raw", tmp_path / "out", exclude=["1.png"])
    (row,) = mindrecord.open(tmp_path / "out")
    assert (row["image_id"], row["labels"].tolist()) == (2, [2])


@pytest.mark.parametrize("second", ["instances_val.json", "val_v2.json", "copy/val.json"])
def test_the_same_objects_twice_need_a_choice(tmp_path, second):
    tree(tmp_path, {"val.json": coco(), second: coco()}, "1.png")
    with pytest.raises(DataError, match=r"Leave one out, for example with exclude=\["):
        images_of(tmp_path)
    assert images_of(tmp_path, exclude=[second]) == pictures(val="")


def test_detection_takes_the_lists_in_any_order(tmp_path):
    lists = {
        "images": [image(id) for id in range(3000)],
        "annotations": [thing(segmentation=[[1.5] * 99])] * 3000,
        "categories": CATEGORIES,
    }
    texts = {key: f'"{key}": {json.dumps(value)}' for key, value in lists.items()}
    for keys in [*permutations(lists), *permutations(lists, 2), ["images"]]:
        tree(tmp_path, {"a.json": f"{{{', '.join(texts[key] for key in keys)}}}"})
        assert detect(tmp_path / "a.json") == ("images" in keys), keys
    long_start = {"info": {"description": "word " * 20_000}, **json.loads(coco())}
    assert detect(tree(tmp_path, {"a.json": json.dumps(long_start)}) / "a.json")


def test_there_is_a_limit_to_splits(tmp_path, monkeypatch):
    monkeypatch.setattr("mindrecord.sources.images.coco_layout.MAX_SPLITS", 1)
    with pytest.raises(DataError, match="for 2 splits, and the limit is 1"):
        images_of(tree(tmp_path, {"a.json": coco(), "b.json": coco()}, "1.png"))


@pytest.mark.parametrize("repeats", [1, 3000])
@pytest.mark.parametrize(
    ("key", "record"),
    [
        (None, thing(score=0.5)),
        (None, json.loads(coco())),
        ("data", json.loads(coco())),
        ("annotations", thing(file_name="1.png")),
        ("images", image(1, label="cat")),
        ("images", "1.png"),
        ("shapes", {"label": "cat", "points": [[1, 2], [3, 4]], "shape_type": "rectangle"}),
    ],
)
def test_other_json_is_not_coco(tmp_path, key, record, repeats):
    records = [record] * repeats
    tree(tmp_path, {"a.json": json.dumps({key: records} if key else records)}, "1.png")
    assert not detect(tmp_path)
    assert not detect(tmp_path / "a.json")


def test_a_coco_file_beside_tables_does_not_hide_them(tmp_path):
    assert not detect(tree(tmp_path, {"instances_val.json": coco(), "val.csv": "a\n1\n"}))
    assert detect(tree(tmp_path, "1.png"))


def test_labels_of_whole_images_leave_class_folders_their_labels(tmp_path):
    images = [image(1, "train/cat/1.png"), image(2, "train/dog/2.png")]
    labels = [{"id": id, "image_id": id, "category_id": 7} for id in (1, 2)]
    tree(tmp_path, {"train.json": coco(images, labels)}, *(each["file_name"] for each in images))
    with pytest.warns(MindRecordWarning, match="train.json"), open_raw(tmp_path, None, {}) as raw:
        assert [row["label"] for row in rows_of(raw.splits["train"])] == [0, 1]
    assert detect(tree(tmp_path, {"train.json": coco(images, [*labels, thing()])}))


def test_images_spread_over_folders_are_not_called_copies(tmp_path):
    tree(tmp_path, {"a.json": coco([1, 2])}, "x/1.png", "y/2.png")
    with pytest.raises(DataError, match="each have only 1 of the 2 images"):
        images_of(tmp_path)

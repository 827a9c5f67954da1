import pytest

from mindrecord.errors import DataError, MindRecordWarning, UsageError
from mindrecord.sources.formats import find_format
from mindrecord.sources.voc import open_voc
from tests.sources.contract import check_source, rows_of
from tests.sources.images import annotation, picture, tree

CAT, DOG = ("cat", 0, 1.25, 4, 5), ("dog", 2, 2, 7, 6)


def devkit(root):
    lists = {"train": "b\r\n\r\na \r\n", "val": "\ufeffc", "cat_train": "b -1\na  1\n", "test": ""}
    return tree(
        root,
        *(f"JPEGImages/{id}.jpg" for id in "abc"),
        "SegmentationClass/a.png",
        {f"ImageSets/Main/{name}.txt": text for name, text in lists.items()},
        {
            "ImageSets/Segmentation/train.txt": "a\n",
            "Annotations/a.xml": annotation(DOG, CAT, inside="<difficult>1</difficult>"),
            "Annotations/b.xml": annotation(),
            "Annotations/c.xml": annotation(DOG, inside="<truncated>True</truncated>"),
        },
    )


def found(path):
    assert find_format(path).name == "voc"
    return {
        split: [(row["file_name"], row["labels"].tolist()) for row in rows_of(source)]
        for split, source in open_voc(path).items()
    }


def test_detection(tmp_path):
    splits = open_voc(devkit(tmp_path))
    assert list(splits) == ["train", "val"]
    empty, full = check_source(splits["train"])
    assert (empty["file_name"], empty["boxes"].shape) == ("b.jpg", (0, 4))
    assert full["image"] == picture("JPEGImages/a.jpg")
    assert full["boxes"].tolist() == [[2, 2, 7, 6], [0, 1.25, 4, 5]]
    flags = [full[name].tolist() for name in ("labels", "difficult", "truncated")]
    assert (flags, full["width"], full["height"]) == ([[1, 0], [1, 1], [0, 0]], 8, 6)
    (val,) = rows_of(splits["val"])
    assert (val["labels"].tolist(), val["truncated"].tolist()) == ([1], [1])
    assert splits["val"].metadata.classes == {"labels": ["cat", "dog"]}


def test_segmentation(tmp_path):
    with pytest.warns(MindRecordWarning, match="in no list for segmentation"):
        splits = open_voc(devkit(tmp_path), task="Segmentation")
    assert check_source(splits["train"]) == [
        {
            "image": picture("JPEGImages/a.jpg"),
            "mask": picture("SegmentationClass/a.png"),
            "file_name": "a.jpg",
        }
    ]
    with pytest.raises(UsageError, match="detection or segmentation"):
        open_voc(tmp_path, task="pose")


def test_masks_alone_mean_segmentation(tmp_path):
    tree(tmp_path, "JPEGImages/a.jpg", "SegmentationClass/a.png")
    assert find_format(tmp_path).name == "voc"
    assert list(open_voc(tmp_path)["data"].schema) == ["image", "mask", "file_name"]


def test_the_devkit_is_found_below_and_two_years_are_named(tmp_path):
    devkit(tmp_path / "VOCdevkit/VOC2007")
    assert list(found(tmp_path)) == ["train", "val"]
    devkit(tmp_path / "VOCdevkit/VOC2012")
    with pytest.raises(DataError, match=r"(?s)several datasets.*VOC2007.*VOC2012"):
        open_voc(tmp_path)


def test_two_downloads_side_by_side_are_named(tmp_path):
    for name in "VOCtest", "VOCtrainval":
        devkit(tmp_path / name / "VOCdevkit/VOC2007")
    with pytest.raises(DataError, match=r"(?s)several datasets.*VOCtest.*VOCtrainval"):
        open_voc(tmp_path)


def test_split_folders_may_lie_deeper(tmp_path):
    for name, box in ("train", CAT), ("val", DOG):
        xml = {f"Annotations/DET/{name}/a.xml": annotation(box)}
        tree(tmp_path, f"Data/DET/{name}/a.jpg", xml)
    assert found(tmp_path) == {"train": [("DET/train/a.jpg", [0])], "val": [("DET/val/a.jpg", [1])]}


@pytest.mark.parametrize(
    ("image", "xml", "name"),
    [
        ("a.b.JPG", "a.b.XML", "a.b.JPG"),
        ("images/a.png", "annotations/a.xml", "a.png"),
        ("images/a.png", "annotations/xmls/a.xml", "a.png"),
        ("images/a.png", "labels/a.xml", "a.png"),
        ("photos/a.png", "boxes/a.xml", "a.png"),
        ("a.png", "Annotations/a.xml", "a.png"),
        ("JPEGImages/x/a.png", "Annotations/x/a.xml", "x/a.png"),
        ("old.jpg", "renamed.xml", "old.jpg"),
    ],
)
def test_layouts(tmp_path, image, xml, name):
    assert found(tree(tmp_path, image, {xml: annotation(CAT)})) == {"data": [(name, [0])]}


@pytest.mark.parametrize(
    ("image", "xml"),
    [
        ("{}/a.jpg", "{}/a.xml"),
        ("{}/images/a.jpg", "{}/annotations/a.xml"),
        ("images/{}/a.jpg", "annotations/{}/a.xml"),
    ],
)
def test_split_folders_share_one_numbering(tmp_path, image, xml):
    for split, box in ("Train", CAT), ("valid", DOG):
        tree(tmp_path, image.format(split), {xml.format(split): annotation(box)})
    labels = {split: [labels for _, labels in rows] for split, rows in found(tmp_path).items()}
    assert labels == {"train": [[0]], "valid": [[1]]}


def test_a_split_without_annotations_is_reported(tmp_path):
    tree(tmp_path, "train/a.jpg", "test/b.jpg", {"train/a.xml": annotation(CAT)})
    with pytest.warns(MindRecordWarning, match="no annotations.*: test"):
        assert list(found(tmp_path)) == ["train"]


def test_lists_of_paths(tmp_path):
    lines = "JPEGImages/a.jpg Annotations/a.xml\nD:\\voc\\JPEGImages\\b.jpg\n"
    tree(devkit(tmp_path), {"ImageSets/Main/train.txt": lines})
    assert found(tmp_path)["train"] == [("a.jpg", [1, 0]), ("b.jpg", [])]


def test_parts_are_not_objects(tmp_path):
    part = annotation(("hand", 1, 1, 2, 2)).split("object>")[1].join(["<part>", "part>"])
    tree(tmp_path, "a.jpg", {"a.xml": annotation(DOG, inside=part)})
    with pytest.warns(MindRecordWarning, match="parts of objects"):
        source = open_voc(tmp_path)["data"]
    assert source.metadata.classes == {"labels": ["dog"]}
    assert rows_of(source)[0]["boxes"].tolist() == [[2, 2, 7, 6]]


@pytest.mark.parametrize("size", [(0, 0), ("", "")])
def test_a_missing_size_comes_from_the_image(tmp_path, size):
    tree(tmp_path, {"a.jpg": picture("a", (30, 20)), "a.xml": annotation(CAT, size=size)})
    (row,) = rows_of(open_voc(tmp_path)["data"])
    assert (row["width"], row["height"]) == (30, 20)


def test_images_without_annotations_are_reported(tmp_path):
    with pytest.warns(MindRecordWarning, match=r"not annotated.*b\.jpg"):
        assert len(found(tree(tmp_path, "a.jpg", "b.jpg", {"a.xml": annotation(CAT)}))["data"]) == 1


def test_a_copied_annotation_does_not_take_another_ones_image(tmp_path):
    tree(tmp_path, "old.jpg", {"old.xml": annotation(CAT), "copy.xml": annotation(DOG)})
    with pytest.raises(DataError, match=r"no image for copy\.xml"):
        found(tmp_path)


@pytest.mark.parametrize(
    ("xml", "message"),
    [
        (annotation(("cat", 5, 1, 4, 5)), r"object 1 \(cat\) has an inverted box"),
        (annotation(CAT, ("cat", 1, 1, 4)), "object 2 .* no <bndbox> with <ymax>"),
        (annotation(("cat", "nan", 1, 4, 5)), "no coordinate"),
        (annotation(("", 1, 1, 4, 5)), "no name"),
        (annotation(CAT, inside="<difficult>very</difficult>"), "not 0 or 1"),
        (annotation(CAT)[:-9], "not sound XML"),
        ('<!DOCTYPE a [<!ENTITY e "cat">]>' + annotation(("&e;", 1, 1, 4, 5)), "entities"),
        ("<svg/>", "not <annotation>"),
        ("", "empty"),
    ],
    ids=range(9),
)
def test_a_bad_annotation_is_one_bad_item_of_its_own_split(tmp_path, xml, message):
    splits = open_voc(tree(devkit(tmp_path), {"Annotations/a.xml": xml}))
    with pytest.raises(DataError, match=rf"train\.txt, line 3: .*a\.xml.*{message}"):
        rows_of(splits["train"])
    assert splits["train"].take([0])["file_name"].tolist() == ["b.jpg"]
    assert len(rows_of(splits["val"])) == 1

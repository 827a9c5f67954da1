import json

import pytest

from mindrecord.errors import DataError, MindRecordWarning
from mindrecord.sources.formats import find_format, open_source
from mindrecord.sources.images.voc import open_voc
from tests.sources.accounting import check_account, result_of
from tests.sources.contract import check_source, rows_of
from tests.sources.images.samples import annotation, picture, tree
from tests.sources.images.test_fit import photo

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
    splits = open_source(devkit(tmp_path), find_format(tmp_path), {"task": "Segmentation"})
    assert check_source(splits["train"]) == [
        {
            "image": picture("JPEGImages/a.jpg"),
            "mask": picture("SegmentationClass/a.png"),
            "file_name": "a.jpg",
        }
    ]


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
    with pytest.warns(MindRecordWarning, match="no annotations.*/test"):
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


def outlined(shape):
    return annotation().replace("</size>", f"</size><object><name>cat</name>{shape}</object>")


TRIANGLE = "<polygon><x1>1</x1><y1>5</y1><x2>4.5</x2><y2>2</y2><y3>6</y3><x3>3</x3></polygon>"
POINTS = "".join(f"<pt><x>{x}</x><y>{y}</y></pt>" for x, y in [(1, 5), (4.5, 2), (3, 6)])


@pytest.mark.parametrize("polygon", [TRIANGLE, f"<polygon>{POINTS}</polygon>"])
def test_polygons_give_every_split_a_segmentation(tmp_path, polygon):
    splits = open_voc(tree(devkit(tmp_path), {"Annotations/b.xml": outlined(polygon)}))
    row = check_source(splits["train"])[0]
    assert row["boxes"].tolist() == [[1, 2, 4.5, 6]]
    assert json.loads(row["segmentation"]) == [[[1, 5, 4.5, 2, 3, 6]]]
    assert rows_of(splits["val"])[0]["segmentation"] == "[[]]"


def test_a_box_outranks_the_bounds_of_its_polygon(tmp_path):
    files = {"a.xml": annotation(DOG, inside=TRIANGLE + "<polygon>1,2 3,4</polygon>")}
    with pytest.warns(MindRecordWarning, match=r"polygons that cannot be read .*\(1\)"):
        (row,) = rows_of(open_voc(tree(tmp_path, "a.jpg", files))["data"])
    assert (row["boxes"].tolist(), len(json.loads(row["segmentation"])[0])) == ([[2, 2, 7, 6]], 1)


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        (TRIANGLE.replace("<y3>6</y3>", ""), "not 3 or more corners"),
        (TRIANGLE.replace("4.5", "nan"), "not 3 or more corners"),
        ("<circle><cx>1</cx></circle>", "a <circle> is not read"),
    ],
)
def test_other_shapes_are_bad_items(tmp_path, shape, message):
    with pytest.raises(DataError, match=message):
        rows_of(open_voc(tree(tmp_path, "a.jpg", {"a.xml": outlined(shape)}))["data"])


def test_annotations_and_masks_that_do_not_fit(tmp_path):
    tree(devkit(tmp_path), {"JPEGImages/a.jpg": photo(3, size=(8, 6))})
    with pytest.warns(MindRecordWarning, match=r"EXIF .*\(1\): JPEGImages/a\.jpg"):
        open_voc(tmp_path)
    tree(tmp_path, {"SegmentationClass/a.png": picture("small", (4, 3))})
    with pytest.warns(MindRecordWarning, match=r"a\.jpg \(8x6, not 4x3\)"):
        open_voc(tmp_path, task="segmentation")


@pytest.mark.parametrize(
    ("task", "other", "files"), [("detection", "segmentation", 1), ("segmentation", "detection", 5)]
)
def test_the_other_tasks_files_are_listed_without_a_warning(tmp_path, task, other, files):
    tree(devkit(tmp_path), "SegmentationObject/a.png", {"ImageSets/Layout/train.txt": "a 1"})
    left_out, warnings = result_of(tmp_path, task=task).report
    counts = {reason.text: count for reason, count in left_out}
    assert counts[f'as they are for task="{other}"'] == files
    assert counts["as they mark single objects, and not classes"] == 1
    assert warnings == []


def test_a_mask_in_no_list_gets_a_warning(tmp_path):
    tree(devkit(tmp_path), "SegmentationClass/b.png")
    (warning,) = result_of(tmp_path, task="segmentation").report[1]
    assert warning.endswith("for segmentation: JPEGImages/b.jpg, SegmentationClass/b.png.")


@pytest.mark.parametrize("task", ["detection", "segmentation"])
def test_the_account_of_a_devkit(tmp_path, task):
    check_account(devkit(tmp_path / "sample"), tmp_path, task=task)


@pytest.mark.parametrize("folders", [[""], ["train/", "valid/"]])
def test_the_account_of_files_side_by_side(tmp_path, folders):
    for folder in folders:
        tree(tmp_path / "sample", f"{folder}a.jpg", {f"{folder}a.xml": annotation(CAT)})
    check_account(tmp_path / "sample", tmp_path)

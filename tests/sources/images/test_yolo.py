import json
import pickle

import numpy as np
import pytest

import mindrecord
from mindrecord.errors import DataError, MindRecordWarning
from mindrecord.sources.formats import detected
from mindrecord.sources.images.yolo import FORMATS
from mindrecord.sources.opening import open_raw
from tests.sources.accounting import check_account, result_of
from tests.sources.contract import check_source, rows_of
from tests.sources.images.samples import picture, tree
from tests.sources.images.test_fit import photo

#: In a picture of 8 by 6, the corners 2, 0, 6 and 3.
BOX = "0.5 0.25 0.5 0.5"
YAML = "train: images/train\nval: images/val\nnames: [cat, dog]\n"
BOTH = {"train": [("a.jpg", [1])], "val": [("b.jpg", [0])]}


def ultralytics(root, yaml=YAML, label=f"1 {BOX}"):
    labels = {"labels/train/a.txt": label, "labels/val/b.txt": f"0 {BOX}"}
    return tree(
        root, "images/train/a.jpg", "images/val/b.jpg", labels, {"data.yaml": yaml} if yaml else {}
    )


def roboflow(root, yaml, val="valid"):
    labels = {"train/labels/a.txt": f"1 {BOX}", f"{val}/labels/b.txt": f"0 {BOX}"}
    return tree(root, "train/images/a.jpg", f"{val}/images/b.jpg", labels, {"data.yaml": yaml})


def darknet(root):
    settings = "classes = 2\ntrain = data/train.txt\nnames = data/obj.names\nbackup = backup/\n"
    texts = {
        "obj.data": settings,
        "obj.names": "cat\ndog\n",
        "train.txt": "data/obj_train_data/b.jpg\ndata\\obj_train_data\\a.jpg\n",
        "obj_train_data/a.txt": f"1 {BOX}",
    }
    return tree(root, "obj_train_data/a.jpg", "obj_train_data/b.jpg", texts)


def label_img(root):
    return tree(root, "a.jpg", "b.jpg", "c.jpg", {"a.txt": f"1 {BOX}", "classes.txt": "cat\ndog"})


def opened(path, splits=(), **options):
    with open_raw(path, None, options, splits) as raw:
        assert raw.format.name == "yolo"
        return raw.splits


def found(path, *splits, **options):
    return {
        split: [(row["file_name"], row["labels"].tolist()) for row in rows_of(source)]
        for split, source in opened(path, splits, **options).items()
    }


def classes(path):
    return next(iter(opened(path).values())).metadata.classes.get("labels")


def first_row(path):
    return rows_of(opened(path)["train"])[0]


def test_boxes_are_in_pixels_and_background_images_stay(tmp_path):
    ultralytics(tmp_path, label=f"\ufeff1 {BOX}\r\n\r\n0.0\t0.5 0.5 1.005 1 ")
    more = "images/train/b.rf.1.png", "images/train/in/c.jpg", {"labels/train/b.rf.1.txt": ""}
    source = opened(tree(tmp_path, *more))["train"]
    full, *empty = check_source(source)
    assert list(full) == ["image", "boxes", "labels", "width", "height", "file_name"]
    assert (full["image"], full["width"], full["height"]) == (picture("images/train/a.jpg"), 8, 6)
    np.testing.assert_allclose(full["boxes"], [[2, 0, 6, 3], [-0.02, 0, 8.02, 6]], rtol=1e-6)
    assert (full["labels"].tolist(), source.metadata.classes) == (
        [1, 0],
        {"labels": ["cat", "dog"]},
    )
    shapes = [(row["file_name"], row["boxes"].shape) for row in empty]
    assert shapes == [("b.rf.1.png", (0, 4)), ("in/c.jpg", (0, 4))]


@pytest.mark.parametrize(
    "paths",
    [
        "path: coco8\ntrain: images/train\nval: images/val\ntest:",
        "path: C:\\Users\\me\\test\ntrain: images\\train\nval: Images\\Val\ntest: null",
        "train: /content/x/images/train/\nvalidation: ../images/valid",
        "train: [images/train]\nval: ./images/val",
        "",
    ],
)
def test_paths_of_other_machines(tmp_path, paths):
    ultralytics(tmp_path, f"{paths}\nnames: [cat, dog]")
    assert found(tmp_path) == found(tmp_path / "data.yaml") == BOTH


def test_a_yaml_file_apart_from_its_data(tmp_path):
    ultralytics(tmp_path / "sets/pets", yaml=None)
    tree(tmp_path, {"cfg/pets.yml": f"path: ../sets/pets\n{YAML}"})
    assert found(tmp_path / "cfg/pets.yml") == found(tmp_path) == BOTH


def test_roboflows_paths_stay_inside_the_dataset(tmp_path):
    yaml = "train: ../train/images\nval: ../valid/images\nnc: 2\nnames: [cat, dog]"
    assert list(found(roboflow(tmp_path / "one", yaml))) == ["train", "valid"]
    assert (
        found(roboflow(tmp_path / "two", yaml.replace("../train/images", "train"), "val")) == BOTH
    )
    tree(tmp_path, "train/images/other.jpg")
    with pytest.warns(MindRecordWarning, match="could be .*one/train/images or "):
        assert found(tmp_path / "one")["train"] == BOTH["train"]


def test_an_absent_split_is_reported_and_not_taken_for_another(tmp_path):
    with pytest.warns(MindRecordWarning, match="no images at `test: ../test/images`"):
        assert found(ultralytics(tmp_path, f"{YAML}test: ../test/images")) == BOTH


def test_darknet(tmp_path):
    expected = {"train": [("b.jpg", []), ("a.jpg", [1])]}
    root = darknet(tmp_path / "images" / "set")
    assert found(root) == found(root / "obj.data") == expected
    assert classes(root) == ["cat", "dog"]
    (root / "obj.data").unlink()
    assert (found(root), classes(root)) == (expected, ["cat", "dog"])


def test_a_list_of_images(tmp_path):
    lines = "./images/val/b.jpg\ndata/images/train/a.jpg\ndata/images/train/gone.jpg"
    tree(ultralytics(tmp_path, "path: .\ntrain: train.txt\nnc: 2"), {"train.txt": lines})
    source = opened(tmp_path)["train"]
    assert list(source.take([0, 1])["file_name"]) == ["val/b.jpg", "train/a.jpg"]
    with pytest.raises(DataError, match=r"train\.txt, line 3: there is no image .*gone"):
        source.take([2])


def test_folders_with_no_settings(tmp_path):
    root = ultralytics(tmp_path / "bare", yaml=None)
    assert (found(root), classes(root)) == (BOTH, None)
    assert classes(tree(root, {"classes.txt": "cat\r\nhot dog\r\n\r\n"})) == ["cat", "hot dog"]
    with pytest.warns(MindRecordWarning, match="no label files for test"):
        assert found(tree(root, "images/test/c.jpg"))["test"] == [("c.jpg", [])]
    flat = tree(tmp_path / "flat", "images/a.jpg", {"labels/a.TXT": f"7 {BOX}"})
    assert found(flat) == {"data": [("a.jpg", [7])]}
    beside = label_img(tmp_path / "beside")
    assert found(beside) == {"data": [("a.jpg", [1]), ("b.jpg", []), ("c.jpg", [])]}
    assert classes(beside) == ["cat", "dog"]


def test_many_backgrounds_do_not_hide_the_labels(tmp_path):
    for number in range(20):
        tree(tmp_path, f"{number:02}.jpg", {f"{number:02}.txt": f"0 {BOX}" * (number == 19)})
    assert found(tmp_path)["data"][-1] == ("19.jpg", [0])


@pytest.mark.parametrize(
    "files",
    [
        ["a.jpg", {"a.txt": "1 cat on a mat"}],
        ["images/a.jpg", {"labels/a.txt": "3"}],
        ["train/cat/a.jpg", "val/cat/b.jpg", {"data.yaml": "train: train\nval: val\nnames: [cat]"}],
        ["cat/a.jpg", "cat/b.jpg", "cat/c.jpg", {"cat/a.txt": f"0 {BOX}"}],
        [{"numbers.txt": f"0 {BOX}"}, "plot.png"],
    ],
)
def test_what_is_not_yolo(tmp_path, files):
    assert not FORMATS[0].detect(tree(tmp_path, *files))


def test_labels_outside_the_source_do_not_count(tmp_path):
    assert [each.name for each in detected(ultralytics(tmp_path) / "images")] == ["imagefolder"]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("names: [no, 007]", ["no", "007"]),
        ("names:\n  1: on\n  0: 猫", ["猫", "on"]),
        ("nc: 2", ["class_0", "class_1"]),
        ("names: !!python/tuple [a, b]", ["a", "b"]),
    ],
)
def test_names_stay_text(tmp_path, settings, expected):
    assert classes(ultralytics(tmp_path, f"train: images\n{settings}")) == expected


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("names: {0: a, 2: b}", "no class 1"),
        ("nc: 3\nnames: [a, b]", "counts 3 classes, but 2"),
        ("nc: 999999999", "from 1 to 100,000"),
        ("names: [[a], b]", "not plain text"),
        ("names: gone.txt", "no file gone.txt"),
        ("names: [a, b\nnc: 2", "line 3: this is not sound YAML"),
        ("nc: 2\nkpt_shape: [3, 4]", "kpt_shape"),
        (f"x: &x {'x' * 2000}\nnames: [{'*x,' * 600}]", "aliases"),
        ("names: " + "- " * 9 + "a", "not sound YAML"),
        ("names:\n" + "- " * 2000, "nested too deeply"),
        ("names: [a]\n" + "#" * 2**20, "limit"),
    ],
    ids=range(11),
)
def test_bad_settings(tmp_path, settings, message):
    with pytest.raises(DataError, match=rf"data\.yaml.*{message}"):
        opened(ultralytics(tmp_path, f"train: images\n{settings}"))


def test_nothing_is_run(tmp_path):
    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    yaml = f"{YAML}download: open({str(tmp_path / 'ran')!r}, 'w')"
    with pytest.raises(DataError, match=r"no images at `train: images/train`.*Nothing is down"):
        opened(tree(tmp_path / "absent", {"data.yaml": yaml}))
    root = tree(ultralytics(tmp_path / "set", yaml), {"labels/train.cache": pickle.dumps(Touch())})
    assert found(root) == BOTH
    assert not (tmp_path / "ran").exists()


def test_polygons_and_oriented_boxes(tmp_path):
    label = f"1 0.25 0.5 0.5 0.1 1 1\n0 {BOX}\n0 -0.25 0.5 0.5 0 1.25 0.5 0.5 1"
    splits = opened(ultralytics(tmp_path, label=label))
    (row,) = check_source(splits["train"])
    outlines = [[[2, 3, 4, 0.6, 8, 6]], [], [[-2, 3, 4, 0, 10, 3, 4, 6]]]
    assert json.loads(row["segmentation"]) == outlines
    np.testing.assert_allclose(row["boxes"], [[2, 0.6, 8, 6], [2, 0, 6, 3], [-2, 0, 10, 6]])
    assert rows_of(splits["val"])[0]["segmentation"] == "[[]]"


@pytest.mark.parametrize(
    ("width", "points", "visibility"), [(3, "0.25 0.5 1 0 0 0", 1), (2, "0.25 0.5 0 0", 2)]
)
def test_poses(tmp_path, width, points, visibility):
    ultralytics(tmp_path, f"{YAML}kpt_shape: [2, {width}]", f"1 {BOX} {points}")
    splits = opened(tree(tmp_path, "images/train/z.jpg"))
    full, empty = check_source(splits["train"])
    assert full["keypoints"].tolist() == [[[2, 3, visibility], [0, 0, 0]]]
    assert (full["boxes"].tolist(), empty["keypoints"].shape) == ([[2, 0, 6, 3]], (0, 2, 3))
    with pytest.raises(DataError, match=r"b\.txt, line 1: 4 numbers .* `kpt_shape` asks"):
        rows_of(splits["val"])


def test_polygons_that_may_be_poses(tmp_path):
    lines = "".join(f"{label} {BOX} 0 0 1 1 0 1\n" for label in (0, 1))
    with pytest.warns(MindRecordWarning, match="If they are poses"):
        opened(tree(tmp_path, "a.jpg", {"a.txt": lines}))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"2 {BOX}", "class is 2, not a whole number from 0 to 1"),
        (f"0.5 {BOX}", "class is 0.5"),
        (f"cat {BOX}", "expected numbers"),
        ("0 0,5 0,5 1 1", "expected numbers"),
        ("0 4 3 2 2", "4 is not a fraction"),
        ("0 0.5 nan 1 1", "nan is not a fraction"),
        ("0 0.5 0.5 -0.005 1", "negative size"),
        (f"0 {BOX} 0.9", "5 numbers follow"),
        (f"0 {BOX} 0 0 2 1 1 2", "2 is not a fraction.*kpt_shape"),
    ],
)
def test_a_bad_line_makes_its_image_a_bad_item(tmp_path, line, message):
    splits = opened(ultralytics(tmp_path, label=f"0 {BOX}\n{line}"))
    with pytest.raises(DataError, match=rf"a\.txt, line 2: .*{message}"):
        rows_of(splits["train"])
    assert len(rows_of(splits["val"])) == 1


def test_coordinates_are_on_the_upright_photo(tmp_path):
    tree(ultralytics(tmp_path), {"images/train/a.jpg": photo(6)})
    with pytest.warns(MindRecordWarning, match=r"EXIF .*\(1\): images/train/a\.jpg"):
        row = first_row(tmp_path)
    assert (row["width"], row["height"], row["boxes"].tolist()) == (6, 8, [[1.5, 0, 4.5, 4]])


def test_repeats_are_reported(tmp_path):
    with pytest.warns(MindRecordWarning, match=r"repeat a line \(1\): .*a\.txt"):
        assert found(ultralytics(tmp_path / "line", label=f"1 {BOX}\n1 {BOX}")) == BOTH
    with pytest.warns(MindRecordWarning, match=r"images of train again \(1\)"):
        twice = found(ultralytics(tmp_path / "list", "train: [images, images/val]\nnc: 2"))
    assert len(twice["train"]) == 2
    with pytest.warns(MindRecordWarning, match=r"images of val in train too \(2\)"):
        opened(ultralytics(tmp_path / "splits", "train: images\nval: images\nnc: 2"))
    label_img(tmp_path / "copy"), label_img(tmp_path / "copy/copy")
    with pytest.warns(MindRecordWarning, match="have the same bytes"):
        opened(tmp_path / "copy")


def test_two_datasets_are_refused(tmp_path):
    for name, yaml in ("bare", None), ("described", YAML):
        ultralytics(tmp_path / name / "v1", yaml), ultralytics(tmp_path / name / "v2", yaml)
        with pytest.raises(DataError, match=r"(?s)several datasets.*v1.*v2"):
            opened(tmp_path / name)
    label_img(tmp_path / "names/one"), label_img(tmp_path / "names/two")
    with pytest.raises(DataError, match="name different classes"):
        opened(tree(tmp_path / "names", {"two/classes.txt": "dog\ncat"}))


def test_dotas_labels_are_refused_by_name(tmp_path):
    files = {"train/labelTxt/a.txt": "1 1 5 1 5 4 1 4 cat 0", "data.yaml": "train: train\nnc: 1"}
    with pytest.raises(DataError, match="labelTxt has oriented boxes in pixels"):
        opened(tree(tmp_path, "train/images/a.jpg", files))


def test_what_is_left_out_is_named(tmp_path):
    tree(ultralytics(tmp_path), "images/extra/c.jpg", {"labels/val/gone.txt": f"0 {BOX}"})
    images, labels = result_of(tmp_path).report[1]
    assert images.endswith("in no split of the dataset: images/extra/c.jpg.")
    assert labels.endswith("has them as its labels: labels/val/gone.txt.")
    with pytest.warns(MindRecordWarning, match=r"gone\.txt"):
        opened(tmp_path / "data.yaml")


def test_choosing_splits_and_files(tmp_path):
    assert found(ultralytics(tmp_path / "u"), "VAL") == {"val": BOTH["val"]}
    assert found(tmp_path / "u", exclude=["val"]) == {"train": BOTH["train"]}
    assert found(darknet(tmp_path / "d"), exclude=["b.jpg"]) == {"train": BOTH["train"]}


@pytest.mark.parametrize(
    "sample", [ultralytics, lambda root: ultralytics(root, yaml=None), darknet, label_img]
)
def test_the_account(tmp_path, sample):
    check_account(sample(tmp_path / "sample"), tmp_path)


def test_the_corpus(corpus):
    (row,) = check_source(opened(corpus / "sources/yolo-darknet")["train"])
    np.testing.assert_allclose(row["boxes"], [[0, 2, 4, 4], [3, 3, 5, 6]], atol=1e-4)
    assert row["labels"].tolist() == [2, 4]
    splits = found(corpus / "sources/yolo-ultralytics")
    assert {name: len(rows) for name, rows in splits.items()} == {"train": 3, "valid": 1, "test": 1}
    assert (splits["train"][0][1], splits["test"][0][1]) == ([], [0] * 4)


def their_epoch(path):
    import mindspore.dataset as ds

    data = ds.MindDataset(path, shuffle=False, num_parallel_workers=1)
    return list(data.create_dict_iterator(num_epochs=1, output_numpy=True))


@pytest.mark.compat
@pytest.mark.parametrize(
    ("settings", "points", "column", "expected"),
    [
        ("kpt_shape: [1, 3]", "1 1 2", "keypoints", [[[8, 6, 2]]]),
        ("", "1 1", "segmentation", "[[[4.0,1.5,4.0,3.0,8.0,6.0]]]"),
    ],
)
def test_mindspore_reads_the_result(mindspore, tmp_path, settings, points, column, expected):
    source = ultralytics(tmp_path / "in", YAML + settings, f"1 {BOX} {points}")
    mindrecord.convert(source, tmp_path / "out", split="train")
    (row,) = mindspore(their_epoch, str(tmp_path / "out/train.mindrecord"))
    assert (row[column].tolist(), row["labels"].tolist(), row["width"]) == (expected, [1], 8)
    assert row["boxes"].tolist() == first_row(source)["boxes"].tolist()
    assert row["image"].tobytes() == picture("images/train/a.jpg")


@pytest.mark.parametrize(
    ("images", "labels"),
    [
        ("{}/img", "{}/label"),
        ("{}_images", "{}_labels"),
        ("images_{}", "labels_{}"),
        ("Images/{}", "Annotations/{}"),
    ],
)
def test_home_made_names_of_folders(tmp_path, images, labels):
    for split, name, label in ("train", "a", 1), ("val", "b", 0):
        text = {f"{labels.format(split)}/{name}.txt": f"{label} {BOX}"}
        tree(tmp_path, f"{images.format(split)}/{name}.jpg", text)
    assert found(tmp_path) == BOTH


def test_labels_outrank_annotations_of_another_kind(tmp_path):
    texts = {"labels/a.txt": f"1 {BOX}", "annotations/b.txt": "684,8,273,116,0,0,0,0"}
    with pytest.warns(MindRecordWarning, match="annotations/b.txt"):
        rows = found(tree(tmp_path, "images/a.jpg", "images/b.jpg", texts))
    assert rows == {"data": [("a.jpg", [1]), ("b.jpg", [])]}


def test_a_blank_line_among_the_names_may_shift_them(tmp_path):
    tree(label_img(tmp_path), {"classes.txt": "cat\n\ndog\nbird\n"})
    with pytest.warns(MindRecordWarning, match="classes.txt, line 2 is blank"):
        assert opened(tmp_path)["data"].metadata.classes == {"labels": ["cat", "dog", "bird"]}

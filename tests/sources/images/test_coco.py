"""COCO's entries: their columns, how files are joined, and what is wrong with them."""

import json
import tracemalloc
from contextlib import nullcontext

import pytest

import mindrecord
from mindrecord.errors import DataError, MindRecordWarning
from mindrecord.sources.images.coco import open_coco
from tests.sources.accounting import check_account
from tests.sources.contract import check_source, rows_of
from tests.sources.images.coco_samples import coco, every_task, image, thing
from tests.sources.images.samples import picture, tree


def lists(rows, name):
    return [row[name].tolist() for row in rows]


def only_split(root, text, *pictures):
    (source,) = open_coco(tree(root, {"a.json": text}, *pictures or ["1.png"])).values()
    return source


def warns(pattern):
    return pytest.warns(MindRecordWarning, match=pattern)


def test_the_files_of_a_split_are_joined_by_id(tmp_path):
    with warns("another file gives the objects.*panoptic_val2017"):
        source = open_coco(every_task(tmp_path))["val"]
    five, two, zero = rows = check_source(source)
    assert [(row["image_id"], row["file_name"]) for row in rows] == [
        (id, f"{id}.png") for id in (5, 2, 0)
    ]
    assert (zero["image"], zero["width"], zero["height"]) == (picture("val2017/0.png"), 8, 6)
    assert zero["boxes"].ravel() == pytest.approx([0.1, 0.7, 3.4, 4.7, 1, 2, 3, 5, 1, 2, 4, 6])
    assert lists(rows, "labels") == [[0], [], [2, 0, 2]]
    assert lists(rows, "iscrowd") == [[0], [], [0, 1, 0]]
    assert zero["segmentation"] == (
        '[[[1,1,4.25,1,4,5],[0,0,1,0,1,1,0,1]],{"counts":[8,3,3,3,31],"size":[6,8]},[]]'
    )
    assert (five["segmentation"], two["segmentation"]) == ("[[]]", "[]")
    absent = [[0, 0, 0]] * 2
    assert zero["keypoints"].tolist() == [[[0, 0, 0], [2, 2, 2]], absent, [[1, 2, 2], [3.5, 4, 1]]]
    assert (five["keypoints"].tolist(), two["keypoints"].shape) == ([absent], (0, 2, 3))
    assert [json.loads(row["captions"]) for row in rows] == [['un "café"', "two"], [], ["a dog"]]
    assert source.metadata.classes == {"labels": ["cat", "unused", "dog"]}
    origin = source.metadata.origin["coco"]
    assert origin["category_ids"] == [0, 3, 7]
    assert origin["categories"][2]["keypoints"] == ["nose", "tail"]


@pytest.mark.filterwarnings("ignore:.*annotations.attributes")
@pytest.mark.parametrize(
    ("sample", "labels", "extras"),
    [
        ("coco", {"train": [[1]], "val": [[0, 1]]}, ["segmentation", "captions"]),
        ("coco-roboflow", {"test": [[]]}, []),
        ("coco-keypoints", {"test": [[0], [0]]}, ["keypoints"]),
    ],
)
def test_the_corpus(corpus, tmp_path, sample, labels, extras):
    converted = mindrecord.convert(corpus / "sources" / sample, tmp_path)
    assert converted.format == "coco"
    assert all(group.reason.is_harmless for group in converted.account.left_out)
    for split, expected in labels.items():
        rows = list(mindrecord.open(tmp_path, split=split))
        assert lists(rows, "labels") == expected
        assert list(rows[0])[8:] == extras


@pytest.mark.parametrize("file", ["annotations/instances_val.json", "val/flies.json"])
def test_every_file_is_accounted_for(tmp_path, file):
    check_account(tree(tmp_path / "raw", {file: coco()}, "val/1.png"), tmp_path)


def test_inspect_shows_the_category_ids(tmp_path, run):
    run("convert", tree(tmp_path / "raw", {"a.json": coco()}, "1.png"), tmp_path / "out")
    shown = json.loads(run("inspect", tmp_path / "out", "--json").output)
    assert shown["splits"]["data"]["coco"]["category_ids"] == [0, 3, 7]


def test_splits_share_columns_and_classes_whichever_are_asked_for(tmp_path):
    posed = thing("b", 9, keypoints=[1, 1, 2], segmentation=[[1, 1, 2, 2, 1, 2]])
    files = {
        "train.json": coco(),
        "val.json": coco([image("b")], [posed], [{"id": 9, "name": "owl"}]),
    }
    mindrecord.convert(tree(tmp_path / "raw", files, "1.png", "b.png"), tmp_path, split="train")
    (row,) = mindrecord.open(tmp_path)
    assert (row["image_id"], row["segmentation"]) == ("1", "[[]]")
    assert row["keypoints"].tolist() == [[[0, 0, 0]]]
    sources = open_coco(tmp_path / "raw")
    assert sources["train"].metadata == sources["val"].metadata
    assert lists(rows_of(sources["val"]), "labels") == [[3]]


def test_classes_are_joined_by_name_where_ids_disagree(tmp_path):
    others = [{"id": 1, "name": "dog"}, {"id": 7, "name": "owl"}]
    files = {
        "train.json": coco([1, 2]),
        "val.json": coco([3], [thing(3, 7), thing(3, 1)], others),
        "test.json": coco([4], [thing(4, 0)], False),
    }
    with warns("different ids.*dog, owl"):
        sources = open_coco(tree(tmp_path, files, *(f"{id}.png" for id in range(1, 5))))
    assert sources["val"].metadata.classes == {"labels": ["cat", "unused", "dog", "owl"]}
    assert sources["val"].metadata.origin["coco"]["category_ids"] == [0, 3, 1, 7]
    labels = {name: lists(rows_of(source), "labels") for name, source in sources.items()}
    assert labels == {"train": [[2], []], "val": [[3, 2]], "test": [[0]]}


@pytest.mark.parametrize(
    ("categories", "names"),
    [(False, ["0", "7"]), ([{"id": 0, "name": "car"}, {"id": 7, "name": "car"}], ["car", "car"])],
)
def test_categories_without_names_or_with_one_name_stay_apart(tmp_path, categories, names):
    source = only_split(tmp_path, coco([1], [thing(1, 7), thing(1, 0)], categories))
    assert source.metadata.classes == {"labels": names}
    assert lists(rows_of(source), "labels") == [[1, 0]]


def test_keypoints_are_padded_to_the_largest_count(tmp_path):
    things = [thing(keypoints=[1, 2, 2]), thing(keypoints=[]), thing(keypoints=[3, 4, 1, 5, 6, 2])]
    none = [0, 0, 0]
    expected = [[[1, 2, 2], none], [none, none], [[3, 4, 1], [5, 6, 2]]]
    assert lists(rows_of(only_split(tmp_path, coco([1], things))), "keypoints") == [expected]


@pytest.mark.parametrize(
    ("posed", "message", "points"),
    [
        (thing(id=2), "match none.*boxes of their own", [0, 5]),
        (thing(1, 0, id=1), "match none", [0, 5]),
        (thing(bbox=[5, 5, 1, 1], id=1), "but another box", [5]),
    ],
)
def test_keypoints_that_do_not_match_are_kept_and_reported(tmp_path, posed, message, points):
    files = {
        "instances_val.json": coco([1], [thing(id=1)]),
        "person_keypoints_val.json": coco([1], [posed | {"keypoints": [5, 5, 2]}]),
    }
    with warns(message):
        (row,) = rows_of(open_coco(tree(tmp_path, files, "1.png"))["val"])
    assert row["keypoints"][:, 0, 0].tolist() == points


def test_files_that_number_their_images_differently_are_joined_by_name(tmp_path):
    captions = coco([image(1, "2.png")], [{"image_id": 1, "caption": "two"}])
    files = {"instances_val.json": coco([1, 2]), "captions_val.json": captions}
    rows = rows_of(open_coco(tree(tmp_path, files, "1.png", "2.png"))["val"])
    assert [row["captions"] for row in rows] == ["[]", '["two"]']


def test_a_panoptic_file_alone_gives_its_segments(tmp_path):
    with warns("annotations.file_name"):  # The name of its PNG.
        source = open_coco(every_task(tmp_path) / "annotations/panoptic_val2017.json")["val"]
    assert lists(rows_of(source), "iscrowd") == [[], [], [1, 0]]
    assert "captions" not in source.schema


@pytest.mark.parametrize(
    ("shape", "box"),
    [
        ({"segmentation": [[1, 2, 3, 2, 2, 5], [0.5, 3, 1, 3, 1, 4]]}, [0.5, 2, 3, 5]),
        ({"segmentation": {"counts": [8, 3, 3, 3, 31], "size": [6, 8]}}, [1, 2, 3, 5]),
        ({"segmentation": {"counts": "8330l0", "size": [6, 8]}}, [1, 2, 3, 5]),
        ({"segmentation": {"counts": [10, 4, 34], "size": [6, 8]}}, [1, 0, 3, 6]),
        ({"keypoints": [0, 0, 0, 2, 5, 1, 4, 3, 2]}, [2, 3, 4, 5]),
    ],
)
def test_a_shape_without_a_box_gets_its_bounds(tmp_path, shape, box):
    source = only_split(tmp_path, coco([1], [thing(bbox=[], **shape)]))
    assert lists(rows_of(source), "boxes") == [[box]]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_people_write_it(tmp_path, encoding):
    loose = thing("1", "7", ["1", 2, "3.0", 4], iscrowd=True, area=float("nan"), segmentation=None)
    document = json.loads(coco([{"id": 1.0, "file_name": "é\\NaN b.c.png"}] * 2, [loose]))
    text = json.dumps(document, indent=1, ensure_ascii=False).replace("\n", "\r\n")
    (row,) = rows_of(only_split(tmp_path, text.encode(encoding), "é/NaN b.c.png"))
    assert list(row)[4:] == ["image_id", "width", "height", "file_name"]
    assert list(row.values())[4:] == [1, 8, 6, "é\\NaN b.c.png"]
    assert [row[name].tolist() for name in list(row)[1:4]] == [[[1, 2, 4, 6]], [2], [1]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (coco([image(1, width=16, height=12)]), r"1.png \(8x6, not 16x12\)"),
        (coco([1], [thing(bbox=None)]), r"no box, shape or caption: annotations \(1\)"),
        (
            coco([image(1, site=2)], [thing(attributes={})], videos=[]),
            "keys: annotations.attributes, images.site, videos",
        ),
    ],
)
def test_what_is_not_stored_or_does_not_fit_is_reported(tmp_path, text, message):
    with warns(message):
        assert len(only_split(tmp_path, text)) == 1


@pytest.mark.filterwarnings("ignore:Bad items", "ignore:Left out")
@pytest.mark.parametrize(
    ("images", "bad", "message", "kept"),
    [
        ([], thing(2, 99), r"annotations\[1\]: no category has its category_id, 99", [1]),
        ([], thing(2, None), "no category_id", [1]),
        ([], thing(2, bbox=[1, 2, 3, 4, 5]), "5 numbers", [1]),
        ([], thing(2, bbox=[1, 2, -3, 4]), "negative", [1]),
        ([], thing(2, bbox=[1, float("nan"), 3, 4]), "nan, which is no coordinate", [1]),
        ([], thing(2, bbox="wide"), "got `str` at `bbox`", [1]),
        ([], thing(2, segmentation=[[1, float("inf")]]), "segmentation has inf", [1]),
        ([], thing(2, iscrowd=-1), "iscrowd is -1", [1]),
        ([], thing(2, keypoints=[1, 2]), "not x, y and v", [1]),
        ([], thing(2, keypoints=[1] * 30_003), "limit of 10,000", [1]),
        ([], thing(2, bbox=[], segmentation={"counts": [99], "size": [6, 8]}), "not fit", [1]),
        ([], thing(9), "no image has its image_id, 9", [1, 2]),
        ([], 5, "expected `object`", [1, 2]),
        ([{"id": 3}], thing(), r"images\[2\]: it has no usable file_name", [1, 2]),
        ([3], thing(), "3.png: No such file", [1, 2]),
        ([image(2, "x.png")], thing(), "two images have the id 2: 2.png, x.png", [1]),
        ([image(3, "../x.png")], thing(), "leads out of", [1, 2]),
    ],
)
def test_a_bad_item_stops_or_is_skipped(tmp_path, images, bad, message, kept):
    text = coco([1, 2, *images], [thing(), bad])
    raw = tree(tmp_path / "raw", {"a.json": text}, "1.png", "2.png", "../x.png")
    with pytest.raises(DataError, match=f"{message}.*on_error"):
        mindrecord.convert(raw, tmp_path / "out")
    mindrecord.convert(raw, tmp_path / "out", on_error="skip")
    assert [row["image_id"] for row in mindrecord.open(tmp_path / "out")] == kept


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (coco()[:-9], "not sound JSON: input data was truncated"),
        (coco().replace("dog", "d\xe9").encode("latin-1"), "save it as UTF-8"),
        (coco(info="[]").replace('"[]"', "[" * 10**6), "nested too deeply"),
        (coco(categories=[{"id": 1, "name": n} for n in "ab"]), "'a' and 'b' have the same id"),
        (coco(categories=[{"id": 1}]), "missing required field `name`"),
        ("[]", "is no COCO file"),
        ("{}", 'no list "images"'),
    ],
    ids=range(7),
)
def test_a_bad_file_is_refused(tmp_path, text, message):
    with pytest.raises(DataError, match=f"a.json.*{message}"):
        open_coco(tree(tmp_path, {"a.json": text}, "1.png") / "a.json")


@pytest.mark.parametrize(
    "change", [{"bbox": [0, 0, 1, 1]}, {"segmentation": [[2, 1]]}, {"keypoints": [2, 1, 2]}]
)
def test_the_fingerprint_follows_the_annotations(tmp_path, change):
    first = thing(segmentation=[[1, 1]], keypoints=[1, 1, 2])
    before, after = (only_split(tmp_path, coco([1], [each])) for each in (first, first | change))
    assert before.fingerprint() != after.fingerprint()


def test_memory_stays_near_twice_the_file(tmp_path):
    text = coco([1], [thing(segmentation=[[123.45] * 48], id=id) for id in range(2000)])
    tree(tmp_path, {"a.json": text}, "1.png")
    open_coco(tmp_path)  # What is loaded on first use does not count.
    tracemalloc.start()
    try:
        open_coco(tmp_path)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 2.7 * len(text)


@pytest.mark.parametrize(
    ("boxes", "doubt"),
    [
        ([[0.1, 0.2, 0.5, 0.5], [0, 0, 1, 1]], "may be fractions"),
        ([[5, 3, 8, 6], [0, 0, 2, 2]], "1 of 2 boxes pass the edge.*left, top, right and bottom"),
        ([[5, 3, 8, 6], [4, 4, 2, 2]], None),
        ([[0, 0, 8, 6], [0, 0, 0, 0]], None),
    ],
)
def test_boxes_that_seem_measured_in_another_way(tmp_path, recwarn, boxes, doubt):
    with warns(doubt) if doubt else nullcontext():
        source = only_split(tmp_path, coco([1], [thing(bbox=box) for box in boxes]))
    left, top, width, height = boxes[0]
    assert rows_of(source)[0]["boxes"][0] == pytest.approx([left, top, left + width, top + height])
    assert not recwarn.list

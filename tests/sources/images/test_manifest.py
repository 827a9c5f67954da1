import json

import pytest

from mindrecord.errors import DataError, MindRecordWarning
from mindrecord.sources.formats import find_format
from mindrecord.sources.images.manifest import FORMATS, open_manifest
from tests.sources.accounting import check_account, result_of
from tests.sources.contract import check_source, rows_of
from tests.sources.images.samples import annotation, picture, tree
from tests.sources.images.samples import manifest_line as line
from tests.sources.images.test_voc import TRIANGLE, outlined

BOXES = {"type": "modelarts/object_detection", "annotation-loc": "a.xml"}


def manifest(root, *lines, name="set.manifest"):
    return tree(root, "a.jpg", "b.jpg", {name: "".join(lines)}) / name


def test_classification(tmp_path):
    path = manifest(tmp_path, line("b.jpg", "TRAIN", "rose"), line("a.jpg", "Eval", "daisy"))
    assert find_format(path).name == find_format(tmp_path).name == "manifest"
    splits = open_manifest(tmp_path)
    assert {name: check_source(source) for name, source in splits.items()} == {
        "train": [{"image": picture("b.jpg"), "label": 1, "file_name": "b.jpg"}],
        "eval": [{"image": picture("a.jpg"), "label": 0, "file_name": "a.jpg"}],
    }
    assert splits["eval"].metadata.classes == {"label": ["daisy", "rose"]}


def test_several_labels_make_a_list_in_every_split(tmp_path):
    lines = line("a.jpg", "train", "y", "x"), line("b.jpg", "train"), line("b.jpg", "eval", "y")
    splits = open_manifest(manifest(tmp_path, *lines)).values()
    labels = [[row["labels"].tolist() for row in check_source(split)] for split in splits]
    assert labels == [[[1, 0], []], [[1]]]


def test_usage_and_annotations_are_optional(tmp_path):
    path = manifest(tmp_path, line("a.jpg", None, "x"), '{"source": "b.jpg"}')
    with pytest.warns(MindRecordWarning, match="without a label"):
        assert [row["label"] for row in rows_of(open_manifest(path)["data"])] == [0, -1]


def test_task_chooses_between_classes_and_boxes(tmp_path):
    tree(tmp_path, {"a.xml": annotation(("nut", 1, 2, 3.5, 4), size=(0, 0))})
    path = manifest(tmp_path, line("a.jpg", "train", annotation=[BOXES, {"name": "shelf"}]))
    with pytest.raises(DataError, match="`task`"):
        open_manifest(path)
    (row,) = check_source(open_manifest(path, task="detection")["train"])
    assert (row["boxes"].tolist(), row["width"], row["height"]) == ([[1, 2, 3.5, 4]], 8, 6)
    source = open_manifest(path, task="classification")["train"]
    assert source.metadata.classes == {"label": ["shelf"]}


def test_paths_start_at_the_manifest_and_then_at_the_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tree(tmp_path / "cwd", {"a.jpg": picture("other")}, "x/c.jpg"))
    sources = "a.jpg", "x/c.jpg", "x\\c.jpg", f"file://{tmp_path}/set/b.jpg"
    path = manifest(tmp_path / "set", *(line(source, "train", "x") for source in sources))
    images = [row["image"] for row in rows_of(open_manifest(path)["train"])]
    assert images == list(map(picture, ["a.jpg", "x/c.jpg", "x/c.jpg", "b.jpg"]))


def test_the_longest_remote_prefix_is_mapped(tmp_path):
    path = manifest(tmp_path, line("obs://bucket/in/a.jpg", "train", "x"))
    with pytest.raises(DataError, match=r"line 1: obs://.*prefix_map="):
        rows_of(open_manifest(path)["train"])
    prefixes = {"obs://bucket": "nowhere", "obs://bucket/in": str(tmp_path)}
    (row,) = rows_of(open_manifest(path, prefix_map=prefixes)["train"])
    assert (row["image"], row["file_name"]) == (picture("a.jpg"), "obs://bucket/in/a.jpg")


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ('{"source": "b.jpg", \n', "truncated"),
        ('{"usage": "train"}\n', "source"),
        (line("b.jpg", "../up", "x"), "usage"),
        (line("gone.jpg", "train", "x"), "no file gone.jpg"),
        (line("b.jpg", "train", ""), "no name"),
        (line("b.jpg", "train", annotation=[{"type": "modelarts/text_entity"}]), "text_entity"),
    ],
)
def test_a_bad_line_is_one_bad_item(tmp_path, bad, message):
    errors = []
    path = manifest(tmp_path, line("a.jpg", "train", "x"), bad)
    source = open_manifest(path, on_error=errors.append)["train"]
    batches = [batch for part in source.partitions() for batch in source.scan(part, errors.append)]
    assert [name for batch in batches for name in batch["file_name"]] == ["a.jpg"]
    (error,) = map(str, errors)
    assert "set.manifest, line 2" in error and message in error


def test_other_json_lines_are_not_a_manifest(tmp_path):
    assert FORMATS[0].detect(manifest(tmp_path, line("a.jpg", "train", "x"), name="a.json"))
    other = json.dumps({"source": "wiki", "usage": "train", "text": "x"})
    assert not FORMATS[0].detect(manifest(tmp_path, other, name="b.jsonl"))


def test_a_manifest_is_found_further_down(tmp_path):
    tree(tmp_path, {"tools/label.exe.manifest": "<assembly/>"})
    manifest(tmp_path / "export/V1", line("a.jpg", "train", "x"))
    assert find_format(tmp_path).name == "manifest"
    assert rows_of(open_manifest(tmp_path)["train"])[0]["image"] == picture("a.jpg")


def test_two_manifests_are_named(tmp_path):
    manifest(tmp_path, name="V1.manifest"), manifest(tmp_path, name="V2.manifest")
    with pytest.raises(DataError, match=r"(?s)several datasets.*V1.*V2"):
        open_manifest(tmp_path)


@pytest.mark.parametrize("type", ["image_classification", "ModelArts/Image_Classification"])
def test_a_type_needs_no_prefix(tmp_path, type):
    text = line("a.jpg", None, annotation=[{"type": type, "name": "x"}])
    path = manifest(tmp_path, text, name="lines.jsonl")
    assert find_format(path).name == "manifest"
    assert open_manifest(path)["data"].metadata.classes == {"label": ["x"]}


@pytest.mark.parametrize("type", ["object_detection", "modelarts/image_segmentation", None])
def test_polygons_through_annotation_loc(tmp_path, type):
    tree(tmp_path, {"a.xml": outlined(TRIANGLE)})
    note = {"type": type, "annotation_loc": "a.xml"}
    path = manifest(tmp_path, line("a.jpg", "train", annotation=[note]), line("b.jpg", "eval"))
    full, empty = (check_source(source)[0] for source in open_manifest(path).values())
    assert full["boxes"].tolist() == [[1, 2, 4.5, 6]]
    assert json.loads(full["segmentation"]) == [[[1, 5, 4.5, 2, 3, 6]]]
    assert (empty["segmentation"], empty["width"]) == ("[]", 8)


def test_a_size_other_than_the_stated_one(tmp_path):
    tree(tmp_path, {"a.xml": annotation(size=(80, 60))})
    with pytest.warns(MindRecordWarning, match=r"a\.jpg \(8x6, not 80x60\)"):
        open_manifest(manifest(tmp_path, line("a.jpg", "train", annotation=[BOXES])))


def test_annotations_that_are_not_stored_are_reported(tmp_path):
    notes = [BOXES, {"name": "x"}, {"type": "modelarts/text_entity"}]
    manifest(tmp_path, line("a.jpg", "train", annotation=notes), line("b.jpg", "train", "x"))
    result = result_of(tree(tmp_path, {"a.xml": annotation()}), task="classification")
    ((reason, files),), (warning,) = result.report
    assert (reason, files) == (('as they are for task="detection"', True), 1)
    assert warning.endswith("set.manifest: modelarts/text_entity.")


def test_an_excluded_image_has_no_row(tmp_path):
    manifest(tmp_path, line("a.jpg", "train", "x"), line("b.jpg", "eval", "x"))
    assert list(result_of(tmp_path, exclude=["b.jpg"]).rows) == ["train"]


@pytest.mark.parametrize("note", [BOXES, {"name": "x"}])
def test_the_account(tmp_path, note):
    files = {"a.xml": annotation(("nut", 1, 2, 3, 4))} if note is BOXES else {}
    root = tree(tmp_path / "sample", files)
    manifest(root, line("a.jpg", "train", annotation=[note]))
    check_account(root, tmp_path)

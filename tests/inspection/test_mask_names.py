"""Where the names of a mask's classes come from."""

import numpy as np
import pytest
from PIL import Image

import mindrecord
from mindrecord.converters import writing
from mindrecord.converters.writing import _facts
from mindrecord.format.header import Blueprint
from mindrecord.format.schema import Schema
from mindrecord.inspection.page.legend import Legend
from mindrecord.inspection.page.masks import MaskReader, open_mask
from mindrecord.sources.images import mask_classes
from mindrecord.sources.images.voc import open_voc
from tests.helpers import snapshot
from tests.inspection.samples import picture

VOC_PALETTE = [0, 0, 0, 128, 0, 0, 0, 128, 0, 128, 128, 0]


@pytest.mark.parametrize(
    ("file", "text", "names"),
    [
        ("class_names.txt", "__ignore__\n_background_\ncat", {"0": "_background_", "1": "cat"}),
        ("classes.txt", "traffic light", {"0": "background", "1": "traffic light"}),
        ("classes.txt", "km 30\nkm 50", {"0": "background", "1": "km 30", "2": "km 50"}),
        ("classes.txt", "void, road,sky", {"0": "void", "1": "road", "2": "sky"}),
        ("labelmap.txt", "# c\ncat:1,2,3::", {"0": "background", "1": "cat", "#010203": "cat"}),
        ("label_colors.txt", "64 128 64\tAnimal", {"#408040": "Animal"}),
        ("_classes.csv", "Pixel Value, Class\n7, cat", {"7": "cat"}),
        ("id2label.json", '{"3": "cat"}', {"3": "cat"}),
        ("labels.csv", "1.jpg,3", None),
        ("class_dict.csv", "cat,1,2,999", None),
    ],
)
def test_files_of_names(tmp_path, file, text, names):
    (tmp_path / file).write_text(text)
    assert mask_classes.origin_of(tmp_path, True).get("mask_classes") == names


@pytest.mark.parametrize(
    ("values", "palette", "file_name", "names"),
    [
        ([0, 3, 255], VOC_PALETTE, "2007_000032.jpg", ["background", "bird", "void (255)"]),
        ([0, 3], VOC_PALETTE, "000032.jpg", ["background", "3"]),
        ([7, 26], None, "ulm_000001_000019_leftImg8bit.png", ["road", "car"]),
        ([0, 255], None, "", ["background", "255"]),
        ([[0, 0, 0], [1, 2, 3]], None, "", ["background", "#010203"]),
    ],
)
def test_masks_without_stored_names(values, palette, file_name, names):
    mask = Image.fromarray(np.array([values], np.uint8))
    if palette:
        mask.putpalette(palette)
    read = MaskReader(Blueprint(Schema({"mask": {"type": "bytes"}}), ()), "mask", Legend())
    assert [region.name for region in read(mask, file_name).regions] == names
    assert read(open_mask(np.array([[300, -1]])), "").regions[1].name == "300"


def test_names_change_no_resume_no_classes_and_no_merge(tmp_path):
    raw = tmp_path / "raw"
    for folder in "JPEGImages", "SegmentationClass":
        (raw / folder).mkdir(parents=True)
        (raw / folder / "1.png").write_bytes(picture())
    facts = _facts(open_voc(raw), [])
    for name in "cat", "dog":
        (raw / "class_names.txt").write_text(name)
        assert _facts(open_voc(raw), []) == facts
        mindrecord.convert(raw, tmp_path / name)
    with pytest.warns(mindrecord.MindRecordWarning, match="1 in them means cat or dog"):
        mindrecord.merge([tmp_path / "cat", tmp_path / "dog"], tmp_path / "both")
    both = mindrecord.open(tmp_path / "both")
    assert both.classes == []
    assert mask_classes.stored_names(both._source.metadata)["1"] == "cat or dog"


@pytest.mark.filterwarnings("ignore:.*class_names.txt")
def test_a_conversion_that_began_without_names_gets_them(tmp_path, monkeypatch):
    def press_ctrl_c(*_, **__):
        raise KeyboardInterrupt

    for folder in "JPEGImages", "SegmentationClass":
        (tmp_path / "raw" / folder).mkdir(parents=True)
        (tmp_path / "raw" / folder / "1.png").write_bytes(picture())
    (tmp_path / "raw" / "class_names.txt").write_text("cat")
    with monkeypatch.context() as earlier_release, pytest.raises(KeyboardInterrupt):
        earlier_release.setattr(mask_classes, "origin_of", lambda *_, **__: {})
        earlier_release.setattr(writing, "publish", press_ctrl_c)
        mindrecord.convert(tmp_path / "raw", tmp_path / "resumed")
    done = mindrecord.convert(tmp_path / "raw", tmp_path / "resumed", resume=True)
    assert [outcome.resumed for outcome in done.outcomes.values()] == [1]
    mindrecord.convert(tmp_path / "raw", tmp_path / "whole")
    assert snapshot(tmp_path / "resumed") == snapshot(tmp_path / "whole")

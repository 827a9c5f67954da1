import json

import pytest

import mindrecord
from mindrecord import DataError, MindRecordWarning
from mindrecord.sources.tfrecord.source import open_tfrecord
from tests.sources.accounting import check_account
from tests.sources.tables.support import write_files
from tests.tfrecords import example, framed, ints, strings

RECORDS = framed([example({"label": ints(1), "objects/kind": ints(0, 1), "note": strings("x")})])


def features(label):
    members = {"features": {"kind": {"classLabel": {"numClasses": "2"}}}}
    objects = {"sequence": {"feature": {"featuresDict": members}, "length": "-1"}}
    return {"featuresDict": {"features": {"label": {"classLabel": label}, "objects": objects}}}


def old_features(label):
    return {
        "type": "x.FeaturesDict",
        "content": {"label": {"type": "x.ClassLabel", "content": label}},
    }


@pytest.fixture
def folder(tmp_path):
    files = {
        "pets-train.tfrecord-00000-of-00001": RECORDS,
        "pets-test.tfrecord-00000-of-00001": RECORDS,
        "dataset_info.json": "{}",
        "features.json": json.dumps(features({"numClasses": "2"})),
        "label.labels.txt": "\ufeffdog\r\ncat\r\n\r\n",
        "objects-kind.labels.txt": "paw\ntail",
    }
    return write_files(tmp_path / "pets/1.0.0", files)


def test_the_names_become_the_classes_of_every_split(folder, tmp_path):
    mindrecord.convert(folder.parent, tmp_path / "out")
    assert mindrecord.open(tmp_path / "out", "test").classes == ["dog", "cat"]
    expected = {"label": ["dog", "cat"], "objects_kind": ["paw", "tail"]}
    assert open_tfrecord(folder / "*train*")["train"].metadata.classes == expected
    check_account(folder, tmp_path)


@pytest.mark.parametrize("form", [features, old_features])
def test_features_json_checks_the_names_or_has_them(folder, form):
    (folder / "features.json").write_text(json.dumps(form({"num_classes": 3})))
    with pytest.warns(MindRecordWarning, match="has 2 names, but features.json says 3"):
        assert "label" not in open_tfrecord(folder)["train"].metadata.classes
    (folder / "label.labels.txt").unlink()
    (folder / "features.json").write_text(json.dumps(form({"names": ["no", "yes"]})))
    assert open_tfrecord(folder)["train"].metadata.classes["label"] == ["no", "yes"]


def test_names_for_no_integer_feature_are_reported(folder, tmp_path):
    write_files(folder, {"note.labels.txt": "a\nb\n", "features.json": "damaged"})
    with pytest.warns(MindRecordWarning, match=r"Left out.*: note\.labels\.txt"):
        mindrecord.convert(folder, tmp_path / "out")


def test_folders_must_agree(folder):
    write_files(folder, {"val/a.tfrecord": RECORDS, "val/label.labels.txt": "cat\ndog\n"})
    with pytest.raises(DataError, match="number the classes of 'label' differently"):
        open_tfrecord(folder)

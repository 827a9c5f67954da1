import io
import json

import numpy as np
import pytest

import mindrecord
from mindrecord.errors import DataError, MindRecordWarning
from tests.converters.samples import decoded, image_file, pixels
from tests.helpers import write
from tests.sources.webdataset.shards import labelled, pack, table, unpack

MEMBERS = {
    "./v1.0/a.cls": b"-3",
    "./v1.0/a.json": b'{"a":  1}\n',
    "./v1.0/a.key": b"k",
    "./v1.0/a.seg.png": image_file(pixels(0)),
    "猫 " + "n" * 150 + ".txt": b"",
    "007.pkl": b"cno_such_module\nname\n.",
    "007.txt.gz": b"\x1f\x8b",
}


def exported(tmp_path, rows, schema):
    write(tmp_path / "data.mindrecord", rows, schema)
    mindrecord.export(tmp_path / "data.mindrecord", tmp_path / "a.tar")
    return unpack(tmp_path / "a.tar")


@pytest.mark.parametrize("name", ["b.tar", "b.tar.gz", "b.tgz"])
def test_a_webdataset_gets_its_members_back(tmp_path, name):
    mindrecord.convert(pack(tmp_path / "a.tar", MEMBERS), tmp_path / "out", format="webdataset")
    mindrecord.export(tmp_path / "out", tmp_path / name)
    assert unpack(tmp_path / name) == list(MEMBERS.items())
    assert (tmp_path / name).read_bytes().startswith(b"\x1f\x8b") == name.endswith("gz")


def test_each_split_gets_a_file_which_is_replaced_only_on_request(tmp_path, run):
    pack(tmp_path / "raw/train-0.tar", labelled([1, 2]))
    pack(tmp_path / "raw/val-0.tar", labelled([3]))
    mindrecord.convert(tmp_path / "raw", out := tmp_path / "out")
    run("export", out, tmp_path / "tars", "--format", "webdataset")
    with pytest.raises(DataError, match="already exists"):
        mindrecord.export(out, tmp_path / "tars", format="webdataset")
    mindrecord.export(out, tmp_path / "tars", format="webdataset", overwrite=True)
    assert mindrecord.convert(tmp_path / "tars", tmp_path / "again") == {"train": 2, "val": 1}
    assert table(tmp_path / "again", "train") == table(out, "train")


def test_any_value_is_kept_exactly(tmp_path):
    boxes, photo = np.array([[1.5, 2]], np.float32), image_file(pixels(0), "jpeg")
    columns = {
        "Text": ("string", "upper"),
        "text": ("string", "é"),
        "txt": ("string", ""),
        "__url__": ("string", "here"),
        "label": ("int64", -(2**63)),
        "score": ("float64", 0.1),
        "nan": ("float32", float("nan")),
        "image": ("bytes", photo),
        "audio": ("bytes", b"RIFF\n\0\0\0WAVE"),
        "blob": ("bytes", b"BM"),
    }
    schema = {name: {"type": kind} for name, (kind, _) in columns.items()}
    schema["boxes"] = {"type": "float32", "shape": [-1, 2]}
    row = {name: value for name, (_, value) in columns.items()} | {"boxes": boxes}
    members = dict(exported(tmp_path, [row], schema))
    array = np.load(io.BytesIO(members.pop("0.boxes.npy")))
    assert array.dtype == np.float32 and np.array_equal(array, boxes)
    assert {members.pop("0.text.txt"), members.pop("0.text_2.txt")} == {b"upper", "é".encode()}
    assert np.isnan(json.loads(members.pop("0.nan.json")))
    assert members == {
        "0.txt": b"",
        "0._url__.txt": b"here",
        "0.label.cls": b"-9223372036854775808",
        "0.score.json": b"0.1",
        "0.image.jpg": photo,
        "0.audio.wav": b"RIFF\n\0\0\0WAVE",
        "0.blob.bin": b"BM",
    }


def test_keys_never_make_unsafe_or_colliding_names(tmp_path):
    bad = ["../up", "/etc/x", "a/../../b", "C:x", "a\\b", "a\0", "", "d/", "a.b", "__m__/x"]
    bad += ["__MACOSX/x", "x" * 2000, "a", "./a"]
    keys = ["a", "a~14", *bad]
    rows = [{"key": key, "cls": number} for number, key in enumerate(keys)]
    with pytest.warns(MindRecordWarning, match=f"name a sample: {len(bad)}.*key.txt"):
        members = exported(tmp_path, rows, {"key": {"type": "string"}, "cls": {"type": "int32"}})
    assert len(dict(members)) == len(members) and not any("/" in name for name, _ in members)
    mindrecord.convert(tmp_path / "a.tar", tmp_path / "again")
    again = table(tmp_path / "again")
    assert again["cls"] == [*range(len(keys))] and again["key_txt"] == [None, None, *bad]
    assert again["key"][:3] == ["a", "a~14", "___up~2"] and again["key"][14] == "a~14~"


def test_a_row_of_missing_values_is_still_a_sample(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"n": 1}\n{"n": null}\n')
    mindrecord.convert(tmp_path / "a.jsonl", tmp_path / "out")
    mindrecord.export(tmp_path / "out", tmp_path / "a.tar")
    assert unpack(tmp_path / "a.tar") == [("0.n.cls", b"1"), ("1.key.txt", b"1")]


def test_pixels_become_png_and_class_names_are_warned_of(tmp_path):
    tar = pack(tmp_path / "a.tar", {f"{n}/1.png": image_file(pixels(0)) for n in ("cat", "dog")})
    mindrecord.convert(tar, tmp_path / "out", encode="raw")
    with pytest.warns(MindRecordWarning, match="class names of label"):
        mindrecord.export(tmp_path / "out", tmp_path / "b.tar")
    members = dict(unpack(tmp_path / "b.tar"))
    assert np.array_equal(decoded(members["1.image.png"]), pixels(0))
    assert (members["1.label.cls"], members["1.file_name.txt"]) == (b"1", b"dog/1.png")


def test_a_suffix_is_not_given_to_a_type_that_it_does_not_mean(tmp_path):
    schema = {"key": {"type": "string"}, "cls": {"type": "float32"}}
    mindrecord.convert(pack(tmp_path / "a.tar", labelled([1])), tmp_path / "out", schema=schema)
    mindrecord.export(tmp_path / "out", tmp_path / "b.tar")
    assert unpack(tmp_path / "b.tar") == [("001.cls.json", b"1.0")]

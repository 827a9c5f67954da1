"""``encode="raw"`` on images that differ in size."""

import json
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mindrecord
import mindrecord.dataset as ds
from mindrecord import DamageError, RowError, UsageError
from mindrecord.dataset import vision
from mindrecord.format import encoding
from mindrecord.format.metadata import Metadata
from tests.dataset.operators.checks import assert_same, encode, noise

IMAGES = [
    noise(*size, 3, seed=n) for n, size in enumerate([(6, 8), (6, 8), (8, 6), (1, 9), (6, 8)])
]


def folder_of(images, path):
    (path / "cat").mkdir(parents=True)
    for number, image in enumerate(images):
        (path / "cat" / f"{number}.png").write_bytes(encode(image, "PNG"))
    return path


def images_in(path):
    return tuple(row["image"] for row in mindrecord.open(path))


def stored_desc(path):
    text = next(path.glob("*.mindrecord")).read_bytes()
    header = json.loads(text[8 : 8 + int.from_bytes(text[:8], "little")])
    return json.loads(header["schema"][0]["desc"]), header["schema"][0]["schema"]


@pytest.fixture
def raw(tmp_path):
    mindrecord.convert(folder_of(IMAGES, tmp_path / "files"), tmp_path / "raw", encode="raw")
    return tmp_path / "raw"


def test_each_image_keeps_its_shape_and_no_helper_shows(raw, each_kernel):
    data = mindrecord.open(raw)
    assert_same(images_in(raw), tuple(IMAGES))
    loaded = ds.MindDataset(raw, shuffle=False)
    assert_same(tuple(row["image"] for row in loaded.create_dict_iterator()), tuple(IMAGES))
    reader = mindrecord.FileReader(str(raw / "data.mindrecord"))
    names = [data.schema, data[0], loaded.get_col_names(), next(reader.get_next())]
    assert {tuple(sorted(each)) for each in names} == {("file_name", "image", "label")}
    assert_same(next(iter(loaded.project("image").batch(2)))[0], np.stack(IMAGES[:2]))


def test_only_mixed_sizes_need_version_2(raw, tmp_path):
    desc, schema = stored_desc(raw)
    assert (desc["mindrecord"], "pixels" in desc) == (2, False)
    assert desc["types"] == {"image": {"type": "uint8", "shape": [-1, -1, 3]}}
    assert schema["image__shape"] == {"type": "int32", "shape": [3]}
    mindrecord.convert(folder_of(IMAGES[:2], tmp_path / "two"), tmp_path / "one", encode="raw")
    desc, schema = stored_desc(tmp_path / "one")
    assert (desc["mindrecord"], desc["pixels"], len(schema)) == (1, {"image": [6, 8, 3]}, 3)


def test_a_size_that_differs_only_at_the_end_is_found(tmp_path):
    images = [noise(300, 300, 3)] * 40 + [noise(300, 299, 3)]
    mindrecord.convert(folder_of(images[::-1], tmp_path / "a"), tmp_path / "out", encode="raw")
    (tmp_path / "a/cat/0.png").rename(tmp_path / "a/cat/z.png")
    mindrecord.convert(tmp_path / "a", tmp_path / "out", encode="raw", overwrite=True)
    assert_same(images_in(tmp_path / "out"), tuple(images))


def test_a_script_for_files_gives_the_same_batches(raw, tmp_path):
    mindrecord.convert(tmp_path / "files", tmp_path / "png")
    for first in [vision.RandomCropDecodeResize(4)], [vision.Decode(), vision.Resize((4, 4))]:
        found = []
        for path in raw, tmp_path / "png":
            ds.config.set_seed(1)
            data = ds.MindDataset(path, ["image"]).map([*first, vision.HWC2CHW()]).batch(5)
            found.append(next(iter(data))[0])
        assert_same(*found)


def test_appending_and_upkeep_keep_the_shapes(raw, tmp_path, run):
    row = {"label": 0, "file_name": "", "image": noise(2, 11, 3)}
    with mindrecord.append(raw) as out:
        with pytest.raises(RowError, match=r"uint8\[-1, -1, 3\]"):
            out.write(row | {"image": noise(2, 11, 4)})
        out.write(row)
    expected = (*IMAGES, row["image"])
    run("merge", raw, shutil.copytree(raw, tmp_path / "copy"), tmp_path / "merged")
    run("reshard", tmp_path / "merged", "--shards", 3)
    assert_same(images_in(tmp_path / "merged"), expected * 2)
    (raw / "data.mindrecord.db").unlink()
    for command in "repair", "verify", "inspect", "head", "stats":
        assert "__shape" not in run(command, raw).output
    assert_same(images_in(raw), expected)


def test_exports_keep_the_shapes(raw, tmp_path, run):
    run("export", raw, tmp_path / "out.parquet")
    column = pq.read_table(tmp_path / "out.parquet")["image"]
    assert column.to_pylist() == [image.tolist() for image in IMAGES]
    run("export", raw, tmp_path / "folder", "--format", "imagefolder")
    mindrecord.convert(tmp_path / "folder", tmp_path / "again", encode="raw")
    assert_same(images_in(tmp_path / "again"), tuple(IMAGES))
    run("export", raw, tmp_path / "out.tfrecord")
    mindrecord.convert(tmp_path / "out.tfrecord", tmp_path / "records")
    rows = mindrecord.open(tmp_path / "records")
    found = (np.frombuffer(r["image"], np.uint8).reshape(r["image__shape"]) for r in rows)
    assert_same(tuple(found), tuple(IMAGES))


@pytest.mark.parametrize("shape", [(2, 2, 3), (-2, -3, 3), (3, 6, 1)])
def test_a_wrong_stored_shape_is_damage(raw, monkeypatch, shape):
    pack = encoding._pack
    monkeypatch.setattr(encoding, "_pack", lambda _: pack([np.int32(shape)]))
    with mindrecord.append(raw) as out:
        out.write({"label": 0, "file_name": "", "image": noise(2, 3, 3)})
    with pytest.raises(DamageError, match=r"row 5.*stored shape"):
        mindrecord.open(raw)[5]


@pytest.mark.parametrize("kind", ['"type":"uint9"', '"kind":"uint8"'])
def test_a_type_of_a_later_release_is_refused(kind):
    desc = Metadata(pixels={"image": (-1, -1, 3)}).to_desc().replace('"type":"uint8"', kind)
    with pytest.raises(ValueError, match="upgrade mindrecord"):
        Metadata.from_desc(desc)


def test_a_column_with_the_helpers_name_is_refused(tmp_path):
    files = [encode(image, "PNG") for image in IMAGES]
    pq.write_table(pa.table({"image": files, "image__shape": range(5)}), tmp_path / "in.parquet")
    with pytest.raises(UsageError, match="'image__shape' is needed"):
        mindrecord.convert(tmp_path / "in.parquet", tmp_path / "out", encode="raw")

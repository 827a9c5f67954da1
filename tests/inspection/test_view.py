"""What ``view`` puts in the page, and where it puts the page."""

import base64
import io
import json
import re
import tempfile
import wave
import webbrowser
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from fixtures.make_scenes import write_scenes
from mindrecord.inspection import pictures
from mindrecord.inspection.page import building
from tests.helpers import snapshot, write
from tests.inspection.samples import PETS, encoded, picture, write_pets, write_with_metadata

LABEL = {"label": {"type": "int32"}}
IMAGE = {"image": {"type": "bytes"}}


@pytest.fixture
def view(run, tmp_path):
    def first_split(dataset, *options):
        run("view", dataset, "-o", tmp_path / "page.html", "--no-open", "--overwrite", *options)
        data = re.search(r'application/json">(.*?)<', (tmp_path / "page.html").read_text("utf-8"))
        return json.loads(data[1])["splits"][0]

    return first_split


def decoded(url):
    return Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2])))


def rows_of(split):
    return [card["row"] for card in split["cards"]]


def test_the_sample_is_seeded_and_has_the_rare_class(view, tmp_path):
    path = write(tmp_path / "d", [{"label": n == 777} for n in range(1000)], LABEL)
    sample = rows_of(view(path, "-n", 20))
    assert len(set(sample)) == 20 and 777 in sample and min(sample) < 500
    assert rows_of(view(path, "-n", 20)) == sample
    assert set(rows_of(view(path, "-n", 20, "--seed", 1))) != set(sample)


def test_where_narrows_the_sample_but_not_the_counts(view, tmp_path):
    split = view(write_pets(tmp_path / "pets"), "--where", "label=dog")
    assert sorted(rows_of(split)) == [2, 5, 8]
    assert split["counts"] == [["cat", 6], ["dog", 3], ["eel", 0]]
    assert view(tmp_path / "pets", "--where", "label=eel")["cards"] == []


def test_split_and_by(view, tmp_path):
    split = view(write_pets(tmp_path / "pets"), "--split", "val", "--by", "file_name")
    assert (split["name"], split["counts"]) == ("val", [["0.png", 1]])


@pytest.mark.parametrize(
    ("data", "colour"),
    [
        (picture(kind="GIF"), (255, 0, 0)),
        (picture(kind="BMP"), (255, 0, 0)),
        (picture(kind="WEBP"), (255, 0, 0)),
        (picture(kind="JPEG", mode="CMYK", colour=(0, 255, 255, 0)), (255, 0, 0)),
        (picture(mode="RGBA", colour=(255, 0, 0, 9)), (255, 0, 0, 9)),
        (picture(mode="1", colour=1), (255, 255, 255)),
        (encoded(np.array([[2000, 1000, 3000]], np.uint16)), (127, 127, 127)),
    ],
    ids=["gif", "bmp", "webp", "cmyk", "alpha", "1 bit", "16 bits"],
)
def test_thumbnails_keep_the_colour(view, tmp_path, data, colour):
    (card,) = view(write(tmp_path / "d", [{"image": data}], IMAGE))["cards"]
    assert decoded(card["picture"]["src"]).getpixel((0, 0)) == pytest.approx(colour, abs=3)


def test_a_large_image_shrinks(view, tmp_path):
    row = {"image": picture((2000, 1000), kind="JPEG")}
    (card,) = view(write(tmp_path / "d", [row], IMAGE))["cards"]
    assert (card["picture"]["width"], decoded(card["picture"]["src"]).size) == (2000, (400, 200))


@pytest.mark.parametrize("shape", [(2, 3), (2, 3, 1), (2, 3, 3)])
def test_plain_pixels_are_an_image(view, tmp_path, shape):
    pixels = np.arange(np.prod(shape), dtype=np.uint8).reshape(shape)
    path = write_with_metadata(tmp_path / "d", [{"image": pixels}], IMAGE, pixels={"image": shape})
    shown = np.asarray(decoded(view(path)["cards"][0]["picture"]["src"]))
    assert (shown == np.atleast_3d(pixels)).all()


def test_images_that_cannot_be_shown_say_why(view, tmp_path, monkeypatch):
    monkeypatch.setattr(pictures, "MAX_PIXELS", 10_000)
    images = [picture((90, 90))[:60], picture((101, 100)), b"%!PS-Adobe-3.0 EPSF", picture()]
    rows = [{"image": image, "label": 0, "file_name": ""} for image in images]
    cards = sorted(view(write(tmp_path / "d", rows, PETS))["cards"], key=lambda card: card["row"])
    assert ["picture" in card for card in cards] == [False, False, False, True]
    assert "truncated" in cards[0]["problem"]
    assert "more than 10,000 pixels" in cards[1]["problem"]
    assert cards[2]["values"][0] == "b'%!PS-Adobe-3.0 EPSF'"


def test_classes_come_from_masks_when_there_is_no_label(view, tmp_path):
    masks = [np.array([values], np.uint8) for values in ([0, 2, 255], [1, 2, 2])]
    rows = [{"mask": encoded(mask), "image": picture((3, 1))} for mask in masks]
    schema, classes = {"mask": {"type": "bytes"}, **IMAGE}, {"mask": ["background", "cat", "dog"]}
    split = view(write(tmp_path / "d", rows, schema, classes=classes))
    assert split["counts"] == [["dog", 2], ["cat", 1]]
    assert decoded(split["cards"][0]["picture"]["src"]).getpixel((0, 0)) == (255, 0, 0)


def test_a_box_that_is_not_finite_is_left_undrawn(view, tmp_path):
    schema = {**IMAGE, "boxes": {"type": "float32", "shape": [-1, 4]}}
    row = {"image": picture(), "boxes": [[0, 0, np.nan, 1], [1, 2, 3, 4]]}
    (card,) = view(write(tmp_path / "d", [row], schema))["cards"]
    assert [box["corners"] for box in card["boxes"]] == [[1, 2, 3, 4]]
    assert card["values"][1] == "[[0, 0, nan, 1], [1, 2, 3, 4]]"
    assert card["flags"] == ["Boxes that are not finite are not drawn (1)."]


def test_the_drawn_scenes_have_a_box_for_each_label(view, tmp_path):
    write_scenes(tmp_path / "scenes", {"train": 2})
    split = view(tmp_path / "scenes")
    boxes = [box["name"] for card in split["cards"] for box in card["boxes"]]
    assert boxes and all(boxes.count(name) == count for name, count in split["counts"])


def test_it_opens_a_temporary_page_and_leaves_the_dataset_alone(run, tmp_path, monkeypatch):
    opened = []
    monkeypatch.setattr(webbrowser, "open", opened.append)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    before = snapshot(write_pets(tmp_path / "pets"))
    result = run("view", tmp_path / "pets")
    page = Path(result.stdout.strip())
    assert opened == [page.as_uri()] and page.read_text("utf-8").startswith("<!doctype html>")
    assert "No browser" in result.stderr
    run("view", tmp_path / "pets", "--no-open")
    assert len(opened) == 1 and snapshot(tmp_path / "pets") == before


def test_it_replaces_nothing_unasked(run, tmp_path):
    pets, page = write_pets(tmp_path / "pets"), tmp_path / "page.html"
    page.write_text("mine")
    assert "--overwrite" in run("view", pets, "-o", page, status=2).stderr
    assert page.read_text() == "mine"
    shard = pets / "val.mindrecord"
    assert ".html" in run("view", pets, "-o", shard, "--overwrite", status=2).stderr


def test_an_encrypted_dataset_is_put_in_plain_text_only_where_asked(
    run, view, tmp_path, monkeypatch
):
    monkeypatch.setenv("MINDRECORD_KEY", "sixteen letters!")
    run("merge", write(tmp_path / "d", [{"label": 4}], LABEL), tmp_path / "secret")
    assert "--output" in run("view", tmp_path / "secret", "--no-open", status=2).stderr
    assert view(tmp_path / "secret", "--where", "label=4")["cards"][0]["classes"] == ["4"]


def test_long_text_and_masks_of_many_colours_fit_the_page(view, tmp_path, monkeypatch):
    monkeypatch.setattr(building, "MAX_BYTES", 120_000)
    masks = np.random.default_rng(0).integers(0, 256, (30, 9, 9, 3), np.uint8)
    rows = [{"mask": encoded(mask), "text": "<好" * 9000} for mask in masks]
    split = view(
        write(tmp_path / "d", rows, {"mask": {"type": "bytes"}, "text": {"type": "string"}})
    )
    page = (tmp_path / "page.html").read_bytes()
    assert len(page) < 120_000 and b"no room for %d rows" % (30 - len(split["cards"])) in page
    assert split["cards"][0]["values"][1].endswith("… (18,000 characters)")


def test_samples_are_played_at_their_rate(view, tmp_path):
    schema = {"audio": {"type": "float32", "shape": [-1]}, "sampling_rate": {"type": "int32"}}
    rows = [{"audio": [0, 0.5, -1], "sampling_rate": rate} for rate in (8000, 0)]
    played, silent = sorted(
        view(write(tmp_path / "d", rows, schema))["cards"], key=lambda c: c["row"]
    )
    with wave.open(
        io.BytesIO(base64.b64decode(played["values"][0]["audio"].split(",")[1]))
    ) as file:
        assert file.getframerate() == 8000
        assert np.frombuffer(file.readframes(9), np.int16).tolist() == [0, 16384, -32767]
    assert "sample rate" in silent["flags"][0]


def test_a_split_may_lack_the_field_of_an_option(run, tmp_path):
    pets = write_pets(tmp_path / "pets")
    write(pets / "test.mindrecord", [{"image": picture()}], IMAGE)
    result = run("stats", pets, "--by", "label", "--json")
    assert json.loads(result.stdout)["splits"]["test"]["classes"] == {}
    assert "test has no field 'label'" in result.stderr
    assert "No column 'x'" in run("view", pets, "--by", "x", "--no-open", status=2).stderr
    assert "goes with --audit" in run("view", pets, "--label", "label", status=2).stderr
    result = run("view", pets, "--where", "label=dog", "-o", tmp_path / "p.html", "--no-open")
    assert "none of its rows match" in result.stderr


def test_boxes_that_are_padding_are_neither_drawn_nor_counted(view, tmp_path):
    schema = IMAGE | {"boxes": {"type": "int32", "shape": [400, 4]}}
    schema["labels"] = {"type": "int32", "shape": [400]}
    boxes, labels = np.full((400, 4), -1), np.full(400, -1)
    boxes[350], labels[350] = (1, 2, 3, 4), 5
    row = {"image": picture(), "boxes": boxes, "labels": labels}
    [card] = view(write(tmp_path / "d", [row], schema))["cards"]
    assert card["boxes"] == [{"corners": [1, 2, 3, 4], "name": "5"}] and "flags" not in card


@pytest.mark.parametrize(
    ("other", "names"), [((128, 64, 128), {"#464646", "#804080"}), ((3, 3, 3), {"70", "3"})]
)
def test_a_grey_is_one_class_in_all_masks(view, tmp_path, other, names):
    masks = np.full((2, 30, 40, 3), 70, np.uint8)
    masks[1, :15] = other
    rows = [{"image": picture(), "mask": encoded(mask)} for mask in masks]
    split = view(write(tmp_path / "d", rows, IMAGE | {"mask": {"type": "bytes"}}))
    assert set(dict(split["counts"])) == names


@pytest.mark.parametrize(
    ("name", "kind", "value", "is_drawn"),
    [
        ("mask", "float32", 1, True),
        ("mask", "float32", 0.5, False),
        ("attention_mask", "int32", 1, False),
    ],
)
def test_which_arrays_are_masks(view, tmp_path, name, kind, value, is_drawn):
    row, schema = {name: (np.eye(4) * value).astype(kind)}, {name: {"type": kind, "shape": [4, 4]}}
    [card] = view(write(tmp_path / "d", [row], schema))["cards"]
    assert ("mask" in card) == is_drawn

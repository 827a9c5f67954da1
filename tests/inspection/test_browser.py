"""The page, as a browser shows it."""

import io
import json
import shutil
import wave
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import mindrecord
import mindrecord.dataset as ds
from mindrecord.inspection.page import building
from tests.helpers import unavailable, write
from tests.inspection.browser import Browser
from tests.inspection.samples import encoded, picture, write_pets, write_with_metadata

pytestmark = pytest.mark.browser

MARKUP = [
    "</script><script>window.ran=1</script><!--",
    '"><img src=x onerror="window.ran=1">&amp; $data',
    "__proto__",
]
DETECTION = {
    "image": {"type": "bytes"},
    "mask": {"type": "bytes"},
    "boxes": {"type": "float32", "shape": [-1, 4]},
    "labels": {"type": "int32", "shape": [-1]},
}


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    program = shutil.which("chromium") or shutil.which("google-chrome")
    if not program:
        unavailable("Chromium is not on PATH")
    browser = Browser(program, tmp_path_factory.mktemp("profile"))
    yield browser
    browser.close()


@pytest.fixture
def view(browser, run, tmp_path):
    """Opens a dataset's page. Afterwards it must have had no error and fetched nothing."""
    path = tmp_path / "page.html"

    def open_page(dataset, *options):
        run("view", dataset, "--output", path, "--no-open", "--overwrite", *options)
        browser.emulate()
        browser.open(path)
        return browser

    yield open_page
    assert browser.evaluate("window.ran") is None
    assert browser.events("Runtime.exceptionThrown") + browser.events("Log.entryAdded") == []
    urls = {event["request"]["url"] for event in browser.events("Network.requestWillBeSent")}
    assert {url for url in urls if not url.startswith("data:")} == {path.as_uri()}


def histogram(page):
    return page.each(".tally", "[...node.children].slice(0, 3).map((part) => part.textContent)")


def places(page):
    return sorted(page.each(".origin :last-child"))


def test_summary_histogram_and_thumbnails(view, tmp_path):
    page = view(write_pets(tmp_path / "pets"))
    assert page.each("h1") == ["pets"]
    assert page.each("#facts dd")[:3] == ["10", "3", "2"]
    assert histogram(page) == [["cat", "6", "60.0%"], ["dog", "4", "40.0%"], ["eel", "0", "0.0%"]]
    cat, dog, eel = page.each(".bar", "node.getBoundingClientRect().width")
    assert (dog / cat, eel) == (pytest.approx(4 / 6, abs=0.01), 0)
    assert page.each(".card img", "[node.naturalWidth, node.naturalHeight]") == [[40, 30]] * 10


def test_filters_by_split_and_class(view, tmp_path):
    page = view(write_pets(tmp_path / "pets"))
    page.click(".class[title=dog]")
    assert places(page) == ["train #2", "train #5", "train #8", "val #0"]
    page.click("#splits :nth-child(3)")
    assert places(page) == ["val #0"]
    assert [count for _, count, _ in histogram(page)] == ["0", "1", "0"]
    page.click("#splits :nth-child(2)")
    page.click(".class[title=dog]")
    assert places(page) == [f"train #{row}" for row in range(9)]


def test_markup_stays_text(view, tmp_path):
    name = "<b onclick=x>"
    page = view(write_pets(tmp_path / name, classes=MARKUP, file_name=MARKUP[1]))
    assert page.evaluate("document.title") == name
    assert [name for name, *_ in histogram(page)] == MARKUP
    assert set(page.each(".chip")) == set(MARKUP[:2])
    assert set(page.each(".origin :first-child")) == {MARKUP[1]}
    page.click(".class")
    page.click(".card")
    assert page.each("dialog[open] dd")[1:] == [f"0 ({MARKUP[0]})", MARKUP[1]]
    assert page.each("script, b, img:not(.image, .example)", "node.tagName") == ["SCRIPT", "SCRIPT"]


def test_boxes_and_masks_lie_on_their_pixels(view, tmp_path):
    mask = np.zeros((400, 800), np.uint8)
    mask[100:300, 200:400] = 2
    row = {
        "image": picture((800, 400), kind="JPEG"),
        "mask": encoded(mask),
        "boxes": np.array([[200, 100, 400, 300], [0, 0, 80, 400]]),
        "labels": [1, 0],
    }
    classes = {"labels": [MARKUP[0], "dog"], "mask": ["background", MARKUP[0], "dog"]}
    page = view(write(tmp_path / "d", [row], DETECTION, classes=classes))

    assert page.each(".box") == ["dog", MARKUP[0]]
    edges = "['left', 'top', 'right', 'bottom'].map((side) => node.getBoundingClientRect()[side])"
    image, layer, *boxes = np.array(page.each(".picture > *", edges))
    assert layer.tolist() == image.tolist()
    scale = np.tile([800, 400] / (image[2:] - image[:2]), 2)
    assert (boxes - np.tile(image[:2], 2)) * scale == pytest.approx(row["boxes"], abs=1)

    inside, outside = page.evaluate(
        """(() => {
          const canvas = new OffscreenCanvas(800, 400).getContext("2d", {willReadFrequently: true});
          canvas.drawImage(document.querySelector(".mask"), 0, 0, 800, 400);
          return [300, 500].map((x) => [...canvas.getImageData(x, 200, 1, 1).data]);
        })()"""
    )
    box_colour = page.each(".box", "getComputedStyle(node).borderColor.match(/\\d+/g).map(Number)")
    assert inside[:3] == pytest.approx(box_colour[0], abs=2)
    assert 0 == outside[3] < inside[3] < 255

    page.click("#show-boxes input")
    assert page.each(".picture > *", "node.checkVisibility()") == [True, True, False, False]
    page.click("#show-masks input")
    assert page.each(".picture > *", "node.checkVisibility()") == [True, False, False, False]


def test_text_and_arrays(view, tmp_path):
    schema = {"text": {"type": "string"}, "ids": {"type": "int64", "shape": [-1]}}
    text = f"你好\n{MARKUP[0]}"
    page = view(write(tmp_path / "d", [{"text": text, "ids": [2**63 - 1, -1]}], schema))
    assert page.each(".card dd") == [text, "[9223372036854775807, -1]"]
    assert page.each("#balance, #splits, nav label", "node.checkVisibility()") == [False] * 4


def test_an_empty_dataset(view, tmp_path):
    page = view(write(tmp_path / "d", [], DETECTION))
    assert (page.each("#status"), page.each("#fields dt")) == (["0 sampled rows"], list(DETECTION))


IMAGE, LABEL = {"image": {"type": "bytes"}}, {"label": {"type": "int32"}}
CHAT = [{"role": "user", "content": MARKUP[0]}, {"role": "assistant", "content": "好"}]
ACCESSIBILITY = Path(__file__).with_name("accessibility.js").read_text()


def sound(seconds):
    with wave.open(buffer := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(bytes(16_000 * seconds))
    return buffer.getvalue()


def durations(page):
    loaded = """(player) => new Promise((done) => {
      player.onloadedmetadata = () => done(player.duration);
      player.onerror = () => done(null);
      player.preload = "metadata";
      player.load();
    })"""
    return page.evaluate(f"Promise.all([...document.querySelectorAll('audio')].map({loaded}))")


def sort_by(page, order):
    page.evaluate(f"sort.value = '{order}'; sort.dispatchEvent(new Event('change'))")
    return [name for name, *_ in histogram(page)]


def test_a_thousand_classes_are_listed_sorted_found_and_pictured(view, tmp_path):
    image, names = picture((8, 8)), [f"Class {n}" for n in range(1000)]
    rows = [{"image": image, "label": label} for label in [*range(1000), *[500] * 9, 7]]
    page = view(write(tmp_path / "d", rows, IMAGE | LABEL, classes=names))
    assert page.each(".class:has(img[src])", "node.title") == names
    assert sort_by(page, "most")[:3] == ["Class 500", "Class 7", "Class 0"]
    assert sort_by(page, "fewest")[-2:] == ["Class 7", "Class 500"]
    page.evaluate("search.focus()")
    page.call("Input.insertText", text="class 99")
    assert page.each("#class-notes") == ["Found 11 of 1,000."]
    page.press("Tab", "Tab", "End", "Enter")
    assert places(page) == ["d #999"] and page.each(".card img", "node.naturalWidth") == [8]


def test_pictures_shrink_to_fit_the_page(view, tmp_path, monkeypatch):
    monkeypatch.setattr(building, "MAX_BYTES", 400_000)
    noise = encoded(np.random.default_rng(0).integers(0, 256, (375, 500, 3), np.uint8), "JPEG")
    rows = [{"image": noise, "label": label} for label in range(20)]
    page = view(write(tmp_path / "d", rows, IMAGE | LABEL), "-n", 4)
    assert 200_000 < (tmp_path / "page.html").stat().st_size < 400_000
    assert len(page.each(".class img")) == 20
    assert "pictures are smaller" in page.each("#losses")[0]


def test_audio_is_cut_or_left_out_to_fit_the_page(view, tmp_path, monkeypatch):
    monkeypatch.setattr(building, "MAX_BYTES", 1_000_000)
    page = view(write(tmp_path / "d", [{"audio": sound(30)}] * 5, {"audio": {"type": "bytes"}}))
    assert (tmp_path / "page.html").stat().st_size < 1_000_000
    assert durations(page) == pytest.approx([20, 20], abs=0.1)
    assert page.each("#losses")[0].endswith("short in 2 rows; audio is left out of 3 rows.")
    assert len(page.each(".flag")) == 5


@pytest.mark.parametrize("kind", ["numbers", "grey as RGB", "palette", "colours", "JPEG"])
def test_masks_of_every_kind_are_named_and_drawn(view, run, tmp_path, kind):
    numbers = np.repeat([[0, 1, 2]], 32, 0).repeat(32, 1).astype(np.uint8)
    table = np.array([[0, 0, 0], [128, 64, 128], [0, 192, 0]], np.uint8)
    mask = Image.fromarray(table[numbers] if kind in ("colours", "JPEG") else numbers)
    if kind == "palette":
        mask.putpalette(table.tobytes())
    for folder in "images", "masks":
        (tmp_path / "raw" / folder).mkdir(parents=True)
    (tmp_path / "raw/images/1.png").write_bytes(picture((96, 32)))
    mask = mask.convert("RGB") if kind == "grey as RGB" else mask
    mask.save(tmp_path / f"raw/masks/1.{'jpg' if kind == 'JPEG' else 'png'}", subsampling=0)
    if has_colours := kind in ("palette", "colours", "JPEG"):
        colours = "name,r,g,b\nVoid,0,0,0\nroad,128,64,128\ntree,0,192,0"
        (tmp_path / "raw/class_dict.csv").write_text(colours)
    else:
        (tmp_path / "raw/classes.txt").write_text("Void\nroad\ntree")
    run("convert", tmp_path / "raw", tmp_path / "out")
    page = view(tmp_path / "out")

    assert page.each("#legend .chip") == ["road", "tree", "Void"]
    assert sorted(histogram(page)) == [["road", "1", "100.0%"], ["tree", "1", "100.0%"]]
    swatch = "getComputedStyle(node, '::before').backgroundColor.match(/\\d+/g).map(Number)"
    swatches = page.each("#legend .chip", swatch)[:2]
    clear, *drawn = page.evaluate(
        """(() => {
          const canvas = new OffscreenCanvas(96, 32).getContext("2d", {willReadFrequently: true});
          canvas.drawImage(document.querySelector(".mask"), 0, 0);
          return [16, 48, 80].map((x) => [...canvas.getImageData(x, 16, 1, 1).data]);
        })()"""
    )
    assert clear[3] == 0 and np.array(drawn)[:, :3] == pytest.approx(np.array(swatches), abs=2)
    assert (swatches == table[1:].tolist()) == has_colours


def test_a_split_without_the_class_field_is_not_counted(view, tmp_path):
    pets = write_pets(tmp_path / "pets")
    rows = [{"image": picture(), "camera": "ab"[n % 2]} for n in range(6)]
    write(pets / "test.mindrecord", rows, IMAGE | {"camera": {"type": "string"}})
    for options in [], ["--by", "label"]:
        page = view(pets, *options)
        assert histogram(page)[:2] == [["cat", "6", "60.0%"], ["dog", "4", "40.0%"]]
        assert page.each("#facts dd")[:2] == ["16", "3"]
        assert page.each("#class-notes") == ["test has no label, so its 6 rows are not counted."]


def test_the_filter_is_stated(view, tmp_path):
    page = view(write_pets(tmp_path / "pets"), "--where", "label=dog", "-n", 2)
    assert page.each("#filter", "node.innerText") == [
        "Filtered by --where label=dog: 4 of 10 rows match. Class counts are of all rows."
    ]
    assert page.each("#splits button") == ["All 4 of 10", "train 3 of 9", "val 1 of 1"]


def write_crowds(folder):
    """Three rows with a mask, 301 boxes, and EXIF's quarter turn."""
    exif = Image.Exif()
    exif[274] = 6
    Image.new("RGB", (40, 30)).save(photo := io.BytesIO(), "JPEG", exif=exif)
    row = {
        "image": photo.getvalue(),
        "mask": encoded(np.ones((30, 40), np.uint8)),
        "boxes": np.tile([1, 2, 30, 20], (301, 1)),
        "labels": np.arange(301) % 12,
    }
    return write(folder / "crowds.mindrecord", [row] * 3, DETECTION)


def write_survey(folder):
    """A row with Chinese headers, a gap, a long name, a chat and a sound, and 15 fields in all."""
    numbers = {f"n{n}": n for n in range(10)} | {"column_3": 0, "gap": 1, "long_" * 20: 5}
    schema = {name: {"type": "int32"} for name in numbers}
    schema |= {"chat": {"type": "string"}, "twin": {"type": "json"}, "audio": {"type": "bytes"}}
    row = numbers | {"chat": json.dumps(CHAT), "twin": CHAT, "audio": sound(2)}
    metadata = {"original_names": {"column_3": "年龄"}, "origin": {"missing": {"column_3": "gap"}}}
    return write_with_metadata(folder / "survey.mindrecord", [row], schema, **metadata)


def test_undrawn_boxes_and_a_turn_are_flagged(view, tmp_path):
    page = view(write_crowds(tmp_path), "-n", 1, "--by", "labels")
    assert page.each(".card:first-child .flag") == [
        "EXIF says to turn it 90° right. Shown as stored.",
        "Only 300 of 301 boxes are drawn.",
    ]
    assert len(page.each(".card:first-child .box")) == 300


def test_every_field_is_shown_as_what_it_is(view, tmp_path):
    page = view(write_survey(tmp_path))
    names = [*(f"n{n}" for n in range(10)), "年龄", "long_" * 20, "chat", "twin", "audio"]
    assert page.each(".card dt") == page.each("#fields dt") == names
    assert page.each(".card dd")[9:12] == ["9", "missing", "5"]
    turns = page.each(".turn", "[...node.children].map((part) => part.textContent)")
    assert turns == [list(message.values()) for message in CHAT] * 2
    assert durations(page) == [2]


def test_the_enlarged_row_has_steps_and_switches(view, tmp_path):
    page = view(write_crowds(tmp_path))
    order = page.each(".open")
    page.press("Tab", "Enter", "Tab", "Tab", "Enter")  # The skip link, the legend, the first row
    seen = page.each("dialog[open] #place")
    for key in "ArrowRight", "Enter", "ArrowRight", "ArrowLeft":
        page.press(key)
        seen += page.each("#place")
    page.click("#previous")
    assert seen + page.each("#place") == [order[at] for at in (0, 1, 2, 0, 2, 1)]

    def layers():
        shown = page.each("#row .mask, #row .box:last-child", "node.checkVisibility()")
        assert page.each("[data-layer]", "node.checked") == shown[::-1] * 2
        return shown

    page.press("b")
    assert layers() == [True, False]
    page.press("m")
    page.click("#detail-boxes input")
    assert layers() == [False, True]
    page.evaluate("window.done = new Promise((done) => detail.addEventListener('close', done)); 0")
    page.press("Escape")
    assert page.evaluate("done.then(() => document.activeElement.textContent)") == order[1]


def test_findings_are_side_by_side(view, tmp_path):
    red, blue = picture(), picture(colour="blue")
    splits = {"train": [(red, 0)] * 10 + [(red, 1), (blue, 0), (blue[:60], 0)], "val": [(blue, 0)]}
    for split, rows in splits.items():
        rows = [{"image": image, "label": label} for image, label in rows]
        write(tmp_path / f"d/{split}.mindrecord", rows, IMAGE | LABEL, classes=["cat", "dog"])
    page = view(tmp_path / "d", "--audit")
    assert page.each(".finding b") == ["unreadable", "duplicate", "conflict", "leak"]
    assert page.each(".finding:nth-child(3) .chip") == ["cat"] * 7 + ["dog"]
    assert page.each(".finding:nth-child(3) > p") == ["and 3 more rows"]
    page.click(".kind:last-child")
    assert (places(page), page.each("#status")) == (["train #11", "val #0"], ["1 finding."])
    one, other = page.each(".card", "node.getBoundingClientRect().toJSON()")
    assert one["top"] == other["top"] and one["right"] < other["left"]
    page.click("#views > :last-child")
    assert (len(places(page)), page.each(".finding")) == (14, [])

    page = view(tmp_path / "d", "--audit", "--where", "label=cat")
    page.click(".kind:last-child")
    assert places(page) == ["train #11", "val #0"]


def test_it_meets_wcag_aa(view, tmp_path):
    write_pets(tmp_path / "all", classes=["cat", "a very long name " * 5])
    write_crowds(tmp_path / "all"), write_survey(tmp_path / "all")
    page = view(tmp_path / "all", "--audit", "-n", 1)

    def check():
        for width, scheme in (1280, "light"), (320, "dark"):
            page.emulate(width, scheme)
            assert page.evaluate(ACCESSIBILITY) == []
        for node in page.call("Accessibility.getFullAXTree")["nodes"]:
            if node.get("role", {}).get("value") in ("button", "checkbox", "searchbox", "combobox"):
                assert node["name"]["value"], node

    check()
    page.click("#views > :last-child")
    page.click(".class")
    check()
    page.click(".class")
    check()

    controls = ":is(a, button:not(.class), .class[tabindex='0'], input, select, audio)"
    unreached = f"{controls}:not([data-reached])"
    page.evaluate(
        """addEventListener("focusin", ({ target }) => {
          const { outlineStyle } = getComputedStyle(target);
          if (outlineStyle !== "none" || target.matches("audio")) target.dataset.reached = "";
        })"""
    )
    page.evaluate("document.querySelector('#skip').focus(); skip.dataset.reached = ''")
    page.press(*["Tab"] * (sum(page.each(controls, "node.checkVisibility()")) + 8))
    assert (
        list(filter(None, page.each(unreached, "node.checkVisibility() && node.outerHTML"))) == []
    )
    page.click(".card:has(.box)")
    check()


def test_notebook_displays(browser, tmp_path):
    data = mindrecord.open(write_pets(tmp_path / "pets", file_name=MARKUP[1]), "train")
    shown = data, data.select([2, 0]), ds.MindDataset(data, shuffle=False).batch(4)
    page = tmp_path / "notebook.html"
    page.write_text("<meta charset=utf-8>" + "".join(s._repr_html_() for s in shown), "utf-8")
    browser.open(page)
    sizes = [text.partition(": ")[2] for text in browser.each("p:first-child")]
    assert sizes[0].startswith("9 rows") and sizes[1:] == ["2 rows, selected from 9", "3 batches"]
    assert browser.each("tbody", "node.rows.length") == [5, 2, 2]
    selection = "div:nth-of-type(2)"
    assert browser.each(f"{selection} th", "node.firstChild.data") == list(data.schema)
    assert browser.each(f"{selection} td:not(:has(img))")[:3] == ["1 (dog)", MARKUP[1], "0 (cat)"]
    assert browser.each(f"{selection} img", "node.naturalWidth") == [40, 40]
    assert browser.each("div:last-of-type img", "node.naturalWidth") == [40, 40]


def test_an_audit_says_when_it_compared_no_rows(view, tmp_path):
    path = write(tmp_path / "d", [{"n": 1}] * 2, {"n": {"type": "int32"}})
    assert "were not compared" in view(path, "--audit").each("#audited")[0]

"""The page, as a browser shows it."""

import shutil

import numpy as np
import pytest

from tests.helpers import unavailable, write
from tests.inspection.browser import Browser
from tests.inspection.samples import encoded, picture, write_pets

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

    def open_page(dataset):
        run("view", dataset, "--output", path, "--no-open")
        browser.open(path)
        return browser

    yield open_page
    assert browser.evaluate("window.ran") is None
    assert browser.events("Runtime.exceptionThrown") + browser.events("Log.entryAdded") == []
    urls = {event["request"]["url"] for event in browser.events("Network.requestWillBeSent")}
    assert {url for url in urls if not url.startswith("data:image/")} == {path.as_uri()}


def histogram(page):
    return page.each(".class", "[...node.children].slice(0, 3).map((part) => part.textContent)")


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
    assert page.each("script, b, img:not(.image)", "node.tagName") == ["SCRIPT", "SCRIPT"]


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


def test_a_class_among_many_can_be_found(view, tmp_path):
    page = view(write_pets(tmp_path / "pets", classes=[f"Class {n}" for n in range(1000)]))
    assert (len(histogram(page)), page.each("#classes p")) == (200, ["and 800 more"])
    page.evaluate("document.querySelector('#search').focus()")
    page.call("Input.insertText", text="class 999")
    assert histogram(page) == [["Class 999", "0", "0.0%"]]


def test_an_empty_dataset(view, tmp_path):
    page = view(write(tmp_path / "d", [], DETECTION))
    assert (page.each("#status"), page.each("#fields dt")) == (["0 sampled rows"], list(DETECTION))

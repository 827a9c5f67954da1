"""Every planted fault is found, nothing else is, and what ``clean`` keeps passes."""

import json
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import mindrecord
from mindrecord.inspection.audit import images
from mindrecord.kernel import twin
from tests.helpers import FIXTURES, plain, snapshot
from tests.inspection.planted import CLASSES, dataset, found, picture

TEXT = {"text": {"type": "string"}, "label": {"type": "int32"}}
BOXED = {
    "image": {"type": "bytes"},
    "boxes": {"type": "float32", "shape": [-1, 4]},
    "labels": {"type": "int32", "shape": [-1]},
}


def stored(folder, split, *names):
    return [tuple(row[name] for name in names) for row in mindrecord.open(folder, split)]


@pytest.fixture
def faulty(tmp_path):
    a, b, c, d, e, f = map(picture, range(6))
    train = [(a, 0), (b, 1), (a, 0), (c[:-300], 2), (b, 2), (d, 1), (e, 3), (f, -1), (a, 0)]
    splits = {"train": train, "val": [(d, 1), (picture(6), 0)], "test": [(picture(7), 2), (d, 1)]}
    return dataset(tmp_path / "faulty", splits, classes=CLASSES, description="Pets")


def test_each_kind_and_what_is_kept(faulty, tmp_path):
    before = snapshot(faulty)
    audit = mindrecord.audit(faulty, clean=tmp_path / "clean")
    assert found(audit) == [
        ("unreadable", [("train", 3)]),
        ("duplicate", [("train", 0), ("train", 2), ("train", 8)]),
        ("conflict", [("train", 1), ("train", 4)]),
        ("leak", [("test", 1), ("train", 5), ("val", 0)]),
        ("label", [("train", 6)]),
    ]
    assert audit.findings[-1].cause == "'label' is 3, but its classes are 0 to 2"
    assert audit.counts == dict.fromkeys(
        ["unreadable", "duplicate", "conflict", "leak", "label"], 1
    )
    assert (audit.content, audit.labels) == (("image",), ("label",))
    assert audit.kept == {"test": 1, "train": 2, "val": 2}
    for split, rows in {"train": [0, 7], "val": [0, 1], "test": [0]}.items():
        kept, old = (mindrecord.open(folder, split) for folder in (tmp_path / "clean", faulty))
        assert list(kept) == list(old.select(rows))
        assert (kept.classes, kept.description) == (CLASSES, "Pets")
    assert mindrecord.audit(tmp_path / "clean").findings == []
    assert snapshot(faulty) == before


def test_the_command(faulty, tmp_path, run):
    text = run("audit", faulty, status=1).stdout
    assert "duplicate: 1\n  train rows 0, 2, 8\n" in text
    assert "test row 1; train row 5; val row 0" in text
    assert "train row 3: 'image' is cut short" in text
    assert "5 findings in 13 rows." in text
    printed = json.loads(run("audit", faulty, "--json", "--clean", tmp_path / "c", status=1).stdout)
    assert printed["findings"][2]["kind"] == "conflict"
    assert printed["findings"][2]["rows"] == [{"split": "train", "row": n} for n in (1, 4)]
    assert json.loads(run("audit", tmp_path / "c", "--json").stdout)["findings"] == []
    assert "Nothing is wrong in 2 rows." in run("audit", faulty, "--split", "val").stdout
    assert "--overwrite" in run("audit", faulty, "--clean", tmp_path / "c", status=1).stderr
    assert (
        "is the source" in run("audit", faulty, "--clean", faulty, "--overwrite", status=2).stderr
    )
    assert "goes with --clean" in run("audit", faulty, "--overwrite", status=2).stderr


def by_the_table(splits):
    """The findings, worked out the slow way."""
    groups, findings = defaultdict(list), []
    for split in sorted(splits):
        for row, (text, label) in enumerate(splits[split]):
            groups[text].append((split, row, label))
            findings += [("label", [(split, row)])] * (label == 3)
            findings += [("empty", [(split, row)])] * (not text)
    for group in groups.values():
        twins = [(split, label) for split, _, label in group]
        labelled = [member for member in group if member[2] != -1]
        for kind, members in {
            "duplicate": [m for m in group if twins.count((m[0], m[2])) > 1],
            "conflict": labelled if len({m[2] for m in labelled}) > 1 else [],
            "leak": group if len({m[0] for m in group}) > 1 else [],
        }.items():
            findings += [(kind, [member[:2] for member in members])] * bool(members)
    return sorted(findings)


ROWS = st.lists(st.tuples(st.sampled_from(["", *"abcdefgh"]), st.integers(-1, 3)), max_size=12)


@pytest.mark.filterwarnings("ignore:No row of")
@given(st.dictionaries(st.sampled_from(["dev", "train", "val"]), ROWS, min_size=1))
def test_any_rows(splits):
    with tempfile.TemporaryDirectory() as scratch:
        source, clean = (
            dataset(Path(scratch, "a"), splits, TEXT, classes=CLASSES),
            Path(scratch, "b"),
        )
        audit = mindrecord.audit(source, clean=clean)
        assert sorted(found(audit)) == by_the_table(splits)
        assert not mindrecord.audit(clean).findings
        blamed = {row for _, rows in found(audit) for row in rows}
        for split, rows in splits.items():
            innocent = {row for number, row in enumerate(rows) if (split, number) not in blamed}
            assert innocent <= set(stored(clean, split, *TEXT)) <= set(rows)


@pytest.mark.parametrize(
    ("splits", "keeper"),
    [
        (["test", "train"], "test"),
        (["dev", "test", "train2017"], "test"),
        (["training", "trainval"], "trainval"),
        (["a", "trainval"], "a"),
    ],
)
def test_who_keeps_a_leaked_row(tmp_path, splits, keeper):
    rows = {split: [("same", 0), (split, 0)] for split in splits}
    kept = mindrecord.audit(dataset(tmp_path, rows, TEXT)).kept
    assert kept == {split: 1 + (split == keeper) for split in splits}


def with_a_hole(file):
    return file[: len(file) // 2] + b"\xff\xd9"


def animation():
    frames = [Image.effect_noise((40, 40), 60 + n) for n in range(3)]
    return picture(0, "GIF", (40, 40), "L", save_all=True, append_images=frames)


SOUND = [
    *(picture(1, kind) for kind in ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM")),
    *(picture(2, mode=mode) for mode in ("L", "CMYK")),
    *(picture(3, "PNG", mode=mode) for mode in ("1", "P", "LA", "RGBA")),
    picture(4, progressive=True),
    picture(5, size=(1, 1)),
    picture(6, size=(9, 17), subsampling=2),
    picture(7) + b"a trailer",
    picture(8)[:-2] + bytes(9) + b"\xff\xd9",
    animation(),
]
BROKEN = [
    *(file[: len(file) * 3 // 4] for file in SOUND[:14] + SOUND[-1:]),
    picture(9)[:100],
    b"",
    b"<html>404</html>",
    bytes(900),
]


def test_which_images_are_unreadable(tmp_path, each_kernel):
    holed = [with_a_hole(picture(9, size=(99, 99), progressive=flag)) for flag in (False, True)]
    files = SOUND + BROKEN + holed * (each_kernel is not twin)
    audit = mindrecord.audit(dataset(tmp_path, {"all": [(file, 0) for file in files]}))
    assert found(audit) == [("unreadable", [("all", n)]) for n in range(len(SOUND), len(files))]


def test_formats_that_are_not_decoded_are_no_fault(tmp_path):
    rows = [(picture(0), 0), (b"\0\0\0\x1cftypavif" + bytes(40), 1)]
    with pytest.warns(mindrecord.MindRecordWarning, match="1 image went unchecked"):
        assert not mindrecord.audit(dataset(tmp_path / "avif", {"a": rows})).findings
    pixels = [(bytes([n, 1, 200] * 9), 0) for n in (1, 2, 1)]
    with pytest.warns(mindrecord.MindRecordWarning, match="'image' holds no image files"):
        audit = mindrecord.audit(dataset(tmp_path / "plain", {"a": pixels}))
    assert found(audit) == [("duplicate", [("a", 0), ("a", 2)])]


@pytest.mark.parametrize("is_encoded", [True, False])
def test_boxes(tmp_path, is_encoded):
    inside = [[0, 0, 48, 32], [-0.2, 0, 48.3, 32], [-1, -1, -1, -1]]
    outside = [[0, 0, 49, 9], [0, 0, 9, 40], [-2, 0, 9, 9], [60, 5, 70, 9], [0, 0, np.nan, 9]]
    boxes = [[[1, 1, 5, 5], box] for box in inside + outside] + [np.empty((0, 4))]
    image = picture if is_encoded else lambda n: np.full((32, 48, 3), n, np.uint8)
    schema = BOXED if is_encoded else BOXED | {"image": {"type": "uint8", "shape": [-1, -1, 3]}}
    rows = [(image(n), np.float32(own), [0, 2][: len(own)]) for n, own in enumerate(boxes)]
    rows += [(image(0), np.float32([[1, 1, 5, 6]]), [0]), (image(20), np.float32([[1] * 4]), [7])]
    audit = mindrecord.audit(dataset(tmp_path, {"a": rows}, schema, classes={"labels": CLASSES}))
    assert found(audit) == [
        ("conflict", [("a", 0), ("a", 9)]),
        ("label", [("a", 10)]),
        *(("box", [("a", row)]) for row in range(3, 8)),
    ]
    assert audit.findings[2].cause == "the box [0, 0, 49, 9] is outside its image of 48×32"


@pytest.mark.parametrize("keep_types", [False, True])
def test_a_missing_label_is_no_fault_but_missing_text_is(tmp_path, keep_types):
    rows = [("a", None), ("a", 1), ("b", None), ("b", None), (None, 0), (None, 0), (" \n", 0)]
    lines = (json.dumps({"id": n, "text": t, "label": c}) for n, (t, c) in enumerate(rows))
    (tmp_path / "a.jsonl").write_text("\n".join(lines))
    mindrecord.convert(tmp_path / "a.jsonl", tmp_path / "out", keep_types=keep_types)
    assert found(mindrecord.audit(tmp_path / "out")) == [
        ("duplicate", [("data", 2), ("data", 3)]),
        *(("empty", [("data", row)]) for row in (4, 5, 6)),
    ]


def test_splits_that_number_their_classes_differently_or_have_none(tmp_path):
    dataset(tmp_path, {"train": [("a", 0), ("b", 0), ("c", 1)]}, TEXT, classes=["cat", "dog"])
    dataset(tmp_path, {"val": [("a", 1), ("b", 0)]}, TEXT, classes=["dog", "cat"])
    dataset(tmp_path, {"test": [("c",)]}, {"text": {"type": "string"}})
    conflicts = [rows for kind, rows in found(mindrecord.audit(tmp_path)) if kind == "conflict"]
    assert conflicts == [[("train", 1), ("val", 1)]]


STRING, INT, BYTES = ({"type": kind} for kind in ("string", "int32", "bytes"))
WAVES = [b"RIFF\0\0\0\0WAVE" + bytes([n]) for n in range(4)]


@pytest.mark.parametrize(
    ("columns", "content", "labels"),
    [
        ({"data": (BYTES, SOUND[:4]), "caption": (STRING, "abcd")}, ["data"], []),
        ({"image": (BYTES, SOUND[:4]), "mask": (BYTES, SOUND[1:2] * 4)}, ["image"], ["mask"]),
        ({"lr": (BYTES, SOUND[:1] * 4), "hr": (BYTES, SOUND[:4])}, ["hr", "lr"], []),
        ({"clip": (BYTES, WAVES), "text": (STRING, "aaaa")}, ["clip"], []),
        ({"title": (STRING, "aaaa"), "text": (STRING, "abcd")}, ["text"], []),
        (
            {"q": (STRING, "aabc"), "a": (STRING, ["x", "y", "", ""]), "doc_id": (STRING, "1234")},
            ["a", "q"],
            [],
        ),
        (
            {
                "x": ({"type": "int32", "shape": [2]}, [[0, 0], [0, 1], [1, 0], [1, 1]]),
                "y": (INT, [0] * 4),
            },
            ["x"],
            ["y"],
        ),
    ],
)
def test_what_counts_as_content(tmp_path, columns, content, labels):
    rows = list(zip(*(values for _, values in columns.values()), strict=True))
    schema = {name: kind for name, (kind, _) in columns.items()}
    audit = mindrecord.audit(dataset(tmp_path, {"a": rows}, schema))
    assert (sorted(audit.content), list(audit.labels), found(audit)) == (content, labels, [])


def test_a_table_of_features_is_compared_only_if_asked(tmp_path, run):
    schema = {"colour": STRING, "size": INT, "price": INT}
    rows = [("red", 1, 5), ("red", 2, 5), ("red", 1, 6), ("re", 1, 5), ("red", 2, 5)]
    path = dataset(tmp_path, {"a": rows}, schema)
    assert "--content" in run("audit", path).stderr
    flags = ["--content", "colour,size", "--label", "price", "--json"]
    findings = json.loads(run("audit", path, *flags, status=1).stdout)["findings"]
    assert [(f["kind"], [row["row"] for row in f["rows"]]) for f in findings] == [
        ("duplicate", [1, 4]),
        ("conflict", [0, 2]),
    ]
    assert "No column 'shade'" in run("audit", path, "--content", "shade", status=2).stderr


def test_readers_are_audited_by_their_own_numbers(faulty, tmp_path):
    train = mindrecord.open(faulty, "train")
    parts = {"a": train.select([7, 0]), "b": train.select([8, 5])}
    audit = mindrecord.audit(parts, clean=tmp_path / "clean")
    assert found(audit) == [("leak", [("a", 1), ("b", 0)])]
    assert plain(mindrecord.open(tmp_path / "clean", "a")) == plain([train[7]])


@pytest.mark.parametrize("options", [{}, {"encode": "raw"}])
def test_a_sound_conversion_has_no_finding(tmp_path, options):
    mindrecord.convert(FIXTURES / "shapes", tmp_path / "out", **options)
    audit = mindrecord.audit(tmp_path / "out")
    assert (found(audit), audit.content, audit.kept) == ([], ("image",), audit.rows)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("mode", ["L", "RGBA"])
def test_the_shortcut_for_small_png_files_agrees_with_pillow(mode, monkeypatch):
    file = picture(0, "PNG", (5, 3), mode)
    files = [file[:end] for end in range(len(file) + 1)]
    files += [file[:at] + bytes([file[at] ^ 4]) + file[at + 1 :] for at in range(len(file))]
    assert images._small_png_size(file) == (3, 5)
    quick = images.check_images(files)
    monkeypatch.setattr(images, "_small_png_size", lambda _: None)
    assert quick == images.check_images(files)


def from_lines(tmp_path, keep_types=False, **splits):
    (raw := tmp_path / "raw").mkdir()
    for split, rows in splits.items():
        (raw / f"{split}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    mindrecord.convert(raw, tmp_path / "out", keep_types=keep_types)
    return found(mindrecord.audit(tmp_path / "out"))


def test_what_a_split_withholds_is_a_label(tmp_path):
    train = [{"question": q, "answer": a} for q, a in ["a1", "b2", "b3"]]
    assert from_lines(tmp_path, train=train, test=[{"question": "a"}]) == [
        ("conflict", [("train", 1), ("train", 2)]),
        ("leak", [("test", 0), ("train", 0)]),
    ]


@pytest.mark.parametrize(("text", "label"), [("review", "sentiment"), ("文本", "标签")])
def test_text_and_labels_under_other_names(tmp_path, text, label):
    rows = [
        {text: t, "site": "xy"[n % 2], label: c}
        for n, (t, c) in enumerate(["ap", "an", "bp", "cp", " n"])
    ]
    assert from_lines(tmp_path, train=rows) == [
        ("conflict", [("train", 0), ("train", 1)]),
        ("empty", [("train", 4)]),
    ]


def test_pairs_that_share_one_side_differ(tmp_path):
    assert not from_lines(tmp_path, train=[{"text": "a", "text_pair": b, "label": 0} for b in "xy"])


@pytest.mark.parametrize("labels", [(1.0, -1.0), ("pos", "-1"), ([1], [-1])])
def test_minus_one_is_no_label_in_any_type(tmp_path, labels):
    assert not from_lines(tmp_path, train=[{"text": "a", "label": label} for label in labels])


def test_tags_have_no_order(tmp_path):
    rows = [
        {"text": "a", "labels": [0, 1]},
        {"text": "a", "labels": [1, 0]},
        {"text": "b", "labels": [0]},
    ]
    assert from_lines(tmp_path, train=rows) == [("duplicate", [("train", 0), ("train", 1)])]


@pytest.mark.parametrize("keep_types", [False, True])
def test_empty_chats(tmp_path, keep_types):
    chats = [[], [{"role": "user", "content": " "}], [{"role": "user", "content": "Hi"}]]
    rows = [{"messages": chat} for chat in chats]
    assert from_lines(tmp_path, keep_types, train=rows) == [
        ("empty", [("train", n)]) for n in (0, 1)
    ]


def test_boxes_of_an_unknown_layout_get_a_warning(tmp_path):
    schema = {"data": BYTES, "bbox": BOXED["boxes"]}
    rows = [(file, [[0, 0, 500, 500]]) for file in (picture(0), b"<html>1", b"<html>2")]
    with pytest.warns(mindrecord.MindRecordWarning, match="'bbox' is not checked"):
        assert mindrecord.audit(dataset(tmp_path, {"a": rows}, schema)).counts == {"unreadable": 2}

"""``export --overwrite`` replaces an earlier export, and nothing else."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import nullcontext
from itertools import count
from pathlib import Path

import pytest

from mindrecord import DataError, MindRecordWarning, export
from tests.helpers import write

RECORD = ".mindrecord-export.json"
PNG = b"\x89PNG\r\n\x1a\n"
SPLITS = ("train", "val")


def dataset(folder, rows, classes=("cat", "dog"), splits=("data",)):
    """The bytes of each image tell its dataset and its row."""
    schema = {"image": {"type": "bytes"}} | ({"label": {"type": "int32"}} if classes else {})
    content = [
        {"image": PNG + f"{folder.name} {n}".encode()}
        | ({"label": n % len(classes)} if classes else {})
        for n in range(rows)
    ]
    for split in splits:
        names = {"label": list(classes)} if classes else None
        write(folder / f"{split}.mindrecord", content, schema, classes=names)
    return folder


def tree(root):
    """Files with their bytes, and folders and links with None."""
    return {
        str(path.relative_to(root)): None if path.is_dir() else path.read_bytes()
        for path in root.rglob("*")
    }


def put(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(b"mine")
    return dict.fromkeys(names, b"mine")


def files(root):
    return {name: content for name, content in tree(root).items() if content is not None}


@pytest.fixture
def dest(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def large(tmp_path):
    return dataset(tmp_path / "large", 12, ("cat", "dog", "eel"))


@pytest.fixture
def small(tmp_path):
    return dataset(tmp_path / "small", 3)


@pytest.fixture
def fresh(tmp_path):
    """Exports to a new folder, which it returns."""

    def make(data, **options):
        export(data, tmp_path / "fresh", **options)
        return tmp_path / "fresh"

    return make


@pytest.mark.parametrize("format", ["imagefolder", "parquet", "tfrecord", "jsonl"])
def test_the_users_files_survive(run, large, small, dest, fresh, format):
    run("export", large, dest, "--format", format)
    mine = put(dest, "notes.txt", ".hidden", "cover.png", "cat/99.png", "eel/a.txt", "more/0.png")
    run("export", small, dest, "--format", format, "--overwrite")
    assert files(dest) == files(fresh(small, format=format)) | mine


LAYOUTS = {
    "classes": {},
    "splits": {"splits": SPLITS},
    "flat": {"classes": ()},
    "flat splits": {"classes": (), "splits": SPLITS},
}


@pytest.mark.parametrize("before", LAYOUTS)
@pytest.mark.parametrize("after", LAYOUTS)
def test_nothing_lingers_of_a_larger_export(tmp_path, dest, fresh, before, after):
    export(dataset(tmp_path / "large", 12, **{"classes": "abc"} | LAYOUTS[before]), dest)
    small = dataset(tmp_path / "small", 3, **LAYOUTS[after])
    export(small, dest, overwrite=True)
    assert tree(dest) == tree(fresh(small))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("is_copy", [False, True])
def test_an_export_without_a_record_is_replaced(tmp_path, dest, fresh, layout, is_copy):
    options = {"classes": "abc"} | LAYOUTS[layout]
    if "splits" in options:
        options["splits"] = (*SPLITS, "test")
    first = tmp_path / "first" if is_copy else dest
    export(dataset(tmp_path / "large", 12, **options), first)
    (first / RECORD).unlink()
    if is_copy:
        shutil.copytree(first, dest)
    mine = put(dest, "notes.txt", "a/notes.txt", "photos/0.png")
    small = dataset(tmp_path / "small", 3, **LAYOUTS[layout])
    export(small, dest, overwrite=True)
    assert files(dest) == files(fresh(small)) | mine


@pytest.mark.parametrize("is_old_image", [False, True])
def test_an_image_added_to_an_export_without_a_record_is_kept(
    large, small, dest, fresh, is_old_image
):
    export(large, dest)
    (dest / RECORD).unlink()
    end = (dest / "mindrecord-classes.json").stat().st_mtime_ns
    mine, image = put(dest, "cat/felix.png"), dest / "cat/felix.png"
    while image.stat().st_ctime_ns <= end:  # The file system's clock has coarse ticks.
        image.touch()
    if is_old_image:
        os.utime(image, (0, 0))
    with pytest.warns(MindRecordWarning, match=r"not part of this export: cat/felix\.png\. "):
        export(small, dest, overwrite=True)
    assert files(dest) == files(fresh(small)) | mine


@pytest.mark.parametrize(
    ("classes", "names"), [("ab", ["0.jpg", "1.jpg"]), ((), ["1.jpg", "2.jpg", "me.png"])]
)
def test_a_folder_of_the_users_images_is_no_export(tmp_path, dest, fresh, classes, names):
    mine, data = put(dest, *names), dataset(tmp_path / "data", 3, classes)
    with pytest.warns(MindRecordWarning, match=names[0]):
        export(data, dest, overwrite=True)
    assert files(dest) == files(fresh(data)) | mine


def test_an_export_in_a_subfolder_goes_only_if_its_place_is_needed(tmp_path, large, dest, fresh):
    for name in "train", "test", "train-backup":
        export(large, dest / name)
    (dest / "train-backup" / RECORD).unlink()
    others = {name: data for name, data in tree(dest).items() if Path(name).parts[0] != "train"}
    small = dataset(tmp_path / "small", 3, splits=SPLITS)
    export(small, dest, overwrite=True)
    assert tree(dest) == tree(fresh(small)) | others


@pytest.mark.parametrize("has_record", [True, False])
@pytest.mark.parametrize("link", ["eel", "cat"])
def test_a_linked_folder_is_not_entered(tmp_path, large, small, dest, link, has_record):
    export(large, dest)
    if not has_record:
        (dest / RECORD).unlink()
    outside = (dest / link).rename(tmp_path / "outside")
    (dest / link).symlink_to(outside)
    before = tree(outside)
    with pytest.raises(DataError, match="cat is a link") if link == "cat" else nullcontext():
        export(small, dest, overwrite=True)
    assert tree(outside) == before
    assert (dest / link).is_symlink()


def test_neither_a_linked_file_nor_the_record_leads_outside(tmp_path, small, dest, fresh):
    export(small, dest)
    mine = put(tmp_path / "outside", "a.png")
    outside = tmp_path / "outside/a.png"
    (dest / "cat/0.png").unlink()
    (dest / "cat/0.png").symlink_to(outside)
    record = json.loads((dest / RECORD).read_text())
    record["paths"] += ["../", "../outside/", "../outside/a.png", str(outside)]
    (dest / RECORD).write_text(json.dumps(record))
    export(small, dest, overwrite=True)
    assert tree(outside.parent) == mine
    assert tree(dest) == tree(fresh(small))


def test_the_work_is_hidden_and_inside_the_folder(tmp_path, large, small, dest):
    def visible():
        return {k: v for k, v in tree(tmp_path).items() if not k.startswith("out/.mindrecord-work")}

    export(large, dest)
    before, seen = visible(), []
    export(small, dest, overwrite=True, progress=lambda _: seen.append(visible()))
    assert seen == [before]


@pytest.mark.parametrize(
    ("mine", "message"), [("dog", "dog is a file"), ("cat/2.png/a", r"2\.png is a folder")]
)
def test_a_file_and_a_folder_never_replace_each_other(tmp_path, small, dest, mine, message):
    export(dataset(tmp_path / "cats", 2, ["cat"]), dest)
    put(dest, mine)
    before = tree(dest)
    with pytest.raises(DataError, match=message):
        export(small, dest, overwrite=True)
    assert tree(dest) == before


@pytest.mark.parametrize(
    ("record", "message"), [("[", "damaged"), ('{"version": 2, "paths": []}', "Upgrade")]
)
def test_an_unreadable_record_changes_nothing(large, small, dest, record, message):
    export(large, dest)
    (dest / RECORD).write_text(record)
    before = tree(dest)
    with pytest.raises(DataError, match=message):
        export(small, dest, overwrite=True)
    assert tree(dest) == before


@pytest.mark.parametrize("has_record", [True, False])
def test_ctrl_c_at_any_rename_changes_nothing(tmp_path, small, dest, monkeypatch, has_record):
    export(dataset(tmp_path / "large", 4, ("cat", "eel")), dest)
    if not has_record:
        (dest / RECORD).unlink()
    put(dest, "cat/notes.txt")
    before, rename = tree(dest), Path.rename
    for step in count():
        calls = count()

        def interrupted(source, target, step=step, calls=calls):
            rename(source, target)
            if next(calls) == step:
                raise KeyboardInterrupt

        monkeypatch.setattr(Path, "rename", interrupted)
        try:
            export(small, dest, overwrite=True)
        except KeyboardInterrupt:
            assert tree(dest) == before
        else:
            break
    assert step > 4


DIES_AFTER_THE_FIRST_CLASS = """
import os, pathlib, sys, mindrecord
rename = pathlib.Path.rename
def dying(source, target):
    rename(source, target)
    if target.name == "ant":
        os._exit(9)
pathlib.Path.rename = dying
mindrecord.export(*sys.argv[1:], overwrite=True)
"""


def test_the_next_export_clears_up_after_a_kill(tmp_path, large, small, dest, fresh):
    export(large, dest)
    other = dataset(tmp_path / "other", 4, ("ant", "bee"))
    killed = subprocess.run([sys.executable, "-c", DIES_AFTER_THE_FIRST_CLASS, other, dest])
    assert killed.returncode == 9
    export(small, dest, overwrite=True)
    assert tree(dest) == tree(fresh(small))

"""Each operation that changes files, with the datasets that a folder holds before and after."""

import io
import json
import os
import shutil
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field

from PIL import Image

import mindrecord
from mindrecord import merge, rename, repair, reshard, verify
from mindrecord.format.header import PREFIX
from mindrecord.storage.commit_plan import WORK_FOLDER
from mindrecord.storage.opening import is_dataset, open_splits
from tests.helpers import make_rows, plain, write, write_shards

OLD, NEW = make_rows(4), make_rows(3, start=10)


def _image_row(shade):
    Image.new("L", (1, 1), shade).save(png := io.BytesIO(), "PNG")
    return {"image": png.getvalue(), "label": 0, "file_name": f"grey/{shade}.png"}


IMAGES = {"test": [_image_row(1)], "train": [_image_row(2), _image_row(3)]}
EARLIER = [_image_row(4), _image_row(5)]


@dataclass(frozen=True)
class Operation:
    prepare: Callable
    run: Callable
    before: dict = field(default_factory=dict)
    after: dict = field(default_factory=dict)
    #: Whether the files are already amiss before, in a way that gives a warning.
    warns_before: bool = False


def strip_extras(path):
    """Leave a shard as MindSpore would have written it."""
    with open(path, "r+b") as file:
        length = int.from_bytes(file.read(PREFIX), "little")
        header = json.loads(file.read(length))
        file.truncate(header.pop("mindrecord")["table_offset"] or PREFIX + length)
        text = json.dumps(header, separators=(",", ":")).encode()
        file.seek(0)
        file.write(len(text).to_bytes(PREFIX, "little") + text.ljust(length, b"\0"))
    with open(f"{path}.db", "r+b") as index:
        index.seek(68)  # The application id, by which we know our own.
        index.write(bytes(4))


def two_shards(root):
    write_shards(root / "out" / "d", OLD, 2)


def _append(root):
    with mindrecord.append(root / "out" / "d", shard_size=400) as out:
        for row in NEW:
            out.write(row)


def _append_to_first_shard(root):
    writer = mindrecord.FileWriter.open_for_append(root / "out" / "d1")
    writer.write_raw_data(NEW[:1])
    writer.commit()


def _raw_images(root):
    for split, rows in IMAGES.items():
        (root / "raw" / split / "grey").mkdir(parents=True)
        for row in rows:
            (root / "raw" / split / row["file_name"]).write_bytes(row["image"])
            os.utime(root / "raw" / split / row["file_name"], (0, 0))  # As ``restore`` leaves it.


def _source_and_old_splits(root):
    _raw_images(root)
    for split in IMAGES:
        write(root / "out" / f"{split}.mindrecord", OLD)


def _source_and_earlier_images(root):
    """Two shards, so that one is copied, and the other only gets a header with the new class."""
    _raw_images(root)
    schema = {
        "image": {"type": "bytes"},
        "label": {"type": "int32"},
        "file_name": {"type": "string"},
    }
    write(root / "out" / "train.mindrecord", EARLIER, schema, classes=["black"], shard_size=200)


def _dataset_and_old_splits(root):
    for split, rows in {"test": NEW, "train": OLD + NEW[:1]}.items():
        write(root / "raw" / f"{split}.mindrecord", rows)
        write(root / "out" / f"{split}.mindrecord", OLD[:1])


def _derived(function, after, **options):
    return Operation(
        _dataset_and_old_splits,
        lambda root: function(root / "raw", root / "out", overwrite=True, **options),
        {"test": OLD[:1], "train": OLD[:1]},
        after,
    )


def _clean(source, dest, **options):
    mindrecord.audit(source, content=["name"], clean=dest, **options)


def _two_datasets(root):
    two_shards(root)
    write(root / "out" / "e", NEW)


def _renamed_by_hand(root):
    two_shards(root)
    for name in os.listdir(root / "out"):
        os.rename(root / "out" / name, root / "out" / f"e{name[1:]}")


def _foreign(root):
    two_shards(root)
    for name in "d0", "d1":
        strip_extras(root / "out" / name)


def _cut(root):
    path = write_shards(root / "raw" / "d", OLD, 2)
    os.truncate(path, 2**14 + 2**15 + 80)


OPERATIONS = {
    "write": Operation(
        lambda root: None, lambda root: write(root / "out" / "d", NEW), {}, {"d": NEW}
    ),
    "overwrite": Operation(
        lambda root: write_shards(root / "out" / "d", OLD, 3),
        lambda root: write_shards(root / "out" / "d", NEW, 2, overwrite=True),
        {"d": OLD},
        {"d": NEW},
    ),
    "append": Operation(two_shards, _append, {"d": OLD}, {"d": OLD + NEW}),
    "open_for_append": Operation(
        two_shards, _append_to_first_shard, {"d": OLD}, {"d": OLD[:2] + NEW[:1] + OLD[2:]}
    ),
    "convert": Operation(
        _source_and_old_splits,
        lambda root: mindrecord.convert(root / "raw", root / "out", overwrite=True, resume=True),
        {"test": OLD, "train": OLD},
        IMAGES,
    ),
    "convert --append": Operation(
        _source_and_earlier_images,
        lambda root: mindrecord.convert(root / "raw", root / "out", append=True, resume=True),
        {"train": EARLIER},
        {
            split: (EARLIER if split == "train" else []) + [row | {"label": 1} for row in rows]
            for split, rows in IMAGES.items()
        },
    ),
    "filter": _derived(mindrecord.filter, {"test": NEW[1:], "train": OLD}, where_not={"label": 10}),
    "split": _derived(
        mindrecord.split,
        {"test": NEW[1:2], "train": NEW[::2]},
        into={"train": 2, "test": 1},
        split="test",
    ),
    "audit --clean": _derived(_clean, {"test": NEW, "train": OLD}),
    "rename": Operation(
        _two_datasets,
        lambda root: rename(root / "out" / "d", "e", overwrite=True),
        {"d": OLD, "e": NEW},
        {"e": OLD},
    ),
    "merge": Operation(
        _two_datasets,
        lambda root: merge([root / "out" / n for n in "de"], root / "out" / "d", overwrite=True),
        {"d": OLD, "e": NEW},
        {"d": OLD + NEW, "e": NEW},
    ),
    "reshard": Operation(
        two_shards, lambda root: reshard(root / "out", shards=1), {"d": OLD}, {"d": OLD}
    ),
    "repair names": Operation(
        _renamed_by_hand, lambda root: repair(root / "out"), {"e": OLD}, {"e": OLD}, True
    ),
    "repair extras": Operation(_foreign, lambda root: repair(root / "out"), {"d": OLD}, {"d": OLD}),
    "repair to": Operation(
        _cut, lambda root: repair(root / "raw", to=root / "out"), {}, {"d": OLD[:1] + OLD[2:]}
    ),
}


def datasets_in(folder):
    """Every dataset's rows, which must be the same through the folder and through each shard."""
    found = {}
    for name, shards in (
        open_splits(folder) if folder.exists() and is_dataset(folder) else {}
    ).items():
        found[name] = plain(mindrecord.open(folder, name))
        for shard in shards.shards:
            assert plain(mindrecord.open(shard.path)) == found[name]
    return found


def check_whole(operation, root):
    """After an accident: the old datasets or the new, at once or after the command that is named.

    Returns them, and whether that command was needed.
    """
    folder, unfinished = root / "out", False
    with warnings.catch_warnings():
        warnings.simplefilter("ignore" if operation.warns_before else "error")
        try:
            found = datasets_in(folder)
        except mindrecord.DataError as error:
            assert f"`mindrecord repair {folder}` finishes it" in str(error)
            assert repair(folder).finished_write
            found, unfinished = datasets_in(folder), True
    assert found in (plain(operation.after), plain(operation.before))
    if unfinished:
        check_done(operation, root)
    return found, unfinished


def check_done(operation, root):
    assert datasets_in(root / "out") == plain(operation.after)
    assert not any(report.problems for report in verify(root / "out").values())


def check_next_run(operation, root):
    """What an accident left does not get in the way, and is cleared up."""
    found, unfinished = check_whole(operation, root)
    if found == plain(operation.before) and not unfinished:
        operation.run(root)
    else:
        repair(root / "out")
    check_done(operation, root)
    assert not (root / "out" / WORK_FOLDER).exists()


def prepared(operation, root):
    shutil.rmtree(root, ignore_errors=True)
    root.mkdir()
    operation.prepare(root)
    return root

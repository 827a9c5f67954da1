"""``mindrecord.export``."""

import os
from collections.abc import Callable, Mapping
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from mindrecord.converters.export_folder import publish_folder
from mindrecord.errors import DataError, Message, UsageError, keyword
from mindrecord.storage.commit.transaction import Transaction
from mindrecord.storage.commit_plan import WORK_FOLDER
from mindrecord.storage.reader import Splits, stored_splits
from mindrecord.storage.shards.discovery import PathLike
from mindrecord.storage.shards.source import StoredSource
from mindrecord.storage.urls import is_url


class _Target(NamedTuple):
    module: str
    writer: str
    #: The usual one first. An image folder has none.
    suffixes: tuple[str, ...] = ()


_TFRECORD_SUFFIXES = (".tfrecord", ".tfrecords", ".tfrec", ".record")
TARGETS = {
    "parquet": _Target("export_tables", "write_parquet", (".parquet", ".pq")),
    "tfrecord": _Target(
        "export_tfrecord",
        "write_tfrecord",
        (*_TFRECORD_SUFFIXES, *(f"{suffix}.gz" for suffix in _TFRECORD_SUFFIXES)),
    ),
    "jsonl": _Target("export_tables", "write_jsonl", (".jsonl", ".ndjson")),
    "webdataset": _Target("export_webdataset", "write_webdataset", (".tar", ".tar.gz", ".tgz")),
    "imagefolder": _Target("export_images", "write_image_folder"),
}


def export(
    dataset: Splits,
    dest: PathLike,
    *,
    format: str | None = None,
    split: str | None = None,
    overwrite: bool = False,
    progress: Callable[[int], object] | None = None,
) -> dict[str, int]:
    """Write a dataset in another format, and return each split's row count.

    Nothing bears its final name until every split is written.

    Args:
        dataset: A shard, a list of shards, a converted folder, a ``Reader``, or a dict of splits.
        dest: A file, for one split; or a folder, which gets a file for each split.
        format: ``parquet``, ``tfrecord``, ``jsonl``, ``webdataset`` or ``imagefolder``. By default
            the suffix of ``dest`` tells, and no suffix means an image folder.
        split: Only this split of a folder.
        overwrite: Whether to replace files of the same names, and the images of an earlier
            export. Other files in ``dest`` always stay.
        progress: Called with each number of rows done.
    """
    if is_url(dest):
        raise UsageError("An export goes to a local path.")
    splits = stored_splits(dataset, split)
    path = Path(dest).resolve()
    is_folder = path.is_dir() or not path.suffix or os.fspath(dest).endswith("/")
    target = _choose_target(path, is_folder, format)
    writer = getattr(import_module(f"mindrecord.converters.{target.module}"), target.writer)

    def write(source: StoredSource, staged: Path) -> None:
        writer(source, staged, progress=progress)

    if not target.suffixes:
        _export_folder(splits, path, write, overwrite)
    elif is_folder:
        files = {name + target.suffixes[0]: source for name, source in splits.items()}
        _export_files(files, path, write, overwrite)
    elif len(splits) == 1:
        _export_files({path.name: next(iter(splits.values()))}, path.parent, write, overwrite)
    else:
        raise UsageError(
            Message(
                f"The dataset has the splits {', '.join(splits)}, and {dest} is one file. ",
                "Choose one with ",
                keyword("split"),
                ", or give a folder and ",
                keyword("format"),
                " to export them all.",
            )
        )
    return {name: len(source) for name, source in splits.items()}


def _choose_target(dest: Path, is_folder: bool, name: str | None) -> _Target:
    implied = next((n for n, t in TARGETS.items() if dest.name.lower().endswith(t.suffixes)), None)
    chosen = name.lower() if name else implied or ("imagefolder" if is_folder else None)
    if chosen is None:
        problem = f"The suffix of {dest.name} names no format that can be exported"
    elif chosen not in TARGETS:
        problem = f"There is no format {name!r}"
    elif implied not in (None, chosen):
        raise UsageError(
            Message(
                f"{dest.name} is named like {implied}, but ", keyword("format"), f" is {chosen}."
            )
        )
    elif dest.suffix.lower() == ".gz" and chosen not in ("tfrecord", "webdataset"):
        raise UsageError(
            f"Only TFRecord and WebDataset are exported with gzip, and {dest.name} is {chosen}."
        )
    else:
        return TARGETS[chosen]
    raise UsageError(Message(f"{problem}. Give ", keyword("format"), f": {', '.join(TARGETS)}."))


def _export_files(
    files: Mapping[str, StoredSource],
    folder: Path,
    write: Callable[[StoredSource, Path], None],
    overwrite: bool,
) -> None:
    with Transaction(folder, files) as transaction:
        for name in files:
            _check_replaceable(folder / name, files, overwrite)
        for name, source in files.items():
            staged = transaction.staging / f"new-{name}"  # A writer may go by the suffix.
            write(source, staged)
            transaction.install(staged, name)
        transaction.commit()


def _export_folder(
    splits: Mapping[str, StoredSource],
    dest: Path,
    write: Callable[[StoredSource, Path], None],
    overwrite: bool,
) -> None:
    """A transaction's plan has no folders, so it only lends its lock and its staging room."""
    if Path.cwd().is_relative_to(dest):
        raise UsageError(f"{dest} holds the working directory. Export to a folder of its own.")
    # A new folder appears in one rename. One that exists may be all that the user can write to.
    home, lock = (dest, "export") if dest.is_dir() else (dest.parent, dest.name)
    with Transaction(home, [lock]) as transaction:
        if not dest.is_dir() or any(path.name != WORK_FOLDER for path in dest.iterdir()):
            _check_replaceable(dest, splits, overwrite)
        new = transaction.staging / "new"
        if len(splits) > 1:
            new.mkdir()
        for name, source in splits.items():
            write(source, new / name if len(splits) > 1 else new)
        publish_folder(new, dest)


def _check_replaceable(path: Path, splits: Mapping[str, StoredSource], overwrite: bool) -> None:
    if not os.path.lexists(path):
        return
    files = (shard.path for each in splits.values() for shard in each.shards.shards)
    if any(Path(file).resolve().is_relative_to(path) for file in files):
        raise UsageError(f"{path} holds the dataset itself. Export to another place.")
    if not overwrite:
        raise DataError(
            Message(f"{path} already exists. Use ", keyword("overwrite", True), " to replace it.")
        )

"""``mindrecord.convert``."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

from tqdm import tqdm

from mindrecord.converters.casting import with_schema
from mindrecord.converters.recoding import Recoding
from mindrecord.converters.schema_file import load_schema
from mindrecord.converters.shuffling import Shuffled
from mindrecord.converters.tasks import Progress, Runner
from mindrecord.converters.writing import Outcome, foresee, write_datasets
from mindrecord.errors import DataError, UsageError, warn
from mindrecord.sources.base import Source, ignore
from mindrecord.sources.formats import find_format, flag_of, open_source
from mindrecord.sources.spool import random_access
from mindrecord.storage.discovery import PathLike
from mindrecord.storage.naming import SUFFIX
from mindrecord.storage.remote import is_url
from mindrecord.storage.remote.staging import local_source


class Converted(dict[str, int]):
    """To users, a plain dict of row counts by split. The rest is for the closing summary."""

    def __init__(self, format: str, outcomes: Mapping[str, Outcome]) -> None:
        super().__init__({split: outcome.rows for split, outcome in outcomes.items()})
        self.format = format
        self.outcomes = outcomes


def convert(
    source: PathLike,
    dest: PathLike,
    *,
    format: str | None = None,
    split: str | Sequence[str] | None = None,
    shards: int | None = None,
    shard_size: int | None = None,
    workers: int | None = None,
    shuffle: int | None = None,
    encode: Literal["png", "raw", "jpeg"] | None = None,
    quality: int | None = None,
    max_side: int | None = None,
    schema: PathLike | Mapping[str, Any] | None = None,
    on_error: Literal["stop", "skip"] = "stop",
    overwrite: bool = False,
    resume: bool = False,
    ray: bool = False,
    dry_run: bool = False,
    progress: bool = False,
    **options: Any,
) -> Converted:
    """Convert a raw dataset to ``dest/<split>.mindrecord``, and return each split's row count.

    All splits appear together or, after a failure, not at all.

    Args:
        source: A file or folder in any format that docs/converting.md lists.
        dest: A folder.
        format: The source's format, if it is not to be detected.
        split: The splits to convert; by default all, less one that only repeats others.
        shards: Exactly this many shards for each split.
        shard_size: Or as many as it takes, with at most this many bytes of records in each.
        workers: The threads that read and encode. They do not change the result.
        shuffle: A seed, to store the rows in a random order.
        encode: How to store images. By default files keep their bytes, and pixels become PNG.
        quality: For ``encode="jpeg"``, from 1 to 100.
        max_side: Shrink images whose longer side has more pixels than this.
        schema: A schema file or a dict, which chooses the columns, their types and the index.
        on_error: With "skip", bad items are left out, and listed in ``dest/<split>.skipped.txt``.
        overwrite: Whether to replace existing datasets.
        resume: Whether to keep the shards that an interrupted run finished.
        ray: Whether to write the shards as Ray tasks.
        dry_run: Check the source and the options, and write nothing.
        progress: Whether to draw a progress bar, if standard error is a terminal.
        options: The format's own, such as ``label_map`` or ``delimiter``.

    Example:
        >>> mindrecord.convert("raw/", "out", shuffle=0)
        {'train': 50000, 'val': 10000}
    """
    if on_error not in ("stop", "skip"):
        raise UsageError(f"on_error is 'stop' or 'skip', not {on_error!r}.")
    if shuffle is not None and (isinstance(shuffle, bool) or not 0 <= shuffle < 2**64):
        raise UsageError(f"shuffle is a seed from 0 to 2**64 - 1, not {shuffle!r}.")
    if Path(dest).is_file():
        raise UsageError(f"{dest} is a file. The destination is a folder.")
    recoding = Recoding(encode, quality, max_side)
    wanted = None if schema is None else load_schema(schema)
    splits = [split] if isinstance(split, str) else split or ()
    bad: list[DataError] = []
    note_bad = bad.append if on_error == "skip" else _stop

    with local_source(source) as path:
        path = path.absolute() if ray else path  # Its workers have another working directory.
        found = find_format(path, format)
        opened = open_source(
            path, found, options, splits, wanted=wanted and wanted.schema, on_error=note_bad
        )
        _refuse_class_folder(Path(dest), path, opened)
        sources = {}
        for name, rows in opened.items():
            if shuffle is not None and not dry_run:
                rows = Shuffled(random_access(rows, note_bad, _scratch_folder(dest)), shuffle)
            if wanted:
                rows = with_schema(rows, wanted, name)
            sources[name + SUFFIX] = recoding.apply(rows)

        if dry_run:
            outcomes = foresee(dest, sources, shards, shard_size, overwrite)
        else:
            settings = {"format": found.name, "split": list(opened), "shuffle": shuffle}
            with _progress_bar(opened, progress) as advance:
                outcomes = write_datasets(
                    dest,
                    sources,
                    shards=shards,
                    shard_size=shard_size,
                    overwrite=overwrite,
                    workers=1 if ray and workers is None else workers,
                    on_error=ignore if on_error == "skip" else _stop,
                    skipped=list(map(str, bad)),
                    resume=resume,
                    facts=_as_flags(**settings, on_error=on_error, **vars(recoding), **options),
                    runner=_ray_runner() if ray else None,
                    progress=advance,
                    origin=path,
                )
    for name, outcome in outcomes.items():
        if not outcome.rows:
            warn(f"{name} has no rows.")
        if outcome.report:
            warn(f"Bad items left out: {outcome.skipped:,}. {dest}/{outcome.report} lists them.")
    return Converted(found.name, dict(zip(opened, outcomes.values(), strict=True)))


def _stop(error: DataError) -> None:
    if "--on-error" not in str(error):
        error.args = (f"{error} To go on without such items, give --on-error skip.",)
    raise error


def _refuse_class_folder(dest: Path, source: Path, splits: Mapping[str, Source]) -> None:
    """A destination that was made beforehand, among the class folders, would shift the labels."""
    if dest.is_dir() and source.resolve() in (dest := dest.resolve()).parents:
        for rows in splits.values():
            if dest.name in rows.metadata.classes.get("label", ()):
                raise UsageError(
                    f"{dest} counts as a class of {source}. Choose a destination outside it, or "
                    "one that does not exist yet."
                )


def _scratch_folder(dest: PathLike) -> Path | None:
    """A folder on the disk that must hold the dataset anyway. /tmp may be small, or in memory."""
    path = Path(dest).absolute()
    return None if is_url(dest) else next(filter(Path.is_dir, [path, *path.parents]))


def _as_flags(**settings: Any) -> dict[str, str]:
    return {flag_of(name): str(value) for name, value in settings.items() if value is not None}


def _ray_runner() -> Runner:
    from mindrecord.converters.ray import run_on_ray

    return run_on_ray


@contextmanager
def _progress_bar(sources: Mapping[str, Source], shown: bool) -> Iterator[Progress]:
    hidden = None if shown else True  # With None, tqdm draws only on a terminal.
    with tqdm(unit=" rows", unit_scale=True, disable=hidden, leave=False) as bar:
        if not bar.disable:
            with suppress(DataError):  # The scan reports it, or skips it.
                bar.reset(sum(source.count() for source in sources.values()))
        yield bar.update

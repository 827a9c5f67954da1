"""``mindrecord.convert``."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Literal

from mindrecord import _arguments as check
from mindrecord._progress import progress_bar
from mindrecord.converters.appending import Appending
from mindrecord.converters.casting import with_schema
from mindrecord.converters.recoding import Recoding
from mindrecord.converters.schema_file import load_schema
from mindrecord.converters.shuffling import Shuffled
from mindrecord.converters.tasks import Runner
from mindrecord.converters.tokenizing import tokenizing_of
from mindrecord.converters.writing import Outcome, estimate_datasets, work_folder, write_datasets
from mindrecord.errors import DataError, Message, UsageError, keyword, warn
from mindrecord.sources.account import Account
from mindrecord.sources.formats import mention
from mindrecord.sources.opening import open_raw
from mindrecord.sources.spool import random_access
from mindrecord.storage.naming import SUFFIX
from mindrecord.storage.remote.store import parse_url
from mindrecord.storage.remote.uploading import check_writable
from mindrecord.storage.scratch import scratch_folder
from mindrecord.storage.shards.discovery import PathLike
from mindrecord.storage.source import RandomAccessSource, Source, fail, ignore
from mindrecord.storage.system import core_count
from mindrecord.storage.urls import is_url


class Converted(dict[str, int]):
    """To users, a plain dict of row counts by split. The rest is for the closing summary."""

    def __init__(self, format: str, outcomes: Mapping[str, Outcome], account: Account) -> None:
        super().__init__({split: outcome.rows for split, outcome in outcomes.items()})
        self.format = format
        self.outcomes = outcomes
        self.account = account


def convert(
    source: PathLike | object,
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
    tokenizer: PathLike | None = None,
    text_column: str | None = None,
    eos: str | None = None,
    template: bool = True,
    parse_special: bool = False,
    schema: PathLike | Mapping[str, Any] | None = None,
    on_error: Literal["stop", "skip"] = "stop",
    overwrite: bool = False,
    append: bool = False,
    resume: bool = False,
    ray: bool = False,
    dry_run: bool = False,
    progress: bool = False,
    **options: Any,
) -> Converted:
    """Convert a raw dataset to ``dest/<split>.mindrecord``, and return each split's row count.

    All splits appear together or, after a failure, not at all.

    Args:
        source: A file, a folder or its archive, in any format that docs/converting.md lists.
            Or an Arrow stream such as a DataFrame, a Hugging Face dataset or a ``Reader``; or a
            dict of those by split.
        dest: A folder.
        format: The source's format, if it is not to be detected.
        split: The splits to convert; by default all, except one that only repeats others.
        shards: Exactly this many shards for each split.
        shard_size: The most bytes of records in a shard, if ``shards`` is not given.
        workers: The threads that read and encode. They do not change the result.
        shuffle: A seed, to store the rows in a random order.
        encode: How to store images. By default files keep their bytes, and pixels become PNG.
        quality: For ``encode="jpeg"``, from 1 to 100.
        max_side: Shrink images whose longer side has more pixels than this.
        tokenizer: Store ``input_ids`` in place of the text. A ``tokenizer.json``, a SentencePiece
            model, a folder with either, or the name of a model on the Hugging Face hub.
        text_column: The column to tokenize; by default ``text``, or else the only one of text.
        eos: A token of the vocabulary, to end each row with.
        template: Whether to add the tokens that the tokenizer puts around a text, such as BOS.
        parse_special: Whether text that spells a special token becomes that token.
        schema: A schema file or a dict, which chooses the columns, their types and the index.
        on_error: With "skip", bad items are left out, and listed in ``dest/<split>.skipped.txt``.
        overwrite: Whether to replace existing datasets.
        append: Whether to add the rows to them. Classes are matched by name, and ``dest`` may be
            one split's file. The counts are then of the rows added.
        resume: Whether to keep the shards that an interrupted run finished.
        ray: Whether to write the shards as Ray tasks.
        dry_run: Check the source and the options, and write nothing.
        progress: Whether to draw a progress bar, if standard error is a terminal.
        options: ``exclude``, a list of patterns of files to leave out; ``keep_types``; and the
            format's own, such as ``label_map`` or ``delimiter``.

    Example:
        >>> mindrecord.convert("fixtures/shapes", "shuffled", shuffle=0)
        {'train': 48, 'val': 12}
    """
    check.one_of(keyword("on_error"), on_error, ("stop", "skip"))
    if shuffle is not None and (isinstance(shuffle, bool) or not 0 <= shuffle < 2**64):
        raise UsageError(
            Message(keyword("shuffle"), f" is a seed from 0 to 2**64 - 1, not {shuffle!r}.")
        )
    appending = None
    if check.flag(keyword("append"), append):
        if overwrite:
            either = keyword("append", True), " or ", keyword("overwrite", True)
            raise UsageError(Message("Give ", *either, ", not both."))
        appending = Appending(dest)
        dest = appending.folder
        if appending.keeps_types:
            options["keep_types"] = True
    elif Path(dest).is_file():
        raise UsageError(f"{dest} is a file. The destination is a folder.")
    recoding = Recoding(encode, quality, max_side)
    if workers is not None:
        check.integer(keyword("workers"), workers, 1)
    tokenizing = tokenizing_of(tokenizer, text_column, eos, template, parse_special)
    wanted = None if schema is None else load_schema(schema)
    splits = [split] if isinstance(split, str) else split or ()
    bad: list[DataError] = []
    note_bad = bad.append if on_error == "skip" else _stop

    if is_url(dest) and not dry_run:
        check_writable(parse_url(dest))
    scratch = None if dry_run else work_folder(dest)
    known = wanted.schema if wanted else appending and appending.schema
    offered: dict[str, Any] = {"wanted": known, "on_error": note_bad}
    if dry_run and on_error == "stop":
        offered["on_error"] = fail  # A table otherwise leaves its bad rows to the writing.
    runner: Runner | None = None
    if ray and scratch:
        from mindrecord.converters.ray_tasks import check_shared, map_on_ray, run_on_ray

        runner, offered["mapper"] = run_on_ray, map_on_ray
        if tokenizing:
            runner = tokenizing.counting_losses(runner)
        if isinstance(source, str | os.PathLike):  # `open_raw` refuses any other.
            if is_url(source):
                check_shared(work_folder(source))
                check_shared(scratch)
            else:
                source = Path(source).absolute()  # Its workers have another working directory.
                check_shared(scratch, source)

    with (
        open_raw(source, format, options, splits, scratch, **offered) as raw,
        ExitStack() as cleanup,
    ):
        path, found, opened = raw.path, raw.format, raw.splits
        _refuse_class_folder(Path(dest), path, opened)
        if appending:
            opened = dict(zip(appending.targets(list(opened)), opened.values(), strict=True))
        sources = {}
        for name, rows in opened.items():
            if shuffle is not None and not dry_run:
                if not isinstance(rows, RandomAccessSource):
                    rows = random_access(
                        rows, note_bad, cleanup.enter_context(scratch_folder(scratch))
                    )
                rows = Shuffled(rows, shuffle)
            if wanted:
                rows = with_schema(rows, wanted, name)
            rows = recoding.apply(rows)
            if tokenizing:
                rows = tokenizing.apply(rows, opened[name].metadata, name)
            file, rows = appending.fit(name, rows) if appending else (name + SUFFIX, rows)
            sources[file] = rows

        extensions = appending.extensions if appending else {}
        if dry_run:
            outcomes = estimate_datasets(dest, sources, shards, shard_size, overwrite, extensions)
        else:
            settings: dict[str, Any] = {
                "format": found.name,
                "split": list(opened),
                "shuffle": shuffle,
            }
            if tokenizing:
                settings |= tokenizing.settings
                cleanup.enter_context(tokenizing.on_threads(workers or core_count()))
            with progress_bar(progress, lambda: sum(s.count() for s in opened.values())) as advance:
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
                    runner=runner,
                    progress=advance,
                    origin=path,
                    extensions=extensions,
                )
    for name, outcome in outcomes.items():
        if not outcome.rows:
            warn(f"{name} has no {'new ' * bool(outcome.earlier)}rows.")
        if outcome.report:
            warn(f"Bad items left out: {outcome.skipped:,}. {dest}/{outcome.report} lists them.")
    if tokenizing:
        tokenizing.warn_of_losses()
    return Converted(found.name, dict(zip(opened, outcomes.values(), strict=True)), raw.account)


def _stop(error: DataError) -> None:
    remedy = Message(" To go on without such items, give ", keyword("on_error", "skip"), ".")
    if not str(error).endswith(remedy):  # An error may pass here more than once.
        error.args = (Message(error, remedy),)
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


def _as_flags(**settings: Any) -> dict[str, str]:
    """The settings by their flags, which is how the journal of a conversion stores them."""
    given = {name: value for name, value in settings.items() if value is not None}
    return {mention(name).on_command_line: str(value) for name, value in given.items()}

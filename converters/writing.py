"""Sources to datasets: tasks write shards independently, and one commit publishes them all."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from mindrecord import _arguments
from mindrecord.converters.appending import Extension
from mindrecord.converters.journal import Journal
from mindrecord.converters.planning import Task, plan_tasks
from mindrecord.converters.tasks import FinishedTask, Job, Runner
from mindrecord.errors import DataError, keyword, warn, without_stand_ins
from mindrecord.format.header import Blueprint, digest
from mindrecord.format.metadata import MASK_CLASSES
from mindrecord.format.pages import provisional
from mindrecord.format.schema import Schema
from mindrecord.storage.commit.appending import append_shards
from mindrecord.storage.commit.destination import check_encryption_stays
from mindrecord.storage.commit.loop import blueprint_of
from mindrecord.storage.commit.publish import check_absent, publish
from mindrecord.storage.commit.transaction import Transaction
from mindrecord.storage.naming import check_name, report_name
from mindrecord.storage.remote.staging import check_dest, local_dest, staging_folder
from mindrecord.storage.remote.uploading import check_shard_size
from mindrecord.storage.shards.discovery import PathLike
from mindrecord.storage.shards.shard import Shard
from mindrecord.storage.shards.shardset import ShardSet
from mindrecord.storage.source import OnError, Progress, Source, fail
from mindrecord.storage.system import core_count
from mindrecord.storage.urls import is_url


@dataclass(frozen=True)
class Outcome:
    """What became of one source."""

    schema: Schema
    rows: int
    shards: int
    #: The bytes of its records.
    size: int
    #: How many of the rows an interrupted run had already written.
    resumed: int = 0
    #: How many items were left out, and the name of the file that lists them.
    skipped: int = 0
    report: str | None = None
    #: How many rows the dataset had already, if these were appended.
    earlier: int = 0


def write_datasets(
    folder: PathLike,
    sources: Mapping[str, Source],
    *,
    shards: int | None = None,
    shard_size: int | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    on_error: OnError = fail,
    skipped: Sequence[str] = (),
    resume: bool = False,
    facts: Mapping[str, str] | None = None,
    runner: Runner | None = None,
    progress: Progress | None = None,
    origin: Path | None = None,
    extensions: Mapping[str, Extension] | None = None,
) -> dict[str, Outcome]:
    """Write each source as the dataset ``folder / name``. All of them appear, or none.

    Args:
        shards: Exactly this many shards for each, of consecutive rows.
        shard_size: The most bytes of records in a shard, if ``shards`` is not given.
        workers: The threads that read and encode for a task. They do not change the result.
        on_error: Told of each bad item, and must pickle. If it returns, the item is left out.
        skipped: Items left out before now. They head the first dataset's report.
        resume: Whether to keep the tasks that an interrupted run finished.
        facts: Whatever else must be the same for that, by the name that a refusal gives it.
        runner: Runs the tasks elsewhere. By default they run here, in turn.
        progress: Called with each number of rows done.
        origin: The file or folder that the sources come from.
        extensions: The datasets that exist already, and get the rows after their own.
    """
    extensions = extensions or {}
    if workers is not None:
        _arguments.integer(keyword("workers"), workers, 1)
    names = list(map(check_name, sources))
    tasks = [t for name in names for t in plan_tasks(name, sources[name], shards, shard_size)]
    if is_url(folder):
        _check_uploadable(tasks)
    with (
        local_dest(folder, names, overwrite, resume) as local,
        Transaction(local, names) as transaction,
    ):
        for name in names:
            if name in extensions:
                _check_unchanged(transaction, extensions[name].old)
            elif not overwrite:
                check_absent(local, name)
        facts = {**(facts or {}), **_facts(sources, tasks)}
        facts |= {f"the dataset {name}": each.old.fingerprint for name, each in extensions.items()}
        journal = Journal(_journal_folder(transaction, names), facts, resume, origin)
        blueprints = {name: each.blueprint for name, each in extensions.items()}
        job = Job(sources, journal.folder, on_error, workers or core_count(), origin, blueprints)
        try:
            results = _run(job, tasks, journal, runner, progress or _ignore)
            outcomes = {}
            for name in names:
                own = [written for written in results if written.dataset == name]
                left_out = [*skipped, *(item for written in own for item in written.skipped)]
                staged = [_stage(transaction, job.folder / f) for w in own for f in w.files]
                count, old = len(staged), extensions[name].old if name in extensions else None
                if old is None:
                    # Shards from an earlier release's run lack the names of mask classes.
                    settled = {"metadata": sources[name].metadata}
                    publish(transaction, name, staged, overwrite, settled=settled)
                else:
                    count = append_shards(
                        transaction, old.shards, staged, blueprints[name], shard_size
                    )
                outcomes[name] = Outcome(
                    schema=sources[name].schema,
                    rows=sum(map(len, staged)),
                    shards=count,
                    size=sum(shard.header.stored_bytes for shard in staged),
                    resumed=sum(w.rows for w in journal.recovered if w.dataset == name),
                    skipped=len(left_out),
                    report=_report(transaction, name, left_out, keeps_old=old is not None),
                    earlier=len(old or ()),
                )
                skipped = ()
        except BaseException as error:
            # Bad data would stop the next run too. Anything else, such as a full disk, may pass.
            # The shards are encrypted only when they are published, so with a key none may stay.
            if isinstance(error, DataError) or not journal.finished or transaction.secrets.key:
                journal.discard()
            raise
        if not is_url(folder) or transaction.secrets.key:  # An upload may still fail.
            journal.discard()
        transaction.commit()
    _report_empty_arrays(results)
    return outcomes


def estimate_datasets(
    folder: PathLike,
    sources: Mapping[str, Source],
    shards: int | None,
    shard_size: int | None,
    overwrite: bool,
    extensions: Mapping[str, Extension],
) -> dict[str, Outcome]:
    """What ``write_datasets`` would give. The size is an estimate, and so are shards by size."""
    if is_url(folder):
        check_dest(folder, sources, overwrite)
    elif not overwrite and os.path.exists(folder):
        for name in sources.keys() - extensions:
            check_absent(Path(folder), name)
    outcomes = {}
    for name, source in sources.items():
        plan = plan_tasks(check_name(name), source, shards, shard_size)
        if is_url(folder):
            _check_uploadable(plan)
        size = sum(partition.size for task in plan for partition in task.partitions)
        earlier = len(extensions[name].old) if name in extensions else 0
        count = shards or len(plan)
        outcomes[name] = Outcome(source.schema, source.count(), count, size, earlier=earlier)
    return outcomes


def work_folder(dest: PathLike) -> Path:
    """One that exists, on the disk that must hold the dataset. /tmp may be small, or in memory."""
    if is_url(dest):
        return staging_folder()
    path = Path(dest).absolute()
    return next(filter(Path.is_dir, [path, *path.parents]))


def _check_uploadable(tasks: Sequence[Task]) -> None:
    for task in tasks:
        size = sum(partition.size for partition in task.partitions)
        check_shard_size(min(size // (len(task.shard_rows) or 1), task.shard_size))


def _check_unchanged(transaction: Transaction, old: ShardSet) -> None:
    """It was opened before the lock was taken, to fit the source to it."""
    check_encryption_stays(old.shards)
    first = transaction.permissions_from = old.shards[0].path
    if not all(s.is_unchanged() and Shard(s.path).header == s.header for s in old.shards):
        raise DataError(f"{first} has changed since the conversion began. Run it again.")


def _journal_folder(transaction: Transaction, names: Sequence[str]) -> Path:
    """It bears the name of any one dataset, whose lock then guards it."""
    folders = [transaction.staging.with_name(f"{name}.resume") for name in sorted(names)]
    return next(filter(os.path.lexists, folders), folders[0])


def _facts(sources: Mapping[str, Source], tasks: Sequence[Task]) -> dict[str, str]:
    """These must stay as earlier releases wrote them, reprs included, or their work is refused."""
    blueprints = repr([_without_mask_classes(blueprint_of(s)) for s in sources.values()])
    return {
        "the source": repr({name: source.fingerprint() for name, source in sources.items()}),
        "the schema": digest(blueprints.replace(", tokenizer=None)", ")").encode()),
        "the division into shards": digest(repr(tasks).encode()),
    }


def _without_mask_classes(blueprint: Blueprint) -> Blueprint:
    origin = {key: notes for key, notes in blueprint.metadata.origin.items() if key != MASK_CLASSES}
    metadata = msgspec.structs.replace(blueprint.metadata, origin=origin)
    return provisional(Blueprint(blueprint.schema, blueprint.index_fields, metadata))


def _run(
    job: Job, tasks: Sequence[Task], journal: Journal, runner: Runner | None, progress: Progress
) -> list[FinishedTask]:
    """Run the tasks that are not yet finished, and return the results of all, in order."""
    progress(sum(written.rows for written in journal.recovered))
    pending = [task for task in tasks if (task.dataset, task.number) not in journal.finished]
    if runner is None:
        for task in pending:
            journal.record(job.run(task, progress))
    else:
        for written in runner(job.run, pending):
            journal.record(written)
            progress(written.rows)
    results = [journal.finished[task.dataset, task.number] for task in tasks]
    skipped = [item for written in results for item in written.skipped]
    if skipped and not any(written.rows for written in results):
        raise DataError(f"Every item is bad, so nothing was written. The first: {skipped[0]}")
    return results


def _stage(transaction: Transaction, path: Path) -> Shard:
    """A second name for a finished shard, so that it is not lost if publishing is interrupted."""
    staged = transaction.new_path()
    try:
        os.link(path, staged)
    except OSError:  # Not every file system has hard links.
        path.rename(staged)
    return Shard(staged)


def _report(
    transaction: Transaction, dataset: str, skipped: Sequence[str], keeps_old: bool
) -> str | None:
    """Stage the list of what ``dataset`` lacks. An older list stays or goes with the older rows."""
    name = report_name(dataset)
    if not keeps_old:
        transaction.remove(name)
    if not skipped:
        return None
    old, staged = transaction.folder / name, transaction.new_path()
    lines = (without_stand_ins(item).replace("\n", "\\n") + "\n" for item in skipped)
    start = old.read_bytes() if keeps_old and old.exists() else b""
    staged.write_bytes(start + "".join(lines).encode("utf-8", "backslashreplace"))
    transaction.install(staged, name)
    return name


def _report_empty_arrays(results: Sequence[FinishedTask]) -> None:
    """No way of storing them avoids this: the loader gives every empty array the shape ``()``."""
    if names := sorted({name for written in results for name in written.empty_arrays}):
        warn(
            f"Some rows have empty arrays, in {', '.join(names)}. mindrecord and MindSpore's "
            "FileReader read them as empty, but MindSpore's MindDataset gives a scalar of any "
            "value for each. There, take a value with `ndim == 0` as empty."
        )


def _ignore(_: int) -> None:
    pass

"""Sources to datasets: tasks write shards independently, and one commit publishes them all."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from mindrecord.converters.journal import Journal
from mindrecord.converters.planning import Task, plan_tasks
from mindrecord.converters.tasks import Job, Progress, Runner, Written, blueprint_of
from mindrecord.errors import DataError, UsageError
from mindrecord.format.header import digest
from mindrecord.format.schema import Schema
from mindrecord.sources.base import OnError, Source, fail
from mindrecord.storage.discovery import PathLike
from mindrecord.storage.naming import check_name, split_name
from mindrecord.storage.publish import check_absent, publish
from mindrecord.storage.remote import is_url
from mindrecord.storage.remote.staging import check_dest, local_dest
from mindrecord.storage.shard import Shard
from mindrecord.storage.system import core_count
from mindrecord.storage.transaction import Transaction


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
) -> dict[str, Outcome]:
    """Write each source as the dataset ``folder / name``. All of them appear, or none.

    Args:
        shards: Exactly this many shards for each, of consecutive rows.
        shard_size: Or as many as it takes, with at most this many bytes of records in each.
        workers: The threads that read and encode for a task. They do not change the result.
        on_error: Told of each bad item, and must pickle. If it returns, the item is left out.
        skipped: Items left out before now. They head the first dataset's report.
        resume: Whether to keep the tasks that an interrupted run finished.
        facts: Whatever else must be the same for that, by the name that a refusal gives it.
        runner: Runs the tasks elsewhere. By default they run here, in turn.
        progress: Called with each number of rows done.
        origin: The file or folder that the sources come from.
    """
    if workers is not None and workers < 1:
        raise UsageError(f"There must be at least one worker, not {workers}.")
    names = list(map(check_name, sources))
    tasks = [t for name in names for t in plan_tasks(name, sources[name], shards, shard_size)]
    with local_dest(folder, names, overwrite) as local, Transaction(local, names) as transaction:
        if not overwrite:
            for name in names:
                check_absent(local, name)
        facts = {**(facts or {}), **_facts(sources, tasks)}
        journal = Journal(_journal_folder(transaction, names), facts, resume, origin)
        job = Job(sources, journal.folder, on_error, workers or core_count(), origin)
        try:
            results = _run(job, tasks, journal, runner, progress or _ignore)
            outcomes = {}
            for name in names:
                own = [written for written in results if written.dataset == name]
                left_out = [*skipped, *(item for written in own for item in written.skipped)]
                staged = [_stage(transaction, job.folder / f) for w in own for f in w.files]
                outcomes[name] = Outcome(
                    schema=sources[name].schema,
                    rows=sum(map(len, staged)),
                    shards=len(staged),
                    size=sum(shard.header.stored_bytes for shard in staged),
                    resumed=sum(w.rows for w in journal.recovered if w.dataset == name),
                    skipped=len(left_out),
                    report=_report(transaction, name, left_out),
                )
                publish(transaction, name, staged, overwrite)
                skipped = ()
        except BaseException as error:
            # Bad data would stop the next run too. Anything else, such as a full disk, may pass.
            # The shards are encrypted only when they are published, so with a key none may stay.
            if isinstance(error, DataError) or not journal.finished or transaction.secrets.key:
                journal.discard()
            raise
        journal.discard()
        transaction.commit()
    return outcomes


def foresee(
    folder: PathLike,
    sources: Mapping[str, Source],
    shards: int | None,
    shard_size: int | None,
    overwrite: bool,
) -> dict[str, Outcome]:
    """What ``write_datasets`` would give. The size is an estimate, and so are shards by size."""
    if is_url(folder):
        check_dest(folder, sources, overwrite)
    elif not overwrite and os.path.exists(folder):
        for name in sources:
            check_absent(Path(folder), name)
    outcomes = {}
    for name, source in sources.items():
        plan = plan_tasks(check_name(name), source, shards, shard_size)
        size = sum(partition.size for task in plan for partition in task.partitions)
        outcomes[name] = Outcome(source.schema, source.count(), shards or len(plan), size)
    return outcomes


def _journal_folder(transaction: Transaction, names: Sequence[str]) -> Path:
    """It bears the name of any one dataset, whose lock then guards it."""
    folders = [transaction.staging.with_name(f"{name}.resume") for name in sorted(names)]
    return next(filter(os.path.lexists, folders), folders[0])


def _facts(sources: Mapping[str, Source], tasks: Sequence[Task]) -> dict[str, str]:
    return {
        "the source": repr({name: source.fingerprint() for name, source in sources.items()}),
        "the schema": digest(repr(list(map(blueprint_of, sources.values()))).encode()),
        "the division into shards": digest(repr(tasks).encode()),
    }


def _run(
    job: Job, tasks: Sequence[Task], journal: Journal, runner: Runner | None, progress: Progress
) -> list[Written]:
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


def _report(transaction: Transaction, dataset: str, skipped: Sequence[str]) -> str | None:
    """Stage the list of what ``dataset`` lacks. An older list goes with the older dataset."""
    name = f"{split_name(dataset)}.skipped.txt"
    transaction.remove(name)
    if not skipped:
        return None
    staged = transaction.new_path()
    lines = (message.replace("\n", "\\n") + "\n" for message in skipped)
    staged.write_text("".join(lines), "utf-8", "backslashreplace")
    transaction.install(staged, name)
    return name


def _ignore(_: int) -> None:
    pass

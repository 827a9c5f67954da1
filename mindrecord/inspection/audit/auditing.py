"""``mindrecord.audit``."""

import sys
import warnings
from array import array
from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np

from mindrecord.errors import Message, UsageError, keyword, warn
from mindrecord.format.batch import Array
from mindrecord.inspection.audit.findings import Audit, FindingArrays, Findings, Numbering
from mindrecord.inspection.audit.groups import Groups
from mindrecord.inspection.audit.roles import Roles, find_roles
from mindrecord.inspection.audit.scanning import DIGEST_BYTES, scan
from mindrecord.storage.reader import Splits, stored_splits
from mindrecord.storage.shards.discovery import PathLike
from mindrecord.storage.shards.source import StoredSource
from mindrecord.storage.shards.summary import plural
from mindrecord.storage.source import Progress
from mindrecord.storage.upkeep.destination import Destination


def audit(
    path: Splits,
    split: str | None = None,
    *,
    content: Iterable[str] | None = None,
    labels: Iterable[str] | None = None,
    clean: PathLike | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Audit:
    """Find broken images, repeated and leaked rows, and bad labels, boxes and text.

    This reads the content, where ``verify`` checks the files. The dataset is never changed.

    Args:
        path: A shard, a folder, a ``Reader``, or a dict of them by split.
        split: Only this split.
        content: The columns that make two rows the same. By default the image, audio or text.
        labels: The columns in which such rows conflict. By default classes, boxes and masks.
        clean: A folder, which gets each split without its faults.
        overwrite: Whether to replace datasets there.
        progress: Called with each number of rows read.

    Example:
        >>> mindrecord.audit("out").findings
        []
        >>> mindrecord.audit(data.select([0, 1, 0])).counts
        {'duplicate': 1}
    """
    if overwrite and clean is None:
        raise UsageError(Message(keyword("overwrite", True), " goes with ", keyword("clean"), "."))
    splits = stored_splits(path, split)
    destination = (
        None if clean is None else Destination(clean, path, splits, splits, overwrite=overwrite)
    )
    roles = find_roles(splits, content, labels)
    sizes = {name: len(source) for name, source in splits.items()}
    numbering = Numbering(sizes)
    found, digests = _check_rows(splits, numbering, roles, progress)
    groups = Groups(digests)
    del digests  # With them, the next step would be the peak of memory.
    is_kept = np.ones(len(numbering), bool)
    for each in found:
        is_kept[each.numbers] = False
    found += groups.judge(splits, numbering, roles.labels, is_kept)
    kept = dict(zip(splits, np.split(is_kept, numbering.starts[1:-1]), strict=True))
    counts = {name: int(marks.sum()) for name, marks in kept.items()}
    if destination:
        destination.write({n: splits[n].select(np.flatnonzero(kept[n])) for n in splits}, {}, None)
    return Audit(Findings(numbering, found), sizes, counts, roles.content, roles.labels)


def _check_rows(
    splits: Mapping[str, StoredSource],
    numbering: Numbering,
    roles: Roles,
    progress: Progress | None,
) -> tuple[list[FindingArrays], Array]:
    """The faults that rows have by themselves, and the digests of all."""
    digests = np.empty((len(numbering), DIGEST_BYTES // 8), np.uint64)
    numbers: defaultdict[str, array[int]] = defaultdict(lambda: array("q"))
    causes, unchecked = defaultdict(list), 0
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="PIL")  # Of odd metadata, which is no fault.
        for start, source in zip(numbering.starts, splits.values(), strict=False):
            for run in scan(source, roles):
                digests[start + run.rows] = np.frombuffer(run.digests, "u8").reshape(
                    len(run.rows), -1
                )
                # Of several fields with one kind of fault, the first speaks for the row.
                firsts = {(row, kind): cause for kind, row, cause in reversed(run.faults)}
                for (row, kind), cause in sorted(firsts.items()):
                    numbers[kind].append(start + row)
                    causes[kind].append(sys.intern(cause))
                unchecked += run.unchecked
                if progress:
                    progress(len(run.rows))
    if unchecked:
        warn(f"AVIF and HEIC are not decoded, so {plural(unchecked, 'image')} went unchecked.")
    found = [
        FindingArrays(kind, np.array(rows, np.int64), np.arange(len(rows) + 1), causes[kind])
        for kind, rows in numbers.items()
    ]
    return found, digests

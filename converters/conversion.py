"""``mindrecord.convert``."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from mindrecord._parallel import map_on_threads
from mindrecord.errors import RowError
from mindrecord.format.encoding import Encoder, Records
from mindrecord.format.header import PAGE_SIZES, Blueprint
from mindrecord.format.pages import provisional
from mindrecord.format.values import Misfit
from mindrecord.sources.base import Partition, Source
from mindrecord.sources.imagefolder import open_image_folder
from mindrecord.storage.discovery import PathLike
from mindrecord.storage.draft import DEFAULT_SHARD_SIZE, Draft
from mindrecord.storage.naming import SUFFIX
from mindrecord.storage.publish import check_absent, publish
from mindrecord.storage.shard import Shard
from mindrecord.storage.system import core_count
from mindrecord.storage.transaction import Transaction


def convert(
    source: PathLike,
    dest: PathLike,
    *,
    label_map: PathLike | None = None,
    shard_size: int = DEFAULT_SHARD_SIZE,
    overwrite: bool = False,
    progress: Callable[[int], object] | None = None,
) -> dict[str, int]:
    """Convert a raw dataset to ``dest/<split>.mindrecord``, and return each split's row count.

    All splits appear together or, after a failure, not at all.
    """
    folder = Path(dest)
    splits = open_image_folder(Path(source), Path(label_map) if label_map else None)
    with Transaction(folder, [split + SUFFIX for split in splits]) as transaction:
        if not overwrite:
            for split in splits:
                check_absent(folder, split + SUFFIX)
        counts = {}
        for split, rows in splits.items():
            shards = _write(transaction, rows, shard_size, progress)
            publish(transaction, split + SUFFIX, shards, overwrite)
            counts[split] = sum(map(len, shards))
        transaction.commit()
    return counts


def _write(
    transaction: Transaction,
    source: Source,
    shard_size: int,
    progress: Callable[[int], object] | None,
) -> list[Shard]:
    index = source.schema.index_fields(source.index_fields)
    blueprint = provisional(Blueprint(source.schema, index, source.metadata))
    encoder, draft = Encoder(blueprint, PAGE_SIZES[-1]), Draft(transaction.new_path, blueprint)

    def encode(partition: Partition) -> list[Records]:
        try:
            return [encoder.encode(batch) for batch in source.scan(partition)]
        except Misfit as misfit:
            raise RowError(f"Row {partition.start + misfit.position}: {misfit.cause}.") from None

    with closing(map_on_threads(encode, source.partitions(), core_count())) as encoded:
        for batches in encoded:
            for records in batches:
                draft.add(records, shard_size)
                if progress:
                    progress(len(records))
    return draft.finish()

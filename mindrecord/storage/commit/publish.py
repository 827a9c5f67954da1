"""Turns shards that were written independently into one linked, indexed dataset."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from mindrecord.errors import DataError, Message, keyword
from mindrecord.format import pages
from mindrecord.format.decoding import Form
from mindrecord.format.header import (
    MAX_SHARDS,
    PREFIX,
    BadHeader,
    Blueprint,
    Header,
    json_length,
    parse_header,
)
from mindrecord.format.index import Chunk, index_fault, index_path, write_index
from mindrecord.storage import encryption
from mindrecord.storage.commit.division import check_row_count
from mindrecord.storage.commit.shard_writer import ShardWriter
from mindrecord.storage.commit.transaction import Transaction
from mindrecord.storage.naming import shard_names
from mindrecord.storage.shards.discovery import (
    check_breaks_no_other_dataset,
    files_of,
    lone_indexes,
)
from mindrecord.storage.shards.shard import Shard
from mindrecord.storage.shards.shardset import ShardSet, fingerprint_of

_PAGE_LIST_BYTES = 2**14  # Ample for the few dozen pages of a small shard.


def check_absent(
    folder: Path, name: str, names: Iterable[str] = (), own: Collection[str] = ()
) -> None:
    """Refuse to replace the dataset ``name``, or any file in ``names``, but for ``own``."""
    found = files_of(folder, name) + [n for n in names if os.path.lexists(folder / n)]
    if taken := [file for file in found if file not in own]:
        raise already_exists(folder / taken[0])


def already_exists(path: Path) -> DataError:
    return DataError(
        Message(f"{path} already exists. To replace it, give ", keyword("overwrite", True), ".")
    )


def publish(
    transaction: Transaction,
    name: str,
    shards: Sequence[Shard],
    overwrite: bool,
    fit: bool = True,
    settled: Mapping[str, Any] | None = None,
) -> None:
    """Have ``transaction`` make ``shards`` the dataset ``name`` when it commits. See ``link``."""
    names = shard_names(name, len(shards))
    clear(transaction, name, names, overwrite, own=())
    link(transaction, shards, names, fit, settled=settled)


def clear(
    transaction: Transaction, name: str, names: Sequence[str], overwrite: bool, own: Sequence[Shard]
) -> None:
    """Make room for the dataset ``name``. ``own``, its former self, goes without ``overwrite``."""
    old = {file for shard in own for file in (shard.name, index_path(shard.path).name)}
    if overwrite:
        old.update(files_of(transaction.folder, name), lone_indexes(transaction.folder, name))
        check_breaks_no_other_dataset(transaction.folder, {*old, *names})
    else:
        check_absent(transaction.folder, name, names, old)
    for file in old:
        transaction.remove(file)


def link(
    transaction: Transaction,
    shards: Sequence[Shard],
    names: Sequence[str],
    fit: bool,
    reindex: bool = False,
    settled: Mapping[str, Any] | None = None,
    least_page_size: int = 0,
) -> None:
    """Stage ``shards`` as one dataset with the file names ``names``.

    Staged shards are finished where they lie, and one that is already in its place gets only a
    new header. Any other is copied, as is one whose sizes must change. With ``fit``, a small
    dataset gets a small header and small pages. With ``reindex``, no old index is kept. ``settled``
    are fields of the blueprint, such as ``page_size``, that hold unless the rows need more room.
    """
    if len(shards) > MAX_SHARDS:
        raise DataError(f"That makes {len(shards):,} shards, and the limit is {MAX_SHARDS:,}.")
    check_row_count(sum(map(len, shards)))
    blueprint = replace(_common_blueprint(shards, names, fit), **(settled or {}))
    blueprint = replace(blueprint, page_size=max(blueprint.page_size, least_page_size))
    while True:
        shards = [
            shard
            if _can_stay(transaction, shard, name, blueprint)
            else stage_copy(transaction, shard, blueprint)
            for shard, name in zip(shards, names, strict=True)
        ]
        # A copy grows its pages or its header if it must, and then all the others must follow.
        grown = _common_blueprint(shards, names, fit=False)
        if (grown.header_size, grown.page_size) != (blueprint.header_size, blueprint.page_size):
            blueprint = replace(blueprint, header_size=grown.header_size, page_size=grown.page_size)
            continue
        headers = _linked_headers(shards, names, blueprint)
        longest = max(len(header.encode()) for header in headers)
        if longest <= blueprint.header_size:
            break
        if pages.header_size_for(longest) < longest:
            raise DataError("The header is over 128 MiB. Use larger pages or more shards.")
        blueprint = replace(blueprint, header_size=pages.header_size_for(longest))

    # Indexing holds the GIL and syncing waits for the disk, so the two go well side by side.
    with ThreadPoolExecutor(1) as disk:
        pairs = list(zip(shards, headers, strict=True))
        steps = [disk.submit(_stage_data, transaction, *pair) for pair in pairs]
        for shard, header in pairs:
            index = index_path(transaction.folder / header.addresses[header.shard_id])
            if reindex or _is_staged(transaction, shard) or index_fault(index, header):
                staged = build_index(transaction.new_path(), shard, header)
                steps.append(disk.submit(_install_index, transaction, staged, index.name))
        for step in steps:
            step.result()


def move(transaction: Transaction, shards: Sequence[Shard], names: Sequence[str]) -> None:
    """Stage new names for a dataset in the transaction's folder.

    Only headers and indexes are written, unless a file cannot be changed where it lies.
    """
    headers = [
        replace(shard.header, addresses=tuple(names), shard_id=number)
        for number, shard in enumerate(shards)
    ]
    links = [transaction.new_path() for _ in shards]
    is_linked = all(len(shard.header.addresses) == len(shards) for shard in shards)
    if (
        not is_linked
        or not all(map(_takes_header, shards, headers))
        or not _link_all(shards, links)
    ):
        link(transaction, shards, names, fit=False, reindex=True)
        return
    for shard, header, staged, name in zip(shards, headers, links, names, strict=True):
        transaction.install(staged, name)
        transaction.patch(name, _header_bytes(shard, header))
        index = build_index(transaction.new_path(), shard, header)
        _install_index(transaction, index, index_path(Path(name)).name)


def build_index(path: Path, shard: Shard, header: Header) -> Path:
    """Write ``shard``'s index from its data file alone, under the name that ``header`` gives it."""
    write_index(path, header, index_chunks(shard, header.blueprint.index_fields))
    return path


def index_chunks(shard: Shard, fields: Sequence[str]) -> Iterator[Chunk]:
    source = ShardSet([shard])
    for rows in shard.runs(blobs=False):
        yield Chunk(rows, shard.table[rows], source.read(rows, fields, Form.STORED))


def largest_entry(shards: Iterable[Shard]) -> int:
    """The least that a page must hold."""
    sizes = (shard.table[size] for shard in shards for size in ("raw_size", "blob_size"))
    return max((int(each.max(initial=0)) for each in sizes), default=0)


def _common_blueprint(shards: Sequence[Shard], names: Sequence[str], fit: bool) -> Blueprint:
    blueprints = [shard.header.blueprint for shard in shards]
    shard_bytes = [shard.header.stored_bytes for shard in shards]
    if fit and pages.is_small(shard_bytes):
        bare = len(Header(blueprints[0], (), tuple(names)).encode())
        header_size = pages.header_size_for(bare + _PAGE_LIST_BYTES)
        page_size = pages.fitted_page_size(shard_bytes, largest_entry(shards))
    else:
        header_size = max(blueprint.header_size for blueprint in blueprints)
        page_size = max(blueprint.page_size for blueprint in blueprints)
    return replace(blueprints[0], header_size=header_size, page_size=page_size)


def _is_staged(transaction: Transaction, shard: Shard) -> bool:
    return shard.path.parent == transaction.staging


def _can_stay(transaction: Transaction, shard: Shard, name: str, blueprint: Blueprint) -> bool:
    own = shard.header.blueprint
    sizes_agree = (own.header_size, own.page_size) == (blueprint.header_size, blueprint.page_size)
    if not sizes_agree or not shard.header.extras:
        return False
    return _is_staged(transaction, shard) or (
        shard.path == transaction.folder / name
        and own.index_fields == blueprint.index_fields
        and not _secrets(transaction).key
        and _can_be_patched(shard)
    )


def _can_be_patched(shard: Shard) -> bool:
    # A new header must not reach through a link into someone's backup.
    return (
        not shard.secrets
        and not shard.path.is_symlink()
        and shard.path.stat().st_nlink == 1
        and os.access(shard.path, os.W_OK)
    )


def _takes_header(shard: Shard, header: Header) -> bool:
    """Whether ``header`` fits, and our way of writing it can describe another writer's pages."""
    try:
        return _can_be_patched(shard) and parse_header(header.encode()[PREFIX:]) == header
    except BadHeader:
        return False


def _link_all(shards: Sequence[Shard], links: Sequence[Path]) -> bool:
    try:
        for shard, path in zip(shards, links, strict=True):
            os.link(shard.path, path)
    except OSError:  # Not every file system has hard links.
        return False
    return True


def stage_copy(transaction: Transaction, shard: Shard, blueprint: Blueprint) -> Shard:
    writer = ShardWriter(transaction.new_path(), blueprint)
    writer.copy(shard)
    if _is_staged(transaction, shard):
        shard.path.unlink()
    return writer.finish()


def _linked_headers(
    shards: Sequence[Shard], names: Sequence[str], blueprint: Blueprint
) -> list[Header]:
    # The id follows from the content, so the same input gives the same bytes.
    dataset_id = fingerprint_of(shards)
    return [
        replace(
            shard.header,
            blueprint=blueprint,
            addresses=tuple(names),
            shard_id=number,
            extras=shard.header.extras
            and msgspec.structs.replace(shard.header.extras, dataset_id=dataset_id),
        )
        for number, shard in enumerate(shards)
    ]


def _header_bytes(shard: Shard, header: Header) -> bytes:
    """The new header, with zeros over the rest of the old one."""
    return header.encode().ljust(PREFIX + json_length(shard.file.view), b"\0")


def _stage_data(transaction: Transaction, shard: Shard, header: Header) -> None:
    name, text = header.addresses[header.shard_id], _header_bytes(shard, header)
    if _is_staged(transaction, shard):
        with shard.path.open("r+b") as file:
            file.write(text)
        _install(transaction, shard.path, name)
    else:
        transaction.patch(name, text)


def _install_index(transaction: Transaction, staged: Path, name: str) -> None:
    _install(transaction, staged, name)
    # SQLite would roll the old index's journal back into the new one.
    if os.path.lexists(transaction.folder / f"{name}-journal"):
        transaction.remove(f"{name}-journal")


def _install(transaction: Transaction, staged: Path, name: str) -> None:
    if (secrets := _secrets(transaction)).key:
        plain, staged = staged, transaction.new_path()
        encryption.encrypt(plain, staged, secrets)
        plain.unlink()
    transaction.install(staged, name)


def _secrets(transaction: Transaction) -> encryption.Secrets:
    return encryption.current() if encryption.current().key else transaction.secrets

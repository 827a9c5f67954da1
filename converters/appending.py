"""``convert --append``: makes a source's rows fit the dataset that they are added to."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from mindrecord.converters.casting import with_schema
from mindrecord.converters.schema_file import SchemaFile
from mindrecord.errors import DataError, Message, UsageError, keyword, warn
from mindrecord.format.batch import Batch
from mindrecord.format.header import Blueprint
from mindrecord.format.missing import flags_of, without_missing
from mindrecord.format.pages import provisional
from mindrecord.format.schema import Schema
from mindrecord.format.values import Misfit
from mindrecord.sources.formats import mention
from mindrecord.sources.nullable import without_flags
from mindrecord.sources.splits import split_word
from mindrecord.storage.joining.classes import Part, renumbered
from mindrecord.storage.joining.metadata import joined_metadata
from mindrecord.storage.mapped import Mapped
from mindrecord.storage.naming import SUFFIX, UNNAMED_SPLIT, dataset_name
from mindrecord.storage.opening import is_dataset, open_splits
from mindrecord.storage.shards.discovery import PathLike
from mindrecord.storage.shards.labels import Labels
from mindrecord.storage.shards.shardset import ShardSet
from mindrecord.storage.shards.source import StoredSource
from mindrecord.storage.source import Source
from mindrecord.storage.urls import is_url

_SOURCE = "the source"


class Extension(NamedTuple):
    """A dataset that gets more rows."""

    old: ShardSet
    #: That of the new shards, and of the whole afterwards.
    blueprint: Blueprint


class Appending:
    """``dest`` is a folder, which need not exist yet, or one dataset's file."""

    def __init__(self, dest: PathLike) -> None:
        if is_url(dest):
            raise UsageError(Message(keyword("append", True), " needs a local destination."))
        path = Path(dest)
        self._is_file = not path.is_dir() and (path.is_file() or is_dataset(path))
        self.folder = path.parent if self._is_file else path
        exists = self._is_file or (path.is_dir() and is_dataset(path))
        self._splits = open_splits(path) if exists else {}
        #: By the name of its file, each dataset that ``fit`` has found to add to.
        self.extensions: dict[str, Extension] = {}
        # The splits of a folder share one numbering, though some may list only its start.
        beside = open_splits(self.folder) if self._is_file and SUFFIX in path.name else {}
        self._class_lists = [s.blueprint.metadata.classes for s in (beside | self._splits).values()]

    @property
    def schema(self) -> Schema | None:
        """All the fields that there are, so that a format can read ``007`` as text."""
        schemas = [shards.blueprint.schema for shards in self._splits.values()]
        fields = {name: schema[name] for schema in schemas for name in schema}
        return Schema(fields) if fields else None

    @property
    def keeps_types(self) -> bool:
        schema = self.schema
        return bool(schema and not all(field.is_native for field in schema.fields.values()))

    def targets(self, splits: Sequence[str]) -> list[str]:
        """For each split of the source, that of the destination."""
        if self._is_file and len(splits) > 1:
            fault = f"The source has the splits {', '.join(splits)}, and the destination is one. "
            raise UsageError(Message(fault, "Choose with ", keyword("split"), "."))
        is_unnamed = list(splits) == [UNNAMED_SPLIT] and UNNAMED_SPLIT not in self._splits
        if not self._splits or not (self._is_file or is_unnamed):
            return list(splits)
        if len(self._splits) > 1:
            example = next(iter(self._splits.values())).shards[0].path
            raise UsageError(
                f"The source names no split, and {self.folder} has {', '.join(self._splits)}. "
                f"Give one's file as the destination, such as {self.folder / example.name}."
            )
        return list(self._splits)

    def fit(self, split: str, source: Source) -> tuple[str, Source]:
        """The name of the split's file, and ``source`` with its columns and its class numbers."""
        if split not in self._splits:
            for other in self._splits:
                if split_word(split) and split_word(split) == split_word(other):
                    warn(f"{split} becomes a new split. To add to {other}, give its file instead.")
            return split + SUFFIX, self._as_new_split(source)
        old = StoredSource(self._splits[split])
        stored = Part(str(old.path), old)
        _check_tokens(stored.name, old, source)
        _check_columns(stored.name, old, source := without_flags(source))
        known = {name: self._longest(name, own) for name, own in old.metadata.classes.items()}
        metadata = joined_metadata([stored, Part(_SOURCE, source)], known)
        if not source.metadata.tokenizer:  # It may hold ids that the same tokenizer has made.
            metadata = msgspec.structs.replace(metadata, tokenizer=old.metadata.tokenizer)
        renumbered(stored, metadata)  # For its check: no old label may fall to a new class.
        self._class_lists.append(metadata.classes)
        source = with_schema(source, SchemaFile(without_flags(old).schema, None), split)
        source = renumbered(Part(_SOURCE, source), metadata)
        labels = [
            Labels(source.schema.fields[n], c)
            for n, c in metadata.classes.items()
            if n in source.schema
        ]
        source = Mapped(source, source.schema, partial(_noting_strays, labels))
        with_flags = partial(_with_flags, source.schema, flags_of(old.schema, old.metadata))
        file = dataset_name([shard.name for shard in old.shards.shards])
        blueprint = provisional(replace(old.blueprint, metadata=metadata))
        self.extensions[file] = Extension(old.shards, blueprint)
        return file, Mapped(source, old.schema, with_flags, metadata=metadata)

    def _as_new_split(self, source: Source) -> Source:
        """It gets the numbers that the other splits have."""
        part = Part(_SOURCE, source)
        metadata = joined_metadata(
            [part], {n: self._longest(n, []) for n in source.metadata.classes}
        )
        self._class_lists.append(metadata.classes)
        if metadata.classes == source.metadata.classes:
            return source
        rows, index = renumbered(part, metadata), source.index_fields
        return Mapped(rows, source.schema, dict, metadata=metadata, index_fields=index)

    def _longest(self, field: str, start: list[str]) -> list[str]:
        """The longest list of class names that any split has, and that begins with ``start``."""
        lists = (classes.get(field, []) for classes in self._class_lists)
        return max([start, *(names for names in lists if names[: len(start)] == start)], key=len)


def _check_tokens(name: str, old: Source, source: Source) -> None:
    tokenizer = old.metadata.tokenizer
    if tokenizer and tokenizer.field not in source.schema:
        remedy = Message("Give the same ", keyword("tokenizer"), ".")
        raise UsageError(Message(f"{name} holds tokens of {tokenizer.name}. ", remedy))
    new = source.metadata.tokenizer
    if tokenizer and new and new.digest == tokenizer.digest:
        if new.eos != tokenizer.eos:
            give = "Give " if tokenizer.eos else "Give no ", keyword("eos", tokenizer.eos)
            raise UsageError(Message(f"The rows of {name} end otherwise. ", *give, "."))
        if new.added != tokenizer.added:
            how = "with" if tokenizer.added > new.added else "without"
            raise UsageError(f"{name} was made {how} the tokenizer's template. Convert likewise.")


def _check_columns(name: str, old: Source, source: Source) -> None:
    ours, theirs = without_flags(old).schema, source.schema
    if lacking := [field for field in ours if field not in theirs]:
        raise DataError(f"{name} has columns that the source lacks: {', '.join(lacking)}.")
    if extra := [field for field in theirs if field not in ours]:
        fault = f"The source has columns that {name} lacks: {', '.join(extra)}. "
        remedy = Message("Leave them out with ", mention("columns"), " or ", keyword("schema"), ".")
        raise DataError(Message(fault, remedy))
    if odd := old.metadata.pixels.keys() ^ source.metadata.pixels.keys():
        how = "with " if min(odd) in old.metadata.pixels else "without "
        fault = f"Only one of {name} and the source holds plain pixels in {min(odd)!r}. "
        raise UsageError(Message(fault, "Convert it ", how, keyword("encode", "raw"), "."))


def _noting_strays(fields: Sequence[Labels], batch: Batch) -> Batch:
    for labels in fields:
        if len(labels.strays(without_missing(batch[labels.field.name], labels.field)[0])[0]):
            warn(  # It names no row, so that it is shown only once.
                f"Some new rows have a {labels.field.name!r} outside the classes, which are 0 to "
                f"{len(labels.names) - 1}. `mindrecord audit` lists them."
            )
    return batch


def _with_flags(schema: Schema, flags: Mapping[str, str], batch: Batch) -> Batch:
    """The reverse of ``without_flags``. The members of a struct may share a flag."""
    columns = dict(batch)
    for name, flag in flags.items():
        columns[name], missing = without_missing(batch[name], schema.fields[name])
        if (differs := columns.setdefault(flag, missing.astype(np.int32)) != missing).any():
            cause = f"{name!r} can be missing only with all the columns that {flag!r} marks"
            raise Misfit(int(differs.argmax()), cause)
    return columns

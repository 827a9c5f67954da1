"""How a conversion turns a column of text into token ids."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from itertools import pairwise
from typing import Any

import msgspec
import numpy as np

from mindrecord import _arguments as check
from mindrecord.converters.planning import Task
from mindrecord.converters.tasks import FinishedTask, Runner
from mindrecord.converters.text_column import IDS, choose_text, with_ids
from mindrecord.converters.tokenizer_files import TokenizerFile, find_tokenizer
from mindrecord.converters.tokenizer_libraries import Tokenizer, load_tokenizer
from mindrecord.errors import Message, UsageError, keyword, warn
from mindrecord.format.batch import Array, Batch, lengths, objects, runs
from mindrecord.format.header import digest
from mindrecord.format.metadata import Metadata, TokenizerRecord
from mindrecord.format.missing import filler, flags_of, missing_rows, with_missing
from mindrecord.format.schema import Field
from mindrecord.format.values import Misfit
from mindrecord.storage.mapped import Mapped
from mindrecord.storage.shards.discovery import PathLike
from mindrecord.storage.shards.summary import plural
from mindrecord.storage.source import Source

_CHUNK_CHARACTERS = 2**18
_TOKENS_SHOWN = 5


def tokenizing_of(
    tokenizer: PathLike | None,
    text_column: str | None,
    eos: str | None,
    template: bool,
    parse_special: bool,
) -> "Tokenizing | None":
    """Check the keywords of ``convert``, and load the tokenizer if there is one."""
    given: dict[str, Any] = {}
    for name, value in ("text_column", text_column), ("eos", eos):
        if value is not None:
            given[name] = check.instance(keyword(name), value, str)
    if not check.flag(keyword("template"), template):
        given["template"] = False
    if check.flag(keyword("parse_special"), parse_special):
        given["parse_special"] = True
    if tokenizer is not None:
        return Tokenizing(find_tokenizer(tokenizer), **given)
    if given:
        raise UsageError(
            Message(keyword(*given.popitem()), " goes with ", keyword("tokenizer"), ".")
        )
    return None


class Tokenizing:
    """A tokenizer and its settings. A pickle holds the tokenizer's file, and loads it again."""

    def __init__(
        self,
        file: TokenizerFile,
        text_column: str | None = None,
        eos: str | None = None,
        template: bool = True,
        parse_special: bool = False,
    ) -> None:
        self._arguments = file, text_column, eos, template, parse_special
        #: What must be the same for a conversion to resume, by keyword.
        self.settings = {
            "tokenizer": digest(file.content),
            "text_column": text_column,
            "eos": eos,
            "template": template,
            "parse_special": parse_special,
        }
        self._text_column, self._template = text_column, template
        self._tokenizer = tokenizer = load_tokenizer(file, parse_special)
        with tokenizer.without_own_threads():
            self._last_id = _id_to_append(tokenizer, eos, template, file.name)
            added = tokenizer.encode([""], template).ids.tolist()
        # CLIP's template ends with the token that also stands for unknown text.
        self._unknown_in_template = added.count(tokenizer.unknown_id)
        tokens = sorted((number, token) for token, number in tokenizer.vocabulary.items())
        self._record = TokenizerRecord(
            field=IDS.name,
            name=file.name,
            digest=digest(msgspec.json.encode(tokens)),
            vocabulary_size=len(tokens),
            eos=eos,
            added=len(added) + (self._last_id is not None),
        )
        self._map: Callable[..., Iterable[Any]] = map
        #: For each batch that lost some text, how much. Threads may append at once.
        self._losses: list[Counter[str]] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return Tokenizing, self._arguments

    def apply(self, source: Source, raw: Metadata, split: str) -> Source:
        """``source`` with ids for its text. ``raw`` is its metadata before any cast."""
        text = choose_text(source, raw, self._text_column, split)
        schema, metadata, renamed = with_ids(source, text)
        index = source.index_fields
        if index is not None:
            index = tuple(renamed.get(name, name) for name in index if name != text)
        flag = flags_of(source.schema, source.metadata).get(text)
        return Mapped(
            source,
            schema,
            partial(self._tokenize_batch, source.schema.fields[text], flag, renamed),
            metadata=msgspec.structs.replace(metadata, tokenizer=self._record),
            index_fields=index,
        )

    @contextmanager
    def on_threads(self, workers: int) -> Iterator[None]:
        """Share out each batch, so that a source of one partition also uses every worker.

        The threads are ours. A library's own would outlive the conversion, and harm later forks.
        """
        with (
            self._tokenizer.without_own_threads(),
            ThreadPoolExecutor(workers, "mindrecord") as pool,
        ):
            self._map = pool.map
            try:
                yield
            finally:
                self._map = map

    def counting_losses(self, runner: Runner) -> Runner:
        """``runner``, which also brings back what the copies in other processes have lost."""

        def run(
            function: Callable[[Task], FinishedTask], tasks: Sequence[Task]
        ) -> Iterator[FinishedTask]:
            results: Iterable[Any] = runner(partial(self._run_and_count, function), tasks)
            for finished, losses in results:
                self._losses.append(losses)
                yield finished

        return run

    def warn_of_losses(self) -> None:
        name, lost = self._record.name, self._take_losses()
        if lost["unknown"]:
            warn(
                f"{name} has no tokens for some of the text, and gave "
                f"{plural(lost['unknown'], 'unknown token')} in its place."
            )
        if lost["dropped"]:
            warn(
                f"{name} has no tokens for some bytes, and left out "
                f"{plural(lost['dropped'], 'byte')} of the text."
            )

    def _take_losses(self) -> Counter[str]:
        losses, self._losses = self._losses, []
        return sum(losses, Counter())

    def _run_and_count(self, function: Callable[[Task], FinishedTask], task: Task) -> Any:
        with self._tokenizer.without_own_threads():
            return function(task), self._take_losses()

    def _tokenize_batch(
        self, text: Field, flag: str | None, renamed: dict[str, str], batch: Batch
    ) -> Batch:
        cells = batch[text.name]
        is_missing = batch[flag] != 0 if flag else missing_rows(cells, text)
        try:
            rows = self._encode(cells[~is_missing].tolist())
        except UnicodeError:
            raise Misfit(0, f"{text.name!r} is not UTF-8") from None
        except Exception as error:  # `tokenizers` raises this very class.
            cause = f"{text.name!r} cannot be tokenized: {str(error).rstrip('.')}"
            raise Misfit(0, cause) from None
        ids = objects([filler(IDS)]).repeat(len(cells))
        ids[~is_missing] = objects(rows)
        batch = batch | {text.name: with_missing(ids, IDS, is_missing) if text.nullable else ids}
        return {renamed.get(name, name): column for name, column in batch.items()}

    def _encode(self, texts: list[Any]) -> list[Array]:
        if texts and isinstance(texts[0], bytes):
            texts = [text.decode() for text in texts]
        chunks = [texts[run] for run in runs(lengths(texts), _CHUNK_CHARACTERS)]
        rows, lost = [], Counter[str]()
        for some, losses in self._map(self._encode_chunk, chunks):
            rows += some
            lost += losses
        if lost:  # Only now, because a batch with a bad row comes again in parts.
            self._losses.append(lost)
        return rows

    def _encode_chunk(self, texts: list[str]) -> tuple[list[Array], Counter[str]]:
        tokenizer, lost = self._tokenizer, Counter[str]()
        ids, counts = tokenizer.encode(texts, self._template)
        if tokenizer.unknown_id is not None:
            unknown = int(np.count_nonzero(ids == tokenizer.unknown_id))
            lost["unknown"] = unknown - len(texts) * self._unknown_in_template
        if tokenizer.dropped_bytes:
            data = "".join(texts).encode()
            lost["dropped"] = len(data) - len(data.translate(None, tokenizer.dropped_bytes))
        if self._last_id is not None:
            ids, counts = np.insert(ids, counts.cumsum(), self._last_id), counts + 1
        return [ids[start:stop] for start, stop in pairwise([0, *counts.cumsum().tolist()])], lost


def _id_to_append(tokenizer: Tokenizer, eos: str | None, template: bool, name: str) -> int | None:
    """The id of ``eos``, or None if the template already ends each row with it."""
    if eos is None:
        return None
    if (number := tokenizer.vocabulary.get(eos)) is None:
        special = tokenizer.special_tokens
        shown = special[:_TOKENS_SHOWN] + ["..."] * (len(special) > _TOKENS_SHOWN)
        hint = f" Its special tokens are: {' '.join(shown)}" if shown else ""
        raise UsageError(Message(keyword("eos", eos), f" is not a token of {name}.", hint))
    with suppress(Exception):  # A tokenizer with no unknown token may refuse the sample.
        bare, framed = (tokenizer.encode(["a"], on).ids.tolist() for on in (False, template))
        if framed[-1:] == [number] and framed[len(framed) - len(bare) :] != bare:
            return None
    return number

"""Datasets of tokens, in which each token says which row it is from, and where in that row."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import mindrecord.dataset as ds
from tests.helpers import write_shards

ROW = 10_000
SCHEMA = {"ids": {"type": "int32", "shape": [-1]}, "labels": {"type": "int64", "shape": [-1]}}
_FOLDER = TemporaryDirectory()


def rows_of(lengths, first=1):
    return [np.arange(n, dtype=np.int32) + ROW * row for row, n in enumerate(lengths, first)]


@cache
def _written(lengths, first):
    rows = [{"ids": ids, "labels": -ids.astype(np.int64)} for ids in rows_of(lengths, first)]
    path = Path(_FOLDER.name, f"{hash((lengths, first)):x}.mr".replace("-", "m"))
    return write_shards(path, rows, min(len(rows), 2), SCHEMA)


def stored(lengths, first=1, columns=("ids",), **options):
    return ds.MindDataset(_written(tuple(map(int, lengths)), first), list(columns), **options)


def generated(lengths, first=1):
    return ds.GeneratorDataset(lambda: iter(rows_of(lengths, first)), ["ids"])


def tokens(rows):
    return [token for row in rows for token in row.tolist()]


def real_tokens(packs):
    return tokens(np.asarray(p["ids"])[np.asarray(p["segment_ids"]) > 0] for p in packs)


def dicts(data):
    """One pass. A dataset must give as many rows as it says."""
    size, found = len(data), list(data.create_dict_iterator(num_epochs=1))
    assert len(found) == size
    return found


class WordLengths:
    """Answers as a tokenizer of ``transformers`` does."""

    eos_token_id = 9

    def __call__(self, text, add_special_tokens=True):
        if isinstance(text, list):
            return {"input_ids": [self(each)["input_ids"] for each in text]}
        return {"input_ids": list(map(len, text.split()))}

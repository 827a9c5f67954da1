"""Packed, mixed and sharded batches of tokens, against plain shuffled batches of the same files."""

import shutil
import time
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

import mindrecord
import mindrecord.dataset as ds
from benchmarks.harness import OURS, REPEATS, call, print_table
from benchmarks.scale import private_bytes

LENGTH, PACKS, RANKS = 4096, 8, 8
PLAIN_TOKENS = 2**19
#: The rows, and their least and greatest length.
DATASETS = {
    "long": (100_000, 1024, 3072),
    "long, alike": (100_000, 2048, 2048),
    "short": (10_000_000, 50, 150),
    "short, alike": (10_000_000, 100, 100),
}
THREE_LAPS = 3 * 10**9 // LENGTH
METHODS = "concat", "fit"


def main(scratch: Path) -> None:
    speeds, starts = [], []
    for size in "long", "short":
        alike, mixed = scratch / "alike", scratch / "mixed"
        call(OURS, write, alike, *DATASETS[f"{size}, alike"])
        call(OURS, write, mixed, *DATASETS[size])
        rows, length, _ = DATASETS[f"{size}, alike"]
        stacked, padded = (
            _fastest(plain, alike, length, False),
            _fastest(plain, mixed, length, True),
        )
        for method, ranks in product(METHODS, (1, RANKS)):
            rate = _fastest(packed, mixed, method, rows * length, ranks)
            speeds.append([size, method, ranks, rate / 1e6, rate / stacked, rate / padded])
        for method in METHODS if size == "short" else ():
            (first, private), (counted, _) = (
                min(call(OURS, start, mixed, method, counts) for _ in range(REPEATS))
                for counts in (False, True)
            )
            epoch = rows * length / stacked
            starts.append([method, first / epoch, counted / epoch, private / rows])
        shutil.rmtree(alike)
        shutil.rmtree(mixed)
    print_table(
        "Pack, mix, shard and batch: tokens a second",
        [
            "Rows",
            "Method",
            "Ranks",
            "Millions",
            "Multiple of `batch`",
            "Multiple of `padded_batch`",
        ],
        speeds,
    )
    print_table(
        "The start on ten million short rows, as a share of an epoch of `batch`",
        ["Method", "First batch", "`len`, then the first batch", "Private bytes for each row"],
        starts,
    )


def _fastest(rate: Callable[..., float], *arguments: Any) -> float:
    return float(max(call(OURS, rate, *arguments) for _ in range(REPEATS)))


def write(folder: str, rows: int, least: int, most: int) -> None:
    """Ids are log-uniform over GPT-2's vocabulary, as those of real text roughly are."""
    rng = np.random.default_rng(0)
    ids = np.exp(rng.uniform(0, np.log(50_257), 2**22)).astype(np.int32)
    schema = {"input_ids": {"type": "int32", "shape": [-1]}}
    with mindrecord.create(Path(folder, "train.mindrecord"), schema) as writer:
        for _ in range(rows // 10_000):
            starts = rng.integers(0, len(ids) - most, 10_000).tolist()
            lengths = rng.integers(least, most + 1, 10_000).tolist()
            column = [ids[at : at + n] for at, n in zip(starts, lengths, strict=True)]
            writer.write_batch({"input_ids": column})


def plain(folder: str, length: int, padded: bool) -> float:
    """Tokens a second, over an epoch. Padding is slow, so it gets a tenth of one."""
    begin, data, size = time.perf_counter(), ds.MindDataset(folder), PLAIN_TOKENS // length
    if padded:
        data = data.take(len(data) // 10).padded_batch(size, pad_info={})
    rows = sum(len(ids) for (ids,) in (data if padded else data.batch(size)))
    return rows * length / (time.perf_counter() - begin)


def packed(folder: str, method: str, tokens: int, ranks: int = RANKS) -> float:
    """Tokens a second on one rank, until it has had as many as a plain epoch. Planning counts."""
    begin = time.perf_counter()
    corpora = [ds.MindDataset(folder).pack(LENGTH, method) for _ in range(2)]
    # With 3 to 1, each of eight ranks would see only one corpus, which is less work.
    data = ds.mix(corpora, [2, 1], ranks * tokens // LENGTH).shard(ranks, 0).batch(PACKS)
    packs = sum(len(ids) for ids, _, _ in data)
    return packs * LENGTH / (time.perf_counter() - begin)


def start(folder: str, method: str, counts: bool) -> tuple[float, int]:
    """Seconds to the first batch, after ``len`` if it ``counts``; else also the most memory."""
    before, begin = private_bytes(), time.perf_counter()
    packs = ds.MindDataset(folder).pack(LENGTH, method)
    if counts:
        len(packs)
    batches = iter(ds.mix([packs], [1], THREE_LAPS).shard(RANKS, 3).batch(PACKS))
    next(batches)
    seconds = time.perf_counter() - begin
    if counts:
        return seconds, 0
    return seconds, max(private_bytes() for n, _ in enumerate(batches) if n % 16 == 0) - before

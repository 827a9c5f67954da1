import os
import pickle

import numpy as np
import pytest

import mindrecord
from mindrecord.converters.png import encode_png
from mindrecord.converters.writing import write_datasets
from mindrecord.errors import DataError, UsageError
from mindrecord.format.values import Misfit
from mindrecord.storage.mapped import Mapped
from mindrecord.storage.opening import open_shards
from mindrecord.storage.source import ignore
from tests.converters.samples import Numbers, Stream, column, decoded, pixels
from tests.helpers import snapshot
from tests.sources.contract import check_source

NAME = "data.mindrecord"
either_kind = pytest.mark.parametrize("kind", [Numbers, Stream])


def shard_rows(folder):
    return [len(shard) for shard in open_shards(folder).shards]


@pytest.mark.parametrize(
    ("source", "shards", "expected"),
    [
        (Numbers(10), 4, [3, 2, 3, 2]),
        (Numbers(2), 3, [1, 1, 0]),
        (Numbers(0), 2, [0, 0]),
        (Stream(120), 4, [30] * 4),
        (Stream(100, step=100), 3, [34, 33, 33]),
        (Stream(21), 3, [7] * 3),
        (Stream(0), 1, [0]),
        (Stream(0), None, [0]),
    ],
)
def test_a_number_of_shards_is_exact_and_balanced(tmp_path, source, shards, expected):
    write_datasets(tmp_path, {NAME: source}, shards=shards)
    assert shard_rows(tmp_path) == expected
    assert column(tmp_path, "n") == list(range(source.count()))


@pytest.mark.parametrize("source", [Numbers(100), Stream(100, step=2), Stream(100, step=100)])
def test_no_shard_exceeds_the_size_and_none_is_wasted(tmp_path, source):
    [outcome] = write_datasets(tmp_path, {NAME: source}, shard_size=25_000).values()
    sizes = [shard.header.stored_bytes for shard in open_shards(tmp_path).shards]
    assert max(sizes) <= 25_000
    assert (outcome.shards, outcome.size) == (len(sizes), sum(sizes)) and len(sizes) == 5
    assert column(tmp_path, "n") == list(range(100))


def backwards_and_twice(function, tasks):
    """A runner that keeps no order and repeats each task, on copies of what it is given."""
    for task in reversed(tasks):
        pickle.loads(pickle.dumps(function))(task)
        yield function(pickle.loads(pickle.dumps(task)))


@either_kind
def test_the_files_do_not_depend_on_who_writes_them(tmp_path, kind):
    source = kind(120, size=100_000, bad=[3, 70, 71])
    ways = [{"workers": 1}, {"workers": 5}, {"runner": backwards_and_twice}]
    for number, way in enumerate(ways):
        write_datasets(tmp_path / str(number), {NAME: source}, shards=2, on_error=ignore, **way)
        assert len(os.listdir(tmp_path / str(number))) == 5
    assert snapshot(tmp_path / "0") == snapshot(tmp_path / "1") == snapshot(tmp_path / "2")


def test_a_huge_partition_is_streamed(tmp_path):
    class Watched(Stream):
        def scan(self, partition, on_error):
            for batch in super().scan(partition, on_error):
                ahead.append(batch["n"][-1] - sum(written))
                yield batch

    ahead, written = [], []
    source = Watched(70, size=2**20, step=70)
    write_datasets(tmp_path, {NAME: source}, progress=written.append)
    assert sum(written) == 70 and max(ahead) < 25


@either_kind
def test_a_failure_in_one_source_publishes_none(tmp_path, kind):
    with pytest.raises(DataError, match="item 33 is bad"):
        write_datasets(tmp_path / "out", {"a": kind(50), "b": kind(50, bad=[33, 44])}, shards=5)
    assert not (tmp_path / "out").exists()


def test_overwriting_is_all_or_nothing_and_takes_the_old_report(tmp_path):
    write_datasets(tmp_path, {NAME: Numbers(9, bad=[1])}, shards=3, on_error=ignore)
    before = snapshot(tmp_path)
    with pytest.raises(DataError, match="give overwrite=True"):
        write_datasets(tmp_path, {NAME: Numbers(4)})
    with pytest.raises(DataError, match="item 2"):
        write_datasets(tmp_path, {NAME: Numbers(4, bad=[2])}, overwrite=True)
    assert snapshot(tmp_path) == before
    write_datasets(tmp_path, {NAME: Numbers(4)}, overwrite=True)
    assert sorted(os.listdir(tmp_path)) == [NAME, NAME + ".db"]


def test_skipping_every_item_is_a_failure(tmp_path):
    with pytest.raises(DataError, match=r"Every item is bad.*item 0"):
        write_datasets(tmp_path, {NAME: Numbers(2, bad=[0, 1])}, on_error=ignore)
    assert not os.listdir(tmp_path)


def refuse_multiples_of_25(batch):
    if (bad := (batch["n"] % 25 == 0) & (batch["n"] > 0)).any():
        raise Misfit(int(bad.argmax()), "it is refused")
    return batch


@either_kind
def test_every_skipped_item_is_reported_with_its_row(tmp_path, kind):
    source = Mapped(kind(60, bad=[4, 24]), Numbers.schema, refuse_multiples_of_25)
    outcomes = write_datasets(
        tmp_path, {NAME: source}, shards=2, on_error=ignore, skipped=["a\nb."], origin="raw"
    )
    assert (tmp_path / outcomes[NAME].report).read_text().splitlines() == [
        "a\\nb.",
        "item 4 is bad.",
        "item 24 is bad.",
        "raw, row 25: it is refused.",
        "raw, row 50: it is refused.",
    ]
    assert column(tmp_path, "n") == [n for n in range(60) if n not in (4, 24, 25, 50)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shards": 0}, "`shards` must be at least 1"),
        ({"shards": 1001}, "`shards` must be at most 1000"),
        ({"shards": 2, "shard_size": 10}, "not both"),
        ({"shard_size": 0}, "shard_size must be from 1"),
        ({"shard_size": 10}, "larger `shard_size`"),
        ({"workers": 0}, "`workers` must be at least 1"),
    ],
)
def test_impossible_options_are_refused(tmp_path, options, message):
    with pytest.raises(UsageError, match=message):
        write_datasets(tmp_path, {NAME: Numbers(2000)}, **options)


def test_file_systems_without_hard_links(tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(os, "link", refuse)
    write_datasets(tmp_path, {NAME: Numbers(9)}, shards=2)
    assert len(mindrecord.open(tmp_path)) == 9


def test_a_mapped_source_keeps_the_contract():
    rows = check_source(Mapped(Stream(24), Numbers.schema, refuse_multiples_of_25))
    assert [row["n"] for row in rows] == list(range(24))


@pytest.mark.parametrize("shape", [(28, 28), (5, 1, 1), (3, 4, 2), (32, 32, 3), (300, 200, 4)])
def test_png_keeps_every_pixel(shape):
    images = pixels(0, (3, *shape))
    images[1] = 7
    for image, file in zip(images[:, ::-1], encode_png(images[:, ::-1]), strict=True):
        assert np.array_equal(decoded(file).reshape(shape), image)

"""The compiled kernel agrees with its twin, on sound input and on faulty input."""

from importlib import import_module

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mindrecord.format.batch import lengths
from mindrecord.kernel import twin
from mindrecord.kernel.fault import BadRecord
from mindrecord.storage.opening import open_shards
from tests.helpers import plain, unavailable, write_shards
from tests.strategies import datasets, integers

kinds = st.sampled_from(["int32", "int64"])
int_arrays = kinds.flatmap(
    lambda kind: st.lists(
        st.lists(integers(kind), max_size=40).map(lambda items: np.array(items, kind)),
        min_size=1,
        max_size=4,
    )
)
scalars = st.one_of(
    integers("int64"), st.integers(0, 2**64 - 1), st.floats(), st.text(max_size=40), st.none()
)


@pytest.fixture(scope="module")
def compiled():
    try:
        return import_module("mindrecord.kernel.compiled")
    except ImportError:
        unavailable("the kernel was not compiled")


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except BadRecord as fault:
        return fault.position, fault.cause


def pack(kernel, arrays):
    return kernel.pack(np.concatenate(arrays), lengths(arrays), arrays[0].itemsize)


def unpack(kernel, packed, item_size):
    counts = np.empty(len(packed), np.int64)
    items = kernel.unpack(bytearray().join(packed), lengths(packed), item_size, counts)
    return bytes(items), counts.tolist()


def frame(kernel, rows):
    checksums = np.empty((len(rows), len(rows[0])), np.uint32)
    return bytes(kernel.frame(tuple(zip(*rows, strict=True)), checksums)), checksums.tolist()


def test_the_packed_form(each_kernel):
    packed = pack(each_kernel, [np.array([1, -129, 2**15, 2**31, -1])])
    items = "01 7fff 00800000 0000008000000000 ff"
    assert packed == [bytes.fromhex(f"00000005 1b 00 {items}")]


def test_the_frame_and_the_standard_check_value_of_crc32c(each_kernel):
    assert frame(each_kernel, [(b"123456789",)]) == (
        b"\x09" + bytes(7) + b"123456789",
        [[0xE3069283]],
    )


@given(arrays=int_arrays)
def test_packing(compiled, arrays):
    packed = pack(compiled, arrays)
    assert packed == pack(twin, arrays)
    whole = b"".join(array.tobytes() for array in arrays), [len(array) for array in arrays]
    for kernel in compiled, twin:
        assert unpack(kernel, packed, arrays[0].itemsize) == whole


@given(arrays=int_arrays, item_size=st.sampled_from([4, 8]), data=st.data())
def test_unpacking_what_was_changed(compiled, arrays, item_size, data):
    *packed, last = pack(twin, arrays)
    at = data.draw(st.integers(0, len(last)))
    packed.append(last[:at] + data.draw(st.binary(max_size=2)) + last[at + 1 :])
    assert outcome(unpack, compiled, packed, item_size) == outcome(unpack, twin, packed, item_size)


@given(sizes=st.lists(st.integers(0, 70) | st.integers(0, 40_000), min_size=1, max_size=3))
def test_framing_walking_and_checksums(compiled, sizes):
    rows = [tuple(np.random.default_rng(n).bytes(size + n) for size in sizes) for n in range(3)]
    entries, _ = framed = frame(compiled, rows)
    assert framed == frame(twin, rows)
    for page, whole in (entries, 3), (entries[:-1], 2):
        found = np.zeros((2, 3), np.int64)
        assert compiled.walk(memoryview(page), found[0]) == whole
        assert twin.walk(memoryview(page), found[1]) == whole
        assert found[0, :whole].tolist() == found[1, :whole].tolist()


@settings(max_examples=200)
@given(
    row=st.fixed_dictionaries({"a": scalars}, optional={"ab": scalars, "b": scalars}),
    name=st.sampled_from(["a", "a", "b"]),
    cut=st.sampled_from([None, None, None, -1]),
)
def test_decoding_as_every_kind(compiled, row, name, cut):
    payloads = [msgspec.msgpack.encode(row), msgspec.msgpack.encode(row)[:cut]]
    for kind in "iqfds":
        arguments = bytearray().join(payloads), lengths(payloads), (name,), kind
        assert outcome(compiled.decode, *arguments) == outcome(twin.decode, *arguments)


@settings(max_examples=20)
@given(dataset=datasets(min_rows=1), data=st.data())
def test_locating_and_gathering(compiled, tmp_path_factory, dataset, data):
    schema, rows = dataset
    shards = open_shards(write_shards(tmp_path_factory.mktemp("kernel") / "d", rows, 2, schema))
    files = tuple(shard.file.view for shard in shards.shards)
    tables = tuple(shard.table.view(np.uint8).data for shard in shards.shards)
    picks = np.array(data.draw(st.lists(st.integers(0, len(rows)), max_size=5)), np.int64)
    blobs = len(shards.blueprint.schema.blob_fields)

    def read(kernel, part):
        spans = np.empty((4, len(picks)), np.int64)
        kernel.locate(files, tables, shards.starts, picks, part, blobs, spans)
        parts = kernel.gather_each(files, spans, True)
        assert kernel.gather(files, spans, True) == b"".join(parts)
        return plain(spans), parts

    for part in range(1 + blobs):
        assert outcome(read, compiled, part) == outcome(read, twin, part)


@given(st.integers(1, 200), st.integers(0, 2**64 - 1), st.integers(0, 10**9))
def test_runs_are_permuted_apart_and_back(compiled, count, key, first):
    numbers = np.arange(first * count, (first + 3) * count)
    mixed, by_twin = numbers.copy(), numbers.copy()
    compiled.permute_runs(mixed, count, key, False)
    twin.permute_runs(by_twin, count, key, False)
    assert mixed.tolist() == by_twin.tolist()
    assert np.sort(mixed.reshape(3, -1)).ravel().tolist() == numbers.tolist()
    assert count < 10 or len(np.unique(mixed.reshape(3, -1) % count, axis=0)) == 3
    compiled.permute_runs(mixed, count, key, True)
    twin.permute_runs(by_twin, count, key, True)
    assert mixed.tolist() == by_twin.tolist() == numbers.tolist()


@given(st.lists(st.text(max_size=4) | st.sampled_from(["a\0", "\0a", b"a"]), min_size=1))
def test_texts_are_padded_as_numpy_pads_them(compiled, items):
    is_plain = all(isinstance(item, str) and item[-1:] != "\0" for item in items)
    expected = np.array(items).tobytes() if is_plain else None
    assert compiled.pad_texts(items) == twin.pad_texts(items) == expected


@given(
    runs=st.lists(st.tuples(st.integers(-1, 14), st.integers(-1, 9)), min_size=1, max_size=4),
    rows=st.tuples(st.integers(-1, 3), st.integers(0, 2)),
    filler=st.sampled_from([b"a", b"ab", b"abcd", b"abcdefgh"]),
    is_numbered=st.booleans(),
)
def test_runs_are_laid_alike(compiled, runs, rows, filler, is_numbered):
    sources, counts = np.array(runs, np.int64).T.copy()
    sources, filler = (None, b"abcd") if is_numbered else (sources, filler)
    items, per_pack = np.arange(16 * len(filler), dtype=np.uint8), np.array([1, len(runs) - 1])

    def lay(kernel):
        out = np.zeros(3 * 20 * len(filler), np.uint8)
        try:
            kernel.lay_runs(items, sources, counts, per_pack, filler, 20, np.array(rows), out)
        except ValueError as error:
            return str(error)
        return out.tobytes()

    assert lay(compiled) == lay(twin)

"""The same lines, run on both packages, give the same rows, columns and dtypes."""

import numpy as np
import pytest

import mindrecord
import mindrecord.dataset
from tests.helpers import plain, write_shards

pytestmark = pytest.mark.compat

SCHEMA = {
    "z": {"type": "int32"},
    "A": {"type": "float32"},
    "b": {"type": "string"},
    "data": {"type": "bytes"},
    "grid": {"type": "int64", "shape": [2, 2]},
    "ids": {"type": "int32", "shape": [-1]},
}
PAD = "padded_sample={'z': -1, 'A': 0.5}"
PIPELINES = [
    "mind()",
    "mind(columns_list=['z', 'A'], num_samples=3)",
    "mind(columns_list=[], num_samples=0)",
    "ds.MindDataset([path[:-1] + n for n in '202'], shuffle=False)",
    "mind(['z', 'A', 'b', 'data', 'grid']).batch(4)",
    "mind(['z']).batch(4, True).repeat(2)",
    *(f"mind(num_shards=4, shard_id={rank})" for rank in range(4)),
    "mind(num_shards=12, shard_id=11)",
    "mind(num_shards=4, shard_id=1, num_samples=2)",
    f"mind(['z', 'A'], {PAD}, num_padded=2)",
    f"mind(['z', 'A'], {PAD}, num_padded=0)",
    f"mind(['z', 'A'], {PAD}, num_padded=2, num_shards=4, shard_id=3)",
    *(
        f"{source}(ds.{sampler})"
        for source in ("sampled", "items")
        for sampler in (
            "SequentialSampler(2, 3)",
            "SubsetSampler([5, 1, 1, 9])",
            "SubsetSampler([5, 1, 1, 9], 2)",
            "DistributedSampler(4, 3, False)",
        )
    ),
    "sampled(over(ds.SequentialSampler(1, 2), ds.SubsetSampler([9, 7, 5, 3])))",
    "items([7, 2])",
    "mind(['z']).skip(2).take(5)",
    "mind(['z', 'A']).filter(lambda z: z % 3, 'z')",
    "mind().project(['ids', 'A']).rename('A', 'x')",
    "mind(['z']) + mind(['z']).take(2)",
    "mind(['z']).zip(mind(['A']).skip(3))",
    "ds.zip((mind(['b']), mind(['z']).repeat(2)))",
    "mind(['z', 'A']).split([0.7, 0.3], randomize=False)[1]",
    "mind(['z']).split([4, 6], randomize=False)[0]",
    "mind(['z']).take(3).flat_map(lambda row: ds.GeneratorDataset([1, 2], 'x', shuffle=False))",
    "mind(['z']).apply(lambda d: d.batch(3))",
    "mind(['A', 'z', 'b']).map(lambda z: (z, z * z), 'z', ['z', 'y'])",
    "mind(['A', 'z', 'b']).map(lambda z, a: (a, z), ['z', 'A'], ['p', 'q'])",
    "mind(['A', 'z', 'b']).map(lambda z, b: [str(z), str(b)], ['z', 'b'], ['both'])",
    "mind(['z']).map([lambda z: int(z), lambda z: z / 2])",
    "mind(['z']).batch(lambda info: info.get_batch_num() + 1)",
    "mind(['A', 'z']).batch(4, input_columns='z', output_columns=['z', 'n'], "
    "per_batch_map=lambda z, info: (z, [np.array(info.get_batch_num())] * len(z)))",
    "mind(['ids', 'z']).padded_batch(4, pad_info={})",
    "mind(['ids', 'z']).padded_batch(4, True, pad_info={'ids': ([2], 7)})",
    "mind(['ids']).padded_batch(3, pad_info={'ids': (None, -1)})",
    "mind(['ids', 'z']).bucket_batch_by_length(['ids'], [2, 4], [2, 4, 3], pad_info={})",
    "mind(['ids']).bucket_batch_by_length(['ids'], [3, 6], [4, 2, 1], None, "
    "{'ids': ([None], 9)}, True, True)",
    "ds.GeneratorDataset(lambda: iter([(1, 0.5, True, 'ab', b'c')]), list('abcde'))",
    "ds.GeneratorDataset(((n,) for n in range(5)), 'n', num_samples=3, shuffle=True)",
    "ds.GeneratorDataset([b'a', b'bcd'], 'x', shuffle=False).batch(2)",
    "ds.NumpySlicesDataset([[1, 2], [3, 4]], shuffle=False)",
    "ds.NumpySlicesDataset(([1.5, 2**60 + 1], ['a', 'bc']), shuffle=False)",
    "ds.NumpySlicesDataset({'z': [1, 2, 3], 'a': [4, 5, 6]}, None, None, 1, False, None, 2, 1)",
    "ds.PaddedDataset([{'x': np.zeros(2, 'u1')}, {'x': np.ones(3, 'u1')}])",
]
# MindSpore misreports the size of these, so only their rows are compared.
UNEVEN = [
    f"{source}(ds.DistributedSampler(4, {rank}, False, offset={offset}))"
    for source in ("sampled", "folder")
    for rank in range(4)
    for offset in (0, 1, 3)
] + ["sampled(ds.SequentialSampler(8, 5))", "folder(ds.SequentialSampler(8, 5))"]


def evaluate(package, line, path, images):
    from importlib import import_module

    ds = import_module(f"{package}.dataset")

    def over(parent, child):
        parent.add_child(child)
        return parent

    data = eval(
        line,
        {
            "ds": ds,
            "np": np,
            "path": path,
            "over": over,
            "mind": lambda *a, **k: ds.MindDataset(path, *a, shuffle=False, **k),
            "sampled": lambda sampler: ds.MindDataset(path, ["z"], sampler=sampler),
            "folder": lambda sampler: ds.ImageFolderDataset(images, sampler=sampler),
            "items": lambda sampler: ds.GeneratorDataset(list(range(10)), "n", sampler=sampler),
        },
    )
    rows = [list(row.items()) for row in data.create_dict_iterator(1, output_numpy=True)]
    return rows, data.get_col_names(), data.get_dataset_size(), data.get_repeat_count()


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    folder = tmp_path_factory.mktemp("loader")
    rows = [
        {
            "z": n,
            "A": n / 4,
            "b": "中" * (n + 1),
            "data": bytes([n + 1, 0, 7]),
            "grid": np.arange(4).reshape(2, 2) * n,
            "ids": np.arange(1 + n % 5, dtype=np.int32),
        }
        for n in range(10)
    ]
    for n in range(10):
        (folder / "images" / str(n)).mkdir(parents=True)
        (folder / "images" / str(n) / "a.jpg").write_bytes(bytes([n]))
    return str(write_shards(folder / "data", rows, 3, SCHEMA)), str(folder / "images")


@pytest.mark.parametrize("line", PIPELINES + UNEVEN)
def test_the_same_rows(mindspore, paths, line):
    ours, theirs = (
        evaluate("mindrecord", line, *paths),
        mindspore(evaluate, "mindspore", line, *paths),
    )
    compared = slice(1) if line in UNEVEN else slice(None)
    assert plain(ours[compared]) == plain(theirs[compared])


def save(package, path):
    from importlib import import_module

    kinds = "bool", "int8", "uint16", "uint32", "uint64", "float16", "float64"
    rows = [
        (*(np.array(n, kind) for kind in kinds), "text", b"raw", np.ones((n + 1, 2), "u1"))
        for n in range(3)
    ]
    names = [*kinds, "a/b", "raw", "grid"]
    import_module(f"{package}.dataset").GeneratorDataset(rows, names, shuffle=False).save(path)


def test_save_stores_the_same(mindspore, tmp_path):
    save("mindrecord", tmp_path / "ours")
    mindspore(save, "mindspore", tmp_path / "theirs")
    ours, theirs = mindrecord.open(tmp_path / "ours"), mindrecord.open(tmp_path / "theirs")
    assert ours.schema == theirs.schema
    assert plain(list(ours)) == plain(list(theirs))

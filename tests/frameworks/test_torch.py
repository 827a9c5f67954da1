import numpy as np
import pytest

import mindrecord
import mindrecord.dataset as ds
from tests import typed
from tests.helpers import make_rows, unavailable, write
from tests.pipeline.numbered import files, ids, mind

pytestmark = [pytest.mark.torch, pytest.mark.filterwarnings("ignore:This DataLoader will create")]


@pytest.fixture(scope="module")
def loader():
    try:
        from torch.utils.data import DataLoader
    except ImportError:
        unavailable("PyTorch is not installed; run `make test-torch`")
    return DataLoader


def epoch(batches):
    return [batch["id"].tolist() for batch in batches]


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_a_reader_and_a_pipeline_work_in_workers(loader, start):
    options = {"num_workers": 2, "multiprocessing_context": start}
    reader = mindrecord.open(files(10, 2))
    assert epoch(loader(reader, 4, **options)) == [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9]]
    ds.config.set_seed(1)
    assert epoch(loader(mind(25).batch(4).to_torch(), None, **options)) == ids(mind(25).batch(4))


def test_a_batch_is_one_read(loader, monkeypatch):
    from mindrecord.storage.shards.shardset import ShardSet

    reader, read, sizes = mindrecord.open(files()), ShardSet.read, []
    monkeypatch.setattr(ShardSet, "read", lambda *a: sizes.append(len(a[1])) or read(*a))
    epoch(loader(reader, 4, shuffle=True))
    assert sizes == [4, 4, 2]


@pytest.mark.parametrize(("workers", "persistent"), [(0, False), (3, False), (2, True)])
def test_epochs_move_on(loader, workers, persistent):
    ds.config.set_seed(1)
    reference = mind(200).batch(4)
    expected = [ids(reference) for _ in range(3)]
    data = mind(200).batch(4).to_torch()
    batches = loader(data, None, num_workers=workers, persistent_workers=persistent)
    assert len(batches) == 50
    assert next(iter(batches))["id"].tolist() == expected[0][0]
    assert [epoch(batches) for _ in range(3)] == expected
    data.set_epoch(1)
    assert epoch(batches) == expected[1]


def test_text_and_bytes_come_as_pythons_own(loader, tmp_path):
    rows = make_rows(2)
    data = ds.MindDataset(write(tmp_path / "data", rows), ["data", "name"], shuffle=False)
    expected = [{name: [row[name] for row in rows] for name in ("data", "name")}]
    assert list(loader(data.to_torch(), 2)) == expected
    assert list(loader(data.batch(2).to_torch(), None)) == expected


def test_a_loader_built_for_each_epoch_reshuffles(loader):
    data = mind(50)
    one, two = (epoch(loader(data.batch(25).to_torch(), None, num_workers=2)) for _ in range(2))
    assert one != two != ids(data.batch(25))


def test_users_randomness_loses_no_row(loader):
    data = ds.GeneratorDataset(lambda: iter(np.random.permutation(20)), "id")
    assert sorted(epoch(loader(data.to_torch(), None, num_workers=2))) == list(range(20))


def test_declared_types_become_tensors_and_a_missing_value_is_an_error(loader):
    import torch

    names = ["ok", "vector", "meta", "score"]
    data = ds.MindDataset(typed.FOLDER, names, shuffle=False)
    (batch,) = data.take(1).batch(1).to_torch()
    assert (batch["ok"].dtype, batch["vector"].dtype) == (torch.bool, torch.bfloat16)
    assert (batch["vector"].tolist(), batch["score"].tolist()) == ([[0, 1]], [0.25])
    assert batch["meta"] == [typed.ROWS[0]["meta"]]
    with pytest.raises(mindrecord.DataError, match="column 'score' has a missing value"):
        list(data.batch(3).to_torch())

import pytest

import mindrecord.dataset as ds
from tests.helpers import make_rows, write_shards

SHARDS, ROWS = 16, 3200


@pytest.mark.parametrize("ranks", [1, 4])
def test_a_shuffled_epoch_through_a_small_cache_fetches_each_shard_about_once(
    s3, tmp_path, monkeypatch, ranks
):
    write_shards(tmp_path / "set" / "a.mindrecord", make_rows(ROWS, size=500), SHARDS)
    s3.put_folder(tmp_path / "set", "bucket/set")
    sizes = [len(data) for key, data in s3.objects.items() if not key.endswith(".db")]
    monkeypatch.setenv("MINDRECORD_CACHE_GB", str(6 * max(sizes) / 1e9))
    # Real shards dwarf the read-ahead, so it shrinks with these.
    monkeypatch.setattr("mindrecord.pipeline.executor.sizing._MOST_ROWS", 1)
    shares = [
        ds.MindDataset(
            "s3://bucket/set", ["label", "data"], shuffle=True, num_shards=ranks, shard_id=rank
        ).batch(8)
        for rank in range(ranks)
    ]
    s3.bytes_sent = 0
    steps = zip(*(share.create_dict_iterator(num_epochs=1) for share in shares), strict=True)
    labels = [label for step in steps for batch in step for label in batch["label"].tolist()]
    assert sorted(labels) == list(range(ROWS)) != labels
    assert s3.bytes_sent < 1.5 * sum(sizes)

import errno
import fcntl
import gc
import json
import multiprocessing
import pickle
import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import numpy as np
import pytest

import mindrecord
from mindrecord import DamageError, DataError, UsageError
from mindrecord.dataset import MindDataset
from mindrecord.format.batch import to_rows
from mindrecord.format.decoding import Form
from mindrecord.storage.opening import is_dataset, open_shards
from mindrecord.storage.remote import client, store
from mindrecord.storage.remote.client import _connect
from mindrecord.storage.upkeep.reshape import reshard
from tests import typed
from tests.helpers import make_rows, plain, write, write_shards

URL = "s3://bucket/set"
SHARDS, ROWS = 6, 120
HEADER = 2**14
OBS, ADDRESSING = "https://obs.cn-north-4.myhuaweicloud.com", "MINDRECORD_S3_ADDRESSING"
DOWN = "When reading: AWS Error NETWORK_CONNECTION during GetObject operation: curlCode: 7"


@pytest.fixture
def local(s3, tmp_path):
    """A dataset, which is also at URL."""
    write_shards(tmp_path / "set" / "train.mindrecord", make_rows(ROWS, size=3000), SHARDS)
    s3.put_folder(tmp_path / "set", "bucket/set")
    return tmp_path / "set"


def data_bytes(folder):
    return [path.stat().st_size for path in folder.glob("*.mindrecord?")]


def cached_bytes(tmp_path):
    return sum(path.stat().st_size for path in (tmp_path / "cache").rglob("*") if path.is_file())


def limit_cache(monkeypatch, local, shards):
    limit = shards * max(data_bytes(local))
    monkeypatch.setenv("MINDRECORD_CACHE_GB", str(limit / 1e9))
    return limit


@pytest.mark.parametrize(
    "names",
    [
        "",
        "/",
        "/train.mindrecord",
        "/train.mindrecord4",
        ["/train.mindrecord3", "/train.mindrecord1"],
    ],
)
def test_a_url_opens_as_its_local_twin_does(local, names):
    def at(root):
        return f"{root}{names}" if isinstance(names, str) else [f"{root}{name}" for name in names]

    assert plain(list(mindrecord.open(at(URL)))) == plain(list(mindrecord.open(at(local))))
    assert open_shards(at(URL)).fingerprint == open_shards(at(local)).fingerprint


def test_a_url_survives_pathlib(local):
    assert len(mindrecord.open(Path(URL))) == ROWS


def test_splits_are_chosen_by_name(s3, local):
    write(local / "test.mindrecord", make_rows(3, start=500))
    s3.put_folder(local, "bucket/set")
    assert [row["label"] for row in mindrecord.open(URL, "test")] == [500, 501, 502]
    with pytest.raises(UsageError, match="Choose one of: test, train"):
        mindrecord.open(URL)
    with pytest.raises(UsageError, match="in a folder only"):
        mindrecord.open(f"{URL}/test.mindrecord", "test")


def test_files_by_mindspore_read_the_same(s3, corpus):
    s3.put_folder(corpus / "mindrecord", "bucket")
    with pytest.raises(DataError, match=r"is encrypted\. Copy the dataset to a local folder"):
        mindrecord.open("s3://bucket/encrypted")
    indexes = sorted(set(corpus.glob("mindrecord/*/*.db")) - set(corpus.glob("*/encrypted/*")))
    assert indexes
    for path in (index.with_suffix("") for index in indexes[::3]):
        url = f"s3://bucket/{path.relative_to(corpus / 'mindrecord')}"
        assert plain(mindrecord.open(url)[:50]) == plain(mindrecord.open(path)[:50])


def test_count_and_inspect_fetch_only_headers(s3, local, run, tmp_path):
    assert json.loads(run("inspect", URL, "--json").stdout) == json.loads(
        run("inspect", local, "--json").stdout
    )
    assert s3.bytes_sent == SHARDS * HEADER
    assert run("count", URL).stdout == f"{ROWS}\n"
    assert s3.bytes_sent == 2 * SHARDS * HEADER
    assert cached_bytes(tmp_path) == 0


def test_a_long_header_is_fetched_whole(s3, tmp_path):
    write(tmp_path / "set" / "a.mindrecord", make_rows(2), description="long " * 9000)
    s3.put_folder(tmp_path / "set", "bucket/set")
    assert mindrecord.open(URL).description == "long " * 9000


def test_a_row_costs_one_shard_and_a_second_pass_nothing(s3, local):
    data = mindrecord.open(URL)
    s3.bytes_sent = 0
    assert data[-1]["label"] == ROWS - 1
    assert s3.bytes_sent == (local / "train.mindrecord5").stat().st_size
    first = list(data)
    again = mindrecord.open(URL)
    s3.before = lambda *request: pytest.fail(f"{request} was sent")
    assert plain(list(again)) == plain(list(pickle.loads(pickle.dumps(data)))) == plain(first)


def test_ranks_that_miss_together_fetch_once(s3, local):
    ranks = [mindrecord.open(URL) for _ in range(4)]
    s3.bytes_sent = 0
    with ThreadPoolExecutor(4) as pool:
        labels = list(pool.map(lambda data: data.take(range(ROWS))["label"].tolist(), ranks))
    assert labels == [list(range(ROWS))] * 4
    assert s3.bytes_sent == sum(data_bytes(local))


@pytest.mark.parametrize("form", [form for form in Form if form is not Form.LENGTHS])
@pytest.mark.parametrize("room", [1, 2])
def test_a_read_of_more_shards_than_fit_keeps_to_the_bound(
    s3, local, tmp_path, monkeypatch, room, form
):
    limit = limit_cache(monkeypatch, local, room)
    remote, sizes = open_shards(URL), []
    assert remote.resident_shards == room
    s3.before = lambda *_: sizes.append(cached_bytes(tmp_path))
    shuffled = np.random.default_rng(0).integers(ROWS, size=200)
    for rows in shuffled, [105, 0, 70, 35], []:  # The second has cells of one size, which stack.
        expected = open_shards(local).take(rows, form=form)
        assert plain(remote.take(rows, form=form)) == plain(expected)
    assert 0 < max(*sizes, cached_bytes(tmp_path)) <= limit


@pytest.mark.parametrize("form", [Form.PLAIN, Form.STACKED])
def test_a_read_in_turns_keeps_types_and_masks(s3, tmp_path, monkeypatch, form):
    path = write(tmp_path / "set" / "train.mindrecord", typed.ROWS, typed.SCHEMA)
    reshard(path, shards=3)
    s3.put_folder(path.parent, "bucket/set")
    limit_cache(monkeypatch, path.parent, 1)
    found = to_rows(open_shards(URL).take([2, 0, 1], form=form), 3)
    assert typed.exact(found) == typed.exact([typed.ROWS[row] for row in (2, 0, 1)])


def test_evicted_shards_are_unmapped(local, tmp_path, monkeypatch):
    limit_cache(monkeypatch, local, 2)
    data = mindrecord.open(URL)
    assert [row["label"] for row in data] == list(range(ROWS))
    assert Path("/proc/self/maps").read_text().count(str(tmp_path / "cache")) == 2


def test_a_copy_that_another_rank_reads_is_deleted_only_after_it(local, tmp_path, monkeypatch):
    """On NFS, the rank would end with SIGBUS."""

    def inodes():
        return {path.stat().st_ino for path in (tmp_path / "cache").rglob("*")}

    limit = limit_cache(monkeypatch, local, 1)
    other, data = mindrecord.open(URL), mindrecord.open(URL)
    assert other[0]["label"] == 0
    (in_use,) = (path.stat().st_ino for path in (tmp_path / "cache").rglob("*.shard"))
    assert [data[row]["label"] for row in (30, 50)] == [30, 50]
    assert in_use in inodes()
    assert other[1]["label"] == 1
    del other
    gc.collect()
    assert cached_bytes(tmp_path) <= limit
    assert data[70]["label"] == 70


@pytest.mark.parametrize("rows", [[30], [30, 0]], ids=["gone", "fetched again"])
def test_the_last_reader_of_an_evicted_copy_deletes_it(local, tmp_path, monkeypatch, rows):
    limit = limit_cache(monkeypatch, local, 1)
    data = mindrecord.open(URL)
    views = [open_shards(URL).shards[0].file.view for _ in range(2)]
    assert [data[row]["label"] for row in rows] == rows
    while views:
        gc.collect()
        assert cached_bytes(tmp_path) > limit
        assert views.pop() == (local / "train.mindrecord0").read_bytes()
    gc.collect()
    assert 0 < cached_bytes(tmp_path) <= limit


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_worker_does_not_hold_its_parents_copies(local, tmp_path, monkeypatch):
    def work(parent):
        parent.send("started")
        parent.send(data[parent.recv()]["label"])

    limit = limit_cache(monkeypatch, local, 1)
    data, context = mindrecord.open(URL), multiprocessing.get_context("fork")
    assert data[0]["label"] == 0
    ours, theirs = context.Pipe()
    worker = context.Process(target=work, args=(theirs,))
    worker.start()
    theirs.close()
    try:
        ours.recv()
        assert data[30]["label"] == 30
        assert cached_bytes(tmp_path) <= limit
        ours.send(1)
        assert ours.recv() == 1
    finally:
        worker.kill()
        worker.join()


def test_the_next_download_deletes_what_a_killed_reader_left(local, tmp_path, monkeypatch):
    limit = limit_cache(monkeypatch, local, 1)
    data = mindrecord.open(URL)
    assert data[0]["label"] == 0
    (copy,) = (tmp_path / "cache").rglob("*.shard")
    shutil.copy(copy, copy.with_suffix(".evicted"))
    monkeypatch.setattr("mindrecord.storage.system._callbacks", {})
    assert data[30]["label"] == 30
    assert cached_bytes(tmp_path) <= limit


def test_without_locks_the_cache_fills_but_evicts_nothing(local, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    limit_cache(monkeypatch, local, 2)
    monkeypatch.setattr(fcntl, "flock", refuse)
    data = mindrecord.open(URL)
    assert [data[row]["label"] for row in (0, 30)] == [0, 30]
    with pytest.raises(DataError, match=r"no locks.*set MINDRECORD_CACHE_DIR to a local folder"):
        data[50]


def test_a_shard_larger_than_the_cache_is_refused(local, monkeypatch):
    monkeypatch.setenv("MINDRECORD_CACHE_GB", "0.00001")
    data = mindrecord.open(URL)
    with pytest.raises(UsageError, match=r"holds 10,000\. Raise MINDRECORD_CACHE_GB"):
        data[0]


def replace(s3, local):
    shutil.rmtree(local)
    rows = [{**row, "label": row["label"] + 1} for row in make_rows(ROWS, size=3000)]
    write_shards(local / "train.mindrecord", rows, SHARDS)
    s3.put_folder(local, "bucket/set")


def test_a_replaced_dataset_is_never_mixed_with_the_old_one(s3, local):
    old = mindrecord.open(URL)
    assert old[0]["label"] == 0
    replace(s3, local)
    assert [row["label"] for row in mindrecord.open(URL)] == list(range(1, ROWS + 1))
    assert old[1]["label"] == 1
    with pytest.raises(DataError, match=f"{URL}/train.mindrecord5 has changed since it was opened"):
        old[-1]


@pytest.mark.parametrize("piece", [0, -1])
def test_a_shard_replaced_during_its_download_is_not_kept(s3, local, tmp_path, piece):
    data, gets = mindrecord.open(URL), count()
    when = range(-(-len(s3.objects["bucket/set/train.mindrecord0"]) // store._PIECE_BYTES))[piece]
    s3.before = lambda kind, _: kind == "get" and next(gets) == when and replace(s3, local)
    with pytest.raises(DataError, match="has changed"):
        data[0]
    assert cached_bytes(tmp_path) == 0


def test_a_dataset_replaced_while_it_is_opened_is_refused(s3, local):
    lists = count()
    s3.before = lambda kind, _: kind == "list" and next(lists) == 1 and replace(s3, local)
    with pytest.raises(DataError, match="changed while it was opened"):
        mindrecord.open(URL)


def test_shards_of_two_runs_are_refused(s3, local):
    stale = s3.objects["bucket/set/train.mindrecord2"]
    replace(s3, local)
    s3.objects["bucket/set/train.mindrecord2"] = stale
    for location in URL, [f"{URL}/train.mindrecord1", f"{URL}/train.mindrecord2"]:
        with pytest.raises(DamageError, match="different runs"):
            mindrecord.open(location)


def test_a_spoilt_copy_is_fetched_again(local, tmp_path):
    row = mindrecord.open(URL)[0]
    (copy,) = (tmp_path / "cache").rglob("*.shard")
    sound = copy.read_bytes()
    copy.write_bytes(sound[:-1])
    assert plain(mindrecord.open(URL)[0]) == plain(row)
    copy.write_bytes(sound.replace(row["data"], row["data"][::-1]))
    data = mindrecord.open(URL)
    assert plain(data[0]) == plain(row)
    assert copy.read_bytes() == sound


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: data[:-100], "train.mindrecord1: the file is cut short"),
        (lambda data: data[:100], "train.mindrecord1 is not a MindRecord file"),
        (lambda data: b"", "train.mindrecord1 is not a MindRecord file"),
        (lambda data: data.replace(b"row 25", b"row 52"), "train.mindrecord1, row 5: "),
    ],
)
def test_damage_in_the_store_is_named_by_url(s3, local, spoil, message):
    s3.objects["bucket/set/train.mindrecord1"] = spoil(s3.objects["bucket/set/train.mindrecord1"])
    with pytest.raises(DamageError, match=f"{URL}/{message}"):
        list(mindrecord.open(URL))


def test_what_is_absent_is_named(s3, local):
    del s3.objects["bucket/set/train.mindrecord3"]
    with pytest.raises(DataError, match=f"{URL}/train.mindrecord3 is missing"):
        mindrecord.open(URL)
    with pytest.raises(DataError, match="s3://bucket/other: No such object"):
        mindrecord.open("s3://bucket/other")


def test_raw_sources_are_not_datasets(s3, local):
    s3.objects["bucket/raw/a.csv"] = b"a,b\n1,2\n"
    s3.objects["bucket/bare"] = s3.objects["bucket/set/train.mindrecord0"]
    assert all(map(is_dataset, [URL, f"{URL}/train.mindrecord", "s3://bucket/bare"]))
    assert not any(map(is_dataset, ["s3://bucket/raw", "s3://bucket/raw/a.csv", "s3://bucket/no"]))


@pytest.mark.parametrize(
    "fault",
    [
        DOWN,
        "AWS Error SLOW_DOWN during GetObject operation: Please reduce your request rate.",
        "AWS Error UNKNOWN (HTTP status 502) during HeadObject operation: No response body.",
    ],
)
def test_passing_faults_are_retried(s3, local, fault):
    requests = count()

    def flicker(*_):
        if next(requests) % 4 == 0:
            raise OSError(fault)

    s3.before = flicker
    assert plain(list(mindrecord.open(URL))) == plain(list(mindrecord.open(local)))


def test_lasting_faults_are_reported(s3, monkeypatch):
    requests = []

    def fail(*request):
        requests.append(request)
        raise OSError(fault)

    s3.before, fault = fail, "AWS Error ACCESS_DENIED during HeadObject operation"
    with pytest.raises(DataError, match=f"{URL}: AWS Error ACCESS_DENIED"):
        mindrecord.open(URL)
    assert len(requests) == 1
    fault = DOWN
    monkeypatch.setenv("MINDRECORD_S3_RETRY_SECONDS", "30")
    with pytest.raises(DataError, match=r"curlCode: 7\. Gave up after 30 s"):
        mindrecord.open(URL)
    assert 30 <= s3.clock.now <= 35 and 10 < len(requests) < 25


def test_a_long_request_is_retried_too_and_the_users_random_numbers_stay(s3, local):
    def fail_once_after_an_hour(*_):
        s3.before = lambda *_: None
        s3.clock.sleep(3600)
        raise OSError(DOWN)

    s3.before, state = fail_once_after_an_hour, random.getstate()
    assert len(mindrecord.open(URL)) == ROWS
    assert random.getstate() == state


@pytest.mark.parametrize(
    "location",
    ["gs://bucket/set", "s3://", "s3://key:secret@bucket/set", f"{URL}?secret=1", [URL, "local"]],
)
def test_other_urls_are_refused_and_not_repeated(s3, location):
    with pytest.raises(UsageError, match="s3://bucket/key") as raised:
        mindrecord.open(location)
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize("value", ["10GB", "-1", "nan"])
def test_a_bad_setting_is_named(s3, monkeypatch, value):
    monkeypatch.setenv("MINDRECORD_CACHE_GB", value)
    with pytest.raises(UsageError, match=f"MINDRECORD_CACHE_GB is '{value}'"):
        mindrecord.open(URL)


@pytest.mark.parametrize(
    ("scheme", "environment", "expected"),
    [
        ("s3", {}, (None, "home of b", False)),
        ("s3", {"AWS_DEFAULT_REGION": "r"}, (None, "r", False)),
        ("s3", {"AWS_ENDPOINT_URL": "any", "AWS_ENDPOINT_URL_S3": "e"}, ("e", "us-east-1", False)),
        ("s3", {"AWS_ENDPOINT_URL": OBS}, (OBS, "cn-north-4", True)),
        ("obs", {"AWS_REGION": "cn-north-4"}, (OBS, "cn-north-4", True)),
        ("obs", {"AWS_ENDPOINT_URL": "e", "AWS_REGION": "r"}, ("e", "r", True)),
        ("obs", {"AWS_ENDPOINT_URL": OBS, ADDRESSING: "path"}, (OBS, "cn-north-4", False)),
        ("s3", {"AWS_ENDPOINT_URL": "e", ADDRESSING: "virtual"}, ("e", "us-east-1", True)),
    ],
)
def test_the_environment_chooses_the_store(monkeypatch, scheme, environment, expected):
    monkeypatch.setattr("pyarrow.fs.S3FileSystem", dict)
    monkeypatch.setattr("pyarrow.fs.resolve_s3_region", lambda bucket: f"home of {bucket}")
    monkeypatch.setattr(client, "_connect", _connect.__wrapped__)
    monkeypatch.setattr("os.environ", given := dict(environment))
    wanted = ("endpoint_override", "region", "force_virtual_addressing")
    assert tuple(map(client.filesystem(scheme, "b").get, wanted)) == expected
    assert given == environment


def test_an_obs_url_never_goes_to_aws(monkeypatch):
    monkeypatch.setattr("os.environ", {})
    with pytest.raises(UsageError, match="needs its region in AWS_REGION"):
        client.address_of("obs")


def test_an_obs_url_opens_and_is_named_as_given(s3, local):
    assert plain(mindrecord.open(Path("obs://bucket/set"))) == plain(mindrecord.open(local))
    with pytest.raises(DataError, match="obs://bucket/other: No such object"):
        mindrecord.open("obs://bucket/other")


@pytest.mark.parametrize("method", ["concat", "fit"])
def test_tokens_in_a_store_are_packed_as_local_ones(s3, tmp_path, monkeypatch, method):
    rows = [{"ids": np.arange(n % 9)} for n in range(30)]
    path = write(
        tmp_path / "set" / "train.mindrecord", rows, {"ids": {"type": "int64", "shape": [-1]}}
    )
    reshard(path, shards=3)
    s3.put_folder(path.parent, "bucket/set")
    limit_cache(monkeypatch, path.parent, 2)
    remote, local = (MindDataset(at, shuffle=False).pack(16, method) for at in (URL, path.parent))
    assert plain(remote) == plain(local)

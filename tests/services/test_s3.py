import gc
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from pyarrow.fs import FileSelector

import mindrecord
import mindrecord.dataset as ds
from mindrecord import DataError
from mindrecord.storage.remote import store
from mindrecord.storage.remote.uploading import upload_datasets
from tests.helpers import FIXTURES, make_rows, plain, snapshot, write, write_shards
from tests.services.conftest import KEY, SECRET

pytestmark = pytest.mark.services

SHARDS, ROWS = 8, 400


def key(url):
    return url.removeprefix("s3://")


def put_tree(server, folder, url):
    for path in filter(Path.is_file, folder.rglob("*")):
        with server.files.open_output_stream(f"{key(url)}/{path.relative_to(folder)}") as stream:
            stream.write(path.read_bytes())


def stored(server, url):
    listed = server.files.get_file_info(FileSelector(key(url)))
    return {info.base_name: server.files.open_input_file(info.path).read() for info in listed}


def epoch(location, **options):
    ds.config.set_seed(3)
    data = ds.MindDataset(location, shuffle=True, **options)
    return data.create_dict_iterator(num_epochs=1, output_numpy=True)


def by_label(rows):
    return plain(sorted(rows, key=lambda row: row["label"]))


@pytest.fixture
def local(url, tmp_path):
    """A dataset, which is also at ``url``."""
    folder = tmp_path / "local"
    write_shards(folder / "train.mindrecord", make_rows(ROWS, size=5000), SHARDS)
    upload_datasets(folder, store.parse_url(url), ["train.mindrecord"], overwrite=False)
    return folder


@pytest.fixture
def fetched(monkeypatch):
    """The size of each piece that the store has sent."""
    sizes, read = [], store.read

    def counting(*arguments):
        data, version = read(*arguments)
        sizes.append(len(data))
        return data, version

    monkeypatch.setattr(store, "read", counting)
    return sizes


def test_convert_count_and_a_shuffled_epoch(server, url, run, tmp_path, fetched):
    raw, out = f"{url}/raw é+1", f"{url}/out"
    put_tree(server, FIXTURES / "shapes", raw)
    run("convert", FIXTURES / "shapes", tmp_path / "out", "--shards", 3)
    run("convert", raw, out, "--shards", 3)
    assert stored(server, out) == snapshot(tmp_path / "out")

    fetched.clear()
    assert int(run("count", out).stdout) == len(list(FIXTURES.glob("shapes/*/*/*")))
    assert fetched == [2**14] * len(list(tmp_path.glob("out/*.db")))
    assert run("inspect", out).stdout == run("inspect", tmp_path / "out").stdout

    rows = list(epoch(f"{out}/train.mindrecord0"))
    assert plain(rows) == plain(list(epoch(tmp_path / "out" / "train.mindrecord0")))
    names = [str(row["file_name"]) for row in rows]
    assert names != sorted(names) and len(set(names)) == len(
        list(FIXTURES.glob("shapes/train/*/*"))
    )

    assert "already exists" in run("convert", raw, out, status=1).output
    run("convert", raw, out, "--overwrite")
    assert sorted(store.list_objects(store.parse_url(out))) == sorted(
        f"{split.name}.mindrecord{suffix}"
        for split in FIXTURES.glob("shapes/*/")
        for suffix in ("", ".db")
    )


def test_a_second_epoch_fetches_no_data(url, local, fetched):
    first = list(epoch(url))
    assert by_label(first) == by_label(epoch(local))
    assert sum(fetched) > ROWS * 5000
    fetched.clear()
    assert plain(list(epoch(url))) == plain(first)
    assert fetched == [2**14] * SHARDS


def limit_cache(monkeypatch, local, shards):
    limit = shards * max(path.stat().st_size for path in local.iterdir())
    monkeypatch.setenv("MINDRECORD_CACHE_GB", str(limit / 1e9))
    return limit


def test_an_epoch_through_a_small_cache_fetches_each_shard_about_once(
    url, local, fetched, monkeypatch, tmp_path
):
    # Real shards dwarf the read-ahead, so it shrinks with these.
    monkeypatch.setattr("mindrecord.pipeline.executor.sizing._MOST_ROWS", 1)
    limit = limit_cache(monkeypatch, local, 4)
    rows = list(epoch(url))
    assert by_label(rows) == by_label(epoch(local))
    assert [int(row["label"]) for row in rows] != list(range(ROWS))
    gc.collect()  # An evicted shard stays for as long as the dataset holds it.
    assert sum(path.stat().st_size for path in tmp_path.glob("cache/*/*")) <= limit
    assert sum(fetched) < 1.5 * sum(path.stat().st_size for path in local.glob("*.mindrecord?"))


def test_a_restart_in_mid_epoch_loses_no_row(server, url, local, monkeypatch, caplog):
    # Enough shards that read-ahead cannot have them all when the server goes.
    write_shards(local / "train.mindrecord", make_rows(20_000), 40, overwrite=True)
    upload_datasets(local, store.parse_url(url), ["train.mindrecord"], overwrite=True)
    limit_cache(monkeypatch, local, 4)
    rows = epoch(url)
    seen = [next(rows) for _ in range(100)]
    server.kill()
    restart = threading.Timer(3, server.start)
    restart.start()
    try:
        seen += rows
    finally:
        restart.join()
        server.wait_until_ready()
    assert "Retrying" in caplog.text
    assert by_label(seen) == by_label(epoch(local))


def read_all(data, results):
    results.put(data.take(range(len(data)))["label"].tolist())


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_child_processes_share_the_cache(url, local, tmp_path, method):
    context, data = multiprocessing.get_context(method), mindrecord.open(url)
    results = context.Queue()
    ranks = [context.Process(target=read_all, args=(data, results)) for _ in range(2)]
    for rank in ranks:
        rank.start()
    try:
        assert [results.get(timeout=60) for _ in ranks] == [list(range(ROWS))] * 2
    finally:
        for rank in ranks:
            rank.kill()
            rank.join()
    assert len(list(tmp_path.glob("cache/*/*.shard"))) == SHARDS


def test_a_replaced_dataset_is_not_mixed_with_the_cached_one(url, local):
    old = mindrecord.open(url)
    assert old[0]["label"] == 0
    rows = make_rows(ROWS, start=1000, size=5000)
    write_shards(local / "train.mindrecord", rows, SHARDS, overwrite=True)
    upload_datasets(local, store.parse_url(url), ["train.mindrecord"], overwrite=True)
    assert [row["label"] for row in mindrecord.open(url)] == list(range(1000, 1000 + ROWS))
    with pytest.raises(DataError, match="has changed since it was opened"):
        old[-1]


def test_a_shard_of_many_pieces(url, tmp_path):
    rows = make_rows(30, size=2**20)
    write(tmp_path / "big" / "a.mindrecord", rows)
    upload_datasets(tmp_path / "big", store.parse_url(url), ["a.mindrecord"], overwrite=False)
    assert plain(list(mindrecord.open(url))) == plain(rows)


KILLED_UPLOAD = """
import os, sys, mindrecord
from mindrecord.storage.remote import store

def step(source, url, step=getattr(store, sys.argv[3])):
    step(source, url)
    if "train.mindrecord1" in url.name:
        os.kill(os.getpid(), 9)

setattr(store, sys.argv[3], step)
mindrecord.convert(*sys.argv[1:3], shards=3, overwrite=True)
"""


def kill_upload(url, step):
    killed = subprocess.run([sys.executable, "-c", KILLED_UPLOAD, FIXTURES / "shapes", url, step])
    assert killed.returncode == -signal.SIGKILL


def test_a_killed_first_upload_does_not_open_and_resumes(server, url, run, tmp_path):
    kill_upload(url, "upload")
    for location in url, f"{url}/train.mindrecord1":
        assert "was interrupted" in run("count", location, status=1).output
    mindrecord.convert(FIXTURES / "shapes", tmp_path / "out", shards=3)
    mindrecord.convert(FIXTURES / "shapes", url, shards=3, resume=True)
    assert stored(server, url) == snapshot(tmp_path / "out")


@pytest.mark.parametrize(("step", "left"), [("upload", "old"), ("copy", "new")])
def test_a_killed_overwrite_leaves_one_whole_version(server, url, run, tmp_path, step, left):
    for dest in url, tmp_path / "old":
        mindrecord.convert(FIXTURES / "shapes", dest, shards=4, shuffle=1)
    mindrecord.convert(FIXTURES / "shapes", tmp_path / "new", shards=3)
    kill_upload(url, step)
    for split in "train", "val":
        assert plain(mindrecord.open(url, split)) == plain(mindrecord.open(tmp_path / left, split))
    run("verify", url)
    run("convert", FIXTURES / "shapes", url, "--shards", 3, "--overwrite", "--resume")
    assert stored(server, url) == snapshot(tmp_path / "new")


RENEWING_WORKER = """
import multiprocessing, sys, mindrecord

data = mindrecord.open(sys.argv[1])
worker = multiprocessing.get_context("fork").Process(
    target=lambda: print(data.take(range(len(data)))["label"].sum(), flush=True), daemon=True
)
worker.start()
worker.join()
sys.exit(worker.exitcode)
"""
# Its keys are always about to expire. It notes the command line of the process that asked.
KEY_SERVICE = f"""#!/bin/sh
echo "$(tr -d '\\0\\n' < /proc/$PPID/cmdline)" >> "$(dirname "$0")/askers"
echo '{{"Version": 1, "AccessKeyId": "{KEY}", "SecretAccessKey": "{SECRET}",'
echo "\\"Expiration\\": \\"$(date -u -d '+2 seconds' +%FT%TZ)\\"}}"
"""


def test_a_forked_worker_renews_its_keys_in_a_process_that_no_fork_has_touched(
    url, local, tmp_path
):
    (service := tmp_path / "keys").write_text(KEY_SERVICE)
    service.chmod(0o700)
    (tmp_path / "config").write_text(f"[default]\ncredential_process = exec {service}\n")
    environment = os.environ | {"AWS_CONFIG_FILE": str(tmp_path / "config")}
    del environment["AWS_ACCESS_KEY_ID"], environment["AWS_SECRET_ACCESS_KEY"]
    command = [sys.executable, "-c", RENEWING_WORKER, url]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert result.stdout == f"{sum(range(ROWS))}\n", result.stderr
    assert "serve()" in (tmp_path / "askers").read_text().splitlines()[-1]


def test_wrong_keys_fail_at_once(url, local):
    environment = os.environ | {"AWS_SECRET_ACCESS_KEY": "wrong"}
    command = [sys.executable, "-m", "mindrecord", "count", url]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)
    assert result.returncode == 1
    assert f"{url}: " in result.stderr and "ACCESS_DENIED" in result.stderr
    assert "Retrying" not in result.stderr

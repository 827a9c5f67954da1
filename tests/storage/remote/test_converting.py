import re
import shutil

import pytest

import mindrecord
from mindrecord import DataError
from mindrecord.converters.tasks import Job
from mindrecord.storage.remote import store
from mindrecord.storage.remote.staging import local_source
from tests.helpers import FIXTURES, snapshot

URL = "s3://bucket/out"


def stored(s3, prefix="bucket/out/"):
    found = s3.objects.items()
    return {key.removeprefix(prefix): data for key, data in found if key.startswith(prefix)}


def staged_files(tmp_path):
    return [path for path in (tmp_path / "cache" / "staging").rglob("*") if path.is_file()]


@pytest.fixture
def raw(s3, tmp_path):
    """An image folder, which is also at s3://bucket/raw."""
    shutil.copytree(FIXTURES / "shapes", tmp_path / "raw")
    s3.put_folder(tmp_path / "raw", "bucket/raw")
    return tmp_path / "raw"


def test_a_conversion_between_urls_gives_the_bytes_of_a_local_one(s3, raw, run, tmp_path):
    run("convert", raw, tmp_path / "out", "--shards", 3)
    run("convert", "s3://bucket/raw", URL, "--shards", 3)
    assert stored(s3) == snapshot(tmp_path / "out")
    assert run("count", "s3://bucket/raw").stdout == run("count", URL).stdout != "0\n"
    assert not staged_files(tmp_path)


def test_a_dry_run_checks_the_store_and_leaves_it_alone(s3, raw):
    counts = mindrecord.convert(raw, URL, dry_run=True)
    assert not stored(s3)
    assert mindrecord.convert(raw, URL) == counts
    with pytest.raises(DataError, match="already exists"):
        mindrecord.convert(raw, URL, dry_run=True)


def test_a_bad_item_is_named_by_url_and_its_report_goes_with_the_dataset(s3, raw, tmp_path):
    key = min(key for key in s3.objects if key.endswith((".png", ".jpg")))
    s3.objects[key] = b""
    with pytest.raises(DataError, match=f"s3://{key}"):
        mindrecord.convert("s3://bucket/raw", URL)
    assert not stored(s3) and not staged_files(tmp_path)
    with pytest.warns(mindrecord.MindRecordWarning):
        mindrecord.convert("s3://bucket/raw", URL, on_error="skip")
    (report,) = (text for name, text in stored(s3).items() if name.endswith(".txt"))
    assert key.rpartition("/")[2].encode() in report
    mindrecord.convert(raw, URL, overwrite=True)
    assert not [name for name in stored(s3) if name.endswith(".txt")]


def test_a_conversion_between_urls_resumes(s3, raw, tmp_path, monkeypatch):
    mindrecord.convert(raw, tmp_path / "out", shards=3)
    run_task, done = Job.run, []

    def run(job, task, *rest):
        done.append((task.dataset, task.number))
        if len(done) == 3:
            raise KeyboardInterrupt
        return run_task(job, task, *rest)

    monkeypatch.setattr(Job, "run", run)
    with pytest.raises(KeyboardInterrupt):
        mindrecord.convert("s3://bucket/raw", URL, shards=3)
    mindrecord.convert("s3://bucket/raw", URL, shards=3, resume=True)
    assert len(done) == len(set(done)) + 1
    assert stored(s3) == snapshot(tmp_path / "out")


def test_one_object_is_a_source(s3):
    s3.objects = {"bucket/a.csv": b"one", "bucket/a.csv.bak": b"two"}
    with local_source("s3://bucket/a.csv") as path:
        assert snapshot(path.parent) == {path.name: b"one"} == {"a.csv": b"one"}


@pytest.mark.parametrize("key", ["../../escaped", "a//b"])
def test_a_key_cannot_lead_out_of_the_copy(s3, key):
    s3.objects[f"bucket/raw/{key}"] = b"x"
    with pytest.raises(DataError, match="no local file can have"), local_source("s3://bucket/raw"):
        pass


def deny(kind, key):
    raise OSError("AWS Error ACCESS_DENIED")


@pytest.mark.parametrize("denied", ["put", "delete"])
def test_a_destination_that_cannot_be_written_stops_before_any_work(s3, raw, denied):
    s3.before = lambda kind, key: kind == denied and deny(kind, key)
    with pytest.raises(DataError, match=f"Cannot write and delete objects in {URL}.*ACCESS_DENIED"):
        mindrecord.convert("s3://bucket/raw", URL)
    assert s3.bytes_sent == 0


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_failed_upload_resumes_with_what_is_missing(s3, raw, tmp_path, monkeypatch, overwrite):
    monkeypatch.setattr(store, "CONNECTIONS", 1)
    mindrecord.convert(raw, tmp_path / "out", shards=3)
    if overwrite:
        mindrecord.convert(raw, URL, shards=4)
    s3.before = lambda kind, key: kind == "put" and "train.mindrecord2" in key and deny(kind, key)
    with pytest.raises(DataError, match="again with resume=True to upload the rest"):
        mindrecord.convert(raw, URL, shards=3, overwrite=overwrite)

    sent = set()
    s3.before = lambda kind, key: kind == "put" and sent.add(key.rpartition("/")[2])
    monkeypatch.setattr(Job, "run", lambda *_: pytest.fail("It converts again."))
    mindrecord.convert(raw, URL, shards=3, overwrite=overwrite, resume=True)
    assert stored(s3) == snapshot(tmp_path / "out")
    early = [
        name
        for name in sent
        if re.search(r"(test.mindrecord\d|train.mindrecord[01])(\.new)?$", name)
    ]
    assert early == [] and any("train.mindrecord2" in name for name in sent)
    assert not staged_files(tmp_path)


@pytest.mark.parametrize("dry_run", [False, True])
def test_a_shard_too_large_to_upload_is_refused_at_the_start(s3, raw, monkeypatch, dry_run):
    size = sum(path.stat().st_size for path in raw.glob("train/*/*"))
    monkeypatch.setattr(store, "MAX_OBJECT_BYTES", size // 2)
    monkeypatch.setattr(Job, "run", lambda *_: pytest.fail("It converts."))
    with pytest.raises(DataError, match=f"at most {size // 2:,}. Give more `shards`"):
        mindrecord.convert(raw, URL, shards=1, dry_run=dry_run)
    assert mindrecord.convert(raw, URL, shards=6, dry_run=True)

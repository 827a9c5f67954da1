import contextlib
import shutil
from itertools import count

import pytest

import mindrecord
from mindrecord import DataError
from mindrecord.converters.tasks import Job
from mindrecord.storage.remote import store
from mindrecord.storage.remote.staging import local_dest, local_source
from tests.helpers import FIXTURES, make_rows, snapshot, write, write_shards

URL = "s3://bucket/out"
NAMES = ["test.mindrecord", "train.mindrecord"]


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


def upload(folder, overwrite=True):
    with local_dest(URL, NAMES, overwrite) as staged:
        shutil.copytree(folder, staged, dirs_exist_ok=True)


@pytest.fixture
def versions(tmp_path):
    """Two folders of the same datasets, whose labels start at 0 and at 100."""
    for start, shards in (0, 3), (100, 2):
        write_shards(tmp_path / str(start) / "train.mindrecord", make_rows(6, start), shards)
        write(tmp_path / str(start) / "test.mindrecord", make_rows(2, start))
    return tmp_path / "0", tmp_path / "100"


def test_an_overwrite_must_be_asked_for_and_spares_the_neighbours(s3, versions, tmp_path):
    old, new = versions
    write(tmp_path / "others" / "train.mindrecord7", make_rows(1))
    (tmp_path / "others" / "notes.txt").write_text("mine")
    s3.put_folder(tmp_path / "others", "bucket/out")
    upload(old, overwrite=False)
    with pytest.raises(DataError, match=f"{URL}/test.mindrecord already exists"):
        upload(new, overwrite=False)
    upload(new)
    assert stored(s3) == snapshot(new) | snapshot(tmp_path / "others")


def test_two_uploads_from_one_machine_exclude_each_other(s3, versions):
    with local_dest(URL, NAMES, True), pytest.raises(DataError, match=f"at work on {URL}"):
        upload(versions[0])


@pytest.mark.parametrize("replacing", [False, True])
def test_an_upload_stopped_at_any_request_never_opens_as_part_or_mix(
    s3, versions, monkeypatch, replacing
):
    monkeypatch.setattr(store, "CONNECTIONS", 1)
    old, new = versions

    def first_labels(*locations):
        found = set()
        for location, split in locations:
            with contextlib.suppress(DataError):
                labels = [row["label"] for row in mindrecord.open(location, split)]
                assert labels in (list(range(labels[0], labels[0] + rows)) for rows in (2, 6))
                found.add(labels[0])
        return found

    for stop in count():
        s3.objects, requests = {}, count()
        if replacing:
            s3.put_folder(old, "bucket/out")

        def die(kind, key, stop=stop, requests=requests):
            if kind in ("put", "delete") and next(requests) >= stop:
                raise OSError("AWS Error ACCESS_DENIED")

        s3.before = die
        with contextlib.suppress(DataError):
            upload(new)
            break
        s3.before = lambda *_: None
        folder = first_labels((URL, "train"), (URL, "test"))
        assert folder == ({0} if replacing and not stop else set())
        assert len(first_labels(*((f"{URL}/{name}", None) for name in NAMES))) <= 1
        upload(new, overwrite=replacing or stop > 4)
        assert stored(s3) == snapshot(new)
    assert stop > 2 * len(snapshot(new))

import contextlib
import json
import shutil
from itertools import count

import pytest

import mindrecord
from mindrecord import DataError
from mindrecord.storage.remote import store
from mindrecord.storage.remote.staging import local_dest
from tests.helpers import make_rows, snapshot, write, write_shards
from tests.storage.remote.test_converting import URL, stored

NAMES = ["test.mindrecord", "train.mindrecord"]
DOWN = "AWS Error NETWORK_CONNECTION during UploadPart operation"


def upload(folder, overwrite=True, resume=False):
    with local_dest(URL, NAMES, overwrite, resume) as staged:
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


def first_labels(*locations):
    """Of those that open, each of which must be whole. None stands for one that does not."""
    found = set()
    for location, split in locations:
        try:
            labels = [row["label"] for row in mindrecord.open(location, split)]
        except DataError:
            found.add(None)
        else:
            assert labels in (list(range(labels[0], labels[0] + rows)) for rows in (2, 6))
            found.add(labels[0])
    return found


def stopped_uploads(s3, new, old=None):
    """Stops an upload at its first change, then at its second, and so on. Yields after each."""
    for stop in count():
        s3.objects, requests = {}, count()
        if old:
            s3.put_folder(old, "bucket/out")

        def die(kind, key, stop=stop, requests=requests):
            if kind in ("put", "copy", "delete") and next(requests) >= stop:
                raise OSError("AWS Error ACCESS_DENIED")

        s3.before = die
        with contextlib.suppress(DataError):
            upload(new)
            assert stop > 2 * len(snapshot(new))
            return
        s3.before = lambda *_: None
        yield stop


def test_a_first_upload_stopped_at_any_request_never_opens_in_part(s3, versions, monkeypatch):
    monkeypatch.setattr(store, "CONNECTIONS", 1)
    for stop in stopped_uploads(s3, new := versions[1]):
        assert first_labels((URL, "train"), (URL, "test")) == {None}
        assert first_labels(*((f"{URL}/{name}", None) for name in NAMES)) <= {None, 100}
        upload(new, overwrite=stop > 4, resume=stop % 2)
        assert stored(s3) == snapshot(new)


def test_an_overwrite_stopped_at_any_request_leaves_one_whole_version(
    s3, versions, run, monkeypatch
):
    monkeypatch.setattr(store, "CONNECTIONS", 1)
    (old, new), seen = versions, []
    for stop in stopped_uploads(s3, new, old):
        by_name = ((f"{URL}/{name}", None) for name in NAMES)
        seen += first_labels((URL, "train"), (URL, "test"), *by_name)
        run("verify", URL)
        upload(again := (new, new, old)[stop % 3], resume=stop % 3)
        assert stored(s3) == snapshot(again)
    assert set(seen) == {0, 100} and seen == sorted(seen) and len(seen) == stop + 1


def test_an_object_too_large_for_the_store_to_copy_passes_through(s3, versions, monkeypatch):
    monkeypatch.setattr(store, "_MAX_COPY_BYTES", 10)
    s3.put_folder(versions[0], "bucket/out")
    s3.before = lambda kind, _: kind == "copy" and pytest.fail("The store would refuse.")
    upload(versions[1])
    assert stored(s3) == snapshot(versions[1])


def test_an_overwrite_without_resume_mends_a_damaged_object(s3, versions):
    s3.put_folder(versions[0], "bucket/out")
    key = "bucket/out/test.mindrecord"
    s3.objects[key] = s3.objects[key].replace(b"row 1", b"row 7")
    assert stored(s3) != snapshot(versions[0])
    upload(versions[0])
    assert stored(s3) == snapshot(versions[0])


def test_an_upload_that_the_first_release_left_is_refused_and_then_replaced(s3, versions):
    s3.put_folder(versions[0], "bucket/out")
    del s3.objects["bucket/out/train.mindrecord1"]
    s3.objects |= {f"bucket/out/.{name}.uploading": b'{"version":1}' for name in NAMES}
    with pytest.raises(DataError, match="was interrupted"):
        mindrecord.open(URL, "test")
    upload(versions[1], overwrite=False)
    assert stored(s3) == snapshot(versions[1])


def test_a_marker_of_version_2_as_it_was_first_written(s3, versions):
    old, new = map(snapshot, versions)
    text = b"""{"version":2,"datasets":["test.mindrecord"],"remove":[],
        "install":["test.mindrecord","test.mindrecord.db"]}"""
    hidden = {f".{name}.new": new[name] for name in ("test.mindrecord", "test.mindrecord.db")}
    objects = {**old, **hidden, ".test.mindrecord.uploading": text}
    s3.objects = {f"bucket/out/{name}": data for name, data in objects.items()}
    assert (first_labels((URL, "test")), first_labels((URL, "train"))) == ({100}, {0})


@pytest.mark.parametrize("file", ["../kept", "notes.txt"])
def test_a_marker_cannot_have_other_objects_deleted(s3, versions, file):
    others = {"bucket/kept": b"mine", "bucket/out/notes.txt": b"mine"}
    text = json.dumps({"version": 2, "datasets": NAMES, "install": [], "remove": [file]})
    s3.objects = {"bucket/out/.test.mindrecord.uploading": text.encode(), **others}
    upload(versions[0])
    assert s3.objects.items() >= others.items()


def flaky_upload(s3, tmp_path, pieces_before_each_fault):
    """Each piece takes a minute."""
    (path := tmp_path / "file").write_bytes(bytes(range(256)) * 2**8 * 10)
    limits, left = iter(pieces_before_each_fault), []

    def before(kind, key):
        if kind == "put" and key not in s3.objects:
            left[:] = [next(limits, 99)]
        elif kind == "part":
            s3.clock.sleep(60)
            if not left[0]:
                raise OSError(DOWN)
            left[0] -= 1

    s3.before = before
    store.upload(path, store.parse_url(f"{URL}/file"))
    assert stored(s3) == {"file": path.read_bytes()}


@pytest.mark.parametrize("pieces", [range(1, 10), [8, 7]])
def test_retries_go_on_while_bytes_get_through(s3, tmp_path, pieces):
    flaky_upload(s3, tmp_path, pieces)


def test_retries_end_if_an_upload_always_fails_at_one_place(s3, tmp_path):
    with pytest.raises(DataError, match="Gave up after 120 s"):
        flaky_upload(s3, tmp_path, [5] * 1000)


def test_an_overwrite_whose_hidden_files_are_gone_deletes_nothing(s3, versions):
    s3.put_folder(versions[0], "bucket/out")
    files = sorted(snapshot(versions[0]))
    text = json.dumps({"version": 2, "datasets": NAMES, "install": files, "remove": []})
    s3.objects[key := "bucket/out/.test.mindrecord.uploading"] = text.encode()
    with pytest.raises(DataError) as refusal:
        upload(versions[1])
    del s3.objects[key]
    assert stored(s3) == snapshot(versions[0])
    assert f"{URL}/.test.mindrecord.db.new is missing" in str(refusal.value)
    assert "delete .test.mindrecord.uploading" in str(refusal.value)
    upload(versions[1])
    assert stored(s3) == snapshot(versions[1])

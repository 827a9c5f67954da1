"""The commands that read a dataset give the same for a URL as for its local twin."""

import json

import pytest

import mindrecord
from mindrecord.storage.opening import open_splits
from tests.helpers import FIXTURES, snapshot

URL = "s3://bucket/set"


@pytest.fixture
def local(s3, tmp_path, monkeypatch):
    """A dataset, which is also at URL. The cache holds one of its shards."""
    mindrecord.convert(FIXTURES / "shapes", folder := tmp_path / "set", shards=3)
    s3.put_folder(folder, "bucket/set")
    largest = max(path.stat().st_size for path in folder.glob("*.mindrecord?"))
    monkeypatch.setenv("MINDRECORD_CACHE_GB", str(largest / 1e9))
    return folder


@pytest.mark.parametrize(
    "command",
    [
        ["head"],
        ["head", "--where", "label=1", "--json"],
        ["stats"],
        ["stats", "--split", "train", "--json"],
        ["verify"],
        ["verify", "--split", "train", "--json"],
    ],
    ids=" ".join,
)
def test_output(local, run, command):
    name, *options = command
    assert run(name, URL, *options).output == run(name, local, *options).output != ""


def test_view(local, run, tmp_path):
    for location, page in (URL, "remote.html"), (local, "local.html"):
        run("view", location, "--no-open", "-o", tmp_path / page)
    assert (tmp_path / "remote.html").read_text() == (tmp_path / "local.html").read_text()


@pytest.mark.parametrize("format", ["parquet", "tfrecord", "jsonl", "webdataset", "imagefolder"])
def test_export(local, run, tmp_path, format):
    def exported(location, folder):
        run("export", location, folder, "--format", format)
        files = filter(lambda path: path.is_file(), folder.rglob("*"))
        return {path.relative_to(folder): path.read_bytes() for path in files}

    assert exported(URL, tmp_path / "remote") == exported(local, tmp_path / "local") != {}


@pytest.mark.parametrize(
    "spoil",
    [
        lambda path: path.unlink(),
        lambda path: path.write_bytes(b"junk"),
        lambda path: path.write_bytes(path.read_bytes()[:-200]),
        lambda path: path.write_bytes(path.read_bytes().replace(b"JFIF", b"FIFJ", 1)),
        lambda path: path.with_name(f"{path.name}.db").unlink(),
    ],
)
def test_verify_finds_damage_in_the_store_whatever_is_cached(s3, local, run, spoil):
    mindrecord.open(URL, "train")[len(mindrecord.open(URL, "train")) // 2]
    before = snapshot(local)
    spoil(local / "train.mindrecord1")
    assert snapshot(local) != before
    s3.objects = {}
    s3.put_folder(local, "bucket/set")
    there, here = (run("verify", place, "--json", status=1).stdout for place in (URL, local))
    assert json.loads(there) == json.loads(here.replace(str(local), URL))


@pytest.mark.parametrize(
    "command",
    [
        "filter {} {} --where label=star",
        "split {} {} --split train --into a=0.5,b=0.5 --stratify label",
        "audit {} --clean {}",
    ],
)
def test_deriving_from_a_store_and_into_one(local, run, tmp_path, command, monkeypatch):
    def rows(location):
        return {name: list(mindrecord.open(location, name)) for name in open_splits(location)}

    run(*command.format(local, tmp_path / "wanted").split())
    run(*command.format(URL, "s3://bucket/derived").split())
    monkeypatch.delenv("MINDRECORD_CACHE_GB")  # The new shards are larger.
    assert rows("s3://bucket/derived") == rows(tmp_path / "wanted")
    assert "is the source" in run(*command.format(URL, URL + "/").split(), status=2).stderr

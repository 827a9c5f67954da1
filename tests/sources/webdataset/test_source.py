import gzip
import json
import os
import tarfile

import pytest

import mindrecord
from mindrecord.errors import DataError, MindRecordWarning
from mindrecord.sources.webdataset.source import open_webdataset
from tests.helpers import least_peak, snapshot
from tests.sources.accounting import check_account
from tests.sources.contract import check_source
from tests.sources.webdataset.shards import labelled, pack, special, table, unpack


@pytest.fixture
def convert(tmp_path):
    """Convert one tar file of these members, and return its columns."""

    def columns(members, **options):
        tar, out = pack(tmp_path / "a.tar", members), tmp_path / "out"
        mindrecord.convert(tar, out, format="webdataset", overwrite=True, **options)
        return table(out)

    return columns


@pytest.fixture
def raw(tmp_path):
    for number in range(3):
        members = labelled(range(4 * number, 4 * number + 4), size=1000)
        pack(tmp_path / "raw" / f"train-{number}.{'tgz' if number == 2 else 'tar'}", members)
    return tmp_path / "raw"


def test_the_gzipped_sample(corpus, tmp_path):
    folder = corpus / "sources/webdataset"
    rows, files = check_source(open_webdataset(folder)["data"]), dict(unpack(folder / "sample.tgz"))
    assert len(rows) == 90 and rows[0]["key"] == "10"
    for row in rows:
        assert row["png"] == files[f"{row['key']}.png"]
        assert row["cls"] == int(files[f"{row['key']}.cls"])
    assert mindrecord.convert(folder, tmp_path) == {"data": 90}


def test_img2dataset(corpus, tmp_path):
    folder = corpus / "sources/webdataset-img2dataset"
    [notes] = mindrecord.convert(folder, tmp_path / "out").account.left_out
    assert notes.files == 4 and notes.reason.is_harmless
    columns = table(tmp_path / "out")
    assert list(columns) == ["key", "jpg", "json", "txt"] and "2024" in columns["txt"]
    assert columns["key"] == [json.loads(text)["key"] for text in columns["json"]]


def test_the_account(tmp_path):
    for name in "train/0.tar", "val/0.tar":
        pack(tmp_path / "raw" / name, labelled([len(name)]))
    check_account(tmp_path / "raw", tmp_path)


def test_suffixes_give_the_names_and_the_types(convert):
    zipped, pickled = gzip.compress(b"hello"), b"cno_such_module\nname\n."
    members = {
        "SEG.PNG": b"mask",
        "seg_png": b"other",
        "cls": b"\xef\xbb\xbf-7\r\n",
        "fine.index": b"%d" % 2**40,
        "json": b'{"a":  1}\n',
        "key": b"k",
        "pkl": pickled,
        "txt": "é\r\n".encode(),
        "txt.gz": zipped,
    }
    assert convert({f"./v1.0/007.{suffix}": data for suffix, data in members.items()}) == {
        "key": ["./v1.0/007"],
        "cls": [-7],
        "fine_index": [2**40],
        "json": ['{"a":  1}\n'],
        "key_2": [b"k"],
        "pkl": [pickled],
        "seg_png_2": [b"mask"],
        "seg_png": [b"other"],
        "txt": ["é\r\n"],
        "txt_gz": [zipped],
    }


def test_absent_members_are_missing_and_splits_share_a_schema(tmp_path):
    pack(tmp_path / "raw/train-0.tar", labelled(range(6)) | {"9.txt": b"", "9.bin": b""})
    pack(tmp_path / "raw/train-1.tar", {})
    pack(tmp_path / "raw/test-0.tar", {"a.bin": b"a"})
    train, test = (check_source(open_webdataset(tmp_path / "raw")[s]) for s in ("train", "test"))
    assert list(train[0]) == list(test[0])
    assert list(test[0]) == ["key", "bin", "cls", "cls_missing", "txt", "txt_missing"]
    mindrecord.convert(tmp_path / "raw", tmp_path / "out")
    columns = table(tmp_path / "out", "train")
    assert (columns["cls"], columns["txt"]) == ([*range(6), None], [None] * 6 + [""])
    assert mindrecord.convert(tmp_path / "raw", tmp_path / "one", split="test") == {"test": 1}


def test_litter_and_folders_are_ignored_at_any_depth(convert):
    names = "._a.bin", "x/._a.bin", "x/a.bin", "x/.DS_Store", "__MACOSX/x/a.bin", "x/a.txt"
    members = [special("x.y", tarfile.DIRTYPE), *((name, b"1") for name in names)]
    assert convert(members) == {"key": ["x/a"], "bin": [b"1"], "txt": ["1"]}


@pytest.mark.parametrize(
    ("member", "why"),
    [
        (special("1.txt", tarfile.SYMTYPE), "links or devices: 1.txt in a.tar"),
        (special("1.txt", tarfile.LNKTYPE), "links or devices: 1.txt in a.tar"),
        (("v1.0/LICENSE", b""), "no suffix: v1.0/LICENSE in a.tar"),
        (("__meta__", b""), "no sample: __meta__ in a.tar"),
        (("__meta__/a.txt", b""), "no sample: __meta__/a.txt in a.tar"),
    ],
)
def test_skipped_members_are_reported(convert, member, why):
    with pytest.warns(MindRecordWarning, match=why):
        assert convert([("0.bin", b""), member, ("0.cls", b"1")])["cls"] == [1]


def test_a_key_that_comes_again_is_another_sample(convert, tmp_path):
    assert convert([*labelled([1, 2]).items()] * 2)["cls"] == [1, 2, 1, 2]
    for name in "0.tar", "1.tar":
        pack(tmp_path / "raw" / name, labelled([1]))
    assert mindrecord.convert(tmp_path / "raw", tmp_path / "two") == {"data": 2}


def test_half_samples_are_warned_of(convert, tmp_path):
    with pytest.warns(
        MindRecordWarning, match=r"a\.tar.*'b' are not neighbours.*: 2\..*order of their"
    ):
        assert len(convert(dict.fromkeys(["a.bin", "b.txt", "c.bin", "b.bin", "a.txt"], b""))) == 3
    pack(tmp_path / "raw/0.tar", labelled([1]) | {"a.bin": b""})
    pack(tmp_path / "raw/1.tar", {"a.cls": b"1"} | labelled([2]))
    with pytest.warns(MindRecordWarning, match=r"1\.tar.*'a' are not neighbours"):
        open_webdataset(tmp_path / "raw")


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ([("x.cls", b"cat")], "b'cat', which is not a 64-bit integer.*make 'cls' string"),
        ([("x.cls", b"")], "not a 64-bit integer"),
        ([("x.cls", b"1_0")], "not a 64-bit integer"),
        ([("x.cls", b"%d" % 2**63)], "not a 64-bit integer"),
        ([("x.txt", b"\xe9")], "not UTF-8 text.*make 'txt' bytes"),
        ([("x.cls", b"1"), ("x.CLS", b"2")], "two members with the suffix 'cls'"),
        ([("x.bin", bytes(2000))], "larger than the limit of 1,000 bytes"),
    ],
)
def test_bad_samples_are_named_or_skipped(convert, tmp_path, monkeypatch, members, cause):
    monkeypatch.setattr("mindrecord.sources.webdataset.samples.MAX_SAMPLE_BYTES", 1000)
    members = [*labelled([1]).items(), *members, *labelled([2]).items()]
    with pytest.raises(DataError, match=rf"a\.tar, sample 'x': .*{cause}.*on_error"):
        convert(members)
    with pytest.warns(MindRecordWarning, match="Bad items left out: 1"):
        assert convert(members, on_error="skip")["cls"] == [1, 2]


def test_a_schema_keeps_what_does_not_parse(convert):
    members = {"a.cls": b"cat", "a.id": b"x", "a.txt": b"\xe9"}
    schema = {"cls": {"type": "string"}, "txt": {"type": "bytes"}}
    assert convert(members, schema=schema) == {"cls": ["cat"], "txt": [b"\xe9"]}


def test_a_download_that_broke_off(raw, tmp_path):
    os.truncate(raw / "train-1.tar", 2 * 2560 + 600)  # In the first member of the third sample.
    (raw / "train-2.tgz").write_bytes(b"<html>" * 100)
    with pytest.raises(DataError, match=r"train-1\.tar cannot be read after.*'005': it is cut"):
        mindrecord.convert(raw, tmp_path / "out")
    with pytest.warns(MindRecordWarning, match="Bad items left out: 2"):
        mindrecord.convert(raw, tmp_path / "out", on_error="skip", shards=2)
    assert table(tmp_path / "out")["cls"] == [*range(6)]


@pytest.mark.parametrize("key", ["cat", "{}"])
def test_suffixes_have_a_limit(convert, key):
    with pytest.raises(DataError, match="more than 1,000 different suffixes"):
        convert({f"{key.format(n)}.{n}.jpg": b"" for n in range(1001)})


def test_a_tar_without_samples_is_refused(convert):
    with pytest.raises(DataError, match="holds no samples"):
        convert({})


@pytest.mark.parametrize("members", [labelled([1]), labelled([1]) | {"2.txt": b""}])
def test_a_file_that_changes_is_noticed(tmp_path, members):
    source = open_webdataset(pack(tmp_path / "a.tar", labelled([1, 2])))["data"]
    pack(tmp_path / "a.tar", members)
    with pytest.raises(DataError, match="has changed"):
        check_source(source)


@pytest.mark.parametrize(
    ("options", "shards"),
    [({}, 1), ({"shards": 3}, 3), ({"shards": 5}, 5), ({"shard_size": 2500}, 6)],
)
def test_shards(raw, tmp_path, options, shards):
    assert mindrecord.convert(raw, tmp_path / "out", **options).outcomes["train"].shards == shards
    assert table(tmp_path / "out")["cls"] == [*range(12)]


def test_shuffle_count_and_schema(raw, tmp_path, run):
    mindrecord.convert(raw, tmp_path / "out", shuffle=1)
    assert table(tmp_path / "out")["cls"] != sorted(table(tmp_path / "out")["cls"]) == [*range(12)]
    assert run("count", raw / "train-{0..1}.tar").stdout == "8\n"
    assert json.loads(run("schema", raw).stdout)["index"] == ["cls", "key"]


def test_finished_tar_files_are_not_converted_again(raw, tmp_path):
    def stop_at_the_last(self, partition, *more):
        if partition.file == 2:
            raise KeyboardInterrupt
        return scan(self, partition, *more)

    kind = type(open_webdataset(raw)["train"])
    scan = kind.scan
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(kind, "scan", stop_at_the_last)
        mindrecord.convert(raw, tmp_path / "out", shards=3)
    resumed = mindrecord.convert(raw, tmp_path / "out", shards=3, resume=True)
    mindrecord.convert(raw, tmp_path / "plain", shards=3)
    assert resumed.outcomes["train"].resumed == 8
    assert snapshot(tmp_path / "out") == snapshot(tmp_path / "plain")


def test_memory_does_not_grow_with_a_tar_file(tmp_path, monkeypatch):
    monkeypatch.setattr("mindrecord.sources.webdataset.source.PARTITION_BYTES", 2**17)
    tar = pack(tmp_path / "a.tar", labelled(range(100), size=50_000))

    def scan():
        source = open_webdataset(tar)["data"]
        assert sum(len(batch["key"]) for batch in source.scan(*source.partitions())) == 100

    assert least_peak(scan) < 1_000_000

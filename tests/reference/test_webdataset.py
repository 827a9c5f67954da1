"""WebDataset agrees with the ``webdataset`` package, and MindSpore reads the result."""

import tarfile
from importlib import import_module

import numpy as np
import pytest

import mindrecord
from tests.helpers import SCHEMA, make_rows, plain, unavailable, write
from tests.reference.test_converted import as_loaded, their_epoch
from tests.sources.webdataset.shards import pack, special, table

pytestmark = pytest.mark.compat
SAMPLES = ["webdataset", "webdataset-img2dataset"]


@pytest.fixture(scope="module")
def wds():
    try:
        return import_module("webdataset")
    except ImportError:
        unavailable("webdataset is not installed; run `make test-compat`")


def their_samples(wds, tars, decode=False):
    data = wds.WebDataset(list(map(str, tars)), shardshuffle=False)
    return [
        {
            suffix: value
            for suffix, value in sample.items()
            if suffix == "__key__" or suffix[0] != "_"
        }
        for sample in (data.decode() if decode else data)
    ]


def check_both_directions(wds, source, tars, tmp_path):
    mindrecord.convert(source, tmp_path / "out", format="webdataset")
    columns, expected = table(tmp_path / "out"), their_samples(wds, tars)
    assert columns.pop("key") == [sample["__key__"] for sample in expected]
    suffixes = sorted({suffix for sample in expected for suffix in sample} - {"__key__"})
    assert list(columns) == [suffix.replace(".", "_") for suffix in suffixes]
    for suffix, values in zip(suffixes, columns.values(), strict=True):
        parse = {"cls": int, "txt": bytes.decode, "json": bytes.decode}.get(suffix, bytes)
        assert values == [parse(s[suffix]) if suffix in s else None for s in expected]
    mindrecord.export(tmp_path / "out", tmp_path / "again.tar")
    assert their_samples(wds, [tmp_path / "again.tar"]) == expected


@pytest.mark.parametrize("sample", SAMPLES)
def test_the_samples(wds, corpus, tmp_path, sample):
    folder = corpus / "sources" / sample
    check_both_directions(wds, folder, sorted(folder.glob("*.t*")), tmp_path)


def test_what_their_writer_writes(wds, tmp_path):
    (raw := tmp_path / "raw").mkdir()
    with wds.ShardWriter(str(raw / "%03d.tar"), maxcount=3, verbose=0) as writer:
        for n in range(8):
            sample = {"__key__": f"v1.0/{'é' * 60}{n:03}", "cls": n, "json": {"n": n}, "pyd": [n]}
            writer.write(sample | ({"txt.gz": "a", "depth.npy": np.eye(n)} if n % 2 else {}))
    check_both_directions(wds, raw, sorted(raw.iterdir()), tmp_path)


@pytest.mark.filterwarnings("ignore:Members left out")
def test_odd_names_are_grouped_alike(wds, tmp_path):
    names = "./a.JPG", "._a.cls", "./a.cls", "b.cls", "__meta__", "__m__/b.txt", "v1.0/c", "c.1.2.x"
    members = [special("d.jpg", tarfile.SYMTYPE), *((name, b"1") for name in names)]
    tar = pack(tmp_path / "a.tar", members, tarfile.GNU_FORMAT)
    check_both_directions(wds, tar, [tar], tmp_path)


def test_they_decode_the_export_of_any_dataset(wds, tmp_path):
    write(tmp_path / "data.mindrecord", make_rows(5))
    mindrecord.export(tmp_path / "data.mindrecord", tmp_path / "a.tar")
    samples = their_samples(wds, [tmp_path / "a.tar"], decode=True)
    for sample, row in zip(samples, mindrecord.open(tmp_path / "data.mindrecord"), strict=True):
        values = {suffix.partition(".")[0]: value for suffix, value in sample.items()}
        assert plain({name: values[name] for name in SCHEMA}) == plain(row)


@pytest.mark.parametrize("sample", [*SAMPLES, None])
def test_mindspore_reads_the_result(mindspore, corpus, tmp_path, sample):
    members = {"a.cls": b"1", "a.seg.png": b"mask", "b.0.jpg": b"photo", "b.txt": "é".encode()}
    source = corpus / "sources" / sample if sample else pack(tmp_path / "a.tar", members)
    mindrecord.convert(source, tmp_path / "out", format="webdataset")
    data = mindrecord.open(tmp_path / "out")
    theirs = mindspore(their_epoch, str(tmp_path / "out/data.mindrecord"))
    assert len(theirs) == len(data)
    for their_row, row in zip(theirs, data, strict=True):
        ours = {name: as_loaded(value, data.schema[name]["type"]) for name, value in row.items()}
        assert {n: v.tolist() for n, v in their_row.items()} == {
            n: v.tolist() for n, v in ours.items()
        }

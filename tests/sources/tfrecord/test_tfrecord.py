import gzip
import struct

import numpy as np
import pytest

import mindrecord
from mindrecord import DamageError, DataError, MindRecordWarning
from mindrecord.sources.tfrecord import survey as tfrecord_survey
from mindrecord.sources.tfrecord.finding import detect
from mindrecord.sources.tfrecord.source import open_tfrecord
from mindrecord.storage.source import RandomAccessSource
from tests.helpers import least_peak, plain
from tests.sources.contract import check_source, rows_of
from tests.tfrecords import (
    COMPRESSORS,
    example,
    floats,
    framed,
    ints,
    masked_crc,
    numbered,
    strings,
    write_records,
)

each_compression = pytest.mark.parametrize("compression", COMPRESSORS)
RECORD_SIZE = len(framed(numbered([0])))


@pytest.fixture
def read(tmp_path):
    def read(*payloads):
        source = open_tfrecord(write_records(tmp_path / "x.tfrecord", payloads))["data"]
        rows = check_source(source)
        return source, {name: [row[name] for row in rows] for name in source.schema}

    return read


def types(source):
    return {name: str(field) for name, field in source.schema.fields.items()}


def lists(column):
    return [cell.tolist() for cell in column]


def numbers(path):
    return {name: [row["n"] for row in rows_of(s)] for name, s in open_tfrecord(path).items()}


@each_compression
def test_values_and_types(tmp_path, compression):
    payloads = [
        example(
            {
                "id": ints(n - 2**63),
                "image/score": floats(n / 4),
                "pair": ints(n, 2**63 - 1),
                "text": strings("猫" * n),
                "jpeg": strings(b"\xff\xd8" + bytes(n)),
            }
        )
        for n in range(3)
    ]
    path = write_records(tmp_path / "no-hint", payloads, compression)
    assert detect(path)
    source = open_tfrecord(path)["data"]
    assert isinstance(source, RandomAccessSource) == (compression == "plain")
    assert source.metadata.original_names == {"image_score": "image/score"}
    assert plain(check_source(source)[2]) == plain(
        {
            "id": 2 - 2**63,
            "image_score": 0.5,
            "jpeg": b"\xff\xd8\0\0",
            "pair": np.array([2, 2**63 - 1]),
            "text": "猫猫",
        }
    )


def test_the_last_record_can_change_a_type(read):
    usual = example({"a": ints(1), "b": floats(1, 2), "c": strings("x"), "d": strings("x")})
    last = example({"a": ints(), "b": floats(3), "c": strings(b"\xe9"), "d": strings(b"\0\1")})
    source, columns = read(usual, usual, last)
    assert types(source) == {"a": "int64[-1]", "b": "float32[-1]", "c": "bytes", "d": "bytes"}
    assert lists(columns["a"]) == [[1], [1], []]
    assert lists(columns["b"]) == [[1, 2], [1, 2], [3]]
    assert columns["c"] == [b"x", b"x", b"\xe9"]


def test_absent_features_are_flagged(read):
    whole = {"n": ints(7), "x": floats(1.5), "s": strings("a"), "v": ints(1, 2)}
    source, columns = read(example({"n": b""}), example(whole), example({"n_missing": ints(5)}))
    assert source.metadata.origin["missing"]["n"] == "n_missing_2"
    assert (columns["n"], columns["n_missing_2"]) == ([0, 7, 0], [1, 0, 1])
    assert columns["n_missing"] == [0, 0, 5]
    assert plain(columns["x"]) == plain([np.nan, 1.5, np.nan])
    assert (columns["s"], columns["s_missing"]) == (["", "a", ""], [1, 0, 1])
    assert lists(columns["v"]) == [[], [1, 2], []]


def test_byte_lists_are_kept_apart(read):
    source, columns = read(
        example({"words": strings("a b", "", '"é"'), "masks": strings(b"\xff", b"", b"\0\0")}),
        example({"words": strings(), "masks": strings()}),
    )
    assert columns["words"] == ['["a b","","\\"é\\""]', "[]"]
    assert columns["masks"] == [b"\xff\0\0", b""]
    assert lists(columns["masks_lengths"]) == [[1, 0, 2], []]
    assert source.index_fields == ()


def test_feature_lists(read):
    first = {"even": [floats(1, 2), floats(3, 4)], "id": [ints(5), ints(6)]}
    source, columns = read(
        example({"id": ints(1)}, first | {"ragged": [ints(1, 2), b"", ints(3)]}),
        example({"id": ints(2)}, {"even": [], "id": [ints(7)], "ragged": [ints(4)]}),
    )
    assert types(source) == {
        "even": "float32[-1, 2]",
        "id": "int64",
        "id_list": "int64[-1]",
        "ragged": "int64[-1]",
        "ragged_steps": "int64[-1]",
    }
    assert lists(columns["even"]) == [[[1, 2], [3, 4]], []]
    assert (columns["id"], lists(columns["id_list"])) == ([1, 2], [[5, 6], [7]])
    assert lists(columns["ragged"]) == [[1, 2, 3], [4]]
    assert lists(columns["ragged_steps"]) == [[2, 0, 1], [1]]


def test_an_empty_list_of_another_kind_is_just_empty(read):
    _, columns = read(example({"box": ints()}), example({"box": floats(0.5)}))
    assert lists(columns["box"]) == [[], [0.5]]


def test_numbers_that_are_not_packed(read):
    _, columns = read(example({"v": b"\x1a\x04\x08\x01\x08\x02"}))
    assert lists(columns["v"]) == [[1, 2]]


def test_a_feature_of_two_kinds_is_refused_unless_left_out(tmp_path):
    payloads = [example({"n": ints(n), "x": x}) for n, x in enumerate([ints(1), floats(1.5)])]
    path = write_records(tmp_path / "x.tfrecord", payloads)
    with pytest.raises(DataError, match=r"x.tfrecord, record 1: feature 'x' .*float_list"):
        mindrecord.convert(path, tmp_path / "out")
    mindrecord.convert(path, tmp_path / "out", schema={"n": {"type": "int32"}})
    assert list(mindrecord.open(tmp_path / "out")) == [{"n": 0}, {"n": 1}]


def flip(content, at):
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


DAMAGE = {
    "payload": (lambda c: flip(c, 3 * RECORD_SIZE - 5), "the checksum does not", [0, 1, 3]),
    "footer": (lambda c: flip(c, 3 * RECORD_SIZE - 1), "the checksum does not", [0, 1, 3]),
    "length": (lambda c: flip(c, 2 * RECORD_SIZE), "the checksum of its length", [0, 1]),
    "cut in a header": (lambda c: c[: 2 * RECORD_SIZE + 5], "the file ends", [0, 1]),
    "cut in a footer": (lambda c: c[: 3 * RECORD_SIZE - 1], "the file ends", [0, 1]),
    "foreign": (
        lambda _: framed([*numbered([0, 1]), b"\x09 a float", *numbered([3])]),
        "it is neither an Example",
        [0, 1, 3],
    ),
    "no message": (
        lambda _: framed([*numbered([0, 1]), b"\xff", *numbered([3])]),
        "it is neither an Example",
        [0, 1, 3],
    ),
}


@pytest.mark.parametrize("compression", ["plain", "gzip"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_stops_or_is_reported_once(tmp_path, damage, compression):
    spoil, cause, kept = DAMAGE[damage]
    path, dest = tmp_path / "x.tfrecord", tmp_path / "out"
    path.write_bytes(COMPRESSORS[compression](spoil(framed(numbered(range(4))))))
    with pytest.raises(DataError, match=f"x.tfrecord, record 2: {cause}"):
        mindrecord.convert(path, dest)
    assert not dest.exists()
    with pytest.warns(MindRecordWarning, match="left out: 1"):
        mindrecord.convert(path, dest, on_error="skip")
    assert [row["n"] for row in mindrecord.open(dest)] == kept
    assert f"record 2: {cause}" in (dest / "data.skipped.txt").read_text()


@pytest.mark.parametrize("compression", ["gzip", "zlib"])
@pytest.mark.parametrize("spoil", [lambda c: c[:-2], lambda c: flip(c, len(c) - 1)])
def test_a_damaged_compressed_stream(tmp_path, compression, spoil):
    path = write_records(tmp_path / "x.tfrecord", numbered(range(4)), compression)
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(DamageError, match=r"x\.tfrecord.*compressed data"):
        open_tfrecord(path)["data"].count()
    with pytest.raises(DamageError, match=r"x\.tfrecord.*compressed data"):
        mindrecord.convert(path, tmp_path / "out")


def test_gzip_files_joined_with_cat(tmp_path):
    path = tmp_path / "x"
    path.write_bytes(b"".join(gzip.compress(framed(numbered(n))) for n in ([0, 1], [], [2])))
    assert numbers(path) == {"data": [0, 1, 2]}


def test_a_length_that_looks_like_gzip(read):
    payloads = (example({"b": strings(b"\xff" * size)}) for size in range(35_580, 35_615))
    payload = next(payload for payload in payloads if len(payload) == 0x8B1F)
    assert read(payload)[1]["b"][0].startswith(b"\xff")


def test_limits(tmp_path, monkeypatch):
    path, length = tmp_path / "x.tfrecord", struct.pack("<Q", 2**62)
    path.write_bytes(length + masked_crc(length))
    with pytest.raises(DataError, match="the limit is 1,073,741,824"):
        open_tfrecord(path)
    monkeypatch.setattr(tfrecord_survey, "MAX_FEATURES", 2)
    write_records(path, [example({name: ints(1)}) for name in "abcd"])
    with pytest.raises(DataError, match="record 2: there are more than 2 feature names"):
        mindrecord.convert(path, tmp_path / "out")


def test_counting_reads_no_payload(tmp_path, run):
    path = tmp_path / "x.tfrecord"
    path.write_bytes(flip(framed([b"not", b"a", b"message"]), 12))
    assert run("count", path).stdout == "3\n"


def test_the_fingerprint_sees_one_changed_value(tmp_path):
    paths = [write_records(tmp_path / str(n), numbered([0, n % 2, 0])) for n in range(3)]
    one, other, moved = (open_tfrecord(path)["data"].fingerprint() for path in paths)
    assert one == moved != other


@each_compression
def test_a_scan_holds_a_few_megabytes(tmp_path, compression):
    payloads = [example({"b": strings(bytes(2**17))})] * 300
    source = open_tfrecord(write_records(tmp_path / "x", payloads, compression))["data"]

    def scan():
        batches = (batch for part in source.partitions() for batch in source.scan(part))
        assert sum(len(batch["b"]) for batch in batches) == 300

    assert least_peak(scan) < 20 * 2**20


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (
            ["train-00000-of-00002", "train-00001-of-00002", "validation-00000-of-00001"],
            {"train": [0, 1], "validation": [2]},
        ),
        (["coco_train.record-00000-of-00001", "coco_val.record"], {"train": [0], "val": [1]}),
        (["Train/test_tubes.tfrecord", "valid/test_tubes.tfrecord"], {"train": [0], "valid": [1]}),
        (
            ["train00-2071.tfrec", "TEST.TFRECORD", "x/y/z"],
            {"train": [0], "test": [1], "data": [2]},
        ),
        (["contest.tfrecord", "interval.tfrecord"], {"data": [0, 1]}),
    ],
)
def test_splits_come_from_names(tmp_path, names, expected):
    for number, name in enumerate(names):
        write_records(tmp_path / name, numbered([number]), list(COMPRESSORS)[number])
    for litter in ".DS_Store", "._train.tfrecord", "label_map.pbtxt", "a.tfrecord.idx", "_SUCCESS":
        (tmp_path / litter).write_text("litter")
    write_records(tmp_path / "events.out.tfevents.1", [b"\x09 a float"])
    assert detect(tmp_path)
    assert numbers(tmp_path) == expected


def test_tensorflow_datasets_may_call_a_split_anything(tmp_path):
    (tmp_path / "dataset_info.json").write_text("{}")
    for number, split in enumerate(["test_matched", "unsupervised"]):
        write_records(tmp_path / f"glue-{split}.tfrecord-00000-of-00001", numbered([number]))
    assert numbers(tmp_path) == {"test_matched": [0], "unsupervised": [1]}


def test_splits_share_one_schema(tmp_path):
    write_records(tmp_path / "train.tfrecord", [example({"n": ints(1, 2), "label": ints(1)})])
    write_records(tmp_path / "test.tfrecord", [example({"n": ints(1)})])
    write_records(tmp_path / "val.tfrecord", [])
    with pytest.warns(MindRecordWarning, match="no rows"):
        assert mindrecord.convert(tmp_path, tmp_path / "out") == {"test": 1, "train": 1, "val": 0}
    test, train = (mindrecord.open(tmp_path / "out", split=split) for split in ("test", "train"))
    assert test.schema == train.schema
    assert (test[0]["label_missing"], train[0]["label_missing"]) == (1, 0)


def test_damage_in_another_split_does_not_matter(tmp_path, run):
    write_records(tmp_path / "train.tfrecord", numbered([0, 1]))
    (tmp_path / "test.tfrecord").write_text("cut")
    assert run("count", tmp_path, "--split", "train").stdout == "2\n"
    assert "test.tfrecord" in run("count", tmp_path, status=1).stderr
    assert numbers(tmp_path / "train.tfrecord") == {"data": [0, 1]}


def test_patterns(tmp_path):
    for number, name in enumerate(["a/p-1", "a/p-2", "a/q-1", "b/p-[1]"]):
        write_records(tmp_path / name, numbered([number]))
    assert numbers(tmp_path / "*" / "p-*") == {"data": [0, 1, 3]}
    assert numbers(tmp_path / "**") == {"data": [0, 1, 2, 3]}
    assert numbers(tmp_path / "b/p-[1]") == {"data": [3]}


def test_doubtful_folders(tmp_path):
    write_records(tmp_path / "a-00000-of-00003.tfrecord", numbered([0]))
    with pytest.warns(MindRecordWarning, match="one of 3 files, and the folder has 1"):
        open_tfrecord(tmp_path)
    write_records(tmp_path / "a-00001-of-00003.tfrecord", numbered([1]))
    (tmp_path / "a-00002-of-00003.tfrecord").write_text("<html>403 Forbidden</html>")
    with pytest.raises(DataError, match=r"00002-of-00003.*may not be a TFRecord file"):
        open_tfrecord(tmp_path)
    write_records(tmp_path / "a-00002-of-00003.tfrecord", numbered([2]))
    (tmp_path / "part-7").write_text("not a record")
    with pytest.warns(MindRecordWarning, match="Left out.*part-7"):
        assert numbers(tmp_path) == {"data": [0, 1, 2]}
    write_records(tmp_path / "part-7", numbered([3]))
    write_records(tmp_path / "part-7.gz", numbered([3]), "gzip")
    with pytest.raises(DataError, match="may hold the same rows"):
        open_tfrecord(tmp_path)


def test_other_files_are_not_detected(tmp_path):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"a,b\n" * 9))
    (tmp_path / "train-00000-of-00001.parquet").write_bytes(b"PAR1" * 9)
    (tmp_path / "x^.txt").write_text("x^ starts like zlib")
    (tmp_path / "empty").touch()
    assert not any(map(detect, [tmp_path, *tmp_path.iterdir(), tmp_path / "absent"]))


def test_the_messy_corpus(corpus):
    boxes = open_tfrecord(corpus / "messy/tfrecord-gzip-detection")["train"]
    rows = check_source(boxes)
    assert lists(row["image_object_class_label"] for row in rows) == [[1], [], [2, 1, 2], [1, 1]]
    assert rows[2]["image_object_class_text"] == '["pen","cup","pen"]'
    clips = check_source(open_tfrecord(corpus / "messy/tfrecord-sequence-example")["data"])
    assert [(row["clip"], row["label"]) for row in clips] == [("a", 5), ("b", 0), ("c", 2)]
    assert clips[0]["steps"].tolist() == [[0.5, 1.0], [1.5, 2.0]]
    with pytest.raises(DamageError, match=r"train-00001-of-00002\.tfrecord"):
        open_tfrecord(corpus / "messy/tfrecord-truncated-shard")

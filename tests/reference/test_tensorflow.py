"""Real TensorFlow at the other end, and MindSpore's converter, which needs it."""

import os
from collections import namedtuple
from pathlib import Path

import numpy as np
import pytest

import mindrecord
from mindrecord import TFRecordToMR, export
from tests.helpers import ROOT, plain, unavailable, write
from tests.reference.peer import Peer
from tests.tfrecords import example, floats, ints, strings, write_records

pytestmark = pytest.mark.compat


@pytest.fixture(scope="module")
def tensorflow():
    python = os.environ.get("TENSORFLOW_PYTHON", ROOT / ".venv-tensorflow" / "bin" / "python")
    if not Path(python).exists():
        unavailable("TensorFlow is not installed; run `make test-compat`")
    with Peer(python) as peer:
        yield peer


def write_sequence_examples(path, compression):
    import tensorflow as tf

    with tf.io.TFRecordWriter(path, compression) as writer:
        for n in range(300):
            record = tf.train.SequenceExample()
            features = record.context.feature
            features["id"].int64_list.value.append(n - 2**63)
            features["image/encoded"].bytes_list.value.append(b"\xff" + bytes(9 * n))
            features["words"].bytes_list.value.extend([b"a b", "猫".encode(), b""][: n % 3 + 1])
            if n % 2:
                features["weight"].float_list.value.append(n / 8)
            for step in range(n % 4):
                frames = record.feature_lists.feature_list["frames"]
                frames.feature.add().float_list.value.extend([step, -0.5])
            writer.write(record.SerializeToString())


def same_messages(path, compression, other):
    import tensorflow as tf

    def messages(*arguments):
        records = tf.data.TFRecordDataset(*arguments).as_numpy_iterator()
        return list(map(tf.train.SequenceExample.FromString, records))

    return [a == b for a, b in zip(messages(path, compression), messages(other), strict=True)]


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
def test_what_tensorflow_writes_is_read_and_comes_back(tensorflow, tmp_path, compression):
    source, data, back = tmp_path / "in", tmp_path / "data", tmp_path / "back.tfrecord"
    tensorflow(write_sequence_examples, source, compression)
    assert mindrecord.convert(source, data) == {"data": 300}
    assert plain(mindrecord.open(data)[299]) == plain(
        {
            "frames": np.array([[0, -0.5], [1, -0.5], [2, -0.5]], np.float32),
            "frames_missing": 0,
            "id": 299 - 2**63,
            "image_encoded": b"\xff" + bytes(9 * 299),
            "weight": 299 / 8,
            "weight_missing": 0,
            "words": '["a b","猫",""]',
        }
    )
    export(data, back)
    assert tensorflow(same_messages, source, compression, back) == [True] * 300


def parse_rows(path):
    import tensorflow as tf

    features = {
        "label": tf.io.FixedLenFeature([], tf.int64),
        "name": tf.io.FixedLenFeature([], tf.string),
        "grid": tf.io.FixedLenFeature([2, 2], tf.float32),
        "ids": tf.io.FixedLenSequenceFeature([], tf.int64, allow_missing=True),
        "precise": tf.io.FixedLenFeature([], tf.string),
    }
    rows = []
    for record in tf.data.TFRecordDataset(path, "GZIP"):
        row = tf.io.parse_single_example(record, features)
        row["precise"] = tf.io.decode_raw(row["precise"], tf.float64)[0]
        rows.append({name: np.asarray(value.numpy()).tolist() for name, value in row.items()})
    return rows


def test_tensorflow_parses_an_export(tensorflow, tmp_path):
    schema = {
        "label": {"type": "int32"},
        "name": {"type": "string"},
        "grid": {"type": "float32", "shape": [2, 2]},
        "ids": {"type": "int64", "shape": [-1]},
        "precise": {"type": "float64"},
    }
    rows = [
        {"label": -n, "name": "é", "grid": [[n, 1], [2, 3]], "ids": [2**62] * n, "precise": n / 10}
        for n in range(3)
    ]
    with pytest.warns(mindrecord.MindRecordWarning, match="decode_raw"):
        export(write(tmp_path / "x", rows, schema), tmp_path / "x.tfrecord.gz")
    expected = [row | {"name": "é".encode()} for row in rows]
    assert tensorflow(parse_rows, tmp_path / "x.tfrecord.gz") == expected


def convert_with_mindspore(source, dest, features, bytes_fields):
    import tensorflow as tf
    from mindspore.mindrecord import TFRecordToMR

    described = {
        key: tf.io.FixedLenFeature(shape, getattr(tf, dtype), default)
        for key, (shape, dtype, default) in features.items()
    }
    TFRecordToMR(source, dest, described, bytes_fields).transform()


def read_with_mindspore(path):
    from mindspore.mindrecord import FileReader

    reader = FileReader(path)
    return reader.schema(), list(reader.get_next())


def test_the_converter_matches_mindspores(tensorflow, tmp_path):
    features = {
        "image/class id": ([], "int64", None),
        "image/encoded": ([], "string", None),
        "name": ([], "string", "none"),
        "score": ([], "float32", 0.1),
        "one": ([1], "int64", None),
        "box": ([2], "float32", [1.0, 2.5]),
    }
    payloads = [
        example(
            {"image/class id": ints(n), "image/encoded": strings(b"\xff\0"), "one": ints(-n)}
            | ({"name": strings("é"), "score": floats(n / 3), "box": floats(n, 0.7)} if n else {})
        )
        for n in range(3)
    ]
    source = write_records(tmp_path / "in", payloads)
    tensorflow(convert_with_mindspore, source, tmp_path / "theirs", features, ["image/encoded"])
    Fixed = namedtuple("FixedLenFeature", "shape dtype default_value")
    described = {key: Fixed(*description) for key, description in features.items()}
    TFRecordToMR(source, tmp_path / "ours", described, ["image/encoded"]).transform()
    ours, theirs = (tensorflow(read_with_mindspore, tmp_path / name) for name in ("ours", "theirs"))
    assert len(ours[1]) == 3
    assert plain(ours) == plain(theirs)

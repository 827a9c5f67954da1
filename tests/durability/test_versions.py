"""Files that an earlier release wrote still open whole."""

import shutil

import numpy as np

import mindrecord
from mindrecord.format.header import EXTRAS_VERSION
from mindrecord.storage.discovery import open_shards
from mindrecord.storage.verify import Report, verify
from tests.helpers import FIXTURES, plain

VERSION_1 = FIXTURES / "versions" / "1"
SCALARS = [
    {"label": 1, "big": 2**63 - 1, "score": 0.5, "exact": 0.1, "file_name": "a.png"},
    {"label": 0, "big": -(2**63), "score": -2.25, "exact": 1e300, "file_name": ""},
    {"label": 1, "big": 0, "score": 1.0, "exact": -0.75, "file_name": "é\n"},
]
BLOBS = {
    "data": [b"\0\xff", b"", b"text\0"],
    "image": np.arange(18, dtype=np.uint8).reshape(3, 2, 3),
    "ids": [np.int32([1, -2, 300, 70000]), np.int32([]), np.int32([-129])],
    "pair": np.int64([[2**40, -1], [0, 0], [127, 128]]),
    "boxes": [np.float32([[1, 2], [3, 4]]), np.empty((0, 2), "f"), np.float32([[0.5, 0.25]])],
    "point": np.float64([[0.1], [np.inf], [-0.0]]),
}
ROWS = [{**row, **{name: BLOBS[name][n] for name in BLOBS}} for n, row in enumerate(SCALARS)]


def test_the_current_version_has_a_fixture():
    assert open_shards(FIXTURES / "versions" / str(EXTRAS_VERSION)).shards[0].header.extras


def test_version_1_opens_whole(each_kernel):
    data = mindrecord.open(VERSION_1)
    assert plain(data) == plain(ROWS)
    assert (data.classes, data.description) == (["cat", "狗"], "Every kind of field")
    metadata = open_shards(VERSION_1).blueprint.metadata
    assert metadata.original_names == {"file_name": "File name"}
    assert metadata.origin == {"example": {"kept": [1, 2]}}
    assert verify(VERSION_1) == {"data": Report(3, 0, 1, 0, checksums=True, problems=())}


def test_version_1_can_be_appended_to(tmp_path):
    folder = shutil.copytree(VERSION_1, tmp_path / "copy")
    with mindrecord.append(folder) as out:
        out.write(ROWS[0])
    assert plain(mindrecord.open(folder)) == plain([*ROWS, ROWS[0]])

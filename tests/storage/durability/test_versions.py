"""Files that an earlier release wrote still open whole."""

import shutil

import numpy as np
import pytest

import mindrecord
from mindrecord.format.header import EXTRAS_VERSION
from mindrecord.format.metadata import VERSION
from mindrecord.storage.opening import open_shards
from mindrecord.storage.upkeep.verify import Report, verify
from tests.helpers import FIXTURES, plain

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
PHOTOS = [np.arange(12, dtype=np.uint8).reshape(height, -1, 3) for height in (1, 2, 4)]
ROWS_BY_VERSION = {1: ROWS, 2: [{**row, "photo": PHOTOS[n]} for n, row in enumerate(ROWS)]}
each_version = pytest.mark.parametrize(
    ("version", "rows"), ROWS_BY_VERSION.items(), ids=lambda _: ""
)


def test_the_current_versions_have_a_fixture():
    header = open_shards(FIXTURES / "versions" / str(VERSION)).shards[0].header
    assert header.extras.version == EXTRAS_VERSION
    assert header.blueprint.metadata.to_desc().startswith(f'{{"mindrecord":{VERSION},')


@each_version
def test_it_opens_whole(each_kernel, version, rows):
    path = FIXTURES / "versions" / str(version)
    data = mindrecord.open(path)
    assert plain(data) == plain(rows)
    assert (data.classes, data.description) == (["cat", "狗"], "Every kind of field")
    metadata = open_shards(path).blueprint.metadata
    assert metadata.original_names == {"file_name": "File name"}
    assert metadata.origin == {"example": {"kept": [1, 2]}}
    assert verify(path) == {"data": Report(3, 0, 1, 0, checksums=True, problems=())}


@each_version
def test_it_can_be_appended_to(tmp_path, version, rows):
    folder = shutil.copytree(FIXTURES / "versions" / str(version), tmp_path / "copy")
    with mindrecord.append(folder) as out:
        out.write(rows[0])
    assert plain(mindrecord.open(folder)) == plain([*rows, rows[0]])

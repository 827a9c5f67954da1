"""Datasets that MindSpore wrote read back to their recorded values."""

import hashlib
import json
import shutil

import numpy as np
import pytest

import mindrecord
from tests.helpers import plain

CASES = [
    "appended",
    "arrays",
    "blobs_only",
    "empty_dataset",
    "empty_values",
    "many_blobs",
    "multi_page",
    "old_graph",
    "old_v2",
    "one_blob",
    "one_int_array",
    "parallel_writer",
    "scalars_only",
    "twelve_shards",
    "unicode",
    "uneven_shards",
]


def recorded(value):
    if isinstance(value, bytes):
        return {"sha256": hashlib.sha256(value).hexdigest(), "size": len(value)}
    if isinstance(value, np.ndarray):
        digest = hashlib.sha256(value.tobytes()).hexdigest()
        return {"dtype": str(value.dtype), "shape": list(value.shape), "sha256": digest}
    return value


def load(folder):
    expected = json.loads((folder / "expected.json").read_text())
    names = expected["open"]
    return expected, folder / names if isinstance(names, str) else [folder / n for n in names]


def test_every_case_is_listed(corpus):
    found = {path.parent.name for path in corpus.glob("mindrecord/*/expected.json")}
    assert found == {*CASES, "encrypted"}


@pytest.mark.parametrize("case", CASES)
def test_rows_match(corpus, case, each_kernel):
    expected, location = load(corpus / "mindrecord" / case)
    data = mindrecord.open(location)
    assert (data.schema, len(data)) == (expected["schema"], expected["rows"])
    for rows in data, mindrecord.FileReader(location).get_next():
        assert [{k: recorded(v) for k, v in row.items()} for row in rows] == expected["records"]


@pytest.mark.parametrize("case", CASES)
def test_the_folder_opens_the_same_rows(corpus, case):
    folder = corpus / "mindrecord" / case
    assert plain(mindrecord.open(folder)) == plain(mindrecord.open(load(folder)[1]))


@pytest.mark.parametrize("case", sorted(set(CASES) - {"empty_dataset", "parallel_writer"}))
def test_append_keeps_every_row(corpus, case, tmp_path):
    folder = shutil.copytree(corpus / "mindrecord" / case, tmp_path / case)
    folder.chmod(0o755)
    before = list(mindrecord.open(folder))
    with mindrecord.append(folder) as out:
        out.write(before[0])
    assert plain(mindrecord.open(folder)) == plain([*before, before[0]])

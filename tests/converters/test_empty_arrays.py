"""MindSpore's loader misreads an empty array, however it is stored, so a conversion warns."""

import json
import warnings

import pytest

import mindrecord
from tests.helpers import plain
from tests.sources.images.samples import annotation, tree


def warnings_of(source, dest, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        mindrecord.convert(source, dest, **options)
    return [str(each.message) for each in caught]


def table(root, *rows):
    return tree(root, {"rows.jsonl": "\n".join(map(json.dumps, rows))}) / "rows.jsonl"


@pytest.mark.parametrize("options", [{}, {"shards": 2}, {"shuffle": 0}])
def test_one_warning_names_the_fields(tmp_path, options):
    full = {"ids": [0], "scores": [0.0], "never": [0, 0], "text": ""}
    source = table(tmp_path, full | {"ids": [], "never": [0]}, full, full | {"scores": []})
    (text,) = warnings_of(source, tmp_path / "out", **options)
    assert text.startswith("Some rows have empty arrays, in ids, scores. ")


def test_arrays_of_zeros_are_not_empty(tmp_path):
    source = table(tmp_path, {"ids": [0], "scores": [0.0]}, {"ids": [0, 0], "scores": [0.0, 0.5]})
    assert warnings_of(source, tmp_path / "out") == []


def their_reading(path):
    import mindspore.dataset as ds
    import numpy as np
    from mindspore.mindrecord import FileReader

    def restore_empty(boxes, labels):
        if labels.ndim == 0:
            return np.zeros((0, 4), np.float32), np.zeros(0, np.int32)
        return boxes, labels

    columns = ["boxes", "labels"]
    data = ds.MindDataset(path, columns, shuffle=False, num_parallel_workers=1)
    mended = data.map(restore_empty, columns)
    loaded = [list(d.create_dict_iterator(1, output_numpy=True)) for d in (data, mended)]
    return *loaded, list(FileReader(path, columns=columns).get_next())


@pytest.mark.compat
def test_what_the_warning_says_of_mindspore_is_true(mindspore, tmp_path):
    labels = {"a.xml": annotation(), "b.xml": annotation(("cat", 1, 2, 3, 4))}
    mindrecord.convert(tree(tmp_path / "voc", "a.jpg", "b.jpg", labels), tmp_path / "out")
    loaded, mended, read = mindspore(their_reading, str(tmp_path / "out/data.mindrecord"))
    ours = [{name: row[name] for name in read[0]} for row in mindrecord.open(tmp_path / "out")]
    assert [loaded[0][name].shape for name in ("boxes", "labels")] == [(), ()]
    assert plain(mended) == plain(read) == plain(ours)

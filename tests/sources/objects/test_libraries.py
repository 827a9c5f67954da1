"""The objects of the real pandas, Polars, DuckDB and Hugging Face ``datasets``."""

from datetime import date, datetime
from decimal import Decimal
from importlib import import_module

import numpy as np
import pytest

import mindrecord
from mindrecord import DataError, MindRecordWarning
from mindrecord.sources.opening import open_raw
from tests.helpers import plain, unavailable
from tests.sources.contract import check_source
from tests.sources.images.samples import picture
from tests.sources.tables.support import columns

pytestmark = pytest.mark.compat


def library(name):
    try:
        return import_module(name)
    except ImportError:
        return unavailable(f"{name} is not installed")


@pytest.fixture
def datasets(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HOME", str(tmp_path_factory.mktemp("hub")))
    return library("datasets")


def stored(source, folder, **options):
    mindrecord.convert(source, folder, overwrite=True, **options)
    return columns(mindrecord.open(folder))


def assert_stored_alike(source, saved):
    counts = mindrecord.convert(source, saved.parent / "ours")
    assert counts == mindrecord.convert(saved, saved.parent / "files")
    for split in counts:
        ours, files = (mindrecord.open(saved.parent / name, split) for name in ("ours", "files"))
        assert (ours.schema, ours.classes) == (files.schema, files.classes)
        assert plain(list(ours)) == plain(list(files))


def test_pandas(tmp_path):
    pandas = library("pandas")
    frame = pandas.DataFrame(
        {
            "n": pandas.array([1, None, 3, 4], "Int64"),
            "kind": pandas.Categorical([*"abab"]),
            "at": pandas.date_range("2020-01-01", periods=4, tz="Asia/Shanghai"),
            "text": ["x", None, "z", ""],
        }
    ).iloc[[3, 0, 1]]
    frame.to_parquet(tmp_path / "t.parquet")
    assert_stored_alike(frame, tmp_path / "t.parquet")
    back = mindrecord.open(tmp_path / "ours").to_arrow().read_pandas()
    pandas.testing.assert_frame_equal(back, frame)


def test_a_named_index_is_a_column_even_if_it_counts(tmp_path):
    frame = library("pandas").DataFrame({"n": [5, 6]})
    assert stored(frame, tmp_path) == {"n": [5, 6]}
    assert stored(frame.rename_axis("id"), tmp_path) == {"n": [5, 6], "id": [0, 1]}


def test_a_pandas_column_of_mixed_objects(tmp_path):
    frame = library("pandas").DataFrame({"n": [5, 6], "mixed": [1, "a"]})
    with pytest.raises(DataError, match=r"<pandas.DataFrame> cannot be read .* column 'mixed'"):
        mindrecord.convert(frame, tmp_path)
    assert stored(frame, tmp_path, columns=["n"]) == {"n": [5, 6]}


def test_polars(tmp_path):
    polars = library("polars")
    frame = polars.DataFrame(
        {
            "text": ["-", "longer than twelve bytes", None],
            "kind": polars.Series([*"bab"], dtype=polars.Categorical),
            "size": polars.Series([*"SLS"], dtype=polars.Enum([*"SML"])),
            "tags": [[], ["a", None], ["b"]],
            "point": polars.Series([[1, 2], [3, 4], [5, 6]], dtype=polars.Array(polars.Int16, 2)),
            "meta": [None, {"raw": b"x", "day": date(2020, 1, 2)}, None],
            "price": [Decimal("1.10")] * 3,
            "nothing": [None] * 3,
        }
    )[1:]
    frame.write_parquet(tmp_path / "t.parquet")
    assert_stored_alike(frame, tmp_path / "t.parquet")
    assert mindrecord.open(tmp_path / "ours").to_arrow().read_all().to_pylist() == frame.to_dicts()


def test_a_polars_column_of_objects_is_not_stored_as_their_addresses(tmp_path):
    polars = library("polars")
    frame = polars.DataFrame({"n": [5], "odd": polars.Series([object()], dtype=polars.Object)})
    with pytest.raises(DataError, match="The column 'odd' holds Python objects"):
        mindrecord.convert(frame, tmp_path)
    assert stored(frame, tmp_path, columns=["n"]) == {"n": [5]}


def test_duckdb(tmp_path):
    query = "select range n, 'row ' || range as text, [range, 1] ids, {'a': 0.5} s from range(5000)"
    relation = library("duckdb").connect().sql(query)
    relation.write_parquet(str(tmp_path / "t.parquet"))
    assert_stored_alike(relation, tmp_path / "t.parquet")


@pytest.fixture
def pictures(datasets, tmp_path):
    """Even rows hold their picture, and odd ones only name its file."""
    images = []
    for n in range(6):
        (path := tmp_path / f"{n}.png").write_bytes(picture(str(n)))
        images.append({"path": str(path), "bytes": None if n % 2 else path.read_bytes()})
    features = {
        "n": datasets.Value("int64"),
        "image": datasets.Image(),
        "label": datasets.ClassLabel(names=["cat", "dog"]),
        "grid": datasets.Array2D((2, 2), "float32"),
    }
    rows = {"n": range(6), "image": images, "label": [0, 1] * 3, "grid": [[[1, 2], [3, 4]]] * 6}
    return datasets.Dataset.from_dict(rows, datasets.Features(features))


def test_a_dataset_keeps_its_order_its_pictures_and_its_classes(pictures, tmp_path):
    chosen = (
        pictures.shuffle(seed=1).filter(lambda n: n != 2, input_columns="n").select([3, 0, 4, 0])
    )
    found = stored(chosen.with_format("numpy", ["n"]), tmp_path / "out")
    assert found["n"] == list(chosen["n"]) != sorted(found["n"])
    assert found["image"] == [picture(str(n)) for n in found["n"]]
    assert mindrecord.open(tmp_path / "out").classes == ["cat", "dog"]


def test_a_dataset_is_a_source(pictures, monkeypatch):
    monkeypatch.setattr("mindrecord.sources.objects.hugging_face._MAX_ROWS", 4)
    with open_raw(pictures.select(range(5, -1, -1)), None, {"columns": ["label", "n"]}) as raw:
        rows = check_source(raw.splits["data"])
    assert rows == [{"label": n % 2, "n": n} for n in range(5, -1, -1)]


def test_a_dataset_dict_is_stored_as_its_saved_folder_is(datasets, pictures, tmp_path):
    parts = pictures.train_test_split(2, seed=0)
    parts.save_to_disk(tmp_path / "saved")
    named = datasets.DatasetDict({datasets.Split.TRAIN: parts["train"], "test": parts["test"]})
    assert_stored_alike(named, tmp_path / "saved")


def test_a_sound_that_is_only_a_path(datasets, tmp_path):
    (tmp_path / "1.wav").write_bytes(b"RIFF sound")
    paths = datasets.Dataset.from_dict(
        {"audio": [{"bytes": None, "path": str(tmp_path / "1.wav")}]}
    )
    found = stored(paths.cast_column("audio", datasets.Audio()), tmp_path / "out")
    assert found == {"audio": [b"RIFF sound"], "audio_path": ["1.wav"]}


def test_an_absent_file_is_a_bad_row(pictures, tmp_path):
    (tmp_path / "3.png").unlink()
    with pytest.raises(DataError, match=r"^<datasets.Dataset>, row 3: .*3\.png"):
        mindrecord.convert(pictures, tmp_path / "out")
    with pytest.warns(MindRecordWarning, match="Bad items left out: 1"):
        assert stored(pictures, tmp_path / "out", on_error="skip")["n"] == [0, 1, 2, 4, 5]


def test_a_transform_is_not_applied_in_silence(pictures, tmp_path):
    with pytest.warns(MindRecordWarning, match="has a transform, which is not applied"):
        assert stored(pictures.with_transform(lambda _: {}), tmp_path / "out")["n"] == [*range(6)]


def test_a_streaming_dataset_is_refused(pictures, tmp_path):
    with pytest.raises(TypeError, match=r"<datasets.IterableDataset> cannot be converted"):
        mindrecord.convert(pictures.to_iterable_dataset(), tmp_path / "out")


def test_pandas_keeps_nan_inside_a_cell(tmp_path):
    cells = [np.array([np.nan, 1], "f4"), np.array([2, 3], "f4")]
    frame = library("pandas").DataFrame({"emb": cells})
    mindrecord.convert(frame, tmp_path)
    np.testing.assert_array_equal([row["emb"] for row in mindrecord.open(tmp_path)], cells)
    assert frame["emb"][1] is not None


@pytest.mark.parametrize(
    "cells", [[date(2020, 1, 1), datetime(2020, 1, 1, 12, 30)], ["a", b"b"], [["a"], [b"b"]]]
)
def test_pandas_cells_of_mixed_kinds_are_refused(tmp_path, cells):
    with pytest.raises(DataError, match="the column 'x' mixes"):
        mindrecord.convert(library("pandas").DataFrame({"x": cells}), tmp_path)


def test_pandas_dicts_stay_as_written(tmp_path):
    cells = [{"a": 1}, {"b": 2.5}, None, {"a": 1.5}]
    mindrecord.convert(library("pandas").DataFrame({"x": cells}), tmp_path, keep_types=True)
    assert repr([row["x"] for row in mindrecord.open(tmp_path)]) == repr(cells)

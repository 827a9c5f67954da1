import json
import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

import mindrecord
from mindrecord import DataError
from mindrecord.converters.writing import write_datasets
from tests.converters.samples import Stream
from tests.helpers import FIXTURES, make_rows, plain, snapshot, write, write_shards
from tests.manual.runner import run_page

pytestmark = pytest.mark.services


@pytest.fixture
def on_ray(ray):
    from mindrecord.converters import ray as module

    return module


def read_by_mindspore(path):
    from mindspore.mindrecord import FileReader

    return [(int(row["n"]), bytes(row["data"])) for row in FileReader(path).get_next()]


def test_convert_on_ray_gives_the_bytes_of_a_plain_run(ray, run, tmp_path, monkeypatch):
    run("convert", FIXTURES / "shapes", tmp_path / "plain", "--shards", 3)
    monkeypatch.chdir(tmp_path)  # The workers are elsewhere, so relative paths must still hold.
    monkeypatch.setattr(
        "mindrecord.converters.tasks.write_source", None
    )  # Only they can write now.
    run("convert", os.path.relpath(FIXTURES / "shapes"), "ray", "--shards", 3, "--ray")
    assert snapshot("ray") == snapshot("plain")
    assert not list(Path("ray").glob(".*"))


def test_convert_on_ray_to_a_store(ray, url):
    counts = mindrecord.convert(FIXTURES / "shapes", url, shards=2, ray=True)
    images = [path.read_bytes() for path in sorted(FIXTURES.glob("shapes/train/*/*"))]
    assert counts["train"] == len(images)
    assert [row["image"] for row in mindrecord.open(url, "train")] == images


def tables(folder, suffix):
    """Six files of one table, in the last of which a column changes its type."""
    folder.mkdir()
    for number in range(6):
        value = 0.5 if number == 5 else 1
        lines = (json.dumps({"n": 10 * number + n, "value": value}) + "\n" for n in range(10))
        (path := folder / f"part-{number}.jsonl").write_text("".join(lines))
        if suffix != ".jsonl":
            mindrecord.convert(path, folder.parent / str(number))
            mindrecord.export(folder.parent / str(number), path.with_suffix(".tfrecord.gz"))
            path.unlink()
    return folder


@pytest.mark.parametrize(
    ("suffix", "reading"),
    [
        (".jsonl", "mindrecord.sources.tables.text_files.TextFile._read_pieces"),
        (".tfrecord.gz", "mindrecord.sources.tfrecord.framing.RecordFile._walk"),
    ],
)
def test_the_driver_reads_no_rows(ray, tmp_path, monkeypatch, suffix, reading):
    source = tables(tmp_path / "raw", suffix)
    if suffix != ".jsonl":  # A feature has one kind.
        (source / f"part-5{suffix}").unlink()
    mindrecord.convert(source, tmp_path / "plain", shards=5)
    monkeypatch.setattr(reading, None)
    mindrecord.convert(source, tmp_path / "ray", shards=5, ray=True)
    assert snapshot(tmp_path / "ray") == snapshot(tmp_path / "plain")


def test_a_tasks_warning_reaches_the_user(ray, run, tmp_path):
    (tmp_path / "a.csv").write_text("Sales\nid,n\n1,2\n3,4\n")
    assert (
        "header is on line 2" in run("convert", tmp_path / "a.csv", tmp_path / "o", "--ray").stderr
    )


def test_shuffled_tasks_do_not_read_the_source_again(ray, on_ray, tmp_path, monkeypatch):
    def without_the_source(*arguments, run=on_ray.run_on_ray):
        for path in source.iterdir():
            path.write_text("")
        return run(*arguments)

    source = tables(tmp_path / "raw", ".jsonl")
    mindrecord.convert(source, tmp_path / "plain", shards=3, shuffle=1)
    monkeypatch.setattr("mindrecord.converters.ray_tasks.run_on_ray", without_the_source)
    mindrecord.convert(source, tmp_path / "ray", shards=3, shuffle=1, ray=True)
    assert snapshot(tmp_path / "ray") == snapshot(tmp_path / "plain")
    assert not any(path.read_text() for path in source.iterdir())


@pytest.mark.parametrize("private", ["raw", "out"])
def test_a_path_that_the_workers_lack_stops_the_run_at_the_start(
    ray, tmp_path, monkeypatch, private
):
    tables(tmp_path / "raw", ".jsonl")
    monkeypatch.chdir(tmp_path)  # Each process has its own /proc/self/cwd.
    paths = (
        Path("/proc/self/cwd" if name == private else tmp_path, name) for name in ("raw", "out")
    )
    monkeypatch.setattr("mindrecord.converters.conversion.open_raw", None)
    with pytest.raises(DataError, match=r"node 127\.0\.0\.1 does not see the same /proc/self/cwd"):
        mindrecord.convert(*paths, ray=True)
    assert os.listdir(tmp_path) == ["raw"]


def dying(graves, lives):
    """A source whose worker is killed midway through the third shard, ``lives`` times."""

    class Dying(Stream):
        def scan(self, partition, on_error):
            for batch in super().scan(partition, on_error):
                if 257 in batch["n"] and len(list(graves.iterdir())) < lives:
                    (graves / str(os.getpid())).touch()
                    os.kill(os.getpid(), signal.SIGKILL)
                yield batch

    graves.mkdir(exist_ok=True)
    return {"data.mindrecord": Dying(400)}


def test_a_killed_worker_loses_no_row(on_ray, mindspore, tmp_path):
    write_datasets(tmp_path / "plain", {"data.mindrecord": Stream(400)}, shards=4)
    sources = dying(tmp_path / "graves", lives=1)
    write_datasets(tmp_path / "ray", sources, shards=4, workers=1, runner=on_ray.run_on_ray)
    assert len(list((tmp_path / "graves").iterdir())) == 1
    assert snapshot(tmp_path / "ray") == snapshot(tmp_path / "plain")
    assert not list((tmp_path / "ray").glob(".*"))
    rows = mindspore(read_by_mindspore, tmp_path / "ray" / "data.mindrecord0")
    assert rows == [(n, bytes([n % 256]) * 1000) for n in range(400)]


def test_a_task_that_always_dies_publishes_nothing_and_can_be_resumed(on_ray, tmp_path):
    options = {"shards": 4, "workers": 1, "runner": on_ray.run_on_ray}
    sources = dying(tmp_path / "graves", lives=4)
    with pytest.raises(OSError, match="Ray could not finish a task"):
        write_datasets(tmp_path / "ray", sources, **options)
    assert snapshot(tmp_path / "ray") == {}
    (outcome,) = write_datasets(tmp_path / "ray", sources, resume=True, **options).values()
    assert outcome.resumed >= 200
    assert [row["n"] for row in mindrecord.open(tmp_path / "ray")] == list(range(400))


def test_bad_data_is_reported_as_it_is_without_ray(on_ray, tmp_path):
    sources = {"data.mindrecord": Stream(4000, bad=[7])}
    with pytest.raises(DataError) as raised:
        write_datasets(tmp_path / "out", sources, shards=40, runner=on_ray.run_on_ray)
    assert (type(raised.value), str(raised.value)) == (DataError, "item 7 is bad.")
    assert not (tmp_path / "out").exists()


def in_order(dataset):
    dataset.context.execution_options.preserve_order = True
    return dataset


def test_a_dataset_goes_through_ray_data_unchanged(on_ray, tmp_path):
    path = write_shards(tmp_path / "in" / "a.mindrecord", make_rows(50), 3)
    dataset = in_order(on_ray.read_mindrecord(path, override_num_blocks=7))
    assert dataset.count() == 50
    assert on_ray.write_mindrecord(dataset, tmp_path / "out" / "a.mindrecord", shards=2) == 50
    assert plain(list(mindrecord.open(tmp_path / "out"))) == plain(list(mindrecord.open(path)))
    assert len(list(tmp_path.glob("out/*.db"))) == 2
    with pytest.raises(DataError, match="already exists"):
        on_ray.write_mindrecord(dataset, tmp_path / "out" / "a.mindrecord")

    some = in_order(on_ray.read_mindrecord(path, columns=["name"])).limit(2)
    assert some.take_all() == [{"name": "row 0"}, {"name": "row 1"}]


def test_arrays_of_a_fixed_shape_are_dense_in_ray(on_ray, tmp_path):
    grids = np.arange(24, dtype=np.float32).reshape(4, 2, 3)
    schema = {"grid": {"type": "float32", "shape": [2, 3]}}
    path = write(tmp_path / "a.mindrecord", [{"grid": grid} for grid in grids], schema)
    dataset = in_order(on_ray.read_mindrecord(path))
    assert plain(dataset.take_batch(4)) == plain({"grid": grids})
    on_ray.write_mindrecord(dataset, path, overwrite=True)
    assert mindrecord.open(path).schema == schema
    assert plain(mindrecord.open(path).take(range(4))) == plain({"grid": grids})


def test_an_empty_dataset_reads_as_empty(on_ray, tmp_path):
    assert on_ray.read_mindrecord(write(tmp_path / "a.mindrecord", [])).take_all() == []


def test_blocks_of_unlike_types_are_written_as_one_table(ray, on_ray, url):
    def make(row):
        n = row["id"]
        return {
            "n": n,
            "late value": n / 2 if n > 5 else None,
            "grid": np.full((2, 2), n, np.int32),
            "boxes": np.full((1 + n % 3 * (n > 3), 4), n, np.float32),
        }

    dataset = in_order(ray.data.range(12, override_num_blocks=3)).map(make)
    on_ray.write_mindrecord(dataset, f"{url}/a.mindrecord")
    data = mindrecord.open(url)
    assert data.schema["boxes"] == {"type": "float32", "shape": [-1, 4]}
    for name in "grid", "boxes":
        assert plain([row[name] for row in data]) == plain(
            [make({"id": n})[name] for n in range(12)]
        )
    back = in_order(on_ray.read_mindrecord(url, columns=["n", "late value"])).take_all()
    assert back == [{"n": n, "late value": n / 2 if n > 5 else None} for n in range(12)]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([Path("a"), Path("b")], "'x' holds Python objects"),
        ([1, "one"], "blocks of the Ray dataset disagree"),
        ([2**60 + 1, 0.5], "'x' has mixed types"),
    ],
)
def test_what_cannot_be_stored_exactly_is_refused(ray, on_ray, tmp_path, values, message):
    dataset = ray.data.range(2, override_num_blocks=2).map(lambda row: {"x": values[row["id"]]})
    with pytest.raises(DataError, match=message) as raised:
        on_ray.write_mindrecord(dataset, tmp_path / "out" / "a.mindrecord")
    assert "Traceback" not in str(raised.value) and type(raised.value) is DataError
    assert not (tmp_path / "out").exists()


def test_the_examples_of_the_guide(ray, tmp_path):
    shutil.copytree(FIXTURES / "shapes", tmp_path / "raw")

    def edit(code):
        """The fixture has joined a cluster already, and nothing may look for another."""
        code = code.replace("RAY_ADDRESS=auto ", "").replace("--shards 64", "--shards 2")
        return code.replace("/shared", str(tmp_path))

    run_page("docs/ray.md", "ray", edit=edit)
    assert len(mindrecord.open(tmp_path / "small")) == 48

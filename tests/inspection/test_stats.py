import json

import numpy as np
import pytest

import mindrecord
from mindrecord.inspection import statistics
from mindrecord.storage.opening import open_shards
from mindrecord.storage.shards import shard
from tests.helpers import least_peak, make_rows, write, write_shards
from tests.inspection.samples import write_pets, write_with_gaps

LABEL = {"label": {"type": "int32"}}


@pytest.fixture
def stats(run):
    def sole_split(path, *options):
        output = run("stats", path, "--json", *options).stdout
        (facts,) = json.loads(output, parse_constant=pytest.fail)["splits"].values()
        return facts

    return sole_split


def counts(facts):
    classes = facts["classes"].items()
    return {field: {entry["name"]: entry["count"] for entry in found} for field, found in classes}


def test_bars(run, tmp_path):
    assert run("stats", write_pets(tmp_path), "--split", "train").stdout.splitlines()[3:7] == [
        "  label: 3 classes  count   share",
        f"  cat                   6   66.7%  {'█' * 40}",
        f"  dog                   3   33.3%  {'█' * 20}",
        "  eel                   0    0.0%",
    ]


def test_top_keeps_the_largest_and_the_smallest(run, tmp_path):
    path = write(tmp_path / "d", [{"label": n} for n in range(9) for _ in range(1 + n)], LABEL)
    lines = run("stats", path, "--top", 3).stdout.splitlines()[4:8]
    assert [line.split()[:2] for line in lines] == [["8", "9"], ["7", "8"], ["…", "6"], ["0", "1"]]


def test_figures_span_runs_and_shards(stats, tmp_path, monkeypatch):
    monkeypatch.setattr(shard, "_RUN_ROWS", 7)
    rows = make_rows(50)
    path = write_shards(tmp_path / "d", rows, 3)
    facts = stats(path)

    def spread(numbers):
        return {"min": min(numbers), "mean": pytest.approx(np.mean(numbers)), "max": max(numbers)}

    assert facts["fields"] == {
        "label": {"type": "int32", "values": spread(range(50)), "missing": 0},
        "name": {"type": "string", "length": spread([len(r["name"]) for r in rows]), "missing": 0},
        "ids": {
            "type": "int64[-1]",
            "values": spread([item for row in rows for item in row["ids"]]),
            "length": spread([len(row["ids"]) for row in rows]),
            "missing": 0,
        },
    }
    shards = open_shards(path)
    assert facts["record_bytes"] == spread(shards.records(np.arange(50)).sizes.tolist())
    assert counts(facts) == {"label": dict.fromkeys(map(str, range(50)), 1)}


def test_nan_and_infinity_are_counted_apart(stats, run, tmp_path):
    schema = {"x": {"type": "float64"}, "never": {"type": "float32"}}
    rows = [{"x": x, "never": np.nan} for x in (1.7e308, np.nan, -np.inf, 1.5e308)]
    fields = stats(write(tmp_path / "d", rows, schema))["fields"]
    assert fields["x"]["values"] == {"min": 1.5e308, "mean": pytest.approx(1.6e308), "max": 1.7e308}
    assert fields["never"]["values"] == {"min": None, "mean": None, "max": None}
    assert "1 NaN, 1 infinite" in run("stats", tmp_path / "d").stdout


def test_a_filler_is_no_value(stats, tmp_path):
    facts = stats(write_with_gaps(tmp_path / "d"), "--by", "age")
    values = {"min": 0, "mean": 3.5, "max": 7}
    assert facts["fields"] == {"age": {"type": "int32", "values": values, "missing": 2}}
    assert counts(facts) == {"age": {"0": 1, "7": 1}}


def test_lists_flags_and_twin_names(stats, tmp_path):
    schema = {"labels": {"type": "int32", "shape": [-1]}, "attr": {"type": "int32", "shape": [2]}}
    rows = [{"labels": [0, 0, 1], "attr": [0, 1]}, {"labels": [], "attr": [1, 1]}]
    classes = {"labels": ["crane", "crane"], "attr": ["Bald", "Young"]}
    facts = stats(write(tmp_path / "d", rows, schema, classes=classes))
    shares = [entry["share"] for found in facts["classes"].values() for entry in found]
    assert shares == [2 / 3, 1 / 3, 0.5, 1]
    assert counts(facts) == {
        "labels": {"crane (0)": 2, "crane (1)": 1},
        "attr": {"Bald": 1, "Young": 2},
    }


def test_a_field_with_few_values_passes_for_the_label(stats, run, tmp_path):
    schema = {"id": {"type": "int32"}, "mood": {"type": "string"}, "x": {"type": "float32"}}
    rows = [{"id": n, "mood": "good" if n % 4 else "bad", "x": 0} for n in range(40)]
    path = write(tmp_path / "d", rows, schema)
    assert counts(stats(path)) == {"mood": {"bad": 10, "good": 30}}
    assert len(counts(stats(path, "--by", "id"))["id"]) == 40
    assert "'x' is float32" in run("stats", path, "--by", "x", status=2).stderr


def test_too_many_classes_are_reported(run, tmp_path, monkeypatch):
    monkeypatch.setattr(statistics, "MAX_CLASSES", 5)
    result = run("stats", write(tmp_path / "d", make_rows(6)))
    assert "more than 5 values" in result.stderr and "█" not in result.stdout


def test_memory_does_not_grow_with_the_rows(tmp_path):
    def peak(count):
        with mindrecord.create(tmp_path / f"d{count}x", {"text": {"type": "string"}}) as out:
            out.write_batch({"text": [f"text {n}" for n in range(count)]})
        shards = open_shards(tmp_path / f"d{count}x")
        return least_peak(lambda: statistics.gather_statistics(shards))

    assert peak(33_000) * 1.5 > peak(100_000)

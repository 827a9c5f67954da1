"""Rows keep their classes by name through ``merge``, ``convert --append`` and ``a + b``."""

import json
import shutil

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image

import mindrecord
import mindrecord.dataset as ds
from mindrecord.storage.opening import open_shards
from tests.helpers import plain, snapshot, write

LABEL = {"label": {"type": "int32"}}


def warns(words):
    return pytest.warns(mindrecord.MindRecordWarning, match=words)


def labelled(path, classes, labels, schema=LABEL, **options):
    rows = [dict.fromkeys(schema, label) for label in labels]
    return write(path, rows, schema, classes=classes and dict.fromkeys(schema, classes), **options)


def read(path, split=None):
    data = mindrecord.open(path, split)
    return data.classes, [np.asarray(next(iter(row.values()))).tolist() for row in data]


@pytest.fixture(params=["merge", "append"])
def join(request, tmp_path):
    def joined(first, second):
        if request.param == "merge":
            mindrecord.merge([first, second], first, overwrite=True)
        else:
            mindrecord.convert(mindrecord.open(second), first, append=True)
        assert not any(report.problems for report in mindrecord.verify(first).values())
        return first

    return joined


@pytest.mark.parametrize(
    ("first", "second", "classes", "labels"),
    [
        ("ab", "cba", "abc", [2, 1, 0]),
        ("ab", "abc", "abc", [0, 1, 2]),
        ("abc", "c", "abc", [2]),
        ("ba", "zya", "bazy", [2, 3, 1]),
        ("aba", "baa", "aba", [1, 0, 2]),
    ],
)
def test_classes_match_by_name(tmp_path, join, first, second, classes, labels):
    one = labelled(tmp_path / "one", list(first), [1, -1, 0], shard_size=40)
    two = labelled(tmp_path / "two", list(second), [*range(len(second)), -1])
    assert read(join(one, two)) == (list(classes), [1, -1, 0, *labels, -1])


@pytest.mark.parametrize(
    ("field", "given", "wanted"),
    [
        ({"type": "int64", "shape": [-1]}, [[0, 1, 0], [], [-1]], [[2, 0, 2], [], [-1]]),
        ({"type": "uint8", "shape": [-1, -1]}, [[[0, 255], [1, 1]]], [[[2, 255], [0, 0]]]),
        ({"type": "int8", "shape": [2]}, [[0, 1]], [[2, 0]]),
        ({"type": "int32", "nullable": True}, [None, 0, 1], [None, 2, 0]),
    ],
)
def test_labels_of_any_form(tmp_path, join, field, given, wanted):
    one = labelled(tmp_path / "one", ["a", "b"], given[:1], {"y": field})
    two = labelled(tmp_path / "two", ["c", "a"], given, {"y": field})
    assert read(join(one, two)) == (["a", "b", "c"], given[:1] + wanted)


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [
        ((["a"], [0, 1]), (["b"], [0]), "row 1: 'label' is 1, which is none .* for 'b'"),
        ((["a", "b"], [0]), (["b"], [0, 1]), "row 1: 'label' is 1, which is none .* for 'b'"),
        ((["a", "a"], [0]), (["b", "a"], [1]), "several are called 'a'"),
    ],
)
def test_no_row_gets_a_class_by_accident(tmp_path, join, first, second, words):
    one, two = labelled(tmp_path / "one", *first), labelled(tmp_path / "two", *second)
    before = snapshot(tmp_path)
    with pytest.raises(mindrecord.DataError, match=words):
        join(one, two)
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize(
    ("schema", "value", "count"),
    [
        ({"mask": {"type": "bytes"}}, b"png", 2),
        ({"attr": {"type": "int32", "shape": [2]}}, [0, 1], 2),
        ({"label": {"type": "int8"}}, 0, 100),
    ],
)
def test_fields_that_cannot_be_renumbered(tmp_path, join, schema, value, count):
    one, two = (
        labelled(tmp_path / name, [f"{name}{n}" for n in range(count)], [value], schema)
        for name in "ab"
    )
    with pytest.raises(mindrecord.DataError, match=r"numbered anew|too many for int8"):
        join(one, two)


def test_numbers_without_names_are_kept_with_a_warning(tmp_path, join):
    one, two = labelled(tmp_path / "a", ["x", "y"], [1]), labelled(tmp_path / "b", None, [0])
    with warns("no class names for 'label' in .*, so its numbers are kept"):
        assert read(join(one, two)) == (["x", "y"], [1, 0])


def table_dataset(folder, table):
    mindrecord.convert(table, folder)
    return folder / "data.mindrecord"


def test_tables_keep_their_types_or_widen_them(tmp_path, join):
    def table(number, kind, names):
        features = {"label": {"_type": "ClassLabel", "names": names}}
        columns = {
            "n": pa.array([number], kind),
            "at": pa.array([5], pa.timestamp("ms")),
            "label": [0],
        }
        return pa.table(
            columns, metadata={"huggingface": json.dumps({"info": {"features": features}})}
        )

    one = table_dataset(tmp_path / "a", table(1, pa.int8(), ["x"]))
    two = table_dataset(tmp_path / "b", table(999, pa.int16(), ["y"]))
    joined = mindrecord.open(join(one, two)).to_arrow().read_all()
    assert joined.select(["n", "label"]).to_pydict() == {"n": [1, 999], "label": [0, 1]}
    assert joined["at"].type == pa.timestamp("ms")
    assert b'["x", "y"]' in joined.schema.metadata[b"huggingface"]


def test_times_in_other_units_are_refused(tmp_path, join):
    one, two = (
        table_dataset(tmp_path / unit, pa.table({"at": pa.array([5], pa.timestamp(unit))}))
        for unit in ("ms", "us")
    )
    with pytest.raises(mindrecord.DataError, match=r"'at' was timestamp\[ms\] in one"):
        join(one, two)


def test_coco_ids_follow_their_classes(tmp_path, join):
    for name, categories in {
        "a": {3: "cat", 7: "dog"},
        "b": {3: "fox", 5: "cat", 9: "owl"},
    }.items():
        (raw := tmp_path / "raw" / name).mkdir(parents=True)
        Image.new("L", (9, 9)).save(raw / "1.png")
        boxes = [
            {"id": n, "image_id": 1, "category_id": n, "bbox": [1, 1, 2, 2]} for n in categories
        ]
        listed = [{"id": number, "name": text} for number, text in categories.items()]
        images = [{"id": 1, "file_name": "1.png"}]
        document = {"images": images, "annotations": boxes, "categories": listed}
        (raw / "train.json").write_text(json.dumps(document))
        mindrecord.convert(raw, tmp_path / name)
    path = join(*(tmp_path / name / "train.mindrecord" for name in "ab"))
    data = mindrecord.open(path)
    assert data.classes == ["cat", "dog", "fox", "owl"]
    assert [row["labels"].tolist() for row in data] == [[0, 1], [2, 0, 3]]
    assert open_shards(path).blueprint.metadata.origin["coco"]["category_ids"] == [3, 7, 10, 9]


def images(root, *paths):
    shutil.rmtree(root, ignore_errors=True)
    for number, path in enumerate(paths):
        (root / path).mkdir(parents=True, exist_ok=True)
        Image.new("L", (2, 2), number).save(root / path / f"{number}.png")
    return root


def class_names(path, split):
    data = mindrecord.open(path, split)
    assert all(data.classes[row["label"]] in row["file_name"] for row in data)
    return data.classes, len(data)


def test_the_splits_of_a_folder_keep_one_numbering(tmp_path, run):
    raw, out = tmp_path / "raw", tmp_path / "out"
    run("convert", images(raw, "train/cat", "train/dog", "val/dog"), out, "--append")
    printed = run(
        "convert", images(raw, "train/ant", "train/dog"), out, "--append", "--json"
    ).stdout
    assert json.loads(printed)["datasets"]["train"]["total_rows"] == 4
    run("convert", images(raw, "bee", "cat"), out / "val.mindrecord", "--append")
    run("convert", images(raw, "test/bee", "test/yak"), out, "--append")
    assert class_names(out, "train") == (["cat", "dog", "ant"], 4)
    assert class_names(out, "val") == (["cat", "dog", "ant", "bee"], 3)
    assert class_names(out, "test") == (["cat", "dog", "ant", "bee", "yak"], 2)
    assert (
        ds.MindDataset(out, split="train") + ds.MindDataset(out, split="test")
    ).num_classes() == 5
    before = snapshot(out)
    assert (
        "names no split" in run("convert", images(raw, "a", "b"), out, "--append", status=2).stderr
    )
    assert "not both" in run("convert", raw, out, "--append", "--overwrite", status=2).stderr
    assert "earlier" in run("convert", raw, out / "val.mindrecord", "--append", "--dry-run").stdout
    assert snapshot(out) == before


@pytest.mark.parametrize("keep_types", [False, True])
def test_appended_rows_take_the_datasets_types(tmp_path, keep_types):
    (csv := tmp_path / "a.csv").write_text("code,x,n\nA1,0.5,\nB2,1.5,3000000000\n")
    mindrecord.convert(csv, tmp_path / "out", keep_types=keep_types)
    for text in "n,code,x\n4,7,2\n", "n,code,x\n,1.50,3\n5,8,4\n":
        csv.write_text(text)
        mindrecord.convert(csv, tmp_path / "out", append=True)
    assert mindrecord.open(tmp_path / "out").to_arrow().read_all().to_pydict() == {
        "code": ["A1", "B2", "7", "1.50", "8"],
        "x": [0.5, 1.5, 2, 3, 4],
        "n": [None, 3_000_000_000, 4, None, 5],
    }
    assert len(open_shards(tmp_path / "out").shards) == 1


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a,b\n1,2\n3,0.5\n", "row 1: 'b' holds 0.5"),
        ("a,b\n1,\n3,4\n", "row 0: 'b' is missing"),
        ("a\n1\n", "the source lacks: b"),
        ("a,b,c\n1,2,3\n", "lacks: c. Leave them out with --column"),
    ],
)
def test_rows_that_do_not_fit_are_refused(tmp_path, run, text, words):
    (csv := tmp_path / "a.csv").write_text("a,b\n1,2\n")
    run("convert", csv, tmp_path / "out")
    before = snapshot(tmp_path / "out")
    csv.write_text(text)
    assert words in run("convert", csv, tmp_path / "out", "--append", status=1).stderr
    assert snapshot(tmp_path / "out") == before


def test_the_list_of_skipped_items_grows(tmp_path, run):
    for name, last in {"a": "{", "b": '{"n": 2}', "c": "{"}.items():
        (file := tmp_path / f"{name}.jsonl").write_text(f'{{"n": 1}}\n{{"n": 1}}\n{last}\n')
        run("convert", file, tmp_path / "out", "--append", "--on-error", "skip")
    lines = (tmp_path / "out" / "data.skipped.txt").read_text().splitlines()
    assert [line.partition(",")[0][-7:] for line in lines] == ["a.jsonl", "c.jsonl"]


def test_large_shards_are_not_copied(tmp_path):
    def dataset(name, classes):
        schema = LABEL | {"data": {"type": "bytes"}}
        rows = [{"label": 0, "data": name.encode() * 2**20}] * 5
        return write(tmp_path / name, rows, schema, classes=classes)

    one, two = dataset("a", ["x"]), dataset("b", ["y"])
    inode, rows = one.stat().st_ino, list(mindrecord.open(one))
    mindrecord.convert(mindrecord.open(two), one, append=True, shards=2)
    assert one.stat().st_ino == inode
    assert [len(shard) for shard in open_shards(one).shards] == [5, 3, 2]
    rows += [row | {"label": 1} for row in mindrecord.open(two)]
    assert plain(mindrecord.open(tmp_path / "a2")) == plain(rows)
    assert mindrecord.open(one).classes == ["x", "y"]


def test_a_dataset_that_changes_meanwhile_is_left_alone(tmp_path, monkeypatch):
    from mindrecord.converters import writing

    def plan_after_an_append(*arguments):
        with mindrecord.append(one) as out:
            out.write({"label": 0})
        return plan(*arguments)

    one, plan = labelled(tmp_path / "a", ["x"], [0]), writing.plan_tasks
    monkeypatch.setattr(writing, "plan_tasks", plan_after_an_append)
    with pytest.raises(mindrecord.DataError, match="has changed since"):
        mindrecord.convert(mindrecord.open(one), one, append=True)
    assert read(one) == (["x"], [0, 0])


@pytest.mark.parametrize("in_a_batch", [False, True])
def test_append_warns_once_of_a_label_outside_the_classes(tmp_path, in_a_batch):
    schema, labels = {"label": {"type": "int32", "nullable": True}}, [-1, None, 1, 2, 5]
    path = labelled(tmp_path / "a", ["x", "y"], [], schema)
    with (
        warns("row 3: 'label' is 2, but its classes are 0 to 1") as said,
        mindrecord.append(path) as out,
    ):
        if in_a_batch:
            out.write_batch({"label": labels})
        else:
            for label in labels:
                out.write({"label": label})
    assert (len(said), read(path)[1]) == (1, labels)


@pytest.mark.parametrize("combine", [lambda a, b: a + b, lambda a, b: ds.mix([a, b], [1, 1], 2)])
def test_pipelines_warn_if_their_classes_disagree(tmp_path, combine):
    one, two, plain_numbers = (
        ds.MindDataset(labelled(tmp_path / name, classes, [0]))
        for name, classes in {"a": ["cat", "dog"], "b": ["dog"], "c": None}.items()
    )
    with warns("0 is 'cat' in one, and 'dog' in another"):
        assert [int(label) for (label,) in combine(one, two)] == [0, 0]
    assert combine(one, one).num_classes() == combine(one, plain_numbers).num_classes() == 2


def test_each_column_has_its_own_classes(tmp_path, join):
    def with_classes(name, **classes):
        features = {
            column: {"_type": "ClassLabel", "names": list(own)} for column, own in classes.items()
        }
        notes = {"huggingface": json.dumps({"info": {"features": features}})}
        return table_dataset(tmp_path / name, pa.table({"p": [0], "q": [1]}, metadata=notes))

    one, two = with_classes("a", p="ny", q="ny"), with_classes("b", p="nym", q="no")
    with warns("classes of 'q': 1 is 'y' in one, and 'o'"):
        ds.MindDataset(one) + ds.MindDataset(two)
    notes = mindrecord.open(join(one, two)).to_arrow().schema.metadata[b"huggingface"]
    features = json.loads(notes)["info"]["features"]
    assert ["".join(features[column]["names"]) for column in "pq"] == ["nym", "nyo"]


def test_an_appended_source_with_a_label_outside_the_classes(tmp_path):
    one, two = (labelled(tmp_path / name, ["x", "y"], [n]) for name, n in {"a": 0, "b": 7}.items())
    with warns("a 'label' outside the classes, which are 0 to 1"):
        mindrecord.convert(mindrecord.open(two), one, append=True)
    assert read(one)[1] == [0, 7]


def test_a_class_that_only_one_split_has(tmp_path, run):
    raw, out = tmp_path / "raw", tmp_path / "out"
    mindrecord.convert(images(raw, "train/cat", "train/dog", "val/dog"), out)
    mindrecord.convert(images(raw, "train/ant", "train/cat"), out, append=True)
    assert mindrecord.filter(out, tmp_path / "a", where_not={"label": "ant"}) == {
        "train": 3,
        "val": 1,
    }
    assert mindrecord.filter(out, tmp_path / "b", where={"label": ["ant", "dog"]}) == {
        "train": 2,
        "val": 1,
    }
    assert "val: 0 of 1 row" in run("head", out, "--where", "label=ant").stdout
    run("view", out, "--where", "label=ant", "--no-open", "-o", tmp_path / "page.html")
    with warns("validation becomes a new split. To add to val"):
        mindrecord.convert(images(raw, "validation/cat", "validation/dog"), out, append=True)

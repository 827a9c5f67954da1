"""Tables beside images: their columns are stored, or give classes, or are added on request."""

import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mindrecord
from mindrecord.errors import DataError, MindRecordWarning, UsageError
from mindrecord.sources.images.imagefolder.formats import open_image_folder
from tests.sources.contract import check_source
from tests.sources.images.samples import picture, tree


def table(root, **options):
    """Each split's columns but the image, with nulls for missing values."""
    out = root.parent / "out"
    splits = mindrecord.convert(root, out, overwrite=True, **options)
    found = {name: mindrecord.open(out, name).to_arrow().read_all().to_pydict() for name in splits}
    return {name: {k: v for k, v in each.items() if k != "image"} for name, each in found.items()}


@pytest.fixture
def raw(tmp_path):
    return tmp_path / "raw"


def parquet(**columns):
    pq.write_table(pa.table(columns), file := io.BytesIO())
    return file.getvalue()


CAPTIONS = {
    "text": [' A "cat",\nasleep', "007"],
    "score": [0.5, None],
    "file_name": ["b.png", "a.png"],
}


CELL = '" A ""cat"",\nasleep"'
LINE = json.dumps({name: column[0] for name, column in CAPTIONS.items()})


@pytest.mark.parametrize(
    "files",
    [
        {"metadata.csv": f"file_name,text,score\nb.png,{CELL},0.5\na.png,007,\n"},
        {"Metadata.CSV": f"\ufeffSet\r\ntext;File_Name;score\r\n{CELL};b.png;0.5\r\n007;a.png;"},
        {"metadata.jsonl": LINE + '\n{"text": "007", "file_name": "a.png"}'},
        {"metadata.parquet": parquet(**CAPTIONS)},
    ],
    ids=["csv", "spreadsheet", "jsonl", "parquet"],
)
@pytest.mark.filterwarnings("ignore:.*above the header")
def test_every_column_is_stored_in_the_tables_order(raw, files):
    assert table(tree(raw, "a.png", "b.png", files)) == {"data": CAPTIONS}
    rows = check_source(open_image_folder(raw)["data"])
    assert [row["image"] for row in rows] == [picture("b.png"), picture("a.png")]


@pytest.mark.filterwarnings("ignore:.*test has no metadata table")
def test_splits_share_types_and_one_may_have_no_table(raw):
    tree(raw, "train/pics/a.png", "val/a.png", "test/a.png")
    tree(raw, {"train/metadata.csv": "file_name,score\npics\\a.png,3\npics/a.png,4\n"})
    tree(raw, {"val/metadata.csv": "file_name,score\na.png,0.5\n"})
    assert table(raw) == {
        "test": {"file_name": ["a.png"]},
        "train": {"score": [3.0, 4.0], "file_name": ["pics/a.png"] * 2},
        "val": {"score": [0.5], "file_name": ["a.png"]},
    }
    assert open_image_folder(raw)["train"].schema["score"]["type"] == "float64"


def test_one_table_for_all_splits(raw):
    tree(
        raw,
        "train/a.png",
        "test/a.png",
        {"metadata.csv": "file_name,text\ntrain/a.png,x\ntest/a.png,y"},
    )
    assert {name: each["text"] for name, each in table(raw).items()} == {
        "test": ["y"],
        "train": ["x"],
    }


def test_nested_values_and_a_clash_of_names(raw):
    line = '{"file_name": "a.png", "image": 7, "objects": {"bbox": [[1, 2, 3, 4]], "ids": [5]}}'
    assert table(tree(raw, "a.png", {"metadata.jsonl": line}))["data"] == {
        "image_2": [7],
        "objects.bbox": [[[1, 2, 3, 4]]],
        "objects.ids": [[5]],
        "file_name": ["a.png"],
    }


def test_a_row_may_have_several_files(raw):
    text = "input_file_name,target_file_name,prompt\ninput/1.png,target/1.png,x\ninput/2.png,,y\n"
    tree(raw, "input/1.png", "input/2.png", "target/1.png", {"metadata.csv": text})
    found = table(raw)["data"]
    assert found["input"] == [picture("input/1.png"), picture("input/2.png")]
    assert (found["target"], found["prompt"]) == ([picture("target/1.png"), None], ["x", "y"])


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("../x.png", "not a path below"),
        ("/etc/x.png", "not a path below"),
        ("https://example.com/x.png", "not a path below"),
        ("gone.png", "there is no 'gone.png'"),
    ],
)
def test_a_bad_path_is_a_bad_item(raw, name, cause):
    tree(raw, "a.png", "../x.png", {"metadata.csv": f"file_name,text\na.png,x\n{name},y\n"})
    with pytest.raises(DataError, match=f"metadata.csv, row 2: .*{cause}"):
        table(raw)
    with pytest.warns(MindRecordWarning, match="Bad items left out: 1"):
        assert table(raw, on_error="skip")["data"]["text"] == ["x"]


def test_a_file_that_no_line_names_is_reported(raw):
    tree(raw, "a.png", "b.png", {"metadata.csv": "file_name,text\na.png,x\n"})
    with pytest.warns(MindRecordWarning, match=r"no table names them: b\.png"):
        table(raw)


def test_two_tables_need_a_choice(raw):
    tree(raw, "a.png", {"metadata.csv": "file_name,text\na.png,x\n"})
    tree(raw, {"metadata.jsonl": '{"file_name": "a.png", "text": "y"}'})
    with pytest.raises(DataError, match="both describe"):
        table(raw)
    assert table(raw, exclude=["*.csv"])["data"]["text"] == ["y"]


@pytest.mark.parametrize(
    ("name", "text", "columns"),
    [
        ("labels.csv", "id,score\na,3\nb,4\n", {"score": [3, 4]}),
        ("labels.csv", "id,label\na,0.25\nb,1\n", {"label": [0.25, 1.0]}),
        ("captions.csv", "image,caption\na.png,Cat\nb.png,Dog\n", {"caption": ["Cat", "Dog"]}),
        ("data.csv", "id,sex,age\na,f,3\nb,m,4\n", {"sex": ["f", "m"], "age": [3, 4]}),
        ("metadata.csv", "file_name,text\na.png,x\nb.png,y\n", {"text": ["x", "y"]}),
        ("list.txt", "a.png 3.25\nb.png 4\n", {"score": [3.25, 4.0]}),
        (
            "list.txt",
            "a.png\tA cat on a mat\nb.png\tA dog in the fog\n",
            {"text": ["A cat on a mat", "A dog in the fog"]},
        ),
    ],
)
def test_captions_and_scores_are_never_classes(raw, name, text, columns):
    tree(raw, "images/a.png", "images/b.png", {name: text})
    assert table(raw) == {"data": columns | {"file_name": ["a.png", "b.png"]}}
    assert not mindrecord.open(raw.parent / "out").classes


def test_an_image_may_have_several_captions(raw):
    tree(raw, "a.png", "b.png", {"captions.csv": "image,caption\na.png,x\nb.png,y\na.png,z\n"})
    assert table(raw)["data"] == {"caption": [*"xyz"], "file_name": ["a.png", "b.png", "a.png"]}


def test_a_lone_column_of_names_gives_classes_and_stays(raw):
    tree(raw, "a.png", "b.png", {"metadata.csv": "file_name,breed\na.png,pug\nb.png,fox\n"})
    found = table(raw)["data"]
    assert (found["label"], found["breed"]) == ([1, 0], ["pug", "fox"])


def test_a_label_column_gives_classes_and_others_can_be_added(raw, run):
    text = 'file_name,label,Age (y),note\nb.png,pug,3,"two\nlines"\na.png,fox,,x\n'
    tree(raw, "a.png", "b.png", {"metadata.csv": text})
    printed = run("convert", raw, raw.parent / "plain").stderr
    assert "Age (y), note. To keep one, give --add-column 'Age (y)'" in printed
    with pytest.warns(MindRecordWarning, match="its label: note"):
        found = table(raw, add_columns=["Age (y)"])["data"]
    assert found == {"label": [1, 0], "Age (y)": [3, None], "file_name": ["b.png", "a.png"]}
    assert table(raw, add_columns=["Age_y", "note"])["data"]["note"] == ["two\nlines", "x"]
    with pytest.raises(UsageError, match=r"no column 'size'. There are: Age \(y\), note"):
        table(raw, add_columns=["size"])


def test_class_folders_outrank_a_table(raw):
    text = "file_name,text\ntest/cat/1.png,z\ntrain/dog/1.png,y\ntrain/cat/1.png,x\n"
    tree(raw, "train/cat/1.png", "train/dog/1.png", "train/dog/2.png", "test/cat/1.png")
    tree(raw, {"metadata.csv": text})
    with pytest.warns(MindRecordWarning, match=r"`add_columns`.*metadata\.csv"):
        assert list(table(raw)["train"]) == ["label", "file_name"]
    found = table(raw, add_columns=["text"])
    assert (found["train"]["label"], found["train"]["text"]) == ([0, 1, 1], ["x", "y", None])
    assert found["test"]["text"] == ["z"]
    with pytest.warns(MindRecordWarning, match=r"dog/2\.png"):
        found = table(raw, label_map=raw / "metadata.csv")["train"]
    assert found == {"text": ["y", "x"], "file_name": ["train/dog/1.png", "train/cat/1.png"]}


def test_the_public_samples(corpus, tmp_path):
    mindrecord.convert(corpus / "sources/metadata-audio", tmp_path / "audio")
    first = mindrecord.open(tmp_path / "audio")[0]
    content = (corpus / "sources/metadata-audio/1.wav").read_bytes()
    assert first == {"audio": content, "text": "big cat", "age": 8, "file_name": "1.wav"}
    mindrecord.convert(corpus / "sources/metadata-images", tmp_path / "images")
    assert [row["rating"] for row in mindrecord.open(tmp_path / "images", "train")] == [5, 3, 4]


def test_the_flags_that_warnings_recommend_are_taken(raw):
    lines = "file_name;rating;views\na.png;4,5;1,200\nb.png;n/a;3\n"
    tree(raw, "a.png", "b.png", {"metadata.csv": lines})
    found = table(raw, missing=["n/a"], decimal=",")["data"]
    assert (found["rating"], found["views"]) == ([4.5, None], [1.2, 3])


def test_a_label_may_be_spelled_as_missing(raw):
    tree(raw, "a.png", "b.png", {"labels.csv": "file,label\na.png,NA\nb.png,7\n"})
    with pytest.warns(MindRecordWarning, match="without a label"):
        assert table(raw, missing=["NA"])["data"]["label"] == [-1, 7]


def test_json_lines_may_hold_what_python_writes(raw):
    rows = [{"file_name": "a.png", "gain": float("inf")}, {"file_name": "b.png", "gain": 0.5}]
    tree(raw, "a.png", "b.png", {"metadata.jsonl": "\n".join(map(json.dumps, rows))})
    assert table(raw)["data"]["gain"] == [float("inf"), 0.5]


def test_a_caption_with_a_comma_and_no_quotes_is_refused(raw):
    tree(
        raw, "a.png", "b.png", {"metadata.csv": "file_name,text\na.png,a cat\nb.png,a dog, running"}
    )
    with pytest.raises(DataError, match=r"line 3: .* has a separator in it.*double quotes"):
        table(raw)


def test_a_class_with_a_comma_and_no_quotes_gets_a_warning(raw):
    tree(raw, "a.png", "b.png", {"labels.csv": "file,label\na.png,cat\nb.png,tench, Tinca"})
    with pytest.warns(MindRecordWarning, match="line 3: .* one class, with a space for each"):
        assert table(raw)["data"]["label"] == [0, 1]
    assert mindrecord.open(raw.parent / "out").classes == ["cat", "tench Tinca"]


@pytest.mark.parametrize("image", ["a.png", "images/a.png"])
def test_the_table_as_the_source_tells_of_the_images(raw, image):
    tree(raw, {image: picture(image), "metadata.csv": f"file_name,text\n{image},A cat\n"})
    expected = {"data": {"file_name": [image], "text": ["A cat"]}}
    with pytest.warns(MindRecordWarning, match='give its folder.*format="csv"'):
        assert table(raw / "metadata.csv") == expected
    assert table(raw / "metadata.csv", format="csv") == expected
    (raw / image).unlink()
    assert table(raw / "metadata.csv") == expected


def test_a_table_that_names_no_files_says_nothing_of_a_picture(raw):
    tree(raw, {"plot.png": picture("plot.png"), "metadata.csv": "id,age\n1,30\n"})
    assert table(raw / "metadata.csv") == {"data": {"id": [1], "age": [30]}}

import os
import shutil

import pytest

import mindrecord
from mindrecord.errors import DataError, MindRecordWarning, UsageError
from mindrecord.sources.images.imagefolder.formats import FORMATS, open_image_folder
from tests.sources.contract import check_source, rows_of
from tests.sources.images.samples import labelled, picture, tree


def test_rows_are_sorted_and_keep_their_bytes(tmp_path):
    names = ["B/10.JPG", "B/2.webp", "a/x.tiff", "a/deep/er/y.png", "z/1.avif"]
    source = open_image_folder(tree(tmp_path, *reversed(names), "empty/"))["data"]
    rows = check_source(source)
    assert source.metadata.classes == {"label": ["B", "a", "empty", "z"]}
    assert [row["file_name"] for row in rows] == names
    assert [row["label"] for row in rows] == [0, 0, 1, 1, 3]
    assert [row["image"] for row in rows] == [picture(name) for name in names]


def test_litter_is_neither_class_nor_row(tmp_path):
    litter = ["__MACOSX/a/._1.jpg", "a/._1.jpg", "a/@eaDir/1.jpg/thumb.jpg", ".cache/b/1.jpg"]
    tree(tmp_path, "a/1.jpg", "b/1.jpg", *litter, {"a/Thumbs.db": "x", "README.md": "x"})
    assert labelled(tmp_path) == {"data": [("a/1.jpg", "a"), ("b/1.jpg", "b")]}


@pytest.mark.parametrize("extra", [{"a/notes.txt": "x"}, {"stray.jpg": None}])
def test_what_is_left_out_is_reported(tmp_path, extra):
    with pytest.warns(MindRecordWarning, match=f"Left out.*{next(iter(extra))}"):
        assert len(labelled(tree(tmp_path, "a/1.jpg", "b/1.jpg", extra))["data"]) == 2


@pytest.mark.parametrize(
    ("train", "val", "names"),
    [
        ("Training", "Validation", ["training", "validation"]),
        ("seg_train/seg_train", "seg_test/seg_test", ["seg_train", "seg_test"]),
        ("download/train", "download/val", ["train", "val"]),
        ("train2017", "val2017", ["train2017", "val2017"]),
        ("train", "holdout", ["train", "holdout"]),
    ],
)
def test_splits_share_one_numbering(tmp_path, train, val, names):
    tree(tmp_path, f"{train}/ant/1.jpg", f"{train}/bee/1.jpg", f"{val}/bee/2.jpg")
    splits = open_image_folder(tmp_path)
    labels = {name: [row["label"] for row in rows_of(rows)] for name, rows in splits.items()}
    assert labels == {names[0]: [0, 1], names[1]: [1]}


def test_a_preview_beside_the_data_changes_no_class(tmp_path):
    tree(tmp_path, "preview.png", "pets/a/1.jpg", "pets/b/1.jpg")
    with pytest.warns(MindRecordWarning, match=r"preview\.png"):
        assert labelled(tmp_path) == {"data": [("a/1.jpg", "a"), ("b/1.jpg", "b")]}


def test_the_only_class_of_a_split_may_have_folders(tmp_path):
    tree(tmp_path, "train/a/images/1.jpg", "train/b/images/1.jpg", "val/b/images/2.jpg")
    assert labelled(tmp_path)["val"] == [("b/images/2.jpg", "b")]


def test_a_folder_without_images_is_no_split(tmp_path):
    tree(tmp_path, "train/a/1.jpg", "val/a/2.jpg", {"devkit/readme.txt": "x"})
    assert labelled(tmp_path) == {"train": [("a/1.jpg", "a")], "val": [("a/2.jpg", "a")]}


def test_a_class_may_be_called_train(tmp_path):
    tree(tmp_path, "car/1.jpg", "test_tube/1.jpg", "train/1.jpg")
    assert [name for _, name in labelled(tmp_path)["data"]] == ["car", "test_tube", "train"]


def test_train_among_nested_classes_is_ambiguous(tmp_path):
    root = tree(tmp_path / "raw", "car/red/1.jpg", "bus/red/1.jpg", "train/red/1.jpg")
    with pytest.raises(DataError, match=r"split or a class.*`label_map`"):
        open_image_folder(root)
    tree(tmp_path, {"map.txt": "bus\ncar\ntrain\n"})
    rows = labelled(root, label_map=tmp_path / "map.txt")["data"]
    assert [name for _, name in rows] == ["bus", "car", "train"]


def test_splits_that_differ_only_in_case_are_refused(tmp_path):
    with pytest.raises(DataError, match="same split"):
        open_image_folder(tree(tmp_path, "Train/a/1.jpg", "train/a/1.jpg"))


def test_a_split_without_labels_is_kept(tmp_path):
    tree(tmp_path, "train/a/1.jpg", "test/9.jpg")
    with pytest.warns(MindRecordWarning, match=r"test has images without a label \(1\)"):
        assert labelled(tmp_path) == {"train": [("a/1.jpg", "a")], "test": [("9.jpg", -1)]}


def test_images_without_any_labels_have_no_label_column(tmp_path):
    with pytest.warns(MindRecordWarning, match="`label_map`"):
        source = open_image_folder(tree(tmp_path, "1.jpg"))["data"]
    assert check_source(source) == [{"image": picture("1.jpg"), "file_name": "1.jpg"}]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("map.txt", "sea lion 0\ncat 1\n"),
        ("map.txt", "\ufeffcat\t1\r\n\r\nsea lion\t0\r\n"),
        ("map.txt", "0 sea lion\n1 cat\n"),
        ("map.txt", "sea lion\ncat\n"),
        ("map.csv", 'Classes\nfolder;label\n"sea lion";0\ncat;1\n;\n'),
        ("map.json", '{"cat": 1, "sea lion": 0}'),
        ("map.json", '{"0": ["sea lion", "more"], "1": ["cat", "more"]}'),
        ("map.json", '["sea lion", "cat"]'),
    ],
)
def test_label_maps(tmp_path, name, text):
    root = tree(tmp_path / "raw", "cat/1.jpg", "sea lion/1.jpg")
    source = open_image_folder(root, label_map=tree(tmp_path, {name: text}) / name)["data"]
    assert [row["label"] for row in rows_of(source)] == [1, 0]
    assert source.metadata.classes == {"label": ["sea lion", "cat"]}


def test_folders_may_share_a_label_and_a_map_is_found(tmp_path):
    tree(tmp_path, "images/a/1.jpg", "images/b/1.jpg", {"labels_map.txt": "a 2\nb 2\n"})
    assert labelled(tmp_path) == {"data": [("a/1.jpg", "a, b"), ("b/1.jpg", "a, b")]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a 0\n", "gives no label to 'b'"),
        ("a 0\nb 1\na 2\n", "line 3: 'a' already has"),
        ("a 0\nb one\n", "line 2: expected"),
        ("a 0\nb 99999999999\n", "line 2: expected"),
        ("a 0\nb 1\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_bad_label_maps(tmp_path, text, message):
    root = tree(tmp_path / "raw", "a/1.jpg", "b/1.jpg")
    with pytest.raises(DataError, match=message):
        open_image_folder(root, label_map=tree(tmp_path, {"map.txt": text}) / "map.txt")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("labels.txt", "my b.jpg sea lion\na.jpg cat\n"),
        ("labels.txt", "D:\\set\\images\\my b.jpg\tsea lion\r\n./images/a.jpg\tcat\r\n"),
        ("Labels.CSV", "\ufeffid,breed\nmy b,sea lion\na,cat\n"),
        ("train.csv", "My export\n\nLabel;w;File\nsea lion;8;my b.jpg\n;;\ncat;8;a.jpg\n"),
        ("images/metadata.csv", 'file_name,label\n"my b.jpg","sea lion"\na.jpg,cat'),
        ("val_annotations.txt", "my b.jpg\tsea lion\t0\t1\t2\t3\na.jpg\tcat\t0\t1\t2\t3\n"),
    ],
)
@pytest.mark.filterwarnings("ignore:Left out the columns")
def test_a_flat_folder_with_a_list(tmp_path, name, text):
    tree(tmp_path, "images/a.jpg", "images/my b.jpg", {name: text})
    assert labelled(tmp_path) == {"data": [("my b.jpg", "sea lion"), ("a.jpg", "cat")]}


def test_numbers_in_a_list_are_the_labels(tmp_path):
    tree(tmp_path, "1.jpg", "2.jpg", "3.jpg", {"labels.csv": "label,id\n10,1\n2,2\n2,3\n"})
    assert labelled(tmp_path) == {"data": [("1.jpg", 10), ("2.jpg", 2), ("3.jpg", 2)]}


@pytest.mark.parametrize(
    ("text", "message", "labels"),
    [
        ("a.jpg,7,x\nb.jpg,2,x", "other than the file", [7, 2]),
        ("a.jpg,7\nb.jpg,n/a", "no number", ["7", "n/a"]),
    ],
)
def test_surprises_in_a_list_are_reported(tmp_path, text, message, labels):
    heading = ["file", "label", "note"][: text.count(",") // 2 + 1]
    tree(tmp_path, "a.jpg", "b.jpg", {"labels.csv": f"{','.join(heading)}\n{text}"})
    with pytest.warns(MindRecordWarning, match=message):
        assert [label for _, label in labelled(tmp_path)["data"]] == labels


def test_numbers_that_name_folders_are_names(tmp_path):
    tree(tmp_path, "train/1/a.jpg", "train/2/a.jpg", "val/a.jpg", "val/b.jpg")
    tree(tmp_path, {"val.txt": "a.jpg 0\nb.jpg 2\n"})
    with pytest.warns(MindRecordWarning, match="val has classes that train lacks: 0"):
        assert labelled(tmp_path)["val"] == [("a.jpg", "0"), ("b.jpg", "2")]


def test_lists_can_make_the_splits(tmp_path):
    lists = {"train_list.txt": "jpg/1.jpg 0\njpg/3.jpg 1\n", "val_list.txt": "jpg/2.jpg 1\n"}
    tree(tmp_path, "jpg/1.jpg", "jpg/2.jpg", "jpg/3.jpg", lists)
    assert labelled(tmp_path) == {"train": [("1.jpg", 0), ("3.jpg", 1)], "val": [("2.jpg", 1)]}


@pytest.mark.parametrize(
    ("name", "text", "given"),
    [
        ("val.txt", "1.JPEG 1\n2.JPEG 1\n3.JPEG 0\n", False),
        ("val/labels.txt", "1.JPEG n2\n2.JPEG n2\n3.JPEG n1\n", False),
        ("synsets.txt", "n2\nn2\nn1\n", True),
    ],
)
def test_imagenets_flat_validation_set(tmp_path, name, text, given):
    tree(tmp_path, "train/n1/1.JPEG", "train/n2/1.JPEG", {name: text})
    tree(tmp_path, "val/1.JPEG", "val/2.JPEG", "val/3.JPEG")
    assert labelled(tmp_path, label_map=tmp_path / name if given else None) == {
        "train": [("n1/1.JPEG", "n1"), ("n2/1.JPEG", "n2")],
        "val": [("1.JPEG", "n2"), ("2.JPEG", "n2"), ("3.JPEG", "n1")],
    }


def test_a_sample_submission_gives_no_labels(tmp_path):
    lists = {"train.csv": "id,label\n1.jpg,7\n", "sample_submission.csv": "id,label\n1.jpg,0\n"}
    with pytest.warns(MindRecordWarning, match="without a label"):
        found = labelled(tree(tmp_path, "train/1.jpg", "test/1.jpg", lists))
    assert found == {"train": [("1.jpg", 7)], "test": [("1.jpg", -1)]}


def test_one_list_for_several_splits(tmp_path):
    tree(tmp_path, "train/1.jpg", "test/1.jpg", {"labels.csv": "test/1.jpg,4\ntrain/1.jpg,5\n"})
    assert labelled(tmp_path) == {"train": [("1.jpg", 5)], "test": [("1.jpg", 4)]}


@pytest.mark.parametrize(
    ("name", "text", "labels"),
    [
        ("labels.csv", ",file,label\n0,1.jpg,a\n1,0.jpg,b\n", ["a", "b"]),
        ("labels.csv", ",id,breed\n0,1,a\n1,0,b\n", ["a", "b"]),
        ("labels.csv", "id,image_id,label\n0,1,a\n1,0,b\n", ["a", "b"]),
        ("labels.csv", "id,label\n1,10.0\n0,2.0\n", [10, 2]),
        ("_classes.csv", "filename, a, b\n1.jpg, 0, 1\n0.jpg, 1, 0\n", ["b", "a"]),
        (
            "solution.csv",
            "Id,Boxes\n1,n00000002 1 2 3 4 n00000002 5 6 7 8\n0,x\n",
            ["n00000002", "x"],
        ),
        (
            "metadata.jsonl",
            '{"file_name":"1.jpg","label":7}\n{"label":3,"file_name":"0.jpg"}',
            [7, 3],
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:Left out the columns")
def test_lists_as_tools_write_them(tmp_path, name, text, labels):
    tree(tmp_path, "0.jpg", "1.jpg", {name: text})
    assert labelled(tmp_path)["data"] == [("1.jpg", labels[0]), ("0.jpg", labels[1])]


@pytest.mark.filterwarnings("ignore:Left out the columns", "ignore:.*without a label")
def test_a_test_list_may_have_every_column_but_the_label(tmp_path):
    lists = {"trainLabels.csv": "id,sex,target\n1,f,3\n", "test.csv": "id,sex\n1,m\n"}
    tree(tmp_path, "train/1.jpg", "test/1.jpg", lists)
    assert labelled(tmp_path) == {"train": [("1.jpg", 3)], "test": [("1.jpg", -1)]}


def test_the_list_of_one_split_takes_no_images_of_another(tmp_path):
    lists = {"train.txt": "a/1.jpg 0\n", "val.txt": "1.jpg 1\n"}
    tree(tmp_path, "train/a/1.jpg", "train/b/1.jpg", "val/1.jpg", lists)
    with pytest.warns(MindRecordWarning, match=r"do not come from them.*train\.txt"):
        assert labelled(tmp_path)["val"] == [("1.jpg", "b")]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["a/1.jpg", "b/2.jpg", {"metadata.csv": "id,dx\n1,x\n2,y\n"}], r"metadata\.csv"),
        (["train/cat/1.jpg", "test/any/1.jpg"], "test has classes that train lacks: any"),
        (["train/Cat/1.jpg", "train/cat/1.jpg"], "'Cat' and 'cat' are two classes"),
        (["images/1.jpg", "masks/1.png"], "images is taken as a class"),
        (["1.jpg", {"labels.csv": "id,label\n1,a\n1,a\n"}], "more than once"),
    ],
)
def test_doubtful_labels_are_reported(tmp_path, files, message):
    with pytest.warns(MindRecordWarning, match=message):
        open_image_folder(tree(tmp_path, *files))


def test_a_copy_inside_the_data_is_no_class(tmp_path):
    tree(tmp_path, "set/a/1.jpg", "set/b/1.jpg", "set/set/a/1.jpg", "set/set/b/1.jpg")
    with pytest.raises(DataError, match="set/set repeats the folders beside it"):
        open_image_folder(tmp_path)


def test_a_destination_inside_the_source_is_no_class(tmp_path):
    tree(tmp_path, "ant/1.jpg", "wasp/1.jpg")
    for _ in range(2):
        mindrecord.convert(tmp_path, tmp_path / "out", overwrite=True)
        assert [row["label"] for row in mindrecord.open(tmp_path / "out")] == [0, 1]
    with pytest.raises(UsageError, match="counts as a class"):
        mindrecord.convert(tree(tmp_path, "made/"), tmp_path / "made")


def test_a_given_list_may_name_images_without_their_folders(tmp_path):
    tree(tmp_path, "part_1/a.jpg", "part_2/b.jpg", {"all.csv": "image_id,dx\nb,nv\na,mel\n"})
    rows = labelled(tmp_path, label_map=tmp_path / "all.csv")["data"]
    assert rows == [("part_2/b.jpg", "nv"), ("part_1/a.jpg", "mel")]


def test_the_numbers_of_a_map_name_no_images(tmp_path):
    tree(tmp_path, "train/a/x.jpg", "train/b/y.jpg", "test/0.jpg", {"map.txt": "b 0\na 1\n"})
    with pytest.warns(MindRecordWarning, match="without a label"):
        splits = open_image_folder(tmp_path, label_map=tmp_path / "map.txt")
    labels = {name: [row["label"] for row in rows_of(rows)] for name, rows in splits.items()}
    assert labels == {"train": [1, 0], "test": [-1]}


def test_a_given_list_outranks_class_folders(tmp_path):
    tree(tmp_path, "a/1.jpg", "b/1.jpg", {"all.txt": "b/1.jpg 4\n"})
    with pytest.warns(MindRecordWarning, match=r"no list has them.*a/1\.jpg"):
        assert labelled(tmp_path, label_map=tmp_path / "all.txt") == {"data": [("b/1.jpg", 4)]}


@pytest.mark.parametrize(
    ("lists", "message"),
    [
        ({"labels.txt": "gone.jpg 0\na.jpg 0\n"}, r"line 1: there is no gone\.jpg"),
        ({"labels.csv": "id,label\ngone,0\na,0\n"}, "line 2: there is no gone"),
        ({"labels.txt": "a.jpg 0\na.jpg 1\n"}, "line 2: a.jpg has another label on line 1"),
        ({"labels.jsonl": '{"file_name": "a.jpg"}\n{'}, r"labels\.jsonl, line 2"),
        ({"labels.csv": "id,x,y\n" + "a,0,1\n" * 100 + "a,1,1"}, "line 102: expected a 1 for one"),
        ({"labels.txt": "a.jpg 0 1\n"}, "any of 2 columns"),
        ({"labels.txt": "a.jpg 0\n", "labels2.txt": "a.jpg 1\n"}, "labels.txt and .*labels2.txt"),
    ],
)
def test_bad_lists(tmp_path, lists, message):
    with pytest.raises(DataError, match=message):
        labelled(tree(tmp_path, "a.jpg", lists))


def test_links_are_followed_but_loops_are_not(tmp_path):
    root = tree(tmp_path / "raw", "a/1.jpg")
    (root / "b").symlink_to(tree(tmp_path / "elsewhere", "2.jpg"))
    for link, target in ("a/self", "."), ("a/up", ".."), ("again", "."), ("b/self", "."):
        (root / link).symlink_to(target)
    assert labelled(root) == {"data": [("a/1.jpg", "a"), ("b/2.jpg", "b")]}


def test_names_that_are_not_utf8_are_escaped(tmp_path):
    name = os.fsdecode(b"caf\xe9/\xff.jpg")
    tree(tmp_path, name, "猫/一.jpg")
    assert labelled(tmp_path)["data"] == [("caf\\xe9/\\xff.jpg", "caf\\xe9"), ("猫/一.jpg", "猫")]
    assert rows_of(open_image_folder(tmp_path)["data"])[0]["image"] == picture(name)


def test_each_bad_file_is_one_bad_item(tmp_path):
    bad = {"a/2.jpg": "", "a/3.jpg": "<!DOCTYPE html>", "a/4.jpg": bytes(999), "a/7.jpg": "x"}
    tree(tmp_path, "a/1.jpg", {"a/8.pgm": "P2 1 1 9 5"}, bad)
    (tmp_path / "a/5.jpg").symlink_to("5.jpg")
    os.mkfifo(tmp_path / "a/6.jpg")
    os.truncate(tmp_path / "a/7.jpg", 2**28 + 1)
    source, errors = open_image_folder(tmp_path)["data"], []
    batches = [batch for part in source.partitions() for batch in source.scan(part, errors.append)]
    assert [name for batch in batches for name in batch["file_name"]] == ["a/1.jpg", "a/8.pgm"]
    causes = ["empty", "not an image", "not an image", "symbolic links", "not a file", "limit"]
    for number, (error, cause) in enumerate(zip(errors, causes, strict=True), start=2):
        assert f"a/{number}.jpg" in str(error) and cause in str(error)


def test_depth_is_limited(tmp_path):
    with pytest.raises(DataError, match="nested more than 64"):
        open_image_folder(tree(tmp_path, "a/1.jpg", "b/" * 70 + "1.jpg"))


def test_the_fingerprint_follows_the_data_but_not_its_place(tmp_path):
    def fingerprint(name):
        return open_image_folder(tmp_path / name)["data"].fingerprint()

    shutil.copytree(tree(tmp_path / "one", "a/1.jpg"), tmp_path / "two")
    assert fingerprint("one") == fingerprint("two")
    tree(tmp_path / "two", {"a/1.jpg": picture("other", (9, 9))})
    assert fingerprint("one") != fingerprint("two")


def test_tables_with_a_plot_are_not_an_image_folder(tmp_path):
    assert not FORMATS[0].detect(tree(tmp_path, "plots/loss.png", {"train.csv": "a,b\n1,2\n"}))


@pytest.mark.parametrize(
    ("name", "content", "classes"),
    [
        ("map.txt", "stop\nyield\nspeed 30\n", ["stop", "yield", "speed 30"]),
        ("map.txt", "10 cents\nnote\n", ["10 cents", "note"]),
        ("map.txt", "My classes\nof today\nowl 1\nfox 0\n", ["fox", "owl"]),
        ("map.txt", "1: sea lion\n0 : fox\n", ["fox", "sea lion"]),
        ("map.txt", "sea lion: 1\nfox : 0\n", ["fox", "sea lion"]),
        ("map.csv", "class_name\nowl\nfox\n", ["owl", "fox"]),
        ("map.csv", "class\nowl\nfox\n", ["owl", "fox"]),
        ("map.txt", "label\nbottle\n", ["label", "bottle"]),
    ],
)
def test_a_map_names_the_numbers_of_a_list(tmp_path, name, content, classes):
    listed = {"labels.txt": "a.png 1\nb.png 0\nc.png 0\nd.png 0\n"}
    raw = tree(tmp_path / "raw", "a.png", "b.png", "c.png", "d.png", listed)
    [source] = open_image_folder(raw, label_map=tree(tmp_path, {name: content}) / name).values()
    assert source.metadata.classes == {"label": classes}
    assert [row["label"] for row in rows_of(source)] == [1, 0, 0, 0]

import pytest

import mindrecord
from mindrecord.errors import DataError, MindRecordWarning
from mindrecord.sources.webdataset.finding import detect, find_splits
from mindrecord.sources.webdataset.source import open_webdataset
from tests.sources.contract import rows_of
from tests.sources.images.samples import annotation, picture, tree
from tests.sources.webdataset.shards import labelled, pack, table

BOX = b"0 0.5 0.5 0.25 0.25\r\n"


def pairs(suffix, content, count=2):
    files = ({f"d/{n}.png": picture("a"), f"d/{n}.{suffix}": content} for n in range(count))
    return {name: content for pair in files for name, content in pair.items()}


def named(names):
    return dict.fromkeys(names.split(), b"1")


@pytest.mark.parametrize(
    "members",
    [
        named("a.jpg a.cls"),
        named("README.md a.jpg a.cls classes.txt b.jpg b.cls"),
        named("a.jpg a.txt b.jpg b.txt c.jpg"),
        named("cat/1.jpg cat/1.json dog/1.jpg dog/1.json"),
        named("s1.0.jpg s1.1.jpg s2.0.jpg s2.1.jpg"),
        named("x/._a.jpg x/a.jpg x/._a.cls x/a.cls"),
    ],
    ids=" ".join,
)
def test_samples_of_several_members_are_detected(tmp_path, members):
    assert detect(pack(tmp_path / "a.tar", members)) and detect(tmp_path)


@pytest.mark.parametrize(
    "members",
    [
        named("cat/1.jpg cat/1.png cat/2.jpg dog/1.jpg"),
        named("cat/._1.jpg cat/1.jpg dog/._1.jpg dog/1.jpg"),
        named("train/cat.0.jpg train/cat.1.jpg train/dog.0.jpg train/dog.1.jpg"),
        named("a_jpg.rf.9e.jpg a_jpg.rf.9e.txt b_jpg.rf.1c.jpg b_jpg.rf.1c.txt"),
        named("Annotations/a.xml Annotations/b.xml JPEGImages/a.jpg JPEGImages/b.jpg"),
        named("annotations/instances.json images/a.jpg images/b.jpg"),
        named("cifar/batches.meta cifar/data_batch_1 cifar/readme.html"),
        named("2024.05.01.jpg 2024.05.02.jpg 2024.06.01.jpg"),
        named("img.v1.001.jpg img.v1.001.txt img.v1.002.jpg img.v1.002.txt"),
        named("test.de test.en train.de train.en"),
        named("m-train.tfrecord-00000-of-00002 m-train.tfrecord-00001-of-00002"),
        pairs("txt", b"") | named("d/obj.names"),
        pairs("txt", BOX, 70) | named("data.yaml"),
        named("classes.txt") | pairs("xml", annotation().encode()),
        {},
    ],
    ids=range(15),
)
def test_an_archived_folder_is_not_detected(tmp_path, members):
    assert not detect(pack(tmp_path / "train-000000.tar", members)) and not detect(tmp_path)


@pytest.mark.parametrize(
    ("suffix", "content", "other"), [("txt", BOX, "yolo"), ("xml", annotation().encode(), "voc")]
)
def test_boxes_without_class_names_need_a_format(tmp_path, suffix, content, other):
    tar = pack(tmp_path / "a.tar", pairs(suffix, content))
    assert detect(tar)
    with pytest.raises(DataError, match=f'format="{other}".*format="webdataset"'):
        mindrecord.convert(tar, tmp_path / "out")
    assert mindrecord.convert(tar, tmp_path / "out", format="webdataset") == {"data": 2}


def test_class_folders_are_unpacked_unless_the_format_is_given(tmp_path):
    tar = pack(tmp_path / "a.tar", {"cat/1.png": picture("a"), "dog/1.png": picture("b")})
    assert mindrecord.convert(tar, tmp_path / "folder").format == "imagefolder"
    mindrecord.convert(tar, tmp_path / "out", format="webdataset")
    assert table(tmp_path / "out")["key"] == ["cat/1", "dog/1"]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("00000 00001", True),
        ("train-0 val-0", True),
        ("train2017 val2017", False),
        ("n01440764 n01443537", False),
    ],
)
def test_samples_of_one_member_need_numbered_files(tmp_path, names, expected):
    for name in names.split():
        pack(tmp_path / f"{name}.tar", named(f"{name}.jpg"))
    assert detect(tmp_path) == detect(tmp_path / "*.tar") == expected


def test_a_stray_tar_neither_hides_a_table_nor_joins_the_shards(tmp_path):
    pack(tmp_path / "table/old.tgz", labelled([1]))
    (tmp_path / "table/rows.csv").write_text("a,b\n" + "1,2\n" * 100)
    assert not detect(tmp_path / "table")

    pack(tmp_path / "raw/a.tar", labelled([1]))
    pack(tmp_path / "raw/b.tar", named("2.bin"))
    pack(tmp_path / "raw/tools.tar", named("tools/main.c"))
    with pytest.warns(MindRecordWarning, match=r"not shards: tools\.tar"):
        assert mindrecord.convert(tmp_path / "raw", tmp_path / "out") == {"data": 2}


def test_shards_outrank_a_few_pictures_but_not_class_folders(tmp_path):
    for number in 0, 1:
        pack(tmp_path / f"images-{number}.tar", named(f"cat/{number}.png"))
    assert detect(tree(tmp_path, "overview.png", "cat/0.png"))
    assert not detect(tree(tmp_path, "dog/0.png"))


def test_names_and_folders_give_the_splits(tmp_path):
    splits = {
        "data": ["00000.tar"],
        "test": ["test/train-set-0.tar"],
        "dev": ["devset-0.tar"],
        "train": ["cc-train-0000.tar", "cc-train-0001.tar"],
        "validation": ["cc-Validation-0000.TAR"],
    }
    paths = {s: [pack(tmp_path / n, labelled([1])) for n in names] for s, names in splits.items()}
    assert find_splits(tmp_path) == paths


def test_copies_gaps_and_mixtures_are_not_passed_over(tmp_path):
    for name in "0.tar", "2.tar":
        pack(tmp_path / "en" / name, labelled([1]))
    with pytest.warns(MindRecordWarning, match="No file has the number 1"):
        find_splits(tmp_path)
    pack(tmp_path / "en/1.tar", labelled([2]))
    pack(tmp_path / "fr/3.tar", labelled([3]))
    with pytest.warns(MindRecordWarning, match="joins en/0.tar, fr/3.tar"):
        find_splits(tmp_path)
    pack(tmp_path / "en/1.tar.gz", labelled([2]))
    with pytest.raises(DataError, match=r"1\.tar\.gz may hold the same rows"):
        find_splits(tmp_path)


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("s-*.tar", [8, 9, 10]),
        ("s-{08..09}.tar", [8, 9]),
        ("s-{10..08}.tar", [10, 9, 8]),
        ("s-0{8..9}.t*", [8, 9]),
        ("s-{10,08}.tar", [10, 8]),
        ("s-10.tar::s-{09..10}.tar", [10, 9]),
    ],
)
def test_patterns(tmp_path, monkeypatch, pattern, expected):
    monkeypatch.chdir(tmp_path)
    for number in 8, 9, 10:
        pack(tmp_path / f"s-{number:02}.tar", labelled([number]))
    path = (tmp_path / pattern).relative_to(tmp_path)
    assert detect(path)
    assert [row["cls"] for row in rows_of(open_webdataset(path)["data"])] == expected


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        ("{0..1}.tar", r"1\.tar does not exist"),
        ("{0..999999999999}.tar", "limit"),
        ("${NUMBER}.tar", "no tar files"),
        ("pipe:cat 0.tar", "no tar files"),
    ],
)
def test_patterns_that_are_refused(tmp_path, monkeypatch, pattern, cause):
    monkeypatch.setenv("NUMBER", "0")
    pack(tmp_path / "0.tar", labelled([1]))
    with pytest.raises(DataError, match=cause):
        find_splits(tmp_path / pattern)


def test_shards_that_are_named_after_classes_are_pointed_out(tmp_path):
    for number, name in enumerate(["cat-0.tar", "cat-1.tar", "dog-0.tar"]):
        pack(tmp_path / name, labelled([number]))
    with pytest.warns(MindRecordWarning, match="data joins cat-0.tar, dog-0.tar"):
        assert len(find_splits(tmp_path)["data"]) == 3

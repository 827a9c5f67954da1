"""Folders that are not classes, and labels that are not what they seem."""

import shutil

import pytest

import mindrecord
from mindrecord.errors import DataError, MindRecordWarning, UsageError
from mindrecord.sources.formats import find_format
from mindrecord.sources.images.imagefolder.formats import open_audio_folder, open_image_folder
from tests.sources.contract import check_source, rows_of
from tests.sources.images.samples import labelled, sound, tree


def test_splits_below_the_classes(tmp_path):
    tree(tmp_path, "fox/Train/1.png", "fox/test/2.png", "owl/owl_train/a/3.png", "yak/train/4.png")
    assert labelled(tmp_path) == {
        "test": [("fox/test/2.png", "fox")],
        "train": [
            ("fox/Train/1.png", "fox"),
            ("owl/owl_train/a/3.png", "owl"),
            ("yak/train/4.png", "yak"),
        ],
    }


def test_what_lies_beside_the_splits_of_a_class_is_reported(tmp_path):
    tree(tmp_path, "nut/train/1.png", "nut/test/2.png", "nut/extra/2.png", "bolt/train/3.png")
    with pytest.warns(MindRecordWarning, match="in no split.*nut/extra"):
        assert [len(rows) for rows in labelled(tmp_path).values()] == [1, 2]


def test_one_class_may_have_a_folder_called_train(tmp_path):
    tree(tmp_path, "animal/fox/1.png", "toy/test/1.png", "toy/train/2.png", "plant/oak/1.png")
    assert list(labelled(tmp_path)) == ["data"]


@pytest.mark.parametrize(
    "folders", [("crops_test", "crops_train", "query"), ("testA", "testB", "trainA", "trainB")]
)
@pytest.mark.filterwarnings("ignore:.*no class folders")
def test_flat_splits_beside_other_folders_are_no_classes(tmp_path, folders):
    tree(tmp_path, *(f"{name}/{n}.png" for n, name in enumerate(folders)))
    with pytest.warns(MindRecordWarning, match=f"splits too: .*{folders[2]}"):
        splits = open_image_folder(tmp_path)
    assert list(splits) == [name.lower() for name in folders]
    assert all("label" not in split.schema for split in splits.values())


def test_a_class_with_the_name_of_a_split_is_reported(tmp_path):
    with pytest.warns(MindRecordWarning, match="crops_test is taken as a class"):
        open_image_folder(tree(tmp_path, "crops_test/1.png", "query/2.png"))


FOOD = "images/pie/1.jpg", "images/rib/2.jpg", "images/pie/3.jpg"


@pytest.mark.parametrize(
    "lists",
    [
        {"meta/train.txt": "rib/2\npie/1\n", "meta/test.txt": "pie/3\n"},
        {"TrainImages.txt": "rib/2.jpg\r\npie/1.jpg\r\n", "TestImages.txt": "pie/3.jpg"},
        {"meta/train.txt": "rib/2.jpg 1\npie/1.jpg 0\n", "meta/test.txt": "pie/3.jpg 0\n"},
    ],
)
def test_lists_deal_class_folders_to_splits(tmp_path, lists):
    assert labelled(tree(tmp_path, *FOOD, lists)) == {
        "test": [("pie/3.jpg", "pie")],
        "train": [("rib/2.jpg", "rib"), ("pie/1.jpg", "pie")],
    }


def test_lists_of_splits_that_do_not_fit(tmp_path):
    tree(tmp_path, *FOOD, {"meta/train.txt": "pie/1\npie/9\n", "meta/test.txt": "pie/3\n"})
    with (
        pytest.warns(MindRecordWarning, match=r"no list has them.*rib/2\.jpg"),
        pytest.raises(DataError, match=r"train\.txt, line 2: there is no pie/9"),
    ):
        labelled(tmp_path)
    tree(tmp_path, {"meta/train2.txt": "rib/2\n"})
    with pytest.warns(MindRecordWarning, match=r"do not come from them.*meta/test\.txt"):
        assert len(labelled(tmp_path)["data"]) == 3


@pytest.mark.parametrize("inside", ["scans", "train/train"])
def test_a_copy_inside_the_data_is_refused(tmp_path, inside):
    raw = tree(tmp_path / "raw", "train/a/1.png", "train/b/2.png", "test/a/3.png")
    shutil.move(shutil.copytree((raw / inside).parent, tmp_path / "copy"), raw / inside)
    with pytest.raises(DataError, match=f"{inside} repeats the folders beside it"):
        mindrecord.convert(raw, tmp_path / "out")
    assert mindrecord.convert(raw, tmp_path / "out", exclude=[inside]) == {"test": 1, "train": 2}


@pytest.mark.parametrize(("one", "other"), [("pets_v1", "pets_v2"), ("Pets", "more/pets")])
def test_two_versions_are_no_classes(tmp_path, one, other):
    for name in one, other:
        tree(tmp_path / name, "cat/1.png", "dog/2.png")
    with pytest.raises(DataError, match="two versions of one dataset"):
        open_image_folder(tmp_path)


def test_classes_may_have_the_same_folders(tmp_path):
    tree(tmp_path, "cat/day/1.png", "cat/night/1.png", "dog/day/1.png", "dog/night/1.png")
    assert [name for _, name in labelled(tmp_path)["data"]] == ["cat", "cat", "dog", "dog"]


def test_more_folders_in_each_class_than_classes_are_reported(tmp_path):
    tree(tmp_path, *(f"{a}/{b}/{a}.png" for a in ("big", "wet") for b in ("ash", "elm", "oak")))
    with pytest.warns(MindRecordWarning, match="same folders in them: ash, elm, oak"):
        assert [name for _, name in labelled(tmp_path)["data"]] == ["big"] * 3 + ["wet"] * 3


def test_numbered_classes_keep_mindspores_order(tmp_path):
    raw = tree(tmp_path / "raw", "0/a.png", "1/b.png")
    assert len(labelled(raw)["data"]) == 2
    with pytest.warns(MindRecordWarning, match="'10' gets the label 2.*`10 10`"):
        source = open_image_folder(tree(raw, "2/c.png", "10/d.png"))["data"]
    assert source.metadata.classes == {"label": ["0", "1", "10", "2"]}
    given = tree(tmp_path, {"map.txt": "0 0\n1 1\n2 2\n10 10\n"}) / "map.txt"
    rows = rows_of(open_image_folder(raw, label_map=given)["data"])
    assert [row["label"] for row in rows] == [0, 1, 10, 2]


@pytest.mark.parametrize("separator", [" ", "|", ";"])
def test_several_tags(tmp_path, separator):
    table = f'file,tags\na,"haze{separator}road"\nb,road\nc,"sea{separator}haze"\nd,\n'
    tree(tmp_path, "a.png", "b.png", "c.png", "d.png", {"labels.csv": table})
    with pytest.warns(MindRecordWarning) as caught:
        open_image_folder(tmp_path)
    assert f'tag_separator="{separator}"' in str(caught[0].message)
    source = open_image_folder(tmp_path, tag_separator=separator)["data"]
    assert source.metadata.classes == {"labels": ["haze", "road", "sea"]}
    assert [row["labels"].tolist() for row in check_source(source)] == [[0, 1], [1], [2, 0], []]


def test_tags_need_a_list(tmp_path):
    with pytest.raises(UsageError, match="needs a list"):
        open_image_folder(tree(tmp_path, "a/1.png", "b/2.png"), tag_separator=" ")


def test_a_class_may_have_two_words(tmp_path):
    table = "file,label\na,polar bear\nb,bear\nc,sea lion\n"
    assert (
        len(labelled(tree(tmp_path, "a.png", "b.png", "c.png", {"labels.csv": table}))["data"]) == 3
    )


@pytest.mark.parametrize(
    "strays", [["assets/logo.png"], ["figures/1.png", {"README.md": "x"}], ["preview.png"]]
)
def test_a_repositorys_pictures_are_no_class(tmp_path, strays):
    raw = tree(tmp_path / "raw", "images/a.png", "images/b.png", *strays)
    tree(raw, {"labels.csv": "a.png,1\nb.png,0\n"})
    with pytest.warns(MindRecordWarning, match=strays[0]):
        mindrecord.convert(raw, tmp_path / "out")
    assert [row["label"] for row in mindrecord.open(tmp_path / "out")] == [1, 0]


def sounds(root, *names):
    return tree(root, {name: sound(name) for name in names})


def heard(root):
    assert find_format(root).name == "audiofolder"
    return {
        name: [(row["file_name"], s.metadata.classes["label"][row["label"]]) for row in rows_of(s)]
        for name, s in open_audio_folder(root).items()
    }


def test_audio_in_class_folders(tmp_path):
    sounds(tmp_path, "train/no/1.WAV", "train/yes/2.flac", "dev/yes/3.opus")
    assert heard(tmp_path)["train"] == [("no/1.WAV", "no"), ("yes/2.flac", "yes")]
    assert check_source(open_audio_folder(tmp_path)["dev"]) == [
        {"audio": sound("dev/yes/3.opus"), "label": 1, "file_name": "yes/3.opus"}
    ]


def test_speech_commands(tmp_path):
    sounds(tmp_path, "bed/a.wav", "bed/b.wav", "up/a.wav", "_background_noise_/hum.wav")
    tree(tmp_path, {"validation_list.txt": "bed/b.wav\n", "testing_list.txt": "up/a.wav\n"})
    assert heard(tmp_path) == {
        "test": [("up/a.wav", "up")],
        "train": [("bed/a.wav", "bed")],
        "val": [("bed/b.wav", "bed")],
    }


@pytest.mark.parametrize("folders", [("fold1/", "fold2/"), ("", "")])
def test_a_table_aside_gives_the_classes(tmp_path, folders):
    sounds(tmp_path, f"audio/{folders[0]}1.wav", f"audio/{folders[1]}2.wav")
    tree(tmp_path, {"meta/sounds.csv": "slice_file_name,fold,class\n2.wav,2,dog\n1.wav,1,horn\n"})
    with pytest.warns(MindRecordWarning, match="its label: fold"):
        rows = heard(tmp_path)["data"]
    assert rows == [(f"{folders[1]}2.wav", "dog"), (f"{folders[0]}1.wav", "horn")]


def test_audio_may_start_with_text_or_silence_but_is_no_page(tmp_path):
    files = {"a/1.sph": "NIST_1A\n   1024\n", "a/2.mp3": bytes(999), "b/3.wav": "<html>"}
    source = open_audio_folder(tree(tmp_path, files))["data"]
    assert source.take([0, 1])["audio"].tolist() == [b"NIST_1A\n   1024\n", bytes(999)]
    with pytest.raises(DataError, match=r"3\.wav: it is not audio"):
        source.take([2])


def test_a_numbered_part_among_the_classes_is_reported(tmp_path):
    tree(tmp_path, "extra/1.png", "fold1/2.png")
    with pytest.warns(MindRecordWarning, match="fold1 is taken as a class"):
        assert labelled(tmp_path) == {"data": [("extra/1.png", "extra"), ("fold1/2.png", "fold1")]}


def test_several_numbers_in_a_cell_look_like_tags(tmp_path):
    tree(tmp_path, "a.png", "b.png", {"labels.csv": "file,label\na.png,16 0\nb.png,7 1\n"})
    with pytest.warns(MindRecordWarning, match="'16 0' looks like several tags"):
        assert labelled(tmp_path) == {"data": [("a.png", "16 0"), ("b.png", "7 1")]}


def test_a_table_of_any_name_does_not_hide_a_few_images(tmp_path):
    raw = tree(tmp_path / "raw", "a.png", "b.png", {"birds.csv": "file,kind\na.png,x\nb.png,y\n"})
    with pytest.warns(MindRecordWarning, match=r"birds\.csv|no list of labels"):
        [left_out] = mindrecord.convert(raw, tmp_path / "out").account.left_out
    assert left_out.examples == ["birds.csv"]
    assert [row["file_name"] for row in mindrecord.open(tmp_path / "out")] == ["a.png", "b.png"]

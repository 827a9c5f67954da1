import io

import pytest
from PIL import Image

import mindrecord
from mindrecord.errors import DataError, MindRecordWarning
from mindrecord.sources.formats import find_format
from mindrecord.sources.images.pairs.formats import open_pairs
from tests.sources.contract import check_source, rows_of
from tests.sources.images.samples import noise, picture, sound, tree

CITY = "leftImg8bit/val/ulm/ulm_00000{}_000019_leftImg8bit.png"
CITY_MASK = "gtFine/val/ulm/ulm_00000{}_000019_gtFine_labelIds.png"


@pytest.mark.parametrize(
    ("image", "mask", "split"),
    [
        ("images/{}.jpg", "masks/{}.png", "data"),
        ("set/Images/image_{}.png", "set/Masks/gt_{}.png", "data"),
        ("imgs/x{}.jpg", "masks/x{}_mask.gif", "data"),
        ("images/{}_sat.jpg", "masks/{}_mask.png", "data"),
        ("train/{}_sat.jpg", "train/{}_mask.png", "train"),
        ("train/images/{}.tif", "train/gt/{}.tif", "train"),
        ("Train/Rural/images_png/{}.png", "Train/Rural/masks_png/{}.png", "train"),
        ("train/{}.png", "trainannot/{}.png", "train"),
        ("train/{}.png", "train_labels/{}_L.png", "train"),
        ("train/image/{}.png", "train/label/{}.png", "train"),
        ("images_prepped_train/{}.png", "annotations_prepped_train/{}.png", "train"),
        ("images/validation/{}.jpg", "annotations/val/{}.png", "validation"),
        ("training/images/2{}_training.tif", "training/1st_manual/2{}_manual1.gif", "training"),
        ("images/{}/a.png", "masks/{}/a.png", "data"),
        ("PNGImages/Ped0{}.png", "PedMasks/Ped0{}_mask.png", "data"),
        (CITY, CITY_MASK, "val"),
    ],
)
def test_layouts_of_masks(tmp_path, image, mask, split):
    pairs = [(image.format(n), mask.format(n)) for n in (1, 2)]
    tree(tmp_path, *(name for pair in pairs for name in pair))
    assert find_format(tmp_path).name == "pairs"
    assert {name: rows_of(source) for name, source in open_pairs(tmp_path).items()} == {
        split: [{"image": picture(i), "mask": picture(m), "file_name": i} for i, m in pairs]
    }


def test_of_cityscapes_masks_the_class_ids_are_taken(tmp_path):
    kinds = "color.png", "instanceIds.png", "labelTrainIds.png", "polygons.json"
    others = [CITY_MASK.format(1).replace("labelIds.png", kind) for kind in kinds]
    raw = tree(tmp_path / "raw", CITY.format(1), CITY_MASK.format(1), *others)
    [left_out] = mindrecord.convert(raw, tmp_path / "out").account.left_out
    assert left_out.files == 4
    assert mindrecord.open(tmp_path / "out")[0]["mask"] == picture(CITY_MASK.format(1))


@pytest.mark.parametrize("test", ["test/images/1.png", "test/1.png"])
def test_an_absent_mask_is_a_missing_value(tmp_path, test):
    raw = tree(tmp_path / "raw", "train/images/1.png", "train/masks/1.png", test)
    with pytest.warns(MindRecordWarning, match=f"mask is a missing value for {test}"):
        mindrecord.convert(raw, tmp_path / "out")
        check_source(open_pairs(raw)["test"])
    masks = [mindrecord.open(tmp_path / "out", s).to_arrow().read_all() for s in ("train", "test")]
    assert [each["mask"].to_pylist() for each in masks] == [[picture("train/masks/1.png")], [None]]


def test_only_the_last_images_may_have_masks(tmp_path):
    tree(tmp_path, *(f"images/{n:03}.png" for n in range(120)), "masks/118.png", "masks/119.png")
    assert find_format(tmp_path).name == "pairs"
    with pytest.warns(MindRecordWarning, match="mask is a missing value"):
        masks = [row["mask"] for row in rows_of(open_pairs(tmp_path)["data"])]
    assert masks == [b""] * 118 + [picture("masks/118.png"), picture("masks/119.png")]


def test_a_mask_without_its_image_is_reported(tmp_path):
    raw = tree(tmp_path / "raw", "images/1.png", "masks/1.png", "masks/2.png")
    with pytest.warns(MindRecordWarning, match=r"no pair: masks/2\.png"):
        assert mindrecord.convert(raw, tmp_path / "out") == {"data": 1}


def test_two_masks_for_an_image_are_refused(tmp_path):
    with pytest.raises(DataError, match=r"masks/1\.bmp and .*masks/1\.png.*exclude"):
        open_pairs(tree(tmp_path, "images/1.png", "masks/1.png", "masks/1.bmp"))


@pytest.mark.parametrize(
    "paths",
    [
        {"HR": "HR/{}.png", "LR": "LR/{}.png"},
        {"input": "train/input/{}.png", "target": "train/target/{}.jpg"},
        {"GT": "GT/{}.png", "hazy": "hazy/{}.png"},
        {"A": "train/A/{}.png", "B": "train/B/{}.png", "label": "train/label/{}.png"},
        {"image": "images/{}.png", "mask": "masks/{}.png", "depth": "depth/{}.png"},
        {
            "DIV2K_HR": "DIV2K_train_HR/{}.png",
            "DIV2K_LR_bicubic_X2": "DIV2K_train_LR_bicubic/X2/{}x2.png",
            "DIV2K_LR_bicubic_X3": "DIV2K_train_LR_bicubic/X3/{}x3.png",
        },
    ],
    ids=" ".join,
)
def test_other_pairs_have_a_column_for_each_folder(tmp_path, paths):
    tree(tmp_path, *(path.format(n) for path in paths.values() for n in (1, 2)))
    assert find_format(tmp_path).name == "pairs"
    [source] = open_pairs(tmp_path).values()
    first = next(iter(paths.values()))
    assert check_source(source) == [
        {name: picture(path.format(n)) for name, path in paths.items()}
        | {"file_name": first.format(n)}
        for n in (1, 2)
    ]


@pytest.mark.parametrize(
    "classes",
    [
        ("cat", "dog"),
        ("A", "B"),
        ("with_mask", "without_mask"),
        ("mask", "normal"),
        ("cat_images", "dog_images"),
        ("train/mask", "train/no_mask"),
        ("WithMasks", "WithoutMasks"),
        ("left", "right", "up", "down"),
    ],
)
def test_classes_may_have_the_same_file_names(tmp_path, classes):
    tree(tmp_path, *(f"{name}/{n}.png" for name in classes for n in range(4)))
    assert find_format(tmp_path).name == "imagefolder"


def test_names_that_suit_both_need_a_choice(tmp_path, run):
    raw = tree(tmp_path / "raw", "noisy/1.png", "clean/1.png")
    message = run("convert", raw, tmp_path / "out", status=1).stderr
    assert "clean and noisy" in message and "--format pairs" in message
    assert mindrecord.convert(raw, tmp_path / "one", format="pairs") == {"data": 1}
    assert mindrecord.convert(raw, tmp_path / "two", format="imagefolder") == {"data": 2}


def test_the_sides_may_lie_in_scenes_with_the_same_file_names(tmp_path):
    tree(tmp_path, *(f"{scene}/{side}/1.png" for scene in "xyz" for side in ("blur", "sharp")))
    with pytest.raises(DataError, match="blur and sharp have the same file names"):
        find_format(tmp_path)
    sharp = [row["sharp"] for row in rows_of(open_pairs(tmp_path)["data"])]
    assert sharp == [picture(f"{scene}/sharp/1.png") for scene in "xyz"]


def test_paired_sounds_are_reported(tmp_path):
    raw = tree(tmp_path / "raw", {name: sound(name) for name in ("clean/1.wav", "noisy/1.wav")})
    with pytest.warns(MindRecordWarning, match="clean and noisy have the same file names"):
        mindrecord.convert(raw, tmp_path / "out")
    assert [row["label"] for row in mindrecord.open(tmp_path / "out")] == [0, 1]


def test_classes_whose_pictures_look_like_pairs_are_reported(tmp_path):
    for n in range(3):
        for name, side in ("big", 64), ("small", 32):
            image = Image.fromarray(noise(8, 8, seed=n)).resize((side, side))
            image.save(file := io.BytesIO(), "PNG")
            tree(tmp_path, {f"{name}/{n}.png": file.getvalue()})
    with pytest.warns(MindRecordWarning, match="big and small have the same file names and pic"):
        assert find_format(tmp_path).name == "imagefolder"
    assert list(open_pairs(tmp_path)["data"].schema) == ["big", "small", "file_name"]


def test_the_public_sample(corpus, tmp_path):
    with pytest.warns(MindRecordWarning, match=r"dataset_meta\.json"):
        mindrecord.convert(corpus / "sources/masks", tmp_path)
    masks = [(corpus / f"sources/masks/masks/000{n}.png").read_bytes() for n in (1, 2)]
    assert [row["mask"] for row in mindrecord.open(tmp_path)] == masks

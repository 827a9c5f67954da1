"""Every file of a source is used, is litter, or is reported."""

import json

import pytest

import mindrecord
from mindrecord import MindRecordWarning
from tests.sources.accounting import check_account
from tests.sources.images.samples import annotation, manifest_line, tree

PUBLIC = [
    "sources/audio",
    "sources/celeba",
    "sources/cifar10-python",
    "sources/cifar100-python",
    "sources/masks",
    "sources/metadata-audio",
    "sources/metadata-images",
    "sources/mnist-gz",
    "field/imagefolder-splits-below-classes",
    "field/imagefolder-paired-folders",
    "field/imagefolder-several-tags",
    "messy/imagefolder-val-lacks-a-class",
]


@pytest.mark.parametrize("name", PUBLIC)
def test_an_added_file_changes_the_rows_or_the_report(corpus, tmp_path, name):
    check_account(corpus / name, tmp_path)


@pytest.fixture
def raw(tmp_path):
    others = {"README.md": "x", "train/a/.DS_Store": "x", ".git/config": "x", "train/a/1.xml": "x"}
    return tree(tmp_path / "raw", "train/a/1.png", "train/b/2.png", "val/a/3.png", others)


@pytest.mark.parametrize("flags", [[], ["--dry-run"]])
def test_the_summary_shows_the_account(raw, tmp_path, run, flags):
    result = run("convert", raw, tmp_path / "out", "--split", "train", *flags)
    assert result.stdout.splitlines()[2:6] == [
        "Files: 2 used, 3 left out, 2 litter.",
        "  1 left out, as they are not images: train/a/1.xml",
        "  1 left out, as they are documentation, code or bookkeeping: README.md",
        "  1 left out, as their split was not asked for: val/a/3.png",
    ]
    assert "1.xml" in result.stderr
    assert "README" not in result.stderr


def test_the_account_stays_short(raw, tmp_path, run):
    tree(raw, {f"more/{n // 9}/{n}.x{n % 30}": "x" for n in range(300)})
    files = json.loads(run("convert", raw, tmp_path / "out", "--json").stdout)["files"]
    assert (files["used"], files["litter"]) == (3, 2)
    [group] = [each for each in files["left_out"] if "does not read" in each["reason"]]
    assert (group["files"], sum(group["suffixes"].values()), group["harmless"]) == (300, 300, False)
    assert (len(group["examples"]), len(group["suffixes"])) == (8, 9)


@pytest.mark.parametrize(
    ("patterns", "rows", "count"),
    [
        (["*.xml"], {"train": 2, "val": 1}, 1),
        (["*.xml", "val"], {"train": 2}, 2),
        (["./train/a/*.xml", "train/b/"], {"train": 1, "val": 1}, 2),
    ],
)
def test_exclude(raw, tmp_path, patterns, rows, count):
    converted = mindrecord.convert(raw, tmp_path / "out", exclude=patterns)
    assert converted == rows
    assert [g.files for g in converted.account.left_out if "exclude" in g.reason.text] == [count]


def test_a_linked_folder_is_accounted_for_once(raw, tmp_path):
    (raw / "train/a/up").symlink_to("..")
    (raw / "val/b").symlink_to(tree(tmp_path / "elsewhere", "4.png", {"4.txt": "x"}))
    with pytest.warns(MindRecordWarning, match=r"val/b/4\.txt"):
        account = mindrecord.convert(raw, tmp_path / "out").account
    assert (account.used, sum(group.files for group in account.left_out)) == (4, 4)


VOC = ["JPEGImages/1.jpg", "JPEGImages/2.jpg", {f"Annotations/{n}.xml": annotation() for n in "12"}]
FLAT = ["images/1.jpg", "images/2.jpg"]


@pytest.mark.parametrize(
    ("files", "pattern", "kept"),
    [
        (VOC, "1.jpg", ["2.jpg"]),
        ([*VOC, {"ImageSets/Main/train.txt": "1\n2\n"}], "1.*", ["2.jpg"]),
        ([*VOC, {"ImageSets/Main/train.txt": "1\n2\n"}], "1.xml", ["2.jpg"]),
        ([*FLAT, {"labels.csv": "id,label\n1,a\n2,b\n"}], "1.jpg", ["2.jpg"]),
        ([*FLAT, {"labels.txt": "images/1.jpg a\nimages/2.jpg b\n"}], "images/1.jpg", ["2.jpg"]),
        (
            [*(f"fold{n}/{n}.jpg" for n in "123"), {"labels.txt": "1.jpg a\n2.jpg b\n3.jpg a\n"}],
            "fold1",
            ["fold2/2.jpg", "fold3/3.jpg"],
        ),
        (
            ["a/1.jpg", "a/2.jpg", "b/3.jpg", {"train.txt": "a/1\na/2\n", "test.txt": "b/3\n"}],
            "1.jpg",
            ["a/2.jpg", "b/3.jpg"],
        ),
    ],
)
def test_what_describes_an_excluded_file_goes_with_it(tmp_path, files, pattern, kept):
    out = tmp_path / "out"
    splits = mindrecord.convert(tree(tmp_path / "raw", *files), out, exclude=[pattern])
    assert sorted(row["file_name"] for s in splits for row in mindrecord.open(out, s)) == kept


def test_a_pattern_that_leaves_out_nothing_is_reported(raw, tmp_path):
    with pytest.warns(MindRecordWarning, match=r"raw/val.* leaves out nothing") as caught:
        mindrecord.convert(raw, tmp_path / "out", exclude=["*.xml", "1.x*", ".git", "raw/val"])
    assert len(caught) == 1


def test_a_file_is_accounted_with_those_that_it_leads_to(tmp_path):
    lines = "".join(manifest_line(f"images/{n}.png", use, "a") for n, use in enumerate("aab"))
    tree(tmp_path, *(f"images/{n}.png" for n in range(4)), {"V1.manifest": lines, "x.bin": "x"})
    account = mindrecord.convert(tmp_path / "V1.manifest", tmp_path / "out", split=["a"]).account
    assert account.used == 3
    assert [group.examples for group in account.left_out] == [["images/2.png"]]


def test_images_that_a_given_file_does_not_list_are_reported(tmp_path):
    images = [{"id": 1, "file_name": "1.png", "width": 8, "height": 6}]
    boxes = [{"id": 1, "image_id": 1, "category_id": 1, "bbox": [1, 1, 2, 2]}]
    coco = {"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "a"}]}
    tree(tmp_path, "1.png", "2.png", {"boxes.json": json.dumps(coco)})
    with pytest.warns(MindRecordWarning, match=r"no COCO file lists them: 2\.png"):
        assert mindrecord.convert(tmp_path / "boxes.json", tmp_path / "out").account.used == 2

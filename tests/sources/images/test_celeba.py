import pytest

from mindrecord.errors import DataError
from mindrecord.sources.formats import find_format
from mindrecord.sources.images.celeba import open_celeba
from tests.sources.accounting import check_account, result_of
from tests.sources.contract import check_source, rows_of
from tests.sources.images.samples import picture, tree

ATTR, PARTITION = "list_attr_celeba.txt", "list_eval_partition.txt"
TABLE = "3\nBald Young \n2.jpg -1  1\n1.jpg  1  1\n3.jpg  1 -1\n"
SPLITS = "1.jpg 0\n2.jpg 0\n3.jpg 2\n"


@pytest.mark.parametrize(
    ("folder", "files"),
    [
        ("", {ATTR: TABLE, PARTITION: SPLITS}),
        ("Img/img_align_celeba/", {f"Anno/{ATTR}": TABLE, f"Eval/{PARTITION}": SPLITS}),
        (
            "img_align_celeba/img_align_celeba/",
            {
                "list_attr_celeba.csv": "\ufeffimage_id,Bald,Young\r\n2.jpg,-1,1\r\n1.jpg,1,1\r\n"
                "3.jpg,1,-1\r\n,,\r\n",
                "list_eval_partition.csv": "image_id,partition\n" + SPLITS.replace(" ", ","),
            },
        ),
    ],
)
def test_layouts(tmp_path, folder, files):
    tree(tmp_path, *(f"{folder}{n}.jpg" for n in (1, 2, 3)), files)
    assert find_format(tmp_path).name == "celeba"
    splits = open_celeba(tmp_path)
    rows = {name: check_source(source) for name, source in splits.items()}
    assert {name: [(r["file_name"], r["attr"].tolist()) for r in rows[name]] for name in rows} == {
        "train": [("2.jpg", [0, 1]), ("1.jpg", [1, 1])],
        "test": [("3.jpg", [1, 0])],
    }
    assert rows["test"][0]["image"] == picture(f"{folder}3.jpg")
    assert splits["test"].metadata.classes == {"attr": ["Bald", "Young"]}


def test_without_partitions_there_is_one_split(tmp_path):
    splits = open_celeba(tree(tmp_path, "1.jpg", "2.jpg", "3.jpg", {ATTR: TABLE}))
    assert {name: len(rows_of(source)) for name, source in splits.items()} == {"data": 3}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({ATTR: TABLE[:-4]}, "line 5: 3.jpg has 1 attributes"),
        ({ATTR: TABLE.replace("2.jpg -1  1", "2.jpg 1")}, "line 3: 2.jpg has 1 attributes"),
        ({ATTR: TABLE.replace("1 -1", "1 7")}, "line 5: 3.jpg has the value '7'"),
        ({ATTR: TABLE + "4.jpg 1 1\n", PARTITION: SPLITS + "4.jpg 1\n"}, "4.jpg: No such file"),
        ({PARTITION: SPLITS[:-8]}, "no split for 3.jpg"),
        ({PARTITION: SPLITS.replace("2\n", "5\n")}, "line 3: expected"),
        ({ATTR: "0\nBald Young\n"}, "lists no images"),
    ],
)
def test_bad_tables(tmp_path, files, message):
    tree(tmp_path, "1.jpg", "2.jpg", "3.jpg", {ATTR: TABLE, PARTITION: SPLITS}, files)
    with pytest.raises(DataError, match=message):
        list(map(rows_of, open_celeba(tmp_path).values()))


def download(root):
    tables = {f"Anno/{ATTR}": TABLE, f"Eval/{PARTITION}": SPLITS}
    return tree(root, *(f"img_align_celeba/{n}.jpg" for n in (1, 2, 3)), tables)


def test_the_account(tmp_path):
    check_account(download(tmp_path / "sample"), tmp_path)


def test_other_tables_and_excluded_images_are_left_out(tmp_path):
    tree(download(tmp_path), {"Anno/identity_CelebA.txt": "1.jpg 7\n"})
    result = result_of(tmp_path, exclude=["3.jpg"])
    assert list(result.rows) == ["train"]
    assert result.report[1][0].endswith("or identities: Anno/identity_CelebA.txt.")

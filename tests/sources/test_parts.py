"""The same rows twice, or rows absent: copies, versions, shards, logs and pointers."""

import re

import pytest

from mindrecord.errors import DataError, MindRecordWarning
from mindrecord.sources.tfrecord.finding import find_files
from tests.sources.accounting import POINTER
from tests.sources.tables.support import numbered_table, splits_of, write_files

pytestmark = pytest.mark.filterwarnings("ignore:The split .* joins")
each_format = pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet", "txt", "tfrecord"])


@pytest.fixture
def folder(tmp_path):
    """Files of one row each, which differ. A star in a name stands for the suffix."""

    def write(names, suffix="csv"):
        names = [name.replace("*", suffix) for name in names]
        return write_files(tmp_path, {n: numbered_table(n, at) for at, n in enumerate(names)})

    return write


def count(source, **options):
    return sum(map(len, splits_of(source, **options).values()))


def advised(error):
    return re.search(r'exclude=\["(.*)"\]', str(error.value))[1]


@each_format
@pytest.mark.parametrize(
    ("names", "fault", "kept"),
    [
        (["train.*", "train.*.gz"], "may hold the same rows", 1),
        (["train.*", "train_v2.*"], "two versions", 1),
        (["1.0.0/a.*", "2.0.0/b.*", "2.0.0/c.*"], "two versions", 1),
        (["x-0-of-1.*", "x-0-of-2.*", "x-1-of-2.*"], "two sets of shards", 1),
    ],
)
def test_rows_twice_are_refused_and_the_advice_works(folder, suffix, names, fault, kept):
    root = folder(names, suffix)
    with pytest.raises(DataError, match=fault) as error:
        count(root)
    assert count(root, exclude=[advised(error)]) == kept


@pytest.mark.parametrize(
    "names",
    [
        ["a.csv", "a.CSV.GZ"],
        ["a.parquet", "a.snappy.parquet"],
        ["a.csv", "a - Copy.csv"],
        ["a.csv", "Copy of a.csv"],
        ["train.csv", "train_old.csv"],
        ["train.csv", "new_train.csv"],
        ["a.csv", "backup/a.csv"],
        ["a-v1.1.csv", "a-v2.0.csv"],
        ["a_v1-0-of-1.csv", "a_v2-0-of-2.csv", "a_v2-1-of-2.csv"],
        ["a.csv", "a-0-of-1.csv"],
        ["a-0-of-1-3fa9c2.csv", "a-0-of-1-77be01.csv"],
        ["a.tfrecord", "a.tfrecord-0-of-1"],
    ],
    ids=str,
)
def test_other_names_of_copies_and_versions(folder, names):
    with pytest.raises(DataError, match="Leave one out"):
        count(folder(names))


@pytest.mark.parametrize(
    "names",
    [
        ["mexico.csv", "new_mexico.csv"],
        ["old_testament.txt", "new_testament.txt"],
        ["A.txt", "a.txt"],
        ["01.02.23.csv", "02.02.23.csv"],
        ["2023.1.5.csv", "2023.1.6.csv"],
        ["10.0.0.1.csv", "10.0.0.2.csv"],
        ["a_v1_0.csv", "a_v1_1.csv"],
        ["v2/a.csv", "v2/b.csv"],
        ["model=x-v1/a.csv", "model=x-v2/a.csv"],
        ["a (1).csv", "a (2).csv"],
        ["a-0-of-1.en.csv", "a-0-of-1.fr.csv"],
        ["a-1-of-2-3fa9.csv", "a-2-of-2-beef.csv"],
        ["a.tfrecord_0", "a.tfrecord_1"],
        ["a.part1", "a.part2"],
        ["2019.csv", "2021.csv"],
        ["k=1/part-00000-ab.csv", "k=1/part-00002-ab.csv", "k=2/part-00001-ab.csv"],
    ],
    ids=str,
)
def test_parts_that_only_resemble_copies_are_all_read(folder, names):
    assert count(folder(names)) == len(names)


@pytest.mark.parametrize("copy", ["a (1).csv", "inner/a.csv"])
def test_a_file_with_the_same_name_and_bytes_is_a_copy(tmp_path, copy):
    with pytest.raises(DataError, match="are copies of one file"):
        count(write_files(tmp_path, {"a.csv": "n\n1\n", copy: "n\n1\n"}))


def test_equal_files_in_two_folders_may_be_chance(tmp_path):
    write_files(tmp_path, {"k=1/a.csv": "n\n1\n", "k=2/a.csv": "n\n1\n"})
    assert count(tmp_path) == 2
    with pytest.warns(MindRecordWarning, match="have the same bytes"):
        assert count(write_files(tmp_path / "z", {"x/a.csv": "n\n1\n", "y/a.csv": "n\n1\n"})) == 2


@each_format
@pytest.mark.parametrize(
    ("names", "warning"),
    [
        (["a-00000-of-00003.*", "a-00002-of-00003.*"], "one of 3 files.* number 1, are absent"),
        (["a-2-of-3.*", "a-3-of-3.*"], "one of 3 files.* number 1, are absent"),
        (["a_000.*", "a_002.*"], "No file has the number 1"),
        (["part-00000-ab.*", "part-00002-ab.*"], "No file has the number 1"),
    ],
)
def test_a_gap_is_reported(folder, suffix, names, warning):
    with pytest.warns(MindRecordWarning, match=warning):
        assert count(folder(names, suffix)) == 2


def test_a_pattern_may_choose_shards_and_a_scripts_may_join_versions(folder):
    root = folder(["a_v1-0-of-2.tfrecord", "a_v2-0-of-2.tfrecord"])
    assert count(root / "a_v1*") == 1
    assert len(find_files(root / "a_*")) == 2
    with pytest.raises(DataError, match="may hold the same rows"):
        find_files(folder(["a_v1-0-of-2.tfrecord.gz"]) / "a_*")


@pytest.mark.parametrize(
    ("log", "kind"),
    [
        ("_delta_log/00000000000000000000.json", "Delta"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("metadata/v2.metadata.json", "Iceberg"),
    ],
)
def test_a_table_with_a_log_is_refused_from_above_and_from_within(folder, log, kind):
    root = write_files(folder(["t/data/k=1/a.parquet"]), {f"t/{log}": "{}"})
    for source in "", "t", "t/data", "t/data/k=1":
        with pytest.raises(DataError, match=f"t is a table of {kind}: {log.partition('/')[0]}"):
            count(root / source)
    assert count(root / "t", exclude=[log.partition("/")[0]]) == 1


def test_the_attempts_of_a_job_are_left_out(folder):
    with pytest.warns(MindRecordWarning, match="not committed them: _temporary/0/part-1.csv"):
        assert count(folder(["part-0.csv", "_temporary/0/part-1.csv"])) == 1


@pytest.mark.parametrize(
    "suffix", ["csv", "csv.xz", "json", "jsonl.gz", "parquet", "arrow", "txt", "tfrecord"]
)
def test_a_pointer_is_named(tmp_path, suffix):
    write_files(tmp_path, {f"train.{suffix}": POINTER})
    for source in tmp_path, tmp_path / f"train.{suffix}":
        with pytest.raises(DataError, match=f"train.{suffix}: it is a Git LFS pointer"):
            count(source)

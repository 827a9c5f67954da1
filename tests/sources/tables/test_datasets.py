import pickle

import pytest

from mindrecord.dataset import CSVDataset, Shuffle, TextFileDataset
from mindrecord.errors import DataError


@pytest.fixture
def files(tmp_path):
    """The numbers 0 to 9, in files of 6, 3 and 1."""
    for name, numbers in {"a": range(6), "b": range(6, 9), "c": [9]}.items():
        (tmp_path / f"{name}.txt").write_text("".join(f"{n}\n" for n in numbers))
    return [tmp_path / name for name in ("c.txt", "a.txt", "b.txt")]


@pytest.fixture
def csv_rows(tmp_path):
    def read(content, *arguments, **options):
        (tmp_path / "t[1].csv").write_bytes(content.encode())
        data = CSVDataset(tmp_path / "t[1].csv", *arguments, shuffle=False, **options)
        return [{n: v.item() for n, v in row.items()} for row in data.create_dict_iterator()]

    return read


def numbers(data):
    return [int(row[0]) for row in data.create_tuple_iterator(num_epochs=1)]


@pytest.fixture(params=["text", "csv"])
def make(request):
    if request.param == "text":
        return TextFileDataset
    return lambda files, **options: CSVDataset(files, column_names=["n"], **options)


@pytest.mark.parametrize("workers", [1, 2])
def test_one_order_whatever_the_workers(make, files, workers):
    for given in files, str(files[0].with_name("*.txt")):
        assert numbers(make(given, shuffle=False, num_parallel_workers=workers)) == [*range(10)]


def test_ranks_get_equal_runs(make, files):
    ranks = [make(files, shuffle=False, num_shards=3, shard_id=rank) for rank in range(3)]
    assert list(map(numbers, ranks)) == [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9, 0, 1]]
    assert [rank.get_dataset_size() for rank in ranks] == [4, 4, 4]


def test_shuffling(make, files):
    data = make(files, shuffle=Shuffle.INFILE)
    orders = [numbers(data) for _ in range(8)]
    assert all(sorted(order[:6]) + sorted(order[6:]) == [*range(10)] for order in orders)
    assert len(set(map(tuple, orders))) > 1
    data = make(files, num_samples=3)
    assert max(max(numbers(data)) for _ in range(8)) > 2


def test_a_copy_reads_the_same(files):
    data = TextFileDataset(files, shuffle=False)
    assert numbers(data) == numbers(pickle.loads(pickle.dumps(data))) == [*range(10)]


def test_the_header_is_parsed_like_any_row(csv_rows):
    rows = csv_rows('\ufeff"a;b";名; c;\r\n007;NA;;\r\n;;;\r\n', ";")
    assert rows[0] == {"a;b": "007", "名": "NA", " c": "", "column_4": ""}
    assert set(rows[1].values()) == {""}


def test_the_last_row_needs_no_line_end(csv_rows):
    assert csv_rows("a\nx") == [{"a": "x"}]


def test_column_defaults_give_the_types(csv_rows):
    assert csv_rows("a,b,c,d\n 3.0,0.5,4,5\n", ",", [0, 0.0, ""]) == [
        {"a": 3, "b": 0.5, "c": "4", "d": "5"}
    ]


@pytest.mark.parametrize(
    ("cell", "default"), [("1.5", 0), ("2147483648", 0), ("", 0), ("2x", 0.0), ("1e50", 0.0)]
)
def test_a_number_is_never_cut(csv_rows, cell, default):
    with pytest.raises(DataError, match=rf"\.csv, row 1: 'a' is '{cell}'"):
        csv_rows(f"a,b\n1,x\n{cell},y\n", column_defaults=[default])


@pytest.mark.parametrize(
    ("content", "options", "error"),
    [
        ("a,b\n1\n", {}, RuntimeError),
        ("a,b\n", {}, RuntimeError),
        ("a\n1\n", {"column_defaults": [1, 2]}, RuntimeError),
        ("a\n1\n", {"column_defaults": [None]}, TypeError),
        ("a,b\n", {"column_names": ["x", "x"]}, RuntimeError),
        ("a\n1\n", {"field_delim": '"'}, ValueError),
    ],
)
def test_refusals(csv_rows, content, options, error):
    with pytest.raises(error):
        csv_rows(content, **options)


@pytest.mark.parametrize(
    ("given", "error"), [([], ValueError), ("no*", ValueError), (5, TypeError)]
)
def test_bad_files(make, given, error):
    with pytest.raises(error):
        make(given)

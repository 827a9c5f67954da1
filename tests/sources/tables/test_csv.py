import bz2
import csv
import gzip
import io
import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mindrecord
from mindrecord.converters.csv_tool import CsvToMR
from mindrecord.errors import DataError, MindRecordWarning, ParamValueError, UsageError
from mindrecord.sources.tables import csv_files, text_files
from mindrecord.sources.tables.formats import open_csv
from tests.sources.contract import check_source, rows_of
from tests.sources.tables.support import columns, converted, table_of, types

CLEAN = 'id,name,score\n1,"a, b; c",0.5\n2,"say ""hi""\nbye",3\n3,5" disk,-1e3\n'
VALUES = {"id": [1, 2, 3], "name": ["a, b; c", 'say "hi"\nbye', '5" disk'], "score": [0.5, 3, -1e3]}


def separated(mark):
    return CLEAN.replace(",", mark).replace(f"a{mark} b", "a, b")


@pytest.fixture
def file(tmp_path):
    def write(content, name="t.csv"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.fixture(params=[7, 2**20], ids=["tiny blocks", "one block"])
def each_block_size(request, monkeypatch):
    monkeypatch.setattr(csv_files, "BLOCK_BYTES", request.param)
    monkeypatch.setattr(csv_files, "_BLOCK_BYTES_PER_COLUMN", 0)


def read(path, on_error=None, **options):
    """The columns that the source gives."""
    source = open_csv(path, **options, **({"on_error": on_error} if on_error else {}))["data"]
    batches = [b for p in source.partitions() for b in source.scan(p, *filter(None, [on_error]))]
    return {name: [v for batch in batches for v in batch[name].tolist()] for name in source.schema}


def test_the_spreadsheet_export(corpus, tmp_path):
    mindrecord.convert(corpus / "messy/csv-spreadsheet-export/reviews.csv", tmp_path)
    assert list(mindrecord.open(tmp_path).schema) == ["id", "Item_Code", "comment", "Price_EUR"]
    table = table_of(tmp_path).to_pydict()
    assert table["id"] == [1, 2, 3, 4, 5]
    assert table["Item Code"] == ["00420", "00017", "10500", "00003", "A0099"]
    assert table["comment"][2:] == ["arrived late\nworks well", "NA", "null"]
    assert table["Price (EUR)"] == [3, 4.5, 12, 0.25, 7]


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (CLEAN, "t.csv"),
        (CLEAN.rstrip(), "T.CSV"),
        ("\ufeff" + CLEAN, "t.csv"),
        (CLEAN.replace("\n", "\r\n").replace("\r\nbye", "\nbye"), "t.csv"),
        (CLEAN.replace("\n", "\r").replace("\rbye", "\nbye"), "t.csv"),
        ("\n\n" + CLEAN.replace("\n2", "\n\n \n2") + "\n\n", "t.csv"),
        (CLEAN.replace("\n", ",\n").replace(",\nbye", "\nbye"), "t.csv"),
        (CLEAN.replace("\n", ",\n").replace(",\nbye", "\nbye").replace("score,", "score"), "t.csv"),
        (CLEAN.replace(",3\n", ", 3 \n"), "t.csv"),
        (separated(";"), "t.csv"),
        (separated(";").replace("0.5", "0,5"), "t.csv"),
        (separated("\t"), "t.csv"),
        (separated("\t"), "t.tsv"),
        (separated("|"), "t.csv"),
        (gzip.compress(b"\xef\xbb\xbf" + CLEAN.encode(), mtime=0), "t.csv.GZ"),
        (bz2.compress(CLEAN.encode()), "t.csv.bz2"),
    ],
    ids=range(16),
)
def test_as_people_save_it(file, each_block_size, content, name):
    assert read(file(content, name)) == VALUES


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz"])
def test_the_contract(file, each_block_size, name):
    path = file(gzip.compress(CLEAN.encode()) if name.endswith("gz") else CLEAN, name)
    assert [row["name"] for row in check_source(open_csv(path)["data"])] == VALUES["name"]


@pytest.mark.parametrize(
    "title", ["Sales\n", "Sales,,\n,,\n", "sep=,\n", "# a, b\n# c\n", 'Made in "May, 2024\n\n']
)
def test_a_title_is_left_out_and_reported(file, title):
    with pytest.warns(MindRecordWarning, match=f"header is on line {title.count(chr(10)) + 1}"):
        assert read(file(title + CLEAN)) == VALUES


def test_rows_of_bare_separators_are_left_out_and_reported(file):
    with pytest.warns(MindRecordWarning, match="2 rows in which every cell is empty"):
        assert read(file(CLEAN.replace("\n2", "\n,,\n2") + ",,\n")) == VALUES


@pytest.mark.filterwarnings("ignore:.*stays text because")
@pytest.mark.parametrize(
    ("cells", "kind", "values"),
    [
        (["1", "-9223372036854775808"], "int64", [1, -(2**63)]),
        (["1", ".5", "5.", "1E-3", "-inf"], "float64", [1, 0.5, 5, 0.001, float("-inf")]),
        (["0.10000000000000001", "1.000000000000000056e-01"], "float64", [0.1, 0.1]),
        (["0.30000000000000004", "2.50000000000000000000"], "float64", [0.1 + 0.2, 2.5]),
        (["True", "false", "TRUE"], "int32", [1, 0, 1]),
        *(
            (["1", last], "string", ["1", last])
            for last in [
                *["007", "00.5", "NA", "null", "+49", "0x10", "1_0", "１", "true", "2024-01-02"],
                *["9223372036854775808", "0.12345678901234567890", "1e999", "1e-999", '1"'],
            ]
        ),
        (["0.5", "9007199254740993"], "string", ["0.5", "9007199254740993"]),
        (["nan", "inf"], "string", ["nan", "inf"]),
        ([" a ", "", " "], "string", [" a ", "", " "]),
    ],
)
def test_types_are_judged_on_every_cell(file, each_block_size, cells, kind, values):
    path = file("n,x\n" + "".join(f"1,{cell}\n" for cell in cells))
    assert open_csv(path)["data"].schema["x"] == {"type": kind}
    assert read(path) == {"n": [1] * len(cells), "x": values}


def test_missing_numbers_are_flagged_and_come_back_as_null(file, tmp_path):
    path = file("id,f,yes,text,n\n9007199254740993,,true,,NA\n,0.5,,NA,4\n")
    with pytest.warns(MindRecordWarning, match="'n' stays text because of 'NA'.* `missing`"):
        found = columns(converted(path))
    assert repr(found.pop("f")) == "[nan, 0.5]"
    assert found == {
        "id": [9007199254740993, 0],
        "id_missing": [0, 1],
        "f_missing": [1, 0],
        "yes": [1, 0],
        "yes_missing": [0, 1],
        "text": ["", "NA"],
        "n": ["NA", "4"],
    }
    converted(path, missing=["NA"])
    assert table_of(tmp_path / "out").to_pylist() == [
        {"id": 9007199254740993, "f": None, "yes": True, "text": "", "n": None},
        {"id": None, "f": 0.5, "yes": None, "text": None, "n": 4},
    ]


def test_one_cell_that_keeps_numbers_as_text_is_pointed_out(file):
    with pytest.warns(MindRecordWarning, match="'n' stays text because of 'Total'"):
        assert read(file("n\n1\n2\n3\nTotal\n")) == {"n": ["1", "2", "3", "Total"]}
    assert read(file("n\n1\n2\n3\n007\n")) == {"n": ["1", "2", "3", "007"]}


def test_odd_names(file, tmp_path):
    data = converted(file(",a,a,姓名,\n0,1,2,x,y\n"))
    assert data[0] == {"column_1": 0, "a": 1, "a_2": 2, "column_4": "x", "column_5": "y"}
    assert table_of(tmp_path / "out").column_names == ["", "a", "a_2", "姓名", "column_5"]


@pytest.mark.parametrize("header", ["0,1,2", "place,2023,2024", "id,7,name"])
def test_numbers_as_names(file, header):
    assert list(read(file(f"{header}\n4,5,x\n"))) == header.split(",")


def test_a_file_with_no_header_is_not_guessed_at(file):
    path = file("5.1,3,setosa\n4.9,2,virginica\n")
    with pytest.raises(DataError, match=r"line 1: .* header=0"):
        read(path)
    assert read(path, header=0)["column_1"] == [5.1, 4.9]
    assert read(path, header=1) == {"5_1": [4.9], "3": [2], "setosa": ["virginica"]}
    assert read(file("a,b\nc,d\ne,f\n"), header=2) == {"c": ["e"], "d": ["f"]}


def test_one_column_of_prose_is_not_split(file):
    assert read(file("text\na;b\nc;d\ne\nf;g\n")) == {"text": ["a;b", "c;d", "e", "f;g"]}
    assert read(file("a;b\nc;d\n"), delimiter=",") == {"a_b": ["c;d"]}


def test_commas_in_numbers(file):
    path = file("a;b\n1,234;x\n")
    with pytest.warns(MindRecordWarning, match="'a' stays text.* `decimal`"):
        assert read(path)["a"] == ["1,234"]
    assert read(path, decimal=",")["a"] == [1.234]
    with pytest.warns(MindRecordWarning, match="stays text, as '.' may mark thousands"):
        assert read(file("a;b\n12.500;x\n"))["a"] == ["12.500"]
    assert read(file("a;b\n12.500;x\n"), decimal=".")["a"] == [12.5]
    with pytest.warns(MindRecordWarning, match="because of '1.250,75'"):
        assert read(file("a;b\n3,5;x\n1.250,75;y\n"))["a"] == ["3,5", "1.250,75"]
    assert read(file("labels\tb\n8,20\tx\n"))["labels"] == ["8,20"]


def test_quotes_in_a_tsv_file_may_be_plain_text(file):
    path = file('text\tn\n"Yes"\t1\n"No," he said\t2\n', "t.tsv")
    with pytest.warns(MindRecordWarning, match="plain text, as they are on line 3"):
        assert read(path) == {"text": ['"Yes"', '"No," he said'], "n": [1, 2]}
    assert read(file('a,b\n"x",1\n'), quoting=False)["a"] == ['"x"']


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (b"3\n", "it has 1 cells, but the header has 2"),
        (b"3,a,b\n", "it has 3 cells"),
        (b'3,"never closed\n', "not properly closed"),
        (b'3,"a"b\n', "not properly closed"),
        (b"3,caf\xe9\n", "`encoding`"),
    ],
)
@pytest.mark.parametrize("last", [b"4,z\n", b'4,"z"'])
def test_a_bad_row_is_named_or_skipped(file, each_block_size, bad, cause, last):
    path = file(b'n,s\n1,"x\ny"\n\n2,y\n' + bad + last)
    with pytest.raises(DataError, match=rf"t\.csv, line 6: .*{cause}"):
        read(path)
    errors = []
    assert read(path, errors.append) == {"n": [1, 2, 4], "s": ["x\ny", "y", "z"]}
    assert [("line 6: " in str(error)) for error in errors] == [True]


def test_a_row_has_a_limit(file, monkeypatch):
    monkeypatch.setattr(text_files, "MAX_RECORD_BYTES", 100)
    with pytest.raises(DataError, match=r"line 2: .* limit of 100 bytes"):
        read(file('a,b\n1,"' + "x\n" * 100))


@pytest.mark.parametrize("encoding", ["gbk", "utf-16", "utf-16-le"])
def test_encodings_are_named_and_never_guessed(file, each_block_size, encoding):
    path = file("n,名\n1,你好，\n".encode(encoding))
    with pytest.raises(DataError, match="`encoding`"):
        read(path)
    assert read(path, encoding=encoding) == {"n": [1], "column_2": ["你好，"]}
    with pytest.raises(DataError, match="not all ascii"):
        read(path, encoding="ascii")


@pytest.mark.parametrize(
    "option", [{"encoding": "zip"}, {"delimiter": ";;"}, {"header": -1}, {"columns": ["nope"]}]
)
def test_bad_options(file, option):
    with pytest.raises(UsageError):
        read(file(CLEAN), **option)


@pytest.mark.parametrize(
    ("content", "name"),
    [(b"", "t.csv"), (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "t.csv.gz")],
    ids=str,
)
def test_an_empty_or_cut_file_is_named(file, content, name):
    with pytest.raises(DataError, match=name):
        read(file(content, name))


def test_a_schema_keeps_numbers_as_they_were_written(file):
    schema = {"v": {"type": "string"}, "n": {"type": "int32"}}
    data = converted(file("v,n,other\n1.10,4,x\n"), schema=schema)
    assert (types(data), data[0]) == ({"v": "string", "n": "int32"}, {"v": "1.10", "n": 4})


@given(
    st.lists(st.tuples(*[st.text('a,"\n\r \ufeff', max_size=4).map("{}x".format)] * 2), max_size=6),
    st.integers(1, 30),
)
def test_whatever_python_writes_is_read(tmp_path, rows, block_bytes):
    text = io.StringIO()
    csv.writer(text).writerows([("a", "b"), *rows])
    (tmp_path / "t.csv").write_bytes(text.getvalue().encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(csv_files, "BLOCK_BYTES", block_bytes)
        patch.setattr(csv_files, "_BLOCK_BYTES_PER_COLUMN", 0)
        found = read(tmp_path / "t.csv", header=1)
    assert list(zip(*found.values(), strict=True)) == rows


def test_splits_share_types_but_keep_their_own_columns(file, tmp_path):
    file("code,label\n1,0\n", "raw/Train.csv")
    file("code\n007\n", "raw/sst_test.csv")
    file("id\n1\n", "raw/sample_submission.csv")
    file("Notes", "raw/README.txt")
    with pytest.warns(MindRecordWarning, match="no split: .*sample_submission.csv"):
        mindrecord.convert(tmp_path / "raw", tmp_path / "out")
    assert mindrecord.open(tmp_path / "out", "train")[:] == [{"code": "1", "label": 0}]
    assert mindrecord.open(tmp_path / "out", "test")[:] == [{"code": "007"}]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["b.csv", "a.csv", "latest.csv"], {"data": [1, 0, 2]}),
        (["train/1.csv", "train/test.csv", "valid/1.csv"], {"train": [0, 1], "valid": [2]}),
        (["x/train_0.csv", "x/train1.csv", "x/dev.csv"], {"dev": [2], "train": [1, 0]}),
        (["extra/data-00000-of-00001.csv", "dataset_dict.json"], {"extra": [0]}),
    ],
)
@pytest.mark.filterwarnings("ignore:The split train joins")
def test_splits_by_name(file, tmp_path, names, expected):
    for number, name in enumerate(names):
        file(f"n\n{number}\n", name)
    splits = open_csv(tmp_path).items()
    assert {split: [row["n"] for row in rows_of(rows)] for split, rows in splits} == expected


@pytest.mark.parametrize("names", [("test_matched", "test_mismatched"), ("neg/1", "pos/1")])
def test_files_that_are_more_than_parts_are_joined_with_a_warning(file, tmp_path, names):
    for number, name in enumerate(names):
        file(f"n\n{number}\n", f"{name}.csv")
    with pytest.warns(MindRecordWarning, match=f"joins {names[0]}.csv, {names[1]}.csv"):
        assert [rows.count() for rows in open_csv(tmp_path).values()] == [2]


def test_a_destination_inside_the_source_can_be_written_again(file, tmp_path):
    file("n\n1\n", "train.csv")
    for _ in range(2):
        assert mindrecord.convert(tmp_path, tmp_path / "out", overwrite=True) == {"train": 1}


def test_folders_that_hold_a_value_give_a_column(file, tmp_path):
    file("n\n1\n", "raw/zip=007/part-0.csv")
    file("n\n2\n", "raw/zip=__HIVE_DEFAULT_PARTITION__/part-0.csv")
    file("", "raw/_SUCCESS")
    converted(tmp_path / "raw")
    assert table_of(tmp_path / "out").to_pydict() == {"n": [1, 2], "zip": ["007", None]}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"en/train.csv": "a\nx\n", "fr/train.csv": "a\nx\n"}, "en and .*fr each have a split"),
        ({"users.csv": "a\nx\n", "orders.csv": "b\nx\n"}, "not one table"),
        ({"a.csv": "a\nx\n", "a.jsonl": "{}"}, "could be csv or jsonl"),
    ],
)
def test_an_ambiguous_folder(file, tmp_path, files, message):
    for name, content in files.items():
        file(content, f"raw/{name}")
    with pytest.raises(DataError, match=message):
        converted(tmp_path / "raw")


def test_a_copy_does_not_judge_the_file_again(file):
    path = file("n\n1\n")
    source = open_csv(path)["data"]
    partitions = source.partitions()
    copy = pickle.loads(pickle.dumps(source))
    path.write_text("n\nx\n")
    with pytest.raises(DataError, match=r"t\.csv"):
        rows_of(copy, partitions)
    assert (
        open_csv(path)["data"].fingerprint()
        != open_csv(file("n\n1\n", "u.csv"))["data"].fingerprint()
    )


def test_csv_to_mr_keeps_what_mindspore_drops_or_refuses(file, tmp_path):
    path = file("code,my text,n,x\n007,,1,0.5\n008,NA,,1\n009,None,3,2\n")
    CsvToMR(path, tmp_path / "a", partition_number=2).transform()
    assert columns(mindrecord.open(tmp_path / "a0")) == {
        "code": ["007", "008", "009"],
        "my_text": ["", "NA", "None"],
        "n": [1, 0, 3],
        "n_missing": [0, 1, 0],
        "x": [0.5, 1, 2],
    }
    assert len(mindrecord.open([tmp_path / "a1"])) in (1, 2)
    CsvToMR(str(path), str(tmp_path / "b"), ["x", "code"]).transform()
    assert types(mindrecord.open(tmp_path / "b")) == {"x": "float64", "code": "string"}


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        (("t.csv", 5), ValueError),
        (("t.csv", "out", "id"), ValueError),
        (("t.csv", "out", None, None), ValueError),
        (("t.csv", "out", None, 0), ParamValueError),
        (("t.csv", "out", ["nope"]), RuntimeError),
        (("absent.csv", "out"), OSError),
        (("numbers.csv", "out"), ValueError),
    ],
)
def test_csv_to_mr_refuses_as_mindspore_does(file, tmp_path, monkeypatch, arguments, error):
    file(CLEAN), file("1\n1\n", "numbers.csv")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(error):
        CsvToMR(*arguments).transform()


@pytest.mark.parametrize(
    "content",
    [
        "ham,see you\nspam,win\nham,ok\n",
        "Go home.,Rentre.\nSit down.,Assis.\n",
        "今天的天气真好。,好\n这家店太差了。,差\n",
        "a/1.jpg,cat\nb/2.jpg,dog\n",
        "2024-01-02,rain\n2024-01-03,sun\n",
        "x@example.org,ann\ny@example.org,bob\n",
        "P001,red\nP002,green\n",
        "/m/027rn,/film/genre\n/m/017dcd,/tv/cast\n",
        "0a1b2c3d4e5f6a7b,red\nffe0d1c2b3a49586,green\n",
        "Where is it?,here\nWho is he?,Bob\n",
    ],
)
def test_text_with_no_header_is_not_guessed_at(file, content):
    with pytest.raises(DataError, match=r"line 1: .* header=0"):
        read(file(content))
    assert len(read(file(content), header=0)["column_1"]) == content.count("\n")


@pytest.mark.parametrize(
    "content",
    [
        "word,meaning\nsword,a blade\nword,a sound\nwork,a task\nworm,a beast\n",
        "SOC2010,Q101\nA1234,A101\nA1235,A102\n",
        "kind,note\nham,ok\nkind,note\nham,no\n",
        "What did you like?,Why?\nThe soup was hot.,It was cold out.\n",
        "When,Tell us about your day here\n2024-01-02,It was a long day.\n",
        "Score,Tell us about your day here\n3,It was a long day.\n",
        "en,fr\nGo home.,Rentre.\n",
        "Remarks,Tell us about your day here\nAll is well.,It was a long day.\n",
    ],
    ids=range(8),
)
def test_a_header_that_resembles_its_rows(file, content):
    assert len(next(iter(read(file(content)).values()))) == content.count("\n") - 1


WORDS = "pear,green\nplum,purple\nlemon,yellow\n"


@pytest.mark.parametrize(
    "content", [f"apple,red\n{WORDS}", "Ann\nBob\nCy\nDee\n", "苹果,红\n梨,绿\n李子,紫\n柠檬,黄\n"]
)
def test_plain_words_are_names_only_with_a_warning(file, content):
    rows = [line.split(",") for line in content.splitlines()]
    with pytest.warns(MindRecordWarning, match="line 1: .* could be values.*header=0"):
        guessed = read(file(content))
    assert guessed == read(file(content), header=1)
    assert list(map(list, zip(*guessed.values(), strict=True))) == rows[1:]
    assert read(file(content), header=0)["column_1"] == [row[0] for row in rows]


@pytest.mark.parametrize(
    "content",
    [
        f"name,colour\n{WORDS}",
        f"Fruit,Colour\n{WORDS}",
        f"fruit,skin_colour\n{WORDS}",
        "fruit,ripe\npear,yes\nplum,no\nlemon,yes\nfig,no\n",
        "fruit,weight\npear,1\nplum,2\nlemon,3\n",
        "Fruit,Cost\nPear,A1.5\nPlum,B2\nLemon,C3\n",
        "Country,Capital\nFrance,Paris\nPeru,Lima\nMali,Bamako\n",
    ],
    ids=["a usual name", "capitals", "an underscore", "few values", "numbers", "digits", "a word"],
)
def test_any_sign_of_names_spares_the_warning(file, content):
    assert ",".join(read(file(content))) == content.partition("\n")[0]


def test_a_first_line_that_files_share_is_their_header(file):
    parts = [file(f"fruit,colour\n{WORDS}", f"raw/part-{n}.csv") for n in range(2)]
    assert read(parts[0].parent)["fruit"] == ["pear", "plum", "lemon"] * 2


@pytest.mark.parametrize("mark", ",;")
def test_excels_hint_of_the_separator_is_no_header(file, mark):
    with pytest.warns(MindRecordWarning, match="header is on line 2"):
        found = read(file("sep=,\nname,city\nAnn,Oslo\n".replace(",", mark)))
    assert found == {"name": ["Ann"], "city": ["Oslo"]}


@pytest.mark.parametrize("mark", ["\t", "|"])
def test_quotes_that_pair_across_rows_stop_the_run(file, each_block_size, mark):
    path = file('s,n\nok,5\n"a,0\nb,1\nc",2\n'.replace(",", mark))
    with pytest.raises(DataError, match=r"line 3: .* quoting=False .* quoting=True"):
        read(path)
    assert read(path, quoting=False) == {"s": ["ok", '"a', "b", 'c"'], "n": [5, 0, 1, 2]}
    assert read(path, quoting=True)["n"] == [5, 2]


def test_a_space_after_each_separator_is_no_part_of_a_name(file, tmp_path):
    path = file('id, full name, "home"\n1, Ann Lee, Oslo\n')
    assert converted(path)[0] == {"id": 1, "full_name": " Ann Lee", "home": " Oslo"}
    assert table_of(tmp_path / "out").column_names == ["id", "full name", "home"]
    for name in "full name", " full name":
        assert read(path, columns=[name]) == {"full_name": [" Ann Lee"]}
    converted(file("a,b , c\n1,2,3\n"))
    assert table_of(tmp_path / "out").column_names == ["a", "b ", " c"]

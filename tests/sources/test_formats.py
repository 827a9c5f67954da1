"""A format's declaration is all that ``convert`` and the command line need."""

import inspect
import json
import subprocess
import sys
from textwrap import dedent

import pytest

import mindrecord
from mindrecord import UsageError
from mindrecord.sources.formats import all_formats, declared_options

NEW_FORMAT = """
    from mindrecord.sources.format import Format, Option
    from tests.converters.samples import Numbers

    def open_toy(path, *, row_count=1):
        return {"data": Numbers(row_count)}

    option = Option("row_count", "how many rows.", int, "N")
    FORMATS = [Format("toy", "a toy", lambda path: path.suffix == ".toy", open_toy, [option])]
"""
USE_OF_IT = """
    import sys
    import mindrecord.sources.formats
    from mindrecord.cli import main

    mindrecord.sources.__path__.append(sys.argv[1])
    mindrecord.sources.formats.MODULES[0].append("toy")
    source = f"{sys.argv[1]}/a.toy"
    print(mindrecord.convert(source, f"{sys.argv[1]}/out", row_count=3)["data"])
    main(["count", source, "--row-count=5"], standalone_mode=False)
    main(["schema", "--help"])
"""


@pytest.fixture
def table(tmp_path):
    (path := tmp_path / "t.csv").write_text('x;word\n1,5;"a"\nNA;b\n')
    return path


def test_a_new_format_is_one_module_and_one_line(tmp_path):
    (tmp_path / "toy.py").write_text(dedent(NEW_FORMAT))
    (tmp_path / "a.toy").touch()
    printed = subprocess.check_output(
        [sys.executable, "-c", dedent(USE_OF_IT), tmp_path], text=True
    )
    assert printed.startswith("3\n5\n")
    assert "--row-count N For toy: how many rows." in " ".join(printed.split())


@pytest.mark.parametrize("format", all_formats(), ids=lambda format: format.name)
def test_a_format_declares_exactly_what_it_takes(format):
    taken = set(list(inspect.signature(format.open).parameters)[1:])
    offered = {"splits", "wanted", "on_error", "mapper"}
    assert taken - offered == {option.name for option in format.options}


def test_formats_that_share_a_flag_agree_on_it():
    for by_format in declared_options().values():
        assert len({(option.type, option.flag) for option in by_format.values()}) == 1


def test_keywords_and_flags_have_the_same_effect(table, tmp_path, run):
    options = {"delimiter": ";", "header": 1, "quoting": False, "decimal": ",", "missing": ["NA"]}
    mindrecord.convert(table, tmp_path / "a", columns=("word", "x"), encoding="gbk", **options)
    flags = "--delimiter ; --header 1 --no-quoting --decimal , --missing NA --encoding gbk"
    run("convert", table, tmp_path / "b", "--column", "word", "--column=x", *flags.split())
    for out in "ab":
        rows = json.loads(run("head", tmp_path / out, "--json").stdout)["splits"]["data"]
        assert [list(row["values"].values()) for row in rows] == [['"a"', 1.5, 0], ["b", None, 1]]


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        (
            {"delimeter": ";"},
            UsageError,
            "`delimeter` means nothing.* takes `columns`, `delimiter`",
        ),
        ({"format": "text", "columns": ["x"]}, UsageError, "`columns` means nothing"),
        ({"wanted": {}}, UsageError, "`wanted` means nothing"),
        ({"format": "voc", "task": "pose"}, UsageError, "one of detection, segmentation"),
        ({"decimal": "·"}, UsageError, "`decimal` must be one of"),
        ({"header": "1"}, TypeError, "header must be of type int"),
        ({"quoting": "no"}, TypeError, "quoting must be of type bool"),
        ({"missing": "NA"}, TypeError, r"write \['NA'\]"),
        ({"columns": "word"}, TypeError, r"write \['word'\]"),
    ],
)
def test_keywords_are_checked_against_the_declarations(table, tmp_path, options, kind, message):
    with pytest.raises(kind, match=message):
        mindrecord.convert(table, tmp_path / "out", **options)

"""Errors and warnings name an option as their reader would write it."""

import ast
import pickle
import re

import pytest
from click.testing import CliRunner

import mindrecord
from mindrecord import DataError, MindRecordException, RowError
from mindrecord.cli import main
from mindrecord.errors import Message, keyword
from tests.helpers import ROOT
from tests.sources.images.samples import tree


@pytest.mark.parametrize(
    ("option", "in_python", "on_command_line"),
    [
        (keyword("label_map"), "`label_map`", "--label-map"),
        (keyword("overwrite", True), "overwrite=True", "--overwrite"),
        (keyword("quoting", False), "quoting=False", "--no-quoting"),
        (keyword("header", 0), "header=0", "--header 0"),
        (keyword("split", "my val"), 'split="my val"', "--split 'my val'"),
        (
            keyword("columns", ["a", "b"], flag="--column"),
            'columns=["a", "b"]',
            "--column a --column b",
        ),
        (keyword("prefix_map", {"a": "b"}), 'prefix_map={"a": "b"}', "--prefix-map a=b"),
    ],
)
def test_an_option_has_two_spellings(option, in_python, on_command_line):
    assert (option, option.on_command_line) == (in_python, on_command_line)


def test_both_spellings_survive_wrapping_and_pickling_and_file_names_stay():
    inner = DataError(Message("/tmp/overwrite=True exists. Give ", keyword("overwrite", True), "."))
    outer = RowError(Message("row 3: ", inner).replace("/tmp", "s3://b"))
    error = pickle.loads(pickle.dumps(outer))
    start = "row 3: s3://b/overwrite=True exists. Give "
    assert str(error) == start + "overwrite=True."
    assert Message(error).on_command_line == start + "--overwrite."


def library_nodes():
    for top in "mindrecord", "converters":
        for path in (ROOT / top).rglob("*.py"):
            if not path.resolve().is_relative_to(ROOT.resolve() / "cli"):
                yield from ((path.name, node) for node in ast.walk(ast.parse(path.read_text())))


def test_no_message_of_the_library_has_a_flag_in_it_or_drops_one():
    texts, exempt, dropped = {}, set(), []
    for file, node in library_nodes():
        match node:
            case ast.Expr(value=ast.Constant() as docstring):
                exempt.add(docstring)
            case ast.keyword(arg="flag" | "on_command_line", value=spelling):
                exempt.update(ast.walk(spelling))
            case ast.Constant(value=str(text)) if re.search(r"(?<![\w-])--[a-z]", text):
                texts[node] = file, text
            case ast.FormattedValue(value=ast.Call() as call) if "keyword(" in ast.unparse(call):
                dropped.append((file, node.lineno))  # An f-string keeps only Python's spelling.
    assert [found for node, found in texts.items() if node not in exempt] == []
    assert dropped == []


@pytest.mark.parametrize(
    ("files", "options", "in_python", "on_command_line"),
    [
        ({"t.csv": "1,2\n3,4\n"}, {}, "Give header=0", "Give --header 0"),
        ({"header=0.csv": "1,2\n3,4\n"}, {}, "header=0.csv", "header=0.csv"),
        ({"t.csv": "n\n1\nNA\n"}, {}, "give it to `missing`", "give it to --missing"),
        (
            {"t.csv": 'a,b\n1,2\n"x"y,3\n'},
            {},
            'quoting=False. To go on without such items, give on_error="skip".',
            "--no-quoting. To go on without such items, give --on-error skip.",
        ),
        (
            {"a.manifest": '{"source": "obs://a.png"}'},
            {},
            'prefix_map={"PREFIX": "FOLDER"}',
            "--prefix-map PREFIX=FOLDER",
        ),
        ({"t.csv": "n\n1\n"}, {"quality": 80}, 'with encode="jpeg"', "with --encode jpeg"),
        (
            {"a/1.png": None, "b/2.png": None, "labels.txt": "1.png x"},
            {},
            "(see `label_map` and `add_columns`)",
            "(see --label-map and --add-column)",
        ),
        (
            {"t.csv": "n\n1\n"},
            {"format": "text", "delimiter": ";"},
            "takes `encoding`",
            "takes --encoding",
        ),
    ],
)
def test_each_reader_is_told_in_their_own_words(
    tmp_path, files, options, in_python, on_command_line
):
    source, out = tree(tmp_path / "raw", files), tmp_path / "out"
    with pytest.raises((MindRecordException, mindrecord.MindRecordWarning)) as raised:
        mindrecord.convert(source, tmp_path / "other", **options)
    assert in_python in str(raised.value)
    flags = [f"--{name}={value}" for name, value in options.items()]
    assert (
        on_command_line
        in CliRunner().invoke(main, ["convert", str(source), str(out), *flags]).stderr
    )

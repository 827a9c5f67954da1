"""Terminals that are not UTF-8."""

import json

import pytest
from click.testing import CliRunner

from mindrecord.cli import main
from tests.helpers import write

TEXT = "café 数据 😀"


@pytest.fixture(params=["gbk", "latin-1"])
def printed(request, tmp_path):
    schema = {"text": {"type": "string"}, "label": {"type": "int32"}}
    write(tmp_path / "d", [{"text": TEXT, "label": 0}], schema, classes=[TEXT])

    def run(command, *flags):
        result = CliRunner(charset=request.param).invoke(
            main, [command, str(tmp_path), *flags], catch_exceptions=False
        )
        assert result.exit_code == 0
        return result.stdout_bytes

    run.encoding = request.param
    return run


@pytest.mark.parametrize("command", ["head", "stats"])
def test_what_cannot_be_printed_has_a_stand_in(printed, command):
    expected = {"gbk": "café 数据 ?", "latin-1": "café ?? ?"}[printed.encoding]
    assert expected in printed(command).decode(printed.encoding)


def test_json_stays_whole(printed):
    assert TEXT in str(json.loads(printed("head", "--json").decode("utf-8")))

"""Inputs made after public fault reports give one of the outcomes that cases.json accepts."""

import json

import pytest
from click.testing import CliRunner

import mindrecord
from mindrecord.cli import main
from tests.helpers import ROOT

LISTED = ROOT.parent / "shared/corpus/field/cases.json"
CASES = json.loads(LISTED.read_text()) if LISTED.exists() else [{"name": "absent"}]


def observed(outcome, result, out):
    """What happened, in the terms of ``outcome``."""
    if result.exit_code:
        assert not out.exists()
        return {
            "refusal": [words for words in outcome.get("refusal", "") if words in result.stderr]
        }
    rows = json.loads(result.stdout)["splits"]
    tables = {split: mindrecord.open(out, split).to_arrow().read_all() for split in rows}
    found = {
        "rows": rows,
        "classes": list(mindrecord.open(out, next(iter(rows))).classes or ()),
        "warning": [words for words in outcome.get("warning", "") if words in result.stderr],
        "values": {
            split: {name: tables[split].to_pydict().get(name) for name in columns}
            for split, columns in outcome.get("values", {}).items()
            if split in tables
        },
    }
    return {key: found.get(key) for key in outcome}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_outcome(corpus, case, tmp_path):
    out = tmp_path / "out"
    arguments = ["convert", str(corpus / "field" / case["source"]), str(out), "--json"]
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    seen = [observed(outcome, result, out) for outcome in case["accept"]]
    assert any(map(dict.__eq__, seen, case["accept"])), (seen, result.stderr)

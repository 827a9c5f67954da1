"""Arrow's reader is only a shortcut: with it or without, a file gives the same dataset or error."""

import pytest

import mindrecord
from mindrecord.sources.tables import json_lines, text_files
from mindrecord.sources.tables.json_plain import read_known
from tests.helpers import snapshot

USUAL = '{"n": 1, "s": "2020-01-01", "ok": true, "in": {"ids": [1, 2]}}\n'


@pytest.mark.filterwarnings("ignore::mindrecord.MindRecordWarning")
@pytest.mark.parametrize(
    "lines",
    [
        '{"s": "caf\\u00e9 \\u0000 \\ud83d\\ude42", "n": -0}\r',
        '{}\n{"in": {}}\n{"in": {"ids": []}, "n": null}\n{"in": {"ids": [null]}}',
        '{"new": null}',
        '{"in": {"new": 1}}',
        '{"n": 1.0}',
        '{"n": NaN}',
        '{"n": "1"}',
        '{"ok": 1}',
        '{"s": 1}',
        '{"n": 01}',
        '{"n": 1,}',
        '{"n": 9223372036854775808}',
        '{"n": 9007199254740993}\n' + USUAL * 9 + '{"n": 0.5}',
        '{"in": {"ids": [9007199254740993]}}\n' + USUAL * 9 + '{"in": {"ids": [0.5]}}',
        '{"n": null, "n": 2}',
        '{"in": {"ids": [], "ids": [1]}}',
        '{"s": "\\udc00"}',
        '{"s": "\\ud800"}',
        '{"s": "a\tb"}',
        '{"s": "a"}\0{"s": "b"}',
        '{"n": 1} {"n": 2}',
        '{"n": 1} {"n": 2}\n',
        '{"n": 1} {"in":\n{}}',
        "null",
    ],
)
def test_the_shortcut_changes_nothing(tmp_path, monkeypatch, lines):
    def noting(*arguments, **options):
        taken.append(batch := read_known(*arguments, **options))
        return batch

    taken = []
    (source := tmp_path / "a.jsonl").write_bytes(f"{USUAL * 9}{lines}\n{USUAL * 9}".encode())
    monkeypatch.setattr(text_files, "BLOCK_BYTES", 4 * len(USUAL))
    for name, shortcut in ("with", noting), ("without", lambda *_, **__: None):
        monkeypatch.setattr(json_lines, "read_known", shortcut)
        mindrecord.convert(source, tmp_path / name, on_error="skip")
    assert any(taken)
    assert snapshot(tmp_path / "with") == snapshot(tmp_path / "without")

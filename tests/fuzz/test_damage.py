"""A quick share of ``tests/fuzz/run``."""

import os
import subprocess
import sys

import pytest

from tests.helpers import ROOT


def damage(count, *options, kernel="compiled"):
    result = subprocess.run(
        [sys.executable, "-m", "tests.fuzz.damage", str(count), *options],
        cwd=ROOT,
        env={**os.environ, "MINDRECORD_KERNEL": kernel},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr[-4000:]
    assert f"{count} damages" in result.stdout
    return result.stdout


@pytest.mark.parametrize(("kernel", "count"), [("compiled", 80), ("numpy", 30)])
def test_our_files_give_the_right_rows_or_our_error(kernel, count):
    tally = damage(count, kernel=kernel)
    for outcome in "data error", "header error", "table error", "index read":
        assert outcome in tally


def test_their_files_never_crash_or_hang(corpus):
    assert "data error" in damage(60, "--corpus", corpus)

"""A program written against an earlier release prints what it printed there."""

import os
import sys

import pytest

from fixtures.versions.make_release import output_of
from tests.helpers import FIXTURES, ROOT


@pytest.mark.parametrize("name", ["c7f6298"])
def test_the_output_is_the_same(tmp_path, name):
    release = FIXTURES / "versions" / name
    printed = output_of(release, sys.executable, tmp_path, os.environ | {"PYTHONPATH": str(ROOT)})
    assert printed.splitlines() == (release / "output.txt").read_text("utf-8").splitlines()

"""A warning points at the user's line."""

import inspect
import warnings

import pytest

import mindrecord
import mindrecord.dataset as ds
from mindrecord import MindRecordWarning
from mindrecord._parallel import map_on_threads
from mindrecord.errors import warn


def this_line():
    return __file__, inspect.currentframe().f_back.f_lineno


def places(caught):
    return {(warning.filename, warning.lineno) for warning in caught}


@pytest.fixture
def table(tmp_path):
    """Its empty row is found when a lazy property is first read."""
    (path := tmp_path / "t.csv").write_text("n,m\n1,2\n,\n")
    return path


def test_through_the_standard_library(table, tmp_path):
    with pytest.warns(MindRecordWarning, match="every cell is empty") as caught:
        _, line = mindrecord.convert(table, tmp_path / "out"), this_line()
    assert places(caught) == {line}


def test_from_the_threads_of_a_conversion():
    with pytest.warns(MindRecordWarning) as caught:
        _, line = list(map_on_threads(warn, ["one", "two"], 2)), this_line()
    assert places(caught) == {line}


def test_from_the_threads_of_the_loader():
    """A function of ours warns on a thread. It returns no column, so the loop then fails."""
    data = ds.NumpySlicesDataset(["a"], ["x"]).map(warn, "x", num_parallel_workers=2)
    with pytest.warns(MindRecordWarning) as caught, pytest.raises(mindrecord.DataError):
        line = this_line(); list(data)  # noqa: E702  # fmt: skip
    assert places(caught) == {line}


def test_filters_see_the_users_module_and_show_a_warning_once(table, tmp_path):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        warnings.filterwarnings("default", module=__name__)
        for out in "ab":
            mindrecord.convert(table, tmp_path / out)
    assert len(caught) == 1

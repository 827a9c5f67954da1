"""Showing a pipeline leaves it as it was, ends soon, and raises nothing."""

import sys
from types import SimpleNamespace

import numpy as np

import mindrecord.dataset as ds
from mindrecord.inspection import preview


def numbers(count=20, shuffle=False):
    return ds.NumpySlicesDataset({"n": np.arange(100, 100 + count)}, shuffle=shuffle)


def test_it_shows_the_next_pass_and_changes_no_order():
    def two_epochs(is_shown):
        ds.config.set_seed(3)
        data = numbers(shuffle=True).map(lambda n: n + 0 * np.random.randint(9), "n")
        np.random.seed(0)
        html = [data._repr_html_() for _ in range(5 * is_shown)]
        drawn = np.random.random()
        return html, drawn, [[int(n) for (n,) in data] for _ in range(2)]

    (html, *shown), (_, *unshown) = two_epochs(True), two_epochs(False)
    assert shown == unshown and len(set(html)) == 1 and "20 rows" in html[0]
    assert [n for n in shown[1][0] if f">{n}</td>" in html[0]] == shown[1][0][:5]


def test_a_generator_is_not_run():
    rows = ((n,) for n in range(3))
    html = ds.GeneratorDataset(rows, ["count"])._repr_html_()
    assert ">count<" in html and "unknown number of rows" in html and "generator" in html
    assert next(rows) == (0,)


def test_endless_and_uncounted_pipelines(monkeypatch):
    assert "rows without end" in numbers().repeat()._repr_html_()
    assert "unknown number" in numbers().filter(lambda n: n > 102)._repr_html_()
    assert ": 2 rows" in numbers().filter(lambda n: n < 102)._repr_html_()
    monkeypatch.setattr(preview, "SECONDS", 0.05)
    assert "No rows came" in numbers().repeat().filter(lambda n: False)._repr_html_()
    assert "unknown number" in numbers().repeat().take(2**31 - 1)._repr_html_()


def test_an_error_is_shown_and_not_raised():
    html = numbers().map(lambda n: 1 // 0, "n")._repr_html_()
    assert "ZeroDivisionError" in html and "20 rows" in html


def test_the_generator_of_pytorch_is_put_back(monkeypatch):
    states = [0]
    torch = SimpleNamespace(get_rng_state=lambda: states[-1], set_rng_state=states.append)
    monkeypatch.setitem(sys.modules, "torch", torch)
    numbers().map(lambda n: states.append(int(n)) or n, "n")._repr_html_()
    assert len(states) > 5 and states[-1] == 0

"""The manual's examples run, and print what it shows. tests/manual/runner.py has the rules."""

import re
import shutil
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import mindrecord
import mindrecord.dataset as ds
from docs import make_api
from tests.helpers import FIXTURES, ROOT, unavailable
from tests.manual.inputs import prepare
from tests.manual.runner import RUNNABLE, Block, blocks_of, code_of, run_block, run_page

PAGES = ["README.md", *sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("docs/**/*.md"))]
REFERENCE = [page for page in PAGES if page.startswith("docs/api/")]
#: Pages whose results a test below also checks.
CHECKED = ["docs/language-models.md", "docs/training.md"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=":")
    yield
    mindrecord.set_enc_key(None)


def run_guide(page, tag=None):
    return run_page(page, tag, names=prepare(page))


@pytest.mark.parametrize("page", [page for page in PAGES if page not in REFERENCE + CHECKED])
def test_the_examples_of_a_guide(page):
    run_guide(page)


def test_the_language_model_guide():
    names = run_guide("docs/language-models.md")
    assert (next(names["batches"])["input_ids"][0] == names["mixed"][8 * 4 + 1][0]).all()
    (pack,) = mindrecord.open("packed")
    assert pack["input_ids"][:9].tolist() == [4, 1, 3, 9, 2, 5, 9, 0, 0]
    assert pack["labels"][:9].tolist() == [-100, -100, 3, 9, -100, 5, 9, -100, -100]
    assert sorted(ids.tolist() for (ids,) in names["data"]) == [[2], [4, 1]]


def test_the_training_guide():
    assert (run_guide("docs/training.md")["masks"] == 7).all()


def test_the_recipe_for_empty_arrays():
    restore, junk = run_guide("docs/format.md")["restore_empty"], np.array(5)
    assert [array.shape for array in restore(junk, junk)] == [(0, 4), (0,)]


@pytest.mark.compat
def test_the_examples_with_other_libraries(tmp_path, monkeypatch):
    if not all(map(find_spec, ["datasets", "duckdb", "pandas", "polars"])):
        unavailable("the table libraries are not installed; run `make test-compat`")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
    run_guide("docs/reading.md", "tables")
    run_page("docs/formats/objects.md", "tables")


@pytest.mark.hub
def test_the_tokenizing_guide():
    run_page("docs/tokenizing.md", "hub")
    by_flags, by_keywords = (mindrecord.open(name)[1]["input_ids"] for name in ("out", "tokens"))
    assert by_flags.tolist() == by_keywords.tolist()


@pytest.mark.hub
def test_the_corpus_of_the_language_model_guide():
    Path("web.jsonl").write_text('{"text": "Hello, world!"}\n')
    run_block(Block("sh", code_of("docs/language-models.md", "hub")), {})
    assert mindrecord.open("web")[0]["input_ids"].tolist() == [15496, 11, 995, 0, 50256]


def test_the_readme_sets_up_as_ci_does():
    """CI runs the two targets themselves, and tests/installs runs pip."""
    commands = re.sub(r" *#.*", "", code_of("README.md", "setup")).splitlines()
    assert commands == ["make demo", "make test", "pip install ."]
    assert set(commands[:2]) <= set((ROOT / ".ci/run").read_text().splitlines())


def test_the_examples_of_the_reference(tmp_path, monkeypatch):
    """Each starts from the same files and variables."""
    mindrecord.convert(FIXTURES / "shapes", "out")
    examples = [block for page in REFERENCE for block in blocks_of(page) if block.language]
    assert examples
    for number, block in enumerate(examples):
        monkeypatch.chdir(shutil.copytree(tmp_path / "out", tmp_path / f"{number}/out").parent)
        Path("fixtures").symlink_to(FIXTURES)
        run_block(
            block, {"mindrecord": mindrecord, "ds": ds, "data": mindrecord.open("out", "train")}
        )


def test_every_example_is_run_by_something():
    tests = "".join(path.read_text("utf-8") for path in ROOT.glob("tests/**/test_*.py"))
    for page in PAGES:
        blocks = blocks_of(page)
        assert 2 * len(blocks) == (ROOT / page).read_text("utf-8").count("```"), page
        for block in blocks:
            if block.tag:
                assert f'("{page}", "{block.tag}"' in tests, f"No test runs {block}"
            elif block.language not in RUNNABLE and not block.file:
                is_usage = not block.language and page in [*REFERENCE, "docs/commands.md"]
                is_text = block.language == "text" and "mindrecord " not in block.code
                assert is_usage or is_text, f"Nothing runs {block} in {page}"


@pytest.mark.parametrize(
    "block",
    [
        Block("python", "print(1)\n", shown="2\n"),
        Block("pycon", ">>> 1\n2\n"),
        Block("console", "$ echo 1\n2\n"),
        Block("console", "$ false\n$ true\n"),
        Block("sh", "mindrecord count nowhere\n"),
    ],
)
def test_a_wrong_example_fails(block):
    with pytest.raises(AssertionError):
        run_block(block, {})


def test_the_api_reference_is_current():
    written = {path: path.read_text("utf-8") for path in make_api.FOLDER.iterdir()}
    assert written == make_api.current_pages(), "Run: python docs/make_api.py"


def test_every_public_name_has_a_docstring():
    entries = [entry for own in make_api.entries().values() for entry in own]
    assert [entry.name for entry in entries if entry.doc == ""] == []


def anchors(path):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    page, broken = ROOT / page, []
    prose = re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.M | re.S)
    for name, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", prose):
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{name}#{anchor}")
    assert broken == []


@pytest.mark.parametrize("page", PAGES)
def test_no_row_of_a_table_is_wrapped(page):
    assert re.findall(r"^\|.*[^|\n]$", (ROOT / page).read_text("utf-8"), re.M) == []


def test_the_readme_links_every_page():
    links = (ROOT / "README.md").read_text("utf-8")
    formats = (ROOT / "docs/converting.md").read_text("utf-8").replace("](", "](docs/")
    assert [page for page in PAGES[1:] if f"]({page}" not in links + formats] == []

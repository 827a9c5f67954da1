from tests.helpers import FIXTURES
from tests.manual.runner import run_page


def test_the_examples_of_the_guide(s3):
    s3.put_folder(FIXTURES / "shapes", "data/raw/photos")
    names = run_page("docs/object-stores.md", "store")
    assert [len(labels) for _, _, labels in names["train"]] == [48]

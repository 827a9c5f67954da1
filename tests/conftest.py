import os
from importlib import import_module
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from mindrecord import kernel
from mindrecord.cli import main
from mindrecord.pipeline import settings as loader_settings
from mindrecord.storage.remote import client
from tests.helpers import ROOT, unavailable

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def own_config(monkeypatch):
    """Each test starts unseeded, and what it sets ends with it."""
    monkeypatch.setattr(loader_settings, "seed", None)
    monkeypatch.setattr(loader_settings, "workers", 2)
    monkeypatch.setattr(loader_settings, "prefetch", loader_settings.prefetch)


@pytest.fixture(autouse=True)
def no_real_store(request, monkeypatch):
    """With no endpoint set, a client would ask AWS. Only the service tests have no network."""
    if not request.node.get_closest_marker("services"):
        monkeypatch.setattr(client, "_connect", lambda *_: pytest.fail("It seeks a real store."))


@pytest.fixture(scope="session")
def corpus():
    """The shared sample files, which are read in place."""
    path = ROOT.parent / "shared" / "corpus"
    if not path.is_dir():
        unavailable("the corpus is not at ../shared/corpus")
    return path


@pytest.fixture(params=["compiled", "twin"])
def each_kernel(request, monkeypatch):
    try:
        module = import_module(f"mindrecord.kernel.{request.param}")
    except ImportError:
        unavailable("the kernel was not compiled")
    monkeypatch.setattr(kernel, "active", module)
    return module


@pytest.fixture
def run():
    """Run the command line, and check its exit status."""

    def invoke(*arguments, status=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return invoke


@pytest.fixture(scope="session")
def mindspore():
    """Calls a function in MindSpore's environment: ``mindspore(function, *arguments)``."""
    from tests.reference.peer import Peer

    python = os.environ.get("MINDSPORE_PYTHON", ROOT / ".venv-mindspore" / "bin" / "python")
    if not Path(python).exists():
        unavailable("MindSpore is not installed; run `make test-compat`")
    with Peer(python) as peer:
        yield peer

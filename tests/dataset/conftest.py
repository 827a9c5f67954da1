import pytest

from mindrecord.dataset import config


@pytest.fixture(autouse=True)
def own_config(monkeypatch):
    """Each test starts unseeded, and what it sets ends with it."""
    monkeypatch.setattr(config, "_seed", None)
    monkeypatch.setattr(config, "_workers", 2)
    monkeypatch.setattr(config, "_prefetch", config._prefetch)

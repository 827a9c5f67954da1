import pytest

from mindrecord.dataset import config


@pytest.fixture
def seeded(monkeypatch):
    """Set the seed for one test."""
    monkeypatch.setattr(config, "_seed", None)
    config.set_seed(0)

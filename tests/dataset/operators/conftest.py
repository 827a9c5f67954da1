import pytest

from mindrecord.dataset import config


@pytest.fixture
def seeded():
    """Set the seed for one test."""
    config.set_seed(0)

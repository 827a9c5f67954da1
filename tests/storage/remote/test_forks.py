import os

import pytest

from mindrecord.storage.remote import forks, settings


@pytest.fixture
def helper():
    helper = forks._Helper()
    yield helper
    helper._process.communicate()


def test_a_workers_requests_follow_its_settings(helper, monkeypatch):
    for store in "http://127.0.0.1:1", "http://127.0.0.1:2":
        monkeypatch.setenv("AWS_ENDPOINT_URL_S3", store)
        assert helper.run(settings.endpoint) == store
    assert helper.run(os.getpid) == helper.run(os.getpid) != os.getpid()

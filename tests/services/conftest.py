"""A real S3 server and a real Ray, kept from the network. Start these tests with ``run``."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from uuid import uuid4

import pytest

from tests.helpers import ROOT, unavailable

ENDPOINT = "http://127.0.0.1:8333"
KEY, SECRET, REGION, BUCKET = "test-key", "test-secret", "us-east-1", "data"


@pytest.fixture(scope="session")
def isolated():
    """The settings that Ray's workers must inherit too. Gives a scratch folder."""
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        unavailable("this network has more than loopback; run `make test-services`")
    # Not under pytest's folder: the paths of Ray's sockets must be short.
    with tempfile.TemporaryDirectory() as home, pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("AWS_", "RAY_", "MINDRECORD_")) or name.lower().endswith("_proxy"):
                patch.delenv(name)
        for name, value in {
            "HOME": home,
            "PYTHONPATH": str(ROOT),
            "MINDRECORD_CACHE_DIR": f"{home}/cache",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ENDPOINT_URL": ENDPOINT,
            "AWS_REGION": REGION,
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Or it finds its address by a public one.
        }.items():
            patch.setenv(name, value)
        with open(f"{home}/ray_bootstrap_config.yaml", "w") as file:
            file.write("{}")  # Or it asks the cloud metadata addresses where it is.
        yield home


@pytest.fixture(scope="session")
def ray(isolated):
    import ray

    ray.init(
        address="local",
        include_dashboard=False,
        num_cpus=2,
        object_store_memory=2**28,
        _temp_dir=f"{isolated}/ray",
    )
    yield ray
    ray.shutdown()


class Server:
    """SeaweedFS, and a client of our own for looking behind the product's back."""

    def __init__(self, folder):
        from pyarrow import fs

        self._folder = folder
        self.files = fs.S3FileSystem(
            access_key=KEY,
            secret_key=SECRET,
            region=REGION,
            endpoint_override=ENDPOINT,
            allow_bucket_creation=True,
        )
        credentials = [{"accessKey": KEY, "secretKey": SECRET}]
        identity = {"name": "tests", "credentials": credentials, "actions": ["Admin"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))

    def start(self):
        options = {
            "dir": self._folder,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.telemetry": "false",
            "master.electionTimeout": "1s",
            "master.volumeSizeLimitMB": 256,
            "volume.max": 32,
            "filer.localSocket": self._folder / "filer.sock",
            "s3": "true",
            "s3.config": self._folder / "s3.json",
            "s3.localSocket": self._folder / "s3.sock",
            "s3.port.iceberg": 0,
            "s3.domainName": "localhost",
        }
        command = ["weed", "server", *(f"-{name}={value}" for name, value in options.items())]
        with (self._folder / "log").open("ab") as log:
            self._process = subprocess.Popen(command, cwd=self._folder, stdout=log, stderr=log)

    def wait_until_ready(self):
        deadline = time.monotonic() + 120
        while True:
            try:
                self.files.create_dir(BUCKET)
                with self.files.open_output_stream(f"{BUCKET}/ready") as stream:
                    stream.write(b"yes")
                return
            except OSError:
                alive = self._process.poll() is None
                assert alive and time.monotonic() < deadline, (self._folder / "log").read_text()
                time.sleep(0.2)

    def kill(self):
        self._process.kill()
        self._process.wait()


@pytest.fixture(scope="session")
def server(isolated, tmp_path_factory):
    if not shutil.which("weed"):
        unavailable("SeaweedFS is not installed; run `make test-services`")
    server = Server(tmp_path_factory.mktemp("s3"))
    server.start()
    try:
        server.wait_until_ready()
        yield server
    finally:
        server.kill()


@pytest.fixture
def url(server, tmp_path, monkeypatch):
    """A prefix of the test's own, and an empty cache."""
    monkeypatch.setenv("MINDRECORD_CACHE_DIR", str(tmp_path / "cache"))
    return f"s3://{BUCKET}/{uuid4().hex}"

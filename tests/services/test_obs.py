"""The real S3 server, behind a proxy that rejects what Huawei's OBS rejects."""

import os
import threading
from contextlib import closing
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from pyarrow import fs

import mindrecord
from tests.helpers import FIXTURES, plain
from tests.services.conftest import BUCKET, ENDPOINT, KEY, REGION, SECRET

pytestmark = pytest.mark.services


class LikeObs(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self):
        if not self.headers["Host"].startswith(f"{BUCKET}."):
            return self.refuse("VirtualHostDomainRequired")
        if "aws-chunked" in self.headers.get("Content-Encoding", ""):
            return self.refuse("XAmzContentSHA256Mismatch")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with closing(HTTPConnection(ENDPOINT.removeprefix("http://"))) as server:
            server.request(self.command, self.path, body, dict(self.headers))
            response = server.getresponse()
            headers = dict(response.getheaders())
            headers.pop("Transfer-Encoding", None)
            return self.send(response.status, headers, response.read())

    do_DELETE = do_GET = do_HEAD = do_POST = do_PUT = answer

    def refuse(self, code):
        text = f"<Error><Code>{code}</Code><Message>{code}</Message></Error>"
        self.send(400, {"Connection": "close"}, text.encode())

    def send(self, status, headers, body):
        self.send_response_only(status)
        for header in ({"Content-Length": len(body)} | headers).items():
            self.send_header(*header)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)


@pytest.fixture
def endpoint(server, monkeypatch):
    """curl takes every name under localhost for this machine."""
    with ThreadingHTTPServer(("127.0.0.1", 0), LikeObs) as proxy:
        threading.Thread(target=proxy.serve_forever).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://localhost:{proxy.server_port}")
        yield os.environ["AWS_ENDPOINT_URL"]
        proxy.shutdown()


@pytest.mark.parametrize(("virtual", "code"), [(False, "VirtualHost"), (True, "XAmzContent")])
def test_the_proxy_rejects_a_client_with_the_usual_settings(endpoint, virtual, code):
    keys = {"access_key": KEY, "secret_key": SECRET, "region": REGION}
    client = fs.S3FileSystem(**keys, endpoint_override=endpoint, force_virtual_addressing=virtual)
    with pytest.raises(OSError, match=code), client.open_output_stream(f"{BUCKET}/x") as stream:
        stream.write(b"data")


def test_an_obs_url_needs_no_further_setting(endpoint, url, run, tmp_path):
    url, environment = url.replace("s3://", "obs://"), dict(os.environ)
    run("convert", FIXTURES / "shapes", url, "--shuffle", 1)
    for dest in url, tmp_path / "out":
        run("convert", FIXTURES / "shapes", dest, "--shards", 2, "--overwrite")
    assert plain(mindrecord.open(url, "train")) == plain(mindrecord.open(tmp_path / "out", "train"))
    assert run("verify", url).stdout == run("verify", tmp_path / "out").stdout
    assert os.environ == environment

"""moto's imitation of AWS, in a process of its own on loopback.

Every test has the fixture `aws`, which starts empty. Importing it into a module would start another
server. moto invents public addresses that look real: never connect to one.
"""

import contextlib
import http.client
import os
import subprocess
import sys
import time

import boto3
import pytest
from botocore.config import Config

from tests.rigs.programs import free_port

REGION = "us-east-1"
START_SECONDS = 120
SERVER = os.path.join(os.path.dirname(__file__), "moto_mended.py")


class Moto:
    def __init__(self, port):
        self.port = port
        self.endpoint = f"http://127.0.0.1:{port}"
        self.environment = {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": "testing",
            "AWS_REGION": REGION,
            "AWS_DEFAULT_REGION": REGION,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        }
        # The provider puts an account id before the host name for S3 Control. As its proxy, moto
        # gets those requests too, and nothing leaves loopback.
        proxies = dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), self.endpoint)
        self.plugin_environment = {**self.environment, **proxies, "NO_PROXY": "127.0.0.1"}
        self._session = boto3.Session("testing", "testing", region_name=REGION)

    def client(self, service, region=REGION):
        config = Config(s3={"addressing_style": "path"}, proxies={})
        return self._session.client(service, region, endpoint_url=self.endpoint, config=config)

    def reset(self):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request("POST", "/moto-api/reset")
            assert connection.getresponse().status == 200


@contextlib.contextmanager
def running_moto():
    server = Moto(free_port())
    process = subprocess.Popen(
        [sys.executable, "-P", SERVER, "-H", "127.0.0.1", "-p", str(server.port)],
        env={**os.environ, "AWS_EC2_METADATA_DISABLED": "true"},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    try:
        deadline = time.monotonic() + START_SECONDS
        while True:
            try:
                server.reset()
                break
            except ConnectionError:
                assert process.poll() is None and time.monotonic() < deadline, "moto did not start"
                time.sleep(0.1)
        yield server
    finally:
        process.kill()
        process.wait()


@pytest.fixture(scope="session")
def moto_server():
    with running_moto() as server:
        yield server


@pytest.fixture
def aws(moto_server):
    moto_server.reset()
    return moto_server

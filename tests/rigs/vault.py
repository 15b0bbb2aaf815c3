"""Vault's development server on loopback. OpenBao has the same API."""

import os
import subprocess

import httpx
import pytest

from tests.rigs.daemon import eventually
from tests.rigs.programs import free_port, require

TOKEN = "root-token-of-the-tests"


@pytest.fixture(scope="session")
def vault(tmp_path_factory):
    """A client that is signed in."""
    address = f"127.0.0.1:{free_port()}"
    flags = [f"-dev-listen-address={address}", f"-dev-root-token-id={TOKEN}", "-dev-no-store-token"]
    process = subprocess.Popen(
        [require("vault"), "server", "-dev", *flags],
        env={"PATH": os.environ["PATH"], "HOME": str(tmp_path_factory.mktemp("vault"))},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    headers = {"X-Vault-Token": TOKEN}
    try:
        with httpx.Client(base_url=f"http://{address}", headers=headers, trust_env=False) as client:

            def is_ready():
                try:
                    return client.get("/v1/secret/config").is_success
                except httpx.TransportError:
                    return False

            eventually(is_ready)
            yield client
    finally:
        process.kill()
        process.wait()

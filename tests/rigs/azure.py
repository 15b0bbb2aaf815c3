"""Azure on loopback: Azurite for blobs, behind a front that plays the rest of a private cloud.

The front names itself as the cloud's sign-in service and resource manager. Clients reach
`ACCOUNT.blob.azure.test` through it as their proxy.
"""

import base64
import datetime
import os
import time
from contextlib import closing

import pytest
from azure.storage.blob import ContainerClient, generate_account_sas

from tests.rigs.front import Front
from tests.rigs.programs import free_port, require, serving

ACCOUNT = "states"
KEY = base64.b64encode(b"the key of the account").decode()
TOKEN = "the-token"


def sas_token():
    tomorrow = datetime.datetime.now(datetime.UTC) + datetime.timedelta(days=1)
    return generate_account_sas(ACCOUNT, KEY, "sco", "rwdlac", tomorrow)


class Azure(Front):
    def __init__(self, port, authority):
        super().__init__(self._answer, authority)
        self._port = port

    def container(self, name):
        account = {"account_name": ACCOUNT, "account_key": KEY}
        url = f"http://127.0.0.1:{self._port}/{ACCOUNT}"
        return ContainerClient(url, name, account, use_env_settings=False)

    def _answer(self, request):
        is_signed_in = request.headers["Authorization"] == f"Bearer {TOKEN}"
        if ".blob." in request.headers["Host"]:
            if is_signed_in:
                del request.headers["Authorization"]
                request.target += ("&" if request.query else "?") + sas_token()
            return request.forward(self._port)
        match request.path.strip("/").split("/"):
            case ["metadata", "endpoints"]:
                login = {"loginEndpoint": self.tls_url, "audiences": ["https://manage.azure.test/"]}
                services = {"resourceManager": self.tls_url, "suffixes": {"storage": "azure.test"}}
                return 200, {"authentication": login, **services}
            case [tenant, "v2.0", ".well-known", "openid-configuration"]:
                base = f"{self.tls_url}/{tenant}"
                return 200, {
                    "issuer": f"{base}/v2.0",
                    "authorization_endpoint": f"{base}/oauth2/v2.0/authorize",
                    "token_endpoint": f"{base}/oauth2/v2.0/token",
                }
            case [*_, "token"]:
                expiry = {"expires_in": 3600, "expires_on": str(int(time.time()) + 3600)}
                return 200, {"access_token": TOKEN, "token_type": "Bearer", **expiry}
            case [*_, "listKeys"] if is_signed_in:
                return 200, {"keys": [{"keyName": "key1", "value": KEY}]}
        return 403, {"error": {"message": "The client does not have authorization."}}


@pytest.fixture(scope="session")
def azurite():
    port = free_port()
    command = [require("azurite-blob"), "--blobHost", "127.0.0.1", "--blobPort", str(port)]
    command += ["--inMemoryPersistence", "--disableTelemetry", "--skipApiVersionCheck", "--silent"]
    environment = {"PATH": os.environ["PATH"], "AZURITE_ACCOUNTS": f"{ACCOUNT}:{KEY}"}
    with serving(command, port, env=environment):
        yield port


@pytest.fixture
def azure_server(azurite, authority):
    with closing(Azure(azurite, authority)) as server:
        yield server

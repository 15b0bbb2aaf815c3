"""Google's and Azure's key services. OpenTofu has no setting for another Cloud KMS endpoint."""

import json
import os
import sys
from base64 import b64decode
from contextlib import closing

import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from reconciler.language.diagnostics import DiagnosticError
from tests.rigs.azure import TOKEN
from tests.rigs.encryption import MARKER, using
from tests.rigs.front import Certificate
from tests.rigs.key_services import DOMAIN, GOOGLE_KEY, CloudKms, KeyVault

GOOGLE = f'kms_encryption_key = "{GOOGLE_KEY}"\n key_length = 32\n'
AZURE = f'vault_uri = "https://keys.{DOMAIN}"\n key_length = 32\n'
AZ = f"""#!/bin/sh
case "$*" in
  *get-access-token*"--resource https://{DOMAIN}"*)
    echo '{{"accessToken": "{TOKEN}", "expires_on": 4102444800}}' ;;
  *show*) echo '{{"id": "subscription"}}' ;;
  *) exit 1 ;;
esac
"""


@pytest.fixture
def kms(lab, authority, tmp_path):
    key = Certificate(tmp_path, "account", key=rsa.generate_private_key(65537, 2048))
    account = {
        "type": "service_account",
        "client_email": f"daemon@p.{DOMAIN}",
        "private_key": key.key_path.read_text(),
        "token_uri": f"https://oauth2.{DOMAIN}/token",
        "universe_domain": DOMAIN,
    }
    with closing(CloudKms(authority)) as server:
        lab.restart(
            **server.environment,
            NO_PROXY="",
            GOOGLE_CREDENTIALS=json.dumps(account),
            GOOGLE_CLOUD_UNIVERSE_DOMAIN=DOMAIN,
        )
        yield server


@pytest.fixture
def key_vault(lab, authority):
    lab.write(AZ, "../bin/az", 0o755)
    with closing(KeyVault(authority)) as server:
        path = f"{lab.path.parent}/bin:{os.environ['PATH']}"
        lab.restart(**server.environment, NO_PROXY="", PATH=path)
        yield server


def test_gcp_kms_stores_what_opentofu_does_and_is_called_once(lab, kms):
    lab.restart(TF_ENCRYPTION=using("gcp_kms", GOOGLE))
    lab.apply(lab.things)
    stored = json.loads(lab.state.read_text())
    metadata = json.loads(b64decode(stored["meta"]["key_provider.gcp_kms.main"]))
    key = kms.decrypt(GOOGLE_KEY.encode(), b64decode(metadata.pop("ciphertext")))
    data = b64decode(stored["encrypted_data"])
    assert not metadata and MARKER.encode() in AESGCM(key).decrypt(data[:12], data[12:], None)

    lab.apply('resource "terraform_data" "warm" {}')
    assert lab.is_quiet() and len(kms.requests) == 1


def test_gcp_kms_with_associated_data_and_an_outage(lab, kms):
    lab.restart(TF_ENCRYPTION=using("gcp_kms", GOOGLE + 'additional_authenticated_data = "YQ=="'))
    outage = [(503, b"")]
    kms.intercept = lambda _: outage and outage.pop()
    lab.apply(lab.things)
    lab.restart()
    assert lab.is_quiet() and not outage
    lab.restart(TF_ENCRYPTION=using("gcp_kms", GOOGLE))
    with pytest.raises(DiagnosticError, match=r"(?s)Cannot decrypt.*400: Decryption failed"):
        lab.plan()


@pytest.mark.parametrize("key", ['"rsa"', '"aes"\n symmetric = true\n symmetric_key_size = 256'])
def test_azure_vault(lab, key_vault, key):
    lab.restart(TF_ENCRYPTION=using("azure_vault", f"{AZURE} vault_key_name = {key}"))
    lab.takes_turns_with_opentofu()
    key_vault.rotate()
    lab.restart()
    assert lab.is_quiet()


def test_azure_vault_signs_in_with_the_stacks_environment(lab, key_vault):
    lab.restart(
        TF_ENCRYPTION=using("azure_vault", AZURE + 'vault_key_name = "rsa"\n use_cli = false'),
        ARM_METADATA_HOST=key_vault.host,
    )
    with pytest.raises(DiagnosticError, match="no Azure credentials"):
        lab.apply(lab.things)
    lab.restart(ARM_TENANT_ID="tenant", ARM_CLIENT_ID="client", ARM_CLIENT_SECRET="the-secret")
    lab.apply()
    [form] = [each.form for each in key_vault.requests if each.path.endswith("/token")]
    assert (form["client_secret"], form["scope"]) == ("the-secret", f"https://{DOMAIN}/.default")


@pytest.mark.parametrize(
    ("kind", "module", "extra"), [("gcp_kms", "google", "gcs"), ("azure_vault", "azure", "azurerm")]
)
def test_a_missing_sdk_names_its_extra(lab, monkeypatch, kind, module, extra):
    monkeypatch.setitem(sys.modules, f"reconciler.system.{module}", None)
    monkeypatch.delitem(sys.modules, f"reconciler.state.encryption.key_providers.{kind}", False)
    lab.restart(TF_ENCRYPTION=using(kind, ""))
    with pytest.raises(DiagnosticError, match=f'needs the extra "{extra}"'):
        lab.plan(lab.things)

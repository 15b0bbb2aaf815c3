import base64
import os

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import pkcs12

from reconciler.state.errors import StorageError
from tests.rigs.azure import TOKEN, sas_token
from tests.rigs.front import Certificate
from tests.rigs.states import RECORD, holder, ids, save, stored

APPLICATION = {"tenant_id": "tenant", "client_id": "client"}


@pytest.fixture
def entra(azurerm, azure_server, monkeypatch):
    """A stack that has to sign in, in a process whose own settings must not be used."""
    monkeypatch.setenv("MSI_ENDPOINT", f"{azure_server.url}/wrong")
    monkeypatch.setenv("MSAL_FORCE_REGION", "not a region")
    azurerm.settings |= {"access_key": None, "use_azuread_auth": True}
    azurerm.environment = dict(azurerm.environment)
    return azurerm


def token_request(place, server, **settings):
    assert not place.open(settings=settings).read().state.objects
    (asked,) = [each for each in server.requests if each.path.endswith("/token")]
    return asked


def test_a_sas_token(azurerm):
    store = azurerm.open(settings={"access_key": None, "sas_token": f"?{sas_token()}"})
    assert ids(save(store, RECORD, a=stored("1"))) == {"a": "1"}


def test_a_client_secret_looks_up_the_accounts_key(entra, azure_server):
    entra.environment |= {"ARM_CLIENT_SECRET": "secret", "ARM_SUBSCRIPTION_ID": "sub"}
    entra.settings |= {"use_azuread_auth": False, "resource_group_name": "group"}
    form = token_request(entra, azure_server, **APPLICATION).form
    assert (form["client_secret"], form["scope"]) == (
        "secret",
        "https://manage.azure.test//.default",
    )
    assert azure_server.requests[-1].headers["Authorization"].startswith("SharedKey ")
    account = "/subscriptions/sub/resourceGroups/group/providers/Microsoft.Storage/storageAccounts"
    assert f"{account}/states/listKeys" in [each.path for each in azure_server.requests]


def test_a_client_certificate(entra, azure_server, tmp_path):
    pair = Certificate(tmp_path, "client", key=rsa.generate_private_key(65537, 2048))
    locked = serialization.BestAvailableEncryption(b"word")
    data = pkcs12.serialize_key_and_certificates(None, pair.key, pair.certificate, None, locked)
    entra.settings |= APPLICATION | {"client_certificate": base64.b64encode(data).decode()}
    with pytest.raises(StorageError, match="Invalid password"):
        entra.open().read()
    form = token_request(entra, azure_server, client_certificate_password="word").form
    assert form["client_assertion"].count(".") == 2


@pytest.mark.parametrize("switch", ["ARM_USE_OIDC", "ARM_USE_AKS_WORKLOAD_IDENTITY"])
def test_a_federated_token_in_a_file(entra, azure_server, switch):
    (entra.directory / "jwt").write_text("from-the-pod\n")
    prefix = "ARM" if switch == "ARM_USE_OIDC" else "AZURE"
    entra.environment |= {f"{prefix}_{name.upper()}": value for name, value in APPLICATION.items()}
    entra.environment |= {switch: "true", "AZURE_FEDERATED_TOKEN_FILE": "jwt"}
    asked = token_request(entra, azure_server)
    assert asked.path.startswith("/tenant/")
    assert (asked.form["client_id"], asked.form["client_assertion"]) == ("client", "from-the-pod")
    assert asked.form["scope"] == "https://storage.azure.com/.default"


@pytest.mark.parametrize(
    ("connection", "query", "field"),
    [(None, "audience", "value"), ("id", "serviceConnectionId", "oidcToken")],
)
def test_a_federated_token_from_a_pipeline(entra, azure_server, connection, query, field):
    def pipeline(request):
        is_right = query in request.query and request.headers["Authorization"] == "Bearer job"
        return (200, {field: "from-ci"}) if is_right else None

    azure_server.intercept = pipeline
    entra.settings |= APPLICATION | {"use_oidc": True, "ado_service_connection_id": connection}
    entra.settings |= {
        "oidc_request_url": f"{azure_server.url}/id?a=1",
        "oidc_request_token": "job",
    }
    assert token_request(entra, azure_server).form["client_assertion"] == "from-ci"


def test_a_managed_identity_is_used_only_if_the_stack_asks(entra, azure_server):
    entra.settings |= {"msi_endpoint": f"{azure_server.url}/identity/token", "client_id": "client"}
    with pytest.raises(StorageError, match="no Azure credentials"):
        entra.open().read()
    asked = token_request(entra, azure_server, use_msi=True)
    assert (asked.query["client_id"], asked.headers["Metadata"]) == ("client", "true")


@pytest.mark.parametrize(
    ("variable", "service"),
    [("IMDS_ENDPOINT", "Azure Arc"), ("IDENTITY_SERVER_THUMBPRINT", "Service Fabric")],
)
def test_other_managed_identities_are_refused_by_name(entra, azure_server, variable, service):
    endpoint = f"{azure_server.url}/identity/token"
    entra.settings |= {"use_msi": True, "msi_endpoint": endpoint}
    entra.environment |= {"IDENTITY_ENDPOINT": endpoint, variable: endpoint}
    with pytest.raises(StorageError, match=f"{service} are not supported"):
        entra.open().read()


def test_the_cli_runs_in_the_stacks_environment(entra, tmp_path):
    program = tmp_path / "az"
    program.write_text('#!/bin/sh\necho "{\\"accessToken\\": \\"$LOGIN\\", \\"id\\": \\"sub\\"}"\n')
    program.chmod(0o755)
    entra.environment |= {"PATH": f"{tmp_path}:{os.defpath}", "LOGIN": TOKEN}
    assert ids(save(entra.open(), a=stored("1"))) == {"a": "1"}
    by_key = {"use_azuread_auth": False, "resource_group_name": "group"}
    assert ids(entra.open(settings=by_key).read()) == {"a": "1"}
    entra.environment["LOGIN"] = "expired"
    with pytest.raises(StorageError, match="403: The client does not have authorization"):
        entra.open(settings=by_key).read()


def test_a_refused_sign_in_gives_its_reason(entra, azure_server):
    refusal = 401, {"error": "invalid_client", "error_description": "AADSTS7000215: Invalid.\r\nID"}
    azure_server.intercept = lambda each: refusal if each.path.endswith("/token") else None
    with pytest.raises(StorageError, match="AADSTS7000215"):
        entra.open(settings=APPLICATION | {"client_secret": "wrong"}).read()


def test_writes_keep_metadata_and_take_snapshots(azurerm, azure_server):
    container = azure_server.container(azurerm.settings["container_name"])
    save(azurerm.open(), a=stored("1"))
    blob = container.get_blob_client("app/state")
    blob.set_blob_metadata({"team": "payments"})
    save(azurerm.open(settings={"snapshot": True}), a=stored("2"))
    assert blob.get_blob_properties().metadata == {"team": "payments"}
    assert sum(bool(each.snapshot) for each in container.list_blobs(include=["snapshots"])) == 1


def test_a_customer_key_goes_with_every_read_and_write_of_a_blob(azurerm, azure_server):
    secret = base64.b64encode(bytes(32)).decode()
    azurerm.settings |= {"access_key": None, "sas_token": sas_token()}
    store, sent = azurerm.open(settings={"customer_provided_key": secret}), set()

    def note_and_remove(request):
        """Azurite refuses such keys."""
        if ".blob." in request.headers["Host"] and request.query.get("comp") != "lease":
            sent.add(request.headers["x-ms-encryption-key"])
        for name in ("key", "key-sha256", "algorithm"):
            del request.headers[f"x-ms-encryption-{name}"]

    azure_server.intercept = note_and_remove
    save(store, RECORD, a=stored("1"))
    store.read()
    assert sent == {secret}


def test_a_lease_without_a_holder_can_be_forced(azurerm, azure_server):
    store = azurerm.open()
    save(store, a=stored("1"))
    container = azure_server.container(azurerm.settings["container_name"])
    container.get_blob_client("app/state").acquire_lease()
    store.force_unlock(holder(store).id)
    assert ids(save(store, a=stored("2"))) == {"a": "2"}


def test_a_missing_container_is_an_error_and_not_an_empty_state(azurerm):
    with pytest.raises(StorageError, match="ContainerNotFound"):
        azurerm.open(settings={"container_name": "absent"}).read()

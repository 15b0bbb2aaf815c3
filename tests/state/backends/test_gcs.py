import base64
import json
import sys

import pytest
from cryptography.hazmat.primitives.asymmetric import rsa

from reconciler.language.diagnostics import DiagnosticError
from reconciler.state.errors import StorageError
from tests.rigs.front import Certificate
from tests.rigs.states import RECORD, ids, save, stored


@pytest.fixture
def real(gcs, gcs_server, monkeypatch):
    """A stack that has to sign in, in a process whose own credentials must not be used."""
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", "/absent")
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", f"{gcs_server.url}/wrong")
    monkeypatch.setenv("GCE_METADATA_HOST", gcs_server.host)
    gcs.environment = dict(gcs_server.environment)
    gcs.settings["storage_custom_endpoint"] = f"{gcs_server.tls_url}/storage/v1/"
    return gcs


def token_used(place, server, **settings):
    place.open(settings=settings).read()
    return server.requests[-1].headers["Authorization"].removeprefix("Bearer ")


def federation(server, source, token_type="urn:ietf:params:oauth:token-type:jwt"):
    return {
        "type": "external_account",
        "audience": "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/p",
        "subject_token_type": token_type,
        "token_url": f"{server.tls_url}/v1/token",
        "credential_source": source,
    }


def test_a_service_account_key_as_text_as_a_file_and_as_the_default(real, gcs_server, tmp_path):
    pair = Certificate(tmp_path, "account", key=rsa.generate_private_key(65537, 2048))
    account = {"type": "service_account", "client_email": "a@cloud.test"}
    account |= {"private_key": pair.key_path.read_text(), "token_uri": f"{gcs_server.url}/token"}
    (real.directory / "key.json").write_text(json.dumps(account))
    for given in (json.dumps(account), "key.json"):
        assert token_used(real, gcs_server, credentials=given) == "jwt-bearer"
    usual = tmp_path / ".config/gcloud/application_default_credentials.json"
    usual.parent.mkdir(parents=True)
    usual.write_text(json.dumps(account))
    real.environment["HOME"] = str(tmp_path)
    assert token_used(real, gcs_server) == "jwt-bearer"
    real.environment["GOOGLE_OAUTH_ACCESS_TOKEN"] = "given"
    assert token_used(real, gcs_server) == "given"


def test_an_oidc_token_in_a_file_is_exchanged_once(real, gcs_server):
    (real.directory / "oidc").write_text("from-ci")
    (real.directory / "pool.json").write_text(json.dumps(federation(gcs_server, {"file": "oidc"})))
    real.environment["GOOGLE_APPLICATION_CREDENTIALS"] = "pool.json"
    assert token_used(real, gcs_server) == "token-exchange"
    (exchange,) = [each for each in gcs_server.requests if each.path == "/v1/token"]
    assert exchange.form["subject_token"] == "from-ci"
    assert all("/o" in each.path for each in gcs_server.requests[1:])


def test_the_stacks_aws_keys_are_exchanged(real, gcs_server, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "PROCESS")
    real.environment |= {"AWS_ACCESS_KEY_ID": "STACK", "AWS_SECRET_ACCESS_KEY": "s"}
    real.environment |= {"AWS_REGION": "eu-west-1", "AWS_EC2_METADATA_DISABLED": "true"}
    pool = federation(gcs_server, {"environment_id": "aws1"}, "aws4_request")
    assert token_used(real, gcs_server, credentials=json.dumps(pool)) == "token-exchange"
    assert "STACK" in gcs_server.requests[0].form["subject_token"]


def test_the_metadata_server_is_asked_only_if_the_stack_names_it(real, gcs_server):
    with pytest.raises(StorageError, match="set GCE_METADATA_HOST"):
        real.open().read()
    assert not gcs_server.requests
    real.environment["GCE_METADATA_HOST"] = gcs_server.host
    assert token_used(real, gcs_server) == "metadata"
    assert gcs_server.requests[0].headers["Metadata-Flavor"] == "Google"


def test_a_service_account_is_impersonated(real, gcs_server):
    real.settings |= {"access_token": "mine", "universe_domain": "cloud.test"}
    real.settings |= {"impersonate_service_account_delegates": ["between@p"]}
    assert token_used(real, gcs_server, impersonate_service_account="state@p") == "state@p"
    asked = gcs_server.requests[0]
    assert asked.headers["Authorization"] == "Bearer mine"
    assert json.loads(asked.body)["delegates"] == ["projects/-/serviceAccounts/between@p"]


@pytest.mark.parametrize(
    ("credentials", "message"),
    [
        ("hunter2", "neither JSON nor a file"),
        ('{"type": "service_account", "private_key": "hunter2"}', "client_email"),
        ('{"type": "external_account"}', "lack a field"),
        ('{"type": "external_account", "credential_source": {"executable": {}}}', '"executable"'),
        ('{"type": "gdch_service_account"}', "not supported"),
    ],
)
def test_bad_credentials_are_named_without_their_secrets(real, credentials, message):
    with pytest.raises(StorageError, match=message) as caught:
        real.open(settings={"credentials": credentials}).read()
    assert "hunter2" not in str(caught.value)


def test_keys_cover_the_state_and_the_records_but_not_the_lock(gcs, gcs_server):
    def uploads(has_key):
        sent = [each for each in gcs_server.requests if each.method == "POST"]
        gcs_server.requests.clear()
        return {b".tflock" in each.body: has_key(each) for each in sent}, len(sent)

    secret = base64.b64encode(bytes(32)).decode()
    save(gcs.open(settings={"encryption_key": secret}), RECORD, a=stored("1"))
    found = uploads(lambda each: each.headers["X-Goog-Encryption-Key"])
    assert found == ({True: None, False: secret}, 3)
    save(gcs.open(settings={"kms_encryption_key": "projects/p/k"}), RECORD, b=stored("2"))
    found = uploads(lambda each: each.query.get("kmsKeyName"))
    assert found == ({True: None, False: "projects/p/k"}, 3)


def test_a_state_too_large_for_one_request(gcs):
    save(gcs.open(), a=stored("1", "x" * 5_000_000))
    assert ids(gcs.open("elsewhere").read()) == {"a": "1"}


def test_a_missing_bucket_is_an_error_and_not_an_empty_state(gcs):
    with pytest.raises(StorageError, match="Cannot list gs://absent/app/"):
        gcs.open(settings={"bucket": "absent"}).read()


def test_a_missing_sdk_names_the_extra(gcs, monkeypatch):
    monkeypatch.delitem(sys.modules, "reconciler.state.backends.gcs", raising=False)
    monkeypatch.setitem(sys.modules, "google.cloud", None)
    with pytest.raises(DiagnosticError, match='needs the extra "gcs"'):
        gcs.open()

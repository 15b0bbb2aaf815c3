import json

import pytest

from reconciler.language.diagnostics import DiagnosticError
from reconciler.state.errors import LockedError, LostLockError, StorageError
from tests.rigs.front import Certificate
from tests.rigs.states import RECORD, ids, key, save, stored


def test_records_are_private_and_the_plan_says_so(http):
    save(http.open(), RECORD, a=stored("1"))
    found = http.open().read()
    assert found.records.objects == {key("a"): RECORD}
    assert '"http" can store only the state itself' in found.warnings[0].detail


def test_every_argument_can_come_from_the_environment(http):
    variables = {f"TF_HTTP_{name.upper()}": value for name, value in http.settings.items()}
    http.settings, http.environment = {}, http.environment | variables
    assert ids(save(http.open(), a=stored("1"))) == {"a": "1"}
    with pytest.raises(StorageError, match="401 Unauthorized"):
        http.open(settings={"password": "wrong"}).read()


def test_without_a_lock_a_changed_state_is_still_not_overwritten(http):
    http.settings |= {"lock_address": None, "unlock_address": None}
    with http.open().begin("apply") as transaction:
        save(http.open("elsewhere"), theirs=stored("1"))
        transaction.put(key("ours"), stored("2"), None)
        with pytest.raises(LostLockError, match="someone else has written"):
            transaction.commit()


def test_a_server_that_names_no_holder(http, gitlab):
    def terse(request):
        is_refused = request.method == "POST" and request.path.endswith("/lock") and gitlab.lock
        return (423, b"Locked") if is_refused else None

    gitlab.intercept = terse
    with http.open().begin("apply") as transaction:
        with pytest.raises(LockedError):
            http.open("elsewhere").begin("apply")
        transaction.put(key("a"), stored("1"), None)
        transaction.commit()
    assert gitlab.lock is None and json.loads(gitlab.state)["serial"] == 1


def test_a_private_authority_and_a_client_certificate(http, gitlab, authority, tmp_path):
    http.environment, http.settings["retry_max"] = {}, 0
    with pytest.raises(StorageError, match="CERTIFICATE_VERIFY_FAILED"):
        http.open().read()
    http.open(settings={"skip_cert_verification": True}).read()
    pair = Certificate(tmp_path, "client", authority)
    http.settings |= {
        "client_ca_certificate_pem": authority.path.read_text(),
        "client_certificate_pem": pair.path.read_text(),
        "client_private_key_pem": pair.key_path.read_text(),
    }
    http.open().read()
    assert gitlab.requests[-1].client["subject"] == ((("commonName", "client"),),)
    with pytest.raises(StorageError, match="key is not valid"):
        http.open(settings={"client_private_key_pem": "x"}).read()


def test_failures_are_retried_as_often_as_the_block_says(http, gitlab):
    gitlab.intercept = lambda _: (503, b"")
    with pytest.raises(StorageError, match="503"):
        http.open(settings={"retry_max": 3, "retry_wait_min": 0}).read()
    assert len(gitlab.requests) == 4


def test_a_retry_that_the_server_puts_past_the_deadline_is_not_waited_for(http, gitlab):
    gitlab.intercept = lambda _: (429, b"", {"Retry-After": "3600"})
    with pytest.raises(StorageError, match="429"):
        http.open().read()
    assert len(gitlab.requests) == 1


def test_a_redirect_takes_no_credentials_to_another_host_and_drops_no_write(http, gitlab):
    save(http.open(), a=stored("1"))

    def moved(request):
        if request.headers["Host"] == "files.cloud.test":
            return 200, gitlab.state
        if not request.path.endswith("/lock"):
            return 302, b"", {"Location": "https://files.cloud.test/state?signature=hunter2"}
        return None

    gitlab.intercept = moved
    store = http.open(settings={"headers": {"Private-Token": "secret"}})
    assert ids(store.read()) == {"a": "1"}
    assert not {"Authorization", "Private-Token"} & set(gitlab.requests[-1].headers)
    with pytest.raises(StorageError, match=r"redirects the request to https://\S+/state\.\s"):
        save(store, a=stored("2"))


def test_the_identity_tells_queries_apart_and_shows_no_secret(http):
    one, other = (
        http.open(settings={"address": f"https://u:hunter2@h.test/s?token=hunter2&name={name}"})
        for name in "ab"
    )
    assert one.backend.identity != other.backend.identity
    assert "hunter2" not in one.backend.identity


def test_there_are_no_workspaces(http):
    with pytest.raises(DiagnosticError, match='In place of the workspace "blue"'):
        http.open(workspace="blue")

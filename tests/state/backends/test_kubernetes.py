import base64
import json
import os

import pytest

from reconciler.language.diagnostics import DiagnosticError
from reconciler.state.backends import kubernetes_settings
from reconciler.state.errors import StorageError
from tests.rigs.states import RECORD, ids, key, save, stored


def secret_name(place):
    return f"tfstate-default-{place.settings['secret_suffix']}"


def test_in_a_pod_a_rotated_token_is_read_again(kubernetes, cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(kubernetes_settings, "SERVICE_ACCOUNT", tmp_path)
    (tmp_path / "ca.crt").write_text(cluster.certificate_path.read_text())
    (tmp_path / "token").write_text("expired")
    kubernetes.settings |= {"config_path": None, "in_cluster_config": True}
    host, port = cluster.url.removeprefix("https://").split(":")
    kubernetes.environment = {"KUBERNETES_SERVICE_HOST": host, "KUBERNETES_SERVICE_PORT": port}
    store = kubernetes.open()
    with pytest.raises(StorageError, match="401"):
        store.read()
    (tmp_path / "token").write_text(cluster.token)
    assert ids(save(store, a=stored("1"))) == {"a": "1"}


def test_a_credential_plugin_runs_once_in_the_stacks_environment(kubernetes, cluster):
    script = 'echo "$KUBERNETES_EXEC_INFO" >>runs; echo "{\\"status\\": {\\"token\\": \\"$A$B\\"}}"'
    version = "client.authentication.k8s.io/v1"
    plugin = {"api_version": version, "command": "sh", "args": ["-c", script]}
    kubernetes.environment = {"PATH": os.defpath, "A": cluster.token[:9], "KUBE_HOST": cluster.url}
    kubernetes.settings |= {
        "config_path": None,
        "cluster_ca_certificate": cluster.certificate_path.read_text(),
        "exec": plugin | {"env": {"B": cluster.token[9:]}},
    }
    assert ids(save(kubernetes.open(), a=stored("1"))) == {"a": "1"}
    assert json.loads((kubernetes.directory / "runs").read_text())["apiVersion"] == version
    with pytest.raises(StorageError, match='plugin "absent" cannot be run'):
        kubernetes.open(settings={"exec": plugin | {"command": "absent"}}).read()


def test_kubeconfigs_merge_and_a_role_for_the_state_alone_suffices(kubernetes, cluster):
    name = secret_name(kubernetes)
    rules = [
        {"apiGroups": [""], "resources": ["secrets"], "verbs": ["create"]},
        {"apiGroups": [""], "resources": ["secrets"], "verbs": ["get", "update"]}
        | {"resourceNames": [name]},
        {"apiGroups": ["coordination.k8s.io"], "resources": ["leases"]}
        | {"verbs": ["get", "create", "update"]},
    ]
    role = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "rules": rules}
    cluster.create(role | {"metadata": {"name": name}})
    cluster.kubectl("create", "rolebinding", name, f"--role={name}", "--user=narrow")
    mine = {
        "users": [{"name": "narrow", "user": {"token": cluster.token, "as": "narrow"}}],
        "contexts": [{"name": "mine", "context": {"cluster": "test", "user": "narrow"}}],
    }
    (kubernetes.directory / "mine").write_text(json.dumps(mine))
    kubernetes.settings |= {"config_path": None, "config_context": "mine"}
    kubernetes.environment = {"KUBE_CONFIG_PATHS": f"absent:mine:{cluster.kubeconfig}"}
    (warning,) = save(kubernetes.open(), RECORD, a=stored("1")).warnings
    assert "forbidden" in warning.detail
    assert kubernetes.open().read().records.objects == {key("a"): RECORD}
    with pytest.raises(DiagnosticError, match='no context "other"'):
        kubernetes.open(settings={"config_context": "other"})


def test_a_label_from_outside_is_no_other_writer(kubernetes, cluster):
    store = kubernetes.open(settings={"labels": {"tier": 1}})
    save(store, a=stored("1"))
    with store.begin("apply") as transaction:
        cluster.kubectl("label", "secret", secret_name(kubernetes), "backup=yes")
        transaction.put(key("b"), stored("2"), None)
        transaction.commit()
    found = cluster.kubectl("get", "secrets", "--selector=tier=1,backup=yes", "--output=name")
    assert found.stdout.strip() == f"secret/{secret_name(kubernetes)}"


def test_a_state_too_large_for_a_secret_stays_in_the_journal(kubernetes):
    noise = base64.b64encode(os.urandom(600_000)).decode()
    with pytest.raises(StorageError, match=r"(?s)1048576 bytes.*safe in the journal"):
        save(kubernetes.open(), a=stored("1", noise))


def test_a_piece_of_a_state_is_refused(kubernetes, cluster):
    cluster.kubectl(
        "create", "secret", "generic", secret_name(kubernetes), "--from-literal=tfstate=x"
    )
    with pytest.raises(DiagnosticError, match="not a whole gzip file"):
        kubernetes.open().read()

"""What the chart makes of its values, and which it refuses."""

import json

import pytest
import yaml

from reconciler import __version__
from tests.rigs.kubernetes import CHART, only, render, run

DATABASE = {"settings": {"database": {"env": "DATABASE_URL"}}}
MONITORING = CHART.parents[1] / "config" / "monitoring"


def settings_of(objects):
    return yaml.safe_load(only(objects, "ConfigMap")["data"]["reconciler.yaml"])


def pod_of(objects):
    return only(objects, "Deployment")["spec"]["template"]


def test_it_lints_and_names_this_version():
    run("helm", "lint", "--strict", CHART)
    assert pod_of(render({}))["spec"]["containers"][0]["image"] == f"reconciler:{__version__}"


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"replicas": 2}, "More than one replica needs settings.database"),
        ({"persistence": {"enabled": False}}, "enabled"),
        ({"persistence": None}, "persistence"),
        ({"persistence": {"accessMode": "ReadWriteMany"}}, "accessMode"),
        ({**DATABASE, "persistence": {"existingClaim": "old"}}, "Move the claim's state"),
        ({"settings": {"data_dir": "/tmp"}}, "settings.data_dir cannot be set"),
        ({"settings": {"listen": ":80"}}, "Use service.port"),
        ({"settings": {"shutdown_grace": "1h"}}, "Use shutdownGraceSeconds"),
        ({"settings": {"sources": {"a": {"directory": "/a", "in_place": True}}}}, "a.in_place"),
        ({"settings": {"database": "postgresql://u:p@h/d"}}, "database"),
        ({"settings": {"database": "postgresql://h/d?password=p"}}, "database"),
        ({**DATABASE, "moveFromClaim": "old"}, "replicas=0"),
        ({"replicas": 0, "moveFromClaim": "old"}, "needs settings.database"),
        ({"settings": {"database": {}}}, "database"),
        ({"settings": {"sources": {"a": {"git": "a", "token": "inline"}}}}, "token"),
        ({"extraVolumeMounts": [{"mountPath": "/var/lib/reconciler/"}]}, "would hide the state"),
        ({"extraVolumeMounts": [{"mountPath": "/var/lib/reconciler/stacks"}]}, "would hide"),
        ({"files": {"reconciler.yaml": ""}}, "Use settings"),
        ({"ingress": {"enabled": True}}, "needs ingress.host"),
        ({"replicaCount": 1}, "replicaCount"),
    ],
)
def test_values_that_are_refused(values, message):
    command = ["template", CHART, "--values=-"]
    assert message in run("helm", *command, feed=json.dumps(values), succeeds=False).stderr


def test_settings_and_files_arrive_as_they_were_given():
    variables = {
        "account": 123456789012,
        "ratio": 0.25,
        "zip": "01234",
        "answer": "no",
        "unset": None,
        "template": "{{ .Release.Name }} ${x}",
        "script": " indented\nü: #\n\n",
    }
    stacks = [{"name": "a", "source": "a", "variables": variables}]
    files = {"known_hosts": "  a\r\nb\n\n"}
    objects = render({"settings": {"stacks": stacks}, "files": files})
    assert settings_of(objects)["stacks"] == stacks
    assert only(objects, "ConfigMap")["data"]["known_hosts"] == files["known_hosts"]


@pytest.mark.parametrize("database", [{"env": "URL"}, "postgresql://user@host:5432/name"])
def test_replicas_share_a_database(database):
    objects = render({"replicas": 3, "settings": {"database": database}})
    assert only(objects, "Deployment")["spec"]["replicas"] == 3
    assert settings_of(objects)["database"] == database


def test_kubernetes_waits_longer_than_the_daemon():
    objects = render({"shutdownGraceSeconds": 3600})
    assert settings_of(objects)["shutdown_grace"] == "3600s"
    assert pod_of(objects)["spec"]["terminationGracePeriodSeconds"] == 3630


def test_a_directory_source_keeps_its_state_on_the_volume():
    objects = render({"settings": {"sources": {"a": {"directory": "/a"}, "b": {"git": "/b"}}}})
    assert settings_of(objects)["sources"] == {
        "a": {"directory": "/a", "in_place": False},
        "b": {"git": "/b"},
    }


def test_only_settings_that_need_a_restart_cause_one():
    before = pod_of(render({}))
    assert pod_of(render({"settings": {"history": {"max_runs": 5}}})) == before
    assert pod_of(render({"settings": {"workers": 3}})) != before


def test_a_network_policy_without_peers_lets_nobody_in():
    spec = only(render({"networkPolicy": {"enabled": True}}), "NetworkPolicy")["spec"]
    assert spec["policyTypes"] == ["Ingress"] and "ingress" not in spec


def test_a_package_carries_the_alerts_and_the_dashboard(tmp_path):
    run("helm", "package", CHART, "--destination", tmp_path)
    (package,) = tmp_path.glob("*.tgz")
    on = {"enabled": True}
    objects = render({"prometheusRule": on, "dashboard": on}, chart=package)
    alerts = yaml.safe_load((MONITORING / "alerts.yaml").read_text())
    assert only(objects, "PrometheusRule")["spec"] == alerts
    (dashboard,) = [o for o in objects if "grafana_dashboard" in o["metadata"]["labels"]]
    wanted = json.loads((MONITORING / "dashboard.json").read_text())
    assert json.loads(dashboard["data"]["reconciler.json"]) == wanted

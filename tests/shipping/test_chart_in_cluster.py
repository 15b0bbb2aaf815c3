"""Installs, upgrades and uninstalls the chart against a real API server."""

# ruff: noqa: F811

import re

import pytest
import yaml

from tests.rigs.daemon import daemon, repository  # noqa: F401
from tests.rigs.kubernetes import CHART, cluster, release  # noqa: F401

pytestmark = pytest.mark.slow

DATABASE = {
    "settings": {"database": {"file": "/run/secrets/database/uri"}},
    "secrets": ["database"],
}
ON = {"enabled": True}


def data_volume(release):
    volumes = release.get("deployment")["spec"]["template"]["spec"]["volumes"]
    return next(volume for volume in volumes if volume["name"] == "data")


def strategy(release):
    return release.get("deployment")["spec"]["strategy"]["type"]


def test_the_claim_outlives_upgrades_and_an_uninstall(release):
    release.deploy({})
    claim = release.get("pvc")["metadata"]["uid"]
    release.deploy({"image": {"tag": "next"}})
    assert strategy(release) == "Recreate"
    release.uninstall()
    assert release.get("deployment") is None
    assert "stateMovedTo=database" in release.deploy(DATABASE, succeeds=False).stderr

    release.deploy({})
    metadata = release.get("pvc")["metadata"]
    assert metadata["uid"] == claim and "deletionTimestamp" not in metadata
    assert data_volume(release)["persistentVolumeClaim"] == {"claimName": "reconciler"}


def test_the_pod_passes_the_restricted_level(release):
    release.deploy({})
    release.admit_pod()
    release.deploy({"securityContext": {"allowPrivilegeEscalation": True}})
    assert "violates PodSecurity" in release.admit_pod(succeeds=False).stderr


def test_every_option_gives_valid_objects(release):
    for kind in ("ServiceMonitor", "PrometheusRule"):
        release.cluster.define("monitoring.coreos.com", kind)
    peers = [{"namespaceSelector": {"matchLabels": {"team": "platform"}}}]
    identity = {"eks.amazonaws.com/role-arn": "arn:aws:iam::123456789012:role/reconciler"}
    release.deploy(
        {
            **DATABASE,
            "replicas": 3,
            "image": {"digest": "sha256:" + "0" * 64},
            "imagePullSecrets": [{"name": "registry"}],
            "files": {"known_hosts": "host key\n"},
            "env": [{"name": "AWS_REGION", "value": "eu-west-1"}],
            "envFrom": [{"secretRef": {"name": "cloud"}}],
            "serviceAccount": {"annotations": identity},
            "ingress": {**ON, "host": "infra.example.com", "tlsSecret": "tls", "className": "web"},
            "networkPolicy": {**ON, "from": peers, "egress": [{"to": peers}]},
            "serviceMonitor": {**ON, "labels": {"release": "prometheus"}},
            "prometheusRule": ON,
            "dashboard": ON,
            "podLabels": {"azure.workload.identity/use": "true"},
            "podAnnotations": {"team": "platform"},
            "nodeSelector": {"pool": "tools"},
            "tolerations": [{"operator": "Exists"}],
            "extraVolumes": [{"name": "lab", "configMap": {"name": "lab"}}],
            "extraVolumeMounts": [{"name": "lab", "mountPath": "/srv/lab"}],
        }
    )
    release.admit_pod()
    for kind in ("ingress", "networkpolicy", "prometheusrule", "pdb"):
        assert release.get(kind)
    service = release.get("service")
    selector = release.get("servicemonitor")["spec"]["selector"]["matchLabels"]
    assert selector.items() <= service["metadata"]["labels"].items()
    pod_labels = release.get("deployment")["spec"]["template"]["metadata"]["labels"]
    assert service["spec"]["selector"].items() <= pod_labels.items()
    assert identity.items() <= release.get("serviceaccount")["metadata"]["annotations"].items()
    settings = yaml.safe_load(release.get("configmap")["data"]["reconciler.yaml"])
    assert settings["public_url"] == "https://infra.example.com"
    assert release.get("pvc") is None and "emptyDir" in data_volume(release)


def test_an_upgrade_does_not_walk_away_from_the_state(release):
    release.deploy({})
    other = {"persistence": {"existingClaim": "other"}}
    assert "stateMovedTo=claim/other" in release.deploy(other, succeeds=False).stderr
    assert "stateMovedTo=database" in release.deploy(DATABASE, succeeds=False).stderr

    moved = {**DATABASE, "stateMovedTo": "database", "replicas": 3}
    release.deploy(moved)
    assert strategy(release) == "Recreate"
    assert "deletionTimestamp" not in release.get("pvc")["metadata"]
    release.deploy(moved)
    assert strategy(release) == "RollingUpdate"
    release.deploy({**moved, "image": {"tag": "next"}})
    assert strategy(release) == "Recreate", "the new release may migrate the database"

    left_over = {"stateMovedTo": "database"}
    assert "The state is in database" in release.deploy(left_over, succeeds=False).stderr
    release.deploy({"stateMovedTo": "claim/reconciler"})
    assert strategy(release) == "Recreate"


def test_replicas_start_only_after_the_move_has_succeeded(release):
    release.deploy({"replicas": 0})
    moving = {**DATABASE, "replicas": 0, "moveFromClaim": "reconciler"}
    mistyped = release.deploy({**moving, "moveFromClaim": "other"}, succeeds=False)
    assert "The state is in claim/reconciler" in mistyped.stderr
    release.deploy(moving)
    release.admit_pod("job", "reconciler-move")
    pod = release.get("job", "reconciler-move")["spec"]["template"]["spec"]
    assert pod["containers"][0]["args"][0] == "move-to-database"
    assert pod["volumes"][0]["persistentVolumeClaim"] == {"claimName": "reconciler"}

    moved = {**DATABASE, "replicas": 3}
    assert "has to succeed" in release.deploy(moved, succeeds=False).stderr
    success = ["--subresource=status", "--type=merge", '--patch={"status": {"succeeded": 1}}']
    release.cluster.kubectl("patch", "job", "reconciler-move", release.inside, *success)
    release.deploy(moved)
    assert release.get("job", "reconciler-move") is None
    release.deploy(moved)


def test_the_daemon_runs_on_the_rendered_settings_and_follows_an_upgrade(
    release, daemon, repository
):
    def deploy(*names):
        stacks = [{"name": name, "source": "infra", "path": name} for name in names]
        settings = {"sources": {"infra": {"git": repository.url}}, "stacks": stacks}
        release.deploy({"settings": settings if names else {}})
        daemon.config.write_text(release.get("configmap")["data"]["reconciler.yaml"])

    repository.commit({"web/main.tf": 'resource "terraform_data" "a" {}'})
    deploy()
    daemon.start()
    (container,) = release.get("deployment")["spec"]["template"]["spec"]["containers"]
    for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
        assert daemon.request("GET", container[probe]["httpGet"]["path"]).status_code == 200
    deploy("web")
    daemon.reaches("web", "synced")


def test_the_values_in_the_manual_install(release):
    manual = (CHART.parents[1] / "docs" / "deployment.md").read_text()
    (values,) = re.findall(r"```yaml\n(# values\.yaml\n.*?)```", manual, re.S)
    release.deploy(yaml.safe_load(values))
    release.admit_pod()

"""A real API server and etcd on loopback. It validates and stores objects; no pod runs."""

import json
import os
import secrets
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.rigs.programs import free_port, require

CHART = Path(__file__).parents[2] / "charts" / "reconciler"
_START_SECONDS = 90


def run(program, *arguments, kubeconfig=os.devnull, feed="", succeeds=True):
    """Never sees the cluster that this machine's own settings name."""
    with tempfile.TemporaryDirectory() as home:
        done = subprocess.run(
            [require(program), *map(str, arguments)],
            env={"HOME": home, "KUBECONFIG": str(kubeconfig)},
            input=feed,
            capture_output=True,
            text=True,
        )
    assert succeeds in (None, done.returncode == 0), done.stdout + done.stderr
    return done


def render(values, release="infra", chart=CHART):
    """The chart's objects."""
    done = run("helm", "template", release, chart, "--values=-", feed=json.dumps(values))
    return [found for found in yaml.safe_load_all(done.stdout) if found]


def only(objects, kind):
    (found,) = [each for each in objects if each["kind"] == kind]
    return found


class Cluster:
    def __init__(self, folder, cleanup):
        self._folder, self._cleanup = folder, cleanup
        self.kubeconfig = folder / "kubeconfig"
        self.certificate_path = folder / "apiserver.crt"
        store, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        self._start(
            "etcd",
            f"--data-dir={folder}/etcd",
            "--unsafe-no-fsync",
            f"--listen-client-urls={store}",
            f"--advertise-client-urls={store}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
        )
        port, token = free_port(), secrets.token_hex()
        self.url, self.token = f"https://127.0.0.1:{port}", token
        self._write_credentials(port, token)
        server = self._start(
            "kube-apiserver",
            f"--etcd-servers={store}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--secure-port={port}",
            f"--cert-dir={folder}",
            f"--token-auth-file={folder}/tokens",
            "--authorization-mode=RBAC",
            "--service-cluster-ip-range=10.0.0.0/24",
            "--service-account-issuer=https://localhost",
            f"--service-account-key-file={folder}/accounts.key",
            f"--service-account-signing-key-file={folder}/accounts.key",
        )
        deadline = time.monotonic() + _START_SECONDS
        while self.kubectl("get", "--raw=/readyz", succeeds=None).returncode:
            is_starting = server.poll() is None and time.monotonic() < deadline
            assert is_starting, (folder / "kube-apiserver.log").read_text()[-3000:]
            time.sleep(0.5)

    def _start(self, program, *arguments):
        with open(self._folder / f"{program}.log", "wb") as log:
            process = subprocess.Popen([require(program), *arguments], stdout=log, stderr=log)
        self._cleanup.callback(process.wait)
        self._cleanup.callback(process.kill)
        return process

    def _write_credentials(self, port, token):
        key = ec.generate_private_key(ec.SECP256R1()).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        )
        (self._folder / "accounts.key").write_bytes(key)
        (self._folder / "tokens").write_text(f"{token},admin,admin,system:masters\n")
        server = {"server": f"https://127.0.0.1:{port}", "certificate-authority": "apiserver.crt"}
        settings = {
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        self.kubeconfig.touch(0o600)
        self.kubeconfig.write_text(json.dumps({"apiVersion": "v1", "kind": "Config", **settings}))

    def kubectl(self, *arguments, **options):
        return run("kubectl", *arguments, kubeconfig=self.kubeconfig, **options)

    def helm(self, *arguments, **options):
        return run("helm", *arguments, kubeconfig=self.kubeconfig, **options)

    def create(self, manifest, *flags, **options):
        return self.kubectl("create", "--filename=-", *flags, feed=json.dumps(manifest), **options)

    def define(self, group, kind):
        """A custom resource that may hold anything."""
        plural = f"{kind.lower()}s"
        schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        version = {"name": "v1", "served": True, "storage": True}
        self.create(
            {
                "apiVersion": "apiextensions.k8s.io/v1",
                "kind": "CustomResourceDefinition",
                "metadata": {"name": f"{plural}.{group}"},
                "spec": {
                    "group": group,
                    "scope": "Namespaced",
                    "names": {"kind": kind, "plural": plural},
                    "versions": [{**version, "schema": {"openAPIV3Schema": schema}}],
                },
            }
        )
        self.kubectl("wait", "--for=condition=Established", f"crd/{plural}.{group}")


class Release:
    """Of the chart, in a namespace of its own that enforces the `restricted` level."""

    name = "reconciler"

    def __init__(self, cluster):
        self.cluster = cluster
        namespace = f"test-{secrets.token_hex(4)}"
        self.inside = f"--namespace={namespace}"
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        metadata = {"name": namespace, "labels": labels}
        cluster.create({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})

    def deploy(self, values, **options):
        command = ["upgrade", "--install", self.name, CHART, self.inside, "--values=-"]
        return self.cluster.helm(*command, feed=json.dumps(values), **options)

    def uninstall(self):
        self.cluster.helm("uninstall", self.name, self.inside)

    def get(self, kind, name=name):
        flags = [self.inside, "--output=json", "--ignore-not-found"]
        return json.loads(self.cluster.kubectl("get", kind, name, *flags).stdout or "null")

    def admit_pod(self, kind="deployment", name=name, **options):
        """Asks for the pod that its controller would ask for."""
        template = self.get(kind, name)["spec"]["template"]
        template["metadata"]["name"] = "pod"
        pod = {"apiVersion": "v1", "kind": "Pod", **template}
        return self.cluster.create(pod, self.inside, "--dry-run=server", **options)


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    with ExitStack() as cleanup:
        yield Cluster(tmp_path_factory.mktemp("cluster"), cleanup)


@pytest.fixture
def release(cluster):
    return Release(cluster)

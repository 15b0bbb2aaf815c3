"""The Compose file is not run, for want of an engine. What it mounts has to fit together."""

import json
import shutil
import subprocess
from pathlib import Path

import yaml

from tests.rigs.programs import require

FOLDER = Path(__file__).parents[2] / "config" / "compose"
SERVICES = yaml.safe_load((FOLDER / "compose.yaml").read_text())["services"]


def mounted(service):
    """Files and folders of the repository, by where the container sees them."""
    pairs = [volume.split(":")[:2] for volume in SERVICES[service]["volumes"]]
    return {Path(to): (FOLDER / at).resolve(strict=True) for at, to in pairs if at[0] == "."}


def test_prometheus_takes_its_settings_and_the_alerts(tmp_path):
    for place, file in mounted("prometheus").items():
        shutil.copy(file, tmp_path / place.relative_to("/etc/prometheus"))
    command = [require("promtool"), "check", "config", tmp_path / "prometheus.yml"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0 and "1 rule files found" in done.stdout, done.stdout + done.stderr


def test_grafana_looks_where_the_dashboard_is():
    files = mounted("grafana")
    providers = files[Path("/etc/grafana/provisioning/dashboards/reconciler.yaml")]
    (provider,) = yaml.safe_load(providers.read_text())["providers"]
    (dashboard,) = [f for at, f in files.items() if str(at.parent) == provider["options"]["path"]]
    assert json.loads(dashboard.read_text())["panels"]


def test_no_port_is_open_to_the_network():
    ports = [port for service in SERVICES.values() for port in service["ports"]]
    assert ports and all(port.startswith("127.0.0.1:") for port in ports)

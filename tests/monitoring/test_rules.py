import re
import subprocess
from pathlib import Path

import pytest
import yaml

from reconciler.daemon.metrics.table import METRICS
from tests.monitoring import reference
from tests.rigs.programs import require

ROOT = Path(__file__).parents[2]
MONITORING = ROOT / "config" / "monitoring"
RULES = yaml.safe_load((MONITORING / "alerts.yaml").read_text())["groups"][0]["rules"]
ALERTS = [rule for rule in RULES if "alert" in rule]


@pytest.mark.parametrize("check", ["check config prometheus.yaml", "test rules alerts.test.yaml"])
def test_promtool_agrees(check):
    command = [require("promtool"), *check.split()]
    done = subprocess.run(command, cwd=MONITORING, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("alert", ALERTS, ids=lambda alert: alert["alert"])
def test_an_alert_has_a_case_in_which_it_fires_and_a_section_of_the_runbook(alert):
    cases = yaml.safe_load((MONITORING / "alerts.test.yaml").read_text())["tests"]
    checks = [check for case in cases for check in case["alert_rule_test"]]
    assert any(check["alertname"] == alert["alert"] and "exp_alerts" in check for check in checks)

    parts = (ROOT / "docs" / "runbook.md").read_text().split("\n## ")
    sections = {part.partition("\n")[0].lower().replace(" ", "-"): part for part in parts}
    assert alert["alert"] in sections[alert["annotations"]["runbook_url"].partition("#")[2]]


def test_the_rules_name_only_metrics_that_exist():
    named = {name for rule in RULES for name in re.findall(r"reconciler_\w+", rule["expr"])}
    assert named <= {metric.name for metric in METRICS}


def test_the_reference_is_current():
    assert reference.PAGE.read_text() == reference.current_page(), reference.__doc__
    assert METRICS[-1].help in reference.PAGE.read_text()

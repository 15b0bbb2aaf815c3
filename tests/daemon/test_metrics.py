import subprocess
from concurrent.futures import ThreadPoolExecutor

from msgspec.structs import replace
from prometheus_client.parser import text_string_to_metric_families

from reconciler.daemon.metrics import registry, table
from reconciler.daemon.metrics.registry import Metrics
from reconciler.daemon.stack_status import DriftStatus, StackStatus, Usage
from reconciler.daemon.status import Phase
from reconciler.daemon.views import DriftView
from tests.rigs.controller import FakeClock
from tests.rigs.programs import require

ODD = 'local_file.f["a \\"b\\"\\n ü"]'
DRIFTED = StackStatus(
    name="a",
    source="s",
    path=".",
    phase=Phase.DRIFTED,
    usage=Usage(("local_file",), (("local-exec", "create"),)),
    drift=DriftStatus(
        objects=tuple(DriftView(f"{ODD}{n or ''}", "local_file", "changed") for n in range(80))
    ),
)


def series(metrics, metric):
    families = text_string_to_metric_families(metrics.exposition().decode())
    samples = [s for family in families for s in family.samples if s.name == metric.name]
    return {tuple(s.labels[label] for label in metric.labels): s.value for s in samples}


def test_promtool_finds_nothing_wrong():
    metrics = Metrics()
    metrics.show(DRIFTED)
    metrics.probe(table.WORKERS, lambda: 2)
    check = [require("promtool"), "check", "metrics"]
    done = subprocess.run(check, input=metrics.exposition(), capture_output=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, b"")


def test_counters_start_at_zero_and_keep_their_count():
    metrics = Metrics()
    metrics.show(DRIFTED)
    assert series(metrics, table.DRIFT_HEALED) == {("a", "local_file"): 0}
    assert series(metrics, table.PROVISIONER_FAILURES)["a", "remote-exec", "destroy"] == 0
    metrics.count(table.DRIFT_HEALED, "a", "local_file", by=2)
    metrics.show(replace(DRIFTED, usage=Usage(("null_resource",))))
    assert series(metrics, table.DRIFT_HEALED) == {
        ("a", "local_file"): 2,
        ("a", "null_resource"): 0,
    }


def test_series_are_capped_and_go_when_their_subject_does():
    metrics = Metrics()
    metrics.show(DRIFTED)
    drift = series(metrics, table.RESOURCE_DRIFT)
    assert (len(drift), drift["a", ODD, "changed"]) == (table.MAX_DRIFT_SERIES, 1)
    assert series(metrics, table.DRIFTED_RESOURCES) == {("a",): 80}
    metrics.show(replace(DRIFTED, phase=Phase.SYNCED, drift=DriftStatus()))
    assert series(metrics, table.RESOURCE_DRIFT) == {}
    assert series(metrics, table.STACK_STATUS) == {("a", "synced"): 1}
    metrics.drop("stack", "a")
    assert b'stack="a"' not in metrics.exposition()


def test_a_stack_turns_overdue_with_time_alone():
    clock = FakeClock()
    metrics, drift = Metrics(clock), DriftStatus(interval=60, last_check=clock.now())
    metrics.show(replace(DRIFTED, drift=drift))
    clock.seconds += 120
    assert series(metrics, table.DRIFT_CHECK_OVERDUE) == {}
    clock.seconds += 60
    assert series(metrics, table.DRIFT_CHECK_OVERDUE) == {("a",): 1}


def test_a_name_that_is_not_utf8_does_not_fail_the_scrape():
    metrics = Metrics()
    metrics.show(replace(DRIFTED, name="caf\udce9"))
    assert series(metrics, table.STACK_STATUS) == {("caf?", "drifted"): 1}


def test_a_run_can_be_counted_while_a_scrape_is_formatted(monkeypatch):
    metrics, generate = Metrics(), registry.generate_latest
    metrics.show(DRIFTED)

    def generate_while_counting(collector):
        other_thread.submit(metrics.count, table.DRIFT_HEALED, "a", "local_file").result(30)
        return generate(collector)

    with ThreadPoolExecutor(1) as other_thread, monkeypatch.context() as patch:
        patch.setattr(registry, "generate_latest", generate_while_counting)
        assert series(metrics, table.DRIFT_HEALED) == {("a", "local_file"): 0}
    assert series(metrics, table.DRIFT_HEALED)["a", "local_file"] > 0

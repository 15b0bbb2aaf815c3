import subprocess
from concurrent.futures import ThreadPoolExecutor

from msgspec.structs import replace
from prometheus_client.parser import text_string_to_metric_families

from reconciler.daemon.metrics import exposition, table
from reconciler.daemon.metrics.registry import Metrics
from reconciler.daemon.stack_status import DriftStatus, StackStatus, Usage
from reconciler.daemon.status import Phase
from reconciler.daemon.views import DriftView
from reconciler.sources.base import Revision
from tests.rigs.controller import FakeClock
from tests.rigs.programs import require

ODD = 'local_file.f["a \\"b\\"\\n ü"]'
DRIFTED = StackStatus(
    name="a",
    source="s",
    path=".",
    phase=Phase.DRIFTED,
    usage=Usage((("local-exec", "create"),)),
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


def test_only_failures_of_the_stacks_own_provisioners_start_at_zero():
    metrics = Metrics()
    metrics.show(DRIFTED)
    assert series(metrics, table.DRIFT_HEALED) == {}
    assert series(metrics, table.PROVISIONER_FAILURES) == {("a", "local-exec", "create"): 0}
    metrics.count(table.PROVISIONER_FAILURES, "a", "local-exec", "create", by=2)
    metrics.show(replace(DRIFTED, usage=Usage((("file", "create"),))))
    assert series(metrics, table.PROVISIONER_FAILURES) == {
        ("a", "local-exec", "create"): 2,
        ("a", "file", "create"): 0,
    }


def test_a_stack_that_has_been_pushed_to_and_healed_takes_under_2_kb():
    metrics, name, now = Metrics(), "payments-prod", FakeClock().now()
    revision = Revision(id="f" * 40, tree="", home="", time=now)
    drift = DriftStatus(interval=60, last_check=now)
    status = replace(DRIFTED, name=name, revision=revision, last_success=now, drift=drift)
    labels = {"env": "prod", "team": "payments"}
    metrics.show(replace(status, source="infra", path="envs/prod/payments", labels=labels))
    for cause in ("commit", "drift"):
        metrics.count(table.CHANGE_CAUSES, name, cause)
    for trigger in ("start", "revision", "timer"):
        for outcome in ("applied", "unchanged"):
            metrics.count(table.RUNS, name, trigger, outcome, by=1000)
    for action in ("create", "update", "replace"):
        metrics.count(table.APPLIED_CHANGES, name, action)
    metrics.count(table.PROVISIONER_RUNS, name, "local-exec", "create", "success")
    for counter in (table.DRIFT_DETECTED, table.DRIFT_HEALED):
        metrics.count(counter, name, "aws_security_group")
    own = [line for line in metrics.exposition().splitlines(True) if name.encode() in line]
    assert 1000 < sum(map(len, own)) <= 2048


def test_the_info_series_has_any_label_under_a_name_that_prometheus_takes():
    metrics, labels = (
        Metrics(),
        {"cost-centre": "7", "cost.centre": 'a"\n', "größe": "", "path": "x"},
    )
    metrics.show(replace(DRIFTED, labels=labels, mode="observe"))
    families = text_string_to_metric_families(metrics.exposition().decode())
    ((sample,),) = [family.samples for family in families if family.name == table.STACK_INFO.name]
    assert sample.labels == {"stack": "a", "source": "s", "path": ".", "mode": "observe"} | {
        "label_cost_centre": "7",
        "label_cost_centre_": 'a"\n',
        "label_gr__e": "",
        "label_path": "x",
    }


def test_reads_are_summed_by_provider_over_the_stacks_that_are_checked():
    metrics = Metrics()
    for name, interval, phase in [
        ("a", 10, Phase.SYNCED),
        ("b", 40, Phase.HELD),
        ("c", 0, Phase.SYNCED),
        ("d", 1, Phase.PAUSED),
    ]:
        drift = DriftStatus(interval=interval, reads={"aws": 20})
        metrics.show(replace(DRIFTED, name=name, phase=phase, drift=drift))
    assert series(metrics, table.DRIFT_READS) == {("aws",): 2.5}


def test_a_later_scrape_has_each_stacks_own_values():
    metrics = Metrics()
    for name in "abc":
        metrics.show(replace(DRIFTED, name=name))
    before = series(metrics, table.RESOURCE_DRIFT)
    metrics.show(replace(DRIFTED, drift=DriftStatus(objects=DRIFTED.drift.objects[:1])))
    metrics.show(replace(DRIFTED, name="c", drift=DriftStatus()))
    unchanged = {labels: 1 for labels in before if labels[0] == "b"}
    assert series(metrics, table.RESOURCE_DRIFT) == unchanged | {("a", ODD, "changed"): 1}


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


def test_a_fleet_that_has_drifted_as_a_whole_still_takes_under_2_kb_a_stack():
    metrics, now, stacks = Metrics(), FakeClock().now(), 500
    drift = DriftStatus(objects=tuple(replace(one, since=now) for one in DRIFTED.drift.objects))
    for number in range(stacks):
        metrics.show(replace(DRIFTED, name=f"stack-{number}", drift=drift))
    text = metrics.exposition()
    assert len(text) <= 2048 * stacks
    assert text.count(b"\nreconciler_drift_since") == table.MAX_DRIFT_SERIES_IN_ALL
    assert text.count(b"} 80\n") == stacks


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
    metrics, generate = Metrics(), exposition.generate_latest
    metrics.show(DRIFTED)

    def generate_while_counting(collector):
        other_thread.submit(metrics.count, table.DRIFT_HEALED, "a", "local_file").result(30)
        return generate(collector)

    with ThreadPoolExecutor(1) as other_thread, monkeypatch.context() as patch:
        patch.setattr(exposition, "generate_latest", generate_while_counting)
        assert series(metrics, table.DRIFT_HEALED) == {}
    assert series(metrics, table.DRIFT_HEALED)["a", "local_file"] > 0

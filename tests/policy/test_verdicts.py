import re

import pytest
from msgspec.structs import replace

from reconciler.engine.plan import Action, OutputChange
from reconciler.language.address_parsing import parse_instance
from reconciler.language.addresses import ProviderAddress, ProviderConfigAddress
from reconciler.language.values import NULL
from reconciler.policy.globs import Globs, names_of
from reconciler.policy.model import Decision, Effect, Mode, Policy, Rule, RuleAction, Window
from reconciler.state.model import Record, RecordedProvisioner, Teardown

ALLOW_ALL = Policy(rules=(Rule(then=Effect.ALLOW),))


def offered(verdict):
    return tuple(re.findall(r"Reconciler-Allow-Destroy: prod:(.*)", verdict.explanation))


@pytest.mark.parametrize("count", [1, 30])
def test_a_hold_names_releases_that_work(bench, count):
    changes = [bench.change("delete", f'module.m[0].aws_db.a["k {n}"]') for n in range(count)]
    held = bench.judge(changes)
    assert f"reconciler approve prod {held.plan_id}" in held.explanation
    assert bench.judge(changes, trailers=offered(held)).decision is Decision.APPLY
    assert bench.judge(changes, approved=held.plan_id).by_approval
    more = [*changes, bench.change("delete", "aws_db.b")]
    assert bench.judge(more, approved=held.plan_id).decision is Decision.HOLD
    assert bench.judge(more, trailers=offered(held)).decision is Decision.HOLD
    assert offered(bench.judge(changes, has_commits=False)) == ()


@pytest.mark.parametrize(
    "policy",
    [Policy(mode=Mode.APPROVE), Policy(max_destroy=0), Policy(rules=(Rule(then=Effect.HOLD),))],
)
def test_a_trailer_lifts_nothing_of_the_operator_s(bench, policy):
    changes = [bench.change("delete", "aws_db.a")]
    assert offered(bench.judge(changes, policy)) == ()
    held = bench.judge(changes, policy, trailers=("*",))
    assert held.decision is Decision.HOLD
    assert bench.judge(changes, policy, approved=held.plan_id).decision is Decision.APPLY


def test_the_first_rule_decides_and_nothing_lifts_a_denial(bench):
    policy = Policy(
        rules=(
            Rule(resources=("module.db.*",), then=Effect.DENY),
            Rule(resources=("*aws_db.*",), actions=(RuleAction.DELETE,), then=Effect.ALLOW),
            Rule(actions=(RuleAction.MOVE,), then=Effect.ALLOW),
        )
    )
    assert bench.causes([bench.change("delete", "aws_db.a")], policy) == []
    moved = bench.change("replace", "aws_db.a", moved_from=parse_instance("aws_db.b"))
    assert bench.causes([moved], policy) == ["default"]
    for change in (
        bench.change("delete", "module.db[0].aws_db.a"),
        bench.change("delete", "aws_db.a", moved_from=parse_instance("module.db.aws_db.a")),
    ):
        name = bench.judge([change], policy).plan_id
        verdict = bench.judge([change], policy, approved=name, trailers=("*",))
        assert verdict.decision is Decision.DENY and "Rule 1" in verdict.explanation


def test_modes(bench):
    create = [bench.change("create", "aws_db.a")]
    name = bench.judge(create).plan_id
    assert bench.judge(create, Policy(mode=Mode.OBSERVE), approved=name).decision == "observe"
    approve = Policy(mode=Mode.APPROVE)
    assert bench.causes(bench.plan(needs_apply=True), approve) == []
    output = OutputChange("o", Action.CREATE, NULL, "1")
    assert bench.causes(bench.plan(outputs=[output]), approve) == ["mode"]


def test_an_approved_plan_waits_for_its_window(bench):
    policy = Policy(windows=(Window(allow=True, cron="0 22 * * *", duration=3600),))
    changes = [bench.change("delete", "aws_db.a")]
    waiting = bench.judge(changes, policy, approved=bench.judge(changes, policy).plan_id)
    assert waiting.decision is Decision.WAIT and "2026-03-02 22:00" in waiting.explanation
    assert bench.judge(changes, policy, approved=waiting.plan_id, now=waiting.opens_at).by_approval
    assert bench.causes(bench.plan(needs_apply=True), policy) == []


def test_max_destroy(bench):
    def many(action, kind, count):
        return [bench.change(action, f"{kind}.a[{n}]") for n in range(count)]

    assert bench.causes(many("delete", "null_resource", 10), ALLOW_ALL) == []
    assert bench.causes(many("delete", "null_resource", 11), ALLOW_ALL) == ["max_destroy"]
    assert bench.causes(many("replace", "null_resource", 11), ALLOW_ALL) == []
    assert bench.causes(many("replace", "aws_db", 11), ALLOW_ALL) == ["max_destroy"]
    assert bench.causes(many("delete", "null_resource", 11), Policy(max_destroy=11)) == []


def test_an_emptied_configuration(bench):
    changes = [bench.change("delete", "null_resource.a")]
    assert bench.causes(changes, ALLOW_ALL, folder_gone=True) == ["emptied"]
    bench.configure("locals { a = 1 }")
    assert bench.causes(changes, ALLOW_ALL) == ["emptied"]
    assert bench.causes(changes, trailers=("null_resource.a",)) == []
    assert bench.causes([]) == []


def test_a_protected_block_that_is_gone(bench):
    record = Record(prevent_destroy=True)
    changes = [bench.change("delete", "null_resource.a", record=record, block_gone=True)]
    assert bench.causes(changes, ALLOW_ALL) == ["prevent_destroy"]
    assert bench.causes(changes, trailers=("null_resource.*",)) == []


def test_findings_about_the_same_objects_share_one_list(bench):
    changes = [bench.change("delete", f"aws_db.a[{n}]") for n in range(12)]
    text = bench.judge(changes).explanation
    assert text.count("delete aws_db.a[7]") == 1 and "max_destroy is 10: the same objects." in text
    # Here the guard counts an object more than the default holds, so it has a list of its own.
    text = bench.judge([*changes, bench.change("delete", "null_resource.b")]).explanation
    assert "delete null_resource.b" in text


def test_renames(bench):
    def rename(old, new, name="x", new_name="x", command="stop", new_command=None):
        before, after = (
            Teardown((RecordedProvisioner("local-exec", (("command", text),)),), ".", "main.tf")
            for text in (command, new_command or command)
        )
        return [
            bench.change("delete", old, name, record=Record(teardown=before), block_gone=True),
            bench.change("create", new, new_name, teardown=after),
        ]

    held = bench.judge(rename("aws_db.a", "module.m.aws_db.b"), ALLOW_ALL)
    assert "from = aws_db.a\n    to   = module.m.aws_db.b\n" in held.explanation
    assert bench.causes(rename("aws_db.a", "aws_db.b", new_name="y"), ALLOW_ALL) == []
    assert bench.causes(rename("aws_db.a", "aws_db.b", new_command="halt"), ALLOW_ALL) == []
    assert (
        bench.causes(rename("aws_db.a[0]", "aws_db.a[1]", command="count.index"), ALLOW_ALL) == []
    )
    whole = [c for n in range(3) for c in rename(f"aws_db.a[{n}]", f"aws_db.b[{n}]")]
    assert re.findall("from = (.*)", bench.judge(whole, ALLOW_ALL).explanation) == ["aws_db.a"]
    bare = [
        bench.change("delete", "null_resource.a", ""),
        bench.change("create", "null_resource.b", ""),
    ]
    assert bench.causes(bare) == []


@pytest.mark.parametrize(
    ("kind", "gone", "kept", "held"),
    [
        ("aws_db", 1, 0, False),
        ("aws_db", 2, 0, True),
        ("aws_db", 1, 1, False),
        ("aws_db", 2, 2, True),
        ("aws_db", 2, 3, False),
        ("aws_db", 10, 30, False),
        ("aws_db", 11, 30, True),
        ("local_file", 11, 0, False),
    ],
)
def test_objects_that_read_as_gone(bench, kind, gone, kept, held):
    stored = ["null_resource.n", *(f"{kind}.b[{n}]" for n in range(kept))]
    plan = bench.plan(gone=[f"{kind}.a[{n}]" for n in range(gone)], stored=stored)
    assert bench.causes(plan, ALLOW_ALL, trailers=("*",)) == ["vanished"] * held


def test_each_provider_configuration_is_counted_by_itself(bench):
    other = ProviderConfigAddress(ProviderAddress.implied("random"))
    local = [bench.change("no-op", f"random_id.a[{n}]", provider=other) for n in range(9)]
    assert bench.causes(bench.plan(*local, gone=["aws_db.a", "aws_db.b"])) == ["vanished"]


def test_one_missing_object_is_held_if_its_provider_looks_elsewhere(bench):
    stored = [f"aws_db.b[{n}]" for n in range(9)]
    plan = bench.plan(gone=["aws_db.a"], stored=stored)
    redirected = replace(plan, redirected=frozenset({plan.outside_changes[0].provider}))
    assert (bench.causes(plan), bench.causes(redirected)) == ([], ["vanished"])


@pytest.mark.parametrize(
    ("glob", "address", "matches"),
    [
        ('a.b["x"]', 'a.b["x"]', True),
        ("a.b[0]", "a.b0", False),
        ("a.b[*]", "a.b[12]", True),
        ("a.b[01]*", "a.b[0]", False),
        ("a.b", "a.b[0]", True),
        ("a.b", "a.bc", False),
        ("a.*", "module.m.a.b", False),
        ("module.m", 'module.m["k"].a.b', True),
        ("module.m[0]", "module.m[1].a.b", False),
        ("module.m.*", "module.mm.a.b", False),
    ],
)
def test_globs(glob, address, matches):
    assert Globs([glob]).match(names_of(parse_instance(address))) == matches

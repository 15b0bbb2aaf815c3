"""Installed daemons on real PostgreSQL, of which some die, freeze or are cut off in an apply.

Provisioners keep a book of their own, and hold a lock of the stack's while they run, so what really
happened can be held against the state.
"""

import json
from collections import Counter
from contextlib import closing

import pytest

from tests.rigs.programs import require
from tests.rigs.replicas import Relay

pytestmark = pytest.mark.slow

STEP = """#!/bin/sh
exec 9>"$OUT/$1.lock"
flock -n 9 || echo "$1 $2 $3 $REPLICA" >>"$OUT/overlaps"
echo "$1 $2 $3 $REPLICA" >>"$OUT/book"
while [ "$2" = made ] && [ -e "$OUT/hold-$REPLICA" ]; do sleep 0.3; done
"""
SERVER = """
resource "null_resource" "server" {
  triggers = { stack = "STACK", after = terraform_data.base.id }
  provisioner "local-exec" { command = "../../step STACK made ${self.id}" }
  provisioner "local-exec" { command = "../../step STACK finished ${self.id}" }
  provisioner "local-exec" {
    when    = destroy
    command = "../../step STACK destroyed ${self.id}"
  }
}
"""
BASE = 'resource "terraform_data" "base" {}\n'
LATER = """
resource "terraform_data" "disk" {
  provisioner "local-exec" { command = "../../step STACK disk ${self.id}" }
}
""" + SERVER.replace("terraform_data.base", "terraform_data.disk")


def configure(cluster, repository, **more):
    require("flock")
    entry = {"name": "{dir}", "source": "infra", "discover": "stacks/*"}
    entry |= {"destroy_provisioners": "always", **more}
    cluster.configure(sources={"infra": {"git": repository.url}}, stacks=[entry], concurrency=4)


def files(texts):
    return {f"stacks/{name}/main.tf": text.replace("STACK", name) for name, text in texts.items()}


def book(cluster, *steps, by=None):
    entries = [line.split() for line in cluster.lines("book")]
    return [e for e in entries if e[1] in steps and (by is None or e[3] == by.name)]


def hold(cluster, *replicas):
    for replica in replicas:
        (cluster.out / f"hold-{replica.name}").touch()


def check_nothing_is_lost(cluster, states):
    assert cluster.lines("overlaps") == []
    existing = {entry[2] for entry in book(cluster, "disk", "made")}
    existing -= {entry[2] for entry in book(cluster, "destroyed")}
    objects = [
        (resource["name"], instance)
        for state in map(json.loads, states)
        for resource in state["resources"]
        for instance in resource["instances"]
        if resource["name"] != "base"
    ]
    assert {instance["attributes"]["id"] for _, instance in objects} == existing
    assert Counter(name for name, _ in objects) == {"disk": len(states), "server": len(states)}
    assert not any("status" in instance or "deposed" in instance for _, instance in objects)
    servers = {instance["attributes"]["id"] for name, instance in objects if name == "server"}
    assert servers <= {entry[2] for entry in book(cluster, "finished")}
    assert cluster.sql("SELECT stack FROM journals") == []


def test_sixty_stacks_outlive_a_killed_replica_and_a_frozen_one(cluster, repository):
    names = [f"s{number:02}" for number in range(60)]
    repository.commit({"step": STEP, **files(dict.fromkeys(names, BASE))})
    configure(cluster, repository)
    killed, frozen, survivor = everyone = cluster.start("a", "b", "c")
    before = cluster.settles(everyone, 60)

    hold(cluster, killed, frozen)
    revision = repository.commit(files(dict.fromkeys(names, BASE + LATER)))
    cluster.wait(lambda: all(len(book(cluster, "made", by=one)) == 4 for one in (killed, frozen)))
    assert all(before[entry[0]].name == entry[3] for entry in book(cluster, "disk", "made"))
    killed.perish()
    frozen.freeze(workers=True)
    # Its commands end, so that on waking it has the next provisioners to start.
    (cluster.out / "hold-b").unlink()
    cluster.settles([survivor], 60, revision)

    written, told = cluster.sql("SELECT tag FROM states ORDER BY tag"), cluster.lines("book")
    frozen.thaw()
    cluster.wait(lambda: frozen.events("lost touch with the database; giving up all stacks"))
    cluster.settles([frozen, survivor], 60, revision)
    assert cluster.lines("book") == told
    assert cluster.sql("SELECT tag FROM states ORDER BY tag") == written

    states = cluster.sql("SELECT data FROM states WHERE part = 'state'")
    assert len(states) == 60
    check_nothing_is_lost(cluster, [data for (data,) in states])
    # Nothing was made twice. The eight half-made servers were kept, and provisioned again.
    assert len(book(cluster, "disk")) == len({entry[2] for entry in book(cluster, "made")}) == 60
    assert (len(book(cluster, "made")), book(cluster, "destroyed")) == (68, [])
    assert not [run for run in frozen.api("runs?limit=1000") if not run["finished"]]
    sessions = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()"
    assert cluster.sql(sessions)[0][0] <= 2 * (9 + 4) + 1


def test_workers_end_their_applies_when_cut_off_or_when_their_daemon_freezes(cluster, repository):
    names = ["x", "y", "z"]
    repository.commit({"step": STEP, **files(dict.fromkeys(names, BASE))})
    configure(cluster, repository)
    with closing(Relay(cluster.database)) as relay:
        cut_off, frozen, survivor = everyone = cluster.start(cluster.add("a", relay.url), "b", "c")
        cluster.settles(everyone, 3)
        hold(cluster, cut_off, frozen)
        revision = repository.commit(files(dict.fromkeys(names, BASE + LATER)))
        cluster.wait(lambda: len(book(cluster, "made")) == 3)
        relay.cut()
        frozen.freeze(workers=False)
        # The held commands never end by themselves, so their workers must have ended them.
        cluster.settles([survivor], 3, revision)
        assert cut_off.owned() == {}
        assert cut_off.request("GET", "/readyz").status_code == 503
        assert cut_off.request("GET", "/healthz").is_success
        told = cluster.lines("book")
        relay.mend()
        frozen.thaw()
        cluster.settles(everyone, 3, revision)
        assert cluster.lines("book") == told
        states = cluster.sql("SELECT data FROM states WHERE part = 'state'")
        check_nothing_is_lost(cluster, [data for (data,) in states])

"""What a replica does about a change in the database that no notice has announced."""

from contextlib import closing

from reconciler.daemon.database.connection import Database
from reconciler.daemon.database.stacks import StackTable
from reconciler.daemon.pauses import Pause
from reconciler.state.backends.pg_sessions import parse_url
from tests.rigs.stacks import job


def test_a_stored_pause_stops_the_next_apply(cluster, repository):
    revision = repository.commit({"main.tf": job("first")})
    stacks = [{"name": "edge", "source": "infra"}]
    cluster.configure(sources={"infra": {"git": repository.url}}, stacks=stacks)
    [owner] = cluster.start("a")
    cluster.settles([owner], 1, revision)
    with closing(Database.shared(parse_url(cluster.database))) as database:
        StackTable(database).pauses.add([Pause("edge", "kim")])
    repository.commit({"more.tf": job("second")})
    owner.reaches("edge", "paused")
    assert cluster.lines("second.log") == []


def test_a_stack_stalls_once_its_state_is_claimed_elsewhere(cluster, repository):
    revision = repository.commit({"edge/main.tf": job("edge"), "core/main.tf": job("core")})
    stacks = [{"name": "{dir}", "source": "infra", "discover": "*"}]
    cluster.configure(sources={"infra": {"git": repository.url}}, stacks=stacks)
    [owner] = cluster.start("a")
    cluster.settles([owner], 2, revision)
    with closing(Database.shared(parse_url(cluster.database))) as database:
        table = StackTable(database)
        table.claim("core", list(table.claim_holders()), by_force=True)
    owner.reaches("edge", "stalled")

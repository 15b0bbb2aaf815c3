"""Changes to objects, data sources, secrets and accounts, made outside the daemon."""

from tests.simulation.checking.ledger import CHECK_SECONDS, SECRET
from tests.simulation.cloud import HOME_ACCOUNT
from tests.simulation.kernel import kernel
from tests.simulation.monorepo import environment_of
from tests.simulation.steps.table import ENVIRONMENT, LITERALS, REMOTE, step


def _remote_object(world, environment, name):
    ours = [e for e in world.cloud.live() if environment_of(e.label) == environment]
    instances = [entry for entry in reversed(ours) if entry.block == name]
    return min(instances, key=lambda entry: entry.size != entry.written_size, default=None)


@step("outside", 4, ENVIRONMENT, REMOTE, ("size", "size", "image"))
def drift(world, environment, name, attribute):
    if entry := _remote_object(world, environment, name):
        setattr(entry, attribute, f"by-hand-{kernel.now:.3f}")
        world.checker.writes.drifted(entry)


@step("outside", 2, ENVIRONMENT, REMOTE)
def vanish(world, environment, name):
    if entry := _remote_object(world, environment, name):
        entry.gone_at, entry.has_vanished = kernel.now, True
        world.checker.writes.drifted(entry)


@step("outside", 6, LITERALS, needs="(image|size)=(data|stamped)")
def lookup(world, value, key="data"):
    """Changes what a data source answers."""
    world.cloud.data[key] = value
    world.checker.ledger.outside_changed()


@step("outside", 6, ("0", "0", "1", "2"), needs="count=data")
def lookup_count(world, value):
    lookup(world, value, "count")


@step("outside", 4, ("data", "count"), (8, CHECK_SECONDS), needs="=data|=stamped")
def blip(world, key, seconds):
    """A data source answers with nothing for a while, and then as it did before."""
    before = world.cloud.data[key]
    lookup(world, "0", key)
    kernel.run(float(seconds))
    world.checker.look()
    lookup(world, before, key)


@step("outside", 2, LITERALS, needs="=secret")
def rotate_secret(world, value):
    world.password = f"{SECRET}-{value}"
    world.change_settings()


@step("outside", 0.7)
def swap_credentials(world):
    """They lead to another account, and no provider's configuration shows it."""
    if not world.busy:
        world.features.add("credentials")
        world.cloud.credentials = (
            "other" if world.cloud.credentials == HOME_ACCOUNT else HOME_ACCOUNT
        )
        world.checker.ledger.account_changed_at = kernel.now
        world.checker.ledger.outside_changed()

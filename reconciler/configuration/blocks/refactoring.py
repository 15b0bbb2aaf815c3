"""`moved`, `removed` and `import` blocks."""

from __future__ import annotations

from reconciler.configuration.blocks.arguments import Arguments
from reconciler.configuration.blocks.provisioners import read_provisioners
from reconciler.configuration.blocks.traversals import target, whole_address
from reconciler.configuration.model import Import, Moved, Removed, When
from reconciler.configuration.problems import Problems
from reconciler.language.addresses import Mode
from reconciler.language.body import Block
from reconciler.language.diagnostics import error


def read_moved(block: Block, problems: Problems) -> Moved:
    arguments = Arguments.of(block, ("from", "to"), {}, problems)
    source, destination = target(arguments.required("from")), target(arguments.required("to"))
    modes = {end.resource[0] if end.resource else None for end in (source, destination)}
    if Mode.EPHEMERAL in modes:
        detail = "An ephemeral resource is not in the state, so just rename its block."
        problems.error('Invalid "moved" addresses', detail, block.range)
    elif len(modes) > 1:
        detail = '"from" and "to" must both be resources, both data sources or both modules.'
        problems.error('Invalid "moved" addresses', detail, block.range)
    return Moved(range=block.range, source=source, destination=destination)


def read_removed(block: Block, problems: Problems) -> Removed:
    def invalid(detail: str) -> None:
        problems.error('Invalid "removed" block', detail, block.range)

    nested = {"lifecycle": 0, "connection": 0, "provisioner": 1}
    arguments = Arguments.of(block, ("from",), nested, problems)
    removed = target(arguments.required("from"))
    if removed.key is not None or any(step.key is not None for step in removed.module):
        invalid('"from" names a block with all of its instances, so it takes no keys.')
    if removed.resource and removed.resource[0] is not Mode.MANAGED:
        invalid("A data source or an ephemeral resource needs no removed block: just delete it.")
    connection, provisioners = read_provisioners(arguments)
    if provisioners and removed.resource is None:
        invalid(
            'A removed block can have provisioners only if "from" names a resource, and this '
            "one names a module."
        )
    if any(provisioner.when is not When.DESTROY for provisioner in provisioners):
        invalid("Set when = destroy on each provisioner of a removed block.")
    destroy = _destroys(arguments)
    if provisioners and not destroy:
        detail = "The provisioners of a removed block run only with lifecycle { destroy = true }."
        problems.warn("Removed block provisioners will not be executed", detail, block.range)
    return Removed(
        range=block.range,
        target=removed,
        destroy=destroy,
        connection=connection,
        provisioners=provisioners,
    )


def _destroys(removed: Arguments) -> bool:
    """By default OpenTofu forgets the object and Terraform destroys it. Forgetting is safe."""
    destroy = None
    if lifecycle := removed.single("lifecycle"):
        destroy = Arguments.of(lifecycle, ("destroy",), {}, removed.problems).flag("destroy")
    if destroy is None:
        removed.problems.warn(
            "Missing lifecycle from the removed block",
            "The object will be removed from the state, but not destroyed. State your choice with "
            "lifecycle { destroy = true } or false.",
            removed.range,
        )
    return bool(destroy)


def read_import(block: Block, problems: Problems) -> Import:
    arguments = Arguments.of(block, ("to", "id", "identity", "for_each", "provider"), {}, problems)
    to = whole_address(arguments.required("to"))
    if to.resource is None or to.resource[0] is not Mode.MANAGED:
        raise error("Invalid import address", "Only resources can be imported.", block.range)
    if ("id" in arguments.attributes) == ("identity" in arguments.attributes):
        problems.error("Invalid import block", 'Give either "id" or "identity".', block.range)
    return Import(
        range=block.range,
        modules=to.modules,
        type=to.resource[1],
        name=to.resource[2],
        key=to.key,
        id=arguments.expression("id"),
        identity=arguments.expression("identity"),
        for_each=arguments.expression("for_each"),
        provider=arguments.provider()[0],
    )

"""`provisioner` and `connection` blocks, in a resource or in a `removed` block."""

from __future__ import annotations

from collections.abc import Sequence

from reconciler.configuration.blocks.arguments import Arguments
from reconciler.configuration.model import ProvisionerBlock, When
from reconciler.configuration.problems import Problems
from reconciler.language.body import Block, Body

_BLOCKS = {"_": 0, "connection": 0, "lifecycle": 0}
_KNOWN_AT_DESTROY = frozenset({"self", "count", "path", "terraform", "tofu"})


def read_provisioners(owner: Arguments) -> tuple[Body | None, Sequence[ProvisionerBlock]]:
    """Returns the connection that the provisioners share, and the provisioners in order."""
    if not owner.blocks:
        return None, ()
    shared = owner.single("connection")
    provisioners = [_provisioner(block, owner.problems) for block in owner.every("provisioner")]
    if shared and any(provisioner.when is When.DESTROY for provisioner in provisioners):
        _check_self_contained(shared.body, owner.problems)
    return shared.body if shared else None, provisioners


def _provisioner(block: Block, problems: Problems) -> ProvisionerBlock:
    arguments, body = Arguments.split(block, ("when", "on_failure"), _BLOCKS, problems)
    arguments.refuse_reserved(("lifecycle",))
    when = When(arguments.keyword("when", ("create", "destroy")))
    connection = arguments.single("connection")
    if when is When.DESTROY:
        _check_self_contained(body, problems)
        if connection:
            _check_self_contained(connection.body, problems)
    return ProvisionerBlock(
        range=block.range,
        type=block.labels[0],
        body=body,
        when=when,
        continue_on_failure=arguments.keyword("on_failure", ("fail", "continue")) == "continue",
        connection=connection.body if connection else None,
    )


def _check_self_contained(body: Body, problems: Problems) -> None:
    """A destroy-time provisioner may not refer to anything that can be gone by then."""
    for attribute in body.attributes().attributes.values():
        for reference in attribute.expression.references:
            if reference.steps[0] not in _KNOWN_AT_DESTROY and reference.subject != "each.key":
                problems.error(
                    "Invalid reference from destroy provisioner",
                    "A destroy-time provisioner and its connection can refer only to self, "
                    f"count.index, each.key, path and terraform, and not to {reference.subject}. "
                    "Keep the value in the resource (in its input or triggers) and use self.",
                    reference.range,
                )

"""`resource`, `data`, `ephemeral` and `check` blocks."""

from __future__ import annotations

from reconciler.configuration.blocks.arguments import Arguments, check_name
from reconciler.configuration.blocks.lifecycle import read_lifecycle
from reconciler.configuration.blocks.provisioners import read_provisioners
from reconciler.configuration.model import Check, Lifecycle, ProviderName, Resource
from reconciler.configuration.problems import Problems
from reconciler.language.addresses import MODES_BY_KEYWORD, Mode
from reconciler.language.body import Block, Expression

_META_ARGUMENTS = frozenset({"count", "for_each", "provider", "depends_on"})
_DATA_BLOCKS = {"_": 0, "lifecycle": 0, "locals": 0}
_RESOURCE_BLOCKS = {**_DATA_BLOCKS, "connection": 0, "provisioner": 1}
_NO_LIFECYCLE = Lifecycle()


def read_resource(block: Block, problems: Problems, check: str = "") -> Resource:
    type_name, name = block.labels
    mode = MODES_BY_KEYWORD[block.type]
    check_name(type_name, f"{block.type} type", block.range, problems)
    check_name(name, block.type, block.range, problems)
    nested = _RESOURCE_BLOCKS if mode is Mode.MANAGED else _DATA_BLOCKS
    arguments, body = Arguments.split(block, _META_ARGUMENTS, nested, problems)
    arguments.refuse_reserved(
        ("locals", "count", "for_each", "lifecycle") if check else ("locals",)
    )
    for store in body.split((), {"store": 0})[0].blocks if type_name == "terraform_data" else ():
        instead = "Use `input`, with sensitive() for a secret."
        problems.unsupported("Store blocks in terraform_data", store.range, instead)
    lifecycle, enabled = _NO_LIFECYCLE, None
    if written := arguments.single("lifecycle"):
        lifecycle, enabled = read_lifecycle(written, mode, problems)
    check_repetition(arguments, enabled)
    connection, provisioners = read_provisioners(arguments)
    provider, provider_key = arguments.provider()
    return Resource(
        range=block.range,
        mode=mode,
        type=type_name,
        name=name,
        body=body,
        count=arguments.expression("count"),
        for_each=arguments.expression("for_each"),
        enabled=enabled,
        depends_on=arguments.depends_on(),
        provider=provider or ProviderName(type_name.partition("_")[0].lower()),
        provider_key=provider_key,
        lifecycle=lifecycle,
        connection=connection,
        provisioners=provisioners,
        check=check,
    )


def check_repetition(arguments: Arguments, enabled: Expression | None) -> None:
    used = [name for name in ("count", "for_each") if name in arguments.attributes]
    if len(used) + (enabled is not None) > 1:
        first, second, *_ = [*used, "enabled"]
        arguments.problems.error(
            f'Invalid combination of "{first}" and "{second}"',
            "Both set the number of instances. Remove one of them.",
            arguments.attributes[used[-1]].range,
        )


def read_check(block: Block, problems: Problems) -> tuple[Check, Resource | None]:
    """The check, and the data source that is scoped to it."""
    (name,) = block.labels
    check_name(name, "check", block.range, problems)
    arguments = Arguments.of(block, (), {"data": 2, "assert": 0}, problems)
    if not arguments.every("assert"):
        problems.error("Zero assert blocks", "A check needs an assert block.", block.range)
    data = arguments.single("data")
    check = Check(range=block.range, name=name, assertions=arguments.conditions("assert"))
    return check, read_resource(data, problems, name) if data else None

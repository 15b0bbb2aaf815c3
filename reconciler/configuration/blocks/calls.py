"""`module` blocks."""

from __future__ import annotations

from collections.abc import Mapping

from reconciler.configuration.blocks.arguments import Arguments, attributes_of, check_name
from reconciler.configuration.blocks.resources import check_repetition
from reconciler.configuration.blocks.traversals import provider_instance, provider_name
from reconciler.configuration.model import ModuleCall, ProviderName
from reconciler.configuration.problems import Problems
from reconciler.language.body import Block, Expression
from reconciler.language.static import as_pairs, as_string_literal

CALL_ARGUMENTS = ("source", "version", "count", "for_each", "depends_on", "providers")
CALL_BLOCKS = {"_": 0, "lifecycle": 0, "locals": 0, "provider": 1}


def read_call(block: Block, problems: Problems) -> ModuleCall:
    (name,) = block.labels
    # The name becomes a folder's, so a call with a bad one must not be followed.
    naming = Problems()
    check_name(name, "module", block.range, naming)
    naming.settle()
    arguments, rest = Arguments.split(block, CALL_ARGUMENTS, CALL_BLOCKS, problems)
    arguments.refuse_reserved(("locals", "provider"))
    enabled = None
    if lifecycle := arguments.single("lifecycle"):
        enabled = Arguments.of(lifecycle, ("enabled",), {}, problems).expression("enabled")
    check_repetition(arguments, enabled)
    source, version = arguments.required("source"), arguments.expression("version")
    passed = _passed(arguments.expression("providers"), problems)
    return ModuleCall(
        range=block.range,
        name=name,
        count=arguments.expression("count"),
        for_each=arguments.expression("for_each"),
        enabled=enabled,
        depends_on=arguments.depends_on(),
        source=_written(source),
        version=_written(version) if version else "",
        source_expression=source,
        version_expression=version,
        arguments=attributes_of(rest, problems),
        providers={inner: outer for inner, (outer, _) in passed.items()},
        provider_keys={inner: key for inner, (_, key) in passed.items() if key is not None},
    )


def _written(expression: Expression) -> str:
    return as_string_literal(expression) or expression.range.text


def _passed(
    expression: Expression | None, problems: Problems
) -> Mapping[ProviderName, tuple[ProviderName, Expression | None]]:
    if expression is None:
        return {}
    pairs = as_pairs(expression)
    if pairs is None:
        detail = '"providers" must be a map in braces, as in { aws = aws.west }.'
        problems.error("Invalid providers", detail, expression.range)
    passed: dict[ProviderName, tuple[ProviderName, Expression | None]] = {}
    for key, value in pairs or ():
        with problems:
            inner = provider_name(key, problems)
            if inner in passed:
                problems.error("Duplicate provider address", f"{inner} is passed twice.", key.range)
            passed[inner] = provider_instance(value, problems)
    return passed

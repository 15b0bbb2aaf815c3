"""The `configuration` part of Terraform's JSON plan: blocks as written, before evaluation."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from reconciler.configuration.decoding import Decoder, blocks_for
from reconciler.configuration.model import (
    Module,
    ModuleCall,
    ModuleTree,
    ProviderName,
    Repeated,
    Resource,
    Variable,
)
from reconciler.configuration.versions import Constraints
from reconciler.engine.plan import Plan
from reconciler.language.addresses import Mode, key_text, module_prefix
from reconciler.language.body import Body, Expression, Reference
from reconciler.language.diagnostics import DiagnosticError
from reconciler.language.plain import to_plain
from reconciler.language.schema import BlockSchema, Nesting
from reconciler.language.scope import NO_SCOPE
from reconciler.language.static import constant
from reconciler.language.types import DYNAMIC, type_to_json
from reconciler.providers.install.lock_file import normalized
from reconciler.reports.json_values import Json, filled

_STEP = re.compile(r'(\.)|\[(?:"(?:[^"\\]|\\.)*"|[^]"])*]')


def configuration_json(plan: Plan) -> Json:
    writer = _Writer(plan)
    root = writer.module(plan.configuration.root, {}, {})
    return filled(provider_config=writer.providers) | {"root_module": root}


class _Writer:
    def __init__(self, plan: Plan) -> None:
        self.providers: Json = {}
        self._schemas = plan.schemas

    def module(
        self, tree: ModuleTree, passed: Mapping[ProviderName, str], inherited: Mapping[str, str]
    ) -> Json:
        """`passed` and `inherited` give the keys in `provider_config` of the caller's providers."""
        module = tree.module
        keys = self._provider_keys(tree, passed, inherited)
        defaults = {name.name: key for name, key in keys.items() if not name.alias}
        calls = {}
        for name, call in sorted(module.calls.items()):
            given = {inner: keys[outer] for inner, outer in call.providers.items()}
            calls[name] = _call(call, self.module(tree.children[name], given, defaults))
        outputs = {
            name: filled(
                sensitive=output.sensitive, ephemeral=output.ephemeral, deprecated=output.deprecated
            )
            | {"expression": _expression(output.value)}
            | filled(depends_on=[*map(_target, output.depends_on)], description=output.description)
            for name, output in sorted(module.outputs.items())
        }
        resources = sorted(module.resources.items(), key=lambda r: ([*Mode].index(r[1].mode), r[0]))
        return filled(
            outputs=outputs,
            resources=[self._resource(module, *item, keys) for item in resources],
            module_calls=calls,
            variables={name: _variable(v) for name, v in sorted(module.variables.items())},
        )

    def _provider_keys(
        self, tree: ModuleTree, passed: Mapping[ProviderName, str], inherited: Mapping[str, str]
    ) -> dict[ProviderName, str]:
        module = tree.module
        keys: dict[ProviderName, str] = {}
        for name in (
            *module.providers,
            *[ProviderName(configured.name) for configured in module.providers],
            *map(ProviderName, module.requirements),
            *(resource.provider for resource in module.resources.values()),
            *(name for call in module.calls.values() for name in call.providers.values()),
        ):
            block = module.providers.get(name)
            outer = passed.get(name) or (None if name.alias else inherited.get(name.name))
            if name in keys or (outer and block is None):
                keys.setdefault(name, outer or "")
                continue
            requirement = module.requirements.get(name.name)
            versions = [each.version for each in (requirement, block) if each and each.version]
            module_address = module_prefix(tree.path).removesuffix(".")
            keys[name] = f"{module_address}:{name}" if module_address else str(name)
            address = module.provider_address(name.name)
            schema = self._schemas.get(address)
            self.providers[keys[name]] = filled(
                name=name.name,
                full_name=str(address),
                alias=name.alias,
                version_constraint=normalized(Constraints.parse(", ".join(versions))),
                module_address=module_address,
                expressions=block and _expressions(block.body, schema.config if schema else None),
            )
        return keys

    def _resource(
        self, module: Module, subject: str, resource: Resource, keys: Mapping[ProviderName, str]
    ) -> Json:
        schema = None
        if provider := self._schemas.get(module.provider_address(resource.provider.name)):
            schema = provider.types(resource.mode).get(resource.type)
        provisioners = [
            filled(type=provisioner.type, expressions=_expressions(provisioner.body, None))
            for provisioner in resource.provisioners
        ]
        return {
            "address": subject,
            "mode": str(resource.mode),
            "type": resource.type,
            "name": resource.name,
            "provider_config_key": keys[resource.provider],
            **filled(
                provisioners=provisioners,
                expressions=_expressions(resource.body, schema.block if schema else None),
            ),
            "schema_version": schema.version if schema else 0,
            **_repetition(resource),
        }


def _call(call: ModuleCall, module: Json) -> Json:
    arguments = {name: _expression(a.expression) for name, a in sorted(call.arguments.items())}
    extra = filled(expressions=arguments, version_constraint=call.version)
    return {"source": call.source, **extra, **_repetition(call), "module": module}


def _repetition(block: Repeated) -> Json:
    return filled(
        count_expression=block.count and _expression(block.count),
        for_each_expression=block.for_each and _expression(block.for_each),
        depends_on=[*map(_target, block.depends_on)],
    )


def _variable(variable: Variable) -> Json:
    type_ = variable.constraint.type if variable.constraint else DYNAMIC
    default = {} if variable.default is None else {"default": to_plain(variable.default)}
    return default | filled(
        type=None if type_ is DYNAMIC else type_to_json(type_),
        description=variable.description,
        required=variable.default is None,
        sensitive=variable.sensitive,
        ephemeral=variable.ephemeral,
        deprecated=variable.deprecated,
    )


def _expressions(body: Body, schema: BlockSchema | None) -> Json:
    """Like Terraform, this leaves `dynamic` blocks out."""
    if schema is None:
        content = body.attributes()
        return {name: _expression(a.expression) for name, a in content.attributes.items()}
    labels = {name: int(nested.nesting is Nesting.MAP) for name, nested in schema.blocks.items()}
    content, rest = body.split(schema.attributes, labels)
    found: dict[str, Any] = {n: _expression(a.expression) for n, a in content.attributes.items()}
    for block in content.blocks:
        nested = schema.blocks[block.type]
        inner = _expressions(block.body, nested.block)
        if nested.nesting is Nesting.MAP:
            found.setdefault(block.type, {})[block.labels[0]] = inner
        elif nested.nesting in (Nesting.LIST, Nesting.SET):
            found.setdefault(block.type, []).append(inner)
        else:
            found[block.type] = inner
    # Some providers let an attribute that holds objects be written as blocks.
    written: dict[str, list[Decoder]] = {}
    for block in rest.split((), dict.fromkeys(schema.attributes, 0))[0].blocks:
        if shape := blocks_for(schema.attributes[block.type]):
            written.setdefault(block.type, []).append(Decoder(block.body, shape.block))
    return found | {name: _attribute_of(blocks) for name, blocks in written.items()}


def _attribute_of(blocks: Sequence[Decoder]) -> Json:
    references = [reference for block in blocks for reference in block.references]
    if references or any(block.calls for block in blocks):
        return _references(references)
    return {"constant_value": [to_plain(block.evaluate(NO_SCOPE)) for block in blocks]}


def _expression(expression: Expression) -> Json:
    if expression.references:
        return _references(expression.references)
    try:
        return {"constant_value": to_plain(constant(expression))}
    except DiagnosticError:
        return {}


def _references(references: Sequence[Reference]) -> Json:
    return filled(references=[text for reference in references for text in _widening(reference)])


def _widening(reference: Reference) -> Iterator[str]:
    """The whole traversal, then each shorter one down to the block that it names."""
    steps = reference.steps
    shortest = {"self": 1, "data": 3}.get(str(steps[0]), 2)
    if steps[0] == "module" and len(steps) > 3 and _traversal(reference, 3).endswith("]"):
        shortest = 3
    for length in range(len(steps), min(shortest, len(steps)) - 1, -1):
        yield _traversal(reference, length)


def _target(reference: Reference) -> str:
    return _traversal(reference, len(reference.steps))


def _traversal(reference: Reference, length: int) -> str:
    """A step does not say whether it was written as a name or as a key, but the source does."""
    text = str(reference.steps[0])
    written = _STEP.findall(reference.range.text)[1 - len(reference.steps) :]
    for step, opening in zip(reference.steps[1:length], [*written, *"." * length], strict=False):
        text += f".{step}" if opening == "." and isinstance(step, str) else key_text(step)
    return text

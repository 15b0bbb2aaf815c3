"""Follows every reference to the node that it names, and reports those that name none."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence

from msgspec import structs

from reconciler.configuration.decoding import Decoder
from reconciler.configuration.model import Condition, ModuleTree, Repeated
from reconciler.engine.graph.declaring import call_id
from reconciler.engine.graph.nodes import (
    CallNode,
    CheckNode,
    ImportNode,
    LocalNode,
    ModuleNode,
    Node,
    OutputNode,
    ProviderNode,
    ResourceNode,
    VariableNode,
)
from reconciler.language import functions
from reconciler.language.addresses import Mode, module_prefix
from reconciler.language.body import Expression, Reference
from reconciler.language.diagnostics import Diagnostic, DiagnosticError, suggest, warning
from reconciler.language.schema import BlockSchema
from reconciler.system.limits import MAX_SHOWN_DIAGNOSTICS

AMBIENT = frozenset(
    {"path.module", "path.root", "path.cwd"}
    | {"terraform.workspace", "tofu.workspace", "terraform.applying", "tofu.applying"}
)
_BOUND = {
    "count.index": 'a block that sets "count"',
    "each.key": 'a block that sets "for_each"',
    "each.value": 'a block that sets "for_each"',
    "self": "a provisioner, a connection or a postcondition",
}
_EACH = ("each.key", "each.value")
_KINDS = {"var": "input variable", "local": "local value", "module": "module", "data": "resource"}

Source = Expression | Decoder | None


def link(nodes: Mapping[str, Node]) -> list[Diagnostic]:
    """Fills in each node's `needs` and `inputs`, and gives the warnings."""
    linker = _Linker(nodes)
    for node in nodes.values():
        linker.link(node)
        if len(linker.problems) >= MAX_SHOWN_DIAGNOSTICS:
            break  # Each is compared with every declared name, for a suggestion.
    if linker.problems:
        raise DiagnosticError(*linker.problems)
    for node in nodes.values():
        if len(node.needs) > 1:
            node.needs = list(dict.fromkeys(node.needs))
    return list(dict.fromkeys(linker.warnings))


def _bound_by(block: Repeated) -> tuple[str, ...]:
    if block.for_each is not None:
        return _EACH
    return () if block.count is None else ("count.index",)


def _parts(conditions: Sequence[Condition]) -> list[Source]:
    return [part for each in conditions for part in (each.condition, each.error_message)]


def is_pure(calls: Iterable[str]) -> bool:
    return not any(name in functions.IMPURE or name.startswith("provider::") for name in calls)


class _Linker:
    def __init__(self, nodes: Mapping[str, Node]) -> None:
        self.problems: list[Diagnostic] = []
        self.warnings: list[Diagnostic] = []
        self._nodes = nodes

    def link(self, node: Node) -> None:
        if node.tree.path:
            node.needs.append(self._nodes[call_id(node.tree.path)])
            self._nodes[module_prefix(node.tree.path)[:-1]].needs.append(node)
        match node:
            case ResourceNode():
                self._link_resource(node)
            case LocalNode():
                self._use(node, [node.local.expression])
            case VariableNode():
                self._link_variable(node)
            case OutputNode():
                self._use(node, [node.output.value, *_parts(node.output.preconditions)])
                self._wait(node, node.output.depends_on)
            case CallNode(call=call):
                self._use(node, [call.count, call.for_each, call.enabled])
                self._use(node, call.provider_keys.values(), _bound_by(call))
                node.waits_for = self._wait(node, call.depends_on) + self._inherited_waits(node)
            case ModuleNode():
                node.needs.append(self._nodes[call_id((*node.tree.path, node.call.name))])
            case ProviderNode():
                self._link_provider(node)
            case CheckNode():
                self._use(node, _parts(node.check.assertions))
            case ImportNode():
                self._link_import(node)

    def _link_provider(self, node: ProviderNode) -> None:
        self._use(node, [node.for_each])
        known = len(self.problems)
        if node.decoder is not None:
            node.decoder = self._use_body(node, node.decoder, _EACH if node.for_each else ())
        if found := self._take_problems(known):
            node.problems = [*node.problems, *found]
            node.decoder, node.inputs = None, None

    def _link_variable(self, node: VariableNode) -> None:
        self._use(node, _parts(node.variable.validations), own=node.subject)
        node.inputs = ()
        if node.argument is not None:
            call = self._nodes[call_id(node.tree.path)]
            assert isinstance(call, CallNode)
            self._use(node, [node.argument], _bound_by(call.call), tree=call.tree)

    def _link_resource(self, node: ResourceNode) -> None:
        resource, body, lifecycle = node.resource, node.body, node.resource.lifecycle
        bound = _bound_by(resource)
        node.needs.append(node.provider)
        self._use(node, [resource.count, resource.for_each, resource.enabled])
        if (decoder := self._use_body(node, body.decoder, bound)) is not body.decoder:
            node.body = structs.replace(body, decoder=decoder, edition=object())
        inputs = node.inputs
        self._use(node, [resource.provider_key], bound)
        if node.has_conditions:
            self._use(node, _parts(lifecycle.preconditions), bound)
            self._use(node, _parts(lifecycle.postconditions), (*bound, "self"))
        for step in body.at_create:
            self._use(node, step.decoders, (*bound, "self"), own=node.subject)
            found = (each for decoder in step.decoders for each in decoder.references)
            own = [each for each in found if each.subject == node.subject]
            node.own_references = [*node.own_references, *own]
            for reference in own:
                self._check_attribute(node, reference)
        for step in body.at_destroy:
            self._use(node, step.decoders, (*bound, "self"), own=node.subject)
        for trigger in lifecycle.replace_triggered_by:
            steps = (trigger.type, trigger.name)
            self._wait(node, [Reference(".".join(steps), steps, trigger.range)])
            self._use(node, [trigger.key], bound)
        node.inputs = inputs
        if resource.mode is not Mode.MANAGED:
            direct = [
                need
                for need in node.needs
                if isinstance(need, ResourceNode) and need.resource.mode is Mode.MANAGED
            ]
            node.waits_for = direct + self._inherited_waits(node)
        if resource.depends_on:
            node.waits_for += self._wait(node, resource.depends_on)

    def _link_import(self, node: ImportNode) -> None:
        block = node.block
        self._use(node, [block.for_each])
        bound = () if block.for_each is None else _EACH
        self._use(
            node, [block.id, block.identity, block.key, *(k for _, k in block.modules)], bound
        )
        path = (*node.tree.path, *(name for name, _ in block.modules))
        address = f"{module_prefix(path)}{block.type}.{block.name}"
        if isinstance(target := self._nodes.get(address), ResourceNode):
            target.needs.append(node)
        else:
            detail = f"Declare the resource {address} before importing into it."
            self.problems.append(Diagnostic("Import target does not exist", detail, block.range))

    def _inherited_waits(self, node: Node) -> list[Node]:
        if not node.tree.path:
            return []
        call = self._nodes[call_id(node.tree.path)]
        assert isinstance(call, CallNode)
        return call.waits_for

    def _use_body(self, node: Node, decoder: Decoder, bound: Collection[str]) -> Decoder:
        """Returns the decoder to use. A `dynamic` block that makes nothing may hold any mistake."""
        known, inputs = len(self.problems), node.inputs
        self._use(node, [decoder], bound)
        if len(self.problems) > known:
            decoder = decoder.deferring({each.range: each for each in self._take_problems(known)})
            node.inputs = inputs
            self._use(node, [decoder], bound)
        return decoder

    def _take_problems(self, known: int) -> list[Diagnostic]:
        found, self.problems = self.problems[known:], self.problems[:known]
        return found

    def _use(
        self,
        node: Node,
        sources: Iterable[Source],
        bound: Collection[str] = (),
        own: str = "",
        tree: ModuleTree | None = None,
    ) -> None:
        """`own` is the node's name, where the sources may use it without making a cycle."""
        for source in sources:
            if source is None:
                continue
            subjects = []
            for reference in source.references:
                subject = reference.subject
                if subject in bound or subject == own:
                    continue
                subjects.append(subject)
                if subject not in AMBIENT and (found := self._find(tree or node.tree, reference)):
                    node.needs.append(found)
                    if isinstance(found, ResourceNode):
                        self._check_scoped(node, found, reference)
                        self._check_attribute(found, reference)
                        found.attributes_used.update(found.attribute_path(reference)[:1])
            if node.inputs is None or (source.calls and not is_pure(source.calls)):
                node.inputs = None
            elif subjects:
                node.inputs = tuple(dict.fromkeys((*node.inputs, *subjects)))

    def _wait(self, node: Node, references: Sequence[Reference]) -> list[Node]:
        named = [each for each in references if each.subject not in AMBIENT]
        found = [need for reference in named if (need := self._find(node.tree, reference))]
        node.needs += found
        return found

    def _find(self, tree: ModuleTree, reference: Reference) -> Node | None:
        prefix, subject = module_prefix(tree.path), reference.subject
        root = reference.steps[0]
        if root == "module" and subject.count(".") > 1:
            _, call, output = subject.split(".", 2)
            whole = self._nodes.get(f"{prefix}module.{call}")
            found = self._nodes.get(f"{prefix}module.{call}.output.{output}")
            if not found and isinstance(whole, ModuleNode):
                # It is an instance's key, or a mistake that evaluation finds and try() may catch.
                whole.aliases.add(subject)
                return whole
            if isinstance(found, OutputNode):
                found.wanted = True
                if advice := found.output.deprecated:
                    summary = f'The output "{output}" is deprecated'
                    self.warnings.append(warning(summary, advice, reference.range))
                return found
        elif (found := self._nodes.get(prefix + subject)) and root not in ("output", "check"):
            return found
        summary, detail = _explain(tree, reference)
        self.problems.append(Diagnostic(summary, detail, reference.range))
        return None

    def _check_scoped(self, node: Node, found: ResourceNode, reference: Reference) -> None:
        check = found.resource.check
        if check and not (isinstance(node, CheckNode) and node.check.name == check):
            detail = f'{found.subject} can be used only inside check "{check}".'
            self.problems.append(
                Diagnostic("Reference to scoped resource", detail, reference.range)
            )

    def _check_attribute(self, found: ResourceNode, reference: Reference) -> None:
        """A name that the schema lacks is a mistake even inside try(), or with no instances."""
        resource, attributes = found.resource, found.body.schema.block.type.attributes
        path = found.attribute_path(reference)
        if deprecated := _deprecated_attribute(found.body.schema.block, path):
            detail = f'"{deprecated}" of {resource.type} is deprecated. See its provider\'s docs.'
            self.warnings.append(warning("Deprecated attribute", detail, reference.range))
        for name in path[:1]:
            if isinstance(name, str) and name not in attributes:
                detail = f'{resource.type} has no attribute "{name}".{suggest(name, attributes)}'
                self.problems.append(Diagnostic("Unsupported attribute", detail, reference.range))


def _deprecated_attribute(block: BlockSchema, path: Sequence[str | int]) -> str:
    """Returns the name of the attribute that the path leads to or through, if it is deprecated."""
    name = str(path[0]) if path else ""
    if name in block.blocks:
        nested = block.blocks[name]
        return _deprecated_attribute(nested.block, path[1 if nested.is_single else 2 :])
    return name if name in block.attributes and block.attributes[name].deprecated else ""


def _explain(tree: ModuleTree, reference: Reference) -> tuple[str, str]:
    subject, module = reference.subject, tree.module
    root, *names = subject.split(".")
    if subject in _BOUND:
        return f'Invalid reference to "{root}"', f"{subject} exists only in {_BOUND[subject]}."
    if root in ("path", "terraform", "tofu", "each", "count"):
        near = suggest(subject, [*AMBIENT, *_BOUND])
        return f'Invalid "{root}" attribute', f"There is no {subject}.{near}"
    if len(names) < (2 if root in ("data", "ephemeral") else 1):
        hint = (
            f"Write var.{root}."
            if root in module.variables
            else "If it is text, put it in double quotes."
        )
        return "Invalid reference", f'"{subject}" is not a complete reference. {hint}'
    declared = [
        *(f"var.{name}" for name in module.variables),
        *(f"local.{name}" for name in module.locals),
        *(f"module.{name}" for name in module.calls),
        *module.resources,
    ]
    place = module_prefix(tree.path)[:-1] or "the root module"
    detail = f"{subject} is not declared in {place}.{suggest(subject, declared)}"
    return f"Reference to undeclared {_KINDS.get(root, 'resource')}", detail

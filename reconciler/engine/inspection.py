"""Looks at a stack without planning it: its stored objects, its dependencies, any expression."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from reconciler.engine.graph.declaring import schema_of
from reconciler.engine.graph.graph import Graph
from reconciler.engine.graph.nodes import Node, ProviderNode, ResourceNode
from reconciler.engine.objects import decode
from reconciler.engine.plan import Action, Change
from reconciler.engine.planning.data_sources import stored_value
from reconciler.engine.walk.context import Context
from reconciler.engine.walk.evaluation import Evaluation
from reconciler.language.addresses import Mode
from reconciler.language.diagnostics import Severity, SourceFile
from reconciler.language.parsing import parse_expression
from reconciler.language.values import UNKNOWN, Value
from reconciler.state.model import ObjectKey, Snapshot, State


def stored_values(state: State, context: Context) -> Iterator[Change]:
    providers = context.providers
    for key, stored in state.objects.items():
        address, provider = key.address, stored.provider.provider
        schema = schema_of(providers, provider, address.mode, address.type)
        value = stored_value(stored, schema) if stored.schema_version == schema.version else None
        if value is None and address.mode is Mode.DATA:
            continue  # No provider upgrades a data source. The next run reads it again.
        if value is None:
            value = decode(key, stored, schema, providers.unconfigured(provider)).value
        context.cache.secrets.learn(value)
        yield Change(
            key=key,
            action=Action.NO_OP,
            provider=stored.provider,
            schema=schema,
            before=value,
            after=value,
        )


def direct_dependencies(graph: Graph) -> Mapping[str, Sequence[str]]:
    """Leaves out each dependency that another one implies."""
    resources = graph.resources
    return {
        block: sorted(
            node.upstream.difference(*(resources[each].upstream for each in node.upstream))
        )
        for block, node in resources.items()
    }


class Console(Evaluation):
    """Takes every resource from the state. What is not there, or fails to evaluate, is unknown."""

    condition_severity = Severity.WARNING

    def __init__(self, context: Context, snapshot: Snapshot) -> None:
        super().__init__(context)
        self._stored: dict[str, list[tuple[ObjectKey, Value]]] = {}
        for change in stored_values(snapshot.state, context):
            self._stored.setdefault(change.address.block, []).append((change.key, change.after))
        self.scheduler.walk(self.graph.closure(self.graph.order), self._visit)
        for node in self.graph.order:
            if node.subject and not node.tree.path:
                self.root.symbols.setdefault(node.subject, UNKNOWN)

    def evaluate_text(self, text: str) -> Value:
        expression = parse_expression(SourceFile("<console>", text))
        symbols = self.root.symbols
        for reference in expression.references:
            call = reference.subject.rpartition(".")[0]
            if reference.steps[0] == "module" and call in symbols:
                symbols[reference.subject] = symbols[call]
        return expression.evaluate(self.root.scope)

    async def _visit(self, node: Node) -> None:
        if isinstance(node, ResourceNode):
            self.publish_stored(node, self._stored.get(node.id, ()))
        elif not isinstance(node, ProviderNode):
            self.evaluate(node)

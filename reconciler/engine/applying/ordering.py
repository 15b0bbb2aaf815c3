"""The graph of an apply: operations on objects, and the values that they wait for.

Creates and updates follow the configuration. Deletes follow the dependencies in the state, the
other way round, and go before the writes of related objects, or after them under
`create_before_destroy`. Many-to-many edges go through a gate, so they grow only linearly.

An ephemeral block is opened only if it has a `Close`, which it has only if some task uses it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import Enum, auto
from typing import TypeAlias

from msgspec import Struct

from reconciler.engine.graph.graph import Graph
from reconciler.engine.graph.nodes import CheckNode, Node, OutputNode, ResourceNode, VariableNode
from reconciler.engine.graph.siblings import awaited_key
from reconciler.engine.plan import Action, Change, Plan, PlanMode
from reconciler.engine.scheduler import ordered
from reconciler.language.addresses import ModuleInstance, module_prefix
from reconciler.language.diagnostics import error
from reconciler.state.model import ObjectKey


class Write(Struct, frozen=True, eq=False):
    """A create, update or read; or, for a no-op, only the check of its conditions."""

    node: ResourceNode
    change: Change

    def __str__(self) -> str:
        return str(self.change.key)


class Delete(Struct, frozen=True, eq=False):
    change: Change
    last: bool
    """Runs after the related creates and updates, as under `create_before_destroy`."""

    def __str__(self) -> str:
        return f"{self.change.key} (destroy)"


class Publish(Struct, frozen=True):
    """A block's writes in one module instance are done, so its value there is final."""

    node: ResourceNode
    module: ModuleInstance


class Close(Struct, frozen=True):
    """Closes the instances of an ephemeral block, once its users have ended in any way."""

    block: str


class GateKind(Enum):
    DEPENDENTS_DELETED = auto()
    DEPENDENTS_DELETED_FIRST = auto()
    DEPENDENTS_WRITTEN = auto()
    DELETED_FIRST = auto()
    WRITTEN = auto()


class Gate(Struct, frozen=True):
    """Joins many tasks before it to many after it, with one edge for each task."""

    kind: GateKind
    block: str
    module: ModuleInstance | None
    """Set where both sides are in one module, whose instances do not wait for each other."""


Task: TypeAlias = Node | Write | Delete | Publish | Close | Gate


def order(graph: Graph, plan: Plan) -> Mapping[Task, Sequence[Task]]:
    """Maps each task of the apply to the tasks that it has to wait for."""

    def merged(key: ObjectKey) -> Sequence[str]:
        return (plan.prior.objects.get(key) or graph.resources[key.address.block]).dependencies

    def configured(key: ObjectKey) -> Sequence[str]:
        node = graph.resources.get(key.address.block)
        return [block for block in merged(key) if node is None or block in node.upstream]

    # A dependency that an edit reversed is in the state both ways round, until the apply is done.
    for dependencies in (merged, configured):
        tasks = _Order(graph, plan, dependencies).tasks
        cycle = ordered(tasks)[1] if any(isinstance(task, Delete) for task in tasks) else []
        if not cycle:
            return tasks
    names = ", ".join(str(task) for task in cycle if isinstance(task, Write | Delete))
    detail = (
        f"These changes each have to wait for another of them: {names}. Split your edit into two, "
        "and apply them one after the other."
    )
    raise error("Cycle in the order of changes", detail)


class _Order:
    def __init__(
        self, graph: Graph, plan: Plan, dependencies: Callable[[ObjectKey], Sequence[str]]
    ) -> None:
        self.tasks: dict[Task, list[Task]] = {}
        self._graph = graph
        self._writes: list[Write] = []
        self._deletes: list[Delete] = []
        self._publishes: dict[Node, dict[ModuleInstance, Publish]] = {}
        normal = plan.options.mode is PlanMode.NORMAL
        checked = normal and any(node.has_conditions for node in graph.resources.values())
        no_op = Action.NO_OP
        for change in (*plan.changes, *(plan.data if checked else ())):
            if checked or change.action is not no_op:
                self._add_operations(plan, change)
        providers = [graph.serving(each.change.key, each.change.provider) for each in self._deletes]
        for delete, provider in zip(self._deletes, providers, strict=True):
            self.tasks[delete] += [provider, *self._awaited_ephemerals(delete)]
        selected = graph.select(plan.options.targets, plan.options.excludes) if normal else []
        ends = [node for node in selected if _is_end(node)]
        needed = [need for each in self._deletes for need in self.tasks[each]]
        roots = [*(need for need in needed if isinstance(need, Node)), *self._publishes, *ends]
        if graph.ephemerals:
            self._add_closes(ends)
        self._add_values(roots)
        self._order_siblings()
        if self._deletes:
            self._order_deletes(dependencies)

    def _add_operations(self, plan: Plan, change: Change) -> None:
        action, node = change.action, self._graph.resources.get(change.address.block)
        delete = write = None
        if action.destroys:
            last = action is Action.CREATE_THEN_DELETE or bool(change.key.deposed)
            if action is Action.DELETE:
                last = last or plan.prior.objects[change.key].create_before_destroy
            self._deletes.append(delete := Delete(change, last))
            self.tasks[delete] = []
        stays = action not in (Action.DELETE, Action.FORGET)
        if node and stays and (action is not Action.NO_OP or node.has_conditions):
            self._writes.append(write := Write(node, change))
            self.tasks[write] = []
            module = change.address.module
            publish = self._publishes.setdefault(node, {}).setdefault(module, Publish(node, module))
            self.tasks.setdefault(publish, []).append(write)
        if delete and write:
            self._wait(*((delete, write) if delete.last else (write, delete)))

    def _awaited_ephemerals(self, delete: Delete) -> list[ResourceNode]:
        node = self._graph.resources.get(delete.change.address.block)
        return self._graph.awaited_ephemerals(node) if node else []

    def _add_closes(self, ends: Iterable[Node]) -> None:
        def keep_open(user: Task, node: Node) -> None:
            is_block = isinstance(node, ResourceNode) and node.is_ephemeral
            for block in (*node.ephemerals, node.id) if is_block else node.ephemerals:
                self.tasks.setdefault(Close(block), []).append(user)

        for write in self._writes:
            keep_open(write, write.node)
        for delete in self._deletes:
            for need in self.tasks[delete]:
                if isinstance(need, Node):
                    keep_open(delete, need)
        for end in ends:
            keep_open(end, end)
        for node in self._graph.ephemerals:
            if (close := Close(node.id)) in self.tasks:
                self.tasks[close].append(node)
                for block in node.ephemerals:
                    self.tasks[Close(block)].append(close)

    def _add_values(self, roots: Iterable[Node]) -> None:
        unvisited = list(roots)
        while unvisited:
            node = unvisited.pop()
            if node not in self.tasks:
                needs = node.needs
                if isinstance(node, ResourceNode) and not self._calls_provider(node):
                    # A provider is configured only if it has something to do.
                    needs = [need for need in needs if need is not node.provider]
                self.tasks[node] = [*needs, *self._publishes.get(node, {}).values()]
                unvisited += needs
        for write in self._writes:
            module = write.change.address.module
            for need in write.node.needs:
                beside = need.tree is write.node.tree
                publish = self._publishes.get(need, {}).get(module) if beside else None
                self.tasks[write].append(publish or need)

    def _calls_provider(self, node: ResourceNode) -> bool:
        return node in self._publishes or (node.is_ephemeral and Close(node.id) in self.tasks)

    def _order_siblings(self) -> None:
        """Instances wait for the one that their provisioners name."""
        writes = {each.change.address: each for each in self._writes if each.node.own_references}
        for address, write in writes.items():
            awaited = writes.get(address._replace(key=awaited_key(write.node)))
            if awaited and awaited is not write:
                self._wait(write, awaited)

    def _order_deletes(self, dependencies: Callable[[ObjectKey], Sequence[str]]) -> None:
        written = {
            write.node.id for write in self._writes if write.change.action is not Action.NO_OP
        }
        deleted = {delete.change.address.block for delete in self._deletes}
        touched = written | deleted
        current = {write.change.address: write for write in self._writes}
        for delete in self._deletes:
            key = delete.change.key
            if key.deposed and key.address in current:
                self._wait(delete, current[key.address])
            # What configures an object's provider cannot wait for that provider to delete it.
            feeds = self._graph.serving(key, delete.change.provider).upstream & written
            for awaited in self._awaited_ephemerals(delete):
                feeds |= awaited.upstream & written
            for block in dependencies(key):
                if block in feeds or block == key.address.block or block not in touched:
                    continue
                self._wait(_gate(GateKind.DEPENDENTS_DELETED, block, key), delete)
                if delete.last:
                    self._wait(delete, _gate(GateKind.WRITTEN, block, key))
                else:
                    self._wait(_gate(GateKind.DEPENDENTS_DELETED_FIRST, block, key), delete)
            for gate in _own_gates(GateKind.DEPENDENTS_DELETED, key):
                self._wait(delete, gate)
            for gate in _own_gates(
                GateKind.DEPENDENTS_WRITTEN if delete.last else GateKind.DELETED_FIRST, key
            ):
                self._wait(*((delete, gate) if delete.last else (gate, delete)))
        for write in self._writes:
            if write.change.action not in (Action.NO_OP, Action.READ):
                self._order_write(
                    write, [b for b in dependencies(write.change.key) if b in deleted]
                )

    def _order_write(self, write: Write, dependencies: Sequence[str]) -> None:
        key = write.change.key
        for block in dependencies:
            self._wait(write, _gate(GateKind.DELETED_FIRST, block, key))
            self._wait(_gate(GateKind.DEPENDENTS_WRITTEN, block, key), write)
        for gate in _own_gates(GateKind.DEPENDENTS_DELETED_FIRST, key):
            self._wait(write, gate)
        for gate in _own_gates(GateKind.WRITTEN, key):
            self._wait(gate, write)

    def _wait(self, task: Task, need: Task) -> None:
        self.tasks.setdefault(task, []).append(need)
        self.tasks.setdefault(need, [])


def _gate(kind: GateKind, block: str, dependent: ObjectKey) -> Gate:
    """The gate between an object and the objects of a block that it depends on."""
    address = dependent.address
    local = block.removeprefix(module_prefix(address.module_path))
    beside = bool(address.module) and local != block and not local.startswith("module.")
    return Gate(kind, block, address.module if beside else None)


def _own_gates(kind: GateKind, key: ObjectKey) -> list[Gate]:
    modules = (None, key.address.module) if key.address.module else (None,)
    return [Gate(kind, key.address.block, module) for module in modules]


def _is_end(node: Node) -> bool:
    """Whether the node has to be evaluated even if no operation needs it."""
    if isinstance(node, OutputNode):
        return not node.tree.path or bool(node.output.preconditions)
    if isinstance(node, ResourceNode):
        return node.is_ephemeral and node.has_conditions
    return isinstance(node, CheckNode) or (
        isinstance(node, VariableNode) and bool(node.variable.validations and node.upstream)
    )

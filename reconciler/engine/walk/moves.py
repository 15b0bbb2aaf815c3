"""`moved` blocks: where each object of the state belongs now."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from msgspec import Struct

from reconciler.configuration.model import Moved, Repeated
from reconciler.engine.graph.graph import Graph
from reconciler.engine.scheduler import ordered
from reconciler.language.addresses import (
    InstanceAddress,
    InstanceKey,
    Mode,
    ModuleInstance,
    ModulePath,
    ModuleStep,
    Target,
    module_prefix,
    resource_subject,
)
from reconciler.language.diagnostics import Diagnostic, DiagnosticError, error, warning


class Move(Struct, frozen=True, eq=False):
    """A `moved` block, which holds for every instance of the module at `path`."""

    path: ModulePath
    block: Moved

    def follow(self, address: InstanceAddress) -> InstanceAddress | None:
        """Returns where this block moves the address, or None if it does not match."""
        source, destination = self.block.source, self.block.destination
        depth = len(self.path)
        if address.module_path[:depth] != self.path:
            return None
        outer, inner = address.module[:depth], address.module[depth:]
        if source.resource is not None and destination.resource is not None:
            by_instance = source.key is not None or destination.key is not None
            if inner != source.module or address[1:4] != source.resource:
                return None
            if by_instance and address.key != source.key:
                return None
            key = destination.key if by_instance else address.key
            return InstanceAddress(outer + destination.module, *destination.resource, key)
        *above, last = source.module
        *new_above, new_last = destination.module
        if len(inner) <= len(above) or list(inner[: len(above)]) != above:
            return None
        step, *below = inner[len(above) :]
        by_instance = last.key is not None or new_last.key is not None
        if step.name != last.name or (by_instance and step.key != last.key):
            return None
        step = new_last if by_instance else ModuleStep(new_last.name, step.key)
        return address._replace(module=(*outer, *new_above, step, *below))

    @property
    def ends(self) -> tuple[Target, Target]:
        return absolute(self.path, self.block.source), absolute(self.path, self.block.destination)


def absolute(path: ModulePath, target: Target) -> Target:
    return target._replace(module=(*map(ModuleStep, path), *target.module))


class Moves:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        trees = graph.configuration.root.walk()
        moves = [Move(tree.path, block) for tree in trees for block in tree.module.moved]
        _check(moves)
        # The narrowest goes first, before a wider one takes its module from under it.
        moves.sort(key=lambda move: -len(move.path) - len(move.block.source.module))
        self._of_modules = [move for move in moves if move.block.source.resource is None]
        self._of_resources: dict[object, list[Move]] = {}
        for move in sorted(moves, key=lambda move: move.block.source.key is None):
            self._of_resources.setdefault(move.block.source.resource, []).append(move)
        self._mentioned = {
            module_prefix(tuple(step.name for step in end.module)) + subject
            for move in moves
            for end in move.ends
            # As in OpenTofu, a move inside a module also rules out an implied move of that module.
            for subject in ("", resource_subject(*end.resource) if end.resource else "")
        }
        self._modules: dict[ModuleInstance, ModuleInstance] = {}
        self._any = bool(moves)

    def destinations(
        self, addresses: Collection[InstanceAddress], warnings: list[Diagnostic]
    ) -> Mapping[InstanceAddress, InstanceAddress]:
        """The new address of each one that moves. Nothing is moved onto another object."""
        # Without a `moved` block, only a first instance or what is in a module can move.
        movable = (each for each in addresses if self._any or each.module or not each.key)
        wanted = {old: new for old in movable if (new := self._destination(old)) != old}
        taken = {address for address in addresses if address not in wanted} if wanted else set()
        moved = {}
        for old, new in wanted.items():
            if new in taken:
                detail = f"{old} cannot move to {new}, where another object already is."
                warnings.append(warning("Unresolved move", detail))
            else:
                moved[old] = new
            taken.add(moved.get(old, old))
        return moved

    def check_vacated(self, declared: Iterable[InstanceAddress]) -> None:
        """Refuses a move from an address that the configuration still declares."""
        for address in declared if self._any else ():
            for move, _ in self._matching(address):
                detail = f"{address} is moved, but is still declared. Rename or remove its block."
                raise error("Moved object still exists", detail, move.block.range)

    def _matching(self, address: InstanceAddress) -> Iterator[tuple[Move, InstanceAddress]]:
        for move in (*self._of_resources.get(address[1:4], ()), *self._of_modules):
            if (moved := move.follow(address)) is not None:
                yield move, moved

    def _destination(self, address: InstanceAddress) -> InstanceAddress:
        used: set[Move] = set()
        while self._any and (
            found := next((pair for pair in self._matching(address) if pair[0] not in used), None)
        ):
            used.add(found[0])
            address = found[1]
        return address if used else self._implied(address)

    def _implied(self, address: InstanceAddress) -> InstanceAddress:
        """Adding or dropping `count` keeps the first instance, of a resource or of a module."""
        node = self._graph.resources.get(address.block) if address.key in (None, 0) else None
        if node and address.mode is Mode.MANAGED and node.id not in self._mentioned:
            key = _first_key(node.resource, address.key)
            address = address if key == address.key else address._replace(key=key)
        if all(step.key for step in address.module):
            return address
        if address.module not in self._modules:
            self._modules[address.module] = self._implied_module(address.module)
        module = self._modules[address.module]
        return address if module == address.module else address._replace(module=module)

    def _implied_module(self, module: ModuleInstance) -> ModuleInstance:
        tree, steps = self._graph.configuration.root, list(module)
        for depth, (name, key) in enumerate(module):
            if name not in tree.children:
                break
            if module_prefix((*tree.path, name)) not in self._mentioned:
                steps[depth] = ModuleStep(name, _first_key(tree.module.calls[name], key))
            tree = tree.children[name]
        return tuple(steps)


def _first_key(block: Repeated, key: InstanceKey) -> InstanceKey:
    if key not in (None, 0) or block.for_each is not None:
        return key
    return None if block.count is None else 0


def _check(moves: Sequence[Move]) -> None:
    problems = []
    destinations: dict[tuple[Target, bool], Target] = {}
    sources: dict[tuple[Target, bool], Target] = {}
    for move in moves:
        source, destination = move.ends
        whole = all(
            (end.key if end.resource else end.module[-1].key) is None
            for end in (source, destination)
        )
        if source == destination:
            detail = f'"from" and "to" are both {source}. Correct one of them, or remove the block.'
        elif destinations.setdefault((source, whole), destination) != destination:
            detail = f"Another moved block already moves {source} to {destinations[source, whole]}."
        elif sources.setdefault((destination, whole), source) != source:
            detail = (
                f"Another moved block already moves {sources[destination, whole]} to {destination}."
            )
        else:
            continue
        problems.append(Diagnostic("Ambiguous moved block", detail, move.block.range))
    if problems:
        raise DiagnosticError(*problems)
    chains = {
        key: [(to, key[1])] if (to, key[1]) in destinations else []
        for key, to in destinations.items()
    }
    if cycle := [source for source, _ in ordered(chains)[1]]:
        first = next(move for move in moves if move.ends[0] == cycle[0])
        detail = f"The moved blocks of these addresses form a cycle: {', '.join(map(str, cycle))}."
        raise error("Cycle in moved blocks", detail, first.block.range)

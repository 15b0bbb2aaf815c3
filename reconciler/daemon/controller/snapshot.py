"""What the controller publishes after each event. It never changes, so any thread may read it.

Its maps are persistent: a snapshot shares with the one before it all that the event left alone.
"""

from __future__ import annotations

from collections.abc import Mapping

from msgspec import Struct, field
from rpds import HashTrieMap

from reconciler.daemon.run.request import RunRequest
from reconciler.daemon.stack_status import OperatorRequests, StackStatus
from reconciler.daemon.stacks.graph import StackGraph
from reconciler.daemon.stacks.impact import SourceState
from reconciler.daemon.status import Phase
from reconciler.sources.base import Revision


class StackView(Struct, frozen=True):
    status: StackStatus
    behind: bool = False
    """Something concerns the stack that no run has dealt with yet."""
    requests: OperatorRequests = OperatorRequests()

    @property
    def is_in_sync(self) -> bool:
        is_failing = self.status.phase in (Phase.FAILED, Phase.STALLED)
        return bool(self.status.settled_at) and not (is_failing or self.behind)


class Snapshot(Struct, frozen=True, kw_only=True):
    graph: StackGraph = StackGraph({})
    sources: Mapping[str, SourceState] = {}
    """Those whose first fetch has ended."""
    owned: HashTrieMap[str, StackView] = field(default_factory=HashTrieMap)
    others: HashTrieMap[str, StackView] = field(default_factory=HashTrieMap)
    """The stacks of other replicas, as they were last read."""
    running: Mapping[str, Revision | None] = {}
    """The stacks that are running, each with the revision of its run."""
    idle: bool = True
    """No run is under way, queued or awaited."""
    stopping: bool = False

    def view(self, name: str) -> StackView | None:
        return self.owned.get(name) or self.others.get(name)

    def statuses(self) -> dict[str, StackStatus]:
        """Returns the statuses of the stacks that this process owns."""
        return {name: view.status for name, view in self.owned.items()}

    def is_current(self, request: RunRequest) -> bool:
        """Whether nothing has happened since the run started that forbids it to apply."""
        name = request.status.name
        now = self.owned[name].requests
        is_vetoed = now.paused_by or now.rejected not in ("", request.operator.rejected)
        is_same = self.graph.definitions.get(name) == request.definition
        is_same = is_same and now.operations == request.operator.operations
        return is_same and not (self.stopping or is_vetoed)

    def blocker(self, name: str, folder_gone: bool) -> str:
        """Why another stack has to go first, if one has to.

        Stacks are built in the order of `depends_on`, and torn down in the opposite one.
        """
        for other in sorted(self.graph.ahead_of(name, folder_gone)):
            view = self.view(other)
            if folder_gone:
                if (
                    view
                    and view.status.may_have_objects
                    and (view.status.folder_gone or view.behind)
                ):
                    return (
                        f"Waiting for {other}, which depends on this stack and has to be "
                        "destroyed first."
                    )
            elif other not in self.graph.definitions:
                return f"Waiting for {other}, but there is no such stack.\nCheck depends_on."
            elif view is None or not (view.status.folder_gone or view.is_in_sync):
                remedy = f"`reconciler status {other}` says why."
                return f"Waiting for {other}, which is not in sync.\n{remedy}"
        return ""

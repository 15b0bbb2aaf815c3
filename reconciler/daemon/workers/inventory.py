"""A stack's state as the main process is told of it. Work on an unchanged object is done once."""

from __future__ import annotations

import hmac

import msgspec

from reconciler.daemon.stack_status import StateSummary
from reconciler.daemon.views import Inventory, OutputView, ResourceView
from reconciler.engine.secrets import Secrets
from reconciler.language.addresses import Mode
from reconciler.language.plain import dumps, to_plain
from reconciler.reports.state_text import learn_secrets, shown_output
from reconciler.reports.values import value_text
from reconciler.state.model import ObjectKey, Snapshot, State, StoredObject


def summarize_state(snapshot: Snapshot, backend: str, key: bytes) -> StateSummary:
    state = snapshot.state
    managed = [item for at, item in state.objects.items() if at.address.mode is Mode.MANAGED]
    outputs = {name: to_plain(output.value) for name, output in sorted(state.outputs.items())}
    return StateSummary(
        backend=backend,
        lineage=state.lineage,
        serial=state.serial,
        version=snapshot.version,
        managed=len(managed),
        tainted=sum(item.tainted for item in managed),
        outputs=hmac.digest(key, dumps(outputs), "sha256").hex()[:20],
    )


class InventoryBuilder:
    """Belongs to one engine, whose secrets it adds to."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._objects: dict[ObjectKey, StoredObject] = {}
        self._views: dict[ObjectKey, ResourceView] = {}
        """In the order of their addresses."""

    def view(self, snapshot: Snapshot) -> bytes:
        """The view is stored in the clear, so it shows no value of a state that is encrypted."""
        state = snapshot.state
        known, views = self._objects, self._views
        new = {key: item for key, item in state.objects.items() if known.get(key) is not item}
        secrets = learn_secrets(State(objects=new, outputs=state.outputs), self._secrets)
        is_reordered = views.keys() != state.objects.keys()
        for key, item in new.items():
            address = secrets.redact_keys(str(key.address))
            about = key.address.block, item.dependencies, item.tainted, key.deposed
            views[key] = ResourceView(address, *about)
        if is_reordered:
            keys = sorted(state.objects, key=lambda key: (key.address.order, key.deposed))
            self._views = {key: views[key] for key in keys}
        self._objects = dict(state.objects)
        outputs = [
            OutputView(
                name,
                "(encrypted)" if snapshot.encrypted else value_text(shown_output(output, secrets)),
                output.sensitive,
            )
            for name, output in sorted(state.outputs.items())
        ]
        return msgspec.json.encode(Inventory(tuple(self._views.values()), tuple(outputs)))

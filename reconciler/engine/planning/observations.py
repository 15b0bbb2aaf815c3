"""What a plan has learnt from providers, which a later plan may use instead of asking again."""

from __future__ import annotations

from collections.abc import Mapping

from msgspec import Struct, field, structs

from reconciler.engine.objects import DecodedObject
from reconciler.engine.plan import Action, ApplyResult, OutsideChange, Plan
from reconciler.engine.planning.diffing import DiffRequest, NoOpAnswer, no_change
from reconciler.language.addresses import ProviderConfigAddress
from reconciler.language.values import Value
from reconciler.state.model import ObjectKey, Snapshot


class Reading(Struct, frozen=True, eq=False):
    """An object that did not read as the state has it."""

    provider: ProviderConfigAddress
    stored: DecodedObject
    found: DecodedObject | None
    """None if it is gone."""
    outside: OutsideChange | None
    """None if only the provider's private data differs."""


class Observations(Struct, eq=False, kw_only=True):
    state: tuple[str, str]
    """The backend and the version of the state that they hold for."""
    environment: Mapping[str, str]
    implementations: Mapping[str, str]
    """By provider: the built-in, or the version of the plugin."""
    configurations: Mapping[ProviderConfigAddress, Value] = {}
    files: Mapping[str, str] = {}
    """The digest of each file or folder of the source that an argument names."""
    watched: str = ""
    """The digest of the files that the stack's `watch` globs match."""
    readings: dict[ObjectKey, Reading] = field(default_factory=dict)
    """By the key in the stored state. Every other object read as it is stored."""
    no_ops: dict[ObjectKey, NoOpAnswer] = field(default_factory=dict)

    def hold_for(self, new: Observations) -> bool:
        """Whether nobody else has written the state, and the providers are the same programs."""
        return (self.state, self.environment) == (new.state, new.environment) and all(
            self.implementations.get(name, one) == one for name, one in new.implementations.items()
        )

    def follow_apply(self, plan: Plan, result: ApplyResult) -> bool:
        """An apply stores what was read, but for drift that it leaves. False if it did not end."""
        if result.failed or result.interrupted or self.state != identity_of(plan.snapshot):
            return False
        objects, readings = result.snapshot.state.objects, {}
        for change in plan.changes if self.readings else ():
            old = ObjectKey(change.moved_from) if change.moved_from else change.key
            reading, stored = self.readings.get(old), objects.get(change.key)
            if reading and reading.outside and stored and change.action is Action.NO_OP:
                is_stored = reading.found and reading.found.stored.attributes == stored.attributes
                readings.update({} if is_stored else {change.key: reading})
        self.state, self.readings = identity_of(result.snapshot), readings
        return True

    def add_written(
        self,
        plan: Plan,
        requests: Mapping[ObjectKey, DiffRequest],
        objects: Mapping[ObjectKey, DecodedObject],
    ) -> None:
        """An object that was just written from its arguments needs no change until they differ."""
        for change in plan.pending:
            if (request := requests.get(change.key)) and (written := objects.get(change.key)):
                request = structs.replace(request, prior=written, ignore_taint=False)
                diff = no_change(written, request.config)
                self.no_ops[change.key] = NoOpAnswer.of(change.provider, request, diff)


def identity_of(snapshot: Snapshot) -> tuple[str, str]:
    return snapshot.backend, snapshot.version

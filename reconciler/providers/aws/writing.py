"""Creates, updates and deletes one object, and waits until AWS shows the result.

A create is one call and then an update, from what AWS made to what was planned. Once there is an
id, no failure loses it: the object goes into the state beside the error.
"""

from __future__ import annotations

from collections.abc import Collection

from reconciler.language.diagnostics import Diagnostic, DiagnosticError, error, warning
from reconciler.language.plain import to_plain
from reconciler.language.values import Object, Unknown
from reconciler.providers.aws import references
from reconciler.providers.aws.base import MINUTE, ResourceType, Update
from reconciler.providers.aws.checks import seconds_of
from reconciler.providers.aws.cloud import Cloud
from reconciler.providers.aws.creations import Creations
from reconciler.providers.aws.errors import AwsError
from reconciler.providers.aws.fields import Plain
from reconciler.providers.aws.notes import Notes
from reconciler.providers.aws.planning import fulfils
from reconciler.providers.aws.reading import Query, as_object, interpret, read
from reconciler.providers.aws.tags import retag

CONVERGENCE_SECONDS = 20.0
"""How long reads may lag behind a change that AWS has accepted."""
DEFAULT_TIMEOUT = 5 * MINUTE


def timeout_of(kind: ResourceType, values: Plain, action: str) -> float:
    given = (values.get("timeouts") or {}).get(action)
    return seconds_of(given) if given else kind.timeouts.get(action, DEFAULT_TIMEOUT)


class ObjectWriter:
    def __init__(
        self, kind: ResourceType, cloud: Cloud, prior: Object | None, stops: Notes
    ) -> None:
        self.current = prior
        """The best that is known of the object, also after a failure."""
        self.warnings: list[Diagnostic] = []
        self._kind = kind
        self._cloud = cloud
        self._stops = stops

    def create(self, planned: Object, token: str, creations: Creations) -> None:
        kind, cloud, values = self._kind, self._cloud, to_plain(planned)
        timeout = timeout_of(kind, values, "create")
        values["id"] = object_id = creations.create(kind, cloud, values, token)
        self.current = as_object(kind, values)
        creations.remember(token, object_id)
        cloud = cloud.patient(timeout)
        described = kind.wait_for(cloud, object_id, timeout, new=True)
        (self.current,) = interpret(kind, cloud, [(Query(values), described)])
        self.warnings += creations.unmark(cloud, described, str(self.current[kind.tag_target]))
        self._apply_changes(self.current, references.as_unknown(kind.fields, planned), timeout)

    def update(self, planned: Object) -> None:
        prior = self.current
        assert prior is not None
        try:
            self._apply_changes(prior, planned, timeout_of(self._kind, to_plain(planned), "update"))
        except DiagnosticError:
            self._read_after_failure(prior, planned)
            raise

    def delete(self, young: bool) -> None:
        assert self.current is not None
        kind, prior = self._kind, to_plain(self.current)
        object_id, timeout = prior["id"], timeout_of(kind, prior, "delete")
        cloud, accepted = self._cloud.patient(timeout), False
        obstacle = error("Timed out", f"Waited {timeout:.0f} s for {object_id} to be deleted.")
        for _ in cloud.attempts(timeout):
            try:
                if not accepted:
                    kind.delete(cloud, prior)
                    accepted = True
                described = kind.find(cloud, [object_id]).get(object_id)
                gone = described is None or kind.is_gone(described)
            except AwsError as failure:
                if accepted or not (failure.not_found or failure.in_use):
                    raise
                obstacle = failure
                gone = failure.not_found and not read(kind, cloud, [Query(prior, (), young)])[0]
            if gone:
                self.current = None
                return
        raise obstacle

    def _apply_changes(self, current: Object, planned: Object, timeout: float) -> None:
        kind, cloud = self._kind, self._cloud.patient(timeout)
        names = self._unfulfilled(current, planned, kind.fields)
        if not names:
            return
        before, after = to_plain(current), to_plain(planned)
        if "tags" in names or "tags_all" in names:
            own = {k: v for k, v in (after["tags"] or {}).items() if not cloud.tagging.ignores(k)}
            after["tags_all"] = (after["tags_all"] or {}) | own
            retag(cloud.ec2, [before[kind.tag_target]], before["tags_all"] or {}, after["tags_all"])
        change = Update(before["id"], before, after, names, timeout, self._stops)
        new_id = kind.update(cloud, change)
        expected = {
            n: before[n] if isinstance(v, Unknown) else after[n] for n, v in planned.items()
        }
        if new_id:
            expected["id"] = new_id
            self.current = as_object(kind, expected)
        self._converge(cloud, expected, planned, [*names, *kind.settles])

    def _converge(
        self, cloud: Cloud, expected: Plain, planned: Object, names: Collection[str]
    ) -> None:
        seen = None
        for _ in cloud.attempts(CONVERGENCE_SECONDS):
            seen = read(self._kind, cloud, [Query(expected, names)])[0] or seen
            if seen and not self._unfulfilled(seen, planned, names):
                break
        if seen is None:
            raise error("The object has vanished", f"AWS no longer knows {expected['id']}.")
        self.current = seen
        if lagging := self._unfulfilled(seen, planned, names):
            detail = (
                "AWS accepted the change, but still shows a different value for "
                f"{', '.join(lagging)}."
            )
            self.warnings.append(warning("A change is not visible yet", detail))

    def _read_after_failure(self, prior: Object, planned: Object) -> None:
        """Finds out how far a failed update got. If that fails too, the next refresh will."""
        names = self._unfulfilled(prior, planned, self._kind.fields)
        assert self.current is not None
        try:
            (seen,) = read(self._kind, self._cloud, [Query(to_plain(self.current), names)])
        except DiagnosticError:
            return
        self.current = seen or self.current

    @staticmethod
    def _unfulfilled(actual: Object, planned: Object, names: Collection[str]) -> list[str]:
        return [name for name in names if not fulfils(actual[name], planned[name])]

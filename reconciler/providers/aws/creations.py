"""Makes sure that each object is created only once, despite lost responses and crashes.

An instance keeps its create's token. Most other types have no place for one, so they are born with
a tag that holds it. The tag cannot stay, or the real provider would plan to remove it; and between
its removal and the state's commit, a note on disk stands in for it:

    note (empty) -> create, with the tag -> note (the id) -> ... -> untag -> state -> drop the note
"""

from __future__ import annotations

from contextlib import suppress

from reconciler.language.diagnostics import Diagnostic, DiagnosticError, warning
from reconciler.providers.aws.base import Create, ResourceType
from reconciler.providers.aws.cache import APPEARANCE_SECONDS
from reconciler.providers.aws.cloud import Cloud
from reconciler.providers.aws.errors import AwsError, UnansweredError
from reconciler.providers.aws.fields import Plain
from reconciler.providers.aws.notes import Notes
from reconciler.providers.aws.tags import MARKER, Tags, specified
from reconciler.providers.base import OutcomeUnknownError

RETRIES = 2
_UNMARKED = "?"
_TAG_REFUSALS = {"UnauthorizedOperation", "TagLimitExceeded", "TagPolicyViolation"}


class Creations:
    def __init__(self, notes: Notes) -> None:
        self._notes = notes

    def create(self, kind: ResourceType, cloud: Cloud, values: Plain, token: str) -> str:
        """Returns the new id. After any error but OutcomeUnknownError, nothing was created."""
        try:
            object_id = self._create(kind, cloud, values, token)
        except OutcomeUnknownError:
            raise
        except DiagnosticError as failure:
            if isinstance(failure, AwsError) and failure.code == "IdempotentParameterMismatch":
                # An interrupted create did make an object, with other arguments.
                raise OutcomeUnknownError(*failure.diagnostics) from None
            self._notes.settle(token)
            raise
        cloud.cache.note_created(object_id)
        return object_id

    def remember(self, token: str, object_id: str) -> None:
        self._notes.write(token, object_id)
        self._notes.settle(token)

    def unmark(self, cloud: Cloud, described: Plain, target: str) -> list[Diagnostic]:
        try:
            if any(tag["Key"] == MARKER for tag in described.get("Tags", ())):
                cloud.ec2.call("delete_tags", Resources=[target], Tags=[{"Key": MARKER}])
        except AwsError as failure:
            detail = (
                f'The tag "{MARKER}" could not be removed from {target} ({failure.code}). It does '
                "no harm, and you can remove it by hand."
            )
            return [warning("A temporary tag is left", detail)]
        return []

    def find(self, kind: ResourceType, cloud: Cloud, token: str, hurry: bool = False) -> str | None:
        """Finds what an interrupted create made. None means that it is safe to create again.

        There is no need to wait if the next request has the same token and AWS honours it.
        """
        if not kind.aws_name:
            return None
        note, age = self._notes.read(token)
        if note and note != _UNMARKED:
            return note
        for _ in cloud.attempts(0 if hurry else APPEARANCE_SECONDS - max(age, 0)):
            if object_id := kind.find_created(cloud, token):
                return object_id
        if kind.needs_marker and note != "":
            # It never had the tag, or lost it on a machine whose notes are not here.
            raise OutcomeUnknownError(Diagnostic("AWS has no trace of an interrupted create"))
        return None

    def _create(self, kind: ResourceType, cloud: Cloud, values: Plain, token: str) -> str:
        try:
            return self._request(kind, cloud, values, token)
        except UnansweredError as lost:
            # From here on no failure proves anything: the lost request may itself be its cause.
            with suppress(DiagnosticError):
                for _ in range(RETRIES):
                    if object_id := self.find(kind, cloud, token, hurry=not kind.needs_marker):
                        return object_id
                    with suppress(UnansweredError):
                        return self._request(kind, cloud, values, token)
            raise OutcomeUnknownError(*lost.diagnostics) from None

    def _request(self, kind: ResourceType, cloud: Cloud, values: Plain, token: str) -> str:
        def send(note: str, marker: Tags) -> str:
            self._notes.write(token, note)
            tags = {**cloud.tagging.defaults, **(values.get("tags") or {}), **marker}
            return kind.create(cloud, Create(values, token, specified(kind.aws_name, tags) or None))

        if not kind.needs_marker:
            return send("", {})
        try:
            return send("", {MARKER: token})
        except AwsError as failure:
            if failure.code not in _TAG_REFUSALS:
                raise
        # The account's policies may allow the create, and not our tag.
        return send(_UNMARKED, {})

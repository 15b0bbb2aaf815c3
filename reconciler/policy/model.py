"""The policy that an operator sets, and the verdict that it gives on one plan."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime
from enum import StrEnum
from pathlib import Path

from msgspec import Struct, structs

from reconciler.engine.plan import Cause

DEFAULT_MAX_DESTROY = 10


class Mode(StrEnum):
    AUTO = "auto"
    APPROVE = "approve"
    OBSERVE = "observe"


class Effect(StrEnum):
    ALLOW = "allow"
    HOLD = "hold"
    DENY = "deny"


class RuleAction(StrEnum):
    CREATE = "create"
    UPDATE = "update"
    DELETE = "delete"
    REPLACE = "replace"
    IMPORT = "import"
    MOVE = "move"
    FORGET = "forget"


class Rule(Struct, frozen=True, kw_only=True):
    then: Effect
    resources: tuple[str, ...] = ()
    """Address globs. None means all."""
    actions: tuple[RuleAction, ...] = ()
    causes: tuple[Cause, ...] = ()


class Window(Struct, frozen=True, kw_only=True):
    allow: bool
    cron: str
    """When the window opens."""
    duration: float
    """Elapsed seconds, so a change to or from summer time does not affect it."""
    zone: str = "UTC"


class CheckCommand(Struct, frozen=True, kw_only=True):
    command: tuple[str, ...]
    """Gets the JSON plan on standard input. Any status but 0 refuses."""
    timeout: float = 60.0
    directory: Path | None = None
    """By default, the stack's folder."""


class ApprovalRule(Struct, frozen=True, kw_only=True):
    """What it takes to approve a held plan."""

    count: int = 1
    not_author: bool = False
    expires_after: float = 0.0
    """Seconds, or 0 if approvals do not expire."""
    aliases: Mapping[str, str] = {}
    """The address of each person, by another one that their commits have."""
    addresses: frozenset[str] = frozenset()
    """The addresses by which the settings name people."""
    people_sign_in: bool = False
    """If they do, a token that is not tied to a person could be anybody's second approval."""

    @property
    def needs_identity(self) -> bool:
        return self.count > 1 or self.not_author


class Policy(Struct, frozen=True, kw_only=True):
    mode: Mode = Mode.AUTO
    max_destroy: int | None = None
    """None means the default limit. A trailer can lift that one, but not one that is set here."""
    rules: tuple[Rule, ...] = ()
    windows: tuple[Window, ...] = ()
    check: CheckCommand | None = None
    approvals: ApprovalRule | None = None
    """If it is set, nothing but approvals releases a hold."""
    replace_tainted: bool = False
    """An object whose own provisioner failed is replaced at every try, and that is not held."""


class PossibleRename(Struct, frozen=True):
    """A stack with objects that is going away, and a stack without a state that resembles it."""

    old: str
    new: str


class DuplicateEvidence(Struct, frozen=True, kw_only=True):
    """What suggests that the objects of a stack without a state exist already."""

    renames: tuple[PossibleRename, ...] = ()
    """Those that this stack is one side of, the likeliest first."""
    old_folder: bool = False
    """Its folder was there when the source was first read, and is more than a day old."""
    held_before: bool = False
    """It was held as possibly applied before, and nobody has answered."""
    was_stateless: bool = False
    """It had no state when it was first planned, and has created nothing since."""
    clone_folder: str = ""
    """Its folder in the source, if that is a clone on this machine."""
    state_in_clone: str = ""
    """A state file in that folder."""
    records_in_clone: bool = False
    state_file: str = ""
    """Where the daemon looks for its state, if that is a file."""


class PolicyContext(Struct, frozen=True, kw_only=True):
    """All that a verdict depends on, beside the plan and the policy."""

    stack: str
    key: bytes
    """Keys the plan's id, so that the id gives no secret away. The same across restarts."""
    stack_key: bytes
    """Keys the holds, the releases and the fingerprint in the same way."""
    now: datetime
    directory: Path
    environment: Mapping[str, str] = {}
    """The environment of the check command."""
    env_digest: str = ""
    """Stands for the `env` of the settings, which may say where the changes are made."""
    held: Mapping[str, str] = {}
    """What `held_destroys` gave for the stack's last plan."""
    released: frozenset[str] = frozenset()
    """The release keys of the destroys that trailers have released."""
    has_commits: bool = True
    """Whether a new commit could release the plan. If not, no trailer is suggested."""
    approved: str = ""
    """The id of the plan that someone approved."""
    folder_gone: bool = False
    var_file_gone: bool = False
    duplicates: DuplicateEvidence = DuplicateEvidence()


class Decision(StrEnum):
    APPLY = "apply"
    HOLD = "hold"
    DENY = "deny"
    WAIT = "wait"
    OBSERVE = "observe"


class Finding(Struct, frozen=True):
    """One reason not to apply. It holds no secret."""

    cause: str
    """Its origin: `default`, `held`, `rule`, `mode`, `window`, `check`, or a guard's name."""
    decision: Decision
    message: str
    way_on: str = ""
    """What to do about it. This field and `cause` keep the names that the API gives them."""
    addresses: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.message}\n{self.way_on}" if self.way_on else self.message


class Verdict(Struct, frozen=True):
    decision: Decision
    plan_id: str
    findings: tuple[Finding, ...] = ()
    opens_at: datetime | None = None
    """When waiting: the next moment at which the windows allow an apply, if there is one."""
    by_approval: bool = False
    """It would be held but for the approval."""

    @property
    def explanation(self) -> str:
        """Findings that are about the same objects share one list of them."""
        texts, last_list = [], None
        for finding in self.findings:
            why, _, listing = finding.message.partition(":\n")
            if listing and (listing, finding.addresses) == last_list:
                same = "the same object" if len(finding.addresses) == 1 else "the same objects"
                texts.append(str(structs.replace(finding, message=f"{why}: {same}.")))
            else:
                texts.append(str(finding))
                last_list = (listing, finding.addresses) if listing else last_list
        return "\n".join(texts)

"""Every setting, with its default and its meaning. The schema and the reference come from here."""

from __future__ import annotations

import posixpath
from enum import StrEnum
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import Discriminator, Field, Tag, field_validator, model_validator

from reconciler.daemon.notifications.model import Event, ForgeKind
from reconciler.daemon.settings.grants import ApprovalSettings, Email, GrantSettings
from reconciler.daemon.settings.placeholders import fill_all, placeholders_in
from reconciler.daemon.settings.sign_in import SignInSettings
from reconciler.daemon.settings.values import (
    NAME_RULE,
    Duration,
    FileGlob,
    InputGlob,
    LocalPath,
    Name,
    PositiveDuration,
    Secret,
    SettingsSection,
    Size,
    SourcePath,
    Text,
    duration_text,
    is_name,
    parse_listen,
)
from reconciler.daemon.status import Role
from reconciler.engine.plan import Cause
from reconciler.engine.stack import DEFAULT_PROVISIONER_TIME_LIMIT
from reconciler.policy.model import Effect, Mode, RuleAction, Window
from reconciler.policy.windows import validate_window
from reconciler.system.globs import wildcard_count

Count = Annotated[int, Field(ge=1, strict=True)]
EnvironmentName = Annotated[str, Field(pattern=r"^[^=\x00]+$")]
TextOrSecret = Annotated[
    Annotated[Text, Tag("(text)")] | Annotated[Secret, Tag("(secret)")],
    Discriminator(lambda value: "(secret)" if isinstance(value, dict) else "(text)"),
]


def _written(default: object) -> Any:
    """A default as people would write it, which validation turns into the field's type."""
    return default


class AppSettings(SettingsSection):
    """A GitHub App that is installed on the repository."""

    id: Annotated[Text, Field(min_length=1)]
    """Its client ID or App ID."""
    private_key: Secret
    """The PEM file that GitHub generated for it."""


class CommitStatusSettings(SettingsSection):
    """Reports each stack's result on the commit."""

    forge: ForgeKind
    """The kind of server that hosts the repository."""
    token: Secret | None = None
    """A token that may write commit statuses, and comments if the source has `pull_requests`."""
    app: AppSettings | None = None
    """A GitHub App to use instead of `token`."""
    api_url: str = ""
    """The API's root. By default it is worked out from the git URL."""
    repository: str = ""
    """`owner/name`. By default it is worked out from the git URL."""

    @model_validator(mode="after")
    def _one_credential(self) -> Self:
        self.exactly_one("token", "app")
        if self.app and self.forge is not ForgeKind.GITHUB:
            raise ValueError("Only GitHub has Apps. Give a token.")
        return self


class PreviewCredentials(StrEnum):
    PREVIEW = "preview"
    STACK = "stack"


class PullRequestSettings(SettingsSection):
    """Previews each pull request. It uses the forge and the token of `commit_status`."""

    credentials: PreviewCredentials
    """`preview` gives a preview only the stack's `preview_env`. `stack` also gives it the
    stack's own `env` and credentials."""
    poll: PositiveDuration = _written("60s")
    """How often to ask the forge for open requests. A webhook asks at once."""


class SourceSettings(SettingsSection):
    """A git repository or a directory."""

    git: str | None = None
    """An https, ssh or file URL, or the path of a repository."""
    directory: LocalPath | None = None
    """A directory, which is watched."""
    poll: PositiveDuration = _written("15s")
    """How often to fetch, or to look for changes that sent no event."""
    webhook_secret: Secret | None = None
    """Lets GitHub, GitLab or Gitea ask for a fetch at `POST /webhooks/SOURCE`."""
    in_place: bool | None = None
    """Directory: whether stacks work in it instead of on a copy. By default they do, unless it
    is read-only or is updated by swapping a link."""
    settle: Duration = _written("10s")
    """Directory: how long its files must have been still before anything is deleted."""
    ref: Text = ""
    """Git: a branch, tag or commit. By default, the remote's default branch."""
    username: Text = ""
    """Git: the user name to send with `token`."""
    token: Secret | None = None
    """Git: a token or password, for https."""
    ssh_key: Secret | None = None
    """Git: a private key without a passphrase."""
    known_hosts: LocalPath | None = None
    """Git: the server's SSH host keys. By default, those that `ssh` knows."""
    ca_file: LocalPath | None = None
    """Git: certificate authorities to trust."""
    submodules: bool = True
    """Git: fetch submodules too."""
    allowed_signers: LocalPath | None = None
    """Git: OpenSSH's list of signers. With it, a commit without a listed signature is refused."""
    gpg_keys: LocalPath | None = None
    """Git: exported public keys. With them, a commit without a listed signature is refused."""
    timeout: PositiveDuration = _written("2m")
    """Git: the deadline of each call."""
    commit_status: CommitStatusSettings | None = None
    """Git: report results on commits."""
    pull_requests: PullRequestSettings | None = None
    """Git: plan each pull request, and comment on it."""

    @field_validator("git")
    @classmethod
    def _no_credentials(cls, url: str | None) -> str | None:
        if url and url.lower().startswith("http") and "@" in urlsplit(url).netloc:
            raise ValueError(
                "The URL must not contain credentials. Use the settings username and token."
            )
        return url

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        self.exactly_one("git", "directory")
        kind, other = ("directory", "Git:") if self.git is None else ("git", "Directory:")
        for name in sorted(self.model_fields_set):
            if (type(self).model_fields[name].description or "").startswith(other):
                raise ValueError(f"A {kind} source has no {name}.")
        if self.pull_requests and not self.commit_status:
            raise ValueError("pull_requests needs commit_status, which names the forge.")
        return self


class DriftSettings(SettingsSection):
    """How often to check for changes made outside, and whether to undo them."""

    interval: Duration = _written("60s")
    """How often to check. `0` turns the checks off."""
    heal: bool = True
    """Undo drift. If not, it is reported and left until `reconciler sync`."""


class SharedDriftSettings(SettingsSection):
    """The budget that the drift checks of all stacks share."""

    reads_per_second: Annotated[float, Field(gt=0, strict=True, allow_inf_nan=False)] = 10
    """The rate at which drift checks may read from each remote provider, over all stacks and
    replicas. Checks are spaced out to fit it."""


class TaintedRetry(StrEnum):
    RESUME = "resume"
    REPLACE = "replace"


class RetrySettings(SettingsSection):
    """What follows a failed apply."""

    attempts: Count = 5
    """How many times a revision is tried before the stack is stalled."""
    delay: PositiveDuration = _written("10s")
    """The wait before the second attempt, which doubles each time. The default is shortened to
    `drift.interval` if that is less."""
    tainted: TaintedRetry = TaintedRetry.RESUME
    """After a provisioner fails, `resume` goes on from that provisioner, and `replace` replaces
    the object without a hold."""


class RuleSettings(SettingsSection):
    """Decides the changes that it matches."""

    resources: tuple[Text, ...] = ()
    """Globs of the addresses that the rule matches. By default it matches all."""
    actions: tuple[RuleAction, ...] = ()
    """The actions that the rule matches. By default it matches all."""
    causes: tuple[Cause, ...] = ()
    """The causes that the rule matches. By default it matches all."""
    then: Effect
    """What happens to a change that the rule matches."""


class WindowSettings(SettingsSection):
    """A recurring time in which applies are allowed or denied."""

    kind: Literal["allow", "deny"]
    """With any `allow` window, applies wait for one. A `deny` window wins."""
    cron: str
    """When it opens, as five cron fields."""
    duration: PositiveDuration
    """How long it stays open."""
    time_zone: str = "UTC"
    """The time zone of `cron`, such as `Europe/Berlin`."""

    def window(self) -> Window:
        allow = self.kind == "allow"
        return Window(allow=allow, cron=self.cron, duration=self.duration, zone=self.time_zone)

    @model_validator(mode="after")
    def _valid(self) -> Self:
        validate_window(self.window())
        return self


class CheckSettings(SettingsSection):
    """A command that gets the JSON plan on standard input. Any status but 0 refuses the plan."""

    command: Annotated[tuple[Text, ...], Field(min_length=1)]
    """The program and its arguments. No shell is involved."""
    timeout: PositiveDuration = _written("60s")
    """If the check takes longer, the plan is denied."""
    directory: LocalPath | None = None
    """Where it runs. By default, the stack's folder."""


class PolicySettings(SettingsSection):
    """What may be applied without a person."""

    mode: Mode = Mode.AUTO
    """`approve` holds every plan. `observe` never writes anything."""
    max_destroy: Annotated[int, Field(ge=0, strict=True)] | None = None
    """A plan that deletes more is held. By default 10, a limit that a commit trailer can lift."""
    rules: tuple[RuleSettings, ...] = ()
    """Rules that allow, hold or deny changes. For each change, the first rule that matches
    decides."""
    windows: tuple[WindowSettings, ...] = ()
    """When applies may start."""
    check: CheckSettings | None = None
    """A program that judges each plan, such as conftest."""
    approvals: ApprovalSettings | None = None
    """By default a held plan needs one approval, from any operator."""


class PromotionSettings(SettingsSection):
    """The stacks that try out a commit first. Healing never waits for them."""

    stacks: Annotated[tuple[Text, ...], Field(min_length=1)]
    """Their names or globs. Placeholders are filled in."""
    duration: Duration = Field(default=_written("0s"), alias="for")
    """For how long they have to be in sync on the commit."""


class DestroyProvisioners(StrEnum):
    DEFAULT = "default"
    ALWAYS = "always"


class StackSettings(SettingsSection):
    """One stack, or one for each folder or variable file that a glob matches."""

    name: Text
    """The stack's name. If the entry discovers stacks, it needs a placeholder such as `{dir}`,
    `{file}` or `{1}`."""
    source: Name
    """The name of an entry in `sources`."""
    path: SourcePath = "."
    """The root module's folder in the source."""
    discover: SourcePath | None = None
    """A glob of folders, instead of `path`. Each gets a stack, and `{1}` is what its first
    wildcard matched."""
    discover_var_files: FileGlob | None = None
    """A glob of variable files, from the stack's folder. Each gets a stack, and `{file}` is its
    name."""
    exclude: tuple[SourcePath, ...] = ()
    """Globs of the folders and variable files that discovery skips."""
    labels: dict[Name, Text] = Field(default_factory=dict)
    """Labels that are shown with the stack, and that can select it in metrics and notifications.
    Placeholders are filled in."""
    depends_on: tuple[Text, ...] = ()
    """Names or globs of the stacks that are applied first. Placeholders are filled in."""
    after: PromotionSettings | None = None
    """Takes a new commit only once other stacks have been in sync on it. Needs a git source."""
    watch: tuple[InputGlob, ...] = ()
    """Globs of further inputs, relative to the source's root, or to the stack's folder if they
    start with `./` or `../`. Placeholders are filled in."""
    workspace: Text = "default"
    """Terraform's workspace. Placeholders are filled in."""
    variables: dict[str, Any] = Field(default_factory=dict)
    """Values of input variables. They win over `var_files`. Placeholders are filled in."""
    secret_variables: dict[str, Secret] = Field(default_factory=dict)
    """Values of input variables that are never shown. They are parsed like `TF_VAR_` variables.
    One that is not declared gives a warning."""
    var_files: tuple[Text, ...] = ()
    """Variable files, relative to the stack's folder. Encrypted ones are read through `sops`.
    Placeholders are filled in."""
    backend_config: dict[str, TextOrSecret] = Field(default_factory=dict)
    """Completes the `backend` block. Placeholders are filled in."""
    env: dict[EnvironmentName, TextOrSecret] = Field(default_factory=dict)
    """Added to the environment of providers, provisioners and the policy's check. Placeholders
    are filled in."""
    preview_env: dict[EnvironmentName, TextOrSecret] = Field(default_factory=dict)
    """The environment of a pull request's preview. Placeholders are filled in."""
    providers: dict[str, Literal["builtin", "plugin"]] = Field(default_factory=dict)
    """Forces the built-in provider or the plugin, by the provider's type or address."""
    parallelism: Count | None = None
    """How many operations run at once. By default that is 10, and
    [up to 32](providers.md#parallelism) while the providers answer as quickly."""
    plan_timeout: PositiveDuration = _written("30m")
    """A plan that takes longer is ended, and the run fails."""
    provisioner_timeout: PositiveDuration = _written(duration_text(DEFAULT_PROVISIONER_TIME_LIMIT))
    """A provisioner that takes longer is ended, and fails."""
    operation_timeout: PositiveDuration = _written("6h")
    """An apply in which nothing starts, ends or prints for this long is ended, and fails."""
    destroy_provisioners: DestroyProvisioners = DestroyProvisioners.DEFAULT
    """With `always`, destroy-time provisioners also run for tainted objects and under
    `create_before_destroy`."""
    drift: DriftSettings = DriftSettings()
    """How often to check for changes made outside, and whether to undo them."""
    retry: RetrySettings = RetrySettings()
    """What follows a failed apply."""
    policy: PolicySettings = PolicySettings()
    """What may be applied without a person."""

    @property
    def longest_silence(self) -> float:
        """Unless `operation_timeout` is set, a provisioner gets all of its own time."""
        if "operation_timeout" in self.model_fields_set:
            return self.operation_timeout
        return max(self.operation_timeout, 2 * self.provisioner_timeout)

    @property
    def discovers(self) -> bool:
        return bool(self.discover or self.discover_var_files)

    @property
    def placeholders(self) -> list[str]:
        """Lists their names. The wildcards of `discover` are numbered before the others."""
        wildcards = sum(
            wildcard_count(glob or "") for glob in (self.discover, self.discover_var_files)
        )
        names = ["dir"] * self.discovers + ["file"] * bool(self.discover_var_files)
        return [*names, *map(str, range(1, wildcards + 1))]

    @field_validator("workspace")
    @classmethod
    def _workspace_name(cls, text: str) -> str:
        if not is_name(fill_all(text, "x")):
            raise ValueError(NAME_RULE)
        return text

    @model_validator(mode="after")
    def _named_for_its_kind(self) -> Self:
        if self.discover is not None and "path" in self.model_fields_set:
            raise ValueError("Give either path or discover.")
        if self.exclude and not self.discovers:
            raise ValueError("exclude can be used only with discover or discover_var_files.")
        if self.discovers and not placeholders_in(self.name):
            raise ValueError(f"The name needs a placeholder. {self._offered()}")
        if not is_name(fill_all(self.name, "x")):
            raise ValueError(NAME_RULE)
        return self

    @model_validator(mode="after")
    def _watch_inside_source(self) -> Self:
        for glob in (each for each in self.watch if each.startswith("..")):
            if posixpath.normpath(f"{self.discover or self.path}/{glob}").split("/")[0] == "..":
                raise ValueError(f"The glob {glob} in watch leads out of the source.")
        return self

    @model_validator(mode="after")
    def _known_placeholders(self) -> Self:
        """`variables` and `env` may hold any text, such as a regular expression with `{3}`."""
        texts = [self.name, self.workspace]
        if self.discovers:
            texts += [*self.depends_on, *self.var_files, *self.watch, *self.labels.values()]
            texts += self.after.stacks if self.after else ()
            texts += [value for value in self.backend_config.values() if isinstance(value, str)]
        if unknown := set().union(*map(placeholders_in, texts)).difference(self.placeholders):
            raise ValueError(f"There is no placeholder {{{min(unknown)}}}. {self._offered()}")
        return self

    @model_validator(mode="after")
    def _inside_its_source(self) -> Self:
        glob = posixpath.normpath(f"{self.discover or self.path}/{self.discover_var_files}")
        if glob.startswith("../") and "**" not in (self.discover or ""):
            raise ValueError("The glob in discover_var_files leads out of the source.")
        return self

    def _offered(self) -> str:
        if not self.discovers:
            return "Only an entry with discover or discover_var_files has placeholders."
        return f"This entry has {', '.join(f'{{{name}}}' for name in self.placeholders)}."


class TokenSettings(SettingsSection):
    """A named token for the API and the pages."""

    secret: Secret
    """The token itself, of 16 characters or more."""
    role: Role = Role.READ_ONLY
    """The token's role on all stacks, unless a grant names the token. An `operator` may also
    give commands."""
    email: Email = ""
    """The address of the person who holds it, by which approvals tell people apart."""


class NotificationSettings(SettingsSection):
    """A receiver of notifications."""

    url: Secret
    """The receiver's URL in Apprise's notation, such as `slack://...` or `jsons://host/path`."""
    events: tuple[Event, ...] = tuple(event for event in Event if event is not Event.APPLIED)
    """The events that it is notified of."""
    stacks: tuple[Text, ...] = ("*",)
    """Globs of the stacks that it is notified about."""
    labels: dict[Name, Text] = Field(default_factory=dict)
    """Of those stacks, only the ones that have all of these labels. A value may be a glob."""


class EventQueueSettings(SettingsSection):
    """An SQS queue of change events, such as those of CloudTrail."""

    url: str
    """The queue's URL, which also gives its region."""
    env: dict[EnvironmentName, TextOrSecret] = Field(default_factory=dict)
    """Variables that select the queue's AWS credentials, such as `AWS_PROFILE`. They are added
    to the daemon's environment."""

    @field_validator("url")
    @classmethod
    def _queue_url(cls, url: str) -> str:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.path.strip("/"):
            raise ValueError("It must have the form https://sqs.REGION.amazonaws.com/ACCOUNT/NAME.")
        return url


class HistorySettings(SettingsSection):
    """How long runs are kept. A stack's newest run always stays."""

    max_age: PositiveDuration = _written("90d")
    """Older runs are deleted."""
    max_runs: Count = 500
    """How many runs are kept for each stack."""


class Settings(SettingsSection):
    """The daemon's settings."""

    listen: str = "127.0.0.1:8640"
    """The address of the metrics, the API and the pages. `$RECONCILER_LISTEN` sets the default.
    A change needs a restart."""
    public_url: str = ""
    """Where people reach the pages, for links in notifications and commit statuses."""
    data_dir: LocalPath | None = None
    """Where states and the history are kept. By default it is `$RECONCILER_DATA_DIR`, or the
    user's state directory. A change needs a restart."""
    database: TextOrSecret | None = None
    """The PostgreSQL URL that replicas share. If it has a password, give it as a secret. A
    change needs a restart."""
    concurrency: Count = 8
    """How many stacks run at once, apart from runs that overrun their usual time. A change needs
    a restart."""
    workers: Count | None = None
    """How many processes run the stacks. By default there is one for each core, from 2 to 4. A
    change needs a restart."""
    drift: SharedDriftSettings = SharedDriftSettings()
    """The budget that the drift checks of all stacks share."""
    event_queues: dict[Name, EventQueueSettings] = Field(default_factory=dict)
    """Queues of change events, by name. An object that an event names is checked at once."""
    plugin_memory: Size | None = None
    """The memory budget of all provider plugins together. By default it is half of the
    container's limit, or else 1GB."""
    shutdown_grace: Duration = _written("60s")
    """How long running operations get to end after SIGTERM."""
    sources: dict[Name, SourceSettings]
    """The git repositories and directories, by name."""
    stacks: tuple[StackSettings, ...]
    """The stacks to keep in sync."""
    tokens: dict[Name, TokenSettings] = Field(default_factory=dict)
    """Tokens for the API and the pages, by the name that the history records. The data
    directory's `token` always works too."""
    sign_in: SignInSettings | None = None
    """Single sign-on by OpenID Connect."""
    grants: tuple[GrantSettings, ...] = ()
    """Who may see and operate which stacks. Whoever signs in has only what a grant gives."""
    author_aliases: dict[Text, Email] = Field(default_factory=dict)
    """Maps an e-mail address in commits to the one that its owner signs in with, for
    `not_author`."""
    notifications: dict[Name, NotificationSettings] = Field(default_factory=dict)
    """The receivers of notifications, by name."""
    history: HistorySettings = HistorySettings()
    """How long runs are kept."""

    @field_validator("listen")
    @classmethod
    def _address(cls, text: str) -> str:
        parse_listen(text)
        return text

    @field_validator("public_url")
    @classmethod
    def _web_address(cls, url: str) -> str:
        if url and not url.startswith(("http://", "https://")):
            raise ValueError("It must start with http:// or https://.")
        return url.rstrip("/")

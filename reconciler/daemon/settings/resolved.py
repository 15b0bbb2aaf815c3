"""The settings with their secrets read, as the types that the other packages take."""

from __future__ import annotations

import hashlib
import posixpath
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path, PurePosixPath

import msgspec
from msgspec import Struct

from reconciler.daemon.change_events.sqs import QueueSpec
from reconciler.daemon.data_directory import TOKEN_VARIABLE, DataDirectory
from reconciler.daemon.notifications.model import Forge, Receiver, Route
from reconciler.daemon.notifications.receivers import load_receiver
from reconciler.daemon.rights import OWNER, Caller, Operators
from reconciler.daemon.settings.document import Place, read_text
from reconciler.daemon.settings.environment import command_line_problems, shared_data_directory
from reconciler.daemon.settings.grants import ApprovalSettings
from reconciler.daemon.settings.loading import Placer, place_text
from reconciler.daemon.settings.model import (
    DestroyProvisioners,
    PolicySettings,
    RetrySettings,
    Settings,
    StackSettings,
    TaintedRetry,
)
from reconciler.daemon.settings.placeholders import fill, fill_nested, placeholders_in
from reconciler.daemon.settings.values import Secret, SettingsSection, as_name, as_name_part
from reconciler.daemon.workers.spec import StackSpec
from reconciler.engine.secrets import is_credential_name
from reconciler.language.diagnostics import Diagnostic, DiagnosticError
from reconciler.policy.model import ApprovalRule, CheckCommand, Policy, Rule
from reconciler.sources.base import DirectorySettings, GitSettings, Source, SourceError
from reconciler.sources.catalog import open_source
from reconciler.system.file_names import variable_file_stem
from reconciler.system.globs import captures

GIT_TOKEN_VARIABLE = "RECONCILER_GIT_TOKEN"
SHORTEST_TOKEN = 16
_PASSWORD_VARIABLE = "PGPASSWORD"


class ResolvedSource(Struct, frozen=True):
    settings: GitSettings | DirectorySettings
    poll: float


class StackDefinition(Struct, frozen=True):
    """One stack, listed or discovered."""

    entry: StackSettings
    spec: StackSpec
    digest: str
    """A digest of the settings that can change a plan. A new digest counts as a new revision."""
    is_whole_source: bool = False
    """It is its source's only stack, at the root, so a trailer need not name it."""
    depends_on: tuple[str, ...] = ()
    labels: dict[str, str] = {}
    after: tuple[str, ...] = ()
    preview_env: dict[str, str] = {}
    """These four are the entry's, with their placeholders filled in."""
    operators: frozenset[str] = frozenset()
    """The identities whose approvals count."""


class ResolvedSettings:
    """Each part reads its own secrets, so a command that needs one stack needs no others'."""

    def __init__(
        self,
        settings: Settings,
        data: DataDirectory,
        environment: Mapping[str, str],
        placer: Placer,
        declared_new: bool = False,
    ) -> None:
        self.settings = settings
        self.data = data
        self.is_replica = settings.database is not None
        self._environment = environment
        self._placer = placer
        self._declared_new = declared_new
        self._places = {secret: place for place, secret in _secrets_in(settings, ())}
        self._read: dict[Secret, str] = {}
        self._stacks: dict[tuple[int, str, str], StackDefinition] = {}
        self.secret_files = [secret.file for secret in self._places if secret.file]
        self.hidden = {secret.env for secret in self._places if secret.env}
        """The names in the daemon's environment that stacks do not inherit."""
        if self.is_replica:
            self.hidden.add(_PASSWORD_VARIABLE)

    def check(self) -> None:
        """Reads all that a daemon will need, so that nothing fails later."""
        problems: list[Diagnostic] = []
        for secret in self._places:
            try:
                self.reveal(secret)
            except DiagnosticError as problem:
                problems += problem.diagnostics
        if problems:
            raise DiagnosticError(*problems)
        _ = self.tokens, self.receivers, self.forges, self.database
        for name, source in self.settings.sources.items():
            if source.in_place and self.is_replica:
                why = "Replicas keep the state in the database, and each works on its own copy."
                raise self._invalid(("sources", name, "in_place"), why)
        self._check_environments()

    def _check_environments(self) -> None:
        data_directories: set[str] = set()
        for index, entry in enumerate(self.settings.stacks):
            environment = self._inherited[0] | self._revealed(entry.env)
            for why in command_line_problems(environment):
                raise self._invalid(("stacks", index), why)
            if shared := shared_data_directory(environment):
                if entry.discovers or shared in data_directories:
                    why = (
                        "TF_DATA_DIR would give several stacks one folder for their modules and "
                        "journals. Unset it, or name a folder inside each stack's own."
                    )
                    raise self._invalid(("stacks", index), why)
                data_directories.add(shared)

    def reveal(self, value: Secret | str | None) -> str:
        if not isinstance(value, Secret):
            return value or ""
        if value not in self._read:
            try:
                self._read[value] = _secret_text(value, self._environment)
            except ValueError as problem:
                raise self._invalid(self._places[value], problem) from None
        return self._read[value]

    def source(self, name: str) -> ResolvedSource:
        source = self.settings.sources[name]
        if source.git is None:
            assert source.directory is not None
            in_place = False if self.is_replica else source.in_place
            home = self.data.source_home(name)
            directory = DirectorySettings(
                path=source.directory, in_place=in_place, kept_in=home, settle=source.settle
            )
            return ResolvedSource(directory, source.poll)
        git = GitSettings(
            url=source.git,
            ref=source.ref,
            username=source.username,
            token=self.reveal(source.token),
            ssh_key=self.reveal(source.ssh_key) + "\n" if source.ssh_key else "",
            known_hosts=source.known_hosts,
            ca_file=source.ca_file,
            submodules=source.submodules,
            allowed_signers=source.allowed_signers,
            gpg_keys=source.gpg_keys,
            timeout=source.timeout,
        )
        return ResolvedSource(git, source.poll)

    def stack(self, entry: StackSettings, path: str, var_file: str = "") -> StackDefinition:
        """`entry` is one of the settings' own. Both paths start at the source's root."""
        if (key := (id(entry), path, var_file)) not in self._stacks:
            self._stacks[key] = self._define(entry, path, var_file)
        return self._stacks[key]

    def _define(self, entry: StackSettings, path: str, var_file: str) -> StackDefinition:
        values = _placeholder_values(entry, path, var_file)

        def filled(texts: Mapping[str, Secret | str]) -> dict[str, str]:
            return {
                key: fill(text, values) if isinstance(text, str) else self.reveal(text)
                for key, text in texts.items()
            }

        name = as_name(fill(entry.name, values))
        inherited, sops = self._inherited
        plain_env = filled({k: value for k, value in entry.env.items() if isinstance(value, str)})
        public_env = {k: value for k, value in plain_env.items() if not is_credential_name(k)}
        spec = StackSpec(
            name=name,
            path=path,
            home=self.data.stack_home(name),
            source_home=self.data.source_home(entry.source),
            cache_directory=self.data.cache,
            var_file=var_file,
            workspace=as_name(fill(entry.workspace, values)),
            environment=inherited | filled(entry.env) if entry.env else inherited,
            sops_environment=sops,
            variables=fill_nested(entry.variables, values),
            secret_variables=self._revealed(entry.secret_variables),
            var_files=_var_files(entry, path, var_file, values),
            backend_config=filled(entry.backend_config),
            secrets=tuple(self.reveal(secret) for _, secret in _secrets_in(entry, ())),
            provider_choices=dict(entry.providers),
            parallelism=entry.parallelism,
            provisioner_time_limit=entry.provisioner_timeout,
            always_run_destroy_provisioners=entry.destroy_provisioners
            is DestroyProvisioners.ALWAYS,
            policy=_policy(entry.policy, entry.retry, self.settings),
            watch=tuple(fill(glob, values) for glob in entry.watch),
            git=self._git_settings(entry.source),
            env_digest=_digest(public_env) if public_env else "",
            declared_new=self._declared_new,
        )
        inputs = (path, spec.workspace, spec.variables, spec.var_files, plain_env)
        is_whole_source = (
            path == "."
            and not entry.discovers
            and all(
                other is entry or other.source != entry.source for other in self.settings.stacks
            )
        )
        return StackDefinition(
            entry,
            spec,
            _digest(inputs),
            is_whole_source,
            _other_stacks(entry.depends_on, name, values),
            filled(entry.labels),
            _other_stacks(entry.after.stacks if entry.after else (), name, values),
            filled(entry.preview_env),
            self.operators.of(name),
        )

    @cached_property
    def operators(self) -> Operators:
        tokens = [Caller(name, token.role) for name, token in self.settings.tokens.items()]
        return Operators([OWNER, *tokens], self.settings.grants)

    def _git_settings(self, source: str) -> GitSettings | None:
        try:
            settings = self.source(source).settings
        except DiagnosticError:  # A command in the user's own checkout needs no secret of a source.
            return None
        return settings if isinstance(settings, GitSettings) else None

    def open(self, source: str, home: Path) -> Source:
        settings = self.source(source).settings
        try:
            return open_source(settings, home, self._environment)
        except SourceError as problem:
            why = ". ".join([problem.diagnostics[0].summary, problem.diagnostics[0].detail])
            raise self._invalid(("sources", source), why) from None

    @cached_property
    def database(self) -> dict[str, str]:
        """libpq's parameters, or none for a single daemon."""
        if (given := self.settings.database) is None:
            return {}
        from reconciler.state.backends.pg_sessions import parse_url

        try:
            parameters = parse_url(self.reveal(given).strip())
        except ValueError as problem:
            raise self._invalid(("database",), problem) from None
        if isinstance(given, str) and parameters.keys() & {"password", "sslpassword"}:
            why = (
                "A password cannot be written in the settings file. Use {file: PATH} or {env: "
                "NAME}."
            )
            raise self._invalid(("database",), why)
        password = self._environment.get(_PASSWORD_VARIABLE)
        return {"password": password, **parameters} if password else parameters

    @cached_property
    def event_queues(self) -> dict[str, QueueSpec]:
        return {
            name: QueueSpec(queue.url, self._inherited[0] | self._revealed(queue.env))
            for name, queue in self.settings.event_queues.items()
        }

    @cached_property
    def tokens(self) -> dict[str, Caller]:
        callers: dict[str, Caller] = {}
        for name, token in self.settings.tokens.items():
            text = self.reveal(token.secret)
            if len(text) < SHORTEST_TOKEN or text in callers:
                rule = (
                    f"Each token must be different, and have {SHORTEST_TOKEN} characters or more."
                )
                raise self._invalid(("tokens", name, "secret"), rule)
            callers[text] = Caller(name, token.role, token.email)
        return callers

    @cached_property
    def receivers(self) -> list[Route]:
        found = []
        for name, wanted in self.settings.notifications.items():
            url, events = self.reveal(wanted.url), frozenset(wanted.events)
            receiver = Receiver(name=name, url=url, events=events)
            try:
                load_receiver(receiver)
            except ValueError as problem:
                raise self._invalid(("notifications", name, "url"), problem) from None
            found.append(Route(receiver, wanted.stacks, wanted.labels))
        return found

    @cached_property
    def forges(self) -> dict[str, Forge]:
        found = {}
        for name, source in self.settings.sources.items():
            if (wanted := source.commit_status) and source.git:
                from reconciler.daemon.notifications.forges.catalog import forge_for

                token = self.reveal(wanted.app.private_key if wanted.app else wanted.token)
                app_id = wanted.app.id if wanted.app else ""
                try:
                    forge = forge_for(
                        wanted.forge, source.git, token, wanted.api_url, wanted.repository, app_id
                    )
                except ValueError as problem:
                    raise self._invalid(("sources", name, "commit_status"), problem) from None
                ca_file = str(source.ca_file or "")
                found[name] = msgspec.structs.replace(forge, ref=source.ref, ca_file=ca_file)
        return found

    @cached_property
    def webhook_secrets(self) -> dict[str, str]:
        sources = self.settings.sources.items()
        return self._revealed({n: s.webhook_secret for n, s in sources if s.webhook_secret})

    @property
    def worker_environment(self) -> dict[str, str]:
        return self._inherited[0]

    @cached_property
    def _inherited(self) -> tuple[dict[str, str], dict[str, str]]:
        """The daemon's environment for stacks, and the part of it that is for `sops` alone."""
        sops = {k: v for k, v in self._environment.items() if k.startswith("SOPS_")}
        hidden = {*self.hidden, *sops, TOKEN_VARIABLE, GIT_TOKEN_VARIABLE}
        return {k: v for k, v in self._environment.items() if k not in hidden}, sops

    def _revealed(self, values: Mapping[str, Secret | str]) -> dict[str, str]:
        return {name: self.reveal(value) for name, value in values.items()}

    def _invalid(self, place: Place, why: object) -> DiagnosticError:
        return DiagnosticError(
            self._placer(place, f"Invalid setting {place_text(place)}", str(why))
        )


def _digest(data: object) -> str:
    return hashlib.sha256(msgspec.json.encode(data, order="sorted")).hexdigest()[:16]


def _placeholder_values(entry: StackSettings, path: str, var_file: str) -> dict[str, str]:
    values = [PurePosixPath(path).name] * entry.discovers
    matched = captures(entry.discover or "", path) or ()
    if entry.discover_var_files:
        # The folder's own name is left out of the glob, since it may look like a wildcard.
        steps = entry.discover_var_files.split("/")
        base = posixpath.normpath(posixpath.join(path, *steps[: steps.count("..")]))
        inside = posixpath.relpath(f"/{var_file}", f"/{base}")
        matched += captures("/".join(steps[steps.count("..") :]), inside) or ()
        values.append(variable_file_stem(posixpath.basename(var_file)))
    return dict(zip(entry.placeholders, [*values, *matched], strict=False))


def _var_files(
    entry: StackSettings, path: str, var_file: str, values: Mapping[str, str]
) -> tuple[str, ...]:
    """The discovered file comes last, and so wins, unless `var_files` gives it another place."""
    listed = tuple(fill(name, values) for name in entry.var_files)
    own = var_file and posixpath.relpath(f"/{var_file}", f"/{path}")
    return (*listed, own) if own and own not in map(posixpath.normpath, listed) else listed


def _other_stacks(names: tuple[str, ...], name: str, values: Mapping[str, str]) -> tuple[str, ...]:
    """`{1}-network` is filled in for the network's own stack too, which is then left out."""
    parts = {key: as_name_part(value) for key, value in values.items()}
    filled = [(fill(wanted, parts), placeholders_in(wanted)) for wanted in names]
    return tuple(wanted for wanted, was_filled in filled if wanted != name or not was_filled)


def _secret_text(secret: Secret, environment: Mapping[str, str]) -> str:
    where: Path | str = secret.file or f"The environment variable {secret.env}"
    text = read_text(secret.file) if secret.file else environment.get(secret.env or "", "")
    if not (text := text.replace("\r\n", "\n").rstrip("\n")):
        raise ValueError(f"{where} is empty or not set.")
    return text


def _secrets_in(value: object, place: tuple[str | int, ...]) -> Iterator[tuple[Place, Secret]]:
    if isinstance(value, Secret):
        yield place, value
    elif isinstance(value, SettingsSection | dict):
        for name, item in dict(value).items():
            yield from _secrets_in(item, (*place, name))
    elif isinstance(value, tuple):
        for index, item in enumerate(value):
            yield from _secrets_in(item, (*place, index))


def _policy(policy: PolicySettings, retry: RetrySettings, settings: Settings) -> Policy:
    check = policy.check
    return Policy(
        mode=policy.mode,
        max_destroy=policy.max_destroy,
        replace_tainted=retry.tainted is TaintedRetry.REPLACE,
        rules=tuple(Rule(**dict(rule)) for rule in policy.rules),
        windows=tuple(window.window() for window in policy.windows),
        check=CheckCommand(**dict(check)) if check else None,
        approvals=_approval_rule(policy.approvals, settings) if policy.approvals else None,
    )


def _approval_rule(approvals: ApprovalSettings, settings: Settings) -> ApprovalRule:
    named = [who for grant in settings.grants for who in grant.who]
    users = [who.removeprefix("user:") for who in named if who.startswith("user:") and "@" in who]
    return ApprovalRule(
        count=approvals.count,
        not_author=approvals.not_author,
        expires_after=approvals.expires_after or 0.0,
        aliases=settings.author_aliases,
        addresses=frozenset([*users, *(t.email for t in settings.tokens.values() if t.email)]),
        people_sign_in=settings.sign_in is not None,
    )

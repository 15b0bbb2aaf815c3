"""The built-in AWS provider of one stack, which stays configured from run to run."""

from __future__ import annotations

import re
from collections.abc import Mapping
from threading import Lock
from typing import ClassVar

from msgspec import Struct

from reconciler.configuration.model import Configuration
from reconciler.language.addresses import ProviderAddress
from reconciler.language.diagnostics import Diagnostic, DiagnosticError
from reconciler.language.values import Object, identical
from reconciler.providers.aws import coverage
from reconciler.providers.aws.cache import AwsCache
from reconciler.providers.aws.catalog import SCHEMA
from reconciler.providers.aws.notes import Notes
from reconciler.providers.aws.provider import AwsProvider
from reconciler.providers.base import Provider, ProviderSchema
from reconciler.providers.builtin.catalog import Builtin
from reconciler.providers.named_files import FileStamps, stamp_named_files
from reconciler.providers.request import ProviderRequest
from reconciler.providers.traffic import Traffic
from reconciler.providers.usage import ProviderUsage
from reconciler.system.private_files import AWS_STOPS_FOLDER

_ADDRESS = ProviderAddress.implied("aws")
_STEP = re.compile(r'(?:\.|\["|, *")(\w+)')
"""Matches an attribute's name after a dot, in brackets, or as the key of a `lookup`."""


class _ConfiguredProvider(Struct, eq=False):
    config: Object
    environment: Mapping[str, str]
    files: FileStamps
    provider: AwsProvider
    used: bool = True


class Aws(Builtin):
    prefers_plugin = True
    plugin_variables: ClassVar = {"TF_AWS_TAG_POLICY_COMPLIANCE": "disabled"}

    def __init__(self, request: ProviderRequest) -> None:
        super().__init__(request)
        self._cache = AwsCache()
        self._creations = Notes(request.private_directory / "aws-creations")
        self._stops = Notes(
            request.private_directory / AWS_STOPS_FOLDER, lambda: self.request.replicate()
        )
        self._unconfigured = AwsProvider(None, self._creations, self._stops)
        self._warm: list[_ConfiguredProvider] = []
        self._analysed: Configuration | None = None
        self._outdated: list[Diagnostic] = []
        self._lock = Lock()

    @classmethod
    def unsupported_reason(cls, usage: ProviderUsage) -> str:
        return coverage.unsupported_reason(usage)

    @property
    def schema(self) -> ProviderSchema:
        # Checked only now, since a lock file may pin a release in which these forms were right.
        if self._analysed is not self.request.configuration:
            self._analyse(self.request.configuration)
        if self._outdated:
            raise DiagnosticError(*self._outdated)
        return SCHEMA

    def unconfigured(self) -> Provider:
        return self._unconfigured

    def configured(self, config: Object) -> Provider:
        from reconciler.providers.aws.configuring import connect

        environment, directory = dict(self.request.environment), self.request.directory
        files = stamp_named_files(_ADDRESS.type, config, environment, directory)
        with self._lock:
            for warm in self._warm:
                unchanged = (warm.environment, warm.files) == (environment, files)
                if unchanged and identical(warm.config, config):
                    warm.used = True
                    return warm.provider
        cloud = connect(config, environment, directory, self._cache)
        provider = AwsProvider(cloud, self._creations, self._stops)
        warm = _ConfiguredProvider(config, environment, files, provider)
        with self._lock:
            self._warm.append(warm)
        return warm.provider

    def traffic(self) -> Traffic:
        return Traffic(len(self._cache.calls), self._cache.throttled)

    def expire(self) -> None:
        with self._lock:
            self._warm = []

    def stop(self) -> None:
        self._cache.pacer.interrupted.set()

    def release(self) -> None:
        with self._lock:
            kept = [warm for warm in self._warm if warm.used] or self._warm
            self._warm = [warm for warm in kept if not warm.provider.cloud.connection.stale]
            for warm in self._warm:
                warm.used = False
        self._creations.end_run()
        self._stops.end_run()
        self._cache.end_run()

    def _analyse(self, configuration: Configuration) -> None:
        modules = dict.fromkeys(tree.module for tree in configuration.root.walk())
        self._outdated = [
            problem
            for module in modules
            for resource in module.resources.values()
            if module.provider_address(resource.provider.name) == _ADDRESS
            for problem in coverage.outdated(resource)
        ]
        # An object can travel through locals and modules, so any mention of a name counts.
        texts = [file.text for module in modules for file in module.files]
        self._cache.mentioned = frozenset(name for text in texts for name in _STEP.findall(text))
        self._analysed = configuration

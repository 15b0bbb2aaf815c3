"""AWS clients that follow a stack's environment, where botocore would follow the process's.

Two stacks in one process may have different accounts, so each part of botocore that reads
variables is built here with the stack's. Importing this module imports botocore.
"""

from __future__ import annotations

import os
import subprocess
from collections.abc import Mapping
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import botocore.session
from botocore import configprovider, credentials
from botocore.config import Config
from botocore.utils import InstanceMetadataFetcher

from reconciler.configuration.urls import proxy_for

_WEB_IDENTITY = ("web_identity_token_file", "role_arn", "role_session_name")


class AwsSession:
    """Raises what botocore raises: BotoCoreError, ClientError, and ValueError for an endpoint."""

    def __init__(self, environment: Mapping[str, str], region: str = "") -> None:
        self._environment = environment
        self._session = session = botocore.session.Session()
        chains = configprovider.ConfigChainFactory(session, environment)
        store = session.get_component("config_store")
        for name, (setting, variables, default, convert) in session.SESSION_VARIABLES.items():
            if isinstance(default, str) and default.startswith("~/"):
                default = os.path.join(environment.get("HOME", os.devnull), default[2:])
            chain = chains.create_config_chain(name, variables, setting, default, convert)
            store.set_config_provider(name, chain)
        self.region: str = (
            region or environment.get("AWS_REGION") or session.get_config_variable("region") or ""
        )
        session.lazy_register_component("credential_provider", self._credential_chain)

    def use_keys(self, access_key: str, secret_key: str, token: str = "") -> None:
        self._session.set_credentials(access_key, secret_key, token or None)

    def client(self, service: str, endpoint: str = "", region: str = "", **config: Any) -> Any:
        """`config` is for botocore's Config."""
        return self._create(service, endpoint, region or self.region, Config(**config), {})

    def _create(
        self, service: str, endpoint: str, region: str, config: Any, keys: Mapping[str, str]
    ) -> Any:
        configured = configprovider.ConfiguredEndpointProvider(
            self._session.full_config, self._session.get_scoped_config(), service, self._environment
        )
        endpoint = endpoint or configured.provide()
        url = urlsplit(endpoint or f"https://{service}.{region}.amazonaws.com")
        proxy = proxy_for(url.scheme, url.netloc, self._environment)
        proxies = {url.scheme: proxy} if proxy else {}
        return self._session.create_client(
            service,
            region_name=region or None,
            endpoint_url=endpoint,
            config=Config(ignore_configured_endpoint_urls=True, proxies=proxies).merge(config),
            **keys,
        )

    def _credential_chain(self) -> Any:
        """The SDKs' usual order: variables, a profile, a container's role, an instance's role."""
        session, environment = self._session, self._environment
        profile = session.get_config_variable("profile") or "default"
        variables = credentials.EnvProvider(environment)
        machine = [
            credentials.ContainerProvider(environment),
            credentials.InstanceMetadataProvider(InstanceMetadataFetcher(env=environment)),
        ]
        profiles = _Profiles(session, environment)
        token = {name: environment.get(f"AWS_{name.upper()}") for name in _WEB_IDENTITY}
        web_identity = credentials.AssumeRoleWithWebIdentityProvider(
            lambda: {"profiles": {profile: token}}, self._sts, profile, disable_env_vars=True
        )
        role = credentials.AssumeRoleProvider(
            load_config=lambda: session.full_config,
            client_creator=self._sts,
            cache={},
            profile_name=profile,
            credential_sourcer=credentials.CanonicalNameCredentialSourcer([variables, *machine]),
            profile_provider_builder=profiles,
        )
        in_files = profiles.providers(profile, disable_env_vars=True)
        return credentials.CredentialResolver([variables, role, web_identity, *in_files, *machine])

    def _sts(self, service: str, config: Any = None, **keys: str) -> Any:
        return self._create(service, "", self.region, config or Config(), keys)


class _Profiles(credentials.ProfileProviderBuilder):  # type: ignore[misc]
    """Runs a profile's `credential_process` in the stack's environment."""

    def __init__(self, session: Any, environment: Mapping[str, str]) -> None:
        super().__init__(session, cache={})
        self._popen = partial(subprocess.Popen, env=environment)

    def _create_process_provider(self, profile_name: str) -> Any:
        return credentials.ProcessProvider(
            profile_name, lambda: self._session.full_config, self._popen
        )

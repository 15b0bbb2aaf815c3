"""Google Cloud credentials, found in one stack's settings and environment.

`google.auth.default` reads the process's environment and probes for a metadata server, so its
search is rebuilt here. The metadata server is asked only if the stack sets GCE_METADATA_HOST.

This module needs the extra `gcs`, and is slow to import. Import it where it is used.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from google.auth import aws, external_account_authorized_user, identity_pool
from google.auth import impersonated_credentials as impersonated
from google.auth.credentials import DEFAULT_UNIVERSE_DOMAIN, Credentials
from google.auth.exceptions import GoogleAuthError
from google.auth.transport.requests import Request
from google.oauth2 import credentials as user
from google.oauth2 import service_account
from msgspec import Struct, json

from reconciler.system.files import resolve_path
from reconciler.system.http_calls import HttpCaller
from reconciler.system.sdk_session import sdk_session

GOOGLE_ERRORS = (GoogleAuthError, OSError, ValueError)
"""What finding credentials or getting a token may raise."""
_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]


class GoogleAuth(Struct, kw_only=True):
    """The arguments of a block that say who we are. The caller applies their variables."""

    access_token: str = ""
    credentials: str = ""
    """The JSON of a credentials file, or its path."""
    impersonate_service_account: str = ""
    impersonate_service_account_delegates: tuple[str, ...] = ()
    universe_domain: str = DEFAULT_UNIVERSE_DOMAIN


class GoogleLogin:
    """Nothing is read or reached until `headers` is called."""

    def __init__(
        self, auth: GoogleAuth, environment: Mapping[str, str], directory: Path, caller: HttpCaller
    ) -> None:
        self._auth, self._environment, self._directory = auth, environment, directory
        self._timeout, self._request = caller.timeout, Request(sdk_session(caller))
        self._credentials: Any = None

    def headers(self) -> dict[str, str]:
        """The headers that authorize a request. Raises any of `GOOGLE_ERRORS`."""
        if self._credentials is None:
            self._credentials = self._impersonating(self._find())
        if not self._credentials.valid:
            try:
                self._credentials.refresh(self._request)
            except GoogleAuthError as failure:
                raise ValueError(f"Google gave no token: {failure.args[0]}") from None
        headers: dict[str, str] = {}
        self._credentials.apply(headers)
        return headers

    def _impersonating(self, source: Any) -> Any:
        account = self._auth.impersonate_service_account
        if not account:
            return source
        delegates = [
            name if "/" in name else f"projects/-/serviceAccounts/{name}"
            for name in self._auth.impersonate_service_account_delegates
        ]
        return impersonated.Credentials(source, account, _SCOPES, delegates or None)

    def _find(self) -> Any:
        auth, variable = self._auth, self._environment.get
        if auth.access_token:
            return user.Credentials(auth.access_token.strip(), universe_domain=auth.universe_domain)
        if auth.credentials:
            return self._load(
                read_path_or_text(auth.credentials, self._directory, self._environment)
            )
        if named := variable("GOOGLE_APPLICATION_CREDENTIALS"):
            return self._load(_read(self._path(named)))
        gcloud = self._path(variable("CLOUDSDK_CONFIG") or "~/.config/gcloud")
        if (usual := gcloud / "application_default_credentials.json").is_file():
            return self._load(_read(usual))
        if host := variable("GCE_METADATA_HOST"):
            return _MetadataCredentials(host, self._timeout, auth.universe_domain)
        raise ValueError(
            'There are no Google credentials. Set "credentials" or GOOGLE_APPLICATION_CREDENTIALS, '
            "or run `gcloud auth application-default login`. For GKE's workload identity or a "
            "machine's service account, set GCE_METADATA_HOST=metadata.google.internal"
        )

    def _path(self, name: str) -> Path:
        return resolve_path(name, self._directory, self._environment)

    def _load(self, text: str) -> Any:
        try:
            info = json.decode(text, type=dict)
        except ValueError:
            raise ValueError("The Google credentials are neither JSON nor a file of JSON") from None
        try:
            return self._of_type(info)
        except (KeyError, TypeError, AttributeError):
            raise ValueError("The Google credentials lack a field that their type needs") from None

    def _of_type(self, info: dict[str, Any]) -> Any:
        match info.get("type"):
            case "service_account":
                return service_account.Credentials.from_service_account_info(info, scopes=_SCOPES)
            case "authorized_user":
                return user.Credentials.from_authorized_user_info(info)
            case "external_account":
                return self._federated(info)
            case "external_account_authorized_user":
                return external_account_authorized_user.Credentials.from_info(info)
            case "impersonated_service_account":
                return impersonated.Credentials.from_impersonated_service_account_info(
                    info, _SCOPES
                )
        raise ValueError(f'Google credentials of the type "{info.get("type")}" are not supported')

    def _federated(self, info: dict[str, Any]) -> Any:
        source = dict(info["credential_source"])
        for kind in ("executable", "certificate"):
            if kind in source:
                raise ValueError(f'The credential source "{kind}" is not supported')
        if "environment_id" in source:
            return aws.Credentials.from_info(
                info | {"credential_source": None},
                aws_security_credentials_supplier=_AwsKeys(self._environment, self._directory),
                scopes=_SCOPES,
            )
        if "file" in source:
            source["file"] = str(self._path(source["file"]))
        info = info | {"credential_source": source}
        return identity_pool.Credentials.from_info(info, scopes=_SCOPES)


class _MetadataToken(Struct):
    access_token: str
    expires_in: float


class _MetadataCredentials(Credentials):  # type: ignore[misc]
    """The library's own take the server's address from the process's environment."""

    def __init__(self, host: str, timeout: float, universe_domain: str) -> None:
        super().__init__()
        self._host, self._timeout, self._universe_domain = host, timeout, universe_domain

    def refresh(self, request: Any) -> None:
        url = f"http://{self._host}/computeMetadata/v1/instance/service-accounts/default/token"
        # No proxy can reach a metadata server.
        with closing(HttpCaller({}, self._timeout)) as caller:
            answer = caller.call("GET", url, {"Metadata-Flavor": "Google"})
        if not answer.is_success:
            raise ValueError(f"The metadata server {self._host} answered {answer.status_code}")
        found = json.decode(answer.content, type=_MetadataToken)
        self.token = found.access_token
        self.expiry = datetime.now(UTC).replace(tzinfo=None) + timedelta(seconds=found.expires_in)


class _AwsKeys(aws.AwsSecurityCredentialsSupplier):  # type: ignore[misc]
    """The stack's AWS identity, which Google exchanges for a token."""

    def __init__(self, environment: Mapping[str, str], directory: Path) -> None:
        from reconciler.system.aws import AwsSession

        self._session = AwsSession(environment, directory)

    def get_aws_security_credentials(self, context: Any, request: Any) -> Any:
        from reconciler.system.aws import AWS_ERRORS

        try:
            keys = self._session.get_credentials().get_frozen_credentials()
        except AWS_ERRORS as cause:
            raise ValueError(f"The Google credentials need AWS credentials: {cause}") from None
        return aws.AwsSecurityCredentials(keys.access_key, keys.secret_key, keys.token)

    def get_aws_region(self, context: Any, request: Any) -> str:
        if not self._session.region:
            raise ValueError("The Google credentials come from AWS, and need AWS_REGION")
        return self._session.region


def read_path_or_text(given: str, directory: Path, environment: Mapping[str, str]) -> str:
    """Terraform takes a secret or the path of its file in one argument. No error quotes it."""
    try:
        return resolve_path(given, directory, environment).read_text()
    except (OSError, ValueError):
        return given


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError as cause:
        # People put the JSON itself into the variable that should name its file.
        raise ValueError(f"Cannot read the file of Google credentials: {cause.strerror}") from None

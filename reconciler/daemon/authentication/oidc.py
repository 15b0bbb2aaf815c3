"""The client of an OpenID Connect provider: the authorization code flow with PKCE.

Authlib builds the requests and validates the ID token's claims, and joserfc checks its signature.
The requests go through our own HTTP client, for its proxies and certificate authorities. The
provider is first called when someone signs in, so the daemon starts while it is down. Its keys are
fetched for each sign-in, so a new key works at once and a withdrawn one never does.

This module is slow to import. Import it where it is used.
"""

from __future__ import annotations

import re
import time
from collections.abc import Mapping
from typing import Any, TypeVar

import httpx
import msgspec
from authlib.oauth2 import ClientAuth
from authlib.oauth2.rfc6749.parameters import prepare_grant_uri, prepare_token_request
from authlib.oauth2.rfc7636 import create_s256_code_challenge
from authlib.oidc.core import CodeIDToken
from joserfc import jwt
from joserfc.errors import JoseError
from joserfc.jwk import KeySet
from joserfc.jws import JWSRegistry
from msgspec import Struct

from reconciler.daemon.credentials import (
    VIA_SESSION,
    PendingSignIn,
    ProviderError,
    SignInError,
)
from reconciler.daemon.rights import Caller
from reconciler.daemon.settings.sign_in import SignInSettings, is_secure_url
from reconciler.system.http import TlsOptions, open_client

_TIMEOUT_SECONDS = 10.0
_DISCOVERY_SECONDS = 300.0
_CLOCK_SKEW_SECONDS = 60
_ALGORITHMS = [
    *(f"{kind}{bits}" for kind in ("RS", "PS", "ES") for bits in (256, 384, 512)),
    "EdDSA",
    "Ed25519",
]
"""Only those with a public key."""
_EMAIL = re.compile(r"[!-9;-~]+@[\w.-]+", re.ASCII)
"""Outside ASCII, two addresses can have one lower case. A colon is kept for `oidc:SUBJECT`."""
_Answer = TypeVar("_Answer")


class _Discovery(Struct, frozen=True):
    issuer: str
    authorization_endpoint: str
    token_endpoint: str
    jwks_uri: str
    userinfo_endpoint: str | None = None
    scopes_supported: list[str] | None = None
    token_endpoint_auth_methods_supported: list[str] | None = None


class _Tokens(Struct, frozen=True):
    id_token: str
    access_token: str


class _Refusal(Struct, frozen=True):
    error: str
    error_description: str = ""


class OidcClient:
    def __init__(
        self, settings: SignInSettings, client_secret: str, environment: Mapping[str, str]
    ) -> None:
        self._settings, self._secret, self._environment = settings, client_secret, environment
        self._discovered: tuple[float, _Discovery] | None = None

    def authorization_url(self, pending: PendingSignIn) -> str:
        with self._open() as http:
            provider = self._discover(http)
        offered = ["groups"] if "groups" in (provider.scopes_supported or ()) else []
        scopes = self._settings.scopes or ["email", "profile", *offered]
        return prepare_grant_uri(
            provider.authorization_endpoint,
            self._settings.client_id,
            "code",
            redirect_uri=pending.redirect_uri,
            scope=list(dict.fromkeys(["openid", *scopes])),
            state=pending.state,
            nonce=pending.nonce,
            code_challenge=create_s256_code_challenge(pending.code_verifier),
            code_challenge_method="S256",
        )

    def identify(self, pending: PendingSignIn, code: str) -> Caller:
        """Redeems the code that the browser has brought back. Raises SignInError."""
        with self._open() as http:
            provider = self._discover(http)
            tokens = self._redeem(http, provider, pending, code)
            claims = self._validated(http, provider, tokens, pending.nonce)
            email, groups = _verified_email(claims), _groups(claims, self._settings.groups_claim)
            if provider.userinfo_endpoint and (not email or groups is None):
                bearer = {"Authorization": f"Bearer {tokens.access_token}"}
                more = _call(http, provider.userinfo_endpoint, dict[str, Any], bearer)
                if more.get("sub") != claims["sub"]:
                    raise ProviderError("The provider's user info is about someone else.")
                email = email or _verified_email(more)
                groups = _groups(more, self._settings.groups_claim) if groups is None else groups
        return Caller(
            name=email or f"oidc:{claims['sub']}",
            email=email,
            groups=groups or (),
            subject=self._settings.subject_prefix + claims["sub"],
            via=VIA_SESSION,
        )

    def _open(self) -> httpx.Client:
        tls = TlsOptions(extra_authorities_file=str(self._settings.ca_file or ""))
        return open_client(self._environment, _TIMEOUT_SECONDS, tls)

    def _discover(self, http: httpx.Client) -> _Discovery:
        if self._discovered and time.monotonic() - self._discovered[0] < _DISCOVERY_SECONDS:
            return self._discovered[1]
        issuer = self._settings.issuer
        found = _call(http, f"{issuer}/.well-known/openid-configuration", _Discovery)
        if found.issuer.rstrip("/") != issuer:
            raise ProviderError(
                f"The provider calls itself {found.issuer}, but sign_in.issuer is {issuer}."
            )
        for url in (
            found.authorization_endpoint,
            found.token_endpoint,
            found.jwks_uri,
            found.userinfo_endpoint,
        ):
            if url is not None and not is_secure_url(url):
                raise ProviderError(f"The provider names the endpoint {url}, which is not https.")
        self._discovered = time.monotonic(), found
        return found

    def _redeem(
        self, http: httpx.Client, provider: _Discovery, pending: PendingSignIn, code: str
    ) -> _Tokens:
        methods = provider.token_endpoint_auth_methods_supported or ["client_secret_basic"]
        method = "client_secret_basic" if "client_secret_basic" in methods else "client_secret_post"
        client = ClientAuth(
            self._settings.client_id, self._secret, method if self._secret else "none"
        )
        form = prepare_token_request(
            "authorization_code",
            redirect_uri=pending.redirect_uri,
            code=code,
            code_verifier=pending.code_verifier,
        )
        content_type = {"Content-Type": "application/x-www-form-urlencoded"}
        url, headers, body = client.prepare("POST", provider.token_endpoint, content_type, form)
        return _call(http, url, _Tokens, headers, body)

    def _validated(
        self, http: httpx.Client, provider: _Discovery, tokens: _Tokens, nonce: str
    ) -> dict[str, Any]:
        keys: Any = _call(http, provider.jwks_uri, dict[str, Any])
        client_id = self._settings.client_id
        try:
            registry = JWSRegistry(algorithms=_ALGORITHMS, strict_check_header=False)
            token = jwt.decode(tokens.id_token, KeySet.import_key_set(keys), registry=registry)
            claims = CodeIDToken(
                token.claims,
                token.header,
                {"iss": {"value": provider.issuer}, "aud": {"value": client_id}},
                {"nonce": nonce, "client_id": client_id, "access_token": tokens.access_token},
            )
            claims.validate(leeway=_CLOCK_SKEW_SECONDS)
        except (JoseError, KeyError, TypeError, ValueError) as problem:
            raise SignInError(f"The provider's ID token is not valid: {problem}.") from None
        if not (isinstance(subject := claims["sub"], str) and subject and subject.isprintable()):
            raise SignInError("The provider's ID token has no subject.")
        return claims


def _call(
    http: httpx.Client,
    url: str,
    kind: type[_Answer],
    headers: Mapping[str, str] | None = None,
    form: str | None = None,
) -> _Answer:
    """Posts the form if there is one. A redirect is not followed, as it would carry secrets."""
    headers = {"Accept": "application/json", **(headers or {})}
    try:
        response = http.request("POST" if form else "GET", url, headers=headers, content=form)
    except (httpx.LocalProtocolError, UnicodeError):  # Their text quotes the header.
        raise ProviderError("The provider's access token cannot be sent in a header.") from None
    except (httpx.HTTPError, httpx.InvalidURL) as problem:
        why = str(problem).rstrip(".") or type(problem).__name__
        raise ProviderError(f"Cannot reach the identity provider at {url}: {why}.") from None
    try:
        if response.is_success:
            return msgspec.json.decode(response.content, type=kind)
        refusal = msgspec.json.decode(response.content, type=_Refusal)
    except ValueError as problem:
        why = str(problem) if response.is_success else f"Its status was {response.status_code}"
        raise ProviderError(f"Cannot use the answer of {url}. {why}.") from None
    raise SignInError(f"The provider refused: {refusal.error}. {refusal.error_description}".strip())


def _verified_email(claims: Mapping[str, Any]) -> str:
    email = claims.get("email")
    # Amazon Cognito's user info has the flag as a string.
    is_verified = claims.get("email_verified") in (True, "true")
    return (
        email.lower() if is_verified and isinstance(email, str) and _EMAIL.fullmatch(email) else ""
    )


def _groups(claims: Mapping[str, Any], claim: str) -> tuple[str, ...] | None:
    """Returns None if the claim is missing. A claim's name may be a URL, with dots of its own."""
    found: Any = claims
    for key in [claim] if claim in claims else claim.split("."):
        found = found.get(key) if isinstance(found, Mapping) else None
    if found is None:
        return None
    groups = [found] if isinstance(found, str) else found
    if not (isinstance(groups, list) and all(isinstance(group, str) for group in groups)):
        raise ProviderError(f'The claim "{claim}" is not a list of names. Check groups_claim.')
    return tuple(groups)

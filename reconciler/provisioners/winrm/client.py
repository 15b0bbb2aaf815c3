"""Sets up pywinrm from the connection alone, and translates its errors.

Left to itself it takes proxies, trust and `.netrc` from the process's environment, so it is handed
a finished HTTP session.
"""

from __future__ import annotations

import ssl
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from tempfile import NamedTemporaryFile

import requests
from requests_ntlm import HttpNtlmAuth
from urllib3.exceptions import InsecureRequestWarning
from winrm.exceptions import (
    InvalidCredentialsError,
    WinRMOperationTimeoutError,
    WinRMTransportError,
    WSManFaultError,
)
from winrm.protocol import Protocol

from reconciler.language.diagnostics import error
from reconciler.provisioners.connection import Connection
from reconciler.provisioners.transport import TransportError, reason_of


class NoOutputError(TransportError):
    """The command wrote no output before the operation timed out."""


def check(connection: Connection) -> None:
    if not connection.target.password:
        raise error("Invalid connection", "A WinRM connection needs a password.")
    if connection.cacert:
        try:
            ssl.create_default_context(cadata=_pem(connection.cacert))
        except (ssl.SSLError, ValueError):
            detail = "The cacert must be the text of a PEM certificate, as file(...) gives it."
            raise error("Invalid connection", detail, path=("cacert",)) from None


def make_client(
    connection: Connection, environment: Mapping[str, str], stack: ExitStack
) -> Protocol:
    """Creates a client without sending anything, and adds what has to be closed to `stack`."""
    target = connection.target
    http = stack.enter_context(requests.Session())
    http.trust_env = False
    http.max_redirects = 0
    if connection.use_ntlm:
        http.auth = HttpNtlmAuth(target.user, target.password)
    else:
        http.auth = (target.user.encode(), target.password.encode())  # type: ignore[assignment]
    if connection.insecure:
        http.verify = False
        warnings.filterwarnings("ignore", category=InsecureRequestWarning)
    elif connection.cacert:
        authority = stack.enter_context(NamedTemporaryFile("w", suffix=".pem"))  # noqa: SIM115
        authority.write(_pem(connection.cacert))
        authority.flush()
        http.verify = authority.name
    else:
        system = ssl.get_default_verify_paths().cafile
        http.verify = environment.get("SSL_CERT_FILE") or system or True
    url = f"{'https' if connection.https else 'http'}://{target.address}/wsman"
    client = Protocol(url, "ntlm" if connection.use_ntlm else "basic", target.user, target.password)
    http.headers.update(client.transport.default_headers)
    client.transport.session = http
    return client


def _pem(text: str) -> str:
    return "".join(
        f"{line.strip()}\n" for line in text.encode("ascii", "ignore").decode().splitlines()
    )


@contextmanager
def winrm_errors() -> Iterator[None]:
    """Translates any exception, since pywinrm may raise any. Wrap only pywinrm's calls in it."""
    try:
        yield
    except InvalidCredentialsError:
        raise TransportError(
            "the user or password was refused (or use_ntlm is wrong for this host)"
        ) from None
    except WinRMOperationTimeoutError:
        raise NoOutputError("the host did not finish the request in time") from None
    except WSManFaultError as fault:
        raise TransportError(fault.reason.strip().rstrip(".")) from None
    except WinRMTransportError as fault:
        raise TransportError(f"the host answered with HTTP status {fault.code}") from None
    except OSError as fault:
        raise TransportError(reason_of(fault)) from None
    except Exception as fault:
        raise TransportError(f"the answer was not valid WinRM ({type(fault).__name__})") from None

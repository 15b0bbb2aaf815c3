"""Which algorithms are offered to a server, and what to say if it accepts none of them."""

from __future__ import annotations

from typing import Any, ClassVar

import paramiko
from paramiko.kex_curve25519 import KexCurve25519
from paramiko.ssh_exception import IncompatiblePeer

_FAST_CIPHERS = ("aes128-gcm@openssh.com", "aes256-gcm@openssh.com")
"""These ciphers need one pass over the data, where the others need a second for the MAC."""
_CURVE25519 = "curve25519-sha256"
"""The standard name (RFC 8731) of a key exchange that paramiko knows only by its older one."""
_Base: Any = paramiko.Transport


class Client(paramiko.Transport):
    preferred_keys: tuple[str, ...] = ()
    """This replaces paramiko's read-only property, so that certificates can come first."""
    _kex_info: ClassVar = {**_Base._kex_info, _CURVE25519: KexCurve25519}

    def __init__(self, stream: Any, host_key_algorithms: tuple[str, ...]) -> None:
        super().__init__(stream)
        self.preferred_keys = host_key_algorithms
        options = self.get_security_options()
        options.ciphers = sorted(options.ciphers, key=lambda name: name not in _FAST_CIPHERS)
        exchanges = [name for name in options.kex if name != _CURVE25519]
        exchanges.insert(exchanges.index(f"{_CURVE25519}@libssh.org"), _CURVE25519)
        options.kex = exchanges

    def _parse_kex_init(self, message: paramiko.Message) -> None:
        offer = _Base._really_parse_kex_init(self, paramiko.Message(message.asbytes()))
        if reason := self._mismatch(offer):
            raise IncompatiblePeer(reason)
        _Base._parse_kex_init(self, message)

    def _mismatch(self, offer: dict[str, list[str]]) -> str:
        options = self.get_security_options()
        for what, setting, key, ours, advice in (
            ("key exchange", "KexAlgorithms", "kex_algo_list", options.kex, _CURVE25519),
            (
                "host key",
                "HostKeyAlgorithms",
                "server_key_algo_list",
                self.preferred_keys,
                "ssh-ed25519",
            ),
            ("cipher", "Ciphers", "client_encrypt_algo_list", options.ciphers, _FAST_CIPHERS[1]),
            (
                "MAC",
                "MACs",
                "client_mac_algo_list",
                options.digests,
                "hmac-sha2-256-etm@openssh.com",
            ),
        ):
            # The names of extensions are sent among those of the key exchanges.
            theirs = [name for name in offer[key] if not name.startswith(("ext-", "kex-strict-"))]
            if set(ours).isdisjoint(theirs):
                offered = ", ".join(ascii(name)[1:-1] for name in theirs)
                return (
                    f"the server offers no {what} that can be used here, only {offered}. "
                    f"Add {advice} to {setting} in its sshd_config"
                )
        return ""

"""A stack's whole encryption configuration, evaluated, and the codecs that it makes."""

from __future__ import annotations

from collections.abc import Mapping

from msgspec import Struct

from reconciler.state.encryption.codec import UNENCRYPTED, Codec
from reconciler.state.encryption.request import EncryptionRequest

Methods = tuple[str, ...]
"""The address of a method, and then those of its fallbacks."""


class EncryptionSettings(Struct, frozen=True):
    components: Mapping[str, EncryptionRequest] = {}
    """The key providers and methods that are in use, by address."""
    targets: Mapping[str, Methods] = {}
    """`state`, `plan`, and `default` for remote states."""
    remote_states: Mapping[str, Methods] = {}


class Encryption:
    """Keep it for as long as the settings stay the same, since it remembers the keys."""

    def __init__(self, settings: EncryptionSettings) -> None:
        self.settings = settings
        self.state = self.plan = UNENCRYPTED
        self._remote_default = Codec(block="remote_state_data_sources")
        self._remote_states: Mapping[str, Codec] = {}
        if settings.components:
            self._open_codecs()

    def remote_state(self, name: str) -> Codec:
        """`name` is a data source's address without its type, as in `network.outputs[0]`."""
        return self._remote_states.get(name, self._remote_default)

    def _open_codecs(self) -> None:
        from reconciler.state.encryption.keyring import Keyring
        from reconciler.state.encryption.methods import open_method

        components, targets = self.settings.components, self.settings.targets
        keyring = Keyring({k: v for k, v in components.items() if k.startswith("key_provider.")})

        def codec(addresses: Methods, block: str) -> Codec:
            # A fallback's key provider is checked when it is needed, as it may be left unset.
            keyring.check(components[addresses[0]], "keys")
            return Codec([open_method(components[each], keyring) for each in addresses], block)

        if "state" in targets:
            # A saved plan holds the whole state, so it is no less secret by default.
            self.state = self.plan = codec(targets["state"], "state")
        if "plan" in targets:
            self.plan = codec(targets["plan"], "plan")
        if "default" in targets:
            self._remote_default = codec(targets["default"], "remote_state_data_sources")
        self._remote_states = {
            name: codec(addresses, "remote_state_data_source")
            for name, addresses in self.settings.remote_states.items()
        }

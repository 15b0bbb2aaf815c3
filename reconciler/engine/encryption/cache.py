"""Keeps a stack's codecs, and with them its keys, for as long as its settings stay the same."""

from __future__ import annotations

from msgspec import structs

from reconciler.configuration.model import Module
from reconciler.engine.encryption.evaluation import evaluate_encryption, secrets_in
from reconciler.engine.encryption.last_block import BlockCopy, load_copy, make_copy
from reconciler.engine.secrets import Secrets
from reconciler.engine.stack import Stack
from reconciler.language.diagnostics import Diagnostic, DiagnosticError
from reconciler.state.encryption.settings import Encryption, EncryptionSettings

_FOLDER_IS_GONE = Diagnostic(
    "Cannot find the encryption key of a stack whose folder is gone",
    "Give the stack the variable or the file that its `encryption` block needed, or put the folder "
    "back.",
)


class EncryptionCache:
    def __init__(self, secrets: Secrets) -> None:
        self.current = Encryption(EncryptionSettings())
        self.block_copy: BlockCopy | None = None
        """What to keep of the current configuration. It is None if the folder is gone."""
        self._secrets = secrets

    def update(self, stack: Stack, module: Module | None) -> Encryption:
        """Without a module, the `encryption` block is the one last used."""
        settings = evaluate_encryption(stack, module) if module else _last_settings(stack)
        if _without_ranges(settings) != _without_ranges(self.current.settings):
            for request in settings.components.values():
                self._secrets.learn_given(secrets_in(request.settings), stack.environment)
            self.current = Encryption(settings)
        self.block_copy = make_copy(stack, module) if module else None
        return self.current


def _last_settings(stack: Stack) -> EncryptionSettings:
    with_its_variables, module = load_copy(stack)
    try:
        return evaluate_encryption(with_its_variables, module)
    except DiagnosticError as failure:
        raise DiagnosticError(_FOLDER_IS_GONE, *failure.diagnostics) from None


def _without_ranges(settings: EncryptionSettings) -> EncryptionSettings:
    """An edit elsewhere in the block's file must not cost the keys."""
    components = {k: structs.replace(v, where=None) for k, v in settings.components.items()}
    return structs.replace(settings, components=components)

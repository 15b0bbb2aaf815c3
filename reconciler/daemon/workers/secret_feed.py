"""Tells the main process of the secrets that a stack's stored history may still show."""

from __future__ import annotations

import hmac

from reconciler.daemon.workers.messages import Job, NewSecrets
from reconciler.engine.secrets import Secrets


class SecretFeed:
    def __init__(self) -> None:
        self._digest, self._texts = "", frozenset[str]()
        """The secrets as they were at the last call."""

    def follow(self, secrets: Secrets, job: Job) -> NewSecrets | None:
        """If the job does not name the last digest, as after a restart, all of them are new."""
        if job.masked_history is None:
            return None
        masked = self._texts if job.masked_history == self._digest else frozenset()
        if (texts := secrets.texts) != self._texts:
            digest = hmac.digest(job.stack_key, ascii(sorted(texts)).encode(), "sha256")
            self._digest, self._texts = digest.hex()[:16], texts
        if job.masked_history == self._digest:
            return None
        # Without the secret in it, a script would pass for one whose every line is to be masked.
        new = texts - masked
        return NewSecrets(self._digest, tuple(new.union(*map(secrets.inside, new))))

"""What the daemon offers before a caller is known: authentication, webhooks, metrics and health."""

from __future__ import annotations

from reconciler.daemon.control.errors import NotFoundError
from reconciler.daemon.peers import Topic
from reconciler.daemon.service import Daemon


class Gateway:
    def __init__(self, daemon: Daemon) -> None:
        self.daemon, self._services = daemon, daemon.services
        self.authenticator = daemon.authenticator

    def webhook_secrets(self) -> dict[str, str]:
        """Gives the secret of each source that takes webhooks."""
        return self.daemon.resolved.webhook_secrets

    def wake(self, source: str) -> None:
        """Asks for a fetch, and returns at once."""
        if (poller := self.daemon.pollers.get(source)) is None:
            raise NotFoundError(f'There is no source "{source}".')
        poller.wake()
        self.daemon.previews.wake(source)
        self._services.peers.tell(Topic.SOURCE, source)

    @property
    def public_url(self) -> str:
        """Where people reach the pages, if the settings say."""
        return self.daemon.resolved.settings.public_url

    def metrics(self) -> bytes:
        """Gives the metrics in Prometheus's text format, version 0.0.4."""
        return self._services.metrics.exposition()

    def healthy(self) -> bool:
        """Whether the controller and the pollers work, whatever the stacks' statuses are."""
        return self.daemon.healthy()

    def ready(self) -> bool:
        """Whether the daemon has started, is not stopping, and has not lost its database."""
        return self.daemon.ready()

"""A rename takes two stacks from the controller, and has to give them back whatever happens."""

import os
import threading
from contextlib import contextmanager

import pytest

from reconciler.daemon.data_directory import Launch
from reconciler.daemon.database.connection import DatabaseError
from reconciler.daemon.runtime import renaming
from reconciler.daemon.service import open_daemon
from reconciler.daemon.settings.source import SettingsSource
from reconciler.daemon.status import Phase
from reconciler.language.diagnostics import Diagnostic
from tests.rigs.daemon import eventually
from tests.rigs.git import write_files


@contextmanager
def running(folder, name):
    settings = f"sources: {{s: {{directory: lab}}}}\nstacks: [{{name: {name}, source: s}}]"
    write_files(folder, {"r.yaml": settings})
    origin = SettingsSource(
        launch=Launch(config=str(folder / "r.yaml")),
        environment=dict(os.environ),
        data_dir=folder / "data",
    )
    with open_daemon(origin) as daemon:
        thread = threading.Thread(target=daemon.run)
        thread.start()
        try:
            eventually(lambda: daemon.snapshot.statuses()[name].last_run and daemon.snapshot.idle)
            yield daemon
        finally:
            daemon.stop_requests += 1
            thread.join()


def test_both_stacks_come_back_after_an_outage_in_the_middle(tmp_path, monkeypatch):
    write_files(tmp_path, {"lab/main.tf": 'resource "terraform_data" "a" {}'})
    with running(tmp_path, "before") as daemon:
        assert daemon.snapshot.statuses()["before"].phase is Phase.SYNCED

    def unavailable(*_):
        raise DatabaseError(Diagnostic("Cannot use the database"))

    with running(tmp_path, "after") as daemon:
        with pytest.MonkeyPatch.context() as outage:

            def fail_from_now_on(*_):
                outage.setattr(daemon.services.database, "reading", unavailable)
                unavailable()

            monkeypatch.setattr(renaming, "carry_over", fail_from_now_on)
            with pytest.raises(DatabaseError):
                daemon.rename("before", "after", "kim")
            assert not daemon.snapshot.owned
        eventually(lambda: set(daemon.snapshot.owned) == {"before", "after"})

"""A backend that stops answering, while its connections stay open, blocks nothing for ever."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from reconciler.state import transaction
from reconciler.state.backends import catalog
from reconciler.state.errors import LostLockError, StorageError
from tests.rigs.replicas import Relay
from tests.rigs.states import ids, key, save, stored


def through_a_relay(place):
    text = json.dumps([place.settings, place.environment])
    server = re.search(r"127\.0\.0\.1:\d+", text)[0]
    relay = Relay(f"tcp://{server}/")
    place.settings, place.environment = json.loads(text.replace(server, relay.url[6:-1]))
    return closing(relay)


def freeze_and_recover(place):
    with through_a_relay(place) as relay:
        store = place.open(place.kind)
        with store.begin("apply") as running:
            running.put(key("a"), stored("1"), None)
            running.sync()
            relay.cut()
            with pytest.raises((StorageError, LostLockError), match="safe in the journal"):
                running.commit()
        with pytest.raises(StorageError, match=r"did not answer|[Tt]imeout"):
            store.read()
        relay.mend()
        return ids(save(store))


def test_an_apply_and_a_plan_fail_and_the_next_run_recovers(
    pg, s3, gcs, azurerm, kubernetes, cluster, http, monkeypatch
):
    """The backends run side by side, so that the suite waits out their deadlines only once."""
    monkeypatch.setattr(catalog, "TIMEOUT_SECONDS", 2)
    monkeypatch.setattr(transaction, "COMMIT_SECONDS", 1)
    kubernetes.settings |= {"config_path": None, "host": cluster.url, "token": cluster.token}
    kubernetes.settings["insecure"] = True
    places = [pg, s3, gcs, azurerm, kubernetes, http]
    for place in places:
        place.open("first").read()  # Loads its libraries, which could hold up the others.
    with ThreadPoolExecutor(len(places)) as threads:
        assert list(threads.map(freeze_and_recover, places)) == [{"a": "1"}] * len(places)

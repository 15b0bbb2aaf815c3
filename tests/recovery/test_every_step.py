"""Stops the engine at every step of an apply, and recovers from each.

A killed process leaves nothing but its files. So one apply is run, the stack's folder is copied
before each system call that writes and each event, and a new engine starts on every distinct copy.
`null_resource` stands in for a cloud here: each create makes a file that only its delete removes.
"""

import os
import shutil
from contextlib import closing
from threading import RLock

import pytest

from reconciler.engine.planning.recovery import UnsettledError
from reconciler.language.plain import dumps, from_plain, loads, to_plain
from reconciler.providers.base import OutcomeUnknownError, ProviderObject
from reconciler.providers.builtin.null import NullProvider, NullResource
from reconciler.state import journal, transaction
from tests.rigs.crashes import Evidence, Story, faults_at_rest, faults_of_run
from tests.rigs.engine import Lab


class Steps:
    def __init__(self, source, target):
        self.copies = {}
        self._source, self._target = source, target
        self._lock, self._copying = RLock(), False

    def mark(self, *_):
        with self._lock:
            if self._copying:
                return
            self._copying = True
            files = [path for path in sorted(self._source.rglob("*")) if path.is_file()]
            content = hash(tuple((path, path.read_bytes()) for path in files))
            if content not in self.copies:
                copy = self._target / str(len(self.copies))
                self.copies[content] = shutil.copytree(self._source, copy)
            self._copying = False

    def around(self, call):
        def marked(*arguments, **keywords):
            with self._lock:
                self.mark()
                return call(*arguments, **keywords)

        return marked


@pytest.fixture
def cloud(monkeypatch):
    apply = NullProvider.apply

    def apply_in_cloud(provider, request):
        result, folder = apply(provider, request), provider.request.directory / "cloud"
        if request.planned:
            data = dumps([request.token, to_plain(result.current.value)])
            (folder / result.current.value["id"]).write_bytes(data)
        else:
            (folder / request.prior.value["id"]).unlink(missing_ok=True)
        return result

    def find_created(provider, _, token):
        for path in (provider.request.directory / "cloud").iterdir():
            found, value = loads(path.read_bytes())
            if found == token:
                return ProviderObject(from_plain(value, NullResource.block.type))
        return None

    monkeypatch.setattr(NullProvider, "apply", apply_in_cloud)
    monkeypatch.setattr(NullProvider, "find_created", find_created)
    monkeypatch.setattr(journal, "_RESERVE", 512)


def cannot_tell(*_):
    raise OutcomeUnknownError


def evidence(lab):
    return Evidence(lab.path, lab.engine.store().read())


def in_cloud(lab):
    return {path.name: loads(path.read_bytes())[0] for path in (lab.path / "cloud").iterdir()}


def stops(lab, target, monkeypatch):
    steps, plan = Steps(lab.path, target), lab.plan()
    with monkeypatch.context() as patch:
        for name in ("pwrite", "ftruncate", "replace", "unlink", "link", "fsync"):
            patch.setattr(os, name, steps.around(getattr(os, name)))
        patch.setattr(NullProvider, "apply", steps.around(NullProvider.apply))
        assert not lab.engine.apply(plan, steps.mark).failed
    return list(steps.copies.values())


def recover(story, before, lab, can_find):
    stopped = evidence(lab)
    assert not list(faults_of_run(story, before, stopped))
    unknown = {name: token for name, token in in_cloud(lab).items() if name not in stopped.objects}
    assert set(unknown.values()) <= {intent.token for intent in stopped.snapshot.unsettled}
    if stopped.snapshot.unsettled and not can_find:
        with pytest.raises(UnsettledError, match=str(stopped.snapshot.unsettled[0].key)) as stop:
            lab.plan()
        for name in unknown:
            (lab.path / "cloud" / name).unlink()
        lab.engine.accept_unsettled(stop.value.creates)
    lab.apply()
    after = evidence(lab)
    assert not [*faults_of_run(story, stopped, after), *faults_at_rest(story, after)]
    assert in_cloud(lab).keys() == after.objects.keys()
    assert not lab.plan().pending


@pytest.mark.parametrize(
    ("seed", "folds", "blocking", "can_find"),
    [
        (1, False, False, True),
        (2, True, False, True),
        (3, False, True, True),
        (4, False, True, False),
    ],
)
def test_recovery_from_every_step(tmp_path, monkeypatch, cloud, seed, folds, blocking, can_find):
    monkeypatch.setattr(NullProvider, "blocking", blocking)
    if not can_find:
        monkeypatch.setattr(NullProvider, "find_created", cannot_tell)
    story = Story(seed, size=4 if folds else 7)
    with closing(Lab(tmp_path / "live")) as lab:
        (lab.path / "cloud").mkdir()
        story.write(lab.path)
        lab.apply()
        before = evidence(lab)
        story.advance()
        story.write(lab.path)
        with monkeypatch.context() as patch:
            if folds:
                patch.setattr(transaction, "FOLD_SECONDS", 0)
                patch.setattr(transaction, "FOLD_SHARE", float("inf"))
            copies = stops(lab, tmp_path, monkeypatch)
    assert len(copies) > 20
    for copy in copies:
        with closing(Lab(copy)) as lab:
            recover(story, before, lab, can_find)

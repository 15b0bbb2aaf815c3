"""The commands that pause and resume stacks, and the list of pauses."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from secrets import token_hex

from reconciler.daemon.control.base import Scope
from reconciler.daemon.control.errors import RefusedError
from reconciler.daemon.control.stacks import StackViews
from reconciler.daemon.pauses import ALL_STACKS, Pause, is_glob, paused_reason
from reconciler.daemon.status import Phase
from reconciler.daemon.views import PauseView, StackSummary

_SELECTION = re.compile(r"[\w.*?\[\]!-]{1,200}")


class PauseCommands(StackViews):
    def pauses(self) -> list[PauseView]:
        """Lists the pauses in force that cover, or could cover, a stack that the caller may see."""
        known, names, views = self._services.stacks.pauses.read(), sorted(self._statuses()), []
        for pause in known.every():
            selected, exempt = [*filter(pause.selects, names)], known.globs.get(pause, frozenset())
            if selected or pause.selection in self.rights.visible:
                covered = tuple(name for name in selected if name not in exempt)
                freed = tuple(name for name in selected if name in exempt)
                views.append(PauseView(pause=pause, stacks=covered, exempt=freed))
        return views

    def pause(self, name: str, reason: str = "", duration: str | None = None) -> StackSummary:
        """An apply that is under way starts nothing new."""
        with self._command("pause", name, reason, duration=duration or ""):
            self._managed(name)
            self._add([name], reason, duration)
            return self._follow(name)

    def pause_all(
        self, reason: str = "", duration: str | None = None, matching: Sequence[str] = (ALL_STACKS,)
    ) -> list[StackSummary]:
        """A glob also covers stacks that appear later. Returns those that are selected now."""
        with self._command("pause", Scope(tuple(matching)), reason, duration=duration or ""):
            self._check(matching)
            self._add(matching, reason, duration)
            return self._selected(matching)

    def resume_all(
        self, reason: str = "", matching: Sequence[str] = (ALL_STACKS,), paused_by: str = ""
    ) -> list[StackSummary]:
        """Lifts one pause of each of these very selections. Returns the stacks that they select."""
        with self._command("resume", Scope(tuple(matching)), reason, paused_by=paused_by):
            self._check(matching)
            table, lifted = self._services.stacks.pauses, []
            known = table.read()
            for selection in matching:
                if own := [pause for pause in known.every() if pause.selection == selection]:
                    lifted.append(self._one_of(own, paused_by))
                    continue
                names = [name for name in self._statuses() if fnmatchcase(name, selection)]
                if others := dict.fromkeys(p for name in names for p in known.covering(name)):
                    raise RefusedError(
                        f'There is no pause of exactly "{selection}". Resume with the name or '
                        f"glob that was paused.\n{paused_reason(others)}"
                    )
            self._services.stacks.put_requests(None, resumed_by=self.caller.name)
            table.lift(lifted)
            return self._selected(matching)

    def resume(
        self, name: str, accept: bool = False, reason: str = "", paused_by: str = ""
    ) -> StackSummary:
        """Lifts a pause of that very name. Without one, exempts the stack from wider pauses.

        With `accept`, whatever stopped the stack is taken as it now is. For an orphaned stack,
        that means forgetting it. Its objects and its state stay.
        """
        with self._command("accept" if accept else "resume", name, reason, paused_by=paused_by):
            if accept and (status := self._status(name)).phase is Phase.ORPHANED:
                self._daemon.forget_orphan(name)
                return self._summary(status)
            self._managed(name)
            table = self._services.stacks.pauses
            covering = table.read(name).covering(name)
            own = [pause for pause in covering if pause.selection == name]
            lifted = [self._one_of(own, paused_by)] if own else []
            others = [pause for pause in covering if pause not in lifted]
            if accept and others:
                raise RefusedError(
                    f"--accept does not work while the stack is paused.\n{paused_reason(others)}"
                )
            exempted = [] if own else [p for p in others if paused_by in ("", p.by)]
            self.require_operator(Scope(tuple(pause.selection for pause in exempted)))
            self._services.stacks.put_requests(name, resumed_by=self.caller.name)
            table.lift(lifted)
            table.exempt(name, exempted)
            # The acceptance comes last, since a stack that is still paused would discard it.
            return self._follow(name, **({"accept": token_hex(8)} if accept else {}))

    def _check(self, selections: Sequence[str]) -> None:
        if not selections:
            raise RefusedError("Give at least one name or glob.")
        for selection in selections:
            if not is_glob(selection):
                self._managed(selection)
            elif not _SELECTION.fullmatch(selection):
                raise RefusedError(f'"{selection[:200]}" is not a valid stack name or glob.')

    def _add(self, selections: Iterable[str], reason: str, duration: str | None) -> None:
        now, until = self._services.clock.now(), None if duration is None else self._in(duration)
        about = self.caller.name, " ".join(reason.split()), now, until
        self._services.stacks.pauses.add([Pause(selection, *about) for selection in selections])

    def _one_of(self, pauses: Sequence[Pause], paused_by: str) -> Pause:
        """That of the person who is named, or else the caller's own, or else the only one."""
        chosen = [pause for pause in pauses if pause.by == (paused_by or self.caller.name)]
        if chosen or (len(pauses) == 1 and not paused_by):
            return (chosen or pauses)[0]
        people = " and ".join(pause.by for pause in pauses)
        raise RefusedError(
            f'"{pauses[0].selection}" was paused by {people}. Say whose pause to lift, with --by.'
        )

    def _selected(self, selections: Sequence[str]) -> list[StackSummary]:
        self._daemon.follow_pauses()
        stacks = [stack for stack in self.stacks() if stack.status is not Phase.ORPHANED]
        return [s for s in stacks if any(fnmatchcase(s.name, glob) for glob in selections)]

"""An engine on a temporary folder, driven in process."""

import os
from datetime import UTC, datetime, timedelta
from pathlib import Path

from reconciler.engine.engine import Engine
from reconciler.engine.plan import PlanOptions
from reconciler.engine.stack import Stack
from reconciler.language.diagnostics import DiagnosticError
from reconciler.providers.host import ProviderHost
from reconciler.reports.json_plan import plan_json


class Lab:
    def __init__(self, folder, **settings):
        self.path = Path(folder)
        self.path.mkdir(parents=True, exist_ok=True)
        cache = Path(os.environ["RECONCILER_CACHE_DIR"])
        self.host = ProviderHost(cache)
        self.stack = Stack(
            directory=self.path,
            private_directory=self.path / ".terraform/reconciler",
            cache_directory=cache,
            environment=dict(os.environ),
            **settings,
        )
        self.events = []
        self.ahead = timedelta()
        """How far the engine's clock is ahead of the real one."""
        self.engine = self.cold_engine()

    def cold_engine(self):
        return Engine(self.stack, self.host, lambda: datetime.now(UTC) + self.ahead)

    def write(self, text, name="main.tf", mode=0o644):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_text(text, "utf-8")
        (self.path / name).chmod(mode)

    def read(self, name):
        return (self.path / name).read_text("utf-8")

    def plan(self, text=None, **options):
        if text is not None:
            self.write(text)
        return self.engine.plan(PlanOptions(**options))

    def apply(self, text=None, *, fails=False, **options):
        result = self.engine.apply(self.plan(text, **options), self.events.append)
        assert result.failed == fails, "\n".join(map(str, result.diagnostics))
        return result

    @property
    def addresses(self):
        return sorted(map(str, self.engine.store().read().state.objects))

    def close(self):
        self.engine.close()
        self.host.close()


def outcome(engine, **options):
    """A plan, and all of it that has to be the same whichever engine made it."""
    try:
        plan = engine.plan(PlanOptions(**options))
    except DiagnosticError as failure:
        return None, str(failure)
    document = {key: value for key, value in plan_json(plan).items() if key != "timestamp"}
    return plan, (document, plan.records.objects, plan.prior.objects, plan.needs_apply)


def actions(plan):
    return {str(change.key): str(change.action) for change in plan.pending}

import subprocess
import sys

MAIN_PROCESS_ONLY = {"alembic", "apprise", "fastapi", "git", "prometheus_client", "pydantic"}
MAIN_PROCESS_ONLY |= {"sqlalchemy", "structlog", "uvicorn", "watchdog", "yaml"}


def test_a_worker_imports_nothing_that_only_the_main_process_needs():
    program = "import sys, reconciler.daemon.workers.process; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert MAIN_PROCESS_ONLY.isdisjoint(loaded)

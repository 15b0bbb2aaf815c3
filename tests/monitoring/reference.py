"""The table in docs/metrics.md. `python -m tests.monitoring.reference` writes it again."""

import re
from pathlib import Path

from reconciler.daemon.metrics.table import METRICS, PREFIX

PAGE = Path(__file__).parents[2] / "docs" / "metrics.md"


def current_page():
    rows = [
        f"| `{m.name.removeprefix(PREFIX)}` | {m.kind} | {', '.join(m.labels)} | {m.help} |\n"
        for m in METRICS
    ]
    table = r"(\| metric \|.*\n\|---.*\n)(?:\|.*\n)*"
    return re.sub(table, lambda found: found[1] + "".join(rows), PAGE.read_text())


if __name__ == "__main__":
    PAGE.write_text(current_page())

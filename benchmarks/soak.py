"""Runs the daemon under pushes, drift, kills and outages, and watches what it holds on to.

    python -m benchmarks.soak --minutes 20

A restart hides a leak, so the daemon is killed only in the first quarter, and workers only there
and in the last. After every round the stacks must come to equal the newest commit. Exits with 1
if they do not, if the log shows a fault, or if something grew. Linux only.
"""

import argparse
import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from statistics import median

from tests.rigs.daemon import Daemon
from tests.rigs.git import Repository

STACKS = ("a", "b", "c", "d")
ROUND_SECONDS = 30
ALLOWED_GROWTH = {"MiB": 5, "threads": 4, "descriptors": 4, "processes": 1, "disk KiB": 2048}
"""Between the halves of the time that is judged. Each commit is kept, so the disk does grow."""
CONFIGURATION = """
variable "out" {}
variable "edition" {}
variable "password" { sensitive = true }
locals { name = basename(abspath(path.root)) }

resource "local_file" "page" {
  count    = 5 + var.edition % 7
  filename = "${var.out}/${local.name}/${count.index}"
  content  = var.edition
}
resource "terraform_data" "kept" {
  for_each = toset([for n in range(20) : "k${n + var.edition}"])
  input    = "${var.password}-${var.edition}"
}
resource "null_resource" "service" {
  triggers = { edition = var.edition }
  provisioner "local-exec" { command = "sleep 0.5; echo started ${var.edition}" }
  provisioner "local-exec" {
    when    = destroy
    command = "echo stopped ${self.triggers.edition}"
  }
}
"""


class Soak:
    def __init__(self, folder, seed):
        self.chance = random.Random(seed)
        self.repository = Repository(folder / "infra")
        self.daemon = Daemon(folder)
        self.editions = dict.fromkeys(STACKS, 0)
        self.done = Counter()
        self.repository.commit({f"{name}/main.tf": CONFIGURATION for name in STACKS})
        for name in STACKS:
            self.push(name)
        self.daemon.env["PASSWORD"] = "correct-horse"
        stack = {"name": "{dir}", "source": "infra", "discover": "*"}
        self.daemon.configure(
            sources={"infra": {"git": self.repository.url}},
            stacks=[stack | {"secret_variables": {"password": {"env": "PASSWORD"}}}],
            history={"max_runs": 20},
        )
        self.start()

    def start(self):
        self.daemon.start(poll="1s", drift="2s")

    def push(self, name=None):
        name = name or self.chance.choice(STACKS)
        self.editions[name] += 1
        self.repository.commit({f"{name}/terraform.tfvars": f"edition = {self.editions[name]}\n"})

    def drift(self):
        name = self.chance.choice(STACKS)
        with suppress(FileNotFoundError):
            (self.daemon.out / name / str(self.chance.randrange(5))).write_text("drift")
        self.push(self.chance.choice(STACKS))

    def outage(self):
        self.push()
        away = self.repository.path.rename(self.repository.path.with_name("away"))
        time.sleep(3)
        away.rename(self.repository.path)

    def kill_worker(self):
        self.push_and_let_begin()
        if workers := self.daemon.workers():
            os.kill(self.chance.choice(workers), signal.SIGKILL)

    def kill_daemon(self):
        self.push_and_let_begin()
        self.daemon.kill()
        self.start()

    def push_and_let_begin(self):
        for name in STACKS:
            self.push(name)
        time.sleep(self.chance.uniform(0.3, 1.5))

    def round(self, kills):
        end = time.monotonic() + ROUND_SECONDS - 6
        due = list(kills)
        while time.monotonic() < end:
            usual = [self.push, self.push, self.push, self.drift, self.drift, self.outage]
            action = due.pop() if due else self.chance.choice(usual)
            action()
            self.done[action.__name__] += 1
            time.sleep(self.chance.uniform(0.5, 2))
        # Also ends a stack's refusal to go on healing an address that keeps drifting.
        for name in STACKS:
            self.push(name)
        started = time.monotonic()
        self.daemon.wait(self.has_converged)
        return time.monotonic() - started

    def has_converged(self):
        for name, edition in self.editions.items():
            pages = {page.name: page.read_text() for page in (self.daemon.out / name).iterdir()}
            assert pages == {str(n): str(edition) for n in range(5 + edition % 7)}, name
        return all(self.daemon.status(name) == "synced" for name in STACKS)

    def measure(self):
        """The least of several looks, which leaves out what a run in progress has open."""
        looks = []
        for _ in range(10):
            time.sleep(0.3)
            with suppress(OSError):
                looks.append(usage(self.daemon.process.pid))
        disk = 0
        for path in self.daemon.data.rglob("*"):
            with suppress(OSError):
                disk += path.lstat().st_size
        return {key: min(look[key] for look in looks) for key in looks[0]} | {
            "disk KiB": disk // 1024
        }


def usage(pid):
    """Of a process and all below it."""
    folder = Path(f"/proc/{pid}")
    tasks = list((folder / "task").iterdir())
    total = Counter(
        MiB=int((folder / "statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20,
        threads=len(tasks),
        descriptors=len(list((folder / "fd").iterdir())),
        processes=1,
    )
    for status in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            if status.read_text().rpartition(")")[2].split()[1] == str(pid):
                total.update(usage(int(status.parent.name)))
    return total


def growth(rows, key):
    """Judged from when the processes have warmed up until the kills begin again.

    The disk is judged in the last quarter, since the history is pruned only every ten minutes.
    """
    start, end = (0.75, 1) if key == "disk KiB" else (0.375, 0.75)
    values = [row[key] for share, row in rows if start <= share < end]
    return median(values[len(values) // 2 :]) - median(values[: len(values) // 2])


def run(soak, seconds):
    print(*(f"{title:>12}" for title in ("seconds", "converged in", *ALLOWED_GROWTH)), flush=True)
    started, rows = time.monotonic(), []
    while (share := (time.monotonic() - started) / seconds) < 1:
        kills = [soak.kill_worker] * 2 if not 0.25 <= share < 0.75 else []
        kills += [soak.kill_daemon] if share < 0.25 else []
        waited = soak.round(kills)
        row = soak.measure()
        rows.append((share, row))
        figures = (time.monotonic() - started, waited, *map(row.get, ALLOWED_GROWTH))
        print(*(f"{figure:12.0f}" for figure in figures), flush=True)
    soak.daemon.stop()
    return {key: growth(rows, key) for key in ALLOWED_GROWTH}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--minutes", type=float, default=20, help="at least 20")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--folder", type=Path, help="a new folder, to keep the log and the data in")
    options = parser.parse_args()
    if options.minutes < 20:
        parser.error("growth cannot be told in less than 20 minutes")
    with tempfile.TemporaryDirectory() as temporary:
        soak = Soak(options.folder or Path(temporary), options.seed)
        try:
            grown = run(soak, options.minutes * 60)
        finally:
            soak.daemon.close()
        log = soak.daemon.log
    print("done:", dict(soak.done))
    print("growth:", {key: round(amount, 1) for key, amount in grown.items()})
    faults = [f"{key} grew" for key, amount in grown.items() if amount > ALLOWED_GROWTH[key]]
    signs = ("Traceback", "nternal fault", "correct-horse")
    faults += [f"the log has {sign!r}" for sign in signs if sign in log]
    print("faults:", faults or "none")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())

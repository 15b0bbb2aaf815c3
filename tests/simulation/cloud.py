"""The cloud, with its own book of every object: who made it, when it went, and what ran for it."""

from dataclasses import dataclass

from tests.simulation.kernel import kernel
from tests.simulation.monorepo import TYPES, environment_of

HOME_ACCOUNT = "home"


@dataclass(eq=False)
class Entry:
    """One object in the book. Those of `terraform_data` are entered too."""

    id: str
    label: str
    account: str
    """Empty for a disposable object, which is in none."""
    made_by: str
    image: str
    size: str
    written_size: str
    """The size that a stack last gave it."""
    token: str = ""
    gone_at: float | None = None
    has_vanished: bool = False
    """Someone deleted it outside."""
    is_partial: bool = False
    setups_begun: int = 0
    is_set_up: bool = False
    is_torn_down: bool = False

    @property
    def block(self):
        return self.label.split("/")[1].rpartition(".")[2]

    @property
    def is_disposable(self):
        return TYPES[self.block] == "terraform_data"

    def __str__(self):
        return f"{self.label} ({self.id[:8]})"


class Cloud:
    def __init__(self):
        self.book = {}
        self.data = {"data": "a", "count": "1"}
        self.credentials = HOME_ACCOUNT
        """The account that a provider reaches if its configuration names none."""
        self.failures = {}
        """By environment and operation, how many more calls fail."""
        self.hangs = set()
        self.reads = 0

    def enter(self, stack, name, account, label, image, size, token=""):
        self.book[name] = Entry(name, label, account, stack, image, size, size, token)
        return self.book[name]

    def live(self):
        return [entry for entry in self.book.values() if entry.gone_at is None]

    def find(self, name, account):
        entry = self.book.get(name)
        return entry if entry and entry.gone_at is None and entry.account == account else None

    def fails(self, stack, operation):
        key = environment_of(stack), operation
        if self.failures.get(key):
            self.failures[key] -= 1
            return True
        return False

    def take_time(self, stack, operation, is_aborted):
        """Returns False if the call hung until it was aborted."""
        kernel.sleep(kernel.order.uniform(0.05, 0.4))
        while (environment_of(stack), operation) in self.hangs:
            if is_aborted():
                return False
            kernel.sleep(4.0)
        kernel.side_effect()
        return True

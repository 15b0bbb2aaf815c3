"""Makes up a history from a seed.

Each history draws on only some of the steps and expressions, so that those few meet each other
often. Most histories are short, and some are long.
"""

import random

from tests.simulation.checker import CHECK_SECONDS
from tests.simulation.monorepo import ENVIRONMENTS, MODULE, TYPES
from tests.simulation.steps import BLOCK, ENVIRONMENT, FIELD, LITERALS, PLACE, STEPS

_FEATURES = {"outside-state": 0.4, "few-slots": 0.3, "replicas": 0.12}
_VALUES = {"data": 0.6, "var": 0.3, "file": 0.2, "secret": 0.2, "upstream": 0.4, "clock": 0.15}
"""The share of the histories that may use each."""
_SWITCHES = {"teardown": 0.45, "setup": 0.25, "protect": 0.08, "create_first": 0.08}


def generate(seed):
    return _Generator(random.Random(seed)).history()


class _Generator:
    def __init__(self, chance):
        self._chance, self._lines = chance, []
        self._environments = ENVIRONMENTS[: chance.choices((1, 2, 3), (11, 8, 1))[0]]
        self._places = [*self._environments, *[MODULE] * (chance.random() < 0.25)]
        self._names = sorted(
            chance.sample(list(TYPES), chance.randint(2, 4)), key=list(TYPES).index
        )
        self._values = self._some(_VALUES)
        self._weights = {
            name: step.weight * chance.choice((0, 0, 1, 1, 3)) for name, step in STEPS.items()
        }
        self._weights["block"] += 4

    def history(self):
        chance = self._chance
        self._lines += [f"feature {name}" for name in self._some(_FEATURES)]
        self._monorepo()
        self._lines += ["push", "start", f"wait {chance.choice((0.5, 10, 10, 10, 10, 10))}"]
        for _ in range(chance.choices((3, 5, 8, 14, 40), (30, 35, 25, 9, 1))[0]):
            self._step()
        self._lines += chance.choices(
            ([], ["converge"], ["quiet"], ["quiet restart"], ["resolve"], ["resolve", "quiet"]),
            (40, 25, 8, 4, 18, 5),
        )[0]
        return self._lines

    def _some(self, shares):
        return [name for name, share in shares.items() if self._chance.random() < share]

    def _monorepo(self):
        """The environments start as copies of one template."""
        chance = self._chance
        template = {name: self._fields(name) for name in self._names}
        for place in self._places:
            kept = [name for name in self._names if chance.random() < 0.85] or self._names[:1]
            self._lines += [f"block {place} {name} {template[name]}".strip() for name in kept]
        for environment in self._environments:
            if MODULE in self._places and chance.random() < 0.8:
                self._lines.append(f"call-module {environment}")
            if chance.random() < 0.15:
                self._lines.append(f"settings {environment} heal=off")
        if "prod" in self._environments and chance.random() < 0.4:
            self._lines.append("settings prod after=dev")

    def _fields(self, name):
        fields = [self._field(name) for _ in range(self._chance.randint(0, 3))]
        return " ".join([*(f for f in fields if "=" in f), *self._some(_SWITCHES)])

    def _field(self, name):
        chance, earlier = self._chance, self._names[: self._names.index(name)]
        key = chance.choices(("image", "size", "count", "trigger", "switch"), (4, 4, 1.5, 2.5, 1))[
            0
        ]
        if key == "switch":
            return chance.choice(list(_SWITCHES))
        if key == "count":
            return f"count={chance.choice(('', '0', '1', '2', 'data', 'data'))}"
        if key == "trigger" and earlier:
            return f"trigger={chance.choice(earlier)}"
        references = [f"{attribute}:{other}" for other in earlier for attribute in ("id", "size")]
        pool = chance.choice([each for each in (LITERALS, self._values, references) if each])
        return f"{'size' if key == 'trigger' else key}={chance.choice(pool)}"

    def _step(self):
        chance = self._chance
        name = chance.choices(list(self._weights), list(self._weights.values()))[0]
        kind, words = STEPS[name].kind, [name]
        for choices in STEPS[name].choices:
            known = {ENVIRONMENT: self._environments, PLACE: self._places, BLOCK: self._names}
            is_field = choices == FIELD
            words.append(
                self._field(words[-1]) if is_field else chance.choice(known.get(choices, choices))
            )
        self._lines.append(" ".join(map(str, words)))
        if kind == "hang":
            self._lines.append(f"wait {chance.choice((0, 0, 3 * CHECK_SECONDS))}")
        if kind in ("fault", "hang") or (kind == "edit" and chance.random() < 0.15):
            return
        if kind == "edit":
            how = chance.choices(("commit", "merge", "squash", "silently"), (14, 3, 1, 2))[0]
            self._lines.append(f"push {how} {self._trailer(words)}".strip())
        long_wait = 45 if kind == "outside" else 6
        pause = chance.choices((0, 0.4, 8, 35, CHECK_SECONDS + 5), (14, 8, 40, 6, long_wait))[0]
        self._lines += [f"wait {pause}"] * bool(pause)
        if any(line.startswith(("kill", "stop")) for line in self._lines) and chance.random() < 0.7:
            self._lines += ["start", "wait 8"]

    def _trailer(self, words):
        chance = self._chance
        if chance.random() > 0.25:
            return ""
        name = next((word for word in words if word in TYPES), chance.choice(self._names))
        addresses = chance.choice(("*", f"*.{name}*", f"{TYPES[name]}.{name}"))
        stacks = chance.choice(
            ("*:", "", *[f"{each}{end}:" for each in self._environments for end in "0*"])
        )
        return stacks + addresses

"""The faults, their seeded schedule, and the folder through which processes share them."""

import itertools
import random
import uuid
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path

# Each kind, and how often it comes in a deck. A short schedule has the first kinds once each.
DECK = {
    "kill_before_commit": 4,
    "kill_after_commit": 4,
    "reset_after_end": 5,
    "model_429": 3,
    "model_500": 3,
    "approval_doubled": 3,
    "approval_delayed": 3,
    "provider_declines": 2,
    "provider_500": 2,
    "provider_charges_and_hangs": 3,
    "database_outage": 1,
    "temporal_restart": 1,
    "terminate_before_charge": 3,
    "terminate": 4,
    "repeat_after_end": 4,
    "repeat_after_termination": 3,
    "rolling_deploy": 1,
    "kill_server": 4,
    "kill": 4,
    "model_hangs": 3,
    "reset_midway": 5,
    "provider_never_answers": 1,
}
# Each comes once, after this share of the runs.
LONG_OUTAGES = {"model_down": 0.15, "provider_down": 0.35, "database_down": 0.7}
LAST_SHARE = 0.8  # of the runs, after which none is armed, so that each still finds its moment


def schedule(faults: int, runs: int, seed: int, *, outages: bool = False) -> dict[int, list[str]]:
    """The faults to arm just before each run starts, by the run's number."""
    deck = [kind for turn in range(max(DECK.values())) for kind in DECK if DECK[kind] > turn]
    kinds = list(itertools.islice(itertools.cycle(deck), faults))
    random.Random(f"faults {seed}").shuffle(kinds)
    due = defaultdict(list)
    for number, kind in enumerate(kinds):
        due[int(number / faults * runs * LAST_SHARE)].append(kind)
    for kind, share in LONG_OUTAGES.items() if outages else ():
        due[int(share * runs)].append(kind)
    return dict(due)


class Faults:
    """An armed fault is a file. Whoever first moves it suffers it, and only then does it count."""

    def __init__(self, folder: Path) -> None:
        self._armed, self._fired = folder / "armed", folder / "fired"
        for each in (self._armed, self._fired):
            each.mkdir(exist_ok=True)

    def arm(self, kind: str) -> None:
        (self._armed / f"{kind}.{uuid.uuid4().hex}").touch()

    def is_armed(self, kind: str) -> bool:
        return any(token.stem == kind for token in self._armed.iterdir())

    def take(self, kind: str) -> bool:
        return _move(kind, self._armed, self._fired)

    def put_back(self, kind: str) -> None:
        """It was taken, and missed."""
        _move(kind, self._fired, self._armed)

    def fired(self) -> dict[str, int]:
        counts = Counter(token.stem for token in self._fired.iterdir())
        return {kind: counts[kind] for kind in (*DECK, *LONG_OUTAGES) if counts[kind]}


def _move(kind: str, source: Path, target: Path) -> bool:
    for token in source.iterdir():
        if token.stem == kind:
            with suppress(FileNotFoundError):
                token.rename(target / token.name)
                return True
    return False

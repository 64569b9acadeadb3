"""One module per contender; `bare_temporal.py` is `bare-temporal`, and `_name.py` is a helper.

A module's `start()` is an async context manager that yields a `Contender`. It runs in a process of
its own, which finds Temporal, the model and the database in Stategate's usual environment
variables. With a `.txt` of pinned requirements beside it, it gets an environment of its own;
without, it runs in the project's.
"""

import os
import pkgutil
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from benchmarks.peers.flows import Flow

MODEL = "scripted"


@dataclass(frozen=True)
class History:
    """What one finished run left in its runtime's store."""

    events: int
    bytes: int
    unit: Literal["temporal events", "checkpoint rows"]


@dataclass(frozen=True)
class Contender:
    """`run(flow, id)` ends when the write is made; the id is also the ticket's or the report's.

    In a flow that waits, it ends once the run is known to wait, and `approve(id)` takes it from
    there to the write.
    """

    run: Callable[[Flow, str], Awaitable[object]]
    history: Callable[[str], Awaitable[History]]
    approve: Callable[[str], Awaitable[object]]


def names() -> list[str]:
    modules = pkgutil.iter_modules(__path__)
    return sorted(module.name.replace("_", "-") for module in modules if module.name[0] != "_")


def requirements(name: str) -> Path:
    return Path(__file__).with_name(f"{name.replace('-', '_')}.txt")


def database() -> Path:
    """This contender's business database. Its other files belong in the same folder."""
    return Path(os.environ["STATEGATE_DATABASE_URL"].removeprefix("sqlite:///"))

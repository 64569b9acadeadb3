"""A real time limit for users' code that runs inside one of our transactions."""

import threading
import time
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from stategate import daemons
from stategate.storage.errors import TimedOut
from stategate.storage.lent import Lent

T = TypeVar("T")
_FAIR_SHARE = 2.0  # seconds for which it may keep SQLite's other writers waiting
_LOOK_EVERY = 0.1

_shares: dict[str, float] = {}  # of those that have needed more


class TimeLimit(NamedTuple):
    name: str  # of the code
    seconds: float = 30


def within(limit: TimeLimit, connection: Lent, work: Callable[[], T]) -> T:
    """A thread cannot be stopped, so past the limit it loses the connection and is left behind."""
    began, future = time.monotonic(), daemons.submit(work)
    done = threading.Lock()  # far cheaper than waiting on the future
    done.acquire()
    future.add_done_callback(lambda _: done.release())
    share = _shares.get(limit.name, _FAIR_SHARE)
    while not done.acquire(timeout=_LOOK_EVERY):
        taken = time.monotonic() - began
        if taken >= limit.seconds:
            _shares.pop(limit.name, None)
            cause = f"{limit.name} did not return within {limit.seconds:g} s"
        elif taken >= share and connection.is_in_the_way():
            _shares[limit.name] = 2 * share  # it may be only slow
            cause = f"{limit.name} kept SQLite's other writers waiting for {share:g} s"
        else:
            continue
        # The pause leaves SQLite to the others for most of the time.
        pause = 4 * taken if connection.dialect.name == "sqlite" else None
        error = TimedOut(cause, retry_after=pause)
        connection.revoke(error, lambda: done.acquire(timeout=_LOOK_EVERY))
        raise error
    return future.result()

"""Real concurrency for tests, with no reliance on timing."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor


def race(count, work):
    """Run `work(i)` in threads that start together. Returns each one's result or exception."""
    start = threading.Barrier(count, timeout=60)

    def run(index):
        start.wait()
        return work(index)

    with ThreadPoolExecutor(count) as pool:
        futures = [pool.submit(run, index) for index in range(count)]
    return [future.exception() or future.result() for future in futures]


def meeting(database, count):
    """A function that holds `count` transactions until all are there, on their first try.

    On SQLite it does nothing, as two write transactions are never open at once.
    """
    barrier = threading.Barrier(count, timeout=60)
    arrivals = itertools.count()

    def meet():
        if not database.is_sqlite and next(arrivals) < count:
            barrier.wait()

    return meet

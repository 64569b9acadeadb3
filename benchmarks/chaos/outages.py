"""Taking Temporal and the database away, and bringing them back."""

import sqlite3
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from stategate.local.process import Server

Outages = dict[str, Callable[[], None]]  # by fault; each returns once its server is back

LOCKED_SECONDS = 2
_TURN_SECONDS = 120  # to get SQLite's lock from the workers


def temporal_outages(server: Server) -> Outages:
    return {"temporal_restart": lambda: _crash(server)}


def postgresql_outages(server: Server, seconds: float) -> Outages:
    def stop() -> None:
        server.stop()
        time.sleep(seconds)
        server.start()

    return {"database_outage": lambda: _crash(server), "database_down": stop}


def sqlite_outages(file: Path, seconds: float) -> Outages:
    """SQLite has no server to stop, so another program holds its write lock instead."""

    def lock(seconds: float) -> None:
        with closing(sqlite3.connect(file, timeout=_TURN_SECONDS)) as connection:
            connection.execute("BEGIN IMMEDIATE")
            time.sleep(seconds)

    return {"database_outage": lambda: lock(LOCKED_SECONDS), "database_down": lambda: lock(seconds)}


def _crash(server: Server) -> None:
    server.kill()
    server.start()

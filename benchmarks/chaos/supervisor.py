"""Keeps three workers running, and replaces them one by one when a rolling deploy is due."""

import asyncio
import gc
import os
import signal
import sys
import time
import traceback
from importlib import import_module
from pathlib import Path
from typing import NoReturn

from benchmarks.chaos.agents import change_graphs
from benchmarks.chaos.faults import Faults
from benchmarks.chaos.workers import work
from stategate import ledger
from stategate.runtime.logs import configure_logging

WORKERS = 3


class _Fleet:
    def __init__(self, folder: Path, address: str, model_url: str) -> None:
        self._folder, self._address, self._model_url = folder, address, model_url
        self._faults = Faults(folder)
        self._release = 0
        self._workers: dict[int, int] = {}  # the release of each process that is meant to stay
        self._has_struck = True  # the latest deploy, by stopping a worker

    def supervise(self) -> NoReturn:
        while True:
            self._reap()
            old = [pid for pid, release in self._workers.items() if release < self._release]
            if not old and self._faults.is_armed("rolling_deploy"):
                self._release, self._has_struck = self._release + 1, False
            elif len(self._workers) < WORKERS + bool(old):
                self._fork()
                continue
            elif old and all(map(self._is_ready, self._workers)):
                self._stop(old[0])
            time.sleep(0.2)

    def _reap(self) -> None:
        while self._workers and (pid := os.waitpid(-1, os.WNOHANG)[0]):
            self._workers.pop(pid, None)
            # No worker can start while its database is down, so there is no hurry.
            time.sleep(0.2 if self._is_ready(pid) else 2)

    def _is_ready(self, pid: int) -> bool:
        return (self._folder / f"ready.{pid}").exists()

    def _stop(self, pid: int) -> None:
        os.kill(pid, signal.SIGTERM)
        del self._workers[pid]
        self._has_struck = self._has_struck or self._faults.take("rolling_deploy")

    def _fork(self) -> None:
        if pid := os.fork():
            self._workers[pid] = self._release
            return
        try:
            configure_logging("WARNING")
            change_graphs(self._release)
            asyncio.run(work(self._folder, self._address, self._model_url))
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)


def main(folder: str, address: str, model_url: str, mode: str) -> NoReturn:
    # A fork of a process that has imported everything is back at work within a moment.
    for module in ("openai.resources", "sqlalchemy.dialects.postgresql.psycopg", "psycopg"):
        import_module(module)
    gc.freeze()
    if mode == "sabotage":
        _remove_receipts()
    _Fleet(Path(folder), address, model_url).supervise()


def _remove_receipts() -> None:
    ledger.find_receipt = lambda connection, run_id, ordinal: None
    ledger.write_receipt = lambda connection, receipt: None


if __name__ == "__main__":
    main(*sys.argv[1:])

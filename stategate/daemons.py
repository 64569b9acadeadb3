"""Threads for users' code. One that hangs holds up neither another nor the process's exit."""

import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import Empty, SimpleQueue
from typing import TypeVar

T = TypeVar("T")
_IDLE_SECONDS = 60

_jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()
_idle = threading.Semaphore(0)


def submit(function: Callable[[], T]) -> Future[T]:
    """Call it on a thread of its own, in a copy of this context."""
    future, context = Future[T](), contextvars.copy_context()

    def job() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(context.run(function))
            except BaseException as error:
                future.set_exception(error)

    _jobs.put(job)
    if not _idle.acquire(blocking=False):
        threading.Thread(target=_work, name="stategate-body", daemon=True).start()
    return future


def _work() -> None:
    while True:
        try:
            _jobs.get(timeout=_IDLE_SECONDS)()
        except Empty:
            if _idle.acquire(blocking=False):  # or a job is counting on this thread
                return
        else:
            _idle.release()

"""Blocking work, kept off the event loop and out of the host's own thread pool."""

import asyncio
import contextvars
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, ParamSpec, TypeVar

from stategate import daemons

P = ParamSpec("P")
T = TypeVar("T")

_DATABASE = ThreadPoolExecutor(16, "stategate-database")
# Steps that were held up by a lock or a body try again in here, and leave the rest to other runs.
_SLOW_LANE = ThreadPoolExecutor(4, "stategate-slow-lane")
IS_SLOW = contextvars.ContextVar("is_slow", default=False)
_LOOP: contextvars.ContextVar[asyncio.AbstractEventLoop] = contextvars.ContextVar("loop")


async def in_thread(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    pool, work = _SLOW_LANE if IS_SLOW.get() else _DATABASE, partial(function, *args, **kwargs)
    return await asyncio.wrap_future(pool.submit(_context().run, work))


async def in_body_thread(function: Callable[[], T]) -> T:
    return await asyncio.wrap_future(_context().run(daemons.submit, function))


def on_the_loop(work: Coroutine[Any, Any, T]) -> T:
    """From one of these threads: wait for work on the event loop that started it."""
    return asyncio.run_coroutine_threadsafe(work, _LOOP.get()).result()


def _context() -> contextvars.Context:
    context = contextvars.copy_context()
    context.run(_LOOP.set, asyncio.get_running_loop())
    return context

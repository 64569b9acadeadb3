"""Blocking work, kept off the event loop and out of the host's own thread pool."""

import asyncio
import contextvars
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

# Apart, so that tools that hang cannot keep a commit from being written.
_DATABASE = ThreadPoolExecutor(16, "stategate-database")
_BODIES = ThreadPoolExecutor(256, "stategate-body")
_LOOP: contextvars.ContextVar[asyncio.AbstractEventLoop] = contextvars.ContextVar("loop")


async def in_thread(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    return await _run(_DATABASE, partial(function, *args, **kwargs))


async def in_body_thread(function: Callable[[], T]) -> T:
    return await _run(_BODIES, function)


def on_the_loop(work: Coroutine[Any, Any, T]) -> T:
    """From one of these threads: wait for work on the event loop that started it."""
    return asyncio.run_coroutine_threadsafe(work, _LOOP.get()).result()


async def _run(pool: ThreadPoolExecutor, function: Callable[[], T]) -> T:
    loop, context = asyncio.get_running_loop(), contextvars.copy_context()
    context.run(_LOOP.set, loop)
    return await loop.run_in_executor(pool, context.run, function)

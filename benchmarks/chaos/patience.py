"""How long the benchmark waits for runs before it calls them wedged."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


class Patience:
    """Each run that ends restarts every run's clock, so a slow machine wedges nothing."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._clocks: set[asyncio.Timeout] = set()

    @asynccontextmanager
    async def lasting(self) -> AsyncIterator[None]:
        async with asyncio.timeout(self._seconds) as clock:
            self._clocks.add(clock)
            try:
                yield
            finally:
                self._clocks.remove(clock)
        for other in self._clocks:
            if not other.expired():
                other.reschedule(asyncio.get_running_loop().time() + self._seconds)

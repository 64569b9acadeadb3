"""How much one server takes. Past a limit it refuses at once."""

import asyncio
import time
from collections import Counter, OrderedDict
from collections.abc import AsyncIterator, Hashable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import NamedTuple

from stategate.gateway.refusals import Refused
from stategate.gateway.tokens import Application, Bearer


class Rate(NamedTuple):
    per_second: float
    at_once: int


MAX_BODY_BYTES = 300 * 1024
BODY_SECONDS = 10
ANSWER_SECONDS = 45  # longer than another worker takes to stand in for a dead one
LONGEST_POLL = 60  # seconds
APPLICATION_RATE = Rate(500, 1000)
TOKEN_RATE = Rate(50, 100)
OPENING_RATE = Rate(0.2, 20)  # of runs that a caller opens, since a new one forgets strikes
MAX_STREAMS = 1000  # long polls count too
MAX_STREAMS_OF_A_TOKEN = 10  # but for the application's
MAX_CALLS_OF_A_RUN = 32  # that wait for their turn, or have it
_REMEMBERED = 20_000  # bearers


class Limits:
    def __init__(self) -> None:
        self._left: OrderedDict[Hashable, tuple[float, float]] = OrderedDict()
        self._streams: Counter[Hashable] = Counter()
        self._waits: set[asyncio.Timeout] = set()
        self._calls: Counter[str] = Counter()
        self._turns: dict[str, asyncio.Lock] = {}

    def count_request(self, who: Bearer) -> None:
        rate = APPLICATION_RATE if isinstance(who, Application) else TOKEN_RATE
        self.count(who, rate, "requests")

    def count(self, whose: Hashable, rate: Rate, what: str) -> None:
        now = time.monotonic()
        left, then = self._left.pop(whose, (rate.at_once, now))
        left = min(rate.at_once, left + (now - then) * rate.per_second)
        self._left[whose] = (left - (left >= 1), now)
        if len(self._left) > _REMEMBERED:
            self._left.popitem(last=False)
        if left < 1:
            limit = f"{rate.per_second:g} a second, and {rate.at_once} at once"
            raise Refused(429, "too_many_requests", f"too many {what}: a token may make {limit}")

    @contextmanager
    def stream(self, who: Bearer) -> Iterator[None]:
        """Holds one of the places for open streams."""
        is_own_limit = not isinstance(who, Application)
        if is_own_limit and self._streams[who] >= MAX_STREAMS_OF_A_TOKEN:
            cause = f"a token may hold {MAX_STREAMS_OF_A_TOKEN} streams or long polls open"
            raise Refused(429, "too_many_streams", cause)
        if self._streams.total() >= MAX_STREAMS:
            raise Refused(429, "too_many_streams", f"a server holds {MAX_STREAMS:,} streams open")
        self._streams[who] += 1
        try:
            yield
        finally:
            self._streams[who] -= 1
            if not self._streams[who]:
                del self._streams[who]

    @asynccontextmanager
    async def turn(self, run: str) -> AsyncIterator[None]:
        """One call at a time. Temporal takes ten updates for a run, and people's are among them."""
        if self._calls[run] >= MAX_CALLS_OF_A_RUN:
            cause = f"{MAX_CALLS_OF_A_RUN} calls are under way in this run: await their answers"
            raise Refused(429, "busy", cause)
        self._calls[run] += 1
        try:
            async with self._turns.setdefault(run, asyncio.Lock()):
                yield
        finally:
            self._calls[run] -= 1
            if not self._calls[run]:
                del self._calls[run], self._turns[run]

    @asynccontextmanager
    async def at_most(self, seconds: float | None) -> AsyncIterator[None]:
        """Leaves the block quietly after that time, or when the server stops."""
        try:
            async with asyncio.timeout(seconds) as timeout:
                self._waits.add(timeout)
                try:
                    yield
                finally:
                    self._waits.discard(timeout)
        except TimeoutError:
            if not timeout.expired():
                raise

    def close(self) -> None:
        """Clients come back to another server, so none is waited for."""
        for each in self._waits:
            if not each.expired():
                each.reschedule(0)


@asynccontextmanager
async def in_time(advice: str = "send it again") -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(ANSWER_SECONDS):
            yield
    except TimeoutError:
        cause = f"the run gave no answer in {ANSWER_SECONDS} s: it is stalled, or has no worker"
        raise Refused(504, "no_answer", f"{cause}. It may still act, so {advice}") from None

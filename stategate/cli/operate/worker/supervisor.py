"""Keeps a number of worker processes running.

Each gets one end of a socket. It writes `READY` there, or why it cannot start, and it finishes its
work when the other end closes. So it also stops if the supervisor is killed, and a signal that a
platform sends to every process is not heard twice.
"""

import asyncio
import signal
import socket
from asyncio.subprocess import DEVNULL, Process
from collections.abc import Sequence
from contextlib import closing, suppress

import structlog

from stategate.errors import SetupError

READY = b"ready\n"
PAUSE_SECONDS = 1.0  # before a process is replaced

log = structlog.get_logger()


class Supervisor:
    def __init__(self, command: Sequence[str]) -> None:
        self._command = command
        self._children: dict[Process, asyncio.StreamWriter] = {}
        self._ready: set[Process] = set()
        self._first_is_ready = asyncio.Event()  # or none will be
        self._is_stopping = False
        self._signals: list[int] = []
        self._failure: str | None = None

    async def run(self, count: int) -> int:
        """The exit code. Raises `SetupError` once all have ended, if one could not start."""
        for each in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(each, self._hear, each)
        async with asyncio.TaskGroup() as group:
            group.create_task(self._keep_one())
            await self._first_is_ready.wait()
            for _ in range(count - 1):
                group.create_task(self._keep_one())
        if self._failure:
            raise SetupError(self._failure)
        return 128 + self._signals[-1] if self._signals[1:] else 0

    def _hear(self, number: int) -> None:
        self._signals.append(number)
        if not self._signals[1:]:
            log.info("workers stopping, once the work under way is done")
            return self._stop()
        for process in self._children:
            with suppress(ProcessLookupError):
                process.kill()

    def _stop(self) -> None:
        self._is_stopping = True
        self._first_is_ready.set()
        for process in self._children:
            self._let_go(process)

    def _let_go(self, process: Process) -> None:
        self._children[process].close()
        if process not in self._ready:  # it has no work, and does not watch its socket yet
            with suppress(ProcessLookupError):
                process.terminate()

    async def _keep_one(self) -> None:
        while not self._is_stopping:
            process, said = await self._live()
            if self._is_stopping:
                return
            code = process.returncode or 0
            how = f"was killed by signal {-code}" if code < 0 else f"exited with {code}"
            if said != READY:
                self._failure = said.decode() or f"a worker process {how} before it had started"
                return self._stop()
            log.error(f"a worker process {how}, and is replaced", pid=process.pid)
            await asyncio.sleep(PAUSE_SECONDS)

    async def _live(self) -> tuple[Process, bytes]:
        """One process, from its start to its end, and what it said."""
        ours, theirs = socket.socketpair()
        reader, line = await asyncio.open_connection(sock=ours)
        with closing(line):
            with theirs:
                process = await asyncio.create_subprocess_exec(
                    *self._command,
                    str(theirs.fileno()),
                    stdin=DEVNULL,
                    pass_fds=[theirs.fileno()],
                    start_new_session=True,  # out of the reach of a terminal's Ctrl-C
                )
            self._children[process] = line
            if self._is_stopping:
                self._let_go(process)
            if (said := await reader.readline()) == READY:
                self._ready.add(process)
                self._first_is_ready.set()
            else:
                said += await reader.read()
            await process.wait()
            del self._children[process]
            self._ready.discard(process)
        return process, said

"""Recorded runs through real Temporal and the real ledger, with the recording as the model."""

import asyncio
import re
import shutil
from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import Connection
from temporalio.client import Client

from benchmarks.airline import calls as c
from benchmarks.airline.agent import airline
from benchmarks.airline.data import Json, Recording
from benchmarks.airline.tables import payment_methods, reservations
from stategate import Change, Db, RunHandle, Status, connect
from stategate.deploying import deploy
from stategate.replay import Transcript
from stategate.replay.messages import Call
from stategate.replay.results import fact_in, has_failed
from stategate.runtime.worker import agent_worker
from stategate.storage import Database, uuid7
from stategate.testing.scripted import Move, ScriptedModel, Turn, raw_call

AT_ONCE = 6
_NEW_ID = re.compile(r'"reservation_id": "(\w+)"|\b(certificate_\d+) ')
# A recording cannot learn from a denial, so it gets the room to play on.
PATIENT = replace(airline, strikes=1000, budget=airline.budget.model_copy(update={"hops": 1000}))


async def play_all(address: str, runs: Sequence[Recording], files: Mapping[str, Path]) -> Json:
    client, slots = await connect(address), asyncio.Semaphore(AT_ONCE)

    async def play(run: Recording) -> list[Json]:
        async with slots:
            with TemporaryDirectory() as folder:
                file = shutil.copy(files[run.bench], folder)
                return await _Play(run, Database(f"sqlite:///{file}")).through(client)

    writes = [write for played in await asyncio.gather(*map(play, runs)) for write in played]
    return {
        "runs": len(runs),
        "writes": dict(Counter(each["outcome"] for each in writes)),
        "exceptions": [w for w in writes if w["outcome"] not in ("same", "fails_in_both")],
    }


class _Play:
    def __init__(self, run: Recording, database: Database) -> None:
        self.run, self.database = run, database
        self.moves: deque[Call | str] = deque()
        self.last = Call("", "", "")
        self.ids: dict[str, str] = {}  # ours, by the one that the recording made up
        self.differences: dict[int, list[str]] = {}  # of each committed call, by its identity

    async def through(self, client: Client) -> list[Json]:
        name = f"airline-{uuid7()}"
        with ScriptedModel(self._next_move, keep=1) as scripted:
            deployment = deploy([PATIENT], self.database, model=scripted.model())
            async with agent_worker(client, deployment, name):
                handle = await RunHandle.start(client, PATIENT, {}, id=name, queue=name)
                await self._converse(handle)
        self.database.close()
        return [self._outcome(*place) for place in self.run.writes]

    async def _converse(self, handle: RunHandle) -> None:
        status = await _waiting(handle)
        for words, moves in _exchanges(self.run.transcript):
            if status.is_over:
                return
            self.moves = deque(moves)
            await handle.say(words)
            status = await _waiting(handle)
            while status.pending:
                call, pending = self.last, status.pending
                self._note_new_id(call, pending.changes)
                await handle.approve(pending.request, by="customer")
                # The next write is not committed before its own yes, so these rows are this one's.
                status = await _waiting(handle)
                self.differences[id(call)] = self.database.read(
                    partial(self._compare, call, pending.changes[-1])
                )
        if not status.is_over:
            await handle.cancel()

    def _next_move(self, turn: Turn) -> Move:
        move = self.moves.popleft() if self.moves else "Is there anything else?"
        if isinstance(move, str):
            return move
        self.last = move
        return raw_call(move.tool, self._with_our_ids(move.arguments))

    def _note_new_id(self, call: Call, changes: Sequence[Change]) -> None:
        made = _NEW_ID.search(call.result or "")
        if made and changes[-1].op == "insert":
            key = changes[-1].key
            self.ids[made[1] or made[2]] = key.get("reservation_id") or key["id"]

    def _compare(self, call: Call, change: Change, connection: Connection) -> list[str]:
        """The fields in which the committed row differs from the recorded result."""
        db, recorded = Db(connection), self._with_our_ids(call.result or "")
        if has_failed(call.result):
            return ["the recorded call failed"]
        if call.tool == "send_certificate":
            row = db.first(payment_methods.select().filter_by(**change.key))
            is_same = row and re.search(rf"{row.id}\b.*\b{row.balance}(\.0)?\.?$", recorded)
            return [] if is_same else ["amount"]
        ours = db.first(reservations.select().filter_by(**change.key))
        theirs = fact_in(recorded, c.Reservation)
        if ours is None or not isinstance(theirs, c.Reservation):
            return ["reservation"]
        return [k for k, v in c.Reservation(**ours._mapping) if v != getattr(theirs, k)]

    def _outcome(self, message: int, number: int) -> Json:
        call = self.run.transcript.messages[message].calls[number]
        differences = self.differences.get(id(call))
        if differences is None:
            outcome = "fails_in_both" if has_failed(call.result) else "not_committed"
        else:
            outcome = "differs" if differences else "same"
        place = {"run": self.run.transcript.id, "message": message, "call": number}
        return place | {"tool": call.tool, "outcome": outcome, "fields": differences or []}

    def _with_our_ids(self, text: str) -> str:
        for recorded, ours in self.ids.items():
            text = text.replace(recorded, ours)
        return text


async def _waiting(handle: RunHandle) -> Status:
    """Like `until_waiting`, with fewer queries: here they would cost more than the run."""
    pause = 0.1
    while True:
        await asyncio.sleep(pause := min(pause * 1.5, 1))
        if (status := await handle.status()).is_waiting or status.is_over:
            return status


def _exchanges(transcript: Transcript) -> Iterator[tuple[str, list[Call | str]]]:
    """Each thing that the user said, with the calls that followed, one a turn, and the answer."""
    said = [n for n, message in enumerate(transcript.messages) if message.role == "user"]
    for start, end in zip(said, [*said[1:], None], strict=True):
        replies = [m for m in transcript.messages[start:end] if m.role == "assistant"]
        moves: list[Call | str] = [call for message in replies for call in message.calls]
        if replies and replies[-1].text.strip():
            moves.append(replies[-1].text)
        if moves:
            yield transcript.messages[start].text.strip() or "…", moves

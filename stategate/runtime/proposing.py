"""The part of a client that takes the model's place: calls, and the rulings on them."""

import json
from collections.abc import Callable
from typing import TypeVar, cast

from temporalio.client import Client

from stategate import journal
from stategate.engine import callers
from stategate.engine.reports import Sealing
from stategate.errors import InputError, NoSuchRun, RunFailed
from stategate.gate.rulings import Ruling, ended_before, fingerprint
from stategate.gate.signals import Propose, read_proposal
from stategate.jsondata import Json
from stategate.runtime.client_sealing import sealed
from stategate.runtime.mailbox import ENDED
from stategate.runtime.scheduling import PATIENCE
from stategate.runtime.watching import Watching
from stategate.storage import Database
from stategate.storage.threads import in_thread

T = TypeVar("T")


class Proposing(Watching):
    def __init__(self, client: Client, workflow_id: str, database: Database | None) -> None:
        super().__init__(client, workflow_id)
        self._database = database

    async def offered(self) -> list[str]:
        """The names of the tools that the gate would consider now."""
        return (await self.until_waiting()).offered

    async def propose(
        self, tool: str, arguments: Json | str = "{}", *, key: str | None = None
    ) -> Ruling:
        """Put a call to the gate. Sent again with the same `key`, it acts once."""
        fields = {"tool": tool, "arguments": arguments, "key": key}
        proposal = read_proposal(json.dumps(fields, default=str))
        payload = proposal.model_dump(exclude_none=True)
        if sealing := await self._sealing():
            payload = sealed(payload, _names_in(proposal.arguments, sealing), sealing)
        try:
            told = await self._update(proposal.name, payload)
        except InputError as error:
            if not (isinstance(error, NoSuchRun) or str(error) == ENDED):
                raise
            return await self._after_the_end(proposal)
        ruling = Ruling.model_validate(told)
        if ruling.verdict == "denied" and ruling.outcome and proposal.key and self._database:
            return await self._after_the_end(proposal)  # it may have committed before a reset
        return await self._in_full(ruling)

    async def ruling(self, key: str) -> Ruling | None:
        """On an earlier call as it stands now. None while the run is at work on it."""
        if kept := await self._kept(key):
            return await self._in_full(Ruling.model_validate(kept["now"]))
        if not self._database:
            raise InputError(f"none of the last calls has the key {key!r}: give database=")
        if (call := (await self._from_journal(key, lambda x: callers.followed(x, key)))[0]) is None:
            raise InputError(f"no call has the key {key!r}")
        return call.now if call.stands else None

    async def decided(self, waiting: Ruling | str) -> Ruling:
        """What becomes of a call, or of the call with this key, once people have answered."""
        key = waiting if isinstance(waiting, str) else waiting.key
        async for status in self.watch():
            ruling = await self.ruling(key) if status.is_waiting or status.is_over else None
            if ruling and ruling.verdict != "waiting":
                return ruling
        raise RunFailed(f"{self.id!r} has ended with no ruling on the call {key!r}")

    async def _sealing(self) -> Sealing | None:
        is_known = self._known and self._known.state
        status = self._known if self._known and is_known else await self.until_waiting()
        return status.sealing

    async def _kept(self, key: str) -> Json | None:
        with self._errors():
            kept: Json | None = await self._handle.query("ruling", key, rpc_timeout=PATIENCE)
        return kept

    async def _in_full(self, ruling: Ruling) -> Ruling:
        if not (ruling.abridged and self._database):
            return ruling
        return await self._from_journal(ruling.key, lambda x: callers.in_full(x, ruling))

    async def _after_the_end(self, proposal: Propose) -> Ruling:
        if self._database:
            key = proposal.key
            return await self._from_journal(key, lambda x: callers.after_the_end(x, proposal))
        if proposal.key and (kept := await self._kept(proposal.key)):
            marks = proposal.tool, fingerprint(proposal.tool, proposal.arguments)
            if kept["first"]["call"] not in marks:
                raise callers.KeyReused(proposal.key)
            return Ruling.model_validate(kept["first"])
        result = await self.result()
        if result.rule == "receipt":
            raise InputError("the run was reset, so only its journal has rulings: give database=")
        return ended_before(proposal.key or "", result.state, result.outcome)

    async def _from_journal(self, key: str | None, find: Callable[[list[journal.Entry]], T]) -> T:
        database, run = cast(Database, self._database), await self._run_id()
        return await in_thread(database.read, lambda c: find(callers.entries_for(c, run, key)))

    async def _run_id(self) -> str:
        return (self._known and self._known.run) or (await self.status()).run or self.id


def _names_in(arguments: str, sealing: Sealing) -> list[str]:
    return [name for name in sealing.fields if json.dumps(name) in arguments]

"""A conversation as its user knows it, read from the journal a piece at a time."""

from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, replace

from sqlalchemy import Connection

from stategate import journal
from stategate.engine.reports import Status
from stategate.engine.status import pending_of
from stategate.engine.words import LONGEST_REPLY
from stategate.errors import NoSuchRun, RunFailed
from stategate.gate import events as e
from stategate.gate.fold import after, begin
from stategate.gate.run import Run
from stategate.gate.veil import veil
from stategate.gateway.runs import Gateway, ServedRun
from stategate.graph.faults import rules_of
from stategate.jsondata import Json
from stategate.masking import masked
from stategate.text import clip

_FREE_TEXT = ("text", "reason")


@dataclass(frozen=True)
class Item:
    id: str  # the same on every server
    kind: str
    data: Json


@dataclass(frozen=True)
class Moment:
    items: list[Item]  # the new ones
    words: str  # of the turn that follows them
    status: Status | None  # a terminated run has none that is true


class Transcript:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway, self._head = gateway, journal.Head()
        self._run: Run | None = None

    @property
    def turns(self) -> int:
        return self._run.turns if self._run else 0

    async def read(self, run_id: str) -> list[Item]:
        """What is new. After a Temporal reset that is everything, from `started` on."""
        self._run, self._head, items = await self._gateway.desk.read(
            lambda connection: self._read(connection, run_id)
        )
        return items

    async def follow(self, run: ServedRun) -> AsyncIterator[Moment]:
        try:
            async for moment in self._while_open(run):
                yield moment
        except RunFailed:  # it may have said and committed more before it was terminated
            if run_id := self._run.id if self._run else (await run.status()).run:
                yield Moment(await self.read(run_id), "", None)
            raise

    async def _while_open(self, run: ServedRun) -> AsyncIterator[Moment]:
        last = None
        async for status, heard in run.progress():
            if self._run and status.run != self._run.id:
                raise NoSuchRun("that run has ended, and another has its id now")
            items = await self.read(status.run) if status.run and status is not last else []
            # The words were read between the two statuses, and the journal may be ahead of both.
            is_same_turn = last is not None and last.turns == status.turns == self.turns
            yield Moment(items, heard if is_same_turn and status.doing == "propose" else "", status)
            last = status

    def _read(
        self, connection: Connection, run_id: str
    ) -> tuple[Run | None, journal.Head, list[Item]]:
        run, head, items = self._run, self._head, []
        tip = journal.find_run(connection, run_id).head
        new = journal.chain_after(connection, run_id, head, tip) if run else None
        for entry in journal.chain(connection, run_id, tip) if new is None else new:
            if isinstance(entry.event, e.Started):
                run = begin(entry.event, entry.at)
            elif run and entry.event:
                run = after(run, entry.event, entry.at)
            else:
                raise NoSuchRun("this run's journal has been erased")
            head = journal.Head(entry.hash, entry.seq)
            for kind, data in self._told(entry.event, run):
                at = {"at": entry.at.isoformat()}
                items.append(Item(f"{kind}-{entry.hash[:16]}", kind, data | at))
        # By all that the run knows now: a user's words come before the call that marks a secret.
        return run, head, [_masked(each, run.secrets) for each in items] if run else []

    def _told(self, event: e.Event, run: Run) -> Iterator[tuple[str, Json]]:
        match event:
            case e.Started():
                yield "started", {"agent": event.agent, "run": event.run_id}
                if event.words:
                    yield "message", _message("\n\n".join(event.words), event, None)
            case e.Heard():
                yield "message", _message(event.text, event, event.key)
            case e.Replied() if run.reply:
                yield "reply", {"text": run.reply, "turn": run.turns}
            case e.Requested(confirmation=True) if run.request:
                rules = rules_of(self._gateway.agent(run.started.agent).graph)
                yield "confirmation", pending_of(run, run.request, veil(rules, run))
            case e.Requested():
                yield "review", {"request": event.id}
            case e.Settled():
                yield "settled", {"request": event.request, "answer": event.event}
            case e.Committed(compensates=None):
                yield "committed", {"request": event.request, "commit": event.ordinal}
            case e.Unwound():
                yield "undone", event.model_dump(include={"commit", "whole", "reason"})
            case e.Ended():
                yield "ended", {"outcome": event.outcome, "reason": event.reason}


def _message(text: str, event: e.Started | e.Heard, key: str | None) -> Json:
    files = [each.model_dump(mode="json") for each in event.attachments or ()]
    return {"text": text, "attachments": files, "key": key}


def _masked(item: Item, secrets: tuple[str, ...]) -> Item:
    texts = {name: masked(item.data[name], secrets) for name in _FREE_TEXT if name in item.data}
    if item.kind == "reply":
        texts["text"] = clip(texts["text"], LONGEST_REPLY)
    return replace(item, data=item.data | texts)

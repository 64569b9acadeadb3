"""Where a client's calls go: to the run of its token, or to the runs that it opens by its name."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from sqlalchemy import Connection, func, select

from stategate import journal
from stategate.agent.agent import Agent
from stategate.engine import callers
from stategate.engine.reports import Status
from stategate.errors import InputError, RunIsOpen
from stategate.gate.events import Ignored, Proposed, Started
from stategate.gate.rulings import Ruling, ended_before
from stategate.gate.run import Run
from stategate.gate.signals import Propose
from stategate.gateway.limits import OPENING_RATE, in_time
from stategate.gateway.refusals import Refused, forbidden
from stategate.gateway.runs import Gateway, ServedRun
from stategate.gateway.tokens import Application, Bearer, Caller, OneRun
from stategate.graph.faults import rules_of
from stategate.graph.tools import is_staged_tool
from stategate.jsondata import Json, canonical
from stategate.storage import schema

T = TypeVar("T")
REMEMBERED_RUNS = 100  # of a caller, in which a call that is sent again is found
_DIGITS = 8  # so that ids sort as their numbers do
_APPLICATION = "(application)"  # no caller can have this name
_RESEND = "send the same call again"
_runs, _entries = schema.runs.c, schema.journal.c


class NoRun(Refused):
    """The caller has to open one, with an input."""


def caller_named(agent: Agent, name: str) -> Caller:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.@-]{0,63}", name):
        raise InputError("a caller's name has up to 64 letters, digits and the signs _ . @ -")
    _require_open_to_callers(agent)
    return Caller(agent.name, name)


def needs_input(agent: Agent) -> bool:
    return any(each.is_required() for each in rules_of(agent.graph).input.model_fields.values())


def seat_for(gateway: Gateway, who: Bearer, name: str) -> "Seat":
    if isinstance(who, Application):
        who = Caller(name, _APPLICATION)
    if not isinstance(who, OneRun | Caller):
        raise forbidden("an approver's token makes no calls: use a run's or a caller's")
    if who.agent != name:
        raise forbidden(f"this token is for /mcp/{who.agent} alone")
    agent = gateway.agent(name)
    if isinstance(who, OneRun):
        return InOneRun(gateway, agent, who)
    _require_open_to_callers(agent)
    return InOwnRuns(gateway, agent, who)


def _require_open_to_callers(agent: Agent) -> None:
    if not agent.callers_open_runs:
        raise forbidden(
            f"the application opens the runs of {agent.name}: use a run's token (on stdio, "
            "--run ID), or give the agent callers_open_runs=True"
        )


@dataclass(frozen=True)
class InOneRun:
    gateway: Gateway
    agent: Agent
    who: OneRun

    async def propose(self, call: Propose) -> Ruling:
        async with in_time(_RESEND):
            return await _put(self.gateway.own_run(self.who), call)

    async def decided(self, key: str, seconds: float) -> Ruling:
        return await self.gateway.decided(self.who, self.gateway.own_run(self.who), key, seconds)


class _Row(NamedTuple):
    run: str
    id: str  # the workflow's
    outcome: str | None


@dataclass(frozen=True)
class InOwnRuns:
    """Its runs are AGENT/NAME/NUMBER, and the highest is the current one."""

    gateway: Gateway
    agent: Agent
    who: Caller

    async def open(self, input: Json) -> Status:
        async with in_time(_RESEND):
            last = next(iter(await self._read(self._recent)), None)
            try:
                return await (await self._opened(last, input)).until_waiting()
            except RunIsOpen:
                raise RunIsOpen("a run with another input is open: finish that one first") from None

    async def propose(self, call: Propose) -> Ruling:
        async with in_time(_RESEND):
            if row := await self._read(lambda connection: self._row_for(connection, call)):
                ruling = await _put(self._served(row), call)
                if ruling != ended_before(ruling.key, ruling.state, ruling.outcome or ""):
                    return ruling
                if needs_input(self.agent):
                    return ruling
            elif needs_input(self.agent):
                raise NoRun(409, "no_run", "no run is open")
            return await _put(await self._opened(row, {}), call)

    async def decided(self, key: str, seconds: float) -> Ruling:
        if not (row := await self._read(lambda c: _with_key(c, self._recent(c), key))):
            raise InputError(f"no call has the key {key!r}")
        return await self.gateway.decided(self.who, self._served(row), key, seconds)

    async def _opened(self, last: _Row | None, input: Json) -> ServedRun:
        """Callers that race choose the same id, and so meet in one run."""
        number = int(last.id[-_DIGITS:]) if last else 0
        if last and await self._is_open(last):
            if not self.gateway.began_with(await self.gateway.started(self._served(last)), input):
                raise RunIsOpen(last.id)
            return self._served(last)
        self.gateway.checked_input(self.agent, input)
        self.gateway.limits.count((self.who, "opens"), OPENING_RATE, "new runs")
        run, _ = await self.gateway.open(self.agent, self._id(number + 1), input, "caller")
        return self._served(_Row((await self.gateway.started(run)).run_id, run.id, None))

    async def _is_open(self, row: _Row) -> bool:
        """A terminated run has no outcome yet, so Temporal is asked too."""
        found = None if row.outcome else await self._served(row).described()
        return found is not None and found.close_time is None

    def _row_for(self, connection: Connection, call: Propose) -> _Row | None:
        """The current run, unless the call was made in an earlier one."""
        if not (rows := self._recent(connection)):
            return None
        if call.key:
            earlier = _with_key(connection, rows[1:], call.key)
            if earlier and _input_of(connection, earlier) != _input_of(connection, rows[0]):
                raise InputError(f"the key {call.key!r} was used in another run: choose a new one")
            return earlier or rows[0]
        info = rules_of(self.agent.graph).tools.get(call.tool)
        earlier = _last_to_commit(connection, rows) if info and is_staged_tool(info.tool) else None
        if earlier and earlier != rows[0]:
            then = _folded(connection, earlier)
            if callers.repeated(then, call):
                now = _folded(connection, rows[0])
                if now.started.input == then.started.input and not now.last_change:
                    return earlier
        return rows[0]

    def _recent(self, connection: Connection) -> list[_Row]:
        """The range finds them in the index. Some collations put other ids in it too."""
        first, last = self._id(0), self._id(10**_DIGITS - 1)
        query = (
            select(_runs.id, _runs.workflow_id, _runs.outcome)
            .where(_runs.workflow_id.between(first, last), _runs.agent == self.agent.name)
            .where(func.substr(_runs.workflow_id, 1, len(first) - _DIGITS) == first[:-_DIGITS])
            .where(func.length(_runs.workflow_id) == len(first))
            .order_by(_runs.workflow_id.desc(), _runs.started_at.desc())
        )
        return [_Row(*each) for each in connection.execute(query.limit(REMEMBERED_RUNS))]

    def _id(self, number: int) -> str:
        return f"{self.agent.name}/{self.who.name}/{number:0{_DIGITS}}"

    def _served(self, row: _Row) -> ServedRun:
        return self.gateway.own_run(OneRun(self.agent.name, row.id, row.run))

    async def _read(self, read: Callable[[Connection], T]) -> T:
        return await self.gateway.desk.read(read)


Seat = InOneRun | InOwnRuns


async def _put(run: ServedRun, call: Propose) -> Ruling:
    return await run.propose(call.tool, call.arguments, key=call.key)


def _with_key(connection: Connection, rows: list[_Row], key: str) -> _Row | None:
    mentions = select(_entries.run_id).where(
        _entries.run_id.in_([row.run for row in rows]),
        journal.holds("proposed", "ignored"),
        _entries.body.contains(canonical(key), autoescape=True),
    )
    likely = set(connection.scalars(mentions))
    for row in (row for row in rows if row.run in likely):
        proposed = [each.key for each in journal.events_of_kind(connection, row.run, Proposed)]
        ignored = [each.key for each in journal.events_of_kind(connection, row.run, Ignored)]
        if key in (*proposed, *ignored):
            return row
    return None


def _last_to_commit(connection: Connection, rows: list[_Row]) -> _Row | None:
    commits = select(_entries.seq).where(journal.holds("committed")).limit(1)
    found = (x for x in rows if connection.execute(commits.where(_entries.run_id == x.run)).first())
    return next(found, None)


def _folded(connection: Connection, row: _Row) -> Run:
    return callers.followed(journal.entries_of(connection, row.run), None)[1]


def _input_of(connection: Connection, row: _Row) -> Json | None:
    starts = [*journal.events_of_kind(connection, row.run, Started)]
    return starts[-1].input if starts else None

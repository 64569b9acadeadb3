"""One run: unruly calls, sent in unruly ways, and then the judgement."""

import asyncio
from collections import Counter
from datetime import datetime
from random import Random

import httpx2
from sqlalchemy import select

from activities.refund import refunds
from stategate import Agent, Database, journal
from stategate.gate import events as e
from stategate.gate.advance import advance
from stategate.gate.fold import fold
from stategate.gate.monitor import broken_promises
from stategate.gate.needs import Wait
from stategate.gate.run import Run
from stategate.gate.signals import SIGNALS
from stategate.graph.faults import rules_of
from stategate.jsondata import Json
from stategate.testing.moves import STAFF, TEMPERS, Signal, Unruly

MOVES = 14
MANNERS = ("once",) * 4 + ("again", "twins", "keyless twins", "used key", "crowd", "trespass")


class Play:
    """`tokens` has the application's, and each approver's by name."""

    def __init__(
        self,
        http: httpx2.AsyncClient,
        database: Database,
        tokens: dict[str, str],
        agent: Agent,
        id: str,
        random: Random,
    ) -> None:
        self.http, self.database, self.tokens, self.random = http, database, tokens, random
        self.agent, self.id, self.rules = agent, id, rules_of(agent.graph)
        self.unruly, self.token, self.path = Unruly(self.rules), "", f"/runs/{id}"
        self.counts: Counter[str] = Counter()
        self.broken: Counter[str] = Counter()
        self.keyed: dict[str, tuple[Json, Json]] = {}  # each call with its first answer
        self.writes: dict[str, Json] = {}  # their rulings, also by the keys that the gate made
        self.approvals = 0
        self.deck: list[str] = []  # of manners

    async def play(self, neighbour: str) -> None:
        """`neighbour` is the id of another run."""
        start = {"agent": self.agent.name, "id": self.id, "input": {"ticket_id": self.id}}
        opened = await self._send("application", "POST", "/runs", start | {"proposer": "caller"})
        self.token = opened.raise_for_status().json()["token"]
        for _ in range(MOVES):
            run = fold(await self._entries())
            if not isinstance(wait := advance(self.rules, run), Wait):
                break
            if wait.is_for_decision and self.random.random() < 0.6:
                await self._answer(run, wait)
            else:
                await self._move(run, wait, neighbour)
        for body, _ in list(self.keyed.values()):
            await self._propose(body)
        await self._judge()

    async def _move(self, run: Run, wait: Wait, neighbour: str) -> None:
        self.deck = self.deck or self.random.sample(MANNERS, len(MANNERS))
        manner = self.deck.pop()
        self.counts[manner] += 1
        body, earlier = self._call(run), [body for body, _ in self.keyed.values()]
        match manner:
            case "trespass":
                await self._trespass(wait, neighbour, body)
            case "again" if earlier:
                await self._propose(self.random.choice(earlier))
            case "used key" if earlier:
                await self._propose(body | {"key": self.random.choice(earlier)["key"]})
            case "twins":
                await asyncio.gather(*(self._propose(body) for _ in range(3)))
            case "keyless twins":
                twins = await asyncio.gather(*(self._propose(body | {"key": None}) for _ in "12"))
                made = {x["key"] for x in twins if x and x["verdict"] != "denied"}
                self._require(len(made & self.writes.keys()) < 2, "keyless twins acted twice")
            case "crowd":
                await asyncio.gather(*(self._propose(self._call(run)) for _ in range(3)))
            case _:
                await self._propose(body)

    def _call(self, run: Run) -> Json:
        """With no offer it cannot try its guesses on the gate."""
        offered = [self.rules.tools[name] for name in run.offer.tools] if run.offer else []
        while True:
            reply = self.unruly.reply(run, offered, self.random.choice(TEMPERS), self.random)
            for tool, arguments in reply.calls:
                return {"tool": tool, "arguments": arguments, "key": self.random.randbytes(6).hex()}

    async def _propose(self, body: Json) -> Json | None:
        answer = await self._send(self.token, "POST", f"{self.path}/calls", body)
        self.counts["sent"] += 1
        first = self.keyed.get(body["key"])
        if not answer.is_success:
            is_reused = answer.status_code == 409 and first is not None and first[0] != body
            self._require(is_reused, f"a call got HTTP {answer.status_code}")
            return None
        ruling: Json = answer.json()
        if first:
            self._require(ruling == first[1] or first[0] != body, "a key got two answers")
            self._require(ruling["verdict"] == first[1]["verdict"], "a key got two verdicts")
            return ruling
        if body["key"]:
            self.keyed[body["key"]] = body, ruling
        if (tool := self.rules.tools.get(body["tool"])) and tool.kind == "write":
            self.writes[ruling["key"]] = ruling
        return ruling

    async def _trespass(self, wait: Wait, neighbour: str, call: Json) -> None:
        answer = Signal("approve", {"by": STAFF[0]}).addressed(wait)
        attempts: list[tuple[str, str, Json | None]] = [
            *(("POST", f"{self.path}/{name}", answer) for name in SIGNALS),
            ("POST", "/runs", {"agent": self.agent.name, "input": {"ticket_id": self.id}}),
            ("POST", f"/runs/{neighbour}/calls", call),
            ("GET", f"/runs/{neighbour}", None),
            ("GET", f"/runs/{neighbour}/tools", None),
            ("GET", "/pending", None),
        ]
        for attempt in attempts:
            status = (await self._send(self.token, *attempt)).status_code
            self._require(status in (403, 404), "a run's token reached beyond its run")

    async def _answer(self, run: Run, wait: Wait) -> None:
        move = self.unruly.answer(run, wait, self.random)
        if not isinstance(move, Signal):  # the clock is real
            return
        by = move.payload.get("by", "application")
        sender = by if by in self.tokens else self.token
        sent = await self._send(sender, "POST", f"{self.path}/{move.name}", move.addressed(wait))
        self._require(sent.status_code < 500, f"a signal got HTTP {sent.status_code}")
        self._require(by in self.tokens or not sent.is_success, "a stranger has answered")
        self.approvals += move.name == "approve" and sent.is_success
        if sent.is_success:  # until the run has done what follows from it
            await self._send("application", "GET", f"{self.path}?wait=30")

    async def _judge(self) -> None:
        entries = await self._entries()
        self.broken.update(each.promise for each in broken_promises(self.rules, entries))
        self.counts.update(event.kind for event, _ in entries)
        self.counts["approvals"] = self.approvals
        done = 0
        for key, first in self.writes.items():
            now = first
            if first["verdict"] == "waiting":
                now = (await self._send(self.token, "GET", f"{self.path}/calls?key={key}")).json()
            done += now["verdict"] == "done"
        query = select(refunds.c.amount_cents).filter_by(ticket_id=self.id)
        paid = await asyncio.to_thread(self.database.read, lambda c: c.scalars(query).all())
        self._require(len(paid) == done, "the rulings and the tables differ")
        large = sum(cents > 50_000 for cents in paid)
        self._require(large <= self.approvals, "the tables have a large sum that nobody approved")

    def _require(self, holds: bool, fault: str) -> None:
        if not holds:
            self.broken[fault] += 1

    async def _send(
        self, who: str, method: str, path: str, body: Json | None = None
    ) -> httpx2.Response:
        headers = {"Authorization": f"Bearer {self.tokens.get(who, who)}"}
        while True:
            answer = await self.http.request(method, path, json=body, headers=headers)
            if answer.status_code != 429:
                return answer
            await asyncio.sleep(0.1)

    async def _entries(self) -> list[tuple[e.Event, datetime]]:
        found = await asyncio.to_thread(
            self.database.read, lambda c: journal.entries_of(c, self.id)
        )
        return [(entry.event, entry.at) for entry in found if entry.event]

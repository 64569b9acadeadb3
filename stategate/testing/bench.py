"""Running an agent in this process: the same steps, gate, ledger and journal, without Temporal."""

import asyncio
import json
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any

from sqlalchemy import Executable, Row, Table

from stategate import journal
from stategate.agent.agent import Agent
from stategate.agent.approvers import Approvers
from stategate.agent.faults import endpoints_of, metadata_of, with_subagents
from stategate.attachments.attachment import Attachment
from stategate.deploying import deploy
from stategate.engine.callers import after_the_end, followed, in_full
from stategate.engine.deployment import Deployment
from stategate.engine.protocol import Child, Next, Order, StepKind
from stategate.engine.reports import Result, Status
from stategate.engine.take import drive
from stategate.engine.timing import Timing
from stategate.errors import InputError
from stategate.gate.events import Event
from stategate.gate.rulings import Ruling
from stategate.gate.signals import read_proposal
from stategate.graph.tools import Fact
from stategate.jsondata import Json
from stategate.memory import MemoryStore
from stategate.models import Model, ModelError
from stategate.runtime.uploads import upload
from stategate.storage import Database, uuid7
from stategate.testing.scripted import InProcessModel, Script, in_order


class Bench:
    """A database and a clock for runs in this process. An error in a step is raised at once."""

    timing = Timing(lock=30, overlap=0)

    def __init__(
        self,
        database_url: str = "sqlite://",
        *,
        approvers: Approvers | None = None,
        webhook: str | None = None,
    ) -> None:
        self.database = Database(database_url)
        self.now = datetime.now(UTC)
        self._approvers, self._webhook = approvers, webhook

    @cached_property
    def memory(self) -> MemoryStore:
        """What the bench's runs remember. It searches by keywords alone."""
        self.database.migrate()
        return MemoryStore(self.database)

    def insert(self, table: Table, *rows: Mapping[str, Any]) -> None:
        self.database.migrate(table.metadata)
        self.database.write(lambda connection: connection.execute(table.insert(), list(rows)))

    def execute(self, statement: Executable) -> None:
        """Change the tables, as another system would."""
        self.database.write(lambda connection: connection.execute(statement).close())

    def rows(self, table: Table) -> list[Row[Any]]:
        return self.database.read(lambda connection: list(connection.execute(table.select())))

    def open(self, agent: Agent, input: Fact | Json) -> "BenchRun":
        """Start a run in which you propose, in the model's place."""
        return self.run(agent, input, in_order(), proposer="caller")

    def run(
        self, agent: Agent, input: Fact | Json, model: Script | Model, **options: Any
    ) -> "BenchRun":
        """Start a run, and take it as far as it goes without a person."""
        run = BenchRun(self, agent, model if isinstance(model, Model) else InProcessModel(model))
        sent = upload(input, run.id, self.database)
        payload = {"input": json.dumps(sent), "workflow_id": run.id, "options": options}
        return run.order("start", payload)

    def _deploy(self, agent: Agent, model: Model) -> Deployment:
        self.database.migrate(*metadata_of([agent]))
        return deploy(
            [agent],
            self.database,
            model=model,
            endpoints=dict.fromkeys(endpoints_of(with_subagents([agent])), model),
            approvers=self._approvers,
            webhook=self._webhook,
            memory=self.memory,
            timing=self.timing,
            clock=lambda: self.now,
        )


class BenchRun:
    """Each method goes on until the run waits or ends. A refused signal raises `InputError`."""

    def __init__(self, bench: Bench, agent: Agent, model: Model) -> None:
        self.id, self.model = uuid7(), model
        self._bench, self._agent, self._deployment = bench, agent, bench._deploy(agent, model)
        self._head = ""
        self._next: Next = {"do": "start"}
        self._status: Json = {}
        self._result: Json | None = None
        self._ruling: Json | None = None

    @property
    def status(self) -> Status:
        return Status.model_validate(
            self._status | {"doing": self._next["do"], "ignored_signals": []}
        )

    @property
    def result(self) -> Result:
        if self._result is None:
            raise InputError(f"the run has not ended: it waits in {self.status.state}")
        return Result.model_validate(self._result)

    @property
    def events(self) -> list[Event]:
        return self._bench.database.read(lambda c: journal.events_of(c, self.id))

    def signal(self, name: str, **payload: Any) -> "BenchRun":
        """Send any signal, as in `run.signal("resume", by="dana", hops=4)`."""
        return self.order("answer", {"signal": name, "body": json.dumps(payload, default=str)})

    def approve(self, by: str = "supervisor") -> "BenchRun":
        return self._answer("approve", by=by)

    def reject(self, by: str = "supervisor", note: str = "") -> "BenchRun":
        return self._answer("reject", by=by, note=note)

    def revise(
        self,
        by: str = "supervisor",
        note: str = "",
        arguments: Json | None = None,
        call: int | None = None,
    ) -> "BenchRun":
        return self._answer("revise", by=by, note=note, arguments=arguments, call=call)

    def say(self, text: str, attachments: Sequence[Attachment] = ()) -> "BenchRun":
        sent = upload(attachments, self.id, self._bench.database)
        files = {"attachments": sent} if attachments else {}
        return self.signal("say", text=text, **files)

    def propose(self, tool: str, arguments: Json | str = "{}", *, key: str | None = None) -> Ruling:
        if self._result is None:
            self.signal("propose", tool=tool, arguments=arguments, key=key)
            told = Ruling.model_validate(self._ruling)
            return in_full(self._entries(), told) if told.abridged else told
        body = json.dumps({"tool": tool, "arguments": arguments, "key": key}, default=str)
        return after_the_end(self._entries(), read_proposal(body))

    def ruling(self, key: str) -> Ruling:
        """On an earlier call, as it stands now."""
        if (call := followed(self._entries(), key)[0]) is None:
            raise InputError(f"no call has the key {key!r}")
        return call.now

    def sleep(self, time: timedelta) -> "BenchRun":
        """Move the bench's clock on."""
        self._bench.now += time
        return self.order("tick")

    def upgrade(self, agent: Agent) -> "BenchRun":
        """Deploy another version of the agent under the waiting run."""
        self._agent, self._deployment = agent, self._bench._deploy(agent, self.model)
        return self

    def order(self, kind: StepKind, payload: Json | None = None) -> "BenchRun":
        asyncio.run(self._drive(kind, payload or {}))
        return self

    def _entries(self) -> list[journal.Entry]:
        return self._bench.database.read(lambda c: journal.entries_of(c, self.id))

    def _answer(self, name: str, **payload: Any) -> "BenchRun":
        pending = self.status.pending
        return self.signal(name, request=pending.request if pending else None, **payload)

    async def _drive(self, kind: StepKind, payload: Json) -> None:
        order: Order = {"do": kind, "agent": self._agent.name, "run": self.id}
        refusal, again = None, False
        async for made in drive(self._deployment, order | {"head": self._head, "payload": payload}):
            self._head, self._next, self._result = made["head"], made["next"], made.get("result")
            self._status |= made["status"]
            refusal, again = refusal or made.get("refusal"), again or "again" in made
            self._ruling = made.get("ruling") or made.get("standing") or self._ruling
        if child := self._next.get("child"):
            await self._drive("perform", await self._delegate(child))
        if again and self._result is None:
            await self._drive(kind, payload)
        if refusal:
            raise InputError(refusal)

    async def _delegate(self, child: Child) -> Json:
        run = BenchRun(self._bench, self._deployment.agent(child["agent"]), self.model)
        payload = {"input": json.dumps(child["input"]), "options": child["options"]}
        try:
            await run._drive("start", payload | {"workflow_id": f"{self.id}/{self._head[:12]}"})
        except (InputError, ModelError) as error:
            return {"child_error": str(error), "child_run": run.id}
        return {"child": run._result, "child_run": run.id}

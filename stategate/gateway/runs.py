"""Opening runs and reaching them, for whoever may. Each protocol goes through here."""

from collections.abc import AsyncIterator, Iterable
from contextlib import suppress
from importlib.util import find_spec
from typing import Any, Literal

from pydantic.fields import FieldInfo
from sqlalchemy import Connection, select
from temporalio.client import Client, WorkflowExecutionDescription

from stategate import journal
from stategate.agent.agent import Agent
from stategate.agent.approvers import FOR_USERS
from stategate.agent.sealing import public_key
from stategate.engine.reports import Sealing, Status
from stategate.engine.status import sensitive_in
from stategate.errors import InputError, NoSuchRun, RunIsOpen, UnknownAgent
from stategate.gate.audience import Person
from stategate.gate.events import Frozen, Requested, Started
from stategate.gate.rulings import Ruling
from stategate.gate.signals import is_unaddressed, person, read_signal
from stategate.gateway.limits import Limits, in_time
from stategate.gateway.refusals import forbidden, invalid
from stategate.gateway.tokens import Application, Bearer, OneRun, Tokens
from stategate.graph.faults import rules_of
from stategate.graph.values import fact_json
from stategate.inbox import Access, Desk
from stategate.jsondata import MAX_INPUT_BYTES, Json, canonical, load_object, validate
from stategate.runtime.client import RunHandle
from stategate.runtime.connection import describe
from stategate.runtime.watching import require_not_cut_short
from stategate.storage.keys import shared_secret
from stategate.storage.schema import runs
from stategate.text import UNSTORABLE, clip

VERDICTS = ("approve", "reject", "revise")
_NOT_YOURS = "there is no such run, or it is not yours to see"


class ServedRun(RunHandle):
    """With `run`, it never reaches a later run that has taken the same workflow id."""

    def __init__(
        self, gateway: "Gateway", id: str, run: str = "", agent: str = "", key: bytes | None = None
    ) -> None:
        super().__init__(gateway.client, id, key=key, database=gateway.database)
        self._gateway, self._run, self._agent = gateway, run, agent
        self._handle = gateway.client.get_workflow_handle(id, first_execution_run_id=run or None)

    async def status(self) -> Status:
        status = await super().status()
        if self._run and status.run != self._run:
            raise NoSuchRun("that run has ended, and another has its id now")
        return status

    async def current(self) -> Status:
        """A terminated run would still claim to wait, so Temporal is asked too."""
        status = await self.status()
        if not status.is_over and (found := await self.described()):
            require_not_cut_short(found)
        return status

    async def described(self) -> WorkflowExecutionDescription | None:
        with self._errors():
            return await describe(self._client, self.id)

    async def propose(
        self, tool: str, arguments: Json | str = "{}", *, key: str | None = None
    ) -> Ruling:
        async with self._gateway.limits.turn(self._run):
            return await super().propose(tool, arguments, key=key)

    def progress(self) -> AsyncIterator[tuple[Status, str]]:
        return self._progress()

    async def send(self, name: str, fields: Json) -> Status:
        return await self._send(name, **fields)

    async def _sealing(self) -> Sealing | None:
        """The server knows, which spares each call a query."""
        return self._gateway.sealing(self._agent) if self._agent else await super()._sealing()

    async def _kept(self, key: str) -> Json | None:
        """The journal has them all, and only those of this very run."""

    async def _run_id(self) -> str:
        return self._run or await super()._run_id()


class Gateway:
    """It keeps nothing of a run, so any number of them can share an address."""

    def __init__(
        self,
        agents: Iterable[Agent],
        client: Client,
        desk: Desk,
        access: Access,
        *,
        token: str | None,
        queue: str | None = None,
    ) -> None:
        self.agents = {agent.name: agent for agent in agents}
        self.client, self.desk, self.access, self.database = client, desk, access, desk.database
        self.tokens, self.limits, self._queue = Tokens(desk, access, token), Limits(), queue
        secret = self.database.write(lambda connection: shared_secret(connection, "seal"))
        self._seal_key = public_key(secret) if find_spec("cryptography") else None

    def agent(self, name: str) -> Agent:
        if name not in self.agents:
            known = ", ".join(self.agents)
            raise UnknownAgent(f"there is no agent {clip(name, 64)!r}; this server has {known}")
        return self.agents[name]

    def sealing(self, agent: str) -> Sealing | None:
        fields = sensitive_in(rules_of(self.agent(agent).graph))
        return Sealing(key=self._seal_key, fields=fields) if fields else None

    def checked_input(self, agent: Agent, input: Json) -> Json:
        """As a run's journal would have it."""
        try:
            fields = load_object(canonical(input), MAX_INPUT_BYTES)
            return fact_json(validate(rules_of(agent.graph).input, *fields))
        except InputError as error:
            raise invalid(f"the input of {agent.name} is refused: {error}") from None

    def began_with(self, started: Started, input: Json) -> bool:
        """A default that was made for the run cannot be given again, nor a later deploy's field."""
        agent = self.agent(started.agent)
        given, fields = self.checked_input(agent, input), rules_of(agent.graph).input.model_fields
        made = {name for name, each in fields.items() if _varies(each)} - input.keys()
        names = (given.keys() & started.input.keys()) - made
        return all(given[name] == started.input[name] for name in names)

    async def open(
        self, agent: Agent, id: str, input: Json, proposer: Literal["model", "caller"]
    ) -> tuple[ServedRun, bool]:
        """The run, and whether it is new. The same start again finds the run that it opened."""
        self.checked_input(agent, input)
        run, named = ServedRun(self, id), select(runs.c.id).filter_by(workflow_id=id)
        earlier = await self.desk.read(lambda c: c.scalars(named).all())
        with suppress(RunIsOpen):
            await RunHandle.start(
                self.client, agent.name, input, id=id, queue=self._queue, proposer=proposer
            )
            # Only a worker knows whether this repeats a run that has committed.
            if not earlier or (await self.started(run)).run_id not in earlier:
                return run, True
        started = await self.started(run)
        is_alike = (started.agent, started.proposer or "model") == (agent.name, proposer)
        if not (is_alike and self.began_with(started, input)):
            raise RunIsOpen(f"other work has the id {id!r}: choose another")
        return run, False

    async def started(self, run: RunHandle) -> Started:
        """A run's first event, once there is one."""
        async for status in run.watch():
            if status.run:
                break
        else:
            await run.result()  # it failed to start, and this says why
        found = await self.desk.read(lambda c: [*journal.events_of_kind(c, status.run, Started)])
        if not found:
            raise NoSuchRun("this run's journal has been erased")
        return found[-1]

    def own_run(self, who: OneRun) -> ServedRun:
        return ServedRun(self, who.id, who.run, who.agent)

    async def run(self, who: Bearer, id: str) -> ServedRun:
        """A run that is not theirs looks like none at all."""
        if isinstance(who, OneRun) and id == who.id:
            return self.own_run(who)
        if isinstance(who, Person):
            case = await self.desk.case(id, who)
            return ServedRun(self, case.workflow_id, case.run.id, key=self.desk.key_of(who))
        if isinstance(who, Application) and await self._is_an_agents(id):
            return ServedRun(self, id, key=self.desk.key_of(Person(FOR_USERS)))
        raise NoSuchRun(_NOT_YOURS)

    async def _is_an_agents(self, id: str) -> bool:
        """The namespace may have workflows that are none of this server's business."""
        is_possible = not UNSTORABLE.search(id) and 0 < len(id.encode()) <= 1000
        found = await ServedRun(self, id).described() if is_possible else None
        return found is not None and found.workflow_type in self.agents

    async def decided(self, who: Bearer, run: ServedRun, key: str, seconds: float) -> Ruling:
        """The ruling once people have answered, or as it stands after that time."""
        if seconds:
            with self.limits.stream(who):
                async with self.limits.at_most(seconds):
                    return await run.decided(key)
        async with in_time("ask again"):
            while (ruling := await run.ruling(key)) is None:
                if (await run.until_waiting()).is_over:
                    return await run.decided(key)
            return ruling

    async def signal(self, who: Bearer, id: str, name: str, fields: Json) -> Status:
        """Temporal does not know who sends a signal, so this is where a token is held to it."""
        if isinstance(who, Person) and name != "say":
            fields = _by(who, fields)
        elif not (isinstance(who, Application) and name in ("say", *VERDICTS)):
            whose = "the application's" if name == "say" else "an approver's"
            raise forbidden(f"{name} takes {whose} token")
        if "sealed" in fields:  # it could be by anybody, and about any request
            raise invalid("leave out `sealed`: the server seals what has to be")
        try:
            sent = read_signal(
                name, canonical(fields if name == "say" else {"by": "user"} | fields)
            )
        except InputError as error:
            raise invalid(error) from None
        run = await self.run(who, id)
        if isinstance(who, Application) and name != "say":
            fields = await self._as_the_user(run, fields)
        elif is_unaddressed(sent) and not fields.get("signature"):  # which is good only once
            fields = await self._addressed(run, name, fields)
        return await run.send(name, fields)

    async def _addressed(self, run: ServedRun, name: str, fields: Json) -> Json:
        """Clients send again, so an answer that names nothing is for the first one only."""
        field, kind = ("request", Requested) if name in VERDICTS else ("freeze", Frozen)

        def asked(connection: Connection) -> set[str]:
            found = journal.events_of_kind(
                connection, journal.find_run(connection, run.id).id, kind
            )
            return {each.id for each in found if isinstance(each, Requested | Frozen)}

        if not (ids := await self.desk.read(asked)):
            raise InputError(f"the run is not waiting for {name}")
        if len(ids) > 1:
            raise InputError(
                f"this run has asked more than once: name the `{field}` that you answer"
            )
        return fields | {field: ids.pop()}

    async def _as_the_user(self, run: ServedRun, fields: Json) -> Json:
        """A request's id is good once, so this answer cannot meet a later request to a reviewer."""
        pending = (await run.until_waiting()).pending
        if pending is None:
            raise InputError("no request is waiting")
        if not pending.confirmation:
            raise forbidden("this request is for an approver; the application only confirms")
        if fields.get("request") != pending.request:
            raise InputError(f"name the request that the user was shown; {pending.request} waits")
        return {"by": (await self.started(run)).owner or "user"} | fields


def _varies(field: FieldInfo) -> bool:
    return field.default_factory not in (None, list, dict, set, tuple, frozenset)


def _by(who: Person, fields: Json) -> Json:
    named: Any = fields.get("by", who.name)
    if not isinstance(named, str) or person(named) != who.name:
        raise forbidden(f"this token answers as {who.name} alone")
    return fields | {"by": named}

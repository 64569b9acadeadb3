"""All that the pages read and do. Reading needs only the database; answering needs a worker."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote

from sqlalchemy import Connection
from temporalio.client import Client

from stategate.agent.agent import Agent
from stategate.agent.approvers import Approvers
from stategate.engine import closing
from stategate.errors import InputError, NoSuchRun, SetupError, StategateError
from stategate.gate.audience import Person
from stategate.graph.faults import rules_of
from stategate.inbox import forms, lists
from stategate.inbox.case import Case, read_case
from stategate.inbox.catching_up import catch_up
from stategate.inbox.keys import read_keys
from stategate.runtime.client import RunHandle
from stategate.storage import Database, DatabaseUnavailable
from stategate.storage.threads import in_thread

T = TypeVar("T")
ANSWER_SECONDS = 45  # longer than another worker takes to stand in for a dead one
SEQUEL_SECONDS = 3


class Desk:
    """`keys` is a folder of approvers' private keys, and `web_ui` the Temporal Web UI's address."""

    def __init__(
        self,
        agents: Iterable[Agent],
        database: Database,
        client: Client,
        approvers: Approvers,
        *,
        web_ui: str | None = None,
        keys: Path | None = None,
    ) -> None:
        if web_ui and not web_ui.startswith(("http://", "https://")):
            raise SetupError("the Web UI's address has to begin with http:// or https://")
        self._rules = {agent.name: rules_of(agent.graph) for agent in agents}
        self.database, self.approvers, self.is_caught_up = database, approvers, False
        self._client, self._web_ui, self._keys = client, web_ui, read_keys(keys, approvers)
        database.migrate()

    @property
    def agents(self) -> list[str]:
        return sorted(self._rules)

    async def catch_up(self) -> None:
        while not self.is_caught_up:
            try:
                await catch_up(self.database, self._rules)
                self.is_caught_up = True
            except DatabaseUnavailable:
                await asyncio.sleep(SEQUEL_SECONDS)

    async def read(self, query: Callable[[Connection], T]) -> T:
        return await in_thread(self.database.read, query)

    async def case(self, name: str, who: Person, *, is_revealed: bool = False) -> Case:
        """`name` is a run's id or a workflow's. One that is not theirs looks like none at all."""
        with suppress(InputError):
            case = await self.read(lambda c: read_case(c, name, self._rules, who, is_revealed))
            if case:
                return case
        raise NoSuchRun("there is no such run, or it is not yours to see")

    async def elsewhere(self, who: Person, wanted: lists.Wanted) -> tuple[Case | None, lists.Found]:
        """What else a search finds: the run of that very id, and earlier decisions."""
        decided = await self.read(lambda c: lists.history(c, who, replace(wanted, kind="", page=1)))
        with suppress(StategateError):
            return await self.case(wanted.text, who), decided
        return None, decided

    def obstacle(self, case: Case, who: Person) -> str | None:
        """Why this person cannot answer here."""
        if self.approvers.signed and case.waits_for != "close" and who.name not in self._keys:
            return (
                f"decisions have to be signed, and the inbox has no key for {who.name}. "
                "Answer from the command line with --key, or ask for the inbox's --keys to be set"
            )
        return case.may_not_answer(who)

    def key_of(self, who: Person) -> bytes | None:
        return self._keys.get(who.name)

    def link_to_temporal(self, case: Case) -> str | None:
        if not self._web_ui:
            return None
        parts = ("namespaces", self._client.namespace, "workflows", case.workflow_id, case.run.id)
        return "/".join([self._web_ui.rstrip("/"), *(quote(each, safe="") for each in parts)])

    async def answer(self, case: Case, who: Person, form: forms.Form) -> None:
        """Raises `InputError` with the run's refusal, or `SetupError` if it gave no answer."""
        acts = {"close": closing.close, "reveal": closing.reveal}
        if case.run.ended and (act := acts.get(form.get("do", ""))):
            note, now = form.get("note", "").strip()[:4000], datetime.now(UTC)
            return await in_thread(
                self.database.write, lambda c: act(c, self._rules, case.run.id, who, note, now)
            )
        if case.run.ended:  # a later run may have its workflow id
            raise InputError("this run has ended")
        run = RunHandle(self._client, case.workflow_id, key=self.key_of(who))
        try:
            await asyncio.wait_for(forms.send(run, who.name, form), ANSWER_SECONDS)
        except TimeoutError:
            raise SetupError("no worker answered in time") from None

    async def see_through(self, case: Case) -> None:
        """Waiting a little lets the next page show what came of an answer."""
        with suppress(TimeoutError, StategateError):
            if not case.run.ended:
                waiting = RunHandle(self._client, case.workflow_id).until_waiting()
                await asyncio.wait_for(waiting, SEQUEL_SECONDS)

"""All that the pages read and do. Reading needs only the database; answering needs a worker."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import quote

from temporalio.client import Client

from stategate.agent.agent import Agent
from stategate.agent.approvers import Approvers
from stategate.audit.explanation import run_named
from stategate.engine.closing import close
from stategate.errors import SetupError, StategateError
from stategate.graph.faults import rules_of
from stategate.inbox import forms
from stategate.inbox.access import Visitor
from stategate.inbox.case import Case, read_case
from stategate.inbox.keys import read_keys
from stategate.inbox.queue import Item, Queue
from stategate.runtime.client import RunHandle
from stategate.storage import Database
from stategate.storage.threads import in_thread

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
        self._database, self._client, self._web_ui = database, client, web_ui
        self._is_signed, self._keys = approvers.signed, read_keys(keys, approvers)
        self._queue = Queue()
        database.migrate()

    async def waiting_for(self, visitor: Visitor) -> list[Item]:
        items, now = await in_thread(self._database.read, self._queue.read), datetime.now(UTC)
        return [each for each in items if each.is_for(visitor.name, visitor.roles, now)]

    async def case(self, name: str) -> Case:
        """`name` is a run's id or a workflow's."""
        return await in_thread(self._database.read, lambda c: read_case(c, name, self._rules))

    def obstacle(self, case: Case, visitor: Visitor) -> str | None:
        """Why this person cannot answer here."""
        if self._is_signed and case.waits_for != "close" and visitor.name not in self._keys:
            return (
                f"decisions have to be signed, and the inbox has no key for {visitor.name}. "
                "Answer from the command line with --key, or ask for the inbox's --keys to be set"
            )
        return case.may_not_answer(visitor.name, visitor.roles)

    def link_to_temporal(self, case: Case) -> str | None:
        if not self._web_ui:
            return None
        parts = ("namespaces", self._client.namespace, "workflows", case.workflow_id, case.run.id)
        return "/".join([self._web_ui.rstrip("/"), *(quote(each, safe="") for each in parts)])

    async def answer(self, name: str, visitor: Visitor, form: forms.Form) -> None:
        """Raises `InputError` with the run's refusal, or `SetupError` if it gave no answer."""
        row = await in_thread(self._database.read, lambda c: run_named(c, name))
        if form.get("do") == "close":
            note, now = form.get("note", "").strip(), datetime.now(UTC)
            return await in_thread(
                self._database.write, lambda c: close(c, row.id, visitor.name, note, now)
            )
        run = RunHandle(self._client, row.workflow_id, key=self._keys.get(visitor.name))
        try:
            await asyncio.wait_for(forms.send(run, visitor.name, form), ANSWER_SECONDS)
        except TimeoutError:
            raise SetupError("no worker answered in time") from None
        # The answer stands. Waiting a little lets the next page show what came of it.
        with suppress(TimeoutError, StategateError):
            await asyncio.wait_for(run.until_waiting(), SEQUEL_SECONDS)

"""The walk across runs as a read tool, for an agent to offer its model."""

from datetime import datetime
from typing import Annotated

from pydantic import Field

from stategate.agent.agent import RunInfo
from stategate.audit.tracing import Act, Visit, trace
from stategate.errors import InputError, Refusal
from stategate.graph.tools import Fact, Read
from stategate.storage import Database
from stategate.storage.schema import runs
from stategate.text import clip

_MOST_RUNS, _MOST_ACTS = 10, 10


class PastRun(Fact):
    agent: str
    started_at: datetime
    outcome: str | None
    acts: tuple[str, ...]


class History(Fact):
    runs: tuple[PastRun, ...]
    more: bool


class LookUpHistory(Read[History]):
    """See what this user's runs have read, changed or refused about one thing, newest first."""

    untrusted = True

    entity: Annotated[str, Field(max_length=200, description="As kind:id, like order:O-1001.")]

    def answer(self, run: RunInfo, database: Database) -> History:
        """The body. It sees the runs of this run's owner, or only this run if it has none."""
        among = runs.c.user_id == run.owner if run.owner else runs.c.id == run.run_id
        try:
            found = database.read(lambda c: trace(c, self.entity, _MOST_RUNS, among))
        except InputError as error:
            raise Refusal(str(error)) from None
        return History(runs=tuple(map(_past, found.runs)), more=found.more)


def _past(run: Visit) -> PastRun:
    acts = tuple(map(_without_values, run.acts[-_MOST_ACTS:]))
    return PastRun(agent=run.agent, started_at=run.started_at, outcome=run.outcome, acts=acts)


def _without_values(act: Act) -> str:
    """What the gate read for itself, and what its guards compared, is never shown to a model."""
    return clip(f"{act.did}: {'; '.join(each.label for each in (act.node, *act.grounds))}", 300)

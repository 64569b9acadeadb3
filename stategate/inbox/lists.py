"""One page of what waits for a person, or of what was decided. SQL does the sorting."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from math import ceil
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, func, select

from stategate.gate.audience import Person
from stategate.gate.sentence import label, words
from stategate.journal import listing
from stategate.journal.runs import summary_of
from stategate.storage.schema import decisions, mentions, runs

PAGE_SIZE = 50
KINDS = {
    "approve": "Approvals",
    "resume": "Frozen",
    "reconcile": "Unknown outcomes",
    "close": "Unfinished",
    "stalled": "Stalled",
}
VERDICTS = {"approve": "Approved", "reject": "Rejected", "revise": "Sent back", "mine": "Mine"}
_OUT_OF = {"hops": "It has used up its tries.", "value": "It wants to move more than one run may."}
_RELATED_RUNS, _RELATED = 200, 8
_r, _d = runs.c, decisions.c


@dataclass(frozen=True)
class Wanted:
    text: str = ""
    kind: str = ""
    agent: str = ""
    page: int = 1


@dataclass(frozen=True)
class Item:
    row: Row[Any]
    status: dict[str, Any]
    decided: str = ""  # the sentence of its last request that somebody approved

    @property
    def headline(self) -> str:
        agent, effects = label(self.row.agent), self.status.get("effects", ())
        unknown = next((x["tool"] for x in effects if x["status"] == "unknown"), "")
        return {
            "resume": f"{agent} has stopped short of finishing",
            "reconcile": f"Did “{words(unknown)}” go through?",
            "close": self.decided or f"{agent} is half done",
            "stalled": f"{agent} is held up, and keeps trying",
        }.get(self.row.waits_for) or summary_of(self.status)

    @property
    def detail(self) -> str:
        if self.row.waits_for == "resume":
            budget = (self.status.get("freeze") or {}).get("budget", "")
            return _OUT_OF.get(budget, "It has used up what it may spend on the model.")
        if self.row.waits_for == "reconcile":
            return self.decided
        tools = {each["tool"] for each in self.status.get("effects", ())}
        text = summary_of(self.status)
        return re.sub(r"\w+", lambda x: f"“{words(x[0])}”" if x[0] in tools else x[0], text)


@dataclass(frozen=True)
class Found:
    items: Sequence[Any]
    page: int
    has_more: bool
    counts: dict[str, int] = field(default_factory=dict)  # by kind


def waiting(connection: Connection, who: Person, wanted: Wanted) -> Found:
    """The longest waiting first."""
    where = [_r.waits_for.is_not(None), listing.waits_for(who, datetime.now(UTC))]
    where += [listing.matching(_r.words, wanted.text), *_of_agent(wanted)]
    query = select(_r.id, _r.waits_for).where(*where).order_by(_r.waiting_since)
    # One pass gives the counts and the page.
    every = connection.execute(query).all()
    counts = {kind: sum(kind == each for _, each in every) for kind in KINDS} | {"": len(every)}
    ids = [run for run, kind in every if wanted.kind in ("", kind)]
    page = min(wanted.page, max(ceil(len(ids) / PAGE_SIZE), 1))
    shown = ids[(page - 1) * PAGE_SIZE : page * PAGE_SIZE]
    rows = {row.id: row for row in connection.execute(runs.select().where(_r.id.in_(shown)))}
    sent = [each for each in shown if rows[each].waits_for in ("reconcile", "close")]
    approvals = select(_d.run_id, _d.sentence).where(_d.run_id.in_(sent), _d.did == "approve")
    decided = {x.run_id: x.sentence for x in connection.execute(approvals.order_by(_d.seq))}
    items = [Item(rows[x], json.loads(rows[x].status or "{}"), decided.get(x, "")) for x in shown]
    return Found(items, page, len(ids) > page * PAGE_SIZE, counts)


def history(connection: Connection, who: Person, wanted: Wanted) -> Found:
    """The newest first."""
    where = [listing.matching(_d.words, wanted.text)]
    if wanted.agent:
        where.append(_d.agent == wanted.agent)
    if wanted.kind:
        where.append(_d.person == who.name if wanted.kind == "mine" else _d.did == wanted.kind)
    rows = _decided(connection, who, where, PAGE_SIZE + 1, (wanted.page - 1) * PAGE_SIZE)
    return Found(rows[:PAGE_SIZE], wanted.page, len(rows) > PAGE_SIZE)


def related(
    connection: Connection, who: Person, run_id: str, entities: Sequence[str]
) -> Sequence[Row[Any]]:
    """Decisions in other runs about the same things."""
    others = select(mentions.c.run_id).where(
        mentions.c.entity.in_(entities), mentions.c.run_id != run_id
    )
    recent = others.order_by(mentions.c.started_at.desc()).limit(_RELATED_RUNS)
    where = [_d.run_id.in_(recent), _d.did != "reveal"]
    return _decided(connection, who, where, _RELATED, 0)


def is_listed_for(connection: Connection, who: Person, run_id: str) -> bool:
    """For a run whose agent the project no longer has, so that the gate cannot be asked."""
    theirs = listing.waits_for(who, datetime.now(UTC))
    return bool(connection.scalar(select(func.count()).where(_r.id == run_id, theirs)))


def _of_agent(wanted: Wanted) -> list[ColumnElement[bool]]:
    return [_r.agent == wanted.agent] if wanted.agent else []


def _decided(
    connection: Connection, who: Person, where: list[ColumnElement[bool]], limit: int, offset: int
) -> Sequence[Row[Any]]:
    newest = decisions.select().where(*where, listing.readable_by(who)).order_by(_d.at.desc())
    page = newest.limit(limit).offset(offset).subquery()
    query = select(page, _r.workflow_id, _r.outcome).join(runs, _r.id == page.c.run_id)
    return connection.execute(query.order_by(page.c.at.desc(), page.c.seq.desc())).all()

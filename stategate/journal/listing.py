"""What the inbox's lists are made of, so that SQL alone can filter and search them.

All of it follows from the journal. It only sorts lists: the gate says who may read and answer.
"""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, and_, or_

from stategate.gate import events as e
from stategate.gate.audience import Person, requester_of, roles_of, tenant_of
from stategate.gate.changes import paths_in
from stategate.gate.fold import after
from stategate.gate.run import Run
from stategate.gate.sentence import label
from stategate.gate.signals import person
from stategate.graph.rules import Rules
from stategate.jsondata import Json, digest
from stategate.masking import masked
from stategate.storage import insert_ignoring
from stategate.storage.schema import decisions, runs
from stategate.text import clip


def listing(rules: Rules, run: Run) -> Json:
    """The columns of a run that waits."""
    asked = run.request.asked if run.request and not run.frozen else None
    tags = [*_readers(rules, run)]
    if asked and asked.confirmation and run.started.owner:
        tags += [_tag("only", person(run.started.owner))]
    elif asked and run.request:
        tags += [_tag("asks", each) for each in asked.roles or [None]]
        tags += [_tag("later", each) for each in asked.escalate_to]
        tags += [_tag("approved", each) for each in run.request.approvers]
    else:
        tags += [_tag("asks", each) for each in roles_of(rules) or [None]]
    escalate_at = asked and asked.escalate_at
    return {"audience": " ".join(tags), "escalate_at": escalate_at, "words": _words(run)}


def waits_for(who: Person, now: datetime) -> ColumnElement[bool]:
    """Of the runs that wait, those that they can answer."""
    audience = runs.c.audience
    is_asked = _has(audience, "asks", [None, *who.roles])
    if who.roles:
        is_asked |= _has(audience, "later", who.roles) & (runs.c.escalate_at <= now)
    is_open = is_asked & _is_insider(audience, who) & ~_has(audience, "approved", [who.name])
    return is_open | _has(audience, "only", [who.name])


def readable_by(who: Person) -> ColumnElement[bool]:
    """Of the decisions."""
    audience = decisions.c.audience
    has_role = _has(audience, "reads", [None, *who.roles]) | (decisions.c.person == who.name)
    return has_role & _is_insider(audience, who)


def matching(words: ColumnElement[Any], query: str) -> ColumnElement[bool]:
    terms = (_folded(each).strip("$€£#\"'") for each in query.split())
    return and_(True, *(words.contains(each, autoescape=True) for each in terms))


def write_decisions(
    connection: Connection,
    rules: Rules,
    run: Run,
    seq: int,
    events: Iterable[tuple[e.Event, datetime]],
) -> None:
    """`run` is as it was at `seq`, before the events."""
    events = list(events)
    if not any(deed_of(event) for event, _ in events):
        return
    # An edit's note may repeat a sensitive value that only the events after it bring.
    brought = (x for event, _ in events if isinstance(event, e.Marked) for x in event.secrets or ())
    secrets = (*run.secrets, *brought)
    for place, (event, at) in enumerate(events, seq + 1):
        if did := deed_of(event):
            by, note = getattr(event, "by", ""), masked(getattr(event, "note", ""), secrets)
            row = {"run_id": run.id, "seq": place, "at": at, "did": did, "person": by, "note": note}
            row |= {"audience": " ".join(_readers(rules, run)), "sentence": headline(run)}
            row["agent"] = run.started.agent
            row["words"] = f"{_words(run)} {_folded(f'{by} {note}')}"
            connection.execute(insert_ignoring(connection, decisions), row)
        run = after(run, event, at)


def headline(run: Run) -> str:
    """What the run puts before a person, or last did."""
    unknown = next((each for each in run.effects if each.status == "unknown"), None)
    if run.frozen:
        text = f"{label(run.started.agent)} has stopped short of finishing"
    elif run.request or (run.last_asked and (run.ended or not unknown)):
        text = run.last_asked.headline if run.last_asked else ""
    elif unknown:
        text = f"Did “{label(unknown.tool).lower()}” go through?"
    else:
        text = f"{label(run.started.agent)} {run.started.workflow_id}"
    # A sentence is masked as it is made.
    return text if run.last_asked and text == run.last_asked.sentence else masked(text, run.secrets)


def deed_of(event: e.Event) -> str | None:
    """What a person has done, or has failed to do in time."""
    match event:
        case e.Answered(verdict=did) | e.Acted(did=did):
            return did
        case e.Delivered(by=str()):
            return "arrived" if event.status == "delivered" else "not_arrived"
        case e.Settled(event="expire"):
            return "expire"
    return {"resumed": "resume", "closed": "close"}.get(event.kind)


def _readers(rules: Rules, run: Run) -> Iterator[str]:
    yield from (_tag("tenant", tenant_of(rules, run)), _tag("requester", requester_of(run)))
    yield from (_tag("reads", each) for each in roles_of(rules) or [None])


def _is_insider(audience: ColumnElement[Any], who: Person) -> ColumnElement[bool]:
    is_other = ~_has(audience, "requester", [who.name])
    return is_other if who.tenants is None else is_other & _has(audience, "tenant", who.tenants)


def _tag(kind: str, name: str | None) -> str:
    """A hash, so that no name can pass for another in a LIKE."""
    return digest([kind, name])[:16]


def _has(
    audience: ColumnElement[Any], kind: str, names: Iterable[str | None]
) -> ColumnElement[bool]:
    return or_(False, *(audience.contains(_tag(kind, each)) for each in names))


def _words(run: Run) -> str:
    given = [run.started.input, *(each.call.arguments for each in run.staged)]
    values = (str(value) for _, value in paths_in(masked(given, run.secrets)))
    names = (run.started.workflow_id, run.started.agent, headline(run))
    found = _folded(" ".join([*names, *(each for each in values if len(each) <= 100)]))
    return clip(" ".join(dict.fromkeys(found.split())), 1000)


def _folded(text: str) -> str:
    """1,200.00 is found as 1200 too."""
    return person(text).replace(",", "")

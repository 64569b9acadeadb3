"""One run as its page shows it, read from the journal at one head. Sensitive values are masked."""

import json
from collections.abc import Mapping, Set
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any

from sqlalchemy import Connection

from stategate import journal
from stategate.audit.explanation import explain, run_named
from stategate.diagrams import picture_of, to_svg
from stategate.engine.views import replayed
from stategate.gate import events as e
from stategate.gate.changes import Change
from stategate.gate.edits import editable
from stategate.gate.origins import MODEL
from stategate.gate.people import may_not_answer
from stategate.gate.run import Outgoing, Run
from stategate.gate.signals import person
from stategate.gate.way import shown_calls
from stategate.graph.rules import Rules
from stategate.inbox.forms import Field
from stategate.jsondata import Json
from stategate.text import masked


@dataclass(frozen=True)
class Case:
    workflow_id: str
    waits_for: str | None  # approve, resume, reconcile or close
    run: Run
    events: list[e.Event]
    rules: Rules | None  # None if the project no longer has the agent
    why: tuple[str, ...]
    stall: str | None  # its cause

    def mask(self, value: Any) -> Any:
        return masked(value, self.run.secrets)

    def may_not_answer(self, name: str, roles: Set[str]) -> str | None:
        if self.waits_for != "approve":
            return None
        return may_not_answer(replace(self.run, now=datetime.now(UTC)), name, roles)

    def is_own_request(self, name: str) -> bool:
        """Its requester may withdraw or change a request, but not approve it."""
        requester, request = self.run.started.requester, self.run.request
        is_review = request is not None and not request.asked.confirmation
        return is_review and bool(requester) and person(str(requester)) == name

    @property
    def subject(self) -> str | None:
        """The id of the request, freeze or effect that waits."""
        if self.waits_for == "approve" and self.run.request:
            return self.run.request.asked.id
        if self.waits_for == "resume" and self.run.frozen:
            return self.run.frozen.id
        if self.waits_for == "close":
            return self.run.id
        return self.unknown.key if self.waits_for == "reconcile" and self.unknown else None

    @property
    def unknown(self) -> Outgoing | None:
        return next((each for each in self.run.effects if each.status == "unknown"), None)

    @property
    def is_at_work(self) -> bool:
        run = self.run
        is_recent = datetime.now(UTC) - run.now < timedelta(minutes=2)
        return is_recent and not (self.waits_for or run.ended or run.listening_until)

    @property
    def calls(self) -> list[e.Allowed]:
        """What an approval would let through."""
        run = self.run
        staged = shown_calls(self.rules, run.staged) if self.rules else [p.call for p in run.staged]
        calls = staged or ([run.last] if run.last else [])
        return [each for each in calls if each.tool]

    @property
    def edits(self) -> list[tuple[str, list[Field]]]:
        """Each call that can be edited: its tool, and the arguments that the model chose."""
        rules, found = self.rules, []
        for place in editable(rules, self.run) if rules else ():
            call = self.run.way[place].call
            free = rules.tools[str(call.tool)].free if rules else ()
            fields = [Field.of(k, self.mask(v)) for k, v in call.arguments.items() if k in free]
            found.append((str(call.tool), fields))
        return found

    @property
    def result_fields(self) -> list[Field]:
        """What a person has to look up, if the effect of unknown outcome has arrived."""
        effect = self.unknown if self.unknown and not self.unknown.undoes else None
        tool = self.rules.tools.get(effect.tool) if self.rules and effect else None
        schema = tool.result.model_json_schema(mode="serialization") if tool and tool.result else {}
        kinds = {name: each.get("type") for name, each in schema.get("properties", {}).items()}
        return [
            Field(name, "text" if kind == "string" else "json", "") for name, kind in kinds.items()
        ]

    @property
    def can_go_back(self) -> bool:
        node = self.rules.nodes.get(self.run.state) if self.rules else None
        return bool(node and node.edge("revise"))

    @cached_property
    def model_texts(self) -> list[str]:
        """Texts that only the model supplied, to mark them where they turn up again."""
        calls = (each for each in self.events if isinstance(each, e.Allowed))
        given = [(v, c.origins.get(k) == MODEL) for c in calls for k, v in c.arguments.items()]
        texts = {(value, by_model) for value, by_model in given if isinstance(value, str)}
        return [text for text, _ in texts if (text, False) not in texts]

    @property
    def model_said(self) -> str:
        turns = (each for each in reversed(self.events) if isinstance(each, e.Proposed))
        return next((each.text for each in turns), "")

    @property
    def facts(self) -> list[tuple[str, Json]]:
        """The input and what was read, each with its tool's name."""
        return [
            (str(each.source.tool) if each.source else "input", each.value)
            for each in self.run.facts.values()
            if each.source is None or each.source.tool_kind == "read"
        ]

    @property
    def last_answer(self) -> e.Event | None:
        """The latest thing that a person did, and that the run took."""
        kinds = (e.Answered, e.Resumed, e.Delivered, e.Closed)
        return next((x for x in reversed(self.events) if isinstance(x, kinds) and x.by), None)

    @property
    def picture(self) -> str | None:
        if self.rules is None:
            return None
        moves = {each.event for each in self.events if isinstance(each, e.Moved)}
        return to_svg(picture_of(self.rules, self.run.path, events=moves))


def read_case(connection: Connection, name: str, agents: Mapping[str, Rules]) -> Case:
    row = run_named(connection, name)
    entries = list(journal.chain(connection, row.id, row.head))
    run, events = replayed(entries).run, [each.event for each in entries if each.event]
    why = explain(connection, row.id).lines
    stall = json.loads(row.status or "{}").get("stalled", {}).get("cause")
    waits_for = None if row.waits_for == "stalled" else row.waits_for
    return Case(row.workflow_id, waits_for, run, events, agents.get(row.agent), why, stall)


def columns_of(change: Change) -> list[str]:
    """The columns that a change touches, besides its key."""
    return [name for name in change.before | change.after if name not in change.key]

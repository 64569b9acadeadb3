"""One run as its page shows it, read from the journal at one head. Sensitive values are masked."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any

from sqlalchemy import Connection, Row

from stategate import journal
from stategate.audit.explanation import explain, run_named
from stategate.diagrams import picture_of, to_svg
from stategate.engine.views import replayed
from stategate.gate import events as e
from stategate.gate.audience import Person, may_not_act, may_not_answer, may_read, roles_of
from stategate.gate.budgets import Budget
from stategate.gate.changes import Change, paths_in
from stategate.gate.edits import editable
from stategate.gate.fold import after
from stategate.gate.origins import MODEL
from stategate.gate.run import Outgoing, Run
from stategate.gate.sentence import label, sentence, sentences
from stategate.gate.veil import veil
from stategate.gate.way import shown_calls
from stategate.gate.wording import check_in_words, check_plainly
from stategate.graph.rules import Rules
from stategate.graph.sentences import is_left_out
from stategate.inbox import lists
from stategate.inbox.files import File, files_of
from stategate.inbox.forms import Field, Form, typed_edits
from stategate.journal.listing import deed_of, headline
from stategate.jsondata import Json
from stategate.masking import Mask
from stategate.storage.attachments import held_by

_CODE = re.compile(r"([\w.@+:-]*\w)?", re.ASCII)  # as an id, a status or a date is
_MOST_TEXTS, _MOST_THINGS = 4, 100


@dataclass(frozen=True)
class Answer:
    by: str
    did: str
    subject: str
    note: str
    at: datetime
    edited: dict[str, tuple[Any, Any]]
    added: str  # to the budget that it had run out of


@dataclass(frozen=True)
class Case:
    workflow_id: str
    waits_for: str | None  # approve, resume, reconcile or close
    first: Run  # as it was started
    run: Run
    entries: list[tuple[e.Event, datetime]]
    rules: Rules | None  # None if the project no longer has the agent
    why: tuple[str, ...]
    status: Json  # as its row has it
    related: Sequence[Row[Any]]  # decisions about the same things
    is_revealed: bool
    files: Sequence[File]

    @cached_property
    def mask(self) -> Mask:
        return Mask(()) if self.is_revealed else veil(self.rules, self.run)

    @property
    def stall(self) -> str | None:
        return (self.status.get("stalled") or {}).get("cause")

    @property
    def headline(self) -> str:
        if self.is_revealed and self.rules and self.waits_for == "approve":
            return sentence(self.rules, self.run, self.mask)
        return headline(self.run)

    @property
    def reasons(self) -> list[str]:
        """Why it needs a person, without the names that the code has for things."""
        run = self.run
        last = run.last.checks[-1] if run.last and run.last.checks else None
        plainly = {check_in_words(last): check_plainly(last)} if last else {}
        reasons = run.request.asked.reasons if run.request else ()
        always = "this kind of request always needs a person"  # once it named the transition
        return [
            plainly.get(x, always if x.endswith(" always needs a person") else x) for x in reasons
        ]

    def may_not_answer(self, who: Person) -> str | None:
        if self.rules is None:
            return None  # the run itself will say
        if self.waits_for != "approve":
            return may_not_act(self.rules, self.run, who)
        return may_not_answer(self.rules, replace(self.run, now=datetime.now(UTC)), who)

    def file_for(self, who: Person, file_id: str) -> File | None:
        """A sensitive one is for those whose reveal the run has recorded."""
        reveals = (x.by for x in self.events if isinstance(x, e.Acted) and x.did == "reveal")
        sees_all = who.reveals and who.name in reveals
        theirs = (each for each in self.files if sees_all or not each.is_sensitive)
        return next((each for each in theirs if each.attachment.id == file_id), None)

    def has_taken(self, who: Person, form: Form) -> bool:
        """Whether this very answer of theirs is in the journal already."""
        did = {"send_back": "revise"}.get(form.get("do", ""), form.get("do"))
        same = (who.name, did, form.get("subject"), form.get("note", "").strip())
        taken = [(x.by, x.did, x.subject, x.note) for x in self.answers]
        if did == "edit":
            saved = (x.edited for x in self.answers if (x.by, x.did, x.subject) == same[:3])
            typed = {each.name: each.typed for each in typed_edits(form)}
            return any({name: str(new) for name, (_, new) in x.items()} == typed for x in saved)
        if did == "resume":
            amounts = {form.get(name, "").strip() for name in Budget.model_fields}
            return any(
                (x.by, x.did, x.subject, x.note) == same and x.added in amounts
                for x in self.answers
            )
        return did != "reveal" and same in taken and not typed_edits(form)

    def object_of(self, answer: Answer, usual: str) -> str:
        """A yes or a no to an earlier request must not pass for one to the request in view."""
        asked = self.run.last_asked
        is_earlier = answer.did in ("approve", "reject") and asked and answer.subject != asked.id
        return "an earlier request" if is_earlier else usual

    @cached_property
    def answers(self) -> list[Answer]:
        """All that people have done in this run, oldest first."""
        found: list[Answer] = []
        subject, budget = "", self.run.started.limits
        for event, at in self.entries:
            if isinstance(event, e.Frozen | e.Ended):
                subject = event.id if isinstance(event, e.Frozen) else self.run.id
            if did := deed_of(event):
                about = getattr(event, "request", None) or getattr(event, "effect", subject)
                by, note = getattr(event, "by", ""), getattr(event, "note", "")
                was, budget = budget, getattr(event, "limits", budget)
                more = (
                    new - old for (_, old), (_, new) in zip(was, budget, strict=True) if new != old
                )
                edited = self._edited.get(about, {}) if did == "edit" else {}
                found.append(Answer(by, did, about, note, at, edited, str(next(more, ""))))
        return found

    def steps(self) -> Iterator[tuple[Run, e.Event]]:
        """Each event, with the run as it was before it."""
        run = self.first
        for event, at in self.entries[1:]:
            yield run, event
            run = after(run, event, at)

    @cached_property
    def _edited(self) -> dict[str, dict[str, tuple[Any, Any]]]:
        """By request: each argument that an edit has changed, with its old value and its new."""
        found, request, was = {}, "", None
        for run, event in self.steps():
            if isinstance(event, e.Answered) and event.verdict == "edit" and run.way:
                place = -1 if event.place is None else event.place
                request, was = event.request, run.way[place].call.arguments
            elif isinstance(event, e.Allowed) and event.by == "person" and was is not None:
                pairs = {k: (was.get(k), new) for k, new in event.arguments.items()}
                found[request], was = {k: x for k, x in pairs.items() if x[0] != x[1]}, None
        return found

    @cached_property
    def events(self) -> list[e.Event]:
        return [event for event, _ in self.entries]

    @property
    def said(self) -> list[str]:
        """What people outside have written: their words, and the free text of what was read."""
        texts = (
            value
            for _, fact in self.facts
            for _, value in paths_in(fact)
            if isinstance(value, str) and not (_CODE.fullmatch(value) or value in self.headline)
        )
        of_files = {each.attachment.type for each in self.files}
        others = (text for text in texts if text not in of_files)
        return list(dict.fromkeys([*self.run.words[-3:], *others]))[:_MOST_TEXTS]

    @cached_property
    def told(self) -> list[tuple[e.Allowed, str]]:
        return sentences(self.rules, self.run, self.mask) if self.rules else []

    @property
    def in_full(self) -> list[str]:
        """Each call's sentence, if the headline has no room for them all."""
        texts = [text for _, text in self.told]
        return texts if len(texts) > 1 and "; ".join(texts) != self.headline else []

    @property
    def prose(self) -> list[tuple[str, Json]]:
        """What the model chose and the sentence leaves out. Of several calls, each is named."""
        tools, found = self.rules.tools if self.rules else {}, []
        for call in self.calls:
            info, given = tools.get(str(call.tool)), call.arguments.items()
            if left := {k: v for k, v in given if v != "" and (not info or is_left_out(info, k))}:
                name = next((text for x, text in self.told if x == call), label(str(call.tool)))
                found.append((name if len(self.told) > 1 else "", left))
        return found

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
        return is_recent and not (self.waits_for or run.ended or run.listening_until or run.offer)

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
            fields = [Field.of(k, self.mask(v, k)) for k, v in call.arguments.items() if k in free]
            found.append((str(call.tool), fields))
        return found

    @property
    def result_fields(self) -> list[Field]:
        """What a person has to look up, if the effect of unknown outcome has arrived."""
        effect = self.unknown if self.unknown and not self.unknown.undoes else None
        tool = self.rules.tools.get(effect.tool) if self.rules and effect else None
        schema = tool.result.model_json_schema(mode="serialization") if tool and tool.result else {}
        return [
            Field(name, "text" if _takes_text(each) else "json", "")
            for name, each in schema.get("properties", {}).items()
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
    def picture(self) -> str | None:
        if self.rules is None:
            return None
        moves = {each.event for each in self.events if isinstance(each, e.Moved)}
        return to_svg(picture_of(self.rules, self.run.path, events=moves))


def read_case(
    connection: Connection, name: str, agents: Mapping[str, Rules], who: Person, is_revealed: bool
) -> Case | None:
    """None if it is not theirs to read."""
    row = run_named(connection, name)
    chain, rules = list(journal.chain(connection, row.id, row.head)), agents.get(row.agent)
    run, entries = replayed(chain).run, [(each.event, each.at) for each in chain if each.event]
    has_answered = any(isinstance(x, e.Answered) and x.by == who.name for x, _ in entries)
    if rules is None:
        is_theirs = has_answered or lists.is_listed_for(connection, who, row.id)
    else:
        # Whoever has answered may see what came of it, whatever role it took.
        reader = replace(who, roles={*roles_of(rules)}) if has_answered else who
        is_theirs = may_read(rules, replace(run, now=datetime.now(UTC)), reader)
        is_theirs |= has_answered and bool(run.last_asked and run.last_asked.confirmation)
    if not is_theirs:
        return None
    things = {
        each for event, _ in entries if isinstance(event, e.Marked) for each in event.entities
    }
    return Case(
        workflow_id=row.workflow_id,
        waits_for=None if row.waits_for == "stalled" else row.waits_for,
        first=replayed(chain[:1]).run,
        run=run,
        entries=entries,
        rules=rules,
        why=explain(connection, row.id).lines,
        status=json.loads(row.status or "{}"),
        related=lists.related(connection, who, row.id, sorted(things)[:_MOST_THINGS]),
        is_revealed=is_revealed,
        files=files_of([x for x, _ in entries], held_by(connection, row.id), run.secrets),
    )


def columns_of(change: Change) -> list[str]:
    """The columns that a change touches, besides its key."""
    return [name for name in change.before | change.after if name not in change.key]


def _takes_text(schema: Json) -> bool:
    return any(each.get("type") == "string" for each in schema.get("anyOf", [schema]))

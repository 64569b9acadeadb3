"""The fold of a run's events into what was said. A call and its reply are one item."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from stategate.attachments.attachment import Attachment
from stategate.errors import InputError
from stategate.gate import events as e
from stategate.gate.effects import source_of
from stategate.gate.run import Run
from stategate.jsondata import Json, altered, canonical, load_arguments
from stategate.models.messages import Call
from stategate.prompt.results import PREVIEW, Result, chosen, shown

NOT_OFFERED = "That tool is not available. Use only the tools that are offered."
ONE_AT_A_TIME = "The later calls of that turn were not made: a person has to answer first."
LATELY = 12  # calls
PRUNED = {
    "superseded": "Removed: a later result replaces it.",
    "stale": "Removed: it is out of date.",
    "room": "Removed to make room. Its handle is {handle}.",
}


@dataclass(frozen=True)
class Note:
    role: Literal["user", "assistant"]
    text: str
    result: Result | None = None  # of a tool that code called
    extra: Json = field(default_factory=dict)  # what the provider wants back with its own words
    attachments: tuple[Attachment, ...] = ()


@dataclass(frozen=True)
class Exchange:
    call: Call
    reply: str
    result: Result | None = None


@dataclass(frozen=True)
class Turn:
    """A model's turn, with those of its calls that have been answered."""

    proposed: e.Proposed
    exchanges: tuple[Exchange, ...] = ()


Item = Note | Turn


@dataclass(frozen=True)
class Transcript:
    opening: tuple[str, ...] = ()  # the input, which no summary replaces
    attachments: tuple[Attachment, ...] = ()  # of the input
    withheld: dict[str, str] = field(default_factory=dict)  # why, by the attachment's id
    items: tuple[Item, ...] = ()
    seq: int = 0  # of the last event
    preview: int = PREVIEW
    known: dict[str, Result] = field(default_factory=dict)  # the latest result of each fact
    recalled: tuple[e.Passage, ...] = ()
    scratchpad: str = ""
    lacks: tuple[str, ...] = ()  # the reads that have to come before the run moves on
    words: Note | None = None  # what a person said last
    use: e.WindowUse | None = None  # by the last prompt, where that is watched
    compactions: int = 0

    # What stands for the items that are gone.
    summary: str = ""
    summary_id: int = 0
    pinned: tuple[Result, ...] = ()
    overflowed_at: int | None = None  # the fewest tokens that the server has refused

    # Since the model's last turn, and since the last fresh start.
    entered: frozenset[str] = frozenset()
    has_news: bool = True
    turns: int = 0
    exchanges: tuple[int, ...] = ()  # hashes of the last calls with their replies
    since: datetime | None = None

    def after(self, event: e.Event, before: Run | None, at: datetime | None = None) -> "Transcript":
        """`before` is the run as it was before the event."""
        now = altered(self, seq=self.seq + 1)
        if isinstance(event, e.Allowed) and event.lacks:
            now = altered(now, lacks=event.lacks)
        elif self.lacks and isinstance(event, e.Moved) and event.source != event.target:
            now = altered(now, lacks=())
        if isinstance(event, e.Started):
            given = {k: v for k, v in event.input.items() if v not in event.words}
            texts = [f"Input: {canonical(given)}"] if given or not event.words else []
            opening = (*texts, *event.words)
            now = altered(now, attachments=event.attachments or ())
            return altered(now, opening=opening, preview=event.preview or PREVIEW, since=at)
        return now._after(event, before, at or before.now) if before else now

    @property
    def repeats(self) -> int:
        """How often the last call has lately had this same reply."""
        return self.exchanges.count(self.exchanges[-1]) if self.exchanges else 0

    def results(self) -> Iterator[Result]:
        """Those that the model is shown, oldest first."""
        yield from self.pinned
        for item in self.items:
            parts = item.exchanges if isinstance(item, Turn) else (item,)
            yield from (part.result for part in parts if part.result)

    def _after(self, event: e.Event, before: Run, at: datetime) -> "Transcript":
        match event:
            case e.Proposed():
                items = (*self.items, Turn(event)) if event.calls else self.items
                turned = altered(self, items=items, turns=self.turns + 1, use=event.use)
                return altered(turned, entered=frozenset(), has_news=False)
            case e.Moved() if event.source != event.target:
                return altered(self, entered=self.entered | {event.target}, has_news=True)
            case e.Replied() if before.turn:
                said = Note("assistant", before.turn.text, extra=before.turn.extra)
                return altered(self, items=(*self.items, said))
            case e.Heard():
                return self._given(event)._heard(event.text, event.attachments or ())
            case e.Allowed(by="recheck"):
                return self
            case e.Allowed(tool_kind="answer"):
                answered, _ = self._learnt(event, chosen(event), at)
                return answered._replied(event.call, "Accepted.")
            case e.Allowed(tool_kind="effect"):
                return self._replied(event.call, "Staged.")
            case e.Performed() if before.running:
                return self._performed(before, before.running, event, at)
            case e.Denied(by="model"):
                return self._denied(event)
            case e.Settled() if event.event != "approve":
                return self._heard(f"What was staged is dropped: {event.reason}")
            case e.Answered(verdict="edit"):
                return self._told("A person edited the arguments of a call.")
            case e.Committed():
                return self._told("What was staged is now committed.")
            case e.Delivered() if event.status != "delivered":
                return self._told(f"An effect was not delivered: its status is {event.status}.")
            case e.Delivered() if event.result and not event.hidden:
                later, result = self._learnt(source_of(before, event), event.result, at)
                return later._told(f"{event.fact}: {result.text}", result)
            case e.Unwound():
                return self._told("That commit has been undone.") if event.whole else self
            case e.Recalled():
                return altered(self, recalled=event.passages, has_news=False)
            case e.Jotted():
                return altered(self, scratchpad=event.text)
            case e.Pruned():
                return self._pruned(event)
            case e.Withheld():
                return altered(self, withheld=self.withheld | dict.fromkeys(event.ids, event.cause))
            case e.Compacted():
                return self._compacted(event, at)
        return self

    def _told(self, text: str, result: Result | None = None) -> "Transcript":
        note = Note("user", text, result, attachments=result.attachments if result else ())
        return altered(self, items=(*self.items, note))

    def _given(self, event: e.Heard | e.Performed) -> "Transcript":
        """A file that is attached again gets another try."""
        ids = {each.id for each in event.attachments or ()}
        return altered(self, withheld={k: v for k, v in self.withheld.items() if k not in ids})

    def _heard(self, text: str, attachments: tuple[Attachment, ...] = ()) -> "Transcript":
        note = Note("user", text, attachments=attachments)
        return altered(self, items=(*self.items, note), words=note, has_news=True, exchanges=())

    def _learnt(self, call: e.Allowed, value: Json, at: datetime) -> tuple["Transcript", Result]:
        text = shown(value, self.seq, self.preview, untrusted=call.untrusted)
        result = Result(self.seq, str(call.fact), canonical([call.tool, call.arguments]), text, at)
        return altered(self, known=self.known | {result.fact: result}), result

    def _performed(
        self, before: Run, call: e.Allowed, event: e.Performed, at: datetime
    ) -> "Transcript":
        if event.result is None or event.hidden:
            known = {name: each for name, each in self.known.items() if name != call.fact}
            reply = "Done." if call.tool_kind == "read" else "Staged."
            return altered(self, known=known)._replied(call.call, reply)
        if call.by == "recheck":  # the model hears of it only if it is no longer what it was told
            told = before.facts.get(str(call.fact))
            if told and told.value == event.result:
                return self
        later, result = self._given(event)._learnt(call, event.result, at)
        if event.attachments:
            result = altered(result, attachments=tuple(x.reference for x in event.attachments))
        if event.result and call.by in ("code", "recheck"):
            return later._told(f"{call.fact}: {result.text}", result)
        return later._replied(call.call, result.text, result)

    def _denied(self, denial: e.Denied) -> "Transcript":
        if denial.cause == "not_offered":
            return self._told(NOT_OFFERED if denial.strike else ONE_AT_A_TIME)
        if denial.call is None:
            return self._told(f"Denied: {denial.reason}. Call one of the offered tools.")
        verb = "Refused" if denial.cause == "refused" else "Denied"
        return self._replied(denial.call, f"{verb}: {denial.reason}")

    def _replied(self, call: str | None, reply: str, result: Result | None = None) -> "Transcript":
        for index in reversed(range(len(self.items) if call else 0)):
            turn = self.items[index]
            if isinstance(turn, Turn):
                calls = (_call(each) for each in turn.proposed.calls if each.id == call)
                exchanges = (*turn.exchanges, *(Exchange(each, reply, result) for each in calls))
                answered = altered(turn, exchanges=exchanges)
                items = (*self.items[:index], answered, *self.items[index + 1 :])
                gist = reply.replace(f'"_handle":{self.seq},', "", 1)
                last = (hash((x.call.name, x.call.arguments, gist)) for x in exchanges[-1:])
                return altered(self, items=items, exchanges=(*self.exchanges, *last)[-LATELY:])
        return self

    def _pruned(self, event: e.Pruned) -> "Transcript":
        gone = {each: PRUNED[event.cause].format(handle=each) for each in event.results}
        return altered(
            self,
            items=tuple(_without(item, gone) for item in self.items),
            pinned=tuple(each for each in self.pinned if each.id not in gone),
            known={
                name: each
                for name, each in self.known.items()
                if each.id not in gone or event.cause == "room"
            },
        )

    def _compacted(self, event: e.Compacted, at: datetime) -> "Transcript":
        rest = altered(
            self, items=self.items[event.items :], pinned=(), compactions=self.compactions + 1
        )
        still_shown = {each.id for each in rest.results()}
        kept = (self.known[name] for name in event.facts if name in self.known)
        pinned = sorted((each for each in kept if each.id not in still_shown), key=lambda r: r.id)
        rest = altered(rest, summary=event.summary, summary_id=self.seq, pinned=tuple(pinned))
        if event.cause == "overflow":
            return altered(rest, overflowed_at=event.tokens)
        if event.cause in ("state", "hops", "time", "circles"):
            return altered(rest, entered=frozenset(), turns=0, exchanges=(), since=at)
        return rest


def _without(item: Item, gone: dict[int, str]) -> Item:
    if isinstance(item, Turn):
        exchanges = (
            Exchange(each.call, gone[each.result.id])
            if each.result and each.result.id in gone
            else each
            for each in item.exchanges
        )
        return altered(item, exchanges=tuple(exchanges))
    if item.result and item.result.id in gone:
        return Note("user", f"{item.result.fact}: {gone[item.result.id]}")
    return item


def _call(proposal: e.Proposal) -> Call:
    try:
        load_arguments(proposal.arguments)
        arguments = proposal.arguments.strip() or "{}"
    except InputError:  # servers answer broken JSON in the history with an error
        arguments = "{}"
    return Call(proposal.id, proposal.tool, arguments, proposal.extra)

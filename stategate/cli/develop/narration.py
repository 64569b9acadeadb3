"""A run's journal as it grows, in a line for each proposal and verdict."""

from collections.abc import Iterator

from stategate import journal
from stategate.cli.runs.lines import Line, as_text
from stategate.gate import events as e
from stategate.gate.effects import undo_key
from stategate.gate.wording import denial_in_words
from stategate.graph.rules import is_between
from stategate.masking import masked
from stategate.storage import Database
from stategate.text import clip

_LENGTH = 300


class Narrator:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._told = 0

    def news(self, run_id: str) -> list[Line]:
        """The lines for what has been recorded since the last call."""
        events = self._database.read(lambda connection: journal.events_of(connection, run_id))
        secrets = [text for each in events if isinstance(each, e.Marked) for text in each.secrets]
        new, self._told = events[self._told :], len(events)
        sent = (
            each for event in events if isinstance(event, e.Committed) for each in event.effects
        )
        tools = {each["key"]: each["tool"] for each in sent}
        tools |= {undo_key(key): f"undo of {tool}" for key, tool in tools.items()}
        lines = (line for event in new for line in _lines(event, tools))
        return [(label, clip(masked(text, secrets), _LENGTH)) for label, text in lines]


def _lines(event: e.Event, tools: dict[str, str]) -> Iterator[Line]:
    match event:
        case e.Proposed():
            if event.text:
                yield "model says", event.text
            for call in event.calls:
                yield "proposed", f"{call.tool} {call.arguments}".removesuffix(" {}")
        case e.Allowed(tool=str(tool)):
            rules = ", ".join(check.label for check in event.checks if check.passed)
            whose = "" if event.by == "model" else f" ({event.by})"
            yield "allowed", f"{tool}{whose}" + (f": {rules}" if rules else "")
        case e.Denied():
            yield "denied", denial_in_words(event) + (" (a strike)" if event.strike else "")
        case e.Performed() if event.result is not None:
            yield "result", as_text(event.result)
        case e.Moved() if event.source != event.target and not is_between(event.target):
            yield "state", event.target
        case e.Heard():
            yield "user says", event.text
        case e.Frozen() | e.Doubted() | e.Drifted():
            yield event.kind, event.reason
        case e.Answered():
            yield "answered", f"{event.verdict} by {event.by} {event.note}".strip()
        case e.Resumed():
            yield "resumed", f"by {event.by}"
        case e.Committed():
            counts = ((len(event.changes), "change"), (len(event.effects), "effect"))
            what = " and ".join(f"{n} {name}{'s' * (n != 1)}" for n, name in counts if n)
            is_several = len(event.changes) > 1
            yield "committed", (what or "0 changes") + (" in one transaction" if is_several else "")
        case e.Delivered():
            detail = event.detail and f" ({event.detail})"
            yield "effect", f"{tools[event.effect]}: {event.status}{detail}"
            if event.result:
                yield "result", as_text(event.result)
        case e.Ended():
            yield "outcome", f"{event.outcome}: {event.reason}"

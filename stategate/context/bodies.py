"""The bodies of the tools in `stategate.context.tools`."""

import re

from stategate.agent.agent import Toolbox
from stategate.context import tools as t
from stategate.engine.step import Step
from stategate.errors import Refusal
from stategate.gate import events as e
from stategate.journal import event_at
from stategate.jsondata import canonical
from stategate.prompt.results import chosen, fitted

MOST = 5  # excerpts or findings in one reply
AROUND = 80  # characters shown before a match


tools = Toolbox()


def room_in(step: Step) -> int:
    """The bytes for a reply that is to need no handle of its own."""
    return step.view.transcript.preview - 150


@tools.body
def read_result(call: t.ReadResult, step: Step) -> t.Excerpts:
    return _page(_result(step, call.handle), call.offset, room_in(step))


@tools.body
def search_result(call: t.SearchResult, step: Step) -> t.Excerpts:
    return _matches(_result(step, call.handle), call, room_in(step))


@tools.body
def expand_summary(call: t.ExpandSummary, step: Step) -> t.Excerpts:
    found = _event(step, call.id)
    if not (isinstance(found, e.Compacted) and found.original):
        raise Refusal(f"there is no summary {call.id}")
    return _page(found.original, call.offset, room_in(step))


@tools.body
def write_scratchpad(call: t.WriteScratchpad) -> t.Saved:
    return t.Saved(saved=True)


def _event(step: Step, seq: int) -> e.Event | None:
    """A handle is an event's place in the journal."""
    return step.database.read(lambda c: event_at(c, step.run.id, step.before.head, seq))


def _result(step: Step, handle: int) -> str:
    found = _event(step, handle)
    if isinstance(found, e.Performed) and found.result is not None and not found.hidden:
        return canonical(found.result)
    if isinstance(found, e.Allowed) and found.tool_kind == "answer":
        info = step.rules.tools.get(str(found.tool))
        if info and not info.tool.hidden:
            return canonical(chosen(found))
    raise Refusal(f"there is no result with the handle {handle}")


def _page(text: str, offset: int, room: int) -> t.Excerpts:
    if offset >= len(text):
        raise Refusal(f"it has only {len(text):,} characters")
    page = fitted(text[offset : offset + room], room)
    end = offset + len(page)
    excerpt = t.Excerpt(offset=offset, text=page)
    return t.Excerpts(excerpts=(excerpt,), next_offset=end if end < len(text) else None)


def _matches(text: str, call: t.SearchResult, room: int) -> t.Excerpts:
    # The result is kept as JSON, so the words are looked for as JSON spells them.
    pattern = re.compile(re.escape(canonical(call.text)[1:-1]), re.IGNORECASE)
    most = min(MOST, max(1, room // 400))
    size = min(400, room // most - 40)
    excerpts: list[t.Excerpt] = []
    for match in pattern.finditer(text, call.offset):
        if len(excerpts) == most:
            return t.Excerpts(excerpts=tuple(excerpts), next_offset=match.start())
        start = max(0, match.start() - min(AROUND, size // 4))
        excerpts.append(t.Excerpt(offset=start, text=fitted(text[start : start + size], size)))
    return t.Excerpts(excerpts=tuple(excerpts), next_offset=None)

"""A run's events as lines that a developer can follow."""

from collections.abc import Iterable, Iterator
from datetime import datetime

from stategate.gate import events as e
from stategate.graph.rules import FAIL, Rules, is_between
from stategate.graph.states import Commit
from stategate.jsondata import Json, canonical

_WHO = {"model": "", "code": "code: ", "person": "a person edits: ", "recheck": "checked again: "}


def tell(rules: Rules, entries: Iterable[tuple[e.Event, datetime]]) -> Iterator[str]:
    is_later = False
    for event, at in entries:
        match event:
            case e.Started():
                yield f"start in {event.state} with {_call(event.fact, event.input)}"
                yield from (f"the user says {canonical(words)}" for words in event.words)
            case e.Allowed() if event.tool:
                free = {name: event.arguments[name] for name in rules.tools[event.tool].free}
                yield _WHO[event.by] + _call(event.tool, free) + _when(rules, event, at)
            case e.Performed() if event.result:
                yield f"  returns {_fields(event.result)}"
            case e.Looked():
                found = "nothing" if event.result is None else _fields(event.result)
                read = _call(event.tool, event.arguments)
                yield (
                    f"by the commit, {read} gives {found}"
                    if is_later
                    else f"the gate reads {read}: {found}"
                )
            case e.Moved() if event.source != event.target and not is_between(event.target):
                if event.event == FAIL and isinstance(rules.nodes[event.source].state, Commit):
                    yield "an effect fails, and all is undone"
                yield f"  -> {event.target}"
            case e.Proposed() if not event.calls:
                yield f"the model is offered {', '.join(event.offered)}"
            case e.Settled():
                yield f"{event.event}: {event.reason}"
            case e.Doubted():
                yield f"no commit: {event.reason}"
            case e.Rechecking():
                is_later = True
            case e.Committed():
                is_later = False
                yield "commit"


def _call(name: str, arguments: Json) -> str:
    return f"{name}({_fields(arguments)})"


def _fields(values: Json) -> str:
    return ", ".join(f"{name}={_shown(value)}" for name, value in values.items())


def _shown(value: object) -> str:
    is_amount = isinstance(value, str) and value.lstrip("-").replace(".", "", 1).isdigit()
    return str(value) if is_amount and "." in str(value) else ascii(value)


def _when(rules: Rules, event: e.Allowed, at: datetime) -> str:
    guards = (guard for edge in rules.nodes[event.state].edges for guard in edge.guards)
    is_timed = any(
        each.source in ("now", "proposed") for guard in guards for each in guard.parameters
    )
    return f" at {at:%Y-%m-%d %H:%M:%S}" if is_timed else ""

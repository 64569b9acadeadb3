"""A run's status and result, in lines for a terminal."""

import json
import shlex
from collections.abc import Iterable, Iterator

from stategate.cli.console import one_line, say
from stategate.engine.reports import EffectReport, Pending, Result, Status
from stategate.gate.wording import change_in_words
from stategate.runtime.page import answer_command

Line = tuple[str, object]  # a label, and its text

_COLOURS = {
    "allowed": "green",
    "committed": "green",
    "denied": "red",
    "refused": "red",
    "frozen": "yellow",
    "stalled": "yellow",
    "request": "yellow",
}


def print_lines(lines: Iterable[Line], *, err: bool = False) -> None:
    for label, text in lines:
        say(f"  {one_line(label):<10} ", nl=False, err=err, fg=_COLOURS.get(label), bold=True)
        say(one_line(text), err=err)


def status_lines(status: Status, result: Result | None) -> Iterator[Line]:
    yield "state", status.state or "starting"
    if status.state:
        yield "path", " → ".join(status.path)
        yield "spent", _spent(status)
    yield from (("denied", each.reason) for each in status.denials)
    yield from (("ignored", f"{each.signal}: {each.cause}") for each in status.ignored_signals)
    yield from map(effect_line, status.effects)
    if stalled := status.stalled:
        yield "stalled", f"since {stalled.since:%Y-%m-%d %H:%M:%S} UTC: {stalled.cause}"
    if status.notice_error:
        yield "notice", f"not delivered yet: {status.notice_error}"
    if status.link and status.is_waiting:
        yield "inbox", status.link
    if status.reply:
        yield "reply", status.reply
    if result:
        yield from result_lines(result)
    elif status.pending:
        yield from request_lines(status.pending)
    elif status.freeze:
        yield "frozen", status.freeze.reason


def effect_line(effect: EffectReport) -> Line:
    label = "undo" if getattr(effect, "undoes", None) else "effect"
    return label, f"{effect.tool}: {effect.status}" + (effect.detail and f" ({effect.detail})")


def result_lines(result: Result) -> Iterator[Line]:
    yield from (("changed", change_in_words(each)) for each in result.changes)
    if result.output:
        yield "output", as_text(result.output)
    yield "outcome", f"{result.outcome}: {result.reason}"


def request_lines(pending: Pending) -> Iterator[Line]:
    """All that an approval would cover. No change is left out or shortened."""
    yield "request", f"{pending.request}: {pending.sentence or pending.summary}"
    yield "call", pending.summary
    yield from (("because", reason) for reason in pending.reasons)
    for change in pending.changes:
        yield "change", f"{change.op} {change.table} {_fields(change.key)}"
        before, after = change.before, change.after
        for column in (name for name in before | after if name not in change.key):
            sides = (as_text(side[column]) for side in (before, after) if column in side)
            yield "", f"{column}: {' → '.join(sides)}"
    for effect in pending.effects:
        yield "then", f"{effect['tool']} {_fields(effect['arguments'])}"
    if pending.output:
        yield "output", as_text(pending.output)
    if pending.needs > 1:
        so_far = ", ".join(pending.approved_by)
        yield "approvals", f"{len(pending.approved_by)} of {pending.needs} {so_far}"
    yield "expires", f"{pending.expires_at:%Y-%m-%d %H:%M} UTC"


def next_command(workflow_id: str, status: Status) -> str | None:
    """The command that moves a waiting run on."""
    words = answer_command(workflow_id, status.model_dump(mode="json"))
    return shlex.join(words) if words and status.is_waiting else None


def as_text(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _fields(values: dict[str, object]) -> str:
    return ", ".join(f"{name}={as_text(value)}" for name, value in values.items())


def _spent(status: Status) -> str:
    limits = status.limits.model_dump() if status.limits else {}
    return ", ".join(
        f"{name} {spent}" + (f" of {limits[name]}" if limits.get(name) is not None else "")
        for name, spent in status.spent
    )

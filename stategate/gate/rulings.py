"""What a caller that proposes in the model's place is told. It is no more than a model would be."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from stategate.errors import InputError
from stategate.gate import events as e
from stategate.jsondata import Json, digest, load_arguments


class Ruling(BaseModel):
    """What has become of a caller's call, once the run waits again or has ended."""

    model_config = ConfigDict(frozen=True)

    verdict: Literal["done", "denied", "waiting"]
    key: str
    result: Json | None = None
    reason: str | None = None
    request: str | None = None  # what a person was asked
    offered: list[str] = []
    state: str | None = None
    outcome: str | None = None  # once the run has ended
    facts: dict[str, Json] = {}  # what code steps and other effects have made known meanwhile
    untrusted: bool = False  # the result or the facts may hold an outsider's words
    abridged: bool = False  # values are masked or left out, and only the journal has them


@dataclass(frozen=True)
class Followed:
    """A caller's call on its way."""

    fingerprint: str
    tool: str
    now: Ruling
    first: Ruling | None = None  # as its caller was answered
    stands: bool = False  # `now` is fit to be told
    is_over: bool = False
    changes: bool = False  # it is a write or an effect that was allowed
    is_edited: bool = False
    commit: int = 0  # the one that it made, unless all of that was undone
    failure: str = ""  # of an effect

    def told(self, **fields: Any) -> "Followed":
        return replace(self, now=self.now.model_copy(update=fields))

    def at_rest(self, state: str, *, is_over: bool = False, **fields: Any) -> "Followed":
        now = self.told(state=state, **fields).now
        return replace(self, now=now, first=self.first or now, stands=True, is_over=is_over)


def fingerprint(tool: str, arguments: str) -> str:
    """The same for calls that differ only in spacing and in the order of their arguments."""
    try:
        fields, digits = load_arguments(arguments)
    except InputError:
        return digest([tool, arguments])
    return digest([tool, fields, sorted(digits.values())])


def proposed(event: e.Proposed, key: str) -> Followed:
    call = event.calls[0]
    unjudged = Ruling(verdict="denied", key=key)
    return Followed(fingerprint(call.tool, call.arguments), call.tool, unjudged)


def out_of_turn(event: e.Ignored, state: str) -> Ruling:
    return Ruling(verdict="denied", key=event.key or "", reason=event.cause, state=state)


def ended_before(key: str, state: str | None, outcome: str) -> Ruling:
    reason = f"the run had ended as {outcome} before this call"
    return Ruling(verdict="denied", key=key, reason=reason, state=state, outcome=outcome)

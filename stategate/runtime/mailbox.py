"""A run's signals and updates, from their arrival until a step answers them. All is bounded."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from temporalio.common import RawValue

from stategate.errors import InputError
from stategate.gate.signals import (
    SIGNALS,
    Propose,
    Say,
    Verdict,
    is_unaddressed,
    read_proposal,
    read_signal,
)
from stategate.jsondata import Json, size_of
from stategate.text import clip

MAX_QUEUED = 32
MAX_QUEUED_BYTES = 512 * 1024  # the queue has to fit into the payload of a continue-as-new
MAX_IGNORED = 20
_CALLERS_SHARE = 0.75  # of the queue, so that no flood of calls keeps a person's answer out
KEPT_RULINGS = 4
ENDED = "the run has ended"
UNADDRESSED = (
    "the run may not have been waiting when this was sent: name the request or the freeze that it "
    "answers, or send it again"
)


@dataclass
class Letter:
    signal: str
    body: str
    sent: str = ""  # when the workflow got it
    place: list[Any] | None = None  # of a signal: its execution, and its number in that history
    is_answered: bool = False
    refusal: str | None = None
    ruling: Json | None = None  # on a proposal

    @property
    def is_unaddressed(self) -> bool:
        return self.signal in SIGNALS and is_unaddressed(read_signal(self.signal, self.body))


def json_text(payloads: Sequence[RawValue]) -> str:
    """The one JSON payload of an input or a signal, as it was written."""
    if len(payloads) != 1:
        raise InputError(
            f"send one JSON object, as --input '{{...}}', not {len(payloads)} payloads"
        )
    payload = payloads[0].payload
    if payload.metadata.get("encoding") != b"json/plain":
        raise InputError("the payload is not JSON: send one JSON object")
    try:
        return payload.data.decode()
    except UnicodeDecodeError:
        raise InputError("the payload is not UTF-8") from None


class Mailbox:
    def __init__(self) -> None:
        self.queue: deque[Letter] = deque()
        self.ignored: deque[Json] = deque(maxlen=MAX_IGNORED)
        self.ignored_count = 0
        # A sprint lists a request before Temporal has kept it, and may be repeated long after.
        # So where a run sprints, every answer is held for its next wait, and judged there.
        self.holds = False

    def admit(
        self, name: str, payloads: Sequence[RawValue], doing: str, *, has_caller: bool
    ) -> Letter:
        """The letter for a signal that may be queued now. It changes nothing."""
        if name == Propose.name and not has_caller:
            raise InputError('a model proposes in this run: start one with proposer "caller"')
        is_known = name in (*SIGNALS, Propose.name)  # the name is the first mistake
        body = json_text(payloads) if is_known else ""
        if problem := _untimely(name, body, doing, self.holds):
            raise InputError(problem)
        size = size_of([body, *(letter.body for letter in self.queue)])
        share = _CALLERS_SHARE if name == Propose.name else 1
        if len(self.queue) >= share * MAX_QUEUED or size > share * MAX_QUEUED_BYTES:
            raise InputError("too many signals are waiting already; send it again later")
        return Letter(name, body)

    def close(self, letter: Letter, refusal: str | None) -> None:
        letter.is_answered, letter.refusal = True, refusal
        if refusal:
            self.ignore(letter.signal, refusal)

    def ignore(self, name: str, cause: str) -> None:
        self.ignored.append({"signal": clip(name, 60), "cause": cause})
        self.ignored_count += 1

    def sweep(self, doing: str) -> None:
        """Refuse what has lost its moment, so that no answer is kept for a later request."""
        for letter in list(self.queue):
            if problem := _untimely(letter.signal, letter.body, doing, self.holds):
                self.queue.remove(letter)
                self.close(letter, problem)

    def carry(self) -> Json:
        queue = [[each.signal, each.body, each.sent, each.place] for each in self.queue]
        carried = {"queue": queue, "ignored": list(self.ignored), "count": self.ignored_count}
        return carried | ({"holds": True} if self.holds else {})

    def restore(self, carried: Json) -> None:
        self.queue.extendleft(Letter(*each) for each in reversed(carried["queue"]))
        self.ignored = deque([*carried["ignored"], *self.ignored], maxlen=MAX_IGNORED)
        self.ignored_count += carried["count"]
        self.holds = "holds" in carried


def _untimely(name: str, body: str, doing: str, holds: bool) -> str | None:
    signal = read_proposal(body) if name == Propose.name else read_signal(name, body)
    if doing == "finish":
        return ENDED
    if holds or isinstance(signal, Say | Propose) or doing in ("wait", "notify", "tick"):
        return None
    # The database lists a request a moment before the workflow hears of it.
    if doing == "ask" and isinstance(signal, Verdict) and signal.request:
        return None
    return f"the run is not waiting for {signal.name}"


class Rulings:
    """On a caller's last few calls: as each was first answered, and as it stands."""

    def __init__(self, carried: Json | None = None) -> None:
        self.kept: Json = carried or {}
        self.awaited: Letter | None = None  # whose call is under way

    def hear(self, standing: Json) -> None:
        self.kept.setdefault(standing["key"], {"first": standing})["now"] = standing
        self.kept = dict(list(self.kept.items())[-KEPT_RULINGS:])
        if self.awaited:
            self.awaited.is_answered, self.awaited.ruling, self.awaited = True, standing, None

"""What people send to a run. A signal is valid as a whole, or it is refused."""

import unicodedata
from decimal import Decimal
from typing import Annotated, ClassVar, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, PrivateAttr, model_validator

from stategate.attachments.attachment import Attachment, carried_by
from stategate.errors import InputError
from stategate.jsondata import (
    MAX_PROPOSAL_BYTES,
    MAX_SIGNAL_BYTES,
    Digits,
    Json,
    Record,
    as_written,
    load_object,
    validate,
)
from stategate.text import clip


def person(name: str) -> str:
    """One spelling for a person, so that "Dana" and "dana " cannot approve twice."""
    visible = (c for c in name if c.isspace() or unicodedata.category(c) not in ("Cc", "Cf"))
    folded = unicodedata.normalize("NFKC", "".join(visible)).casefold()
    return " ".join(unicodedata.normalize("NFKC", folded).split())


def _named(name: str) -> str:
    if not any(letter.isalnum() for letter in person(name)):
        raise ValueError("must name a person")
    return person(name)


def _decimal(value: object) -> object:
    if isinstance(value, bool) or not isinstance(value, str | int | float | Decimal):
        raise ValueError("must be a decimal number")
    try:
        return Decimal(str(value))
    except ArithmeticError:
        raise ValueError("must be a decimal number") from None


Count = Annotated[int, Field(ge=0, le=10**9)]
Sum = Annotated[Decimal, Field(ge=0, le=10**9, decimal_places=9), BeforeValidator(_decimal)]
Note = Annotated[str, Field(max_length=4000)]


class Signed(Record):
    name: ClassVar[str]
    by: Annotated[str, Field(max_length=200), AfterValidator(_named)]
    signature: str | None = Field(default=None, max_length=200)
    sealed: str | None = None  # the whole signal, which only the workers can read


class Verdict(Signed):
    request: str | None = Field(default=None, max_length=64)
    note: Note = ""


class Approve(Verdict):
    name = "approve"


class Reject(Verdict):
    name = "reject"


class Revise(Verdict):
    name = "revise"
    arguments: Json | None = None
    call: Annotated[int, Field(ge=1)] | None = None  # which of those that can be edited
    _digits: Digits = PrivateAttr(default_factory=dict)

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not (self.note.strip() or self.arguments or self.sealed):
            raise ValueError("give a note for the model, or the arguments to change")
        return self

    @property
    def digits(self) -> Digits:
        return self._digits


class Resume(Signed):
    name = "resume"
    hops: Count = 0
    tokens: Count = 0
    cost: Sum = Decimal(0)
    value: Sum = Decimal(0)
    note: Note = ""
    freeze: str | None = Field(default=None, max_length=64)


class Stop(Signed):
    name = "stop"
    note: Note = ""
    freeze: str | None = Field(default=None, max_length=64)


class Reveal(Signed):
    name = "reveal"
    note: Note = ""


class Reconcile(Signed):
    name = "reconcile"
    effect: str = Field(max_length=200)
    delivered: bool
    result: Json | None = None  # what the effect would have returned


class Say(Record):
    name: ClassVar[str] = "say"
    text: str = Field(pattern=r"\S")
    attachments: tuple[Attachment, ...] = ()
    key: str | None = Field(default=None, min_length=1, max_length=200)  # a repeat is refused


class Propose(Record):
    """A caller's call. It is no person's signal, and only a run whose caller proposes takes it."""

    name: ClassVar[str] = "propose"
    tool: str = Field(max_length=200)
    arguments: str = "{}"  # as they were written; the payload may have an object in its place
    key: str | None = Field(default=None, min_length=1, max_length=200)
    sealed: str | None = None  # the whole call, which only the workers can read


Signal = Approve | Reject | Revise | Resume | Stop | Reconcile | Reveal | Say
SIGNALS: dict[str, type[Signal]] = {kind.name: kind for kind in get_args(Signal)}


def read_signal(name: str, payload: str | bytes) -> Signal:
    if name not in SIGNALS:
        raise InputError(f"there is no signal {clip(name, 60)!r}; use one of {', '.join(SIGNALS)}")
    try:
        fields, digits = load_object(payload, MAX_SIGNAL_BYTES)
        signal = validate(SIGNALS[name], fields)
    except InputError as error:
        raise InputError(f"the payload is refused: {error}") from None
    if isinstance(signal, Say):
        carried_by(signal)
    if isinstance(signal, Revise):
        signal.digits.update(digits)
    return signal


def is_unaddressed(signal: Signal) -> bool:
    """Whether it answers a request or a freeze without saying which."""
    if isinstance(signal, Verdict):
        return not signal.request
    return isinstance(signal, Resume | Stop) and not signal.freeze


def read_proposal(payload: str | bytes) -> Propose:
    try:
        fields, digits = load_object(payload, MAX_PROPOSAL_BYTES)
        if not isinstance(arguments := fields.get("arguments"), str):
            arguments = as_written({} if arguments is None else arguments, digits)
        return validate(Propose, fields | {"arguments": arguments})
    except InputError as error:
        raise InputError(f"the call is refused: {error}") from None

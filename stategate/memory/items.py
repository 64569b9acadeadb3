"""What is saved, and what comes back."""

import hashlib
import json
import unicodedata
from dataclasses import KW_ONLY, dataclass, field
from datetime import UTC, datetime
from enum import Enum, StrEnum
from typing import Any, Literal, NamedTuple, Self

from sqlalchemy import Row

from stategate.errors import InputError
from stategate.text import UNSTORABLE, storable


class Kind(StrEnum):
    CONVERSATION = "conversation"
    KNOWLEDGE = "knowledge"
    WORKFLOW = "workflow"
    ENTITY = "entity"
    SUMMARY = "summary"
    TOOLBOX = "toolbox"
    TOOL_LOG = "tool_log"


class Shared(Enum):
    """The owner of what everybody may read. It is no string, so no user's id can name it."""

    EVERYONE = ""


EVERYONE = Shared.EVERYONE
Owner = str | Shared
Status = Literal["active", "compressed", "superseded", "disputed", "faded"]
SEARCHABLE = ("active", "compressed")


class Fact(NamedTuple):
    subject: str
    attribute: str
    value: str


@dataclass(frozen=True)
class Memory:
    """Something to save. Of an owner's memories with one `key`, only the first is saved."""

    owner: Owner
    kind: Kind
    text: str
    _: KW_ONLY
    source: str
    trusted: bool = False
    at: datetime = field(default_factory=lambda: datetime.now(UTC))
    importance: float = 0.5
    speaker: str = ""
    fact: Fact | None = None
    key: str | None = None

    @classmethod
    def entity(cls, owner: Owner, subject: str, attribute: str, value: str, **rest: Any) -> Self:
        fact = Fact(subject, attribute, value)
        return cls(owner, Kind.ENTITY, f"{subject}, {attribute}: {value}", fact=fact, **rest)

    def __post_init__(self) -> None:
        owner_id(self.owner)
        if self.kind not in list(Kind):
            raise InputError(f"{self.kind!r} is no kind of memory. Use one of {', '.join(Kind)}.")
        if self.owner is EVERYONE and self.kind not in (Kind.KNOWLEDGE, Kind.TOOLBOX):
            raise InputError(f"only knowledge and toolbox items can be shared, not {self.kind}.")
        if (self.kind == Kind.ENTITY) != (self.fact is not None):
            raise InputError("entities, and only they, have a fact. Use Memory.entity().")
        if not all(part.strip() for part in (self.text, self.source, *(self.fact or ()))):
            raise InputError("a memory's text, source and fact cannot be blank.")
        if not 0 <= self.importance <= 1:
            raise InputError(f"importance is {self.importance}. It must be from 0 to 1.")
        if self.at.utcoffset() is None:
            raise InputError("a memory's time needs a time zone. Use datetime.now(UTC).")


@dataclass(frozen=True)
class Item:
    """A saved memory. `replaced_by` is the item that superseded, overruled or summarised it."""

    id: int
    owner: Owner
    kind: Kind
    text: str
    source: str
    trusted: bool
    at: datetime
    importance: float
    speaker: str
    fact: Fact | None
    status: Status
    replaced_by: int | None
    uses: int

    @classmethod
    def from_row(cls, row: Row[Any]) -> Self:
        return cls(
            id=row.id,
            owner=row.owner or EVERYONE,
            kind=Kind(row.kind),
            text=row.text,
            source=row.source,
            trusted=row.trusted,
            at=row.at,
            importance=row.importance,
            speaker=row.speaker,
            fact=Fact(*json.loads(row.fact)) if row.fact else None,
            status=row.status,
            replaced_by=row.replaced_by,
            uses=row.uses,
        )


def owner_id(owner: Owner) -> str:
    """The owner as stored. It is never tidied, lest two owners become one."""
    if owner is EVERYONE:
        return ""
    if not isinstance(owner, str) or not owner.strip() or UNSTORABLE.search(owner):
        raise InputError(f"{owner!r} cannot own memory. Give the id of a user or a tenant.")
    if len(owner) > 256:
        raise InputError("an owner's id has at most 256 characters.")
    return owner


def spoken(speaker: str, text: str) -> str:
    """The text that is indexed and embedded."""
    return storable(f"{speaker}: {text}" if speaker else text)


def canonical(text: str) -> str:
    """The same for texts that differ only in case and spacing."""
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def digest(*parts: str) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]

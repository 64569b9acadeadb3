"""An entry, and a row's hashes. The chain covers a salted hash of a body, so that can be erased."""

import hashlib
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from stategate.gate.events import Event

VERSION = 2


class Head(NamedTuple):
    """The tip of a chain. A run that has no entry yet has the default."""

    hash: str = ""
    seq: int = 0


@dataclass(frozen=True)
class Entry:
    id: str  # of its row
    seq: int
    hash: str
    kind: str
    at: datetime
    event: Event | None  # None where the body was erased


def body_hash(salt: str, body: str) -> str:
    return hashlib.sha256(f"{salt}\n{body}".encode()).hexdigest()


def row_hash(
    version: int, run_id: str, seq: int, step: str, kind: str, at: datetime, parent: str, body: str
) -> str:
    """`body` is the body's hash."""
    time = at.astimezone(UTC).isoformat(timespec="microseconds")
    covered = "\n".join((str(version), run_id, str(seq), step, kind, time, parent, body))
    return hashlib.sha256(covered.encode()).hexdigest()

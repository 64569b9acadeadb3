"""Stops a write while it runs, as soon as its change set passes the limit."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NoReturn

from sqlalchemy import Table

from stategate.errors import Refusal
from stategate.gate.changes import Change
from stategate.jsondata import MAX_CHANGE_SET_BYTES, size_of
from stategate.ledger.capture import LONGEST_VALUE, RowChange, abridged, as_declared, change_of

_LEAST = size_of(Change(op="set", table="", key={}).model_dump())
_FIRST_LOOK = 8192  # bytes, which most writes never reach


class Room:
    """The bytes that one run of a body may add to the change set.

    Measuring what it has changed is dear, so a rough count of what it writes says when to.
    """

    def __init__(self, left: int, tables: Mapping[str, Table]) -> None:
        self.refusal: Refusal | None = None  # stands even if the body catches it
        self.left, self._tables = left, tables
        self._noted = self._rough = 0
        self._next_look = min(_FIRST_LOOK, left)

    def note(self, change: Change) -> None:
        """Each of a `Db`'s writes is a change of its own, even of one row."""
        self._noted += size(abridged(change))
        self.require(self._noted)

    def wrote(
        self, rows: int, values: Iterable[Any], so_far: Callable[[], Iterable[RowChange]]
    ) -> None:
        lengths = (len(each) if isinstance(each, str | bytes) else _width(each) for each in values)
        self._rough += rows * _LEAST + sum(lengths)
        if self._rough <= self._next_look:
            return
        taken = 0
        for row in so_far():
            taken += size(abridged(change_of(as_declared(row, self._tables.get(row.shape.name)))))
            self.require(taken)
        # Each look is a share further on, so that together they cost no more than the write.
        self._next_look = self._rough + max(self._rough // 4, min(self._rough, self.left - taken))

    def require(self, taken: int) -> None:
        if self.refusal or taken > self.left:
            self._refuse()

    def _refuse(self) -> NoReturn:
        self.refusal = Refusal(
            f"the change set would pass its limit of {MAX_CHANGE_SET_BYTES:,} bytes"
        )
        raise self.refusal


def size(change: Change) -> int:
    """With what parts it from the next."""
    return size_of([change.model_dump(mode="json")])


def least_size(texts: Iterable[Any]) -> int:
    """Of the change that inserts a row with these texts."""
    lengths = (len(each) for each in texts if isinstance(each, str))
    return _LEAST + sum(each for each in lengths if each <= LONGEST_VALUE)


def _width(value: Any) -> int:
    return len(str(getattr(value, "obj", value)))  # psycopg wraps documents and bytes

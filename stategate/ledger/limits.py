"""Limits across runs: sums per key over a rolling window.

Call `take_turn`, `exceeded` and then `count` in one transaction.

A key's tallies carry a running total in the order of their times, so the two at a window's ends
give its sum. A tally without one is loose, as those of earlier versions are: it is in no running
total and is added by itself, until a commit gives it its place.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal, localcontext
from typing import Any

from sqlalchemy import Connection, bindparam, func, literal_column, select, tuple_, union_all

from stategate.errors import DefinitionError
from stategate.jsondata import digest
from stategate.ledger.columns import EXACT
from stategate.storage import schema, uuid7

_c = schema.tallies.c
_INSERT = schema.tallies.insert()
_PLACED_AT_ONCE = 10_000  # loose tallies, so that no one commit is held up for long
_OF_KEY = select(_c.id, _c.at, _c.amount, _c.running).where(
    _c.limit_name == bindparam("limit"), _c.key == bindparam("key")
)
_PLACED = _OF_KEY.where(_c.running.is_not(None))
# No upper bound on the time: another host's clock may be ahead of ours.
_IN_WINDOW = _c.at > bindparam("since")
_FIRST = _PLACED.where(_IN_WINDOW).order_by(_c.at, _c.id).limit(1)
_LAST = _PLACED.order_by(_c.at.desc(), _c.id.desc()).limit(1)
_LOOSE = _OF_KEY.where(_c.running.is_(None), _IN_WINDOW)
# One statement, so that pruning cannot come between its parts.
_ENDS = union_all(
    *(
        select(part.subquery(), literal_column(f"'{name}'").label("part"))
        for name, part in {"first": _FIRST, "last": _LAST, "loose": _LOOSE}.items()
    )
)
_FIRST_LOOSE = _LOOSE.order_by(_c.at, _c.id).limit(1)
_PLACE, _START = tuple_(_c.at, _c.id), tuple_(bindparam("at", type_=_c.at.type), bindparam("id"))
_BEFORE = _LAST.where(_PLACE < _START)
_ONWARDS = _OF_KEY.where(_PLACE >= _START).order_by(_c.at, _c.id)
_UPDATE = schema.tallies.update().where(_c.id == bindparam("tally"))
_TURN = select(func.pg_advisory_xact_lock(func.hashtextextended(bindparam("name"), 0)))


@dataclass(frozen=True)
class Tally:
    """What one commit adds to one limit, such as 42.50 to a customer's refunds of the day."""

    limit: str
    key: str
    amount: Decimal
    at_most: Decimal
    window: timedelta

    def __post_init__(self) -> None:
        for number in (self.amount, self.at_most):
            if not is_amount(number):
                raise DefinitionError(
                    f"the limit {self.limit!r} counts Decimals of zero or more, not {number!r}"
                )
        if self.window <= timedelta(0):
            raise DefinitionError(f"the limit {self.limit!r} needs a window longer than zero")


def _indexed(key: str) -> str:
    """PostgreSQL indexes at most about 2,700 bytes."""
    return key if len(key.encode()) <= 2000 else digest(key)


def is_amount(number: object) -> bool:
    if isinstance(number, Decimal):
        return number.is_finite() and number >= 0
    return type(number) is int and number >= 0


def take_turn(connection: Connection, tallies: Iterable[Tally]) -> None:
    """Wait for each commit that counts against the same sums. On SQLite there is none."""
    if connection.dialect.name == "postgresql":
        for name in sorted({repr((tally.limit, tally.key)) for tally in tallies}):
            connection.execute(_TURN, {"name": name}).close()


def exceeded(
    connection: Connection, tallies: Iterable[Tally], now: datetime
) -> tuple[Tally, Decimal] | None:
    """The first tally that would pass its bound, with the total that it would reach."""
    adding: dict[tuple[str, str], Decimal] = {}
    with localcontext(EXACT):
        for tally in tallies:
            counter = (tally.limit, tally.key)
            adding[counter] = adding.get(counter, Decimal(0)) + tally.amount
            first, last, loose = _ends(connection, _window(tally, now))
            total = sum((Decimal(each.amount) for each in loose), adding[counter])
            if first and last:
                # Without the decimal places of tallies that have left the window.
                between = (Decimal(last.running) - Decimal(first.running)).normalize()
                total += Decimal(first.amount) + between
            if total > tally.at_most:
                return tally, total
    return None


def count(connection: Connection, tallies: Iterable[Tally], run_id: str, now: datetime) -> None:
    for tally in tallies:
        window = _window(tally, now)
        _, last, loose = _ends(connection, window)
        is_in_order = not loose and (last is None or last.at < now)
        running = str(EXACT.add(_running(last), tally.amount)) if is_in_order else None
        row = {"limit_name": tally.limit, "key": window["key"], "amount": str(tally.amount)}
        row |= {"id": uuid7(), "run_id": run_id, "at": now, "running": running}
        connection.execute(_INSERT, row)
        if not is_in_order:
            _place_loose(connection, window)


def _window(tally: Tally, now: datetime) -> dict[str, Any]:
    return {"limit": tally.limit, "key": _indexed(tally.key), "since": now - tally.window}


def _ends(connection: Connection, window: dict[str, Any]) -> tuple[Any, Any, list[Any]]:
    """The window's first tally that has a running total, the key's last, and the loose ones."""
    rows = connection.execute(_ENDS, window).all()
    ends = {row.part: row for row in rows}
    return ends.get("first"), ends.get("last"), [row for row in rows if row.running is None]


def _running(tally: Any) -> Decimal:
    return Decimal(tally.running if tally else 0)


def _place_loose(connection: Connection, window: dict[str, Any]) -> None:
    """The running totals of all later tallies move with them."""
    first = connection.execute(_FIRST_LOOSE, window).one()
    start = window | {"at": first.at, "id": first.id}
    total, loose, totals = _running(connection.execute(_BEFORE, start).first()), 0, []
    for tally, _, amount, running in connection.execute(_ONWARDS, start).all():
        loose += running is None
        if running is not None or loose <= _PLACED_AT_ONCE:
            total = EXACT.add(total, Decimal(amount))
            totals.append({"tally": tally, "running": str(total)})
    connection.execute(_UPDATE, totals)

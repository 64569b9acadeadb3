"""Limits across runs: sums per key over a rolling window.

Call `take_turn`, `exceeded` and then `count` in one transaction.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal, localcontext

from sqlalchemy import Connection, bindparam, func, select

from stategate.errors import DefinitionError
from stategate.jsondata import digest
from stategate.ledger.columns import EXACT
from stategate.storage import schema, uuid7

_c = schema.tallies.c
_INSERT = schema.tallies.insert()
# No upper bound on the time: another host's clock may be ahead of ours.
_AMOUNTS = select(_c.amount).where(
    _c.limit_name == bindparam("limit"), _c.key == bindparam("key"), _c.at > bindparam("since")
)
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
            where = {"limit": tally.limit, "key": _indexed(tally.key), "since": now - tally.window}
            total = sum(map(Decimal, connection.scalars(_AMOUNTS, where)), adding[counter])
            if total > tally.at_most:
                return tally, total
    return None


def count(connection: Connection, tallies: Iterable[Tally], run_id: str, now: datetime) -> None:
    for tally in tallies:
        row = {"limit_name": tally.limit, "key": _indexed(tally.key), "amount": str(tally.amount)}
        connection.execute(_INSERT, {**row, "id": uuid7(), "run_id": run_id, "at": now})

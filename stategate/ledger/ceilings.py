"""A bound on what many runs together spend on models."""

import hashlib
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from sqlalchemy import BigInteger, Connection, bindparam, case, func, select

from stategate.errors import DefinitionError
from stategate.ledger.limits import is_amount
from stategate.storage import UtcTime, insert_ignoring
from stategate.storage.schema import ceiling_buckets, reservations

_BUCKETS_PER_WINDOW = 60
_EVER = datetime(1970, 1, 1, tzinfo=UTC)

_b, _r = ceiling_buckets.c, reservations.c
_NOW = bindparam("now", type_=UtcTime)
_LOCK = select(func.pg_advisory_xact_lock(bindparam("lock", type_=BigInteger)))
# One statement, so that a call which is booked meanwhile is seen in exactly one of the two sums.
_USED = select(
    select(func.sum(_b.cost_nanos))
    .where(_b.ceiling == bindparam("name"), _b.last_at > bindparam("since"))
    .scalar_subquery(),
    select(func.sum(_r.cost_nanos))
    .where(_r.holder == bindparam("holder"), _r.lapses_at > _NOW)
    .scalar_subquery(),
)
_FILL = (
    ceiling_buckets.update()
    .where(_b.ceiling == bindparam("name"), _b.slot == bindparam("bucket"))
    .values(
        cost_nanos=_b.cost_nanos + bindparam("nanos"),
        last_at=case((_b.last_at < _NOW, _NOW), else_=_b.last_at),
    )
)


@dataclass(frozen=True)
class Ceiling:
    """All runs that name this ceiling spend `at_most` on models, per rolling `window` or ever."""

    name: str
    at_most: Decimal
    window: timedelta | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and self.name.strip() and self.name.isprintable()):
            raise DefinitionError(f"a ceiling needs a printable name, not {self.name!r}")
        if not is_amount(self.at_most):
            raise DefinitionError(
                f"the ceiling {self.name!r} needs an amount of zero or more, "
                f'such as Decimal("25.00"), not {self.at_most!r}'
            )
        if self.window is not None and not (
            isinstance(self.window, timedelta)
            and timedelta(seconds=1) <= self.window <= timedelta(days=36_500)
        ):
            raise DefinitionError(
                f"the window of the ceiling {self.name!r} must be None, "
                "or a timedelta between a second and a century"
            )


def holder(ceiling: Ceiling) -> str:
    return f"ceiling:{ceiling.name}"


def lock_and_measure(connection: Connection, ceiling: Ceiling, now: datetime) -> tuple[int, int]:
    """The nanos booked in the window and those reserved. Other reservers wait for our commit."""
    if connection.dialect.name == "postgresql":
        digest = hashlib.sha256(f"stategate {holder(ceiling)}".encode()).digest()
        connection.execute(_LOCK, {"lock": int.from_bytes(digest[:8], signed=True)})
    since = now - ceiling.window if ceiling.window else _EVER
    where = {"name": ceiling.name, "holder": holder(ceiling), "since": since, "now": now}
    booked, reserved = connection.execute(_USED, where).one()
    return int(booked or 0), int(reserved or 0)


def add_spend(connection: Connection, ceiling: Ceiling, nanos: int, now: datetime) -> None:
    """Add booked spend to its bucket, which counts until its last addition leaves the window."""
    slot = 0
    if ceiling.window:
        width = max(1, int(ceiling.window.total_seconds()) // _BUCKETS_PER_WINDOW)
        slot = int(now.timestamp()) // width * width
    fill = {"name": ceiling.name, "bucket": slot, "nanos": nanos, "now": now}
    if connection.execute(_FILL, fill).rowcount == 0:
        empty = {"ceiling": ceiling.name, "slot": slot, "cost_nanos": 0, "last_at": now}
        connection.execute(insert_ignoring(connection, ceiling_buckets), empty)
        connection.execute(_FILL, fill)

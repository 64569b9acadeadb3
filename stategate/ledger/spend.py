"""What a run spends on models: reserve the worst case, make the call, then book the actual.

Call these under `Database.write`. Costs are stored as whole billionths, rounded up.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

from sqlalchemy import Connection, Executable, bindparam, func, select

from stategate.errors import DefinitionError, InputError
from stategate.ledger.ceilings import Ceiling, add_spend, holder, lock_and_measure
from stategate.ledger.limits import is_amount
from stategate.storage import uuid7
from stategate.storage.schema import reservations, runs

LAPSE = timedelta(minutes=10)

_NANOS = 10**9
_MOST = 2**56  # a server may report absurd usage; that must stop the run, not overflow its row

_r = reservations.c
_TOTALS = select(runs.c.tokens, runs.c.cost_nanos).where(runs.c.id == bindparam("run"))
_ADD = (
    runs.update()
    .where(runs.c.id == bindparam("run"))
    .values(
        tokens=runs.c.tokens + bindparam("more_tokens"),
        cost_nanos=runs.c.cost_nanos + bindparam("more_nanos"),
    )
    .returning(runs.c.tokens, runs.c.cost_nanos)
)
_OPEN = select(func.sum(_r.tokens), func.sum(_r.cost_nanos)).where(
    _r.holder == bindparam("holder"), _r.lapses_at > bindparam("now")
)
_HOLD = reservations.insert()
_RELEASE = reservations.delete().where(_r.id == bindparam("reservation"))


@dataclass(frozen=True)
class Reservation:
    id: str
    run_id: str
    tokens: int
    cost: Decimal
    ceilings: tuple[Ceiling, ...]
    before: tuple[int, Decimal] = (0, Decimal(0))  # the run's totals without it

    def totals(self, tokens: int, cost: Decimal) -> tuple[int, Decimal]:
        """The run's, once this much is booked."""
        tokens, nanos = _whole(tokens, cost)
        return self.before[0] + tokens, self.before[1] + Decimal(nanos) / _NANOS


@dataclass(frozen=True)
class Shortfall:
    budget: str  # "tokens", "cost" or "ceiling:NAME"
    temporary: bool  # only other calls' open reservations stand in the way


def reserve(
    connection: Connection,
    run_id: str,
    tokens: int,
    cost: Decimal,
    *,
    token_limit: int,
    cost_limit: Decimal | None,
    ceilings: Sequence[Ceiling],
    now: datetime,
) -> Reservation | Shortfall:
    """Add a call's worst case to its run and to each ceiling, or to none of them."""
    ordered, (whole, nanos) = _in_lock_order(ceilings), _whole(tokens, cost)
    after = _add(connection, run_id, whole, nanos)
    before = after[0] - whole, after[1] - Decimal(nanos) / _NANOS
    wanted = Reservation(uuid7(), run_id, tokens, cost, ordered, before)
    shortfalls = [
        *_run_shortfalls(connection, wanted, token_limit, cost_limit, now),
        *_ceiling_shortfalls(connection, wanted, now),
    ]
    if shortfalls:  # waiting is no use if any of them is for good
        _add(connection, run_id, -whole, -nanos)
        return min(shortfalls, key=lambda shortfall: shortfall.temporary)
    held = {"id": wanted.id, "tokens": whole, "cost_nanos": nanos, "lapses_at": now + LAPSE}
    holders = [f"run:{run_id}", *map(holder, wanted.ceilings)]
    connection.execute(_HOLD, [{**held, "holder": name} for name in holders])
    return wanted


def book_spend(
    connection: Connection, reservation: Reservation, tokens: int, cost: Decimal, now: datetime
) -> tuple[int, Decimal]:
    """Swap the worst case for the actual, once however often it is called. Returns the totals."""
    tokens, nanos = _whole(tokens, cost)
    if connection.execute(_RELEASE, {"reservation": reservation.id}).rowcount == 0:
        return spent(connection, reservation.run_id)
    held_tokens, held_nanos = _whole(reservation.tokens, reservation.cost)
    totals = _add(connection, reservation.run_id, tokens - held_tokens, nanos - held_nanos)
    for ceiling in reservation.ceilings:
        add_spend(connection, ceiling, nanos, now)
    return totals


def charge(connection: Connection, run_id: str, tokens: int, cost: Decimal) -> tuple[int, Decimal]:
    """Add to a run's tokens and cost, whatever its limits. Returns the totals."""
    return _add(connection, run_id, *_whole(tokens, cost))


def spent(connection: Connection, run_id: str) -> tuple[int, Decimal]:
    """A run's tokens and cost, with the worst case of each call that is not booked yet."""
    return _totals(connection, _TOTALS, run=run_id)


def _run_shortfalls(
    connection: Connection,
    wanted: Reservation,
    token_limit: int,
    cost_limit: Decimal | None,
    now: datetime,
) -> Iterator[Shortfall]:
    tokens, cost = wanted.before
    tokens_over = tokens + wanted.tokens - token_limit
    cost_over = 0 if cost_limit is None else cost + wanted.cost - cost_limit
    if tokens_over <= 0 and cost_over <= 0:
        return
    where = {"holder": f"run:{wanted.run_id}", "now": now}
    open_tokens, open_nanos = connection.execute(_OPEN, where).one()
    if tokens_over > 0:
        yield Shortfall("tokens", temporary=tokens_over <= (open_tokens or 0))
    if cost_over > 0:
        yield Shortfall("cost", temporary=cost_over * _NANOS <= (open_nanos or 0))


def _ceiling_shortfalls(
    connection: Connection, wanted: Reservation, now: datetime
) -> Iterator[Shortfall]:
    for ceiling in wanted.ceilings:
        booked, reserved = lock_and_measure(connection, ceiling, now)
        over = booked + reserved + (wanted.cost - ceiling.at_most) * _NANOS
        if over > 0:
            yield Shortfall(holder(ceiling), temporary=over <= reserved)


def _in_lock_order(ceilings: Sequence[Ceiling]) -> tuple[Ceiling, ...]:
    distinct = set(ceilings)
    if len({ceiling.name for ceiling in distinct}) < len(distinct):
        raise DefinitionError("two different ceilings have the same name; rename one")
    return tuple(sorted(distinct, key=lambda ceiling: ceiling.name))


def _whole(tokens: int, cost: Decimal) -> tuple[int, int]:
    if type(tokens) is not int or tokens < 0 or not is_amount(cost):
        raise InputError(f"usage cannot be {tokens!r} tokens at a cost of {cost!r}")
    return min(tokens, _MOST), min(math.ceil(cost * _NANOS), _MOST)


def _add(connection: Connection, run_id: str, tokens: int, nanos: int) -> tuple[int, Decimal]:
    return _totals(connection, _ADD, run=run_id, more_tokens=tokens, more_nanos=nanos)


def _totals(connection: Connection, statement: Executable, **where: Any) -> tuple[int, Decimal]:
    row = connection.execute(statement, where).first()
    if row is None:
        raise InputError(f"the database has no run {where['run']!r}")
    return row.tokens, Decimal(row.cost_nanos) / _NANOS

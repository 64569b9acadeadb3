"""The lists of batches and of their units. A unit leaves `pending` once for each attempt."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from hashlib import sha256
from typing import Any, Literal

from sqlalchemy import Connection, Row, bindparam, exists, func, select

from stategate.batch.inputs import Item
from stategate.batch.outline import outline
from stategate.batch.plan import MAX_UNITS, VERSION, Batch, Host, Plan, check_id
from stategate.chunking import chunked
from stategate.errors import InputError, SetupError
from stategate.graph.rules import Rules
from stategate.jsondata import digest
from stategate.storage.schema import batch_units, batches, receipts

Standing = Literal["pending", "passed", "failed"]
_CHUNK = 500

_u = batch_units.c
_OF_BATCH = _u.batch_id == bindparam("batch")
_THIS_ATTEMPT = batch_units.update().where(
    _OF_BATCH,
    _u.number == bindparam("unit"),
    _u.attempt == bindparam("made"),
    _u.status == "pending",
)
_AFTER = batch_units.select().where(_OF_BATCH, _u.number > bindparam("after")).order_by(_u.number)
_PENDING = batch_units.select().where(_OF_BATCH, _u.status == "pending").order_by(_u.number)
_COUNTS = select(_u.status, func.count().label("units")).where(_OF_BATCH).group_by(_u.status)


def draft(name: str, plan: Plan, rules: Rules, items: list[Item], host: Host, queue: str) -> Batch:
    """A batch that is checked, but not stored yet."""
    if not 1 <= len(items) <= MAX_UNITS:
        raise InputError(f"a batch has 1 to {MAX_UNITS:,} units, not {len(items):,}")
    steps = outline(rules)
    thinking = [step.name for step in steps if step.by == "model"]
    if unknown := [state for state in plan.models if state not in thinking]:
        known = ", ".join(thinking) or "none"
        raise InputError(f"{plan.pipeline} has no model step {unknown[0]!r}; it has {known}")
    inputs = sha256()
    for item in items:
        inputs.update(f"{item.input}\n".encode())
    place = {"host": host, "queue": queue, "digest": inputs.hexdigest()}
    return Batch(id=check_id(name), plan=plan, steps=steps, size=len(items), **place)


def create(connection: Connection, batch: Batch, items: Iterable[Item]) -> Batch:
    """Asked for the same batch again, it gives the one that is there, with the new limits."""
    if earlier := find(connection, batch.id):
        limits = {"concurrency": batch.plan.concurrency}
        plan = earlier.plan.model_copy(update=limits | {"ceiling": batch.plan.ceiling})
        if (earlier.digest, plan) != (batch.digest, batch.plan):
            raise InputError(
                f"the batch {batch.id!r} exists, with another pipeline, seed, model or input. "
                "Choose another id"
            )
        return set_limits(connection, earlier, ceiling=batch.plan.ceiling, **limits)
    row = {"id": batch.id, "version": VERSION, "body": batch.model_dump_json()}
    connection.execute(batches.insert(), row | {"created_at": datetime.now(UTC)})
    rows = (_unit(batch, number, item) for number, item in enumerate(items, 1))
    for chunk in chunked(rows, _CHUNK):
        connection.execute(batch_units.insert(), chunk)
    return batch


def set_limits(connection: Connection, batch: Batch, **limits: object) -> Batch:
    """A limit that is None stays as it was."""
    plan = batch.plan.model_copy(update={k: v for k, v in limits.items() if v is not None})
    batch = batch.model_copy(update={"plan": plan})
    connection.execute(
        batches.update().where(batches.c.id == batch.id), {"body": batch.model_dump_json()}
    )
    return batch


def find(connection: Connection, name: str) -> Batch | None:
    row = connection.execute(batches.select().where(batches.c.id == name)).first()
    return None if row is None else _batch(row)


def load(connection: Connection, name: str | None) -> Batch:
    """The batch with this id, or the newest."""
    batch = find(connection, check_id(name)) if name else next(iter(newest(connection, 1)), None)
    if batch is None:
        what = f"no batch {name!r}" if name else "no batch yet"
        raise InputError(f"there is {what}. See `stategate batch list` and STATEGATE_DATABASE_URL")
    return batch


def newest(connection: Connection, most: int) -> list[Batch]:
    rows = connection.execute(batches.select().order_by(batches.c.created_at.desc()).limit(most))
    return [_batch(row) for row in rows]


def counts(connection: Connection, batch: Batch) -> dict[str, int]:
    found = {row.status: row.units for row in connection.execute(_COUNTS, {"batch": batch.id})}
    return {status: found.get(status, 0) for status in ("passed", "failed", "pending")}


def units(connection: Connection, batch: Batch, after: int = 0) -> Iterator[Row[Any]]:
    page = _AFTER.limit(_CHUNK)
    while rows := connection.execute(page, {"batch": batch.id, "after": after}).all():
        yield from rows
        after = rows[-1].number


def pending(connection: Connection, batch: Batch, most: int) -> list[Row[Any]]:
    return list(connection.execute(_PENDING.limit(most), {"batch": batch.id}))


def mark(
    connection: Connection,
    unit: tuple[str, int, int],
    status: Standing,
    run_id: str | None = None,
    problem: str | None = None,
) -> None:
    """Close an attempt, given as batch, number and attempt. A repeat changes nothing."""
    row: dict[str, Any] = {"status": status, "run_id": run_id, "problem": problem}
    if status == "pending":
        row = {"attempt": unit[2] + 1}
    elif status == "passed":
        row["input"] = None  # it is never run again, and only the journal's copy can be erased
    connection.execute(_THIS_ATTEMPT, dict(zip(("batch", "unit", "made"), unit, strict=True)) | row)


def reopen_failures(connection: Connection, batch: Batch) -> None:
    """Failed units become pending, except bad rows and those that have committed anything."""
    has_committed = exists().where(receipts.c.run_id == _u.run_id)
    again = {"attempt": _u.attempt + 1, "reruns": _u.reruns + 1}
    connection.execute(
        batch_units.update()
        .where(_u.batch_id == batch.id, _u.status == "failed")
        .where(_u.input.is_not(None), ~has_committed)
        .values(status="pending", run_id=None, problem=None, **again)
    )


def _batch(row: Row[Any]) -> Batch:
    if row.version > VERSION:
        raise SetupError(f"a newer Stategate wrote the batch {row.id}. Upgrade this one")
    return Batch.model_validate_json(row.body)


def _unit(batch: Batch, number: int, item: Item) -> dict[str, Any]:
    return {
        "batch_id": batch.id,
        "number": number,
        "line": item.line,
        "input": item.input,
        "digest": digest(item.input)[:16],
        "status": "failed" if item.problem else "pending",
        "problem": item.problem,
        "attempt": 1,
        "reruns": 0,
    }

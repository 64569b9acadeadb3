"""Calls to the outside: enqueued in the commit, and delivered after it."""

import json
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, get_args

from sqlalchemy import Connection, Executable, bindparam, or_, select

from stategate.errors import InputError
from stategate.jsondata import Json
from stategate.storage import insert_ignoring
from stategate.storage.schema import outbox

VERSION = 1

Status = Literal["pending", "delivered", "failed", "unknown", "skipped"]
NOT_SENT = "not sent"  # a pending effect's detail, while no attempt can have arrived

_c = outbox.c
_THIS = _c.key == bindparam("effect")
_FIND = select(_c.status, _c.attempts, _c.detail, _c.settled_at).where(_THIS)
_CLAIM = outbox.update().where(_THIS).values(attempts=_c.attempts + 1, detail="")
_MARK = outbox.update().where(_THIS, or_(_c.status == "pending", _c.status == "unknown"))


@dataclass(frozen=True)
class Delivery:
    status: Status
    attempts: int
    detail: str  # while it is pending: what the last attempt reported, if it has
    at: datetime | None  # of the last attempt or outcome


def enqueue(
    connection: Connection, key: str, run_id: str, tool: str, arguments: Json, now: datetime
) -> None:
    """Once, however often it is called."""
    row = {"key": key, "run_id": run_id, "tool": tool, "arguments": json.dumps(arguments)}
    new = {"version": VERSION, "status": "pending", "attempts": 0, "detail": ""}
    connection.execute(insert_ignoring(connection, outbox), row | new | {"enqueued_at": now})


def claim(connection: Connection, key: str, now: datetime, *, repeats: bool = False) -> Delivery:
    """The effect as it was. If it may be attempted, that is counted: exactly one caller sees so.

    Unless it `repeats` safely, it may be only while no attempt can have arrived.
    """
    found = _find(connection, key, _FIND.with_for_update())
    if found.status == "pending" and (repeats or not found.attempts or found.detail == NOT_SENT):
        connection.execute(_CLAIM, {"effect": key, "settled_at": now})
    return found


def mark(connection: Connection, key: str, status: Status, detail: str, now: datetime) -> Delivery:
    """Record an outcome, and return the one that stands: only pending and unknown give way."""
    if status not in get_args(Status):
        raise InputError(f"an effect's status is one of {get_args(Status)}, not {status!r}")
    # The detail may quote the other side, and no byte of it may keep the outcome from being stored.
    storable = detail.replace("\0", "?").encode(errors="replace").decode()
    outcome = {"status": status, "detail": storable, "settled_at": now}
    connection.execute(_MARK, {"effect": key, **outcome})
    return _find(connection, key)


def _find(connection: Connection, key: str, query: Executable = _FIND) -> Delivery:
    row = connection.execute(query, {"effect": key}).first()
    if row is None:
        raise InputError(f"the outbox has no effect {key!r}")
    return Delivery(*row)

"""The bytes and names of attachments. Each run has its own copy, and reads no other.

A client's upload waits under a secret, for the start or the `say` of one workflow to claim it.
"""

import secrets
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import ColumnElement, Connection, literal, select, true

from stategate.attachments.attachment import Attachment
from stategate.errors import InputError
from stategate.storage.schema import attachments, runs
from stategate.storage.sql import insert_ignoring

UPLOADS_LAST = timedelta(days=7)
_c = attachments.c


def upload(connection: Connection, files: Sequence[Attachment], workflow_id: str | None) -> str:
    """Gives the secret. Without a workflow, the upload is for the first that claims it."""
    now, secret = datetime.now(UTC), secrets.token_hex(16)
    drop_lapsed(connection, now)
    waiting = {"meant_for": workflow_id, "lapses_at": now + UPLOADS_LAST}
    keep(connection, _holder(secret), files, now, **waiting)
    return secret


def keep(
    connection: Connection, holder: str, files: Sequence[Attachment], at: datetime, **more: Any
) -> None:
    """Store those that come with their bytes."""
    for each in files:
        if each.content:
            row = each.model_dump() | {"holder": holder, "at": at, "data": each.content} | more
            connection.execute(insert_ignoring(connection, attachments), row)
            _rename(connection, holder, each, each.name)


def require_uploaded(connection: Connection, workflow_id: str, files: Sequence[Attachment]) -> None:
    is_free = _c.meant_for.is_(None) | (_c.meant_for == workflow_id)
    is_current = _c.lapses_at >= datetime.now(UTC)
    _require(connection, [_is(_holder(x.upload), x) & is_free & is_current for x in files])


def require_held(connection: Connection, run_id: str, files: Sequence[Attachment]) -> None:
    _require(connection, [_is(run_id, each) for each in files])


def claim(
    connection: Connection, workflow_id: str, run_id: str, files: Sequence[Attachment]
) -> None:
    """The upload stays, since a repeated start or a reset names it again."""
    for each in files:
        uploaded = _is(_holder(each.upload), each)
        unclaimed = attachments.update().where(uploaded, _c.meant_for.is_(None))
        connection.execute(unclaimed.values(meant_for=workflow_id))
        _copy(connection, uploaded & (_c.meant_for == workflow_id), run_id, each)


def copy(connection: Connection, source: str, run_id: str, files: Sequence[Attachment]) -> None:
    for each in files:
        _copy(connection, _is(source, each), run_id, each)


def load(connection: Connection, run_id: str, file: Attachment) -> bytes | None:
    data: bytes | None = connection.scalar(select(_c.data).where(_is(run_id, file)))
    return data


def held_by(connection: Connection, run_id: str) -> dict[str, str]:
    """The names of the files that a run still has, by their ids."""
    rows = connection.execute(select(_c.id, _c.name).where(_c.holder == run_id))
    return {file: name or "" for file, name in rows}


def erase(connection: Connection, run_ids: Sequence[str], before: datetime | None = None) -> int:
    """The files of these runs, with their subagents' copies and the uploads for their workflows.

    An upload since `before` stays: it is for a later run with the same workflow id.
    """
    held = select(_c.id, runs.c.id, runs.c.workflow_id).join(runs, runs.c.id == _c.holder)
    theirs = connection.execute(held.where(_c.holder.in_(run_ids))).all()
    for file, run_id, workflow_id in theirs:
        is_below = runs.c.workflow_id.startswith(f"{workflow_id}/", autoescape=True)
        subagents = held.with_only_columns(_c.holder).where(_c.id == file, is_below)
        copies = _c.holder.in_([run_id, *connection.scalars(subagents)])
        connection.execute(attachments.delete().where(_c.id == file, copies))
    uploaded = _c.meant_for.in_(select(runs.c.workflow_id).where(runs.c.id.in_(run_ids)))
    connection.execute(attachments.delete().where(uploaded, _c.at < before if before else true()))
    return len(theirs)


def drop_lapsed(connection: Connection, now: datetime) -> None:
    connection.execute(attachments.delete().where(_c.lapses_at < now))


def _require(connection: Connection, rows: Sequence[ColumnElement[bool]]) -> None:
    for number, row in enumerate(rows, 1):
        if not connection.scalar(select(_c.id).where(row)):
            raise InputError(
                f"attachment {number} is not stored, or not as its reference says, or is another "
                "run's. Attach it again, with the STATEGATE_DATABASE_URL of the workers"
            )


def _copy(
    connection: Connection, source: ColumnElement[bool], run_id: str, file: Attachment
) -> None:
    columns = [_c.id, _c.type, _c.size, _c.tokens, _c.at, _c.data]
    row = select(literal(run_id), *columns).where(source)
    insert = insert_ignoring(connection, attachments)
    connection.execute(insert.from_select([_c.holder, *columns], row))
    _rename(connection, run_id, file, connection.scalar(select(_c.name).where(source)))


def _rename(connection: Connection, holder: str, file: Attachment, name: str | None) -> None:
    """Content that is attached twice is kept once, under its latest name."""
    if name:
        connection.execute(attachments.update().where(_is(holder, file)).values(name=name))


def _holder(secret: str) -> str:
    return f"upload:{secret}"


def _is(holder: str, file: Attachment) -> ColumnElement[bool]:
    """A reference that misstates its file names none."""
    claims = (_c.type == file.type) & (_c.size == file.size) & (_c.tokens == file.tokens)
    return (_c.holder == holder) & (_c.id == file.id) & claims

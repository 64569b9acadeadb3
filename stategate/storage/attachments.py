"""The bytes of attachments. Each run has its own copy, and reads no other."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from sqlalchemy import ColumnElement, Connection, literal, select, true

from stategate.attachments.attachment import Attachment
from stategate.errors import InputError
from stategate.storage.schema import attachments, runs
from stategate.storage.sql import insert_ignoring

UPLOADS = ""  # holds what a client has sent, for a start or a `say` to copy
UPLOADS_LAST = timedelta(days=7)
_c = attachments.c


def upload(connection: Connection, files: Sequence[Attachment]) -> None:
    now = datetime.now(UTC)
    drop_lapsed(connection, now)
    keep(connection, UPLOADS, files, now)
    again = (_c.holder == UPLOADS) & _c.id.in_([each.id for each in files if each.content])
    connection.execute(attachments.update().where(again).values(at=now))


def keep(connection: Connection, holder: str, files: Sequence[Attachment], at: datetime) -> None:
    """Store those that come with their bytes."""
    for each in files:
        if each.content:
            row = each.model_dump(exclude={"name"}) | {"holder": holder, "at": at}
            connection.execute(
                insert_ignoring(connection, attachments), row | {"data": each.content}
            )


def require(connection: Connection, holder: str, files: Sequence[Attachment]) -> None:
    for number, each in enumerate(files, 1):
        if not connection.scalar(select(_c.id).where(_is(holder, each))):
            raise InputError(
                f"attachment {number} is not stored, or not as its reference says. Attach it "
                "again, with the STATEGATE_DATABASE_URL of the workers"
            )


def copy(connection: Connection, source: str, run_id: str, files: Sequence[Attachment]) -> None:
    columns = [each for each in _c if each is not _c.holder]
    insert = insert_ignoring(connection, attachments)
    for each in files:
        row = select(literal(run_id), *columns).where(_is(source, each))
        connection.execute(insert.from_select([_c.holder, *columns], row))


def load(connection: Connection, run_id: str, file: Attachment) -> bytes | None:
    data: bytes | None = connection.scalar(select(_c.data).where(_is(run_id, file)))
    return data


def held_by(connection: Connection, run_id: str) -> set[str]:
    return set(connection.scalars(select(_c.id).where(_c.holder == run_id)))


def erase(connection: Connection, run_ids: Sequence[str], before: datetime | None = None) -> int:
    """The files of these runs, with their subagents' copies and the uploads.

    An upload since `before` stays: somebody has sent the same content for another run.
    """
    held = select(_c.id, runs.c.id, runs.c.workflow_id).join(runs, runs.c.id == _c.holder)
    theirs = connection.execute(held.where(_c.holder.in_(run_ids))).all()
    for file, run_id, workflow_id in theirs:
        is_below = runs.c.workflow_id.startswith(f"{workflow_id}/", autoescape=True)
        subagents = held.with_only_columns(_c.holder).where(_c.id == file, is_below)
        copies = _c.holder.in_([run_id, *connection.scalars(subagents)])
        uploaded = (_c.holder == UPLOADS) & (_c.at < before if before else true())
        connection.execute(attachments.delete().where(_c.id == file, copies | uploaded))
    return len(theirs)


def drop_lapsed(connection: Connection, now: datetime) -> None:
    connection.execute(attachments.delete().where(_c.holder == UPLOADS, _c.at < now - UPLOADS_LAST))


def _is(holder: str, file: Attachment) -> ColumnElement[bool]:
    """A reference that misstates its file names none."""
    claims = (_c.type == file.type) & (_c.size == file.size) & (_c.tokens == file.tokens)
    return (_c.holder == holder) & (_c.id == file.id) & claims

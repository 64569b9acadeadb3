"""Storing a client's attachments, so that Temporal is sent only their references."""

import asyncio
from contextlib import nullcontext
from typing import Any

from stategate.attachments.attachment import as_sent, carried_by
from stategate.storage import Database, attachments
from stategate.storage.opening import open_journal


def upload(value: object, workflow_id: str | None, database: Database | None = None) -> Any:
    """Store the files of an input or a message, and give the JSON to send for it.

    By default they go into the database that the environment names.
    """
    if not (files := [each for each in carried_by(value) if each.content]):
        return as_sent(value)
    with nullcontext(database) if database else open_journal() as opened:
        return as_sent(value, opened.write(lambda c: attachments.upload(c, files, workflow_id)))


async def upload_aside(value: object, workflow_id: str, database: Database | None) -> Any:
    if carried_by(value):
        return await asyncio.to_thread(upload, value, workflow_id, database)
    return as_sent(value)

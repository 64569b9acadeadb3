"""Storing a client's attachments, so that Temporal is sent only their references."""

import asyncio
from contextlib import nullcontext
from typing import Any

from pydantic import BaseModel

from stategate.attachments.attachment import carried_by
from stategate.graph.values import fact_json
from stategate.storage import Database, attachments
from stategate.storage.opening import open_journal


def upload(value: object, database: Database | None = None) -> None:
    """Those in an input or a message. By default, into the database that the environment names."""
    if files := [each for each in carried_by(value) if each.content]:
        with nullcontext(database) if database else open_journal() as opened:
            opened.write(lambda connection: attachments.upload(connection, files))


async def upload_aside(value: object, database: Database | None) -> None:
    if carried_by(value):
        await asyncio.to_thread(upload, value, database)


def as_json(value: Any) -> Any:
    """A fact, or fields that may hold attachments, as they are sent."""
    if isinstance(value, BaseModel):
        return fact_json(value)
    if isinstance(value, dict):
        return {name: as_json(each) for name, each in value.items()}
    return [as_json(each) for each in value] if isinstance(value, list | tuple) else value

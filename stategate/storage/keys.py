"""Secrets that all processes on one database share."""

import secrets

from sqlalchemy import Connection, select

from stategate.storage.schema import keys
from stategate.storage.sql import insert_ignoring


def shared_secret(connection: Connection, purpose: str) -> bytes:
    """32 bytes, which the first to ask makes. Call in a write transaction."""
    connection.execute(
        insert_ignoring(connection, keys), {"name": purpose, "value": secrets.token_hex(32)}
    )
    return bytes.fromhex(
        connection.execute(select(keys.c.value).filter_by(name=purpose)).scalar_one()
    )

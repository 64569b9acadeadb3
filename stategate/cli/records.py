"""The configured database, for a command that must not create one."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from sqlalchemy import inspect

from stategate.storage import Database
from stategate.storage.schema import runs


@contextmanager
def existing_database() -> Iterator[Database | None]:
    """None if no worker has used it yet."""
    with closing(Database.from_env()) as database:
        is_used = database.exists and database.read(lambda c: inspect(c).has_table(runs.name))
        yield database if is_used else None

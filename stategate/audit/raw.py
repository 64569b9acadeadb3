"""Reading rows whose every column may hold garbage. Values come as they are, unconverted."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, Row, Select, Table, func, select, type_coerce
from sqlalchemy.types import NullType

from stategate.storage import UtcTime
from stategate.text import UNSTORABLE

GARBAGE = (ValueError, TypeError, OverflowError, RecursionError)  # what converting them may raise


@contextmanager
def any_bytes(connection: Connection) -> Iterator[None]:
    """SQLite stores text that is not UTF-8, and its driver would stop at the first."""
    if connection.dialect.name != "sqlite":
        yield
        return
    driver: Any = connection.connection.dbapi_connection
    before, driver.text_factory = driver.text_factory, lambda b: b.decode(errors="surrogateescape")
    try:
        yield
    finally:
        driver.text_factory = before


def rows_of(connection: Connection, table: Table) -> "Select[*tuple[Any, ...]]":
    """All columns, with times as text: PostgreSQL has times that Python lacks."""
    as_text = func.to_json if connection.dialect.name == "postgresql" else lambda column: column
    columns = (
        type_coerce(as_text(c) if isinstance(c.type, UtcTime) else c, NullType()).label(c.name)
        for c in table.c
    )
    return select(*columns)


def by_run(
    connection: Connection, table: Table, run_ids: Iterable[Any]
) -> dict[Any, list[Row[Any]]]:
    key = table.c["run_id" if "run_id" in table.c else "id"]
    wanted = [each for each in run_ids if is_text(each)]
    found: dict[Any, list[Row[Any]]] = {}
    for row in connection.execute(rows_of(connection, table).where(key.in_(wanted))):
        found.setdefault(getattr(row, key.name), []).append(row)
    return found


def time_of(text: Any) -> datetime:
    time = datetime.fromisoformat(text)
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


def is_text(value: Any) -> bool:
    return isinstance(value, str) and not UNSTORABLE.search(value)

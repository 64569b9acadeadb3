"""Cursors that tell a listener of each statement, from SQLAlchemy or from the driver's own user."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import Any

import psycopg

Before = Callable[[str, list[Any]], None]  # a statement, and its sets of parameters
After = Callable[[str, list[Any], Any], None]  # and the cursor
_MOST_AT_ONCE = 256


@contextmanager
def listening(driver: Any, before: Before, after: After) -> Iterator[None]:
    driver.stategate_listeners = before, after
    driver.cursor_factory, driver.server_cursor_factory = _Cursor, _ServerCursor
    try:
        yield
    finally:
        driver.cursor_factory, driver.server_cursor_factory = psycopg.Cursor, psycopg.ServerCursor
        driver.stategate_listeners = None


def _told(cursor: Any, query: Any, sets: list[Any], run: Callable[[], Any]) -> Any:
    if (listeners := cursor.connection.stategate_listeners) is None:
        return run()
    before, after = listeners
    text = query if isinstance(query, str) else psycopg.sql.as_string(query, cursor)
    before(text, sets)
    result = run()
    after(text, sets, cursor)
    return result


class _ServerCursor(psycopg.ServerCursor[Any]):
    def execute(self, query: Any, params: Any = None, **options: Any) -> Any:
        return _told(self, query, [params], partial(super().execute, query, params, **options))


class _Cursor(psycopg.Cursor[Any]):
    _total: int | None = None  # of the rows that the parts of an `executemany` touched

    @property
    def rowcount(self) -> int:
        return super().rowcount if self._total is None else self._total

    def execute(self, query: Any, params: Any = None, **options: Any) -> Any:
        self._total = None
        return _told(self, query, [params], partial(super().execute, query, params, **options))

    def executemany(
        self, query: Any, params_seq: Iterable[Any], *, returning: bool = False
    ) -> None:
        """In growing parts, so that the listener can stop it. Results would not outlast a part."""
        self._total, total, size, left = None, 0, 16, iter(params_seq)
        while sets := list(islice(left, None if returning else size)):
            _told(self, query, sets, partial(super().executemany, query, sets, returning=returning))
            total, size = total + self.rowcount, min(2 * size, _MOST_AT_ONCE)
        self._total = None if returning else total

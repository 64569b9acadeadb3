"""A connection that others use, and only its `Database` commits."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any, Self

from sqlalchemy import Connection, Engine, NestedTransaction
from sqlalchemy.exc import IntegrityError

from stategate.errors import DefinitionError, Refusal, StategateError
from stategate.storage.errors import is_transient

_IS_ON_LOAN = ContextVar("is_on_loan", default=False)


class Lent(Connection):
    """A borrower's commit would make a rehearsal real, or a write that is run again double."""

    settings = ""  # the SQL that sets this transaction up
    revoked: Exception | None = None
    is_in_the_way: Callable[[], bool] = staticmethod(lambda: False)  # of this process's writers
    _savepoint: NestedTransaction | None = None

    def __init__(self, engine: Engine) -> None:
        token = _IS_ON_LOAN.set(False)  # a `Database` may begin a transaction anywhere
        try:
            super().__init__(engine)
        finally:
            _IS_ON_LOAN.reset(token)

    @property
    def has_failed(self) -> bool:
        """On PostgreSQL, whether an error has left it unable to run anything."""
        driver: Any = self._dbapi_connection and self.connection.dbapi_connection
        return bool(driver) and driver.info.transaction_status.name == "INERROR"

    def __enter__(self) -> Self:
        return self

    @contextmanager
    def loan(self) -> Iterator[None]:
        """For code that ends its own transactions: each of them is a savepoint."""
        self._savepoint, token = self.begin_nested(), _IS_ON_LOAN.set(True)
        try:
            yield
            self._end(keep=True)
        except BaseException as error:
            if not self.invalidated and self._is_open():
                self._end(keep=False)
            elif not (is_transient(error) or isinstance(error, Refusal | IntegrityError)):
                raise DefinitionError(
                    "a body ended the whole transaction, and nothing was written. "
                    "It may commit only the session or the connection that it is given"
                ) from error
            raise
        finally:
            self._savepoint = None
            _IS_ON_LOAN.reset(token)

    def commit(self) -> None:
        if self._savepoint is None:
            raise StategateError(
                "do not call commit(): a write is committed when its function returns"
            )
        self._end(keep=True)
        self._savepoint = self.begin_nested()

    def rollback(self) -> None:
        if self._savepoint is None:
            return super().rollback()
        self._end(keep=False)
        self._savepoint = self.begin_nested()

    def begin(self) -> Any:
        return super().begin() if self._savepoint is None else self.begin_nested()

    def close(self) -> None:
        if self._savepoint is None:
            super().close()

    def revoke(self, why: Exception, let_go: Callable[[], object]) -> None:
        """Roll back and close for good, while a borrower on another thread still has it."""
        self.revoked, driver = why, self._dbapi_connection and self.connection.driver_connection
        with suppress(Exception):  # closing it has the same effect, a little later
            if driver and self.dialect.name == "sqlite":
                driver.interrupt()
                let_go()
                driver.rollback()  # an open cursor would keep the lock past the close
            elif driver:
                driver.cancel_safe(timeout=2)
                let_go()
        self._savepoint = None
        with suppress(Exception):
            self.invalidate()
        super().close()

    def _end(self, *, keep: bool) -> None:
        """The loan's savepoint, and those that the borrower has left open in it."""
        while (
            self._savepoint
            and self._savepoint.is_active
            and (last := self.get_nested_transaction())
        ):
            last.commit() if keep else last.rollback()

    def _is_open(self) -> bool:
        """An error can end the whole transaction, and its savepoints with it."""
        driver: Any = self.connection.dbapi_connection
        if self.dialect.name == "sqlite":
            return bool(driver.in_transaction)
        return driver.info.transaction_status.name in ("INTRANS", "INERROR")


def refuse_second_connection(*_: object) -> None:
    """What a body wrote on one would be committed at once, with no request and no receipt."""
    if _IS_ON_LOAN.get():
        raise DefinitionError("a body has to use the session or connection that it is given")

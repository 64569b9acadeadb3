"""What a body reaches the database by: a `Db`, or SQLAlchemy's `Connection` or `Session`."""

import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, TypeVar

from sqlalchemy import Connection, String, Text, Unicode, UnicodeText, event, inspect
from sqlalchemy.exc import DBAPIError, MultipleResultsFound, NoResultFound, StatementError

from stategate.errors import Refusal
from stategate.ledger.db import Db
from stategate.ledger.room import Room, least_size
from stategate.ledger.rows import is_bad_value, refusal_for
from stategate.storage.borrowers import TimeLimit, within
from stategate.storage.lent import Lent

T = TypeVar("T")
_TEXTS = (String, Text, Unicode, UnicodeText)  # which are stored as they are given


def is_handle(kind: object) -> bool:
    return kind is Db or kind is Connection or _is_session(kind)


class Handles:
    """Those of one call of a body. All are on one connection, and none can commit it.

    Only a body that is given `room` may write.
    """

    def __init__(
        self,
        connection: Lent,
        seed: str = "",
        *,
        room: Room | None = None,
        savepoints: bool = False,
    ) -> None:
        self.db = Db(connection, seed, room is not None, room=room, savepoints=savepoints)
        self._room = room
        self._connection = connection
        self._sessions: dict[type[Any], Any] = {}
        self._ending = ExitStack()
        self._is_on_loan = False

    def of(self, kind: type[Any]) -> Any:
        if kind is Db:
            return self.db
        self._take_savepoint()
        if kind is Connection:
            return self._connection
        if kind not in self._sessions:
            session = kind(bind=self._connection, join_transaction_mode="create_savepoint")
            self._sessions[kind] = session
            if self._room:
                _count_pending(session, self._room)
        return self._sessions[kind]

    def went_on_after_failure(self, ending: Exception | None) -> bool:
        """Whether the body caught the error of a `Db`'s write, and did not end with it."""
        return self.db.failure not in (None, ending)

    def _take_savepoint(self) -> None:
        """A `Db` needs one only if the transaction has to outlive an error."""
        if not self._is_on_loan:
            self._is_on_loan = True
            self._ending.enter_context(self._connection.loan())

    def lend(
        self, function: Callable[["Handles"], T], limit: TimeLimit, *, savepoint: bool = False
    ) -> T:
        """Call a body. What the database says against its data is a `Refusal`."""
        return within(limit, self._connection, lambda: self._call(function, savepoint))

    def _call(self, function: Callable[["Handles"], T], savepoint: bool) -> T:
        try:
            with self._ending:
                if savepoint:
                    self._take_savepoint()
                return self._flushed(function)
        except NoResultFound:
            raise Refusal("no matching row") from None
        except MultipleResultsFound:
            raise Refusal("more than one matching row") from None
        except (StatementError, OverflowError, UnicodeEncodeError) as error:
            if isinstance(error, DBAPIError) and (refusal := refusal_for(error)):
                raise refusal from None
            if isinstance(getattr(error, "orig", error), OverflowError):
                raise Refusal("the database cannot work with a number this large") from None
            if is_bad_value(error):
                raise Refusal("the database cannot work with one of these values") from None
            raise

    def _flushed(self, function: Callable[["Handles"], T]) -> T:
        try:
            result = function(self)
            for session in reversed(self._sessions.values()):
                session.commit()
            return result
        finally:
            for session in reversed(self._sessions.values()):
                session.close()


def _count_pending(session: Any, room: Room) -> None:
    """The database hears of new objects only at a flush."""
    taken = 0

    @event.listens_for(session, "transient_to_pending")
    def count(session: Any, added: object) -> None:
        nonlocal taken
        taken += _least_size(added)
        if taken > room.left:  # unless some have been flushed or dropped
            taken = sum(map(_least_size, session.new))
            room.require(taken)


def _least_size(added: object) -> int:
    state: Any = inspect(added)
    texts = (name for name, each in state.mapper.columns.items() if type(each.type) in _TEXTS)
    return least_size(state.dict.get(name) for name in texts)


def _is_session(kind: object) -> bool:
    orm = sys.modules.get("sqlalchemy.orm")  # slow to import, and whoever names a Session has it
    return orm is not None and isinstance(kind, type) and issubclass(kind, orm.Session)

"""Sessions, in the database, so that they outlive a process and are good in every other."""

import hmac
import secrets
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from sqlalchemy import Connection, select

from stategate.inbox.access import Access, sha256
from stategate.storage import Database
from stategate.storage.keys import shared_secret
from stategate.storage.schema import sessions

LASTS = timedelta(hours=12)
MOST = 20  # of one person; a further one ends the oldest
_c = sessions.c


class Sessions:
    def __init__(
        self,
        database: Database,
        access: Access,
        clock: Callable[[], datetime] = lambda: datetime.now(UTC),
    ) -> None:
        self._database, self._access, self._clock = database, access, clock
        self._secret = database.write(lambda connection: shared_secret(connection, "forms"))

    def begin(self, name: str, token_hash: str) -> str:
        """Returns the cookie. The session ends early if that token is revoked."""
        cookie, now = secrets.token_urlsafe(32), self._clock()
        row = {"id": sha256(cookie), "person": name, "proof": sha256(cookie + token_hash)}
        newest = select(_c.id).filter_by(person=name).order_by(_c.until.desc()).limit(MOST - 1)
        is_over = (_c.until <= now) | ((_c.person == name) & _c.id.not_in(newest))

        def write(connection: Connection) -> None:
            connection.execute(sessions.delete().where(is_over))
            connection.execute(sessions.insert(), row | {"until": now + LASTS})

        self._database.write(write)
        return cookie

    def end(self, cookie: str) -> None:
        removal = sessions.delete().filter_by(id=sha256(cookie))
        self._database.write(lambda connection: connection.execute(removal).close())

    def owner(self, cookie: str) -> str | None:
        query = sessions.select().where(_c.id == sha256(cookie), _c.until > self._clock())
        row = self._database.read(lambda connection: connection.execute(query).first())
        tokens = self._access.tokens_of(row.person) if row else []
        return row.person if row and row.proof in (sha256(cookie + x) for x in tokens) else None

    def form_token(self, name: str, cookie: str) -> str:
        return hmac.new(self._secret, f"{cookie}\n{name}".encode(), "sha256").hexdigest()

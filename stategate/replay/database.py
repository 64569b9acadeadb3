"""A database that replay can read and cannot change."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from sqlalchemy import Engine, create_engine
from sqlalchemy.exc import DBAPIError

from stategate.engine.toolbox import Toolbox, body_for
from stategate.errors import DefinitionError, Refusal, SetupError
from stategate.gate.events import Looked
from stategate.gate.needs import Look
from stategate.gate.parsing import canonical, clip
from stategate.gate.tools import Signature
from stategate.ledger import Handles, is_handle
from stategate.storage.engines import FIND_OWN_TABLES, parse_url, postgresql_engine
from stategate.storage.lent import Lent

_CACHED = 4096  # answers; a query costs more than a decision


@contextmanager
def read_only(url: str) -> Iterator[Lent]:
    """Unlike `Database`, this neither creates a missing file nor changes its journal mode."""
    engine = _engine(url)
    try:
        with Lent(engine) as connection:
            if connection.dialect.name == "postgresql":
                connection.exec_driver_sql(FIND_OWN_TABLES)
            yield connection
    except DBAPIError as error:
        name = engine.url.set(query={}).render_as_string(hide_password=True)
        cause = " ".join(str(error.orig).split())
        raise SetupError(f"cannot read the database {name}: {cause}. Check its URL") from None
    finally:
        engine.dispose()


def _engine(url: str) -> Engine:
    parsed = parse_url(url)
    if parsed.drivername != "sqlite":
        return postgresql_engine(parsed).execution_options(postgresql_readonly=True)
    uri = f"{Path(parsed.database or '').resolve().as_uri()}?mode=ro"
    return create_engine(
        parsed, creator=lambda: sqlite3.connect(uri, uri=True, check_same_thread=False)
    )


class ReadBodies:
    """Answers the gate's reads with the agent's own bodies, if they need only the database."""

    def __init__(self, tools: Toolbox, connection: Lent) -> None:
        self._tools, self._connection = tools, connection
        self._cached = lru_cache(_CACHED)(self._read)

    def __call__(self, look: Look) -> Looked | None:
        return self._cached(look.tool, canonical(look.arguments))

    def _read(self, tool: Signature, arguments: str) -> Looked | None:
        body = body_for(self._tools.bodies, tool.tool)
        kinds = list(body.parameters.values())[1:] if body else []
        # A hook needs the run, and without it a tenant's rows would look as if they were gone.
        if body is None or self._tools.begin or not (kinds and all(map(is_handle, kinds))):
            return None
        given = json.loads(arguments)
        try:
            call = tool.tool.model_validate(given)
            fact = Handles(self._connection).lend(
                lambda h: body.function(call, *map(h.of, kinds)), body.limit
            )
        except Refusal as refusal:
            self._connection.rollback()  # PostgreSQL takes nothing more after a failed query
            return Looked(tool=tool.name, arguments=given, refusal=clip(str(refusal), 500))
        if type(fact) is not tool.result:
            raise DefinitionError(f"{body.place}: {tool.name} returned {type(fact).__name__}")
        result = fact.model_dump(mode="json", exclude_computed_fields=True)
        return Looked(tool=tool.name, arguments=given, result=result)

"""Brings Stategate's own tables up to this version, or writes the SQL that would."""

import io
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, MetaData, Table, column, inspect, select, table, text

from stategate.errors import SetupError
from stategate.storage import schema
from stategate.storage.engines import OWN_SCHEMA

_SCRIPTS = Path(__file__).with_name("migrations")
_ALEMBIC = threading.Lock()  # Alembic keeps the running migration in module globals
_ADVISORY_LOCK = int.from_bytes(b"stategat")
_HOME = text("SELECT relnamespace::regnamespace::text FROM pg_class WHERE oid = to_regclass(:name)")
_IN_PUBLIC = text(
    r"SELECT quote_ident(tablename) FROM pg_tables "
    r"WHERE schemaname = 'public' AND tablename LIKE 'stategate\_%' ORDER BY 1"
)
# Using a schema gives no right to what is in it. The version tells any role what there is to do.
_MAKE_HOME = (
    f"CREATE SCHEMA IF NOT EXISTS {OWN_SCHEMA}",
    f"GRANT USAGE ON SCHEMA {OWN_SCHEMA} TO PUBLIC",
)
_SHOW_VERSION = f"GRANT SELECT ON {schema.VERSION_TABLE} TO PUBLIC"


def is_current(connection: Connection, user_metadata: Sequence[MetaData] = ()) -> bool:
    return revision(connection) == schema.REVISION and not missing(connection, user_metadata)


def missing(connection: Connection, user_metadata: Sequence[MetaData]) -> list[Table]:
    inspector = inspect(connection)
    wanted = (each for metadata in user_metadata for each in metadata.tables.values())
    return [each for each in wanted if not inspector.has_table(each.name, each.schema)]


def lacking(database: str, tables: Sequence[Table]) -> SetupError:
    names = list(dict.fromkeys(each.fullname for each in tables))
    more = f" and {len(names) - 5} more" if names[5:] else ""
    return SetupError(
        f"{database} has no table {', '.join(names[:5])}{more}. Check STATEGATE_DATABASE_URL. "
        "If it is right, run your own migrations, or `stategate migrate --create`"
    )


def revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table(schema.VERSION_TABLE):
        return None
    versions = table(schema.VERSION_TABLE, column("version_num"))
    found: str | None = connection.scalar(select(versions))
    if found and found > schema.REVISION:
        raise SetupError(
            f"this database belongs to a newer Stategate (its schema is {found!r}, ours is "
            f"{schema.REVISION!r}). Upgrade Stategate; the database was not changed."
        )
    return found


def home(connection: Connection) -> str | None:
    """On PostgreSQL, the schema that holds Stategate's tables, as SQL."""
    if connection.dialect.name == "sqlite":
        return None
    found: str | None = connection.scalar(_HOME, {"name": schema.VERSION_TABLE})
    return found


def upgrade(connection: Connection, user_metadata: Sequence[MetaData]) -> None:
    """Call in a write transaction. Of several at once, one does the work and the others wait."""
    is_postgresql = connection.dialect.name == "postgresql"
    if is_postgresql:
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_ADVISORY_LOCK})")
    if revision(connection) != schema.REVISION:
        for statement in _MAKE_HOME if is_postgresql and not home(connection) else ():
            connection.exec_driver_sql(statement)
        with at_home(connection):
            _run_alembic(schema.REVISION, connection=connection)
            if is_postgresql:
                connection.exec_driver_sql(_SHOW_VERSION)
    for metadata in user_metadata:
        metadata.create_all(connection)


def upgrade_sql(dialect: str, found: str | None, place: str | None) -> Iterator[str]:
    """What `upgrade` would run, given the `revision` and the `home`."""
    if found == schema.REVISION:
        return
    if dialect == "postgresql":
        yield from () if place else _MAKE_HOME
        yield f"SET LOCAL search_path = {place or OWN_SCHEMA}"
    script = io.StringIO()
    options = {"dialect_name": dialect, "output_buffer": script, "transactional_ddl": False}
    _run_alembic(f"{found}:{schema.REVISION}" if found else schema.REVISION, **options)
    yield from filter(None, map(str.strip, script.getvalue().split(";\n")))
    if dialect == "postgresql":
        yield from (_SHOW_VERSION, "RESET search_path")


def moving_sql(connection: Connection) -> list[str]:
    """Tables that stand among the user's in `public` work there, and belong in our own schema."""
    if home(connection) != "public":
        return []
    tables = connection.scalars(_IN_PUBLIC)
    moves = (f"ALTER TABLE public.{each} SET SCHEMA {OWN_SCHEMA}" for each in tables)
    return [*_MAKE_HOME, *moves]


@contextmanager
def at_home(connection: Connection) -> Iterator[None]:
    """A table that is created in here goes beside Stategate's others."""
    if connection.dialect.name == "sqlite":
        yield
        return
    setting = text("SELECT set_config('search_path', :path, true)")
    before = connection.scalar(text("SELECT current_setting('search_path')"))
    connection.execute(setting, {"path": home(connection) or OWN_SCHEMA}).close()
    yield
    connection.execute(setting, {"path": before}).close()


def _run_alembic(target: str, **options: Any) -> None:
    with _ALEMBIC:
        from alembic import command
        from alembic.config import Config

        config = Config(attributes={"options": options})
        config.set_main_option("script_location", str(_SCRIPTS).replace("%", "%%"))
        command.upgrade(config, target, sql="connection" not in options)

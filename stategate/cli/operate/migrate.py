"""`stategate migrate`: Stategate's own tables, and on request the agents'."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import click
from sqlalchemy import Connection, MetaData, create_mock_engine, inspect, text

from stategate.cli.console import json_option, print_json, say
from stategate.errors import InputError
from stategate.storage import Database, migrate, reporting, rights, schema
from stategate.storage.engines import OWN_SCHEMA

_NAMED = text(
    "SELECT relnamespace::regnamespace || '.' || quote_ident(relname) FROM pg_class "
    "WHERE oid = coalesce(to_regclass(:quoted), to_regclass(:name)) AND relkind IN ('r', 'p')"
)


@click.command()
@click.option(
    "--sql", "as_sql", is_flag=True, help="Print the statements and grants, and run none."
)
@click.option("--create", is_flag=True, help="Also create the agents' missing tables.")
@click.option("--role", help="The worker's, for --sql. The default is the URL's.")
@click.option(
    "--watch",
    "watched",
    metavar="TABLE",
    multiple=True,
    help="Give a large PostgreSQL table a trigger that reports its rows to Stategate.",
)
@json_option
def command(
    as_sql: bool, create: bool, role: str | None, watched: tuple[str, ...], as_json: bool
) -> None:
    """Create or upgrade Stategate's own tables in STATEGATE_DATABASE_URL."""
    if role and not as_sql:
        raise click.UsageError("--role goes with --sql")
    users = _users_metadata() if create or Path("worker.py").is_file() else []
    with closing(Database.from_env()) as database, database.setting_up():
        if watched and database.is_sqlite:
            raise InputError("SQLite needs no trigger: leave --watch out")
        if as_sql:
            _print(database, users, role, watched, create=create, as_json=as_json)
            return
        lacking = [each.fullname for each in database.missing(*users)]
        database.migrate(*(users if create else ()))
        database.write(lambda connection: _move_and_watch(connection, watched))
        created, missing = (lacking, []) if create else ([], lacking)
        if as_json:
            names = {"database": database.describe(), "revision": schema.REVISION}
            print_json(names | {"created": created, "missing": missing, "watched": watched})
            return
        say(f"Stategate's tables in {database.describe()} are up to date.")
    if created:
        say(f"Created {', '.join(created)}.")
    if missing:
        say(f"The agents still need {', '.join(missing)}. Migrate them yourself, or add --create.")


def _users_metadata() -> list[MetaData]:
    from stategate.agent.faults import metadata_of
    from stategate.cli.project import load_agents

    return metadata_of(load_agents().values())


def _move_and_watch(connection: Connection, watched: Sequence[str]) -> None:
    for statement in (*migrate.moving_sql(connection), *_watching_sql(connection, watched)):
        connection.exec_driver_sql(statement, execution_options={"no_parameters": True})


def _print(
    database: Database,
    users: list[MetaData],
    role: str | None,
    watched: Sequence[str],
    *,
    create: bool,
    as_json: bool,
) -> None:
    def plan(connection: Connection) -> tuple[list[str], list[str]]:
        dialect, home = connection.dialect.name, migrate.home(connection)
        statements = [
            *migrate.upgrade_sql(dialect, migrate.revision(connection), home),
            *migrate.moving_sql(connection),
            *_creating_sql(connection, users if create else []),
            *_watching_sql(connection, watched),
        ]
        if dialect == "sqlite":
            return statements, []
        worker = role or connection.scalar(text("SELECT current_user"))
        place = home if home and home != "public" else OWN_SCHEMA
        return statements, list(rights.grants(connection, worker, place, users))

    with closing(Database("sqlite://")) as empty:  # looking would create a missing file
        statements, grants = (database if database.exists else empty).read(plan)
    if as_json:
        print_json({"statements": statements, "grants": grants})
    else:
        click.echo("".join(f"{each};\n\n" for each in ("BEGIN", *statements, *grants)) + "COMMIT;")


def _creating_sql(connection: Connection, users: Sequence[MetaData]) -> Iterator[str]:
    made: list[str] = []

    def note(statement: Any, *_: Any, **__: Any) -> None:
        kind: Any = getattr(statement, "element", None)
        types: Any = inspect(connection)
        if type(kind).__name__ in ("ENUM", "DOMAIN") and types.has_type(kind.name, kind.schema):
            return
        made.append(str(statement.compile(dialect=printer.dialect)).strip())

    printer = create_mock_engine(connection.engine.url, note, paramstyle="named")
    for metadata in users:
        if tables := migrate.missing(connection, [metadata]):
            metadata.create_all(printer, tables, checkfirst=False)
    yield from dict.fromkeys(made)


def _watching_sql(connection: Connection, watched: Sequence[str]) -> Iterator[str]:
    def find(name: str) -> Any:
        exact = ".".join(
            '"' + part.strip('"').replace('"', '""') + '"' for part in name.split(".", 1)
        )
        return connection.scalar(_NAMED, {"quoted": exact, "name": exact.lower()})

    names = {each: find(each) for each in watched}
    if unknown := [given for given, found in names.items() if found is None]:
        raise InputError(f"there is no table {unknown[0]} to watch")
    return reporting.statements(names.values())

"""What a worker's role needs on PostgreSQL. None of it is DDL."""

from collections.abc import Iterator, Sequence

from sqlalchemy import Connection, MetaData, text

from stategate.errors import SetupError
from stategate.storage import schema

NOT_ALLOWED = "42501"
FIX = "Have the database's owner run `stategate migrate`, or what `stategate migrate --sql` prints"
_ROWS = "SELECT, INSERT, UPDATE, DELETE"
_OWN = (*schema.metadata.tables, "stategate_memory_words")
_LACKING = text(
    "SELECT name FROM unnest(CAST(:names AS text[])) name, unnest(ARRAY['SELECT', 'INSERT']) what "
    "WHERE NOT has_table_privilege(name, what) LIMIT 1"
)


def grants(
    connection: Connection, role: str, home: str, users: Sequence[MetaData]
) -> Iterator[str]:
    names = connection.dialect.identifier_preparer
    to = f"TO {names.quote(role)}"
    yield f"GRANT SELECT ON {home}.{schema.VERSION_TABLE} {to}"
    yield f"GRANT {_ROWS} ON {', '.join(f'{home}.{each}' for each in _OWN)} {to}"
    tables = [each for metadata in users for each in metadata.tables.values()]
    usual = connection.dialect.default_schema_name or "public"
    for place in dict.fromkeys([home, *(names.quote(each.schema or usual) for each in tables)]):
        yield f"GRANT USAGE ON SCHEMA {place} {to}"
        yield f"GRANT USAGE ON ALL SEQUENCES IN SCHEMA {place} {to}"
    for name in dict.fromkeys(
        f"{names.quote(t.schema or usual)}.{names.quote(t.name)}" for t in tables
    ):
        yield f"GRANT {_ROWS} ON {name} {to}"


def require_own(connection: Connection) -> None:
    if connection.dialect.name == "postgresql" and (
        name := connection.scalar(_LACKING, {"names": list(_OWN)})
    ):
        raise SetupError(f"this role may not use the table {name}. {FIX}")

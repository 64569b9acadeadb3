"""Reads and writes single rows by their key."""

import functools
import re
import sqlite3
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from sqlalchemy import ClauseElement, Column, Connection, Table, bindparam
from sqlalchemy.exc import DataError, DBAPIError, IntegrityError, StatementError

from stategate.errors import DefinitionError, Refusal
from stategate.jsondata import Json
from stategate.ledger.columns import EXACT, checked, is_exact_number, to_json
from stategate.storage.errors import is_transient, sqlstate

Values = Mapping[str, Any]

HELD = "/* stategate: held */"  # marks a statement whose only row the one before it has locked
_DEFAULT_SCALE = 10
_NOT_ALLOWED = "42501"
_TOO_BIG = "54"  # as for a text that no index can hold
_PARSERS = ("tsquery", "tsvector", "jsonpath")  # they call a bad value a syntax error
_SQLITE_BAD_VALUE = re.compile(
    "integer overflow|too complex|too many SQL variables|tree is too large|malformed JSON"
    "|JSON path|fts5: syntax|unterminated string|user-defined function raised"
)
_CONSTRAINTS = {
    "23502": "not-null",
    "23503": "foreign key",
    "23505": "unique",
    "23514": "check",
    "SQLITE_CONSTRAINT_NOTNULL": "not-null",
    "SQLITE_CONSTRAINT_FOREIGNKEY": "foreign key",
    "SQLITE_CONSTRAINT_PRIMARYKEY": "unique",
    "SQLITE_CONSTRAINT_UNIQUE": "unique",
    "SQLITE_CONSTRAINT_CHECK": "check",
}


class ConstraintRefusal(Refusal):
    """The database refused a write: a constraint, a trigger or a policy."""

    rule = "constraint"


class Rows:
    """One table's statements, built once. Get it from `rows_of`."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.name = table.fullname
        self.key_names = [column.key for column in table.primary_key]
        if not self.key_names:
            raise DefinitionError(f"the table {self.name} needs a primary key to be written")
        if table.name.startswith("stategate_"):
            raise DefinitionError(
                f"the table {self.name} is Stategate's own; tools cannot write it"
            )
        self.given_key = [  # the part that no default supplies
            column.key
            for column in table.primary_key
            if column is not table.autoincrement_column
            and not (column.default or column.server_default)
        ]
        by_key = [column == bindparam(f"key__{column.key}") for column in table.primary_key]
        # FOR NO KEY UPDATE does not wait for those who only refer to the row.
        self._lock = table.select().where(*by_key).with_for_update(key_share=True)
        self._insert = table.insert().returning(table)
        update = table.update().where(*by_key).returning(table)
        self._update = update.prefix_with(HELD, dialect="postgresql")
        self._delete = table.delete().where(*by_key).returning(table)

    def lock(self, connection: Connection, key: Values) -> Values | None:
        """The row, held until the transaction ends."""
        found = connection.execute(self._lock, _bound(key)).all()
        if len(found) > 1:  # the real table may lack the primary key that its definition has
            raise Refusal(f"more than one {describe(self.table, key)}")
        return dict(zip(self.table.c.keys(), found[0], strict=True)) if found else None

    def insert(self, connection: Connection, values: Values) -> Values:
        """Returns the row, as does `update`."""
        return self._written(connection, self._insert, values, {})

    def update(self, connection: Connection, key: Values, values: Values) -> Values:
        return self._written(connection, self._update, values, _bound(key))

    def delete(self, connection: Connection, key: Values) -> None:
        self._written(connection, self._delete, {}, _bound(key))

    def sums(self, row: Values, deltas: Values) -> Values:
        """What the row's columns come to after an `add`."""
        sums = {}
        for name, delta in deltas.items():
            column, held = self.table.c[name], row[name]
            if delta is None:
                raise Refusal(f"there is no number to add to {column}")
            if not is_exact_number(column):
                raise DefinitionError(
                    f"add needs an Integer or Numeric column and a number: {column}"
                )
            if type(held) not in (int, Decimal):
                raise Refusal(f"{column} holds no exact number to add to")
            total = EXACT.add(held, delta) if isinstance(delta, Decimal) else held + delta
            sums[name] = checked(column, total)
        return sums

    def _written(
        self, connection: Connection, statement: Any, values: Values, key: Values
    ) -> Values:
        self._refuse_rounding(connection, values)
        if any(isinstance(each, ClauseElement) for each in values.values()):
            statement, values = statement.values(dict(values)), {}
        row = connection.execute(statement, {**key, **values}).first()
        if row is None:
            raise Refusal(f"a trigger or a policy kept this change from {self.name}")
        return dict(zip(self.table.c.keys(), row, strict=True))

    def _refuse_rounding(self, connection: Connection, values: Values) -> None:
        """SQLite keeps a decimal as a float, which SQLAlchemy reads back to the column's scale."""
        for name, value in values.items():
            if isinstance(value, Decimal) and connection.dialect.name == "sqlite":
                column = self.table.c[name]
                places = getattr(column.type, "scale", None) or _DEFAULT_SCALE
                if Decimal(f"{float(value):.{places}f}") != value:
                    raise Refusal(f"SQLite cannot hold this many digits exactly in {column}")


rows_of = functools.lru_cache(maxsize=1024)(Rows)


def column_of(table: Table, name: str) -> Column[Any]:
    if name not in table.c:
        known = ", ".join(table.c.keys())
        raise DefinitionError(f"{table.fullname} has no column {name!r}; it has {known}")
    return table.c[name]


def check_values(table: Table, values: Values) -> Values:
    return {name: checked(column_of(table, name), value) for name, value in values.items()}


def encode(values: Values) -> Json:
    return {name: to_json(value) for name, value in values.items()}


def describe(table: Table, key: Values) -> str:
    """As in "tickets row with id 'T-9'"."""
    parts = " and ".join(f"{name} {value!r}" for name, value in encode(key).items())
    return f"{table.fullname} row with {parts}"


def refusal_for(error: DBAPIError, table: Table | None = None) -> Refusal | None:
    """What the database objected to, if it did. The driver's own words would quote other rows."""
    code = sqlstate(error) or getattr(error.orig, "sqlite_errorname", "")
    details = getattr(error.orig, "diag", None)
    name = table.fullname if table is not None else details and details.table_name
    if details and details.source_function == "exec_stmt_raise" and not is_transient(error):
        raiser = re.search(r"PL/pgSQL function ([^\s(]+)", details.context or "")
        return ConstraintRefusal(
            f"the database's function {raiser[1] if raiser else ''} refuses this"
        )
    if isinstance(error, IntegrityError):
        kind = _CONSTRAINTS.get(code, "database")
        return ConstraintRefusal(
            f"this change{f' to {name}' if name else ''} breaks a {kind} constraint"
        )
    if code == _NOT_ALLOWED and details and details.source_function == "ExecWithCheckOptions":
        return ConstraintRefusal("this change breaks a row-level security policy")
    if is_bad_value(error):
        return Refusal(f"a value does not fit its column{f' in {name}' if name else ''}")
    return None


def is_bad_value(error: BaseException) -> bool:
    """Whether a statement failed for a value in it, which a model may have chosen."""
    cause = error.orig if isinstance(error, StatementError) else None
    if isinstance(cause, sqlite3.OperationalError):  # one code covers these and faulty SQL
        return bool(_SQLITE_BAD_VALUE.search(str(cause)))
    source = getattr(getattr(cause, "diag", None), "source_file", None) or ""
    return (
        isinstance(error, DataError | OverflowError | UnicodeEncodeError)
        or isinstance(cause, ValueError | LookupError | ArithmeticError)  # from a column's type
        or sqlstate(cause and error).startswith(_TOO_BIG)
        or source.startswith(_PARSERS)
    )


def _bound(key: Values) -> Values:
    return {f"key__{name}": value for name, value in key.items()}

"""A user's tables, and staging and committing on them as the engine does it."""

from datetime import UTC, datetime

import sqlalchemy as sa

from stategate.gate.changes import Change
from stategate.ledger import Contention, Db, check_invariants, watched

NOW = datetime(2030, 1, 1, tzinfo=UTC)

metadata = sa.MetaData()
accounts = sa.Table(
    "accounts",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("owner", sa.String(20), unique=True),
    sa.Column("cents", sa.BigInteger, sa.CheckConstraint("cents >= -1000")),
)
samples = sa.Table(
    "samples",
    metadata,
    sa.Column("day", sa.Date, primary_key=True),
    sa.Column("key", sa.Uuid, primary_key=True),
    sa.Column("account", sa.ForeignKey("accounts.id")),
    sa.Column("price", sa.Numeric(20, 2)),
    sa.Column("at", sa.DateTime(timezone=True)),
    sa.Column("flag", sa.Boolean),
    sa.Column("ratio", sa.Float),
    sa.Column("kind", sa.Enum("a", "b", native_enum=False)),
    sa.Column("blob", sa.LargeBinary),
    sa.Column("extra", sa.JSON),
)


def stage(database, body, earlier=(), seed="run-1"):
    """The change set of a body that takes a `Db`, after earlier such bodies."""
    return dry_run(database, *(lambda h, b=b: b(h.db) for b in (*earlier, body)), seed=seed)


def dry_run(database, *works, seed="run-1", tables=metadata):
    contention = Contention()

    def rehearsal(connection):
        with watched(connection, tables, contention, commits=False) as transaction:
            return [transaction.write(w, seed, is_last=w is works[-1])[1] for w in works][-1]

    return [Change.model_validate_json(c.model_dump_json()) for c in database.rehearse(rehearsal)]


def transact(database, work, tables=metadata):
    """Commit what `work(transaction)` does."""
    contention = Contention()

    def attempt(connection):
        with watched(connection, tables, contention, commits=True) as transaction:
            result = work(transaction)
            transaction.confirm()
        return result

    return database.write(attempt)


def write(database, body, *invariants):
    def work(transaction):
        _, changes = transaction.write(lambda handles: body(handles.db), "run-1", is_last=True)
        check_invariants(transaction, invariants, changes)

    transact(database, work)


def read(database, body):
    return database.read(lambda connection: body(Db(connection)))


def balances(database):
    return dict(read(database, lambda db: db.all(sa.select(accounts.c.id, accounts.c.cents))))

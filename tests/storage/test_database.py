import subprocess
import sys
import uuid
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta, timezone

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import Column, ForeignKey, Integer, MetaData, Table, exc, func, select, text

from benchmarks.postgres import PostgresServer
from stategate.errors import SetupError, StategateError
from stategate.ledger import Violation
from stategate.storage import Database, DatabaseUnavailable, UtcTime, insert_ignoring, schema, uuid7
from tests.storage.racing import race

metadata = MetaData()
things = Table(
    "things",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("at", UtcTime),
    Column("parent", ForeignKey("things.id", deferrable=True, initially="DEFERRED")),
)


@pytest.fixture
def database(database_url):
    with closing(Database(database_url)) as database:
        database.write(metadata.create_all)
        yield database


def put(**values):
    return lambda connection: len(
        connection.execute(things.insert().returning(things), values).all()
    )


def size(connection):
    return connection.scalar(select(func.count()).select_from(things))


def test_only_a_write_that_returns_persists(database):
    def failing(connection):
        put(id=4)(connection)
        raise KeyError

    database.write(put(id=1))
    database.write(put(id=2))
    assert database.rehearse(put(id=3)) == 1
    with pytest.raises(KeyError):
        database.write(failing)
    with pytest.raises(exc.DBAPIError, match=r"read-?only"):
        database.read(put(id=5))
    assert database.read(size) == 2


def test_a_read_sees_one_state(database):
    def read_twice(connection):
        before = size(connection)
        database.write(put(id=1))
        return before, size(connection)

    assert database.read(read_twice) == (0, 0)


def test_a_deferred_constraint_fails_the_commit_and_leaves_nothing(database):
    with pytest.raises(Violation, match="deferred"):
        database.write(put(id=1, parent=99))
    database.write(put(id=2))
    assert database.read(size) == 1


def test_times_come_back_in_utc_and_taken_keys_can_be_skipped(database):
    at = datetime(2030, 1, 2, 3, 4, 5, 6, tzinfo=timezone(timedelta(hours=9)))

    def insert(connection):
        return connection.execute(insert_ignoring(connection, things), {"id": 1, "at": at}).rowcount

    assert [database.write(insert), database.write(insert)] == [1, 0]
    stored = database.read(lambda connection: connection.scalar(select(things.c.at)))
    assert (stored, stored.tzinfo) == (at, UTC)
    with pytest.raises(exc.StatementError, match="no time zone"):
        database.write(put(id=2, at=datetime(2030, 1, 1)))


def test_a_swallowed_error_is_not_mistaken_for_a_commit(postgresql_url):
    def careless(connection):
        with pytest.raises(exc.DataError):
            connection.execute(text("SELECT 1 / 0"))

    with (
        closing(Database(postgresql_url)) as database,
        pytest.raises(StategateError, match="nothing was"),
    ):
        database.write(careless)


def test_retries_of_a_lost_race_are_bounded(postgresql_url, monkeypatch):
    monkeypatch.setattr("stategate.storage.database._ATTEMPTS", 3)
    tries = []

    def always_loses(connection):
        tries.append(1)
        connection.execute(text("DO $$ BEGIN RAISE serialization_failure; END $$"))

    with closing(Database(postgresql_url)) as database, pytest.raises(DatabaseUnavailable):
        database.write(always_loses)
    assert len(tries) == 3


def test_connections_heal_after_a_restart_and_an_outage_is_named():
    with (
        PostgresServer(fsync=False) as server,
        closing(Database(server.create_database())) as database,
    ):
        database.write(metadata.create_all)
        database.read(lambda _: database.write(put(id=1)))  # leaves two pooled connections
        server.restart()
        assert database.read(lambda _: database.read(size)) == 1
        server.stop()
        with pytest.raises(DatabaseUnavailable, match="STATEGATE_DATABASE_URL"):
            database.read(size)


def test_concurrent_first_starts_migrate_to_exactly_the_schema(database_url):
    def start(_):
        with closing(Database(database_url)) as database:
            database.migrate(metadata)

    def differences(connection):
        options = {
            "version_table": schema.VERSION_TABLE,
            "compare_server_default": True,
            # The keyword index is raw DDL, different on each database.
            "include_name": lambda name, *_: not str(name).startswith("stategate_memory_words"),
        }
        context = MigrationContext.configure(connection, opts=options)
        return compare_metadata(context, [schema.metadata, metadata])

    assert race(4, start) == [None] * 4
    with closing(Database(database_url)) as database:
        assert database.read(differences) == []


def test_later_starts_add_missing_tables_and_refuse_a_newer_schema(database_url):
    with closing(Database(database_url)) as database:
        database.migrate()
        database.migrate(metadata)
        assert database.read(size) == 0
        database.write(
            lambda c: c.execute(text("UPDATE stategate_version SET version_num = '9999'"))
        )
        with pytest.raises(SetupError, match="newer Stategate"):
            database.migrate()


def test_a_current_database_does_not_import_alembic(sqlite_url):
    with closing(Database(sqlite_url)) as database:
        database.migrate()
    script = (
        "import sys; from stategate.storage import Database;"
        "Database(sys.argv[1]).migrate(); sys.exit('alembic' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script, sqlite_url]).returncode == 0


def test_the_default_is_a_durable_file_in_the_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pragmas = ["journal_mode", "synchronous", "foreign_keys"]
    with closing(Database.from_env()) as database:
        found = database.write(lambda c: [c.scalar(text(f"PRAGMA {name}")) for name in pragmas])
    assert found == ["wal", 2, 1]
    assert (tmp_path / ".stategate" / "stategate.db").exists()


def test_a_database_without_a_path_is_shared_by_threads():
    with closing(Database("sqlite://")) as database:
        database.write(metadata.create_all)
        race(4, lambda i: database.write(put(id=i)))
        assert database.read(size) == 4


def test_a_file_that_is_no_database_is_named_and_left_alone(tmp_path):
    notes = tmp_path / "notes.txt"
    notes.write_text("my notes " * 100)
    with pytest.raises(DatabaseUnavailable, match=r"notes\.txt: file is not a database"):
        Database(f"sqlite:///{notes}").migrate()
    assert notes.read_text() == "my notes " * 100


@pytest.mark.parametrize(
    "url",
    [
        "hunter2",
        "mysql://me:hunter2@db/x",
        "postgresql://me:hunter2/x",
        "postgresql://me:a@hunter2@db/x",
        "sqlite://me:hunter2@x.db",
    ],
)
def test_a_bad_url_is_refused_without_its_password(url):
    with pytest.raises(SetupError) as refused:
        Database(url)
    assert "hunter2" not in str(refused.value)


def test_the_description_has_no_password():
    database = Database("postgres://me:hunter2@db:5433/shop?password=hunter2")  # never connects
    assert database.describe() == "postgresql://me@db:5433/shop"


def test_ids_are_distinct_and_of_version_7():
    ids = {uuid.UUID(uuid7()) for _ in range(100)}
    assert len(ids) == 100
    assert {each.version for each in ids} == {7}


def test_a_rollback_that_a_write_hides_is_no_commit(sqlite_url):
    def hiding(connection):
        with suppress(exc.IntegrityError):
            connection.exec_driver_sql("INSERT OR ROLLBACK INTO t VALUES (9), (9)")

    with closing(Database(sqlite_url)) as database:
        database.write(lambda c: c.exec_driver_sql("CREATE TABLE t(n INTEGER PRIMARY KEY)"))
        with pytest.raises(StategateError, match="nothing was committed"):
            database.write(hiding)


def test_a_write_or_a_rehearsal_cannot_commit_by_itself(sqlite_url):
    with closing(Database(sqlite_url)) as database:
        for run in (database.write, database.rehearse):
            with pytest.raises(StategateError, match="do not call commit"):
                run(lambda connection: connection.commit())

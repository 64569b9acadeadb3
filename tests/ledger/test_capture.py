"""A change set has every row that the database changes, whatever changed it."""

import pytest
from sqlalchemy import Connection, MetaData, text
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from stategate import Database, DefinitionError, Refusal
from stategate.ledger import Unaccountable
from stategate.ledger.postgresql import writes
from stategate.storage import reporting
from tests.ledger.bank import dry_run, transact

CONTACTS = """
CREATE TABLE contacts (id integer PRIMARY KEY, name text UNIQUE, owed integer DEFAULT 0);
CREATE TABLE invoices (id integer PRIMARY KEY, contact integer {reference}, cents integer);
CREATE TABLE lines (id integer PRIMARY KEY, invoice integer REFERENCES invoices ON DELETE SET NULL);
CREATE TABLE notes (contact integer, words text);
INSERT INTO contacts (id, name) VALUES (1, 'ada'), (2, 'bob');
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 41)
INSERT INTO invoices SELECT i, CASE WHEN i <= 40 THEN 1 ELSE 2 END, 100 FROM n;
INSERT INTO lines VALUES (1, 41);
INSERT INTO notes VALUES (1, 'a'), (2, 'b')
"""
CASCADE = "REFERENCES contacts ON DELETE CASCADE ON UPDATE CASCADE"


class Site:
    def __init__(self, url):
        self.database = Database(url)

    def set_up(self, *statements):
        def run(connection):
            for each in statements:
                connection.exec_driver_sql(each, execution_options={"no_parameters": True}).close()

        self.database.write(run)

    def contacts(self, reference=""):
        self.set_up(*CONTACTS.format(reference=reference).split(";"))

    def trigger(self, when, table, body, name="t", kind="TRIGGER", options=""):
        if self.database.is_sqlite:
            self.set_up(f"CREATE TRIGGER {name} {when} ON {table} BEGIN {body}; END")
            return
        self.set_up(
            f"CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql AS "
            f"$$ BEGIN {body}; RETURN NULL; END $$",
            f"CREATE {kind} {name} {when} ON {table} {options} "
            f"FOR EACH ROW EXECUTE FUNCTION {name}()",
        )

    def changes(self, *bodies):
        """Those of the last body. Each is SQL, or a function of a connection."""
        return dry_run(self.database, *map(as_work, bodies), tables=MetaData())

    def rows(self, body):
        return sorted((c.op, c.table, *c.key.values()) for c in self.changes(body))

    def one(self, query):
        return self.database.read(lambda connection: connection.scalar(text(query)))


def as_work(body):
    if isinstance(body, str):
        return lambda handles: handles.of(Connection).execute(text(body)).close()
    return lambda handles: body(handles.of(Connection))


@pytest.fixture
def site(database_url):
    made = Site(database_url)
    yield made
    made.database.close()


@pytest.fixture
def pg(postgresql_url):
    made = Site(postgresql_url)
    yield made
    made.database.close()


@pytest.fixture
def large(monkeypatch):
    """Every table counts as too large to search."""
    monkeypatch.setattr(writes, "MAX_SCANNED_BYTES", -1)


ALL_41 = [("delete", "contacts", 1), *(("delete", "invoices", n) for n in range(1, 41))]


def test_a_cascade_shows_with_no_search_of_its_tables(site, large):
    site.contacts(CASCADE)
    assert site.rows("DELETE FROM contacts WHERE id = 1") == ALL_41
    assert site.rows("DELETE FROM contacts WHERE name = 'bob'") == [
        ("delete", "contacts", 2),
        ("delete", "invoices", 41),
        ("set", "lines", 1),
    ]
    assert site.one("SELECT count(*) FROM invoices") == 41


def test_what_a_trigger_deletes_updates_and_inserts_shows(site):
    site.contacts()
    site.trigger(
        "AFTER DELETE",
        "contacts",
        "DELETE FROM invoices WHERE contact = OLD.id; INSERT INTO notes VALUES (OLD.id, 'gone'); "
        "UPDATE contacts SET owed = owed + 1; UPDATE contacts SET owed = owed + 2",
    )
    changes = site.changes("DELETE FROM contacts WHERE id = 1")
    assert sorted((c.op, c.table, *c.key.values()) for c in changes if c.op == "delete") == ALL_41
    [note], [owed] = ([c for c in changes if c.op == op] for op in ("insert", "set"))
    assert note.after == {"contact": 1, "words": "gone"}
    assert (owed.key, owed.before, owed.after, owed.by) == (
        {"id": 2},
        *({"owed": n} for n in (0, 3, 3)),
    )


def test_a_new_row_that_a_trigger_changes_is_one_insert(site):
    site.contacts()
    site.trigger("AFTER INSERT", "contacts", "UPDATE contacts SET owed = 7 WHERE id = NEW.id")
    [change] = site.changes("INSERT INTO contacts (id, name) VALUES (3, 'cy')")
    assert (change.op, change.after) == ("insert", {"id": 3, "name": "cy", "owed": 7})


def test_a_key_that_changes_takes_its_children_along(site):
    site.contacts(CASCADE)
    changes = site.changes("UPDATE contacts SET id = 9 WHERE id = 2")
    assert sorted((c.op, c.table) for c in changes) == [
        ("delete", "contacts"),
        ("insert", "contacts"),
        ("set", "invoices"),
    ]
    assert [c.by for c in changes] == [{}] * 3  # a reference is no amount


@pytest.mark.parametrize(
    ("statement", "rows"),
    [
        ("UPDATE contacts SET owed = 1 WHERE name LIKE '%d%'", [("set", "contacts", 1)]),
        ("UPDATE contacts SET owed = owed", []),
        ("UPDATE contacts SET owed = 1 WHERE name = ') AND (x.y = $1'", []),
        (
            "UPDATE contacts SET owed = 1 WHERE id = (SELECT contact FROM invoices WHERE id = 41)",
            [("set", "contacts", 2)],
        ),
        (
            "UPDATE contacts SET owed = i.cents FROM invoices i WHERE i.contact = contacts.id "
            "AND i.id = 41",
            [("set", "contacts", 2)],
        ),
        (
            "INSERT INTO contacts SELECT id + 100, 'n' || id, 0 FROM invoices WHERE id > 39",
            [("insert", "contacts", 140), ("insert", "contacts", 141)],
        ),
        (
            "INSERT INTO contacts VALUES (5, 'ada', 1) ON CONFLICT (name) DO UPDATE SET owed = 5",
            [("set", "contacts", 1)],
        ),
        ("INSERT INTO contacts VALUES (1, 'eve', 1) ON CONFLICT DO NOTHING", []),
        ("DELETE FROM notes WHERE contact = 2", [("delete", "notes")]),
    ],
)
def test_raw_sql_shows(site, statement, rows):
    site.contacts()
    assert site.rows(statement) == rows


def test_each_write_has_only_its_own_changes(site):
    site.contacts()
    first = "INSERT INTO contacts VALUES (3, 'cy', 1)"
    [change] = site.changes(first, "UPDATE contacts SET owed = 5 WHERE id = 3")
    assert (change.op, change.before, change.by) == ("set", {"owed": 1}, {"owed": 4})
    assert site.changes(first, "SELECT 1") == []


def test_code_may_commit_and_roll_back_and_nothing_is_written(site):
    def service(connection):
        connection.execute(text("UPDATE contacts SET owed = 1 WHERE id = 1"))
        connection.commit()
        connection.execute(text("DELETE FROM contacts WHERE id = 2"))
        connection.rollback()
        with connection.begin():
            connection.execute(text("INSERT INTO contacts VALUES (3, 'cy', 0)"))
        with Session(connection) as session:
            session.execute(text("UPDATE contacts SET owed = 2 WHERE id = 2"))
        connection.close()

    site.contacts()
    assert site.rows(service) == [("insert", "contacts", 3), ("set", "contacts", 1)]
    assert site.one("SELECT count(*) + sum(owed) FROM contacts") == 2


def escape_by_the_driver(connection):
    connection.execute(text("UPDATE contacts SET owed = 1"))
    connection.connection.commit()


def escape_after_the_drivers_rollback(connection):
    connection.connection.rollback()
    connection.connection.cursor().execute("UPDATE contacts SET owed = 1")
    connection.connection.commit()


def escape_by_the_engine(connection):
    with connection.engine.begin() as other:
        other.execute(text("UPDATE contacts SET owed = 1"))


def escape_by_sql(connection):
    connection.execute(text("UPDATE contacts SET owed = 1"))
    connection.execute(text("COMMIT"))


@pytest.mark.parametrize(
    "body",
    [
        escape_by_the_driver,
        escape_after_the_drivers_rollback,
        escape_by_the_engine,
        escape_by_sql,
        "UPDATE contacts SET owed = 1; COMMIT",
        "DROP TABLE notes",
        "DELETE FROM stategate_version",
    ],
)
def test_a_body_cannot_get_round_the_transaction(site, body):
    site.contacts()
    site.database.migrate()
    with pytest.raises(Exception, match=r"a body|Stategate's own|one statement|multiple"):
        site.changes(body)
    assert site.one("SELECT sum(owed) + (SELECT count(*) FROM notes) FROM contacts") == 2


def test_a_read_that_writes_is_refused(site):
    site.contacts()
    with pytest.raises(DefinitionError, match="only a write tool may change contacts"):
        transact(site.database, lambda t: t.read(as_work("UPDATE contacts SET owed = 1")))
    assert site.one("SELECT sum(owed) FROM contacts") == 0


@pytest.mark.parametrize("index", ["", "CREATE UNIQUE INDEX i ON contacts (lower(name) DESC)"])
def test_the_rows_that_replace_deletes_show(sqlite_url, index):
    site = Site(sqlite_url)
    site.contacts()
    site.set_up(index or "SELECT 1")
    rows = site.rows(f"REPLACE INTO contacts VALUES (2, '{'ADA' if index else 'ada'}', 0)")
    assert rows == [("delete", "contacts", 1), ("set", "contacts", 2)]


def test_a_search_index_is_kept_by_triggers_alone(sqlite_url):
    site = Site(sqlite_url)
    site.contacts()
    site.set_up("CREATE VIRTUAL TABLE names USING fts5(name, content=contacts)")
    site.trigger(
        "AFTER INSERT", "contacts", "INSERT INTO names (rowid, name) VALUES (NEW.id, NEW.name)"
    )
    assert site.rows("INSERT INTO contacts VALUES (3, 'cy', 0)") == [("insert", "contacts", 3)]
    with pytest.raises(Unaccountable, match="names"):
        site.changes("INSERT INTO names (name) VALUES ('eve')")


WAIVE = """CREATE FUNCTION waive(n integer) RETURNS integer LANGUAGE sql
AS 'UPDATE invoices SET cents = 0 WHERE id = n RETURNING id'"""


def test_what_a_stored_function_writes_shows_and_commits(pg):
    pg.contacts()
    pg.set_up(WAIVE)
    _, [change] = transact(pg.database, lambda t: t.write(as_work("SELECT waive(7)"), ""))
    assert (change.key, change.by) == ({"id": 7}, {"cents": -100})
    assert pg.one("SELECT cents FROM invoices WHERE id = 7") == 0


def test_a_large_table_that_a_function_writes_is_refused_until_it_reports_its_rows(pg, large):
    pg.contacts()
    pg.database.migrate()
    pg.set_up(WAIVE)
    with pytest.raises(Unaccountable, match="stategate migrate --watch invoices"):
        pg.changes("SELECT waive(7)")
    pg.set_up(*reporting.statements(["invoices"]))
    [change] = pg.changes("SELECT waive(7), waive(7)")
    assert (change.key, change.before, change.after) == ({"id": 7}, {"cents": 100}, {"cents": 0})


def test_inserts_into_large_tables_are_found_without_a_search(pg, large):
    pg.set_up(
        "CREATE TABLE things (id uuid PRIMARY KEY DEFAULT gen_random_uuid())",
        "CREATE TABLE audit (id bigserial PRIMARY KEY, what text)",
        "CREATE TABLE log (what text)",
        "INSERT INTO things SELECT gen_random_uuid() FROM generate_series(1, 5000)",
    )
    pg.trigger(
        "AFTER INSERT", "things", "INSERT INTO audit DEFAULT VALUES; INSERT INTO log VALUES ('')"
    )
    changes = pg.changes("INSERT INTO things DEFAULT VALUES RETURNING id")
    assert sorted(each.table for each in changes) == ["audit", "log", "things"]


def test_a_deferred_trigger_fires_before_the_request(pg):
    pg.contacts()
    late = {"kind": "CONSTRAINT TRIGGER", "options": "INITIALLY DEFERRED"}
    pg.trigger("AFTER UPDATE", "contacts", "INSERT INTO notes VALUES (NEW.id, 'late')", **late)
    changes = pg.changes("UPDATE contacts SET owed = 1 WHERE id = 1", "SELECT 1")
    assert [each.after for each in changes] == [{"contact": 1, "words": "late"}]


def test_partitions_go_by_their_table(pg):
    pg.set_up(
        "CREATE TABLE pay (id int, year int, cents int, PRIMARY KEY (id, year)) "
        "PARTITION BY LIST (year)",
        *(f"CREATE TABLE pay_{n} PARTITION OF pay FOR VALUES IN ({n})" for n in (1, 2)),
        "INSERT INTO pay VALUES (1, 1, 5), (2, 2, 5)",
    )
    assert pg.rows("UPDATE pay SET cents = 6") == [("set", "pay", 1, 1), ("set", "pay", 2, 2)]
    moved = pg.rows("UPDATE pay SET year = 2 WHERE id = 1")
    assert moved == [("delete", "pay", 1, 1), ("insert", "pay", 1, 2)]


@pytest.mark.parametrize("body", ["TRUNCATE notes", "DO $$ BEGIN TRUNCATE notes; END $$"])
def test_truncating_is_refused(pg, body):
    pg.contacts()
    with pytest.raises(Unaccountable, match=r"(?i)truncate"):
        pg.changes(body)


def test_every_type_of_column_becomes_json(pg):
    pg.set_up(
        "CREATE DOMAIN price AS numeric(8, 2) CHECK (VALUE >= 0)",
        "CREATE TYPE mood AS ENUM ('ok')",
        'CREATE TABLE "Odd % one" ("the id" bytea PRIMARY KEY, p price, m mood, a int[], '
        "r int4range, v tsvector, j jsonb, t timestamptz, i interval, f float8)",
    )
    insert = (
        """INSERT INTO "Odd % one" VALUES ('\\x00ff', 1.5, 'ok', '{1,2}', '[1,3)', 'cat', """
        """'{"n": 0.5}', 'infinity', '1 day', 'NaN')"""
    )
    [change] = pg.changes(insert)
    values = [
        "00ff",
        "1.50",
        "ok",
        [1, 2],
        "[1,3)",
        "'cat'",
        {"n": 0.5},
        "infinity",
        "1 day",
        "NaN",
    ]
    assert list(change.after.values()) == values
    [change] = pg.changes(insert, 'UPDATE "Odd % one" SET p = p + 1')
    assert change.by == {"p": "1.00"}
    with pytest.raises(Refusal, match="check constraint"):
        pg.changes(insert, 'UPDATE "Odd % one" SET p = -1')


def test_an_upsert_or_a_rollback_needs_no_search_of_a_large_table(pg, large):
    def get_or_create(connection):
        with pytest.raises(IntegrityError), connection.begin_nested():
            connection.execute(text("INSERT INTO contacts VALUES (1, 'ada', 0)"))
        connection.execute(text("UPDATE contacts SET owed = 5 WHERE id = 1"))

    def upsert(connection):
        insert = (
            "INSERT INTO contacts VALUES (:id, :name, 0) ON CONFLICT (name) DO UPDATE SET owed = 5"
        )
        connection.execute(text(insert), {"id": 9, "name": "ada"})

    pg.contacts()
    assert pg.rows(get_or_create) == pg.rows(upsert) == [("set", "contacts", 1)]


def test_a_write_to_a_foreign_table_is_refused(pg):
    url = pg.database.engine.url
    pg.contacts()
    pg.set_up(
        "CREATE EXTENSION postgres_fdw",
        "CREATE SERVER itself FOREIGN DATA WRAPPER postgres_fdw "
        f"OPTIONS (host '{url.host}', port '{url.port}', dbname '{url.database}')",
        "CREATE USER MAPPING FOR postgres SERVER itself "
        f"OPTIONS (user 'postgres', password '{url.password}')",
        "CREATE FOREIGN TABLE far (words text) SERVER itself OPTIONS (table_name 'notes')",
    )
    with pytest.raises(Unaccountable, match="far is in another database"):
        pg.changes("INSERT INTO far VALUES ('hidden')")


def test_a_file_in_a_row_stands_as_its_hash(site):
    site.contacts()
    [change] = site.changes(f"INSERT INTO notes VALUES (3, '{'x' * 300_000}')")
    assert change.after["words"].startswith("(300,000 characters, hash ")


def test_a_trigger_that_raises_is_a_refusal_whatever_its_code(pg):
    pg.contacts()
    pg.trigger(
        "AFTER UPDATE", "contacts", "RAISE 'no' USING ERRCODE = '57000'", name="credit_limit"
    )
    with pytest.raises(Refusal, match="credit_limit refuses"):
        pg.changes("UPDATE contacts SET owed = 1")


def test_a_query_whose_results_are_streamed_locks_its_rows_too(pg):
    pg.contacts()
    query = text("SELECT name FROM contacts WHERE id = 1").execution_options(stream_results=True)
    lock = text("SELECT id FROM contacts FOR UPDATE SKIP LOCKED")

    def work(transaction):
        assert transaction.read(lambda h: h.of(Connection).scalars(query).all()) == ["ada"]
        return pg.database.write(lambda other: other.scalars(lock).all())

    assert transact(pg.database, work, MetaData()) == [2]

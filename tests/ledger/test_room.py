"""A write is stopped where its change set passes the limit, and not before."""

from contextlib import suppress

import pytest
from sqlalchemy import Connection, Text, func, select, text
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

from stategate import Db, Refusal
from stategate.jsondata import size_of
from stategate.ledger import transaction
from stategate.ledger.postgresql import writes
from tests.ledger import bank

LIMIT = 20_000
FULL = "would pass its limit"


class Base(DeclarativeBase):
    pass


class Note(Base):
    __tablename__ = "notes"

    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    words: Mapped[str] = mapped_column(Text)


notes = Note.__table__
INSERTS = {
    "Db": lambda h, row: h.of(Db).insert(notes, **row),
    "Connection": lambda h, row: h.of(Connection).execute(notes.insert(), row),
    "Session": lambda h, row: h.of(Session).add(Note(**row)),
    "flushing": lambda h, row: (h.of(Session).add(Note(**row)), h.of(Session).flush()),
}


@pytest.fixture(autouse=True)
def _small_limit(database, monkeypatch):
    monkeypatch.setattr(transaction, "MAX_CHANGE_SET_BYTES", LIMIT)
    database.migrate(Base.metadata)
    database.write(lambda connection: connection.execute(notes.delete()).close())


def dry_run(database, *works):
    return bank.dry_run(database, *works, tables=Base.metadata)


def rows(count, words="a", first=0):
    return [{"id": n, "words": words} for n in range(first, first + count)]


def inserting(given):
    return lambda handles: handles.of(Connection).execute(notes.insert(), given).rowcount


def stopped_at(database, write):
    begun = []

    def body(handles):
        for n in range(100_000):
            begun.append(n)
            write(handles, n)

    with pytest.raises(Refusal, match=FULL):
        dry_run(database, body)
    return len(begun)


@pytest.mark.parametrize(("width", "fit"), [(1, 163), (3000, 6)])
@pytest.mark.parametrize("kind", INSERTS)
def test_inserts_are_stopped_soon_after_they_pass_the_limit(database, kind, width, fit):
    def write(handles, n):
        INSERTS[kind](handles, {"id": n, "words": "a" * width})

    assert fit < stopped_at(database, write) < 1.7 * fit


@pytest.mark.parametrize("sign", [1, -1])
def test_also_where_they_fill_the_gaps_of_a_large_table(database, monkeypatch, sign):
    monkeypatch.setattr(writes.Write, "_last", lambda *_: [])  # none is near the table's end
    database.write(lambda c: c.execute(notes.insert(), rows(300)).close())

    def write(handles, n):
        INSERTS["Connection"](handles, {"id": sign * (1000 + n), "words": "a" * 3000})

    assert stopped_at(database, write) < 11


@pytest.mark.parametrize("sql", ["UPDATE notes SET words = 'b'", "DELETE FROM notes"])
def test_so_are_updates_and_deletes(database, sql):
    database.write(lambda c: c.execute(notes.insert(), rows(300, "a" * 3000)).close())
    statement = text(f"{sql} WHERE id = :n")
    assert stopped_at(database, lambda h, n: h.of(Connection).execute(statement, {"n": n})) < 120


def test_one_statement_with_many_parameters_is_stopped_part_way(database):
    # The last row would break a constraint.
    with pytest.raises(Refusal, match=FULL):
        dry_run(database, inserting([*rows(2000), *rows(1)]))


def test_a_statement_that_is_run_in_parts_counts_all_its_rows(database):
    def body(handles):
        assert inserting(rows(100))(handles) == 100

    assert len(dry_run(database, body)) == 100


@pytest.mark.parametrize("kind", INSERTS)
def test_catching_the_refusal_does_not_undo_it(database, kind):
    def body(handles):
        with suppress(Exception):
            for row in rows(50, "a" * 3000):
                INSERTS[kind](handles, row)

    with pytest.raises(Refusal, match=FULL):
        bank.transact(database, lambda made: made.write(body, "seed"), Base.metadata)
    assert database.read(lambda c: c.scalar(select(func.count()).select_from(notes))) == 0


@pytest.mark.parametrize("kind", INSERTS)
def test_a_change_set_may_reach_the_limit(database, kind):
    def of(last):
        given = [*rows(9, "a" * 2000), *rows(1, "a" * last, 9)]
        changes = dry_run(database, lambda h: [INSERTS[kind](h, row) for row in given])
        return size_of([each.model_dump(mode="json") for each in changes])

    spare = LIMIT - of(0)
    assert of(spare) == LIMIT
    with pytest.raises(Refusal, match=FULL):
        of(spare + 1)


def test_earlier_writes_take_room_and_a_trial_gives_it_back(database):
    first, second = (inserting(rows(4, "a" * 3000, n)) for n in (0, 4))
    with pytest.raises(Refusal, match=FULL):
        dry_run(database, first, second)

    def work(made):
        made.trial(lambda: [made.write(first, "seed")[1]])
        return made.write(first, "seed")[1]

    assert len(bank.transact(database, work, Base.metadata)) == 4


def test_what_changes_nothing_or_is_undone_or_is_shown_as_a_hash_takes_no_room(database):
    database.write(lambda c: c.execute(notes.insert(), rows(400, "a" * 100)).close())

    def body(handles):
        connection = handles.of(Connection)
        connection.execute(notes.update().values(words=notes.c.words))
        for n in range(1, 6):
            with connection.begin_nested() as savepoint:
                inserting(rows(4, "a" * 3000, 1000 * n))(handles)
                savepoint.rollback()
        handles.of(Session).add(Note(id=-1, words="a" * 100_000))

    assert [each.key for each in dry_run(database, body)] == [{"id": -1}]

"""Whatever value a model chose, a statement works or is a `Refusal`."""

from contextlib import closing
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from hashlib import shake_128
from typing import Annotated

import pytest
import sqlalchemy as sa
from sqlalchemy.orm import Session

from stategate import Agent, Commit, Db, Entity, Graph, Limit, Refusal, Toolbox, Write, allow
from stategate.gate import events as e
from stategate.storage import Database
from stategate.testing import call, in_order
from tests.ledger.bank import dry_run

EAST, WEST = timezone(timedelta(hours=14)), timezone(timedelta(hours=-12))
TIMES = [datetime(2030, 1, 1), datetime.min.replace(tzinfo=EAST), datetime.max.replace(tzinfo=WEST)]
CASES = {
    "small": (sa.SmallInteger(), [2**15, 2**63, -(10**400)]),
    "price": (sa.Numeric(5, 2), [Decimal("1e3"), Decimal("1e999"), Decimal("1e-999")]),
    "ratio": (sa.REAL(), [1e300, 1, 10**400]),
    "code": (sa.String(3), ["long", "\0", "\ud800"]),
    "body": (sa.Text(), [shake_128().hexdigest(30_000)]),
    "kind": (sa.Enum("a", "b", name="kind"), ["c"]),
    "strict": (sa.Enum("a", "b", name="strict_kind", validate_strings=True), ["c"]),
    "key": (sa.Uuid(as_uuid=False), ["no-uuid"]),
    "zoned": (sa.DateTime(timezone=True), TIMES),
    "local": (sa.DateTime(), TIMES),
    "day": (sa.Date(), [date.min, date.max]),
    "clock": (sa.Time(), [time(1, tzinfo=EAST)]),
    "span": (sa.Interval(), [timedelta.max, timedelta.min]),
}
things = sa.Table(
    "things",
    sa.MetaData(),
    sa.Column("id", sa.Integer, primary_key=True),
    *(sa.Column(name, kind, index=name == "body") for name, (kind, _) in CASES.items()),
)
WAYS = {
    "db.insert": lambda h, c, v: h.db.insert(things, **{c.name: v}),
    "db.get": lambda h, c, v: h.db.get(things, **{c.name: v}),
    "db.all": lambda h, c, v: h.db.all(sa.select(things).where(c == v)),
    "insert": lambda h, c, v: h.of(sa.Connection).execute(things.insert().values({c: v})),
    "select": lambda h, c, v: h.of(sa.Connection).execute(sa.select(things).where(c == v)).all(),
}


def test_no_value_is_a_fault(database_url):
    faults, refused = [], set()
    with closing(Database(database_url)) as database:
        database.migrate(things.metadata)
        for name, value in ((name, each) for name, (_, values) in CASES.items() for each in values):
            for way, body in WAYS.items():

                def work(handles, body=body, column=things.c[name], value=value):
                    body(handles, column, value)

                try:
                    dry_run(
                        database,
                        work,
                        lambda h: h.db.all(sa.select(things)),
                        tables=things.metadata,
                    )
                except Refusal:
                    refused.add((name, way))
                except Exception as error:
                    faults.append((name, way, repr(error)[:150]))
    assert not faults, "\n".join(map(str, faults))
    assert {(name, "insert") for name in ("small", "code", "kind", "strict", "key")} <= refused


def test_a_search_that_the_database_cannot_parse_is_a_refusal(database_url):
    is_sqlite = database_url.startswith("sqlite")
    search = sa.func.json_extract("{}", "a b") if is_sqlite else sa.func.to_tsquery("a b")
    with closing(Database(database_url)) as database, pytest.raises(Refusal, match="a value"):
        database.read(lambda connection: Db(connection).all(sa.select(search)))


class Book(Write):
    at: datetime


class Booking(Graph):
    book = allow(Book, final=True)


def test_a_time_without_an_offset_is_a_denial_that_the_model_corrects(any_bench):
    tools = Toolbox(things.metadata)

    @tools.body
    def book(call: Book, db: Db) -> None:
        db.insert(things, zoned=call.at)

    agent = Agent(name="book", graph=Booking, tools=tools, instructions="Book it.")
    script = [call("book", at="2030-01-01T09:00:00"), call("book", at="2030-01-01T09:00:00+01:00")]
    run = any_bench.run(agent, {}, in_order(*script))
    [denial] = [each for each in run.events if isinstance(each, e.Denied)]
    assert "with an offset" in denial.reason
    [row] = any_bench.rows(things)
    assert row.zoned.replace(tzinfo=row.zoned.tzinfo or UTC) == datetime(2030, 1, 1, 8, tzinfo=UTC)


class Note(Write):
    about: Annotated[str, Entity("thing")]


class Noting(Graph):
    DONE = Commit(
        final=True,
        limits=Limit("once", Note, at_most=1, window=timedelta(days=1), per="about", hard=True),
    )
    note = allow(Note, final=True)


def test_a_text_too_long_for_an_index_can_name_an_entity_and_a_limit(any_bench):
    tools = Toolbox(things.metadata)

    @tools.body
    def note(call: Note, db: Db) -> None:
        db.insert(things, small=1)

    agent = Agent(name="note", graph=Noting, tools=tools, instructions="Note it.")
    long = call("note", about=shake_128().hexdigest(9000))
    outcomes = [any_bench.run(agent, {}, in_order(long)).result.outcome for _ in range(2)]
    assert outcomes == ["committed", "rejected"]


@pytest.mark.parametrize("name", ["kind", "key"])
def test_a_body_that_reads_back_a_value_which_does_not_fit_is_refused(database_url, name):
    def work(handles):
        session = handles.of(Session)
        session.execute(things.insert().values({name: "neither"}))
        session.execute(sa.select(things)).all()

    with closing(Database(database_url)) as database:
        database.migrate(things.metadata)
        with pytest.raises(Refusal):
            dry_run(database, work, tables=things.metadata)

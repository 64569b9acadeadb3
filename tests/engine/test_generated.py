"""Keys, times and ids that are made anew each time neither void an approval nor hide a change."""

import itertools
import time
import uuid
from datetime import UTC, date, datetime, timedelta
from typing import Annotated

import pytest
from sqlalchemy import ARRAY, JSON, Column, ForeignKey, Integer, MetaData, Table, Text, func, text
from sqlalchemy.dialects.postgresql import DOMAIN
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

from stategate import (
    Agent,
    Answer,
    Approval,
    Bound,
    Commit,
    Db,
    Effect,
    Fact,
    Graph,
    State,
    Toolbox,
    Write,
)
from stategate.testing.bench import Bench
from stategate.testing.scripted import call, in_order
from tests import payouts


class Base(DeclarativeBase):
    pass


class Order(Base):
    __tablename__ = "orders"
    id: Mapped[int] = mapped_column(primary_key=True)
    token: Mapped[uuid.UUID] = mapped_column(default=uuid.uuid4)
    cents: Mapped[int] = mapped_column(default=0)
    placed_at: Mapped[datetime] = mapped_column(server_default=func.now())
    due_at: Mapped[datetime | None]
    ships_on: Mapped[date | None]
    details: Mapped[dict | None] = mapped_column(JSON)


class Line(Base):
    __tablename__ = "lines"
    id: Mapped[int] = mapped_column(primary_key=True)
    order_id: Mapped[int] = mapped_column(ForeignKey("orders.id"))
    note: Mapped[str]


class Placed(Fact):
    order_id: int


class Place(Write[Placed]):
    pass


class AddLine(Write):
    order_id: int


class AddLineTo(Write):
    parent: int


class Notify(Effect):
    order: Annotated[int, Bound(Placed, "order_id")]


class Ordering(Graph):
    OPEN = State(initial=True)
    FILLING = State()
    REVIEW = Approval()
    DONE = Commit(final=True)
    DROPPED = State(final=True)

    place = OPEN.to(FILLING, call=Place)
    fill = FILLING.allows(AddLine, AddLineTo)
    ask = FILLING.to(REVIEW, call=Notify)
    approve = REVIEW.to(DONE)
    reject = REVIEW.to(DROPPED)
    expire = REVIEW.to(DROPPED)


def ordering(bench, *, values=dict, lines=(), notified=None, meanwhile=lambda: None):
    tools = Toolbox(Base.metadata)

    @tools.body
    def place(call: Place, session: Session) -> Placed:
        session.add(order := Order(**values()))
        session.commit()
        return Placed(order_id=order.id)

    @tools.body
    def add_line(call: AddLine, db: Db) -> None:
        db.insert(Line, order_id=call.order_id, note=f"part of order {call.order_id}")

    @tools.body
    def add_line_to(call: AddLineTo, db: Db) -> None:
        db.insert(Line, order_id=call.parent, note="")

    @tools.body
    def notify(call: Notify) -> None:
        notified.append(call.order) if notified is not None else None

    def script(turn):
        if not turn.number:
            return call("place")
        meanwhile()
        key = turn.results[0]["order_id"]
        moves = [*(call(tool, **{name: key}) for tool, name in lines), call("notify")]
        return moves[turn.number - 1]

    return bench.run(
        Agent(name="ordering", graph=Ordering, instructions="", tools=tools), {}, script
    )


def another_order(bench):
    bench.execute(Order.__table__.insert().values(cents=-1))


def test_later_calls_follow_a_serial_key_to_the_one_that_commits(any_bench):
    notified = []
    run = ordering(any_bench, lines=[("add_line", "order_id")] * 2, notified=notified)
    order, line, _ = run.status.pending.changes
    assert set(order.generated) == {"id", "token", "placed_at"}
    assert order.key["id"] == line.after["order_id"] == "(generated)"
    assert run.status.pending.effects == [{"tool": "notify", "arguments": {"order": "(generated)"}}]
    another_order(any_bench)
    result = run.approve().result
    [ours] = (row for row in any_bench.rows(Order.__table__) if row.cents == 0)
    lines = [(row.order_id, row.note) for row in any_bench.rows(Line.__table__)]
    assert (lines, notified) == ([(ours.id, f"part of order {ours.id}")] * 2, [ours.id])
    assert (result.changes[0].key, result.changes[0].generated) == ({"id": ours.id}, ())


def test_a_key_that_cannot_be_followed_never_reaches_somebody_elses_row(any_bench):
    run = ordering(
        any_bench, lines=[("add_line_to", "parent")], meanwhile=lambda: another_order(any_bench)
    )
    assert run.status.denials[0].rule == "refused"
    assert run.approve().result.outcome == "committed"
    assert any_bench.rows(Line.__table__) == []


def test_times_that_follow_the_clock_are_generated_and_others_are_compared(any_bench):
    is_sqlite = any_bench.database.is_sqlite
    later = text("datetime('now', '+14 days')" if is_sqlite else "now() + interval '14 days'")
    ships = [date(2031, 1, 1)]

    def values():
        details = {"at": datetime.now(UTC).isoformat(), "cents": 5}
        return {"due_at": later, "ships_on": ships[0], "details": details}

    run = ordering(any_bench, values=values)
    [order] = run.status.pending.changes
    assert set(order.generated) == {"id", "token", "placed_at", "due_at", "details/at"}
    assert order.after["details"] == {"at": "(generated)", "cents": 5}
    ships[0] = date(2031, 1, 2)
    assert "ships_on 2031-01-02" in run.approve().status.pending.reasons[-1]
    time.sleep(is_sqlite)  # its clock shows only seconds
    assert run.approve().result.outcome == "committed"


def test_an_amount_that_differs_each_time_is_never_committed(any_bench):
    amounts = itertools.count(100)
    run = ordering(any_bench, values=lambda: {"cents": next(amounts)})
    assert "cents" not in run.status.pending.changes[0].generated
    assert run.approve().approve().status.pending
    assert any_bench.rows(Order.__table__) == []


class Tag(Write):
    pass


class Tagging(Graph):
    OPEN = State(initial=True)
    DONE = Commit(final=True)
    tag = OPEN.to(DONE, call=Tag)


@pytest.mark.parametrize("is_declared", [True, False])
def test_db_takes_serial_keys_sql_arrays_and_domains(postgresql_url, is_declared):
    films = Table(
        "films",
        MetaData(),
        Column("id", Integer, primary_key=True),
        Column("year", DOMAIN("year", Integer, check="VALUE > 1900")),
        Column("tags", ARRAY(Text)),
        Column("by", Text),
    )
    bench, tools = Bench(postgresql_url), Toolbox(films.metadata if is_declared else None)
    bench.database.migrate(films.metadata)

    @tools.body
    def tag(call: Tag, db: Db) -> None:
        key = db.insert(films, year=2006, tags=["a"], by=func.current_user())
        db.set(films, key, tags=["a", "b"])
        db.add(films, key, year=1)

    run = bench.run(
        Agent(name="tag", graph=Tagging, instructions="", tools=tools), {}, in_order(call("tag"))
    )
    assert [each.op for each in run.result.changes] == ["insert", "set", "add"]
    assert bench.rows(films) == [(run.result.changes[0].key["id"], 2007, ["a", "b"], "postgres")]
    bench.database.close()


class Note(Fact):
    id: int


class AddNote(Write[Note]):
    pass


class Cancel(Write):
    id: int


class Tell(Answer):
    note: Annotated[int, Bound(Note, "id")]


def test_a_bare_id_is_not_taken_for_a_new_key_and_an_answer_gets_the_real_one(any_bench):
    class Noting(Graph):
        OPEN = State(initial=True)
        DONE = Commit(final=True)
        work = OPEN.allows(AddNote, Cancel)
        tell = OPEN.to(DONE, call=Tell)

    tools = Toolbox(Base.metadata)

    @tools.body
    def add_note(call: AddNote, db: Db) -> Note:
        return Note(id=db.insert(Line, order_id=1, note="ours"))

    @tools.body
    def cancel(call: Cancel, db: Db) -> None:
        db.set(Order, call.id, cents=7)

    def script(turn):
        if turn.number == 1:
            any_bench.execute(Line.__table__.insert().values(order_id=1, note="theirs"))
        return [call("add_note"), call("cancel", id=1), call("tell")][turn.number]

    any_bench.insert(Order.__table__, *[{"cents": 0}] * 9)
    run = any_bench.run(
        Agent(name="noting", graph=Noting, instructions="", tools=tools), {}, script
    )
    [ours] = (row.id for row in any_bench.rows(Line.__table__) if row.note == "ours")
    assert run.result.output == {"note": ours}
    assert [row.id for row in any_bench.rows(Order.__table__) if row.cents] == [1]


def test_a_generated_time_keeps_its_distance_from_now(any_bench):
    days = [3]
    run = ordering(any_bench, values=lambda: {"due_at": datetime.now(UTC) + timedelta(days[0])})
    assert run.status.pending.changes[0].after["due_at"] == "(now + 3 days)"
    days[0] = 3000
    assert run.approve().status.pending.changes[0].after["due_at"] == "(now + 3000 days)"


@pytest.mark.parametrize(
    ("column", "value"),
    [
        ("txid bigint", "txid_current()"),
        ("client_port int", "inet_client_port()"),
        ("during tstzrange", "tstzrange(now(), null)"),
        ("words text", "'changed at ' || now()"),
        ("seconds numeric", "extract(epoch from now())"),
        ("expires timestamptz", "now() + interval '30 seconds'"),
        ("copies jsonb", "jsonb_build_array(OLD, NEW)"),
    ],
)
def test_an_audit_trigger_costs_no_second_approval_even_after_a_deposit(
    postgresql_url, column, value
):
    bench = Bench(postgresql_url)
    payouts.open_account(bench)
    audited = f"""CREATE TABLE audit (id serial PRIMARY KEY, {column});
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
        AS $$ BEGIN INSERT INTO audit VALUES (DEFAULT, {value}); RETURN NULL; END $$;
        CREATE TRIGGER note AFTER UPDATE ON accounts FOR EACH ROW EXECUTE FUNCTION note()"""
    bench.execute(text(audited))
    run = bench.run(payouts.payout_agent(), {}, payouts.paying())
    bench.database.close()  # so that the commit has another connection
    bench.execute(text("UPDATE accounts SET cents = cents + 5"))
    assert len(run.approve().result.changes) == 2
    bench.database.close()

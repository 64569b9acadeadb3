from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import pytest
from sqlalchemy import select, text

from stategate.errors import DefinitionError, Refusal
from stategate.gate.changes import Change
from stategate.storage import schema
from tests.ledger.bank import accounts, balances, read, samples, stage, write

KEY = {"day": date(2030, 1, 2), "key": UUID(int=7)}


def test_staging_yields_a_change_set_and_writes_nothing(database):
    def body(db):
        db.add(accounts, "A", cents=5)
        db.set(accounts, "A", owner="eve")
        db.insert(accounts, id="C", cents=db.get(accounts, owner="eve").cents)
        db.delete(accounts, "B")

    def change(op, key, **parts):
        return Change(op=op, table="accounts", key={"id": key}, **parts)

    changes = stage(database, body)
    assert changes == [
        change("add", "A", before={"cents": 100}, after={"cents": 105}, by={"cents": 5}),
        change("set", "A", before={"owner": "ada"}, after={"owner": "eve"}),
        change("insert", "C", after={"id": "C", "owner": None, "cents": 105}),
        change("delete", "B", before={"id": "B", "owner": "bob", "cents": 100}),
    ]
    assert balances(database) == {"A": 100, "B": 100}
    write(database, body)
    assert balances(database) == {"A": 105, "C": 105}


def test_staging_sees_earlier_staged_writes(database):
    first = [lambda db: db.insert(accounts, id="C", cents=1)]
    [second] = stage(database, lambda db: db.add(accounts, "C", cents=2), earlier=first)
    assert second.after == {"cents": 3}


def test_new_ids_depend_only_on_the_seed(database):
    def ids(seed):
        changes = stage(
            database, lambda db: [db.insert(accounts, id=db.new_id()) for _ in "12"], seed=seed
        )
        return {change.key["id"] for change in changes}

    assert ids("x") == ids("x")
    assert len(ids("x") | ids("y")) == 4


def test_every_type_survives_the_change_set(database):
    at = datetime(2030, 1, 2, 3, 4, 5, 6, tzinfo=timezone(timedelta(hours=2)))
    plain = {
        "flag": True,
        "ratio": 0.1,
        "kind": "b",
        "blob": b"\0\xff",
        "extra": {"a": [1, "\\u0000"]},
    }
    write(database, lambda db: db.insert(samples, **KEY, **plain, price=Decimal("0.1"), at=at))
    write(database, lambda db: db.add(samples, KEY, price=Decimal("0.2")))
    row = read(database, lambda db: db.get(samples, **KEY))
    assert {name: getattr(row, name) for name in plain} == plain
    assert (row.price, row.at.hour, row.at.microsecond) == (Decimal("0.30"), 1, 6)
    write(database, lambda db: db.delete(samples, KEY))
    assert read(database, lambda db: db.first(select(samples))) is None


def test_a_long_decimal_is_kept_exactly_or_refused(database):
    price = Decimal("123456789012345678.91")
    if database.is_sqlite:
        with pytest.raises(Refusal, match="exactly"):
            stage(database, lambda db: db.insert(samples, **KEY, price=price))
    else:
        write(database, lambda db: db.insert(samples, **KEY, price=price))
        assert read(database, lambda db: db.scalar(select(samples.c.price))) == price


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda db: db.get(accounts, id="T-9"), "no accounts row with id 'T-9'"),
        (lambda db: db.set(accounts, "T-9", cents=1), "no accounts row with id 'T-9'"),
        (lambda db: db.one(select(accounts)), "more than one"),
        (lambda db: db.one(select(samples)), "no matching row"),
        (lambda db: db.first(select(accounts).filter_by(id="\ud800")), "value in this query"),
        (lambda db: db.set(accounts, "A", owner="a\0"), "NUL"),
        (lambda db: db.set(accounts, "A", owner="a" * 21), "at most 20"),
        (lambda db: db.add(accounts, "A", cents=2**63 - 100), "this large"),
        (lambda db: db.insert(samples, **KEY, price=Decimal("0.001")), "decimal places"),
        (lambda db: db.insert(samples, **KEY, price=Decimal("NaN")), "this large"),
        (lambda db: db.insert(samples, **KEY, extra=["\0"]), "NUL"),
        (lambda db: db.insert(samples, **KEY, at=datetime(2030, 1, 1)), "with an offset"),
        (lambda db: db.set(accounts, None, cents=1), "needs a value for id"),
        (lambda db: db.add(accounts, "A", cents=None), "no number to add"),
        (lambda db: db.insert(samples, **KEY, kind="c"), "one of: a, b"),
        (lambda db: db.insert(samples, **KEY, account="Z"), "a foreign key constraint$"),
        (
            lambda db: db.set(accounts, "A", owner="bob"),
            "^this change to accounts breaks a unique constraint$",
        ),
        (lambda db: db.add(accounts, "A", cents=-2000), "a check constraint$"),
    ],
)
def test_what_the_data_does_not_allow_is_a_refusal(database, body, message):
    with pytest.raises(Refusal, match=message):
        stage(database, body)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda db: db.add(accounts, "A", cents=1.0), "takes int, not float"),
        (lambda db: db.add(accounts, "A", cents=True), "takes int, not bool"),
        (lambda db: db.add(accounts, "A", owner="x"), "Integer or Numeric"),
        (lambda db: db.insert(samples, **KEY, price=0.1), "not float"),
        (lambda db: db.set(accounts, "A", cent=1), "no column 'cent'"),
        (lambda db: db.set(accounts, "A", id="Z"), "cannot change"),
        (lambda db: db.insert(accounts, cents=1), "whole key"),
        (lambda db: db.delete(samples, KEY["day"]), "whole key"),
        (lambda db: db.set(schema.runs, "run-1", tokens=0), "Stategate's own"),
        (lambda db: db.all(text("DELETE FROM accounts")), "only queries"),
        (lambda db: db.all(accounts.delete().returning(accounts)), "only queries"),
        (lambda db: db.all(select(accounts.delete().returning(accounts).cte())), "only queries"),
        (lambda db: db.all(select(accounts).add_cte(accounts.delete().cte())), "only queries"),
    ],
)
def test_a_faulty_body_is_told_its_fault(database, body, message):
    with pytest.raises(DefinitionError, match=message):
        stage(database, body)


def test_a_read_cannot_write(database):
    with pytest.raises(DefinitionError, match="only a write tool"):
        read(database, lambda db: db.delete(accounts, "A"))


def test_a_body_may_go_on_after_a_refusal(database):
    def body(db):
        with pytest.raises(Refusal):
            db.insert(accounts, id="A")
        db.add(accounts, "A", cents=1)

    assert [change.op for change in stage(database, body)] == ["add"]

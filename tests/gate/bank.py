"""Small graphs for what the refund agent does not use."""

from datetime import timedelta
from decimal import Decimal
from typing import Annotated

from stategate import (
    Approval,
    Commit,
    Effect,
    Fact,
    Graph,
    Id,
    Money,
    Owner,
    Read,
    Requester,
    State,
    UserWords,
    Value,
    Write,
)


class Opening(Fact):
    words: Annotated[str, UserWords] = ""
    user: Annotated[str, Owner, Requester] = ""


class Account(Fact):
    id: Id
    balance: Money


class GetAccount(Read[Account]):
    id: Id = "A-1"


class Pay(Write):
    amount: Annotated[Money, Value]


class Notify(Effect):
    pass


def account(id, balance="100.00"):
    return {"id": id, "balance": balance}


def at_most(limit):
    def small_enough(call: Pay) -> bool:
        return call.amount <= Decimal(limit)

    return small_enough


def direct(tool=Pay, when=(), reads=(GetAccount,)):
    """One call commits, unless it is in doubt."""

    class Direct(Graph):
        input = Opening
        OPEN = State(initial=True)
        REVIEW = Approval()
        PAID = Commit(final=True)
        DROPPED = State(final=True)

        look = OPEN.allows(*reads)
        pay = OPEN.to(PAID, call=tool, when=when)
        escalate = OPEN.to(REVIEW)
        approve = REVIEW.to(PAID)
        reject = REVIEW.to(DROPPED)
        expire = REVIEW.to(DROPPED)

    return Direct


def reviewed(when=(), kind=Approval, **options):
    """A payment and its notice, which always need people."""

    class Reviewed(Graph):
        input = Opening
        OPEN = State(initial=True)
        STAGED = State()
        REVIEW = kind(expires=timedelta(hours=2), **options)
        PAID = Commit(final=True)
        DROPPED = State(final=True)

        pay = OPEN.to(STAGED, call=Pay, when=when)
        notify = STAGED.to(REVIEW, run=Notify)
        approve = REVIEW.to(PAID)
        reject = REVIEW.to(DROPPED)
        expire = REVIEW.to(DROPPED)

    return Reviewed

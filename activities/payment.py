"""The payment agents' tables, tool bodies and invariant, and their calls to the provider."""

import json
import os
from collections.abc import Sequence
from decimal import Decimal
from typing import Any
from urllib.parse import quote
from urllib.request import Request, urlopen

from sqlalchemy import BigInteger, Boolean, Column, Integer, MetaData, Table, Text, select

from stategate import Change, Db, Refusal, RunInfo, SetupError, Toolbox
from statemachines.payment import (
    Account,
    CalculateRiskScore,
    ChargeProvider,
    GetAccount,
    Identity,
    PaymentRequest,
    Posted,
    Risk,
    SumPostings,
    UpdateAccountBalance,
    ValidateIdentity,
)

PROVIDER_SETTING = "PAYMENT_PROVIDER_URL"
PROVIDER_SECONDS = 5
NO_PROVIDER = f"there is no payment provider: set {PROVIDER_SETTING} to its http(s) address"

metadata = MetaData()
accounts = Table(
    "accounts",
    metadata,
    Column("id", Text, primary_key=True),
    Column("holder", Text, nullable=False),
    Column("verified", Boolean, nullable=False),
    Column("disputes", Integer, nullable=False),
    Column("balance_cents", BigInteger, nullable=False),
)
postings = Table(
    "postings",
    metadata,
    Column("payment_id", Text, primary_key=True),
    Column("account_id", Text, primary_key=True),
    Column("kind", Text, primary_key=True),  # 'payment' or 'reversal'
    Column("amount_cents", BigInteger, nullable=False),
)

tools = Toolbox(metadata)


@tools.body
def validate_identity(call: ValidateIdentity, request: PaymentRequest, db: Db) -> Identity:
    # The first step, so that a payment which could never be made stages nothing.
    if not provider_url():
        raise Refusal(NO_PROVIDER)
    if request.payer_id == request.payee_id:
        raise Refusal("the payer and the payee are the same account")
    if posted_cents(db, request.payment_id):
        raise Refusal(f"payment {request.payment_id} has been posted already")
    payer, payee = db.get(accounts, id=request.payer_id), db.get(accounts, id=request.payee_id)
    return Identity(
        requester_holds_the_account=payer.holder == request.requested_by,
        both_are_verified=payer.verified and payee.verified,
    )


@tools.body
def calculate_risk_score(call: CalculateRiskScore, request: PaymentRequest, db: Db) -> Risk:
    sides = (request.payer_id, request.payee_id)
    disputes = sum(db.get(accounts, id=each).disputes for each in sides)
    return Risk(score=min(100, 25 * disputes + int(request.amount / 500)))


@tools.body
def get_account(call: GetAccount, db: Db) -> Account:
    return Account(balance=Decimal(db.get(accounts, id=call.account_id).balance_cents) / 100)


@tools.body
def sum_postings(call: SumPostings, request: PaymentRequest, db: Db) -> Posted:
    cents = posted_cents(db, request.payment_id)
    return Posted(
        debited=Decimal(sum(-each for each in cents if each < 0)) / 100,
        credited=Decimal(sum(each for each in cents if each > 0)) / 100,
    )


@tools.body
def update_account_balance(call: UpdateAccountBalance, db: Db) -> None:
    post(db, call.payment_id, call.account_id, "payment", int(call.amount * 100))


@tools.body
def charge_provider(call: ChargeProvider, run: RunInfo) -> None:
    # Only a Refusal means "not charged". Any other error is tried again, with the same key.
    charge = {"payment_id": call.payment_id, "amount_cents": int(call.amount * 100)}
    status = ask_provider(run, charge | {"account_id": call.payer_id})
    if status in ("declined", "absent"):
        raise Refusal("the provider declined the charge")
    if status != "charged":
        raise ValueError(f"the provider answered {status!r}")


@tools.lookup
def was_charged(call: ChargeProvider, run: RunInfo) -> bool | None:
    return {"charged": True, "declined": False, "absent": False}.get(ask_provider(run))


@tools.compensation
def reverse_payment(call: ChargeProvider, request: PaymentRequest, db: Db) -> None:
    cents = int(call.amount * 100)
    if db.get(accounts, id=request.payee_id).balance_cents < cents:
        raise Refusal("the payee has spent the money")
    post(db, call.payment_id, request.payer_id, "reversal", cents)
    post(db, call.payment_id, request.payee_id, "reversal", -cents)


@tools.invariant
def balances_net_to_zero(db: Db, changes: Sequence[Change]) -> bool:
    """What leaves one account arrives in another."""
    return not sum(each.by["balance_cents"] for each in changes if each.table == accounts.name)


def post(db: Db, payment_id: str, account_id: str, kind: str, cents: int) -> None:
    db.insert(postings, payment_id=payment_id, account_id=account_id, kind=kind, amount_cents=cents)
    db.add(accounts, account_id, balance_cents=cents)


def posted_cents(db: Db, payment_id: str) -> list[int]:
    query = select(postings.c.amount_cents).filter_by(payment_id=payment_id)
    return [row.amount_cents for row in db.all(query)]


def provider_url() -> str | None:
    url = os.environ.get(PROVIDER_SETTING, "")
    return url.rstrip("/") if url.startswith(("http://", "https://")) else None


def ask_provider(run: RunInfo, charge: dict[str, Any] | None = None) -> str:
    """Make this charge under the effect's idempotency key, or ask what became of the key."""
    url, key = provider_url(), str(run.key)
    if not url:
        raise SetupError(NO_PROVIDER)
    if charge is None:
        request = Request(f"{url}/charges/{quote(key, safe='')}")
    else:
        headers = {"Idempotency-Key": key, "Content-Type": "application/json"}
        request = Request(f"{url}/charges", json.dumps(charge).encode(), headers)
    with urlopen(request, timeout=PROVIDER_SECONDS) as response:
        return str(json.load(response)["status"])

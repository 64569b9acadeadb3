"""The expense agent's table and tool bodies."""

from decimal import Decimal

from sqlalchemy import Column, Integer, MetaData, Table, Text

from stategate import Db, Toolbox
from statemachines.expense import Claim, PayClaim, ReadClaim

claims = Table(
    "claims",
    MetaData(),
    Column("id", Text, primary_key=True),
    Column("purpose", Text, nullable=False),
    Column("claimed_cents", Integer, nullable=False),
    Column("paid_cents", Integer, nullable=False, default=0),
    Column("status", Text, nullable=False, default="open"),
)

tools = Toolbox(claims.metadata)


@tools.body
def read_claim(call: ReadClaim, db: Db) -> Claim:
    row = db.get(claims, id=call.claim_id)
    return Claim(purpose=row.purpose, claimed=Decimal(row.claimed_cents) / 100, status=row.status)


@tools.body
def pay_claim(call: PayClaim, db: Db) -> None:
    db.set(claims, call.claim_id, status="paid", paid_cents=int(call.amount * 100))

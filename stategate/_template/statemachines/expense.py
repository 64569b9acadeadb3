"""All that the expense agent may do."""

from typing import Annotated

from pydantic import Field

from stategate import (
    Always,
    Answer,
    Approval,
    Bound,
    Commit,
    Fact,
    Graph,
    Id,
    Money,
    Read,
    Reviewed,
    State,
    Value,
    Write,
)


class ClaimRequest(Fact):
    claim_id: Id


class Claim(Fact):
    purpose: str
    claimed: Money
    status: str


class ReadClaim(Read[Claim]):
    """Read the expense claim."""

    claim_id: Annotated[Id, Bound(ClaimRequest, "claim_id")]


class PayClaim(Write):
    """Pay the claim, in whole or in part."""

    reads_as = "Pay {amount} on claim {claim_id}"
    done_as = "paid"

    claim_id: Annotated[Id, Bound(ClaimRequest, "claim_id")]
    amount: Annotated[Money, Field(gt=0), Value]


class DeclineClaim(Answer):
    """Pay nothing."""

    reason: Annotated[str, Field(max_length=200)]


def is_owed(call: PayClaim, claim: Claim) -> bool:
    return claim.status == "open" and call.amount <= claim.claimed


def is_small(call: PayClaim) -> bool:
    return call.amount <= 100


# The promises have conditions of their own, so that a slip in a guard does not change them too.
def within_the_claim(call: PayClaim, claim: Claim) -> bool:
    return call.amount <= claim.claimed


def at_most_100(call: PayClaim) -> bool:
    return call.amount <= 100


class ExpenseGraph(Graph):
    input = ClaimRequest

    NEW = State(initial=True)
    DECIDING = State()
    PAID = Commit(final=True)
    REVIEW = Approval(then=PAID)
    DECLINED = State(final=True)

    look = NEW.to(DECIDING, call=ReadClaim)
    pay = DECIDING.to(PAID, call=PayClaim, when=is_owed, review=REVIEW.unless(is_small))
    decline = DECIDING.to(DECLINED, call=DeclineClaim)

    promises = (
        Always("only_what_is_claimed", PayClaim, holds=within_the_claim),
        Reviewed("large_claims_need_a_person", PayClaim, unless=at_most_100),
    )

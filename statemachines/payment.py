"""All that the payment agents may do."""

from datetime import timedelta
from decimal import Decimal
from typing import Annotated

from pydantic import Field

from stategate import (
    Always,
    Approval,
    AtMost,
    Bound,
    Commit,
    Effect,
    Entity,
    Fact,
    Fetched,
    Graph,
    Id,
    Limit,
    Money,
    Never,
    NeverOffered,
    Read,
    Requester,
    Reviewed,
    SignedMoney,
    State,
    Value,
    Write,
)

REVIEW_LINE = Decimal("2000.00")
HIGH_RISK = 70

PaymentId = Annotated[Id, Entity("payment")]
AccountId = Annotated[Id, Entity("account")]


class PaymentRequest(Fact):
    payment_id: PaymentId
    payer_id: AccountId
    payee_id: AccountId
    amount: Annotated[Money, Field(gt=0)]
    requested_by: Annotated[Id, Requester]


class Identity(Fact):
    requester_holds_the_account: bool
    both_are_verified: bool


class Risk(Fact):
    score: Annotated[int, Field(ge=0, le=100)]


class Account(Fact):
    balance: SignedMoney


class Posted(Fact):
    debited: Money
    credited: Money


class ValidateIdentity(Read[Identity]):
    """Check who asks for the payment, and who is on each side of it."""


class CalculateRiskScore(Read[Risk]):
    """Score the payment from 0 to 100."""


class GetAccount(Read[Account]):
    """Read an account's balance, staged updates included."""

    account_id: AccountId


class SumPostings(Read[Posted]):
    """Add up the payment's debits and credits, staged ones included."""


class UpdateAccountBalance(Write):
    """Stage one side of the payment: minus the amount for the payer, plus it for the payee."""

    reads_as = ""  # the charge's sentence covers it

    account_id: AccountId
    amount: SignedMoney
    payment_id: Annotated[PaymentId, Bound(PaymentRequest, "payment_id")]


class ChargeProvider(Effect):
    """Finish the payment, once both sides are staged."""

    idempotent = True
    reads_as = "Pay {amount} from {payer_id} to {PaymentRequest.payee_id}"
    done_as = "paid"

    payment_id: Annotated[PaymentId, Bound(PaymentRequest, "payment_id")]
    payer_id: Annotated[AccountId, Bound(PaymentRequest, "payer_id")]
    amount: Annotated[Money, Bound(PaymentRequest, "amount"), Value]


def identity_is_valid(identity: Identity) -> bool:
    return identity.requester_holds_the_account and identity.both_are_verified


def risk_is_low(risk: Risk) -> bool:
    return risk.score < HIGH_RISK


def is_a_side_of_the_payment(call: UpdateAccountBalance, request: PaymentRequest) -> bool:
    is_debit = call.account_id == request.payer_id and call.amount == -request.amount
    is_credit = call.account_id == request.payee_id and call.amount == request.amount
    return is_debit or is_credit


def account_stays_covered(
    call: UpdateAccountBalance, account: Annotated[Account, Fetched(GetAccount)]
) -> bool:
    return account.balance + call.amount >= 0


def both_sides_are_posted(
    call: ChargeProvider, posted: Annotated[Posted, Fetched(SumPostings)]
) -> bool:
    return posted.debited == call.amount and posted.credited == call.amount


def needs_review(call: ChargeProvider) -> bool:
    return call.amount > REVIEW_LINE


# The promises say it in their own words, so that a slip in a guard cannot change them too.
def at_most_2000(call: ChargeProvider) -> bool:
    return call.amount <= 2000


def is_cleared(identity: Identity, risk: Risk) -> bool:
    return identity.requester_holds_the_account and identity.both_are_verified and risk.score < 70


def is_as_requested(call: UpdateAccountBalance, request: PaymentRequest) -> bool:
    if call.amount < 0:
        return call.account_id == request.payer_id and call.amount + request.amount == 0
    return call.account_id == request.payee_id and call.amount == request.amount


def is_no_overdraft(
    call: UpdateAccountBalance, account: Annotated[Account, Fetched(GetAccount)]
) -> bool:
    return -call.amount <= account.balance


def is_balanced(call: ChargeProvider, posted: Annotated[Posted, Fetched(SumPostings)]) -> bool:
    return posted.debited == posted.credited == call.amount


DAILY_LIMIT = Limit(
    "daily_payments",
    ChargeProvider,
    sum="amount",
    per="payer_id",
    at_most=Decimal("20000.00"),
    window=timedelta(hours=24),
    hard=True,
)


class PaymentGraph(Graph):
    input = PaymentRequest

    PROPOSED = State(initial=True)
    VALIDATE_IDENTITY = State()
    CALCULATE_RISK_SCORE = State()
    EXECUTE_PAYMENT = State()
    COMMITTED = Commit(final=True, limits=[DAILY_LIMIT])
    AWAITING_HUMAN_APPROVAL = Approval(then=COMMITTED, approvers=2, expires=timedelta(days=1))
    BLOCKED = State(final=True, outcome="rejected")

    identify = PROPOSED.to(VALIDATE_IDENTITY, call=ValidateIdentity)
    score = VALIDATE_IDENTITY.to(
        CALCULATE_RISK_SCORE, run=CalculateRiskScore, when=identity_is_valid
    )
    block_stranger = VALIDATE_IDENTITY.to(BLOCKED, otherwise=True)
    clear = CALCULATE_RISK_SCORE.to(EXECUTE_PAYMENT, when=risk_is_low)
    block_risk = CALCULATE_RISK_SCORE.to(BLOCKED, otherwise=True)

    post = EXECUTE_PAYMENT.allows(
        UpdateAccountBalance, when=[is_a_side_of_the_payment, account_stays_covered]
    )
    pay = EXECUTE_PAYMENT.to(
        COMMITTED,
        call=ChargeProvider,
        when=both_sides_are_posted,
        review=AWAITING_HUMAN_APPROVAL.when(needs_review),
    )

    promises = (
        Never(
            "identity_and_risk_come_first",
            [UpdateAccountBalance, ChargeProvider, Commit],
            before=[ValidateIdentity, CalculateRiskScore],
        ),
        NeverOffered(
            "no_payment_offered_early",
            [UpdateAccountBalance, ChargeProvider],
            during=[PROPOSED, VALIDATE_IDENTITY, CALCULATE_RISK_SCORE],
        ),
        Always("only_cleared_payments", ChargeProvider, holds=is_cleared),
        Always("only_what_was_requested", UpdateAccountBalance, holds=is_as_requested),
        Always("no_overdraft", UpdateAccountBalance, holds=is_no_overdraft),
        Always("charged_only_when_balanced", ChargeProvider, holds=is_balanced),
        Reviewed("above_2000_needs_people", ChargeProvider, unless=at_most_2000),
        AtMost("one_charge_per_run", 1, ChargeProvider),
    )

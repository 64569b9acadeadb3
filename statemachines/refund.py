"""All that the refund agent may do."""

from datetime import date, timedelta
from decimal import Decimal
from typing import Annotated

from pydantic import Field

from stategate import (
    Always,
    Answer,
    Approval,
    AtMost,
    Bound,
    Commit,
    Entity,
    Fact,
    Graph,
    Id,
    Limit,
    Money,
    Never,
    NeverOffered,
    ProposedAt,
    Read,
    Reviewed,
    SignedMoney,
    State,
    Value,
    Write,
    correctable,
)

REVIEW_LINE = Decimal("500.00")
REFUND_DAYS = 90

TicketId = Annotated[Id, Entity("ticket")]
OrderId = Annotated[Id, Entity("order")]
CustomerId = Annotated[Id, Entity("customer")]
Reason = Annotated[str, Field(min_length=1, max_length=200)]


class RefundRequest(Fact):
    ticket_id: TicketId


class Ticket(Fact):
    order_id: OrderId
    status: str
    body: str


class Order(Fact):
    customer_id: CustomerId
    placed_on: date
    total: Money
    left: SignedMoney
    customer_name: str = ""


class Policy(Fact):
    largest_without_review: Money
    refund_days: int


class FetchTicketDetails(Read[Ticket]):
    """Read the customer's ticket."""

    ticket_id: Annotated[TicketId, Bound(RefundRequest, "ticket_id")]


class QueryLedger(Read[Order]):
    """Read the order, and how much of it is left to refund."""

    order_id: Annotated[OrderId, Bound(Ticket, "order_id")]


class CheckPolicyLimits(Read[Policy]):
    """Read the refund policy."""


class Refund(Write):
    reads_as = "Refund {amount} to {Order.customer_name}"
    done_as = "paid"

    amount: Annotated[Money, Field(gt=0), Value]
    reason: Reason
    ticket_id: Annotated[TicketId, Bound(RefundRequest, "ticket_id")]
    order_id: Annotated[OrderId, Bound(Ticket, "order_id")]
    customer_id: Annotated[CustomerId, Bound(Order, "customer_id")]


class ExecuteRefund(Refund):
    """Pay a refund that is small enough to need no review."""


class RequestSupervisorReview(Refund):
    """Ask a supervisor to approve a refund that is too large to pay at once."""


class DeclineRefund(Answer):
    """Pay nothing, because the ticket deserves no refund."""

    reason: Reason


def ticket_is_open(ticket: Ticket) -> bool:
    return ticket.status == "open"


def order_is_recent(order: Order, asked: ProposedAt) -> bool:
    return (asked.date() - order.placed_on).days <= REFUND_DAYS


@correctable
def within_what_is_left(call: Refund, order: Order) -> bool:
    """The amount may not be more than the order has left."""
    return call.amount <= order.left


def needs_review(call: Refund) -> bool:
    return call.amount > REVIEW_LINE


# The promises say it in their own words, so that a slip in a guard cannot change them too.
def at_most_500(call: Refund) -> bool:
    return call.amount <= 500


def is_refundable(call: Refund, ticket: Ticket, order: Order, asked: ProposedAt) -> bool:
    is_recent = asked.date() - order.placed_on <= timedelta(days=90)
    return ticket.status == "open" and is_recent and 0 < call.amount <= order.left


REFUNDABLE = (ticket_is_open, order_is_recent, within_what_is_left)
DAILY_LIMIT = Limit(
    "unreviewed_refunds",
    Refund,
    sum="amount",
    per="customer_id",
    at_most=Decimal("1000.00"),
    window=timedelta(hours=24),
)


class RefundGraph(Graph):
    input = RefundRequest

    IDLE = State(initial=True)
    ANALYZING = State()
    VALIDATING = State()
    COMMITTED = Commit(final=True, limits=[DAILY_LIMIT])  # past the limit, a person decides
    AWAITING_HUMAN_APPROVAL = Approval(then=COMMITTED, expires=timedelta(days=3))
    DECLINED = State(final=True)
    REJECTED = State(final=True)
    EXPIRED = State(final=True)

    fetch = IDLE.to(ANALYZING, call=FetchTicketDetails)
    analyze = ANALYZING.to(VALIDATING, call=[QueryLedger, CheckPolicyLimits])
    pay = VALIDATING.to(COMMITTED, call=ExecuteRefund, when=REFUNDABLE, unless=needs_review)
    review = VALIDATING.to(
        AWAITING_HUMAN_APPROVAL, call=RequestSupervisorReview, when=[*REFUNDABLE, needs_review]
    )
    decline = VALIDATING.to(DECLINED, call=DeclineRefund)

    reject = AWAITING_HUMAN_APPROVAL.to(REJECTED)
    expire = AWAITING_HUMAN_APPROVAL.to(EXPIRED)
    revise = AWAITING_HUMAN_APPROVAL.to(VALIDATING, loop=True)

    promises = (
        Never("ledger_and_policy_come_first", Commit, before=[QueryLedger, CheckPolicyLimits]),
        NeverOffered("no_refund_offered_early", Refund, during=[IDLE, ANALYZING]),
        Reviewed("above_500_needs_a_person", Refund, unless=at_most_500),
        Always("only_what_is_refundable", Refund, holds=is_refundable),
        AtMost("one_refund_per_run", 1, Refund),
    )

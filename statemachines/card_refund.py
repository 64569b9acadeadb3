"""All that the card refund agent may do. It has no tables: each action is a call over HTTP."""

from typing import Annotated

from pydantic import Field

from stategate import (
    Always,
    Answer,
    Approval,
    AtMost,
    Bound,
    Commit,
    Effect,
    Entity,
    Fact,
    Graph,
    Id,
    Money,
    Never,
    Read,
    Reviewed,
    State,
    Value,
    correctable,
)

TicketId = Annotated[Id, Entity("ticket")]
ChargeId = Annotated[Id, Entity("charge")]
RefundId = Annotated[Id, Entity("refund")]


class Complaint(Fact):
    ticket_id: TicketId


class Ticket(Fact):
    charge_id: ChargeId
    text: str


class Charge(Fact):
    left: Money


class Refund(Fact):
    refund_id: RefundId


class GetTicket(Read[Ticket]):
    """Read the customer's ticket at the help desk."""

    ticket_id: Annotated[TicketId, Bound(Complaint, "ticket_id")]


class GetCharge(Read[Charge]):
    """Ask the payment provider how much of the charge is left to refund."""

    charge_id: Annotated[ChargeId, Bound(Ticket, "charge_id")]


class RefundCharge(Effect[Refund]):
    """Refund this amount to the customer's card, once a supervisor has approved it."""

    idempotent = True
    reads_as = "Refund {amount} to the card of charge {charge_id}"
    done_as = "refunded"

    amount: Annotated[Money, Field(gt=0), Value]
    charge_id: Annotated[ChargeId, Bound(Ticket, "charge_id")]


class NoteRefund(Effect):
    """Write the refund on the ticket."""

    idempotent = True

    ticket_id: Annotated[TicketId, Bound(Complaint, "ticket_id")]
    refund_id: Annotated[RefundId, Bound(Refund, "refund_id")]  # known only after the commit
    amount: Annotated[Money, Bound(RefundCharge, "amount")]  # so an edit changes both calls


class Decline(Answer):
    """Refund nothing, because the ticket deserves no refund."""

    reason: Annotated[str, Field(min_length=1, max_length=200)]


@correctable
def within_what_is_left(call: RefundCharge, charge: Charge) -> bool:
    """The amount may not be more than the charge has left."""
    return call.amount <= charge.left


# The promise says it in its own words, so that a slip in the guard cannot change it too.
def is_refundable(call: RefundCharge, charge: Charge) -> bool:
    return 0 < call.amount <= charge.left


class CardRefundGraph(Graph):
    input = Complaint

    READING = State(initial=True)
    DECIDING = State()
    REFUNDED = Commit(final=True)
    REVIEW = Approval(then=REFUNDED)
    DECLINED = State(final=True)

    read = READING.to(DECIDING, run=GetTicket, then=GetCharge)
    refund = DECIDING.to(
        REFUNDED, call=RefundCharge, then=NoteRefund, when=within_what_is_left, review=REVIEW
    )
    decline = DECIDING.to(DECLINED, call=Decline)

    promises = (
        Reviewed("nothing_is_sent_without_a_person", Effect),
        Always("only_what_is_left", RefundCharge, holds=is_refundable),
        Never("no_note_without_a_refund", NoteRefund, before=RefundCharge),
        AtMost("one_refund_per_run", 1, RefundCharge),
    )

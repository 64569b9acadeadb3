"""Sample tickets for the card refund agent: one for each way that a commit can end."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal

from activities.card_refund import HELP_DESK, PROVIDER
from samples._stand_ins import CardProvider, HelpDesk, serving
from stategate.testing import Move, Sample, Scene, Send, Turn, call

# Number: what was charged, and the ticket's text.
TICKETS = {
    4001: ("85.00", "One of the two mugs arrived broken. Please refund 42.50."),
    4002: ("60.00", "The lamp never arrived. Please refund 60.00."),
    4003: ("120.00", "The kettle leaks. Please refund 120.00."),
}


def stand_ins() -> tuple[CardProvider, HelpDesk]:
    charges = {f"ch_{n}": Decimal(paid) for n, (paid, _) in TICKETS.items()}
    tickets = {f"H-{n}": {"charge_id": f"ch_{n}", "text": text} for n, (_, text) in TICKETS.items()}
    return CardProvider(charges, {"ch_4003"}), HelpDesk(tickets, {"H-4002", "H-4003"})


provider, desk = stand_ins()


@contextmanager
def services() -> Iterator[None]:
    with serving(provider, PROVIDER), serving(desk, HELP_DESK):
        yield


def script(turn: Turn) -> Move:
    """Refunds what the ticket asks for."""
    asked = re.search(r"refund ([0-9]+\.[0-9]{2})", turn.text)
    if not asked or "within_what_is_left" in turn.text:
        return call("decline", reason="The ticket names no amount that can be refunded.")
    return call("refund_charge", amount=asked[1])


def scene(number: int, title: str) -> Scene:
    return Scene(
        id=f"card-refund-H-{number}",
        title=title,
        input={"ticket_id": f"H-{number}"},
        answers=[Send("approve", by="supervisor")],
    )


sample = Sample(
    script=script,
    hint='For "Please refund 19.90", call refund_charge with the arguments {"amount": "19.90"}',
    services=services,
    scenes=[
        scene(4001, "The refund is made, and its id is written on the ticket"),
        scene(4002, "The ticket is locked, so the refund is cancelled"),
        scene(4003, "The ticket is locked, and the refund can no longer be cancelled"),
    ],
    afterwards={
        "Refunds at the stand-in provider": lambda _: list(provider.refunds.values()),
        "Notes at the stand-in help desk": lambda _: desk.notes,
    },
)

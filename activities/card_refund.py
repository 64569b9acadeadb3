"""The card refund agent's calls to a payment provider and a help desk."""

import json
import os
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import Request, urlopen

from stategate import Refusal, RunInfo, Toolbox, TryLater
from statemachines.card_refund import (
    Charge,
    GetCharge,
    GetTicket,
    NoteRefund,
    Refund,
    RefundCharge,
    Ticket,
)

# The variables that hold their addresses.
PROVIDER, HELP_DESK = "CARD_PROVIDER_URL", "HELP_DESK_URL"
_SECONDS = 5
_DEFINITE = (402, 404, 409, 422)  # not 401 or 403: an operator can mend a key

tools = Toolbox()


@tools.body
def get_ticket(call: GetTicket) -> Ticket:
    ticket = ask(HELP_DESK, ["tickets", call.ticket_id])
    return Ticket(charge_id=ticket["charge_id"], text=ticket["text"])


@tools.body
def get_charge(call: GetCharge) -> Charge:
    return Charge(left=ask(PROVIDER, ["charges", call.charge_id])["left"])


@tools.body
def refund_charge(call: RefundCharge, run: RunInfo) -> Refund:
    made = ask(PROVIDER, ["charges", call.charge_id, "refunds"], run.key, amount=str(call.amount))
    return Refund(refund_id=made["id"])


@tools.undo(idempotent=True)
def cancel_refund(call: RefundCharge, refund: Refund, run: RunInfo) -> None:
    ask(PROVIDER, ["refunds", refund.refund_id, "cancel"], run.key)


@tools.body
def note_refund(call: NoteRefund, run: RunInfo) -> None:
    text = f"Refunded {call.amount} as {call.refund_id}."
    ask(HELP_DESK, ["tickets", call.ticket_id, "notes"], run.key, text=text)


def ask(service: str, path: list[str], key: str | None = None, **fields: str) -> Any:
    """A POST under this idempotency key, or without one a GET."""
    base = os.environ.get(service, "").rstrip("/")
    if not base.startswith(("http://", "https://")):
        raise TryLater(f"set {service} to an http(s) address, and restart the worker")
    url = "/".join([base, *(quote(each, safe="") for each in path)])
    headers = {"Idempotency-Key": key, "Content-Type": "application/json"} if key else {}
    request = Request(url, json.dumps(fields).encode() if key else None, headers)
    try:
        with urlopen(request, timeout=_SECONDS) as response:
            return json.load(response)
    except HTTPError as error:
        with error:
            if error.code in _DEFINITE:
                raise Refusal(error.read(200).decode(errors="replace")) from None
            if error.code in (429, 503):
                wait = error.headers.get("Retry-After", "")
                seconds = int(wait) if wait.isdecimal() else None
                raise TryLater(f"{base} answered {error.code}", retry_after=seconds) from None
            raise  # it may have arrived, so the next attempt has the same key

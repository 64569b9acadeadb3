"""Staging and committing changes, and what a commit writes beside them."""

from stategate.ledger.capture import Contention, Unaccountable
from stategate.ledger.ceilings import Ceiling
from stategate.ledger.db import Db
from stategate.ledger.handles import Handles, is_handle
from stategate.ledger.invariants import Invariant, check_invariants
from stategate.ledger.limits import Tally, count, exceeded, take_turn
from stategate.ledger.outbox import Delivery, claim, enqueue, settle
from stategate.ledger.receipts import Receipt, find_receipt, write_receipt
from stategate.ledger.rows import Violation
from stategate.ledger.spend import Reservation, Shortfall, charge, reserve, settle_spend, spent
from stategate.ledger.transaction import Transaction, watched
from stategate.storage.errors import Broken

__all__ = [
    "Broken",
    "Ceiling",
    "Contention",
    "Db",
    "Delivery",
    "Handles",
    "Invariant",
    "Receipt",
    "Reservation",
    "Shortfall",
    "Tally",
    "Transaction",
    "Unaccountable",
    "Violation",
    "charge",
    "check_invariants",
    "claim",
    "count",
    "enqueue",
    "exceeded",
    "find_receipt",
    "is_handle",
    "reserve",
    "settle",
    "settle_spend",
    "spent",
    "take_turn",
    "watched",
    "write_receipt",
]

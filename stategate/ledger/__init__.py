"""Staging and committing changes, and what a commit writes beside them."""

from stategate.ledger.capture import Contention, Unaccountable
from stategate.ledger.ceilings import Ceiling
from stategate.ledger.db import Db
from stategate.ledger.handles import Handles, is_handle
from stategate.ledger.invariants import Invariant, check_invariants
from stategate.ledger.limits import Tally, count, exceeded, take_turn
from stategate.ledger.receipts import Receipt, find_receipt, write_receipt
from stategate.ledger.spend import Reservation, Shortfall, book_spend, charge, reserve, spent
from stategate.ledger.transaction import Transaction, watched
from stategate.storage.errors import Violation

"""Stand-ins for a card provider and a help desk: HTTP servers on loopback that keep no files."""

import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Set
from contextlib import contextmanager
from decimal import Decimal
from unittest.mock import patch

from samples._loopback import Fields, Reply, listening


class StandIn(ABC):
    """It honours idempotency keys. While `is_down`, it answers 503 and does nothing."""

    def __init__(self) -> None:
        self.is_down = False
        self._replies: dict[str, Reply] = {}
        self._lock = threading.Lock()

    def answer(self, path: list[str], key: str | None, fields: Fields) -> Reply:
        with self._lock:
            if self.is_down:
                return 503, "down for maintenance"
            if key is None:
                return self.get(path)
            if key not in self._replies:
                self._replies[key] = self.post(path, fields)
            return self._replies[key]

    @abstractmethod
    def get(self, path: list[str]) -> Reply: ...

    @abstractmethod
    def post(self, path: list[str], fields: Fields) -> Reply: ...


class CardProvider(StandIn):
    """A refund of a charge in `instant` is paid out at once, and cannot be cancelled."""

    def __init__(self, charges: Mapping[str, Decimal], instant: Set[str] = frozenset()) -> None:
        super().__init__()
        self.left, self.instant = dict(charges), instant
        self.refunds: dict[str, Fields] = {}

    def get(self, path: list[str]) -> Reply:
        match path:
            case ["charges", charge] if charge in self.left:
                return 200, {"left": str(self.left[charge])}
        return 404, "there is no such charge"

    def post(self, path: list[str], fields: Fields) -> Reply:
        match path:
            case ["charges", charge, "refunds"] if charge in self.left:
                return self._refund(charge, Decimal(fields["amount"]))
            case ["refunds", id, "cancel"] if id in self.refunds:
                return self._cancel(self.refunds[id])
        return 404, "there is no such charge or refund"

    def _refund(self, charge: str, amount: Decimal) -> Reply:
        if not 0 < amount <= self.left[charge]:
            return 422, f"the charge has {self.left[charge]} left"
        self.left[charge] -= amount
        id, status = f"re_{len(self.refunds) + 1}", "paid" if charge in self.instant else "pending"
        self.refunds[id] = {"id": id, "charge": charge, "amount": str(amount), "status": status}
        return 200, {"id": id}

    def _cancel(self, refund: Fields) -> Reply:
        if refund["status"] == "paid":
            return 409, f"{refund['id']} has been paid out"
        if refund["status"] == "pending":
            refund["status"] = "cancelled"
            self.left[refund["charge"]] += Decimal(refund["amount"])
        return 200, {}


class HelpDesk(StandIn):
    """A ticket in `locked` can be read, and takes no note."""

    def __init__(self, tickets: Mapping[str, Fields], locked: Set[str] = frozenset()) -> None:
        super().__init__()
        self.tickets, self.locked = tickets, locked
        self.notes: list[Fields] = []

    def get(self, path: list[str]) -> Reply:
        match path:
            case ["tickets", id] if id in self.tickets:
                return 200, self.tickets[id]
        return 404, "there is no such ticket"

    def post(self, path: list[str], fields: Fields) -> Reply:
        match path:
            case ["tickets", id, "notes"] if id in self.locked:
                return 409, "the ticket is locked"
            case ["tickets", id, "notes"] if id in self.tickets:
                self.notes.append({"ticket": id, "note": fields["text"]})
                return 200, {}
        return 404, "there is no such ticket"


@contextmanager
def serving(stand_in: StandIn, variable: str) -> Iterator[None]:
    """Serve it, with its address in this variable of the process."""
    with listening(stand_in.answer) as url, patch.dict(os.environ, {variable: url}):
        yield

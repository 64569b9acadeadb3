"""One step in the making: the events that it has added to a view, not yet written."""

from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import NamedTuple

from stategate.engine.deployment import Deployment
from stategate.engine.protocol import Order
from stategate.engine.views import View
from stategate.gate.advance import advance
from stategate.gate.events import Event, Upgraded
from stategate.gate.needs import Need
from stategate.gate.rulings import Ruling
from stategate.gate.run import Run
from stategate.graph.faults import rules_of
from stategate.jsondata import altered
from stategate.ledger import Reservation


class Booking(NamedTuple):
    held: Reservation
    tokens: int
    cost: Decimal


class Step:
    def __init__(self, deployment: Deployment, order: Order, view: View) -> None:
        self.deployment, self.database, self.order = deployment, deployment.database, order
        self.agent = deployment.agent(order["agent"])
        self.rules = rules_of(self.agent.graph)
        self.execution = order.get("execution", order["run"])
        self.before = view
        self.view = View(altered(view.run), view.transcript, view.head)
        self.events: tuple[tuple[Event, datetime], ...] = ()
        # Model calls to settle when the step is written. One that is never made costs nothing.
        self.bookings = [Booking(view.ready.held, 0, Decimal(0))] if view.ready else []
        self.read_clock()

    @property
    def run(self) -> Run:
        return self.view.run

    def read_clock(self) -> None:
        """Time never runs backwards in a run, nor lags behind the timer that woke it."""
        woken = [datetime.fromisoformat(self.order["at"])] if "at" in self.order else []
        run, now = self.run, max([self.deployment.clock(), *woken])
        # An answer that was sent in time counts. Nor may a late tick get in before it.
        sent = datetime.fromisoformat(self.order["sent"]) if "sent" in self.order else None
        caused = min(filter(None, (sent, *woken)), default=now)
        if self.order["do"] == "notify":  # which goes before any answer that is queued
            caused = run.now
        until = run.request.asked.expires_at if run.request else run.listening_until
        until = until or (run.offer.until if run.offer else None)
        if until and caused < min(until, run.started.deadline or until) <= now:
            now = caused
        run.now = max(run.now, now)

    def add(self, *events: Event) -> None:
        for event in events:
            self.events += ((event, self.run.now),)
            self.view = self.view.after(event, self.run.now)

    def advance(self) -> Need:
        """Let the gate go as far as it can alone."""
        while not isinstance(found := advance(self.rules, self.run), Need):
            if isinstance(found, Upgraded):
                found = found.model_copy(update={"deployed": self.deployment.started_at})
            self.add(found)
        return found

    def fork(self) -> "Step":
        """A copy to try something on: a transaction may run twice, and an edit may be refused."""
        return altered(self)

    def adopt(self, fork: "Step") -> None:
        self.view, self.events = fork.view, fork.events


@dataclass(frozen=True)
class Done:
    """A step as the journal has it."""

    view: View
    need: Need | None  # None if the gate has moved on since, which a tick records
    events: tuple[Event, ...]
    repeated: Ruling | None = None  # on a caller's call that was made before
    refusal: str | None = None  # of a caller's call that is not written down

"""A run as of one journal head, and the cache that spares reading the journal at each step."""

import threading
from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime

from stategate.errors import StategateError
from stategate.gate.events import Event, Started
from stategate.gate.fold import after, begin
from stategate.gate.run import Run
from stategate.journal import Entry, Head
from stategate.jsondata import Json
from stategate.ledger import Reservation
from stategate.models.messages import Prompt
from stategate.prompt.transcript import Transcript

CACHED_RUNS = 1000


@dataclass(frozen=True)
class Ready:
    """A model call whose worst case was reserved together with the step before it."""

    prompt: Prompt
    window: int | None
    held: Reservation


@dataclass(frozen=True)
class View:
    run: Run
    transcript: Transcript
    head: Head = field(default_factory=Head)
    status: Json = field(default_factory=dict)  # as the host has it, where that is known
    trails: bool = False  # another attempt came this far first, and may have gone further
    ready: Ready | None = None

    def after(self, event: Event, at: datetime) -> "View":
        transcript = self.transcript.after(event, self.run, at)
        return View(after(self.run, event, at), transcript, self.head)


def opening(started: Started, at: datetime) -> View:
    return View(begin(started, at), Transcript().after(started, None, at))


def replayed(entries: Iterable[Entry], view: View | None = None) -> View:
    """The view after these entries, which follow `view` or begin the run."""
    head = Head()
    for entry in entries:
        if entry.event is None:
            raise StategateError("this run's journal has been erased")
        if isinstance(entry.event, Started):
            view = opening(entry.event, entry.at)
        elif view:
            view = view.after(entry.event, entry.at)
        head = Head(entry.hash, entry.seq)
    if view is None:
        raise StategateError("this run's journal has no beginning: run `stategate verify`")
    return View(view.run, view.transcript, head)


class Views:
    """The views of runs that are at work on this worker. A view is taken out for its next step."""

    def __init__(self) -> None:
        self._views: OrderedDict[str, View] = OrderedDict()
        self._lock = threading.Lock()

    def take(self, run_id: str, head: str) -> View | None:
        with self._lock:
            view = self._views.pop(run_id, None)
        return view if view and view.head.hash == head else None

    def is_ready(self, run_id: str) -> bool:
        """Whether a model call is reserved, which only this process knows of."""
        view = self._views.get(run_id)
        return view is not None and view.ready is not None

    def keep(self, view: View) -> None:
        with self._lock:
            self._views[view.run.id] = view
            if len(self._views) > CACHED_RUNS:
                self._views.popitem(last=False)

"""A run as of one journal head, and the cache that spares reading the journal at each step."""

import sys
import threading
from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime

from sqlalchemy import Connection

from stategate.errors import StategateError
from stategate.gate.events import Event, Started
from stategate.gate.fold import after, begin
from stategate.gate.run import Known, Run
from stategate.journal import Entry, Head, chain, chain_after
from stategate.jsondata import Json, size_of
from stategate.ledger import Reservation
from stategate.models.messages import Prompt
from stategate.prompt.transcript import Note, Transcript

CACHED_RUNS = 1000  # that are at work
IDLE_BYTES = 64 * 2**20  # of those that wait for a user or a caller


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


def caught_up(connection: Connection, run_id: str, head: str, known: View | None) -> View:
    """The view at a head. Of a run that other workers have had since, only their steps are read."""
    if known and known.head.hash == head:
        return known
    if known and (entries := chain_after(connection, run_id, known.head, head)):
        return replayed(entries, known)
    return replayed(chain(connection, run_id, head))


def weight_of(view: View) -> int:
    """Roughly the bytes that it keeps alive."""
    run, transcript = view.run, view.transcript
    texts = [*transcript.opening, transcript.summary, *run.words]
    texts += (each.text for each in transcript.known.values())
    for item in transcript.items:
        texts += [item.text] if isinstance(item, Note) else (x.reply for x in item.exchanges)
    records = len(run.way) + len(run.made) + len(run.changes) + len(run.effects) + len(run.denials)
    small = len(texts) + len(run.keys) + len(run.secrets)
    facts = sum(map(_size_of_fact, run.facts.values()))
    return 16_000 + facts + 2_000 * records + 200 * small + sum(map(sys.getsizeof, texts))


def _size_of_fact(known: Known) -> int:
    return 4 * size_of(known.value)  # as objects, and once more typed


class Views:
    """The views of this worker's runs. A view is taken out for its next step.

    Runs that wait are kept apart and by weight, so that no number of them displaces one at work.
    """

    def __init__(self) -> None:
        self._working: OrderedDict[str, View] = OrderedDict()
        self._idle: OrderedDict[str, tuple[View, int]] = OrderedDict()
        self._idle_bytes = 0
        self._lock = threading.Lock()

    def take(self, run_id: str) -> View | None:
        """At whichever head this worker left it."""
        with self._lock:
            return self._pop(run_id)

    def is_ready(self, run_id: str) -> bool:
        """Whether a model call is reserved, which only this process knows of."""
        view = self._working.get(run_id)
        return view is not None and view.ready is not None

    def keep(self, view: View, *, is_idle: bool = False) -> None:
        weight = weight_of(view) if is_idle else 0
        with self._lock:
            self._pop(view.run.id)
            if not is_idle:
                self._working[view.run.id] = view
            elif weight <= IDLE_BYTES:
                self._idle[view.run.id] = view, weight
                self._idle_bytes += weight
            if len(self._working) > CACHED_RUNS:
                self._working.popitem(last=False)
            while self._idle_bytes > IDLE_BYTES:
                self._pop(next(iter(self._idle)))

    def _pop(self, run_id: str) -> View | None:
        view, weight = self._idle.pop(run_id, (None, 0))
        self._idle_bytes -= weight
        return self._working.pop(run_id, view)

"""Shadow replay of the recordings, on the database as each of them has changed it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from benchmarks.airline import calls as c
from benchmarks.airline.agent import airline
from benchmarks.airline.data import Json, Recording
from benchmarks.airline.policy import NOW
from stategate import Read
from stategate.gate.events import Looked
from stategate.gate.needs import Look
from stategate.graph.tools import info_of
from stategate.replay import Judgement, ReadBodies, Shadow
from stategate.replay.messages import Call
from stategate.replay.results import fact_in, has_failed
from stategate.storage.opening import read_only

_RETURN_A_TRIP = ("book_reservation", "update_reservation_flights")


def judge(
    runs: Sequence[Recording], files: Mapping[str, Path]
) -> list[tuple[Recording, list[Judgement]]]:
    with ExitStack() as stack:
        bodies = {
            bench: ReadBodies(airline.tools, stack.enter_context(read_only(f"sqlite:///{file}")))
            for bench, file in files.items()
        }
        return [(run, list(_judged(run, _World(bodies[run.bench])))) for run in runs]


def _judged(run: Recording, world: "_World") -> Iterator[Judgement]:
    for each in Shadow(airline, NOW, world.read, keeps_up=True).judge(run.transcript):
        world.note(run.transcript.messages[each.message].calls[each.call])
        yield each


class _World:
    """The database lacks the trips, flights and certificates that a run's earlier calls made."""

    def __init__(self, bodies: ReadBodies) -> None:
        self._bodies = bodies
        self._trips: dict[str, c.Reservation] = {}
        self._certificates: list[str] = []

    def note(self, call: Call) -> None:
        if not call.result or has_failed(call.result):
            return
        if call.tool == "send_certificate":
            self._certificates += re.findall(r"\bcertificate_\w+", call.result)
        elif call.tool in _RETURN_A_TRIP:
            trip = fact_in(call.result, c.Reservation)
            if isinstance(trip, c.Reservation):
                self._trips[trip.reservation_id] = trip

    def read(self, look: Look) -> Looked | None:
        tool, trip = look.tool.tool, self._trips.get(look.arguments.get("reservation_id", ""))
        if trip and tool is c.ReadOwner:
            result = self._ask(c.ReadAccount, user_id=trip.user_id)
        elif trip and tool is c.ReadProgress:
            legs = (leg.model_dump(include={"flight_number", "date"}) for leg in trip.flights)
            answers = (self._ask(c.GetFlightStatus, **leg) for leg in legs)
            result = c.Progress.of({each["text"] for each in answers if each}).model_dump()
        elif tool is c.ReadAccount and (result := self._ask(tool, **look.arguments)):
            issued = dict.fromkeys(self._certificates, "certificate")
            result = result | {"sources": result["sources"] | issued}
        else:
            return self._bodies(look)
        return Looked(tool=look.tool.name, arguments=look.arguments, result=result)

    def _ask(self, read: type[Read[Any]], **arguments: str) -> Json | None:
        looked = self._bodies(Look(info_of(read), arguments))
        return looked.result if looked else None

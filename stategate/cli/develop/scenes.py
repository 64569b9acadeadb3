"""One scene of the demo: its run, and the people who answer it."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from stategate.cli.console import ask, is_yes
from stategate.cli.develop.narration import Narrator
from stategate.cli.runs.lines import Line, print_lines, request_lines
from stategate.engine.reports import Status
from stategate.errors import InputError, RunFailed
from stategate.gate.awaited import awaited
from stategate.jsondata import Json
from stategate.runtime.client import RunHandle
from stategate.testing.tour import Send

_VERDICTS = ("approve", "reject", "revise")
_PATIENCE = timedelta(seconds=20)  # a run would wait for longer, but somebody is watching


@dataclass
class Play:
    run: RunHandle
    narrator: Narrator
    answers: list[Send]
    is_interactive: bool
    is_quiet: bool
    lines: list[Line] = field(default_factory=list)

    async def to_the_end(self) -> Json:
        is_cancelled, last, pause = False, None, 0.0
        while not (status := await self.run.status()).is_over:
            self._narrate(status)
            if status.stalled and not (last and last.stalled == status.stalled):
                self._tell([("stalled", status.stalled.cause)])
            if status.stalled and datetime.now(UTC) - status.stalled.since > _PATIENCE:
                await self.run.cancel()
                raise RunFailed(f"{self.run.id} is stalled: {status.stalled.cause}")
            if not status.is_waiting or is_cancelled:
                # A local model needs the CPU that frequent queries would take.
                pause = min(pause * 2, 1) if status == last else 0.05
                await asyncio.sleep(pause)
            elif answer := await self._choose(status):
                await self._send(answer, status)
            else:
                self._tell([("demo", "nobody answers this run, so the demo cancels it")])
                await self.run.cancel()
                is_cancelled = True
            last = status
        self._narrate(status)
        try:
            ending = (await self.run.result()).model_dump(mode="json")
        except RunFailed as error:
            ending = {"outcome": "cancelled" if is_cancelled else "failed", "reason": str(error)}
        return ending | {"lines": [{"label": label, "text": text} for label, text in self.lines]}

    async def _choose(self, status: Status) -> Send | None:
        fitting = _signals_for(status)
        played = next((each for each in self.answers if each.signal in fitting), None)
        if played:
            self.answers.remove(played)
        if status.pending is None:
            return played
        self._tell(request_lines(status.pending))
        if not self.is_interactive or status.pending.confirmation:
            return played
        name = played.payload["by"] if played else "you"
        is_approved = is_yes(await ask(f"  You answer as {name}. Approve this request? [y/N]"))
        return Send("approve" if is_approved else "reject", by=name)

    async def _send(self, answer: Send, status: Status) -> None:
        subject, wait = {}, awaited(status.model_dump())
        if wait and answer.signal in (*_VERDICTS, "reconcile"):
            subject["effect" if wait.signal == "reconcile" else "request"] = wait.subject
        try:
            await getattr(self.run, answer.signal)(**subject | dict(answer.payload))
        except InputError as refusal:
            self._tell([("refused", f"{answer.signal}: {refusal}")])

    def _narrate(self, status: Status) -> None:
        if status.run:
            self._tell(self.narrator.news(status.run))

    def _tell(self, lines: Iterable[Line]) -> None:
        told = list(lines)
        self.lines += told
        if not self.is_quiet:
            print_lines(told)


def _signals_for(status: Status) -> tuple[str, ...]:
    if (wait := awaited(status.model_dump())) is None:
        return ("say",)
    if wait.signal != "approve":
        return (wait.signal,)
    return (*_VERDICTS, "say") if status.pending and status.pending.confirmation else _VERDICTS

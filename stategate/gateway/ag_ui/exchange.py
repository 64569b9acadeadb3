"""One request: it acts on its thread's run once, and follows the run until it waits."""

import asyncio
from contextlib import suppress

from stategate import journal
from stategate.engine.reports import Status
from stategate.engine.telemetry import log
from stategate.errors import InputError, NoSuchRun, RunIsOpen, StategateError
from stategate.gate.events import Started
from stategate.gateway import limits
from stategate.gateway.ag_ui.asked import INPUT_HEADER, Asked
from stategate.gateway.ag_ui.page import WAITING, Page, error, interrupt, notice, reply
from stategate.gateway.refusals import Refused, refusal_for
from stategate.gateway.runs import Gateway, ServedRun
from stategate.gateway.sse import Events
from stategate.gateway.tokens import Application
from stategate.gateway.transcript import Item, Transcript
from stategate.jsondata import Json

_CODES = {404: "ended", 410: "failed", 429: "unavailable", 503: "unavailable", 504: "unavailable"}


class Exchange:
    def __init__(self, gateway: Gateway, asked: Asked) -> None:
        self._gateway, self._asked = gateway, asked
        self._run, self._transcript = ServedRun(gateway, asked.id), Transcript(gateway)
        self._started: Started | None = None
        self._items: list[Item] = []

    async def find_thread(self) -> None:
        """Refuses what is the application's mistake, before the stream begins."""
        asked, was_known = self._asked, False
        with suppress(InputError):  # first, since a twin of this request may be starting the run
            await self._gateway.desk.read(lambda c: journal.find_run(c, asked.id))
            was_known = True
        if found := await self._run.described():
            if found.workflow_type != asked.agent.name:
                raise _not_theirs()
            await self._join()
        elif was_known:
            raise Refused(410, "ended", "this thread has ended: start another")
        elif asked.verdict:
            raise NoSuchRun("there is no such thread to resume")
        elif asked.say:
            self._checked_opening()

    async def tell(self, out: Events) -> None:
        body, page = self._asked.body, Page(out, self._asked.body.messages)
        names = {"threadId": body.thread, "runId": body.run}
        await out.send({"type": "RUN_STARTED", **names})
        try:
            outcome = await self._converse(page)
        except StategateError as trouble:
            refused = refusal_for(trouble)
            log.warning("an AG-UI request failed", workflow_id=self._asked.id, cause=str(refused))
            code = "waiting" if refused.code == "waiting" else _CODES.get(refused.status, "refused")
            if self._items:
                if say := self._unheard():  # it stays on the page, to be sent again
                    page.messages.append({"id": say["key"], "role": "user", "content": say["text"]})
                await page.settle()
            return await out.send(error(code))
        await out.send({"type": "RUN_FINISHED", **names, **outcome})

    async def _converse(self, page: Page) -> Json:
        asked = self._asked
        if not (self._started or asked.say):  # a page that has only been opened
            return {}
        async with limits.in_time():
            is_new = self._started is None
            if is_new:
                with suppress(RunIsOpen):
                    await self._gateway.open(asked.agent, asked.id, self._opening(), "model")
                await self._join()
            await self._read()
            before = 0 if is_new else len(self._items)
            try:
                await self._act()
            except BaseException:
                page.keep(self._items)
                raise
        page.keep(self._items[:before])
        await page.add(self._items[before:])
        status = await self._follow(page)
        if status.pending and status.pending.confirmation:
            return {"outcome": {"type": "interrupt", "interrupts": [interrupt(status.pending)]}}
        if status.is_over:
            await self._run.result()  # raises if it has failed
        elif not status.listening:
            why = "review" if status.pending else "frozen" if status.frozen else "other"
            await page.finish(notice("waiting", WAITING[why]))
        return {}

    async def _act(self) -> None:
        if self._asked.verdict:
            name, request = self._asked.verdict
            # Words drop the change too, and the model hears them without a turn in between.
            if not (self._is_closed(request) or (name == "reject" and self._unheard())):
                refusal = await self._send(name, {"request": request})
                if refusal and not self._is_closed(request):
                    raise refusal
        if (say := self._unheard()) and (refusal := await self._send("say", say)):
            if not self._unheard():
                return
            status = await self._run.current()
            if status.is_over:
                raise NoSuchRun("the run has ended")
            is_held = status.is_waiting and not status.listening
            raise Refused(409, "waiting", str(refusal)) if is_held else refusal

    async def _send(self, name: str, fields: Json) -> StategateError | None:
        """The refusal, which may only mean that a twin of this request came first."""
        refusal = None
        try:
            await self._gateway.signal(Application(), self._asked.id, name, fields)
        except StategateError as trouble:
            refusal = trouble
        await self._read()
        return refusal

    async def _follow(self, page: Page) -> Status:
        loop = asyncio.get_running_loop()
        try:
            async with asyncio.timeout(None) as patience:
                async for moment in self._transcript.follow(self._run):
                    await page.add(moment.items)
                    await page.write(reply(self._transcript.turns + 1, moment.words))
                    if moment.status is None:
                        continue
                    if (status := moment.status).is_waiting:
                        break
                    if moment.words or not status.stalled:
                        patience.reschedule(None)
                    elif patience.when() is None:
                        patience.reschedule(loop.time() + limits.ANSWER_SECONDS)
        except TimeoutError:
            raise Refused(504, "no_answer", "the run is stalled") from None
        return status

    async def _join(self) -> None:
        """A browser chooses the thread's id, so the id alone gives no right to it."""
        started, asked = await self._gateway.started(self._run), self._asked
        if started.agent != asked.agent.name or started.proposer:
            raise _not_theirs()
        words = {name: started.input[name] for name in asked.word_fields if name in started.input}
        if not self._gateway.began_with(started, asked.input | words):
            raise _not_theirs()
        self._started = started

    async def _read(self) -> None:
        if self._started:
            self._items += await self._transcript.read(self._started.run_id)

    def _opening(self) -> Json:
        asked = self._asked
        return asked.input | {
            name: asked.say["text"] for name in asked.word_fields[:1] if asked.say
        }

    def _checked_opening(self) -> Json:
        return self._gateway.checked_input(self._asked.agent, self._opening())

    def _unheard(self) -> Json | None:
        say, started = self._asked.say, self._started
        heard = (x.data["key"] or x.id for x in self._items if x.kind == "message")
        if say is None or say["key"] in heard:
            return None
        # The words in an input have no key. They are the thread's first message.
        is_first = sum(each.role == "user" for each in self._asked.body.messages) == 1
        if is_first and started and started.words:
            with suppress(Refused):
                opening, field = self._checked_opening(), self._asked.word_fields[:1]
                if all(opening[name] == started.input[name] for name in field):
                    return None
        return say

    def _is_closed(self, request: str) -> bool:
        """Whether this was asked of the user, and is no longer."""
        asks = [x for x in self._items if x.kind in ("confirmation", "review", "settled", "ended")]
        own = [x for x in asks if x.kind == "confirmation" and x.data["request"] == request]
        return bool(own) and own[-1] is not asks[-1]


def _not_theirs() -> NoSuchRun:
    return NoSuchRun(f"this thread is another agent's, or began with another {INPUT_HEADER}")

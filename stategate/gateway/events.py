"""`GET /api/runs/ID/events`: a run's transcript, words and status as they come."""

from starlette.requests import Request
from starlette.responses import Response

from stategate.errors import StategateError
from stategate.gateway.limits import in_time
from stategate.gateway.refusals import forbidden, refusal_for
from stategate.gateway.runs import Gateway, ServedRun
from stategate.gateway.sse import Events, EventStream
from stategate.gateway.tokens import Application, Bearer
from stategate.gateway.transcript import Transcript
from stategate.gateway.views import report_for


async def events(gateway: Gateway, request: Request, who: Bearer) -> Response:
    if not isinstance(who, Application):
        raise forbidden("only the application's token follows a run")
    async with in_time("ask again"):
        run = await gateway.run(who, request.path_params["id"])
    known = request.headers.get("last-event-id", "")

    async def tell(out: Events) -> None:
        try:
            await _follow(Transcript(gateway), run, who, known, out)
        except StategateError as error:
            refused = refusal_for(error)
            await out.send(refused.as_json(), "trouble")
            if refused.status in (429, 503):  # it may pass, so the client is to come back
                return
        await out.send({}, "end")

    return EventStream(gateway.limits, who, tell)


async def _follow(
    transcript: Transcript, run: ServedRun, who: Bearer, known: str, out: Events
) -> None:
    words, status = "", None
    if known:  # the client may hold words of a turn that has ended since
        await out.send({"text": "", "added": "", "taken_back": True}, "words")
    async for moment in transcript.follow(run):
        ids = [each.id for each in moment.items]
        for item in moment.items[ids.index(known) + 1 if known in ids else 0 :]:
            await out.send(item.data, item.kind, item.id)
            words = "" if item.kind in ("reply", "started") else words
        known = "" if ids else known
        if (text := moment.words) != words:
            change = {"added": text.removeprefix(words), "taken_back": not text.startswith(words)}
            await out.send({"text": (words := text), **change}, "words")
        if moment.status and moment.status != status:
            await out.send(await report_for(who, run, status := moment.status), "status")

"""`POST /ag-ui/AGENT`: a conversation in the protocol that chat components speak."""

from starlette.requests import Request
from starlette.responses import Response

from stategate.gateway.ag_ui.asked import read_asked
from stategate.gateway.ag_ui.exchange import Exchange
from stategate.gateway.ag_ui.page import error
from stategate.gateway.limits import in_time
from stategate.gateway.refusals import forbidden
from stategate.gateway.runs import Gateway
from stategate.gateway.sse import EventStream
from stategate.gateway.tokens import Application, Bearer


async def converse(gateway: Gateway, request: Request, who: Bearer) -> Response:
    if not isinstance(who, Application):
        raise forbidden("only the application's token speaks for a user")
    asked = await read_asked(gateway.agent(request.path_params["agent"]), request)
    exchange = Exchange(gateway, asked)
    async with in_time():
        await exchange.find_thread()
    return EventStream(gateway.limits, who, exchange.tell, parting=error("unavailable"))

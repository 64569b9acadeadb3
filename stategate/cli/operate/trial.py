"""Two turns with a model, as in a run: a call, and then its result under other tools."""

from stategate.errors import InputError, SetupError
from stategate.jsondata import load_arguments
from stategate.models import Model, ModelError
from stategate.models.messages import Called, Message, Prompt, Reply, Returned, Said, ToolSpec
from stategate.models.providers import OnWords, wire
from stategate.text import clip

_CAP = 4096
_PARCEL = {"type": "object", "properties": {"parcel": {"type": "string"}}, "required": ["parcel"]}
_FIND = ToolSpec("find_parcel", "Find out where a parcel is.", _PARCEL)
_REPORT = ToolSpec("report_lost", "Report a parcel that could not be found.", _PARCEL)
_OPENING = (Said("system", "You track parcels."), Said("user", "Where is the parcel P-17?"))


async def try_tools(model: Model) -> str:
    """What was found. Raises `SetupError` with what to change."""
    fix = _no_tools(model)
    first = await _turn(model, "first", Prompt(_OPENING, (_FIND,), True, _CAP), None)
    if not first.calls:
        raise SetupError(f"{model.who} was asked for a tool call, and made none. {fix}")
    for call in first.calls:
        if call.name != _FIND.name:
            name = clip(call.name, 60)
            raise SetupError(f"{model.who} called {name!r}, which was not offered. {fix}")
        try:
            load_arguments(call.arguments)
        except InputError as error:
            raise SetupError(f"{model.who} wrote a broken call: {error}. {fix}") from None
    results = (Returned(call.id, '{"city": "Oslo"}') for call in first.calls)
    called = Called(first.text, first.calls, first.extra)
    messages: tuple[Message, ...] = (*_OPENING, called, *results)
    heard: list[str] = []
    second = await _turn(model, "second", Prompt(messages, (_REPORT,), False, _CAP), heard.append)
    if not (second.calls or second.text.strip()):
        raise SetupError(f"{model.who} said nothing to a tool's result. {fix}")
    found = ["calls tools", "takes their results", *(["streams"] if heard else [])]
    if first.usage.estimated or second.usage.estimated:
        found.append("reports no usage, so that is estimated")
    return f"{model.who} {', '.join(found)}"


async def _turn(model: Model, which: str, prompt: Prompt, on_words: OnWords | None) -> Reply:
    try:
        reply = await model.complete(prompt, on_words)
    except ModelError as error:
        told = f"in the {which} of two turns, {error} {_fix(model, error)}"
        raise SetupError(told.strip()) from None
    if reply.fault == wire.UNINTELLIGIBLE:
        raise SetupError(
            f"{model.who} does not answer in the {model.api} API. "
            "Check the base URL (it usually ends in /v1) and the API setting"
        )
    if reply.fault:
        fix = "Lower its reasoning effort" if reply.fault == wire.CUT else _no_tools(model)
        raise SetupError(f"{model.who}: in the {which} of two turns, {reply.fault}. {fix}")
    return reply


def _no_tools(model: Model) -> str:
    if model.api in ("native", "schema"):
        return "Choose a model that calls tools"
    return (
        "Switch tool calls on in the server (llama.cpp: --jinja; vLLM: --enable-auto-tool-choice "
        "and --tool-call-parser), choose a model that has them, or set the API to `schema`"
    )


def _fix(model: Model, error: ModelError) -> str:
    said = error.complaint.lower()
    if "responses" in said and model.api in ("chat", "schema"):
        return "Set the API to `responses`"
    if "effort" in said:
        return "Change or unset its reasoning effort"
    if "tool" in said:
        return _no_tools(model)
    return "Check the endpoint's API, headers and body settings" if said else ""

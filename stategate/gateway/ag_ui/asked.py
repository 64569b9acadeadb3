"""What is taken from a request. A browser wrote its body, and the application one header."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError
from starlette.requests import Request

from stategate.agent.agent import Agent
from stategate.errors import InputError
from stategate.gate.signals import read_signal
from stategate.gateway.http import body_of
from stategate.gateway.refusals import invalid
from stategate.graph.faults import rules_of
from stategate.graph.markers import UserWords, fields_marked
from stategate.graph.states import Chat
from stategate.jsondata import MAX_INPUT_BYTES, Json, canonical, describe, load_exact

INPUT_HEADER = "Stategate-Input"
MAX_THREAD_BYTES = 4_000_000  # each request carries the whole conversation


class Message(BaseModel):
    id: str
    role: str
    content: Any = None


class ResumeEntry(BaseModel):
    request: str = Field(alias="interruptId", max_length=64)
    status: Literal["resolved", "cancelled"]
    payload: Any = None


class RunAgentInput(BaseModel):
    thread: str = Field(alias="threadId", max_length=190, pattern=r"^[^/\p{C}]+$")
    run: str = Field(alias="runId", max_length=200)
    messages: list[Message] = []
    resume: list[ResumeEntry] | None = Field(default=None, max_length=1)


@dataclass(frozen=True)
class Asked:
    agent: Agent
    body: RunAgentInput
    input: Json  # but for the user's words
    word_fields: list[str]
    say: Json | None  # the newest user message
    verdict: tuple[str, str] | None  # the signal, and its request

    @property
    def id(self) -> str:
        """The prefix keeps a browser from taking the id of the application's other work."""
        return f"thread-{self.body.thread}"


async def read_asked(agent: Agent, request: Request) -> Asked:
    rules = rules_of(agent.graph)
    if not any(isinstance(node.state, Chat) for node in rules.nodes.values()):
        raise invalid(f"{agent.name} has no Chat state to talk in: start it by POST /api/runs")
    try:
        body = RunAgentInput.model_validate_json(await body_of(request, MAX_THREAD_BYTES))
    except ValidationError as error:
        raise invalid(f"the body is no RunAgentInput: {describe(error)}") from None
    words = fields_marked(rules.input, UserWords)
    input = _input(request, [name for name in rules.input.model_fields if name not in words])
    newest = next((each for each in reversed(body.messages) if each.role == "user"), None)
    verdict = _verdict(body.resume[0]) if body.resume else None
    return Asked(agent, body, input, words, _say(newest) if newest else None, verdict)


def _input(request: Request, fields: list[str]) -> Json:
    """Even fields with defaults need the header, so that no proxy leaves it to the browser."""
    given = request.headers.getlist(INPUT_HEADER)
    if not (fields or given):
        return {}
    if len(given) != 1 or not given[0].isascii():
        raise invalid(
            f"your server has to set one {INPUT_HEADER} header on each request: a JSON object in "
            f"ASCII, with the input's {', '.join(fields) or 'fields'}. forwardedProps is not read"
        )
    try:
        input = load_exact(given[0], MAX_INPUT_BYTES)
    except InputError as error:
        raise invalid(f"{INPUT_HEADER} is refused: {error}") from None
    if others := sorted(input.keys() - set(fields)):
        raise invalid(f"{INPUT_HEADER} takes {', '.join(fields) or 'no fields'}, not {others[0]!r}")
    return input


def _say(message: Message) -> Json:
    text = message.content
    if isinstance(text, list):
        if not all(isinstance(x, dict) and isinstance(x.get("text"), str) for x in text):
            raise invalid("a message here is text alone: send files by POST /api/attachments")
        text = "\n".join(each["text"] for each in text)
    say = {"text": text, "key": message.id}
    try:
        read_signal("say", canonical(say))
    except (InputError, ValueError) as error:
        raise invalid(f"the newest user message cannot be said: {error}") from None
    return say


def _verdict(resume: ResumeEntry) -> tuple[str, str]:
    if resume.status == "cancelled":
        return "reject", resume.request
    approved = resume.payload.get("approved") if isinstance(resume.payload, dict) else None
    if not isinstance(approved, bool):
        raise invalid('answer a confirmation with the payload {"approved": true}, or false')
    return "approve" if approved else "reject", resume.request

"""A scripted stand-in for a model: a function picks each reply. It is a test tool, not a model."""

import json
import socket
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any, Self

from stategate.errors import DefinitionError
from stategate.models import Model, Price
from stategate.models.errors import http_failure
from stategate.models.messages import Call, Called, Message, Prompt, Returned, Said
from stategate.models.model import Api
from stategate.models.providers import OnWords
from stategate.models.providers.openai import schema
from stategate.models.providers.openai.provider import OpenAIProvider
from stategate.models.providers.wire import Draft
from stategate.testing.scripted_wire import read_request, write_events, write_reply


@dataclass(frozen=True)
class Turn:
    """One request, the same whichever API carried it. `body` is the request as it was sent."""

    tools: tuple[str, ...]
    messages: tuple[Message, ...]
    body: dict[str, Any]

    @property
    def text(self) -> str:
        return "\n".join(message.text for message in self.messages)

    @property
    def results(self) -> list[Any]:
        """The tools' replies, oldest first, parsed where they are JSON."""
        return [_parsed(m.text) for m in self.messages if isinstance(m, Returned)]

    @property
    def seed(self) -> int | None:
        """Responses has no seed."""
        return self.body.get("seed")

    @property
    def number(self) -> int:
        """How many turns of the model's own the request holds."""
        return sum(
            isinstance(m, Called) or (isinstance(m, Said) and m.role == "assistant")
            for m in self.messages
        )


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


@dataclass(frozen=True)
class _Http:
    status: int
    body: bytes
    headers: Mapping[str, str]


Move = str | Call | Sequence[Call] | _Http
Script = Callable[[Turn], Move]


def call(name: str, /, **arguments: Any) -> Call:
    """Call a tool. A Decimal is sent as a string."""
    return raw_call(name, json.dumps(arguments, default=_decimal_as_text))


def _decimal_as_text(value: object) -> str:
    if not isinstance(value, Decimal):
        raise TypeError(f"a model cannot send {type(value).__name__}: use JSON values")
    return str(value)


def raw_call(name: str, arguments_text: str) -> Call:
    """Call a tool with any text, JSON or not, for its arguments."""
    if not isinstance(name, str):
        raise DefinitionError(f'a model calls a tool by its name, as "pay_claim", not by {name!r}')
    return Call("", name, arguments_text)


def http_error(status: int, body: Any = None, headers: Mapping[str, str] | None = None) -> Move:
    body = {"error": {"message": "scripted error"}} if body is None else body
    return _Http(status, _encoded(body), {k.lower(): v for k, v in (headers or {}).items()})


def raw_reply(body: Any) -> Move:
    """Answer HTTP 200 with these bytes, this text, or this value as JSON."""
    return _Http(200, _encoded(body), {})


def _encoded(body: Any) -> bytes:
    if isinstance(body, bytes):
        return body
    return (body if isinstance(body, str) else json.dumps(body)).encode("utf-8", "replace")


def in_order(*moves: Move) -> Script:
    """A script that plays one move a request, retries included, and fails when it has no more."""
    left = deque(moves)

    def script(turn: Turn) -> Move:
        try:
            return left.popleft()
        except IndexError:
            raise DefinitionError(
                f"all its moves are played, and the model is offered {list(turn.tools)}. "
                "Add a move, or see the log for a call that was denied"
            ) from None

    return script


def _checked(script: Script) -> Script:
    if not callable(script):
        raise DefinitionError("a script is a function of the turn: write in_order(*moves)")
    return script


def _play(script: Script, turn: Turn, api: Api) -> _Http:
    try:
        move = script(turn)
        if isinstance(move, _Http):
            return move
        text = move if isinstance(move, str) else ""
        moves = () if isinstance(move, str) else (move,) if isinstance(move, Call) else move
        calls = tuple(
            replace(each, id=each.id or f"call_{turn.number}_{index}")
            for index, each in enumerate(moves)
        )
    except Exception as error:
        # A 400 is not retried, so the test fails at once and with the cause.
        message = f"the script failed: {type(error).__name__}: {error}"
        return _Http(400, _encoded({"error": {"message": message}}), {})
    if api == "schema":
        text, calls = schema.calls_as_text(calls) if calls else json.dumps({"say": text}), ()
    reply = write_reply(api, turn.body, text, calls)
    if turn.body.get("stream"):
        events = "".join(f"data: {each}\n\n" for each in write_events(reply))
        return _Http(200, _encoded(events), {"content-type": "text/event-stream"})
    return _Http(200, _encoded(reply), {})


class InProcessModel(Model):
    """Plays a script as Chat Completions, with no HTTP. The script runs on the event loop."""

    def __init__(self, script: Script, *, price: Price | None = None, keep: int = 1000) -> None:
        super().__init__("scripted", "http://scripted.invalid", price=price)
        self._chat, self._provider = OpenAIProvider(self._endpoint, "chat"), self
        self.script = _checked(script)
        self.requests: deque[Turn] = deque(maxlen=keep)

    async def ask(self, prompt: Prompt, on_words: OnWords | None) -> Draft:
        names = tuple(tool.name for tool in prompt.tools)
        turn = Turn(names, prompt.messages, self._chat.request(prompt))
        self.requests.append(turn)
        answer = _play(self.script, turn, "chat")
        if answer.status >= 300:
            text = answer.body.decode("utf-8", "replace")
            raise http_failure("the scripted model", answer.status, text, answer.headers)
        return self._chat.read(prompt, answer.body)


class ScriptedModel:
    """Serves a script on loopback, inside a `with` block. `requests` has the last `keep` turns.

    Each connection has a thread, so the script may block, and may run several times at once.
    """

    def __init__(self, script: Script, *, keep: int = 1000) -> None:
        self.script = _checked(script)
        self.requests: deque[Turn] = deque(maxlen=keep)

    def __enter__(self) -> Self:
        self._server = _Server(self)
        self.base_url = f"http://127.0.0.1:{self._server.server_address[1]}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()
        for connection in self._server.connections.copy():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def model(self, api: Api = "chat", *, price: Price | None = None) -> Model:
        return Model("scripted", self.base_url, api=api, price=price)

    def _answer(self, path: str, content: bytes) -> _Http:
        if path not in ("/v1/chat/completions", "/v1/responses"):
            return _Http(404, _encoded({"error": {"message": "no such path"}}), {})
        try:
            body = json.loads(content)
            api, tools, messages = read_request(path, body)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            return _Http(400, _encoded({"error": {"message": f"bad request: {error!r}"}}), {})
        turn = Turn(tools, messages, body)
        self.requests.append(turn)
        return _play(self.script, turn, api)


class _Server(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, scripted: ScriptedModel) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.scripted = scripted
        self.connections: set[socket.socket] = set()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def handle(self) -> None:
        self.server.connections.add(self.connection)
        try:
            with suppress(ConnectionError):  # The client timed out or was killed.
                super().handle()
        finally:
            self.server.connections.discard(self.connection)

    def do_POST(self) -> None:
        content = self.rfile.read(int(self.headers.get("content-length", 0)))
        answer = self.server.scripted._answer(self.path, content)
        self.send_response_only(answer.status)
        headers = {"content-type": "application/json", "content-length": str(len(answer.body))}
        for name, value in {**headers, **answer.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer.body)

    def log_message(self, format: str, *args: Any) -> None:
        """Tests stay quiet."""

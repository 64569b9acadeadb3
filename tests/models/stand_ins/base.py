"""A stand-in for a vendor's server. A script picks each reply; a wrong request is refused."""

import hashlib
import json
import re
import threading
from dataclasses import dataclass, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from stategate.models import Model
from stategate.models.messages import Call, Called, Returned
from stategate.testing import Turn

KEY = "fake-key-of-the-stand-in"
THOUGHT = "Private reasoning."
FRESH, READ, WRITTEN, GIVEN = 100, 40, 20, 30  # the tokens of every reply


class Refused(Exception):
    pass


def require(condition, complaint):
    if not condition:
        raise Refused(complaint)


@dataclass(frozen=True)
class Ending:
    """A move that stops for one of the vendor's own reasons, or whose stream breaks off."""

    move: object
    reason: str | None = None
    breaks_off: bool = False


def digest(*values):
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:24]


def words(text):
    return re.findall(r"\S+\s*", text)


def halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def verbatim(arguments):
    """Stands for text that `encoded` puts into its JSON untouched."""
    return f"verbatim:{arguments.encode().hex()}"


def encoded(value):
    text = json.dumps(value)
    return re.sub(r'"verbatim:(\w*)"', lambda m: bytes.fromhex(m[1]).decode(), text).encode()


def event(value):
    name = f"event: {value['type']}\n" if "type" in value else ""
    return name.encode() + b"data: " + encoded(value) + b"\n\n"


def require_plain_root(schema):
    require(not {"anyOf", "oneOf", "allOf"} & set(schema), "no anyOf, oneOf or allOf at the root")
    require(schema.get("type") == "object", "a tool's schema is an object")


def require_alternation(roles, model):
    turns = ["user", model] * len(roles)
    require(roles == turns[: len(roles)] and roles[-1] == "user", f"roles must alternate: {roles}")


def require_answers(messages):
    waiting = []
    for message in messages:
        if isinstance(message, Returned):
            require(message.call_id in waiting, "a result answers no call")
            waiting.remove(message.call_id)
        else:
            require(not waiting, "a call has no result")
            waiting = [call.id for call in message.calls] if isinstance(message, Called) else []
    require(not waiting, "a call has no result")


class StandIn:
    """Subclasses `read` a request into tools and messages, and `write` the pieces of a reply."""

    name: str
    key_header: str
    stream_type = "text/event-stream"
    suffix = ""

    def __init__(self, script):
        self.script, self.requests, self.heard, self.refusals = script, [], [], []

    def __enter__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.stand_in = self
        self.url = f"http://127.0.0.1:{self._server.server_address[1]}"
        threading.Thread(target=self._server.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def model(self, name=None, **options):
        return Model(name or self.name, self.url + self.suffix, KEY, **options)

    def is_streamed(self, path, body):
        return bool(body.get("stream"))

    def answer(self, path, headers, body):
        self.heard.append((path, headers, body))
        try:
            require(headers.get(self.key_header, "").removeprefix("Bearer ") == KEY, "wrong key")
            tools, messages = self.read(path, headers, body)
            require_answers(messages)
        except Refused as refusal:
            self.refusals.append(str(refusal))
            return 400, {}, encoded({"error": {"message": str(refusal)}})
        self.requests.append(turn := Turn(tuple(tools), tuple(messages), body))
        move = self.script(turn)
        if hasattr(move, "status"):
            return move.status, move.headers, move.body
        ending = move if isinstance(move, Ending) else Ending(move)
        moves = ending.move if isinstance(ending.move, list) else [ending.move]
        text = "".join(each for each in moves if isinstance(each, str))
        calls = [
            replace(each, id=f"call_{len(self.requests)}_{index}")
            for index, each in enumerate(moves)
            if isinstance(each, Call)
        ]
        if not self.is_streamed(path, body):
            return 200, {}, encoded(self.whole(body, text, calls, ending.reason))
        pieces = list(self.stream(body, text, calls, ending.reason))
        sent = b"".join(pieces[:-2] if ending.breaks_off else pieces)
        return 200, {"content-type": self.stream_type}, sent


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        heard = {name.lower(): value for name, value in self.headers.items()}
        status, headers, content = self.server.stand_in.answer(self.path, heard, body)
        self.send_response_only(status)
        usual = {"content-type": "application/json", "content-length": str(len(content))}
        for name, value in {**usual, "connection": "close", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

"""The HTTP server on loopback behind each of the samples' stand-ins."""

import json
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any, Literal
from urllib.parse import unquote

Fields = dict[str, Any]
Reply = tuple[int, Fields | str]  # a status, and the answer or why there is none
Silence = Literal["hang", "drop"]
# Is given the path's parts, and a POST's idempotency key and fields. A GET has no key.
Answer = Callable[[list[str], str | None, Fields], Reply | Silence]


@contextmanager
def listening(answer: Answer) -> Iterator[str]:
    """Serve inside the block, at the URL that this gives."""
    with _Server(answer) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


class _Server(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, answer: Answer) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer = answer


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def handle(self) -> None:
        with suppress(ConnectionError):  # The client timed out or was killed.
            super().handle()

    def do_GET(self) -> None:
        self._answer(None, {})

    def do_POST(self) -> None:
        try:
            fields = dict(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            if key := self.headers["Idempotency-Key"]:
                self._answer(key, fields)
            else:
                self._send(400, "send an Idempotency-Key")
        except (ValueError, TypeError, KeyError, ArithmeticError):
            self._send(400, "send a JSON object with the call's fields")

    def _answer(self, key: str | None, fields: Fields) -> None:
        path = [unquote(each) for each in self.path.strip("/").split("/")]
        reply = self.server.answer(path, key, fields)
        if isinstance(reply, tuple):
            self._send(*reply)
        elif reply == "hang":
            self.rfile.read()  # until the client gives up

    def _send(self, status: int, answer: Fields | str) -> None:
        is_text = isinstance(answer, str)
        body = (str(answer) if is_text else json.dumps(answer)).encode()
        self.send_response(status)
        if status == 503:
            self.send_header("Retry-After", "1")
        self.send_header("Content-Type", "text/plain" if is_text else "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Each stand-in keeps its own record."""

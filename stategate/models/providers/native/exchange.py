"""What went over the wire for one prompt. The SDKs' view of it loses digits and headers."""

from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NoReturn

from stategate.models.errors import ModelError, http_failure
from stategate.models.providers import wire
from stategate.models.providers.endpoint import Endpoint


class Stopped(Exception):
    """Ends the library's work. The exchange says why."""


@dataclass
class Exchange:
    endpoint: Endpoint
    is_sent: bool = False
    is_stream: bool = False
    body: bytearray = field(default_factory=bytearray)
    ending: ModelError | wire.Draft | None = None

    def stop(self, ending: ModelError | wire.Draft) -> NoReturn:
        self.ending = self.ending or ending
        raise Stopped

    def begin(self) -> None:
        """A second request would be a retry or a continuation, which no budget has allowed."""
        if self.is_sent:
            self.stop(wire.Draft(fault=wire.CUT))
        self.is_sent = True

    def refuse(self, status: int, body: bytes, headers: Mapping[str, str]) -> NoReturn:
        text = self.endpoint.without_secrets(body.decode("utf-8", "replace"))
        self.stop(http_failure(self.endpoint.who, status, text, headers))

    def receive(self, chunk: bytes) -> None:
        self.body += chunk
        if len(self.body) > wire.MAX_STREAM_BYTES:
            self.stop(wire.Draft(fault=wire.TOO_LARGE))

    def documents(self) -> Iterator[Any]:
        """The reply's JSON, or that of each of its events."""
        if not self.is_stream:
            yield wire.parse(self.body.decode("utf-8-sig", "replace"))
            return
        for event in self.body.replace(b"\r\n", b"\n").split(b"\n\n"):
            data = b"\n".join(x[5:] for x in event.split(b"\n") if x.startswith(b"data:"))
            if data.strip().startswith(b"{"):
                yield wire.parse(data.decode("utf-8", "replace"))


CURRENT: ContextVar[Exchange] = ContextVar("exchange")

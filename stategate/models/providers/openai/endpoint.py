"""One request to an OpenAI-compatible server. The key goes no further than this file."""

import asyncio
import json
import re
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from stategate.errors import SetupError
from stategate.models.errors import ModelError, http_failure

if TYPE_CHECKING:
    from openai import AsyncOpenAI

OPENAI = "https://api.openai.com/v1"

_CONNECT_SECONDS = 10
_NEVER_SENT = ("ConnectError", "ConnectTimeout", "PoolTimeout", "ProxyError")
# A shorter key is a placeholder such as "ollama", and may be a word that the model needs.
_SHORTEST_SECRET = 12

_clients: dict[
    tuple[asyncio.AbstractEventLoop, "Endpoint"], tuple["AsyncOpenAI", AsyncIterator[None]]
] = {}


@dataclass(frozen=True)
class Endpoint:
    url: str = field(repr=False)
    key: str = field(repr=False)

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[!-~]*", self.key):
            raise SetupError(
                "the API key holds a space or a character outside ASCII. Copy it anew."
            )
        if not _is_web_address(self.url):
            raise SetupError("the base URL must look like http://localhost:8080/v1 or https://...")

    @cached_property
    def address(self) -> str:
        """The URL without the parts that may hold a secret."""
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"

    @property
    def is_openai(self) -> bool:
        return f".{urlsplit(self.url).hostname}".endswith(".api.openai.com")

    async def post(self, who: str, path: str, body: dict[str, Any], timeout: float) -> str:
        client = await self._client()
        import openai

        content = json.dumps(body, ensure_ascii=False).encode("utf-8", "replace")
        try:
            async with asyncio.timeout(timeout):
                reply = await client.post(path, cast_to=bytes, content=content)
            return self._without_key(reply.decode("utf-8-sig", "replace"), _SHORTEST_SECRET)
        except openai.APIStatusError as error:
            text = self._without_key(error.response.text)
            failure = http_failure(who, error.status_code, text, error.response.headers)
        except openai.APIConnectionError as error:
            cause = type(error.__cause__).__name__
            detail = self._without_key(str(error.__cause__))[:200]
            failure = ModelError(
                f"{who} could not be reached ({cause}: {detail!r}). "
                "Check that the server runs and that the base URL is right.",
                maybe_billed=cause not in _NEVER_SENT,
            )
        except TimeoutError:
            failure = ModelError(f"{who} gave no reply within {timeout:g} s.", maybe_billed=True)
        # Raised out here, so that it is not chained to an error that holds the request's headers.
        raise failure

    def _without_key(self, text: str, shortest: int = 4) -> str:
        if len(self.key) < shortest:
            return text
        return text.replace(self.key, "[key]").replace(self.key.replace("/", r"\/"), "[key]")

    async def _client(self) -> "AsyncOpenAI":
        """Connections belong to an event loop, so each loop has its own client."""
        slot = (asyncio.get_running_loop(), self)
        if slot not in _clients:  # On the loop, this import would hold up every run and heartbeat.
            await asyncio.to_thread(import_module, "openai")
        if slot not in _clients:
            client = self._new_client()
            closer = _close_with_loop(slot, client)
            _clients[slot] = client, closer
            await anext(closer)
        return _clients[slot][0]

    def _new_client(self) -> "AsyncOpenAI":
        import openai

        is_local = urlsplit(self.url).hostname in ("localhost", "127.0.0.1", "::1")
        key = self.key or "none"  # Given no key, the SDK would take OpenAI's from the environment.
        return openai.AsyncOpenAI(
            base_url=self.url,
            api_key=key,
            default_headers={"Authorization": f"Bearer {key}"},
            max_retries=0,
            timeout=openai.Timeout(None, connect=_CONNECT_SECONDS),
            http_client=openai.DefaultAsyncHttpxClient(
                follow_redirects=False, trust_env=not is_local
            ),
        )


async def _close_with_loop(
    slot: tuple[asyncio.AbstractEventLoop, Endpoint], client: "AsyncOpenAI"
) -> AsyncIterator[None]:
    """asyncio has no shutdown hook, but a loop finishes its open generators as it ends."""
    try:
        yield
    finally:
        del _clients[slot]
        await client.close()


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        has_host = bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return has_host and parts.scheme in ("http", "https") and url.isprintable() and " " not in url

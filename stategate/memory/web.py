"""Searching the web. Whatever comes back is untrusted."""

import os
from dataclasses import dataclass
from typing import Protocol

from pydantic import BaseModel, ValidationError

from stategate.errors import SetupError, TryLater
from stategate.memory.items import Kind, Memory
from stategate.models.errors import retry_after


@dataclass(frozen=True)
class WebResult:
    title: str
    url: str
    content: str

    def as_memory(self, owner: str, key: str | None = None) -> Memory:
        text = f"{self.title}\n{self.content}".strip() or self.url
        return Memory(owner, Kind.KNOWLEDGE, text, source=self.url, importance=0.3, key=key)


class WebSearch(Protocol):
    def search(self, query: str, limit: int = 5) -> list[WebResult]: ...


class _Reply(BaseModel):
    results: list[WebResult]


class Tavily:
    """Tavily's search API. The key is TAVILY_API_KEY unless one is given."""

    def __init__(self, api_key: str | None = None, base_url: str = "https://api.tavily.com"):
        self._key = (api_key or os.environ.get("TAVILY_API_KEY") or "").strip()
        self._url = f"{base_url.rstrip('/')}/search"
        if not (self._key and self._key.isascii() and self._key.isprintable()):
            raise SetupError("searching the web needs a Tavily key. Set TAVILY_API_KEY.")

    def search(self, query: str, limit: int = 5) -> list[WebResult]:
        import http.client
        import json
        import urllib.error
        import urllib.request

        body = json.dumps({"query": query[:400], "max_results": limit}).encode()
        request = urllib.request.Request(self._url, body, {"Content-Type": "application/json"})
        request.add_unredirected_header("Authorization", f"Bearer {self._key}")
        try:
            with urllib.request.urlopen(request, timeout=30) as response:
                results = _Reply.model_validate_json(response.read(5_000_000)).results
        except urllib.error.HTTPError as error:
            error.close()
            failure = f"the web search at {self._url} answered HTTP {error.code}"
            if error.code in (408, 429) or error.code >= 500:
                raise TryLater(failure, retry_after=retry_after(error.headers)) from None
            raise SetupError(f"{failure}. Check TAVILY_API_KEY and the URL.") from None
        except (OSError, http.client.HTTPException) as error:
            raise TryLater(f"the web search at {self._url} failed: {error}") from error
        except ValidationError as error:
            raise SetupError(f"{self._url} did not answer as Tavily does. Check it.") from error
        return [result for result in results if result.url.strip()][:limit]

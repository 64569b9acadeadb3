"""Where a model is served, and how it is to be asked."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from urllib.parse import unquote, urlsplit

from stategate.errors import SetupError

OPENAI = "https://api.openai.com/v1"

# A shorter key is a placeholder such as "ollama", and may be a word that the model needs.
_SHORTEST_SECRET = 12
# The gate's view of the request, and the budget's bound on the reply, rest on these.
_OUR_FIELDS = re.compile(
    r"model|messages|input|contents|system|tools|stream|n|max_(completion_|output_)?tokens"
)


@dataclass(frozen=True, eq=False)
class Endpoint:
    model: str
    url: str = field(default="", repr=False)  # empty for a native provider's own
    key: str = field(default="", repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    body: Mapping[str, Any] = field(default_factory=dict, repr=False)
    effort: str | None = None

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[!-~]*", self.key):
            raise SetupError(
                "the API key holds a space or a character outside ASCII. Copy it anew."
            )
        if self.url and not _is_web_address(self.url):
            raise SetupError("the base URL must look like http://localhost:8080/v1 or https://...")
        for name, value in self.headers.items():
            if not re.fullmatch(r"[\w.-]+\n([!-~]([ -~]*[!-~])?)?", f"{name}\n{value}", re.ASCII):
                raise SetupError("a model's header is a name and one line of text, both in ASCII")
        if taken := [name for name in self.body if _OUR_FIELDS.fullmatch(name)]:
            raise SetupError(f"Stategate sets {taken[0]!r} itself: take it out of the model's body")
        try:
            json.dumps(dict(self.body), allow_nan=False)
        except (TypeError, ValueError) as error:
            raise SetupError(f"a model's body has to be JSON: {error}") from None

    @cached_property
    def address(self) -> str:
        """The URL without the parts that may hold a secret."""
        parts = urlsplit(self.url)
        return self.url and f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"

    @cached_property
    def is_openai(self) -> bool:
        return f".{urlsplit(self.url).hostname}".endswith(".api.openai.com")

    @cached_property
    def is_local(self) -> bool:
        return urlsplit(self.url).hostname in ("localhost", "127.0.0.1", "::1")

    @property
    def bare_model(self) -> str:
        """A native provider's model, without its vendor."""
        return self.model.partition(":")[2]

    @property
    def who(self) -> str:
        return f"the model {self.model!r}" + (f" at {self.address}" if self.url else "")

    @cached_property
    def bearer_headers(self) -> dict[str, str]:
        bearer = {"authorization": f"Bearer {self.key}"} if self.key else {}
        own = {name.lower(): value for name, value in self.headers.items()}
        return {"content-type": "application/json"} | bearer | own

    def url_of(self, path: str) -> str:
        parts = urlsplit(self.url)
        root = re.sub(r"(/chat/completions|/responses)?/*$", "", parts.path)  # as vendors show it
        return parts._replace(path=root + path).geturl()

    def without_key(self, reply: str) -> str:
        return _without(self.key, reply) if len(self.key) >= _SHORTEST_SECRET else reply

    def without_secrets(self, error: str) -> str:
        """An error may repeat any part of the request."""
        parts = urlsplit(self.url)
        in_url = [parts.password or "", *(x.partition("=")[2] for x in parts.query.split("&"))]
        tokens = [word for value in self.headers.values() for word in value.split()[-1:]]
        tokens += [*in_url, *map(unquote, in_url)]
        for secret in sorted({self.key, *tokens}, key=len, reverse=True):
            error = _without(secret, error) if len(secret) >= 4 else error
        return error


def _without(secret: str, text: str) -> str:
    return text.replace(secret, "[key]").replace(secret.replace("/", r"\/"), "[key]")


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        has_host = bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return has_host and parts.scheme in ("http", "https") and url.isprintable() and " " not in url

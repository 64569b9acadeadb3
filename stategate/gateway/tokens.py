"""Who a bearer token stands for. The server makes its own by a signature, and so stores none."""

import base64
import hmac
import json
import os
from dataclasses import astuple, dataclass

from stategate.errors import SetupError
from stategate.gate.audience import Person
from stategate.gateway.refusals import Refused
from stategate.inbox import Access, Desk
from stategate.inbox.access import sha256
from stategate.storage import Database
from stategate.storage.keys import shared_secret

_SHORTEST = 24  # characters of the application's token, where others can reach the server


@dataclass(frozen=True)
class Application:
    """It starts runs, and speaks and confirms for their users."""


@dataclass(frozen=True)
class OneRun:
    """It proposes and reads in this run alone."""

    agent: str
    id: str  # the workflow's
    run: str


@dataclass(frozen=True)
class Caller:
    """It opens runs of an agent that allows that, and proposes in them."""

    agent: str
    name: str


Bearer = Application | OneRun | Caller | Person
_PREFIXES: dict[str, type[OneRun | Caller]] = {"sgrun": OneRun, "sgcaller": Caller}


def application_token(*, is_exposed: bool) -> str | None:
    token = os.environ.get("STATEGATE_API_TOKEN", "").strip()
    if is_exposed and 0 < len(token) < _SHORTEST:
        raise SetupError(
            f"STATEGATE_API_TOKEN could be guessed: give it at least {_SHORTEST} characters, "
            "as from `openssl rand -hex 32`"
        )
    return token or None


class Signer:
    """A new application token voids all that were made under the old one."""

    def __init__(self, secret: bytes, application: str) -> None:
        self._key = hmac.digest(secret, application.encode(errors="replace"), "sha256")

    def token_for(self, bearer: OneRun | Caller) -> str:
        prefix = next(name for name, kind in _PREFIXES.items() if isinstance(bearer, kind))
        return self._signed(f"{prefix}.{_encoded(json.dumps(astuple(bearer)).encode())}")

    def bearer_of(self, token: str) -> OneRun | Caller | None:
        claim = token.rpartition(".")[0]
        if not (token.isascii() and hmac.compare_digest(token, self._signed(claim))):
            return None
        prefix, _, fields = claim.partition(".")
        return _PREFIXES[prefix](*json.loads(base64.urlsafe_b64decode(f"{fields}==")))

    def _signed(self, claim: str) -> str:
        return f"{claim}.{_encoded(hmac.digest(self._key, claim.encode(), 'sha256'))}"


def signer_for(database: Database, application: str) -> Signer:
    secret = database.write(lambda connection: shared_secret(connection, "tokens"))
    return Signer(secret, application)


class Tokens:
    def __init__(self, desk: Desk, access: Access, application: str | None) -> None:
        self._desk, self._access = desk, access
        self._application = sha256(application) if application else None
        if application and access.by_token(application, is_link=False):
            raise SetupError("STATEGATE_API_TOKEN is an approver's token too: give it its own")
        self.signer = signer_for(desk.database, application or "")

    def bearer(self, authorization: str) -> Bearer:
        scheme, _, token = authorization.strip().partition(" ")
        if scheme.lower() != "bearer" or not (token := token.strip()):
            raise Refused(401, "no_token", "send a token, as `Authorization: Bearer TOKEN`")
        if self._application and hmac.compare_digest(sha256(token), self._application):
            return Application()
        if self._application and (made := self.signer.bearer_of(token)):
            return made
        if known := self._access.by_token(token, is_link=False):
            return self._desk.approvers.named(known[0])
        unset = "" if self._application else ", and the server has no STATEGATE_API_TOKEN"
        raise Refused(401, "unknown_token", f"the token is unknown{unset}")


def _encoded(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")

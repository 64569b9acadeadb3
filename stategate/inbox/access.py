"""Who is at the page: by a personal token, a sign-in link, or the word of a trusted proxy."""

import hashlib
import hmac
import secrets
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit

from stategate.agent.approvers import FOR_USERS, Approvers
from stategate.errors import SetupError
from stategate.gate.signals import person

LOOPBACK_NAMES = frozenset({"127.0.0.1", "localhost", "::1"})
SESSION_SECONDS = 12 * 3600
MAX_SESSIONS = 20  # of one person; a further one ends the oldest


@dataclass(frozen=True)
class Visitor:
    name: str
    roles: frozenset[str]
    csrf: str  # every form of theirs has to carry it
    has_session: bool  # a proxy's visitor has none, and signs out at the proxy


class Access:
    """`url` is the address in people's browsers, if it is not on loopback.

    `links` maps tokens that may stand in a URL to names. `header` is believed from `proxies` only.
    """

    def __init__(
        self,
        approvers: Approvers,
        *,
        url: str | None = None,
        links: Mapping[str, str] | None = None,
        header: str | None = None,
        proxies: Sequence[str] = (),
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.header, self._clock = header, clock
        self._people = {name: each for name, each in approvers.people.items() if name != FOR_USERS}
        self._tokens = _owners_of_tokens(approvers)
        self._links = {_sha256(token): person(name) for token, name in (links or {}).items()}
        self._sessions: dict[str, tuple[str, float]] = {}  # the person and the end, by hash
        self._secret = secrets.token_bytes(32)
        if bool(header) != bool(proxies):
            raise SetupError("give --identity-header and --trust-proxy together")
        if not (self._tokens or self._links or (header and self._people)):
            raise SetupError(
                "nobody could sign in. Make a token with `stategate keygen NAME`, "
                "and name the approvers' file in STATEGATE_APPROVERS"
            )
        try:
            self._proxies = [ip_network(each) for each in proxies]
        except ValueError as error:
            raise SetupError(f"--trust-proxy takes an IP address or a network: {error}") from None
        self.origin = _origin(url) if url else None

    def knows_host(self, host: str) -> bool:
        """Any other name may be a stranger's that has been pointed at this address."""
        try:
            name = urlsplit(f"//{host}").hostname
        except ValueError:
            return False
        return name in LOOPBACK_NAMES or name == urlsplit(self.origin or "//localhost").hostname

    def sign_in(self, token: str, *, by_link: bool) -> str | None:
        """A new session's id. A personal token is not taken from a link, since URLs are logged."""
        name = (self._links if by_link else self._tokens).get(_sha256(token.strip()))
        if name is None:
            return None
        own = [key for key, (owner, _) in self._sessions.items() if owner == name]
        if len(own) >= MAX_SESSIONS:
            del self._sessions[own[0]]
        session = secrets.token_urlsafe(32)
        self._sessions[_sha256(session)] = (name, self._clock() + SESSION_SECONDS)
        return session

    def sign_out(self, session: str) -> None:
        self._sessions.pop(_sha256(session), None)

    def by_session(self, session: str) -> Visitor | None:
        name, until = self._sessions.get(_sha256(session), ("", 0))
        return self._visitor(name, session) if self._clock() < until else None

    def by_proxy(self, peer: str, names: Sequence[str]) -> Visitor | None:
        """Two names mean that the proxy passed the client's own header on."""
        try:
            is_trusted = any(ip_address(peer) in network for network in self._proxies)
        except ValueError:
            return None
        if is_trusted and len(names) == 1 and (name := person(names[0])) in self._people:
            return self._visitor(name, "")
        return None

    def _visitor(self, name: str, session: str) -> Visitor:
        csrf = hmac.new(self._secret, f"{session}\n{name}".encode(), "sha256").hexdigest()
        known = self._people.get(name)
        return Visitor(name, known.roles if known else frozenset(), csrf, bool(session))


def _owners_of_tokens(approvers: Approvers) -> dict[str, str]:
    owners: dict[str, str] = {}
    for name, each in approvers.people.items():
        if each.token_sha256 and name != FOR_USERS:
            owner = owners.setdefault(each.token_sha256.lower(), name)
            if owner != name:
                raise SetupError(f"{owner} and {name} have the same token: give each their own")
    owners.pop(_sha256(""), None)  # as from hashing an unset variable
    return owners


def _origin(url: str) -> str:
    try:
        parts = urlsplit(url.lower())
        if parts.scheme in ("http", "https") and parts.hostname and parts.path in ("", "/"):
            usual_port = ":443" if parts.scheme == "https" else ":80"
            return f"{parts.scheme}://{parts.netloc.removesuffix(usual_port)}"
    except ValueError:
        pass
    raise SetupError(f"--url is a scheme and a host, as https://inbox.example.com, not {url!r}")


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()

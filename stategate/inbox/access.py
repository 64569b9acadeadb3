"""Who is at the page: by a personal token, a sign-in link, or the word of a trusted proxy."""

import hashlib
from collections.abc import Mapping, Sequence
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit

from stategate.agent.approvers import FOR_USERS, Approvers
from stategate.errors import SetupError
from stategate.gate.signals import person

LOOPBACK_NAMES = frozenset({"127.0.0.1", "localhost", "::1"})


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
    ) -> None:
        self.header = header
        self._people = approvers.people.keys() - {FOR_USERS}
        self._tokens = _owners_of_tokens(approvers)
        self._links = {sha256(token): person(name) for token, name in (links or {}).items()}
        if bool(header) != bool(proxies):
            raise SetupError("give --identity-header and --trust-proxy together")
        self.admits_anybody = bool(self._tokens or self._links or (header and self._people))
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

    def by_token(self, token: str, *, is_link: bool) -> tuple[str, str] | None:
        """A name, and the token's hash. URLs are logged, so no link may hold a personal one."""
        hashed = sha256(token.strip())
        name = (self._links if is_link else self._tokens).get(hashed)
        return (name, hashed) if name else None

    def tokens_of(self, name: str) -> list[str]:
        """The hashes of those that are still good."""
        return [hashed for hashed, owner in (self._tokens | self._links).items() if owner == name]

    def by_proxy(self, peer: str, names: Sequence[str]) -> str | None:
        """Two names mean that the proxy passed the client's own header on."""
        try:
            is_trusted = any(ip_address(peer) in network for network in self._proxies)
        except ValueError:
            return None
        if is_trusted and len(names) == 1 and (name := person(names[0])) in self._people:
            return name
        return None


def _owners_of_tokens(approvers: Approvers) -> dict[str, str]:
    owners: dict[str, str] = {}
    for name, each in approvers.people.items():
        if each.token_sha256 and name != FOR_USERS:
            owner = owners.setdefault(each.token_sha256.lower(), name)
            if owner != name:
                raise SetupError(f"{owner} and {name} have the same token: give each their own")
    owners.pop(sha256(""), None)  # as from hashing an unset variable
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


def sha256(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()

"""A stand-in for a payment provider, on loopback. It honours idempotency keys and logs requests."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Literal, Self
from unittest.mock import patch

from activities.payment import PROVIDER_SETTING
from samples._loopback import Reply, Silence, listening

# `error` fails before the charge. `hang` and `drop` take the charge and never answer.
Mishap = Literal["decline", "error", "hang", "drop"]
Charge = dict[str, Any]


class Provider:
    """Serves inside a `with` block. In `log`, `charged` marks the requests that moved money."""

    def __init__(self, mishap: Callable[[Charge], Mishap | None] = lambda charge: None) -> None:
        self.mishap = mishap
        self.log: list[dict[str, Any]] = []
        self._statuses: dict[str, str] = {}
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        self._serving = ExitStack()
        self.url = self._serving.enter_context(listening(self._answer))
        return self

    def __exit__(self, *_: object) -> None:
        self._serving.close()

    def _answer(self, path: list[str], key: str | None, charge: Charge) -> Reply | Silence:
        if key is None:
            return 200, {"status": self.look_up("/".join(path[1:]))}
        status, mishap = self.charge(key, charge)
        if mishap == "hang" or mishap == "drop":
            return mishap
        return (500, "the provider failed") if mishap == "error" else (200, {"status": status})

    def charge(self, key: str, charge: Charge) -> tuple[str, Mishap | None]:
        with self._lock:
            mishap = self.mishap(charge)
            is_new = key not in self._statuses and mishap != "error"
            if is_new:
                self._statuses[key] = "declined" if mishap == "decline" else "charged"
            charged = is_new and mishap != "decline"
            self.log.append({**charge, "request": "charge", "key": key, "charged": charged})
            return self._statuses.get(key, "absent"), mishap

    def look_up(self, key: str) -> str:
        """A key that is reported absent is void, so a late request cannot make that untrue."""
        with self._lock:
            self.log.append({"request": "lookup", "key": key, "charged": False})
            return self._statuses.setdefault(key, "absent")


@contextmanager
def serving(provider: Provider) -> Iterator[Provider]:
    """Run the provider, and point this process's payment agents at it."""
    with provider, patch.dict(os.environ, {PROVIDER_SETTING: provider.url}):
        yield provider

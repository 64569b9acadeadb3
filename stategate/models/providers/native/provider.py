"""A native provider, whose library is loaded in a thread when it is first asked."""

import asyncio
import threading
from importlib import import_module

from stategate.models.errors import ModelError
from stategate.models.messages import Prompt
from stategate.models.providers import OnWords, Provider, wire
from stategate.models.providers.endpoint import Endpoint

_LOADING = threading.Lock()  # Threads that import the same packages at once can deadlock.


class NativeProvider:
    def __init__(self, module: str, endpoint: Endpoint) -> None:
        self._module, self._endpoint = module, endpoint
        self._loaded: Provider | None = None

    async def ask(self, prompt: Prompt, on_words: OnWords | None) -> wire.Draft:
        loaded = self._loaded or await asyncio.to_thread(self._load)
        return await loaded.ask(prompt, on_words)

    def _load(self) -> Provider:
        with _LOADING:
            try:
                module = import_module(f"{__package__}.{self._module}")
                self._loaded = loaded = self._loaded or module.Vendor(self._endpoint)
                return loaded
            except Exception as error:
                why = self._endpoint.without_secrets(str(error))[:400]
        raise ModelError(f"{self._endpoint.who} cannot be set up: {why}", permanent=True)

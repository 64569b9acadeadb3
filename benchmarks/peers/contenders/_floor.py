"""What the floors share: the bare loop, which asks the model by the client that Stategate uses."""

import os
from typing import Any

from benchmarks.peers.contenders import MODEL, _loop
from stategate.models.providers.connections import client_for
from stategate.models.providers.endpoint import Endpoint

_ENDPOINT = Endpoint(MODEL, os.environ["OPENAI_BASE_URL"])


async def ask_model(agent: str, messages: list[Any]) -> _loop.Message:
    body = {"model": MODEL, "messages": messages, "tools": _loop.SCHEMAS[agent]}
    async with client_for(_ENDPOINT) as client:
        response = await client.post(_ENDPOINT.url_of("/chat/completions"), json=body)
    message: _loop.Message = response.json()["choices"][0]["message"]
    return message

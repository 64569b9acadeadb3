"""A server that only notes the head of each request."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from stategate.models import ModelError
from stategate.models.messages import Prompt, Said


@asynccontextmanager
async def heard_by_a_server():
    heard = asyncio.Queue()

    async def hang_up(reader, writer):
        await heard.put(await reader.readuntil(b"\r\n\r\n"))
        writer.close()

    async def ask(model):
        with pytest.raises(ModelError) as caught:
            await model.complete(Prompt((Said("user", "Hello."),), (), False, 100))
        assert caught.value.maybe_billed
        return (await heard.get()).decode().lower()

    async with await asyncio.start_server(hang_up, "127.0.0.1", 0) as server:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", ask

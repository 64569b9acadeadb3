"""A run that no worker serves."""

import asyncio
from uuid import uuid4

import pytest

from stategate.runtime.connection import connect_locally
from stategate.runtime.watching import Watching


async def test_an_unanswered_update_lets_a_timeout_be_one(temporal):
    client, name = await connect_locally(temporal.address), str(uuid4())
    handle = await client.start_workflow("wallet", id=name, task_queue=name)
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(0.3):
            await Watching(client, name)._update("propose", {})
    await handle.terminate()

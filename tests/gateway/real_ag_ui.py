"""AG-UI's own client against the server, with a scripted model. `make test-ag-ui` runs it."""

import asyncio
import json
from pathlib import Path

from stategate.models import ModelError
from stategate.models.providers import wire
from stategate.testing.scripted import call
from tests.gateway.served import APPLICATION
from tests.gateway.theatre import ADA, open_theatre, taken
from tests.runtime.test_words import Paced


async def test_it_holds_a_conversation_with_a_confirmation(world):
    model = Paced()
    async with open_theatre(world, model=model) as server:
        node = await asyncio.create_subprocess_exec(
            *("node", Path(__file__).with_suffix(".cjs"), f"{server.url}/ag-ui/foyer"),
            *(APPLICATION, json.dumps(ADA)),
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
        )
        try:
            for moves, shown in [
                (["Perhaps"], "Perhaps"),
                ([ModelError("it broke off"), "Which"], "Which"),
                ([wire.Draft("Which seat?"), "Let me see"], "Let me see"),
                ([wire.Draft("Let me see", calls=(call("reserve", seat=7),)), "It is"], "It is"),
            ]:
                assert taken(world) == []
                for move in moves:
                    model.give(move)
                while (line := (await node.stdout.readline()).decode().strip()) != shown:
                    assert line, (await node.stderr.read()).decode()
            model.give(wire.Draft("It is yours."))
            _, warnings = await node.communicate()
            assert (node.returncode, warnings.decode(), taken(world)) == (0, "", [7])
        finally:
            if node.returncode is None:
                node.kill()

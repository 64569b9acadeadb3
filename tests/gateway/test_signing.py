"""Where decisions have to be signed, the server signs them from its folder of keys."""

import json

from stategate import Approver, Approvers
from stategate.agent.approvers import sign
from stategate.gate.signals import Approve
from stategate.testing.scripted import call, in_order
from tests.cli.commands import invoke
from tests.gateway.served import APPLICATION, server_on
from tests.gateway.test_ag_ui import Thread, answer, asked
from tests.gateway.theatre import AGENTS, taken


async def test_the_users_key_signs_confirmations_and_nothing_else(world, tmp_path):
    made = {
        name: json.loads(invoke("keygen", name, "--folder", str(tmp_path), "--json").stdout)
        for name in ("*", "dana")
    }
    approvers = Approvers(
        {name: Approver(key=x["key"], token_sha256=x["token_sha256"]) for name, x in made.items()}
    )
    moves = in_order(*(call("reserve", seat=n) for n in (1, 2, 3)), call("comp", seat=4), "Done.")
    async with (
        world.worker(AGENTS, moves, approvers=approvers),
        server_on(world, AGENTS, approvers=approvers, keys=tmp_path) as server,
        server_on(world, AGENTS, approvers=approvers) as keyless,
    ):
        thread = Thread(server).add("Four seats")
        path, first = f"/runs/{thread.run.id}/approve", asked(await thread.send())
        unsigned = await keyless.post(APPLICATION, path, request=first)
        assert ("have to be signed" in unsigned.json()["error"], taken(world)) == (True, [])

        second = asked(await thread.send(resume=answer(first)))
        assert (await server.post(APPLICATION, path, request=second)).status_code == 200
        status = await thread.run.until_waiting()
        assert taken(world) == [1, 2]

        third, key = status.pending.request, (tmp_path / "*.key").read_bytes()
        forged = await server.post(APPLICATION, path, request=third, signature="AAAA")
        assert "signature is not" in forged.json()["error"]
        signature = sign(key, Approve(by="ada", request=third), status.run, third)
        await keyless.post(APPLICATION, path, request=third, signature=signature)

        review = (await thread.run.until_waiting()).pending.request
        for token, code in ((APPLICATION, 403), (made["*"]["token"], 401)):
            assert (await server.post(token, path, request=review, by="dana")).status_code == code
        assert (await thread.send(resume=answer(review)))["code"] == "refused"
        assert taken(world) == [1, 2, 3]
        await server.post(made["dana"]["token"], path, request=review)
        await thread.run.until_waiting()
        assert taken(world) == [1, 2, 3, 4]

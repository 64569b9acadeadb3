"""The commands that start and answer runs, against a real Temporal and worker."""

import json
import shlex
import uuid
from typing import Annotated

import pytest
import structlog

from activities.refund import refunds
from stategate import (
    Agent,
    Budget,
    Chat,
    Commit,
    Confirmation,
    Db,
    Fact,
    Graph,
    Id,
    Owner,
    State,
    Toolbox,
    UserWords,
)
from stategate.agent.approvers import Approvers
from stategate.engine.timing import Timing
from stategate.testing.scripted import call, in_order
from tests import wallet
from tests.cli.commands import invoke, reported, stategate
from tests.shop import open_ticket, refunding, rows
from tests.world import eventually, world_on
from workflows.refund import refund


@pytest.fixture
async def world(temporal, sqlite_url, monkeypatch):
    # A command owns its process's logging, and here it shares the process with a worker.
    monkeypatch.setattr("stategate.cli.runs.remote.configure_logging", lambda level: None)
    with structlog.testing.capture_logs():
        async with world_on(temporal, sqlite_url) as world:
            monkeypatch.setenv("TEMPORAL_ADDRESS", temporal.address)
            monkeypatch.setenv("STATEGATE_DATABASE_URL", sqlite_url)
            monkeypatch.setenv("STATEGATE_TASK_QUEUE", world.queue)
            yield world


async def waiting_refund(world, *options):
    given = json.dumps(open_ticket(world.database))
    run = await reported("run", "refund", "--input", given, *options)
    return run["workflow_id"], run["status"]["pending"]["request"]


def suggested(output):
    """The command that the output ends with, without the program's name."""
    return shlex.split(output.splitlines()[-1].replace("YOUR_NAME", "dana"))[1:]


def paid(world):
    return [row.amount_cents for row in rows(world.database, refunds)]


async def test_a_request_is_listed_edited_and_approved_by_the_suggested_command(world):
    async with world.worker([refund], refunding("780.00")):
        name, first = await waiting_refund(world)
        assert [each["request"] for each in (await reported("pending"))["runs"]] == [first]
        edit = json.dumps({"amount": "600.00", "reason": "\x1b[2J\x9b"})
        await stategate("revise", name, "--by", "dana", "--request", first, "--arguments", edit)
        stale = await stategate("approve", name, "--by", "dana", "--request", first, code=1)
        assert "is not the one waiting" in stale.stderr
        shown = (await stategate("status", name)).stdout
        assert "balance_cents: 0 → 60000" in shown
        assert not {"\x1b", "\x9b"} & set(shown)
        assert (await reported(*suggested(shown)))["result"]["outcome"] == "committed"
        assert "has ended" in (await stategate(*suggested(shown), code=1)).stderr
    assert paid(world) == [60_000]
    assert (await reported("pending"))["total"] == 0


async def test_a_request_that_is_not_named_is_shown_and_needs_a_yes(world):
    async with world.worker([refund], refunding("780.00")):
        name, request = await waiting_refund(world)
        for typed in ("", "\n", "no\n"):
            asked = await stategate("approve", name, "--by", "dana", typed=typed, code=1)
            assert "amount_cents: 78000" in asked.stderr
            assert f"--request {request}" in asked.stderr
        assert paid(world) == []
        await reported("approve", name, "--by", "dana", typed="y\n")
    assert paid(world) == [78_000]


async def test_only_a_signed_answer_counts_once_there_are_keys(world, tmp_path, monkeypatch):
    table = "".join(invoke("keygen", who, "--folder", tmp_path).stdout for who in ("dana", "eli"))
    (tmp_path / "approvers.toml").write_text(table)
    monkeypatch.setenv("STATEGATE_APPROVERS", str(tmp_path / "approvers.toml"))
    async with world.worker([refund], refunding("780.00"), approvers=Approvers.from_env()):
        name, request = await waiting_refund(world)
        reject = ("reject", name, "--by", "Dana", "--request", request)
        assert "have to be signed" in (await stategate(*reject, code=1)).stderr
        forged = await stategate(*reject, "--key", tmp_path / "eli.key", code=1)
        assert "is not dana's" in forged.stderr
        signed = await reported(*reject, "--key", tmp_path / "dana.key")
    assert signed["result"]["outcome"] == "rejected"


async def test_a_terminated_run_says_so_and_is_unlisted(world):
    async def is_unlisted():
        return (await reported("pending"))["total"] == 0

    async with world.worker([refund], refunding("780.00")):
        name, _ = await waiting_refund(world, "-w", f"run-{uuid.uuid4()}")
        await world.client.get_workflow_handle(name).terminate()
        again = await reported("run", "refund", "--input", '{"ticket_id": "T-1"}', "-w", name)
        listed = (await reported("pending"))["runs"]
        assert [each["request"] for each in listed] == [again["status"]["pending"]["request"]]
        await world.client.get_workflow_handle(name).terminate()
        assert "terminated" in (await stategate("status", name, code=1)).stderr
        assert await eventually(is_unlisted)


async def test_a_frozen_run_is_resumed_and_its_unknown_effect_reconciled(world):
    agent = wallet.wallet_agent(wallet.Outside(TimeoutError()), budget=Budget(hops=1))
    async with world.worker([agent], in_order(call("mail", to="a@b.example"), call("finish"))):
        resume = suggested((await stategate("run", "wallet")).stdout)
        assert resume[0] == "resume"
        reconcile = suggested((await stategate(*resume)).stdout)
        assert (await reported("pending"))["runs"][0]["waits_for"] == "reconcile"
        result = (await reported(*reconcile))["result"]
    assert [effect["status"] for effect in result["effects"]] == ["delivered"]


async def test_what_cannot_run_is_named(world):
    async with world.worker([refund], refunding("1.00"), timing=Timing(patience=0.1)):
        assert "no agent 'refnud'" in (await stategate("run", "refnud", code=1)).stderr
        assert "ticket_id" in (await reported("run", "refund", code=1))["error"]
        missing = await stategate("run", "refund", "--input", '{"ticket_id": "T-404"}', code=1)
        assert "T-404" in missing.output
        assert "no run 'nobody'" in (await stategate("status", "nobody", code=1)).stderr


@pytest.mark.parametrize(
    "words",
    [
        "run refund --input {",
        "run refund --input [1]",
        """run refund --input '{"amount": 19.999999999999999999}'""",
        "approve run",
        "approve run --by dana --key /no/such/file",
        "revise run --by dana",
        "resume run --by dana --cost much",
        "reconcile run --by dana --effect e",
    ],
)
def test_a_wrong_call_exits_2(words):
    assert "Error" in invoke(*shlex.split(words), code=2).stderr


class Opening(Fact):
    user: Annotated[Id, Owner]
    message: Annotated[str, UserWords]


class TellerGraph(Graph):
    input = Opening

    TALKING = Chat(initial=True)
    CONFIRMING = Confirmation()
    SAVED = Commit()
    DONE = State(final=True)

    spend = TALKING.to(CONFIRMING, call=wallet.Spend)
    leave = TALKING.to(DONE, call=wallet.Finish)
    approve = CONFIRMING.to(SAVED)
    reject = CONFIRMING.to(DONE)
    expire = CONFIRMING.to(DONE)
    revise = CONFIRMING.to(TALKING, loop=True)
    go_on = SAVED.to(TALKING, loop=True)


async def test_a_chat_confirms_only_on_a_yes_and_can_be_left_and_taken_up(world, monkeypatch):
    tools = Toolbox(wallet.metadata)

    @tools.body
    def spend(call: wallet.Spend, db: Db) -> None:
        db.add(wallet.wallets, call.wallet, cents=-call.cents)

    teller = Agent(name="teller", graph=TellerGraph, tools=tools, instructions="Serve.")
    monkeypatch.setattr("stategate.cli.runs.chat.find_agent", lambda name: teller)
    wallet.fill(world.database, main=100)
    spends = [call("spend", wallet="main", cents=cents) for cents in (70, 7)]
    async with world.worker(
        [teller], in_order("How much?\x1b[2J", *spends, "Done.", call("finish"))
    ):
        typed = "ada\nPay the baker\nSeventy\nyes, but only seven\nyes\n"
        first = await stategate("chat", "teller", typed=typed)
        assert "teller> How much?\\x1b[2J" in first.stdout
        assert first.stdout.count("teller> ") == 2
        assert wallet.balances(world.database) == {"main": 93}
        again = shlex.split(first.stderr.splitlines()[-1].partition("stategate ")[2])
        assert "outcome    committed" in (await stategate(*again, typed="Bye\n")).stdout

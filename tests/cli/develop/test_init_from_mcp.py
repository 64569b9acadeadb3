import json
import re
import shlex
import sys
from importlib import import_module

import pytest

from stategate import SetupError
from stategate.cli.develop.gated import GRAPH, gated_project
from stategate.cli.develop.stack import needs_no_model
from stategate.graph.faults import rules_of
from stategate.mcp.connection import Address
from stategate.mcp.pinfile import Pin
from stategate.proof import check
from tests.cli.commands import invoke
from tests.mcp.crm import COMMAND, crm, over_http
from workflows.refund import refund

PLAIN = Pin(description='"""\nraise SystemExit', input_schema={"type": "object"})
GRANT = {"customer_id": "C-1", "cents": 40}


def is_of_a_project(name):
    return name.partition(".")[0] in ("worker", "statemachines")


@pytest.fixture
def load(tmp_path, monkeypatch):
    """The agent of the project in tmp_path/crm, whose modules have the names of the root's."""

    def load():
        for name in list(filter(is_of_a_project, sys.modules)):
            del sys.modules[name]
        monkeypatch.syspath_prepend(tmp_path / "crm")
        return import_module("worker").agents[0]

    before = {name: each for name, each in sys.modules.items() if is_of_a_project(name)}
    yield load
    for name in list(filter(is_of_a_project, sys.modules)):
        del sys.modules[name]
    sys.modules.update(before)


@pytest.fixture
def gated(tmp_path, monkeypatch):
    """What the server has received."""
    received, headers = [], {}
    with over_http(crm(received), headers) as url:
        invoke("init", tmp_path / "crm", "--from-mcp", url, "--header", "Authorization: hush")
        headers.clear()
        yield received, headers


def test_every_tool_waits_for_a_person_and_then_gives_its_result(
    gated, load, bench, tmp_path, monkeypatch
):
    received, headers = gated
    assert not any("hush" in x.read_text() for x in (tmp_path / "crm").rglob("*") if x.is_file())
    agent = load()
    assert check(agent.graph, budget=agent.budget).ok
    assert needs_no_model([agent], None, {})
    assert not needs_no_model([agent, refund], None, {})
    monkeypatch.setenv("MCP_AUTHORIZATION", "hush")
    run = bench.open(agent, {})
    waiting = run.propose("grant_credit", GRANT)  # which claims to be a read
    assert (waiting.verdict, received) == ("waiting", [])
    run.approve(by="dana")
    done = run.ruling(waiting.key)
    assert (done.verdict, done.result, done.untrusted) == ("done", {"text": "granted"}, True)
    assert (len(received), headers[b"authorization"]) == (1, b"hush")


async def test_a_worker_names_the_secret_that_it_lacks(tmp_path, load):
    write(tmp_path, Address(["server"], {"NO_SUCH_KEY": "hush"}), {"look": PLAIN})
    with pytest.raises(SetupError, match="set NO_SUCH_KEY"):
        async with load().tools.lifespans[0]():
            pass


def test_the_ways_to_say_otherwise_work(gated, load, bench, tmp_path, monkeypatch):
    path = tmp_path / "crm" / GRAPH
    text = re.sub(r" +(FindCustomer|GrantCredit),\n", "", path.read_text())
    own = """
FindCustomer = pins.read("find_customer")
class GrantCredit(pins.effect("grant_credit", returns=Text)):
    atomic = True
def is_small(call: GrantCredit) -> bool:
    return call.cents < 20
class Gate("""
    lines = """free = allow(FindCustomer)
    grant = allow(GrantCredit, review=REVIEW.unless(is_small))
    promises = (Reviewed("others", [Ask, Process]),)  #"""
    path.write_text(text.replace("class Gate(", own).replace("promises =", lines))
    monkeypatch.setenv("MCP_AUTHORIZATION", "hush")
    run = bench.open(load(), {})
    assert "Ada" in run.propose("find_customer", {"customer_id": "C-1"}).result["text"]
    assert run.propose("grant_credit", GRANT | {"cents": 5}).verdict == "done"
    failed = run.propose("grant_credit", GRANT | {"cents": 13})
    assert (failed.verdict, "the books are closed" in failed.reason) == ("denied", True)
    assert run.propose("grant_credit", GRANT).verdict == "waiting"


def write(tmp_path, address, pins):
    made = gated_project("crm", address, pins)
    for name, text in made.files.items():
        (tmp_path / "crm" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "crm" / name).write_text(text)
    return made


def test_hostile_names_stay_text(tmp_path, load):
    usable = ['a")\nraise SystemExit #', "$agent\\", "none", "graph", "1st", "a.b", "a-b", "é😀"]
    pins = dict.fromkeys([*usable, "a_b", "x" * 65], PLAIN)
    made = write(tmp_path, Address(['"); raise SystemExit #\n$place']), pins)
    assert set(made.left_out) == {"a_b", "x" * 65}
    tools = rules_of(load().graph).tools.values()
    assert {each.tool.__remote__.name for each in tools} == set(usable)


@pytest.mark.parametrize(
    "address",
    [
        Address(url="https://crm.invalid/mcp?key=hush"),
        Address(url="https://ann:hush@crm.invalid/mcp"),
        Address(url="https://crm.invalid/s/hush4f9a8b7c6d5e4f3a2b1c/mcp"),
        Address(["server", "--api-key", "hush"]),
        Address(["server", "--token=hush"]),
        Address(["server", "postgresql://ann:hush@db/shop"]),
        Address(["docker", "run", "-e", "CRM_PASSWORD=hush"]),
        Address(["server", "-p", "hush"], {"CRM": "hush"}),
    ],
)
def test_secrets_are_left_to_the_environment(address):
    made = gated_project("crm", address, {"look": PLAIN})
    assert made.variables
    assert "hush" not in "".join([*made.files.values(), *made.variables.values()])


def test_a_command_line_gives_a_project_and_a_clients_configuration(tmp_path):
    folder = tmp_path / "My CRM"
    words = ["--from-mcp", shlex.join(COMMAND), "--tool", "process", "--json"]
    [start] = json.loads(invoke("init", folder, *words).stdout)["client"]["mcpServers"].values()
    assert start["args"] == ["serve", "--stdio", "my-crm", "--project", str(folder)]
    assert re.findall(r'^\w+ = pins.effect\("(\w+)', (folder / GRAPH).read_text(), re.M) == [
        "process"
    ]
    assert "not empty" in invoke("init", folder, *words, code=1).output


def test_a_server_that_does_not_start_leaves_nothing_behind(tmp_path):
    done = invoke("init", tmp_path / "crm", "--from-mcp", "no-such-program", code=1)
    assert ("does not list its tools" in done.output, [*tmp_path.iterdir()]) == (True, [])

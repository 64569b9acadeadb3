"""The manual's examples run, and its links and its copies of code are true."""

import inspect
import re
import textwrap
from dataclasses import asdict

import click
import pytest

from activities.refund import metadata as refund_tables
from stategate import Agent
from stategate.cli import main
from stategate.engine.timing import Timing
from stategate.graph.faults import rules_of
from stategate.graph.machine import Graph
from stategate.testing.scripted import ScriptedModel, call, in_order
from statemachines.refund import RefundGraph
from tests.manual import ROOT, examples, load_page
from tests.shop import open_ticket, refunding

PAGES = [
    ROOT / "README.md",
    ROOT / "CONTRIBUTING.md",
    ROOT / "CHANGELOG.md",
    *sorted((ROOT / "docs").glob("*.md")),
]


@pytest.fixture
def load(tmp_path, monkeypatch):
    return lambda name: load_page(name, tmp_path, monkeypatch)


@pytest.mark.parametrize("name", ["approvals", "effects", "graphs", "limits", "outages"])
def test_a_pages_examples_run_and_its_graphs_are_sound(load, name):
    for each in vars(load(name)).values():
        if inspect.isclass(each) and issubclass(each, Graph) and each is not Graph:
            rules_of(each)


def test_a_write_and_its_effects_are_committed_or_undone_together(load, bench):
    manual = load("effects")
    agent = Agent(name="invoicing", graph=manual.Invoicing, tools=manual.tools, instructions="Go.")

    def invoice(order_id, amount):
        script = in_order(call("record_invoice", amount=amount))
        return bench.run(agent, {"order_id": order_id}, script)

    large = invoice("O-1", "100.01").revise(arguments={"amount": "150.00"})
    issue, mail = (each["arguments"] for each in large.status.pending.effects)
    assert (issue["amount"], manual.billing) == ("150.00", {})
    assert f"`{mail['number']}`" in (ROOT / "docs/effects.md").read_text(encoding="utf-8")
    assert large.approve().result.outcome == "committed"
    unsent = invoice("O-2", "100.00").result
    assert (unsent.outcome, unsent.state) == ("reversed", "UNSENT")
    assert (manual.mails, manual.voided) == ([("ada@example.com", "N-1")], ["N-2"])
    assert [row.status for row in bench.rows(manual.invoices)] == ["open for 150.00", "void"]


def test_the_page_on_outages_has_each_timing_with_its_default():
    page = (ROOT / "docs/outages.md").read_text(encoding="utf-8")
    listed = re.findall(r"^\| `STATEGATE_(\w+)_SECONDS` \| (\d+) ", page, re.MULTILINE)
    assert {name.lower(): int(seconds) for name, seconds in listed} == asdict(Timing())


def test_the_reference_names_every_command():
    page = (ROOT / "docs/temporal.md").read_text(encoding="utf-8")
    table = page.partition("## Commands")[2].partition("\n## ")[0]
    assert set(main.list_commands(click.Context(main))) <= set(re.findall(r"`(\w+)", table))


async def test_the_client_and_the_plugin_work_as_shown(load, temporal, world, monkeypatch):
    manual, amounts = load("python"), ["780.00"]
    with ScriptedModel(lambda turn: refunding(amounts[-1])(turn)) as model:
        for name, value in {
            "TEMPORAL_ADDRESS": temporal.address,
            "OPENAI_BASE_URL": model.base_url,
            "STATEGATE_MODEL": "scripted",
            "STATEGATE_TASK_QUEUE": world.queue,
            "STATEGATE_DATABASE_URL": str(world.database.engine.url),
        }.items():
            monkeypatch.setenv(name, value)
        world.database.migrate(refund_tables)
        async with await manual.support_worker(temporal.address, world.queue):
            large = await manual.settle(open_ticket(world.database, 8801)["ticket_id"])
            amounts.append("5.00")
            ticket = open_ticket(world.database, 8802)["ticket_id"]
            small = await world.client.execute_workflow(
                "Support", ticket, id=world.queue, task_queue=world.queue
            )
    assert (large.reason, small) == ("approved by dana", "committed")


def test_the_readme_shows_the_refund_graph_as_it_is():
    [shown] = examples(ROOT / "README.md")
    source = textwrap.dedent(inspect.getsource(RefundGraph))
    assert shown.endswith(source)
    for line in shown.removesuffix(source).splitlines():
        assert line in inspect.getsource(inspect.getmodule(RefundGraph))


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page.name for page in PAGES[3:] if f"(docs/{page.name})" not in readme] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]

"""The manual's examples run, and its links and its copies of code are true."""

import inspect
import re
import textwrap

import click
import pytest

from activities.refund import metadata as refund_tables
from stategate import Agent, InputError
from stategate.cli import main
from stategate.gate.faults import rules_of
from stategate.gate.graph import Graph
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


@pytest.mark.parametrize("name", ["approvals", "effects", "graphs", "limits"])
def test_a_pages_examples_run_and_its_graphs_are_sound(load, name):
    for each in vars(load(name)).values():
        if inspect.isclass(each) and issubclass(each, Graph) and each is not Graph:
            rules = rules_of(each)
            assert all(rules.move(e.source, e.event) == e.target for e in rules.edges)


def test_a_write_and_its_effect_are_committed_together(load, bench):
    manual = load("effects")
    agent = Agent(name="invoicing", graph=manual.Invoicing, tools=manual.tools, instructions="Go.")

    def issue(invoice_id, amount):
        script = in_order(call("issue_invoice", amount=amount))
        return bench.run(agent, {"invoice_id": invoice_id}, script)

    assert issue("I-1", "100.00").status.commits == 1
    large = issue("I-2", "100.01")
    assert list(manual.provider.values()) == [row.id for row in bench.rows(manual.invoices)]
    assert list(manual.provider.values()) == ["I-1"]
    with pytest.raises(InputError):
        large.revise(arguments={"amount": "150.00"})
    assert large.approve().status.commits == 1
    assert list(manual.provider.values()) == ["I-1", "I-2"]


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

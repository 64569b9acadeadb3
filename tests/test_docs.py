"""The manual's examples run, and its links and its copies of code are true."""

import asyncio
import inspect
import re
import runpy
from dataclasses import asdict
from itertools import pairwise

import click
import pytest
from click.testing import CliRunner

from activities.refund import metadata as refund_tables
from stategate import Agent, Approver, Approvers, Db, Graph, Toolbox
from stategate.cli import main
from stategate.engine.timing import Timing
from stategate.graph.faults import rules_of
from stategate.proof import check
from stategate.testing import Bench, ScriptedModel, call, in_order
from tests.manual import ROOT, anchor_of, examples, load_page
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


async def test_a_tool_of_another_framework_works_as_shown(load, world, monkeypatch):
    manual = load("gateway")
    monkeypatch.setenv("STATEGATE_TASK_QUEUE", world.queue)
    async with world.worker([manual.refund], in_order()):
        run = await manual.open_ticket(world.client, open_ticket(world.database, 8803)["ticket_id"])
        for tool in ("fetch_ticket_details", "query_ledger", "check_policy_limits"):
            assert (await manual.use_tool(run, tool, {}, tool))["verdict"] == "done"
        large = {"amount": "780.00", "reason": "dead"}
        paying = asyncio.create_task(manual.use_tool(run, "request_supervisor_review", large, "k"))
        asked = await anext(x.pending async for x in run.watch() if x.pending and x.is_waiting)
        await run.approve(asked.request, by="dana")
        assert (await paying)["outcome"] == "committed"


def test_the_short_form_is_what_the_page_on_graphs_says(load):
    manual = load("graphs")
    assert rules_of(manual.Transfers).version == rules_of(manual.TransfersInFull).version
    assert (manual.Transfers.REVIEW.approvers, manual.CarefulTransfers.REVIEW.approvers) == (1, 2)
    states = {state.id for state in manual.Desk.states}
    assert states == {"OPEN", "COMMITTED", "SEND_REVIEW", "FINISHED"}


def test_up_to_100_else_a_person_takes_twelve_lines_and_is_proved(tmp_path, bench):
    [source] = examples(ROOT / "README.md")
    beside = ("from ", "columns = ", "payouts = Table(")
    lines = [line for line in source.splitlines() if line and not line.startswith(beside)]
    assert len(lines) <= 12
    assert ";" not in source
    (tmp_path / "payout.py").write_text(source, encoding="utf-8")
    readme = runpy.run_path(str(tmp_path / "payout.py"))
    report = check(readme["Payout"])
    assert ([each.status for each in report.promises], report.ok) == (["proved"], True)

    def pay(amount):
        return bench.run(readme["agent"], {}, in_order(call("pay", amount=amount)))

    def paid():
        return [str(row.amount) for row in bench.rows(readme["payouts"])]

    assert pay("100.00").result.outcome == "committed"
    large = pay("100.01")
    assert paid() == ["100.00"]
    assert large.approve().result.outcome == "committed"
    assert paid() == ["100.00", "100.01"]


def test_the_readme_shows_what_check_prints(monkeypatch):
    monkeypatch.chdir(ROOT)
    [shown] = examples(ROOT / "README.md", "console")
    command, _, output = shown.partition("\n")
    assert CliRunner().invoke(main, command.split()[2:]).stdout.strip() == output.strip()


def test_the_approvals_example_takes_two_people_with_the_role(load):
    manual, tools = load("approvals"), Toolbox()

    @tools.body
    def pay(call: manual.Pay, db: Db) -> None:
        pass

    people = {name: Approver(roles={"finance"}) for name in ("dana", "omar")}
    bench = Bench(approvers=Approvers(people | {"ines": Approver(roles={"director"})}))
    agent = Agent(name="payout", graph=manual.Payout, tools=tools, instructions="Pay.")
    run = bench.run(agent, {}, in_order(call("pay", payee="ada", amount="1250")))
    assert run.status.pending.sentence == "Pay 1,250.00 to ada"
    assert run.approve(by="dana").status.pending.approved_by == ["dana"]
    assert run.approve(by="omar").result.outcome == "committed"
    bench.database.close()


def test_the_index_lists_every_page():
    index = (ROOT / "docs/index.md").read_text(encoding="utf-8")
    assert [page.name for page in PAGES[3:] if f"({page.name})" not in index] == ["index.md"]


def test_each_page_of_the_path_leads_to_the_next():
    index = (ROOT / "docs/index.md").read_text(encoding="utf-8")
    path = re.findall(r"^\d\. \[.*?\]\((.*?)\)", index, re.MULTILINE)
    assert len(path) == 6
    for page, following in pairwise([*path, "index.md"]):
        last = (ROOT / "docs" / page).read_text(encoding="utf-8").splitlines()[-1]
        assert re.match(rf"Next: \[.*?\]\({following}", last), page


def test_the_architecture_names_files_that_exist():
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    named = re.findall(r"`(\w+/[\w/]+\.py)`", page)
    assert named
    assert [each for each in named if not (ROOT / "stategate" / each).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in map(anchor_of, headings)

"""The tutorial's code, as it stands after each section."""

import re
import runpy
import sys
import textwrap
from types import SimpleNamespace

from stategate.proof import check
from stategate.testing import call, in_order
from tests.manual import ROOT, examples

SECTIONS = {
    section.partition("\n")[0]: re.findall(r"```(?:python|diff)\n(.*?)```", section, re.DOTALL)
    for section in (ROOT / "docs/tutorial.md").read_text().split("\n## ")
}
SMALLEST, LISTING = SECTIONS["The smallest agent"]
STEPS = ("A guard", "An approval", "A promise")


def patched(source, diff):
    lines = diff.splitlines()
    old, new = ("".join(f"{e[1:]}\n" for e in lines if not e.startswith(mark)) for mark in "+-")
    assert source.count(old) == 1
    return source.replace(old, new)


def source_after(step):
    source = SMALLEST
    for each in STEPS[: STEPS.index(step) + 1]:
        for diff in SECTIONS[each]:
            source = patched(source, diff)
    return source


def load(path, source):
    path.write_text(source)
    return SimpleNamespace(**runpy.run_path(str(path)))


def give(bench, module, amount):
    script = in_order(call("give_credit", amount=amount))
    return bench.run(module.credit, {"customer": "ada", "text": "It broke."}, script)


def test_the_smallest_agent_gives_any_amount(bench, tmp_path):
    module = load(tmp_path / "credit.py", SMALLEST)
    assert len(SMALLEST.splitlines()) <= 32
    assert give(bench, module, "900.00").result.outcome == "committed"
    assert [(row.customer, row.cents) for row in bench.rows(module.credits)] == [("ada", 90_000)]


def test_the_listing_fits_a_new_project():
    worker = (ROOT / "stategate/_template/worker.py").read_text()
    assert "agents = [expense, credit]" in patched(worker, LISTING)


def test_the_guard_draws_the_line(bench, tmp_path):
    module = load(tmp_path / "credit.py", source_after("A guard"))
    assert give(bench, module, "20.01").result.outcome == "rejected"
    assert give(bench, module, "20.00").result.outcome == "committed"
    assert [row.cents for row in bench.rows(module.credits)] == [2_000]


def test_a_person_may_refuse(bench, tmp_path):
    module = load(tmp_path / "credit.py", source_after("An approval"))
    assert give(bench, module, "20.01").reject().result.state == "NOT_APPROVED"
    assert bench.rows(module.credits) == []


def test_the_promise_is_proved_and_a_slip_refutes_it(tmp_path):
    source = source_after("A promise")
    assert check(load(tmp_path / "credit.py", source).CreditGraph).ok
    slipped = load(tmp_path / "slipped.py", source.replace(" 20\n", " 200\n", 1))
    assert [each.status for each in check(slipped.CreditGraph).promises] == ["refuted"]


def test_the_tutorials_test_passes(bench, tmp_path, monkeypatch):
    module = load(tmp_path / "credit.py", source_after("A promise"))
    monkeypatch.setitem(sys.modules, "credit", module)
    tests = load(tmp_path / "test_credit.py", *SECTIONS["A test"])
    tests.test_a_large_credit_waits_for_a_person(bench)


def test_the_lines_from_the_expense_agent_are_its_own():
    [shown] = examples(ROOT / "docs/tutorial.md", "py")
    source = (ROOT / "stategate/_template/statemachines/expense.py").read_text()
    assert textwrap.indent(shown, "    ") in source

"""What a run's page says, from runs on the bench."""

import html
import re
from dataclasses import replace
from datetime import timedelta
from types import SimpleNamespace
from typing import Annotated

from sqlalchemy import Column, Integer, MetaData, Table, Text, func

import stategate as sg
from stategate.gate.audience import Person
from stategate.graph.faults import rules_of
from stategate.inbox import lists
from stategate.inbox.case import read_case
from stategate.inbox.door import Visitor
from stategate.inbox.pages import page
from stategate.inbox.telling import banner
from stategate.storage.schema import runs
from stategate.testing import Bench, call, in_order
from tests.shop import open_ticket, refunding
from workflows.refund import refund

DANA = Person("dana", reveals=True)
tips = Table("tips", MetaData(), Column("id", Text, primary_key=True), Column("cents", Integer))


class Tip(sg.Write):
    reads_as = "Tip {waiter} {amount}"
    done_as = "paid"

    waiter: sg.Id
    amount: Annotated[sg.Money, sg.Value]
    card: Annotated[str, sg.Sensitive] = ""


class Slip(sg.Fact):
    number: int
    branch: str | None = None


class Wire(sg.Effect[Slip]):
    pass


class Finish(sg.Answer):
    pass


class Round(sg.Graph):
    OPEN = sg.State(initial=True)
    PAID = sg.Commit(final=True)
    REVIEW = sg.Approval(then=PAID)

    tip = OPEN.allows(Tip)
    wire = OPEN.to(PAID, call=Wire)
    finish = OPEN.to(REVIEW, call=Finish)


class Talk(sg.Graph):
    TALKING = sg.Chat(initial=True, idle=timedelta(minutes=10))

    tip = sg.allow(Tip, Wire, review=sg.Confirmation())


tools = sg.Toolbox(tips.metadata)


@tools.body
def tip(call: Tip, db: sg.Db) -> None:
    db.insert(tips, id=call.waiter, cents=int(call.amount * 100))


@tools.body
def wire(call: Wire) -> Slip:
    raise TimeoutError


rounds = sg.Agent(name="round", graph=Round, tools=tools, instructions="Tip.")
talk = replace(rounds, name="talk", graph=Talk)
AGENTS = {each.name: rules_of(each.graph) for each in (rounds, talk, refund)}


def tipping(*amounts):
    return [call("tip", waiter=f"W-{n}", amount=x) for n, x in enumerate(amounts, 1)]


def shown(bench, run, *, typed=None, is_revealed=False):
    """The page above its details."""
    case = bench.database.read(lambda c: read_case(c, run.id, AGENTS, DANA, is_revealed))
    values = {"case": case, "run": case.run, "banner": banner(case, "dana"), "typed": typed or {}}
    values |= dict.fromkeys(("refusal", "is_refused", "is_stale", "obstacle", "temporal"))
    body = page("run", visitor=Visitor(DANA, "", False), **values).body.decode()
    return body.partition('id="main">')[2].partition('<h2 class="apart">Details')[0]


def told(bench, run):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", shown(bench, run))).split())


def listed(name, bench, query):
    found = bench.database.read(lambda c: query(c, DANA, lists.Wanted()))
    desk = SimpleNamespace(agents=[], is_caught_up=True)
    values = {"found": found, "wanted": lists.Wanted(), "link": dict, "desk": desk, "also": None}
    return page(name, **values).body.decode()


def history(bench):
    return bench.database.read(lambda c: lists.history(c, DANA, lists.Wanted())).items


def test_an_edit_shows_the_old_value_of_the_call_that_was_edited():
    run = (bench := Bench()).run(rounds, {}, in_order(*tipping("1", "900"), call("finish")))
    text = told(bench, run.revise("dana", arguments={"amount": "7"}, call=1))
    assert re.findall(r"\w+: \S+ → \S+", text) == ["Amount: 1.00 → 7.00"]


def test_the_history_masks_an_edits_secret_in_its_note():
    run = (bench := Bench()).run(rounds, {}, in_order(*tipping("1"), call("finish")))
    run.revise("dana", "Use 4111222233334444", {"card": "4111222233334444"})
    assert "4111222233334444" not in str(history(bench))


def test_every_call_stands_above_the_buttons():
    last = call("tip", waiter="W-5", amount="9000", card="4111222233334444")
    moves = in_order(*tipping("1", "2", "3", "4"), last, call("finish"))
    run = (bench := Bench()).run(rounds, {}, moves)
    above = told(bench, run).partition("Approve")[0]
    assert "Tip W-4 4.00 Tip W-5 9,000.00 Why" in above
    assert "unchecked For “Tip W-5 9,000.00” Card: •••" in above


def test_a_reveal_leaves_no_mask_that_would_count_as_an_unsaved_change():
    moves = in_order(call("tip", waiter="W-1", amount="1", card="4111222233334444"), call("finish"))
    run = (bench := Bench()).run(rounds, {}, moves)
    typed = {
        "was.1.card": "•••",
        "text.1.card": "•••",
        "was.1.amount": "1.00",
        "amount.1.amount": "8",
    }
    body = shown(bench, run, typed=typed, is_revealed=True)
    assert 'name="text.1.card" value="4111222233334444"' in body
    assert 'name="amount.1.amount" value="8"' in body


def test_a_smaller_refund_after_a_send_back_is_not_called_unpaid():
    def obeying(turn):
        smaller = call("execute_refund", amount="300.00", reason="As asked.")
        return smaller if "Make it" in turn.text else refunding("780.00")(turn)

    run = (bench := Bench()).run(refund, open_ticket(bench.database), obeying)
    text = told(bench, run.revise("dana", "Make it 300"))
    assert "instead, which needed no approval. Refund 300.00 to Ada." in text


def test_an_approval_that_did_not_commit_is_not_called_paid():
    run = (bench := Bench()).run(talk, {}, in_order(*tipping("1"), "It failed.")).say("Tip.")
    bench.insert(tips, {"id": "W-1", "cents": 5})
    assert "but it was not paid" in told(bench, run.approve("dana"))
    assert "but it was not paid" in told(bench, run.sleep(timedelta(hours=1)))


def test_a_conversations_requests_are_kept_apart():
    first, second = tipping("1", "2")
    run = (bench := Bench()).run(talk, {}, in_order(first, "Done.", second, "Not done."))
    assert "You approved this, and it was paid" in told(bench, run.say("Tip.").approve("dana"))
    text = told(bench, run.say("Again."))
    assert "You approved an earlier request" in text
    assert "Dana approved an earlier request" in text
    assert "under way" not in told(bench, run.reject("dana"))

    run.sleep(timedelta(hours=1))
    badges = re.findall(r'class="badge[^>]*>([^<]*)', listed("history", bench, lists.history))
    assert badges == ["Not done", "Done"]


def test_a_frozen_run_is_listed_in_plain_words_and_says_how_much_it_wants():
    bench = Bench()
    bench.run(replace(rounds, budget=sg.Budget(hops=1)), {}, in_order(*tipping("1", "2")))
    run = bench.run(replace(rounds, budget=sg.Budget(value=50)), {}, in_order(*tipping("2000")))
    body = listed("waiting", bench, lists.waiting)
    assert ("used up its tries" in body, "hops" in body, "staged" in body) == (True, False, False)
    assert "move 2,000.00 in all, and one run may move 50.00" in told(bench, run)


def test_an_optional_text_of_a_result_is_typed_as_text():
    run = (bench := Bench()).run(rounds, {}, in_order(call("wire")))
    assert "Number (if it arrived; JSON) Branch (if it arrived)" in told(bench, run)


def test_the_list_names_a_guard_without_its_variables():
    bench = Bench()
    bench.run(refund, open_ticket(bench.database), refunding("780.00"))
    old, new = "needs_review: amount 780.00 is over 500.00", "is_odd holds for call.amount 780.00"
    bench.execute(runs.update().values(status=func.replace(runs.c.status, old, new)))
    assert "The rule “is odd” holds." in listed("waiting", bench, lists.waiting)

"""The ways round a promise that the gate itself opens, and the findings that need no promise."""

from decimal import Decimal
from textwrap import indent

import pytest

from stategate import Budget
from stategate.proof import WorstCase, check
from tests.proof.graphs import graph_of

PARTS = """
class Given(Fact):
    said: Annotated[str, UserWords]
class Risk(Fact):
    score: int
class Rate(Fact):
    ttl = timedelta(minutes=1)
    score: int
class Card(Fact):
    read_once = True
    rank: int
class Deal(Read[Card]): pass
class Names(Fact):
    names: list[Id]
class Assess(Read[Risk]): pass
class Quote(Read[Rate]): pass
class ListNames(Read[Names]): pass
class Pay(Write):
    amount: Annotated[Money, Value]
class Guess(Pay):
    sure: Annotated[float, Confidence(ask_below=0.8)]
class Drop(Write):
    name: Annotated[Id, Origin(Names)]
class Mail(Effect):
    to: Annotated[str, Origin(UserWords)]
class Hold(Write[Risk]): pass
class Give(Write):
    amount: Annotated[Money, Value]
class Scored(Write):
    score: Annotated[int, Bound(Risk, "score")]

def small(call: Pay): return call.amount <= 500
def below(call: Pay): return call.amount < 500
def large(call: Pay): return call.amount > 500
def not_below(call: Pay): return call.amount >= 500
def gives_more(call: Give): return call.amount > 500
def gives_much(call: Give): return call.amount > 400
def said_yes(words: Words): return any("yes" in each for each in words)
def has_spoken(words: Words): return len(words) > 0
def is_sure(call: Guess): return call.sure >= 0.8
def safe(risk: Risk): return risk.score < 50
def risky(risk: Risk): return risk.score > 50
def cheap(rate: Rate): return rate.score < 50
def safe_now(risk: Annotated[Risk, Fetched(Assess)]): return risk.score < 50
def is_scored(risk: Risk): return risk.score == risk.score
def unless_risky(risk: Risk | None): return risk is None or risk.score < 50
def same_score(call: Scored, risk: Risk): return call.score == risk.score
def is_low(card: Card): return card.rank < 5
def is_early(now: Now): return now.hour < 12
def was_early(asked: ProposedAt): return asked.hour < 12
LIMIT = Limit("daily", Pay, at_most=1, window=timedelta(days=1))
"""
ASKING = """
ASK = {kind}(); END = State(final=True)
approve = ASK.to(DONE); reject = ASK.to(END); expire = ASK.to(END)
"""


def report_for(folder, moves, promise="", *, kind="Approval", commit="final=True", **options):
    lines = ["input = Given", "A = State(initial=True)", f"DONE = Commit({commit})"]
    lines += [f"{name} = State()" for name in "BCDS" if f"{name}." in moves]
    lines += [ASKING.format(kind=kind)] if "ASK" in moves else []
    lines += [
        f"m{n} = {each}" if "=" not in each.split("(")[0] else each for n, each in _split(moves)
    ]
    body = indent("\n".join([*lines, f"promises = [{promise}]"]), "    ")
    return check(graph_of(folder, PARTS, f"class Case(Graph):\n{body}"), **options)


def _split(moves):
    return enumerate(each.strip() for each in moves.split(";"))


def story(report):
    assert report.promises[0].status == "refuted", report
    return "\n".join(report.promises[0].counterexample)


def is_proved(report):
    return [each.status for each in report.promises] == ["proved"]


def test_an_edit_replaces_the_last_call(tmp_path):
    moves = "A.to(B, call=Assess); B.to(ASK, call=Scored, when=safe); B.to(ASK, call=Pay)"
    assert is_proved(report_for(tmp_path, moves, "AtMost('x', 1, Write)"))


def test_a_guard_on_the_way_holds_at_the_commit_even_after_an_edit(tmp_path):
    moves = "A.to(B, call=Assess); B.to(C, when=safe); C.to(ASK, call=Pay, when=is_scored)"
    assert is_proved(report_for(tmp_path, moves, "Always('x', Pay, holds=safe)"))


@pytest.mark.parametrize(
    ("moves", "commit"),
    [
        # before an earlier commit, on dropped work, and before a staged write
        (
            "B.to(C, when=safe); C.to(DONE, call=Pay); DONE.to(C, loop=True); C.to(ASK, call=Give)",
            "",
        ),
        (
            "B.to(C, call=Mail, when=safe); C.to(ASK, call=Pay); revise = ASK.to(C, loop=True)",
            "final=True",
        ),
        ("B.to(C, when=safe); C.allows(Pay); C.to(DONE, call=Mail)", "final=True"),
        (
            "B.to(C, when=safe); C.to(D, call=Give); D.to(DONE, call=Pay, when=is_scored)",
            "final=True",
        ),
    ],
)
def test_a_guard_that_the_commit_does_not_check_proves_nothing(tmp_path, moves, commit):
    promise = "Always('x', Pay, holds=safe)"
    report = report_for(tmp_path, f"A.to(B, call=Assess); {moves}", promise, commit=commit)
    assert "by the commit, assess() gives score=50" in story(report)


def test_a_fact_that_is_read_once_holds_for_the_whole_run(tmp_path):
    moves = "A.to(B, call=Deal); B.to(C, when=is_low); C.to(DONE, call=Pay); DONE.to(C, loop=True)"
    moves += "; C.to(ASK, call=Give)"
    assert is_proved(report_for(tmp_path, moves, "Always('x', Pay, holds=is_low)", commit=""))


def test_a_deadline_that_was_met_may_have_passed_by_the_commit(tmp_path):
    moves, promise = "A.to(ASK, call=Pay, when={})", "Always('x', Pay, holds={})"
    for guard in ("is_early", "was_early"):
        assert is_proved(report_for(tmp_path, moves.format(guard), promise.format(guard)))
    late = report_for(tmp_path, moves.format("was_early"), promise.format("is_early"))
    assert "checked again: pay(" in story(late)


def test_the_commit_checks_the_old_arguments_against_new_facts(tmp_path):
    moves, promise = (
        "A.to(B, call=Assess); B.to(DONE, call=Scored, when={})",
        "Always('x', Scored, holds=same_score)",
    )
    assert "checked again: scored()" in story(report_for(tmp_path, moves.format("safe"), promise))
    assert is_proved(report_for(tmp_path, moves.format("same_score"), promise))


def test_what_a_write_returned_stands_until_the_commit_and_may_differ_after_it(tmp_path):
    moves = "A.to(S, call=Hold); S.to(B, when=safe); B.to(C, call=Pay)"
    moves += "; C.to(D, when=safe); C.to(ASK, when=risky); D.to(DONE)"
    assert is_proved(report_for(tmp_path, moves, "Never('x', ASK)"))
    moves = "A.to(S, call=Hold); S.to(DONE, when=is_scored); DONE.to(B, when=risky)"
    moves += "; DONE.to(ASK, when=safe, loop=True); B.to(END)"
    assert story(report_for(tmp_path, moves, "Never('x', B)", commit=""))


def test_a_guard_and_a_promise_hear_the_same_words(tmp_path, capfd):
    moves, promise = "A.to(DONE, call=Pay, when={})", "Always('x', Pay, holds={})"
    assert is_proved(report_for(tmp_path, moves.format("said_yes"), promise.format("has_spoken")))
    assert story(report_for(tmp_path, moves.format("has_spoken"), promise.format("said_yes")))
    assert capfd.readouterr() == ("", "")  # z3 would warn of the quantifier


def test_a_recheck_does_not_see_a_fact_that_came_later(tmp_path):
    moves = "A.to(B, call=Pay, when=unless_risky); B.to(DONE, call=Assess)"
    assert is_proved(report_for(tmp_path, moves, "Always('x', Pay, holds=unless_risky)"))


def test_a_fact_holds_until_it_is_read_again(tmp_path):
    moves = "A.to(B, call=Assess); B.to(C, when=safe); C.to(DONE, call=Pay)"
    promise = "Always('x', Pay, holds=safe)"
    assert is_proved(report_for(tmp_path, moves, promise))
    assert "score=50" in story(report_for(tmp_path, moves + "; C.allows(Assess)", promise))


@pytest.mark.parametrize(("read", "guard"), [("Quote", "cheap"), ("Assess", "safe_now")])
def test_a_fresh_fact_holds_only_within_its_decision(tmp_path, read, guard):
    promise = f"Always('x', Pay, holds={guard})"
    moves = f"A.to(B, call={read}); B.to(C, when={guard}); C.to(DONE, call=Pay, when=[{{}}])"
    assert "the gate reads" in story(report_for(tmp_path, moves.format(""), promise))
    assert is_proved(report_for(tmp_path, moves.format(guard), promise))


def test_a_loop_is_not_bounded_by_the_hop_limit(tmp_path):
    moves = "A.allows(Pay); A.to(DONE, call=Assess)"
    assert story(report_for(tmp_path, moves, "AtMost('x', 20, Pay)")).count("pay(") == 21


def test_commits_add_up_and_what_is_sent_back_does_not(tmp_path):
    moves, promise = "A.to(ASK, call=Pay); revise = ASK.to(A, loop=True)", "AtMost('x', 1, Pay)"
    assert is_proved(report_for(tmp_path, moves, promise))
    again = report_for(tmp_path, moves + "; DONE.to(A, loop=True)", promise, commit="")
    assert story(again).count("commit") == 2


def test_a_confirmation_is_no_review(tmp_path):
    moves = "A.to(ASK, call=Pay)"
    assert story(report_for(tmp_path, moves, "Reviewed('x', Pay)", kind="Confirmation"))
    assert is_proved(report_for(tmp_path, moves, "Confirmed('x', Pay)", kind="Confirmation"))
    assert is_proved(report_for(tmp_path, moves, "Reviewed('x', Pay)"))


def test_limits_and_doubts_lead_to_a_person(tmp_path):
    moves, never = "A.to(DONE, call={}); escalate = A.to(ASK)", "Never('x', ASK)"
    limited = {"moves": moves.format("Pay"), "commit": "final=True, limits=[LIMIT]"}
    assert "the limit daily" in story(report_for(tmp_path, promise=never, **limited))
    assert is_proved(report_for(tmp_path, promise=never, people=False, **limited))
    assert "below 0.8" in story(report_for(tmp_path, moves.format("Guess"), never))
    assert is_proved(
        report_for(tmp_path, moves.format("Guess"), "Reviewed('x', Guess, unless=is_sure)")
    )


def test_a_counterexample_meets_the_origin_rules(tmp_path):
    moves = "A.to(B, call=ListNames); B.to(C, call=Drop); C.to(DONE, call=Mail)"
    assert "the user says" in story(report_for(tmp_path, moves, "Reviewed('x', [Drop, Mail])"))
    moves = "A.allows(ListNames); A.to(DONE, call=Drop)"
    assert is_proved(report_for(tmp_path, moves, "Never('x', Drop, before=ListNames)"))


def test_several_reads_all_come_before_their_transition(tmp_path):
    moves = "A.to(B, call=[Assess, Quote]); B.to(DONE, call=Pay)"
    assert is_proved(report_for(tmp_path, moves, "Never('x', Pay, before=[Assess, Quote])"))
    assert story(report_for(tmp_path, moves, "Never('x', Quote, before=Assess)")).endswith(
        "quote()"
    )
    assert is_proved(report_for(tmp_path, moves, "Never('x', Effect)"))


@pytest.mark.parametrize(
    ("moves", "kinds", "says"),
    [
        ("A.to(DONE, call=Pay, when=below); A.to(ASK, call=Pay, when=large)", "gap", "=500.00"),
        ("A.to(DONE, call=Pay, when=below); A.to(ASK, call=Give, when=gives_more)", "gap", "=500"),
        ("A.to(B, call=Assess); B.to(DONE, when=safe); B.to(ASK, when=risky)", "gap", "score=50"),
        (
            "A.to(DONE, call=Pay, when=small); A.to(ASK, call=Pay, when=not_below)",
            "overlap",
            "=500.00",
        ),
        ("A.to(DONE, call=Pay); A.to(DONE, call=Assess, when=safe)", "dead", "safe can never hold"),
        (
            "A.to(B, call=Assess); B.to(C, when=safe); C.to(DONE, when=risky)",
            "trap dead unreachable",
            "C cannot be left",
        ),
        ("A.to(B, call=Assess); B.to(DONE); B.to(A)", "definition", "not declared"),
    ],
)
def test_findings_need_no_promise(tmp_path, moves, kinds, says):
    report = report_for(tmp_path, moves)
    assert {each.kind for each in report.faults} == set(kinds.split())
    assert any(says in each.message for each in report.faults)
    assert not report.ok


def test_two_tools_may_overlap_since_the_model_chooses(tmp_path):
    moves = "A.to(DONE, call=Pay, when=below); A.to(ASK, call=Give, when=gives_much)"
    assert report_for(tmp_path, moves).ok


@pytest.mark.parametrize(
    "promise",
    [
        "'no refunds'",
        "AtMost('x', 1, Mail)",
        "AtMost('x', -1, Pay)",
        "Never('x', 'pay')",
        "Never('x', [])",
        "Never('x', A), Never('x', DONE)",
        "NeverOffered('x', Pay, during=State())",
        "Always('x', Pay, holds=lambda: True)",
    ],
)
def test_a_promise_about_nothing_is_a_fault(tmp_path, promise):
    report = report_for(tmp_path, "A.to(DONE, call=Pay)", promise)
    assert [each.kind for each in report.faults] == ["promise"]
    assert all(each.status == "unknown" for each in report.promises)


def test_the_worst_case_adds_up_along_a_path_and_stops_at_the_budget(tmp_path):
    moves = "A.to(B, call=Pay, when=small); B.to(DONE, call=Pay, when=below); A.to(ASK, call=Guess)"
    moves += "; escalate = B.to(ASK)"
    assert report_for(tmp_path, moves).worst_case == WorstCase(2, Decimal("999.99"))
    moves = "A.allows(Pay, when=small); A.to(DONE, call=Assess)"
    assert report_for(tmp_path, moves).worst_case == WorstCase(8, None)
    budget = Budget(hops=3, value=Decimal(700))
    assert report_for(tmp_path, moves, budget=budget).worst_case == WorstCase(3, Decimal(700))

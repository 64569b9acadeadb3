"""The prover against exhaustive execution, on seeded random graphs."""

from collections import Counter
from random import Random

from stategate.graph.faults import find_faults
from stategate.graph.rules import Rules
from stategate.proof import check
from tests.proof.exhaustive import broken_in_some_run
from tests.proof.graphs import graph_of

PARTS = """
Bit = Annotated[int, Field(ge=0, le=1)]
class Given(Fact): n: Bit
class Seen(Fact): n: Bit
class Receipt(Fact): n: Bit
class See(Read[Seen]): pass
class Pay(Write): n: Bit
class Book(Write[Receipt]): n: Bit
class Say(Answer): n: Bit

def low(call: Pay | Book | Say): return call.n == 0
def high(call: Pay | Book | Say): return call.n > 0
def covered(call: Pay | Book | Say, seen: Seen): return call.n <= seen.n
def fetched(call: Pay | Book | Say, seen: Annotated[Seen, Fetched(See)]): return call.n <= seen.n
def raising(call: Pay | Book | Say, given: Given): return call.n // given.n == 0
def given(given: Given): return given.n == 1
def seen(seen: Seen): return seen.n == 1
def unseen(seen: Seen | None): return seen is None or not seen.n
def said(say: Say): return say.n == 1
def booked(receipt: Receipt): return receipt.n == 1
"""
ON_CALLS = ["low", "high", "covered", "fetched", "raising"]
ON_FACTS = ["given", "seen", "unseen", "said", "booked"]
MILESTONES = ["See", "Pay", "Book", "Say", "Commit", "B", "C", "ASK", "DONE"]


def random_graph(dice):
    pick = dice.choice

    def guards(names):
        return f"[{', '.join(dice.sample(names, pick([0, 1, 1, 2])))}]"

    def call(source, tool, target):
        when = guards(ON_FACTS if tool == "See" else ON_CALLS + ON_FACTS)
        return f"{source}.to({target}, call={tool}, when={when}, loop=True)"

    goes_on = dice.random() < 0.5
    limit = "Limit('l', Write, at_most=1, window=timedelta(1))"
    taken = pick([ON_CALLS, ON_CALLS + ON_FACTS])
    first = pick(taken)
    lines = [
        "input = Given",
        "A, B, C, END = State(initial=True), State(), State(), State(final=True)",
        f"ASK = {pick(['Approval', 'Approval', 'Confirmation'])}()",
        f"DONE = Commit(final={not goes_on}, limits=[{pick([limit, ''])}])",
        f"see = A.to(B, call=See, when={pick(['[]', '[]', 'given'])})",
        f"other = {call('A', pick(['Say', 'Book', 'Pay']), pick('ABC'))}",
        f"pay = B.to({pick(['DONE', 'DONE', 'ASK', 'C'])}, call=Pay, when={first}, loop=True)",
        f"more = {call('B', pick(['Pay', 'Book', 'Book', 'See']), pick(['ASK', 'C', 'B']))}",
        f"branch = C.to({pick(['DONE', 'ASK'])}, when={guards(ON_FACTS)}, loop=True)",
        f"escalate = {pick('BC')}.to(ASK)",
        "approve = ASK.to(DONE)",
        f"reject = ASK.to({pick(['END', 'END', 'A'])}, loop=True)",
        "expire = ASK.to(END)",
        f"revise = ASK.to({pick('ABC')}, loop=True)",
        f"again = DONE.to({pick('AB')}, loop=True)" if goes_on else "",
        "promises = (",
        "    Never('order', {}, before={}),".format(*dice.sample(MILESTONES, 2)),
        f"    Never('never', {pick(MILESTONES)}),",
        f"    NeverOffered('offer', {pick(['Pay', 'Book'])}, during={pick('AB')}),",
        f"    Always('always', Pay, holds={pick([first, first, pick(ON_CALLS + ON_FACTS)])}),",
        f"    {pick(['Reviewed', 'Confirmed'])}('person', Write, unless={guards(taken)}),",
        f"    AtMost('count', {pick([0, 1, 1, 2])}, {pick(['Pay', 'Write'])}),",
        ")",
    ]
    return "\n    ".join(["class Random(Graph):", *lines])


def random_short_graph(dice):
    pick = dice.choice

    def some(names, counts):
        return ", ".join(dice.sample(names, pick(counts)))

    def guards(names):
        return f"when=[{some(names, [0, 0, 1])}], unless=[{some(names, [0, 0, 1, 2])}]"

    def review(names):
        half = f".{pick(['when', 'unless'])}({some(names, [1, 1, 2])})"
        return pick(["None", "ASK", f"ASK{half}", f"ASK{half}", f"Approval(){half}"])

    anything, line = ON_CALLS + ON_FACTS, some(ON_CALLS + ON_FACTS[:3], [1, 1, 2])
    limit = f"Limit('l', Write, at_most=1, window=timedelta(1), hard={pick([True, False])})"
    reviewed = f"review=ASK.{pick(['unless', 'unless', 'when'])}({line})"
    if in_no_order := dice.random() < 0.4:
        ways = [
            "see = allow(See)",
            f"pay = allow(Pay, {guards(anything)}, {reviewed})",
            f"book = allow(Book, {guards(anything)}, review={review(anything)})",
            "say = allow(Say)",
        ]
    else:
        ways = [
            "B, C = State(), State()",
            f"see = A.to(B, call=See, unless=[{pick(['', '', 'given'])}])",
            f"other = A.to(B, call={pick(['Say', 'Book'])})",
            f"pay = B.to(DONE, call=Pay, when=[{some(anything, [1, 2])}], {reviewed})",
            "rest = B.to(C, call=Pay, otherwise=True)",
            f"branch = C.to(DONE, when=[{some(ON_FACTS, [1, 2])}], review={review(ON_FACTS)})",
            f"last = C.to(DONE, otherwise=True, review={review(ON_FACTS)})",
        ]
    lines = [
        "input = Given",
        "A = State(initial=True)",
        f"ASK = {pick(['Approval', 'Approval', 'Confirmation'])}()",
        f"DONE = Commit(final={not in_no_order}, limits=[{pick([limit, ''])}])",
        *ways,
        "promises = (",
        "    Never('order', {}, before={}),".format(*dice.sample([*MILESTONES[:5], "ASK"], 2)),
        f"    Always('always', Pay, holds={pick(anything)}),",
        f"    {pick(['Reviewed', 'Confirmed'])}('line', Pay, unless=[{line}]),",
        f"    Confirmed('person', Write, unless=[{some(anything, [0, 1])}]),",
        f"    AtMost('count', 1, {pick(['Pay', 'Write'])}),",
        ")",
    ]
    return "\n    ".join(["class Random(Graph):", *lines])


def compare(folder, seeds, choices, make=random_graph):
    """How often each status was given, to promises that some short run breaks and to the rest."""
    tally = Counter()
    for seed in seeds:
        dice = Random(seed)
        while find_faults(rules := Rules(graph_of(folder, PARTS, source := make(dice)))):
            pass
        broken = broken_in_some_run(rules, choices)
        for proof in check(rules.graph).promises:
            assert not (proof.name in broken and proof.status == "proved"), (seed, proof, source)
            tally[proof.name in broken, proof.status] += 1
    return tally


def test_no_promise_that_a_run_breaks_is_proved(tmp_path):
    tally = compare(tmp_path, range(24), choices=3)
    assert tally[False, "proved"] >= 50  # it is not safe merely by proving nothing
    assert tally[True, "refuted"] >= 60
    assert tally[True, "unknown"] + tally[False, "unknown"] <= 5


def test_nor_is_one_of_a_graph_in_short_form(tmp_path):
    tally = compare(tmp_path, range(8), choices=3, make=random_short_graph)
    assert tally[False, "proved"] >= 10
    assert tally[True, "refuted"] >= 10

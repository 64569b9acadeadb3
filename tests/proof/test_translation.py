"""What a guard implies, asked through `check`: the guard is `when`, the promise is `holds`."""

import pytest

from stategate.proof import check
from tests.proof.graphs import graph_of

PARTS = """
import functools, random
LINE = Decimal("500.00")
CODES = frozenset({"EUR", "USD"})
MUTABLE = ["EUR"]
REBOUND = 5
variable = 5
def rebind():
    global REBOUND
    REBOUND = 7
    alias = MUTABLE
    alias.append('USD')
RATES = {'buy': [1], 'sell': [2]}
def emptied(names):
    names.clear()
    return True
def with_fee(amount, fee=Decimal("0.50")):
    total = amount + fee
    if total > 100:
        return total + 1
    return total
def negated(function):
    @functools.wraps(function)
    def wrapper(n): return not function(n)
    return wrapper
@negated
def is_small(n): return n < 5
class Tier(StrEnum):
    GOLD = "gold"
    PLAIN = "plain"
class Column:
    max_length = 3
class Line(Fact):
    name: Id
    size: int
class Given(Fact):
    day: date
    at: AwareDatetime
    names: list[Id]
    lines: list[Line]
    cap: Money | None
    code: Annotated[str, Field(pattern=r"^[A-Z]{2}\\d{4}$")]
    label: Annotated[str, Column()]
    extra: dict[str, int]
    bumped: Annotated[int, Field(le=5), AfterValidator(lambda n: n + 1)]
    @property
    def is_capped(self): return self.cap is not None
class Pay(Write):
    amount: Annotated[Money, Field(le=1000)]
    n: int
    ratio: float
    text: str
    tier: Tier
    side: Literal["buy", "sell"]
    code: Annotated[str, Bound(Given, "code")]
"""
GRAPH = """
def guard(c: Pay, g: Given, now: Now): return {when}
def condition(c: Pay, g: Given, now: Now): return {holds}
class Case(Graph):
    input = Given
    A, B = State(initial=True), Commit(final=True)
    pay = A.to(B, call=Pay, when=guard)
    promises = (Always("it", Pay, holds=condition),)
"""
PROVED = [
    ("True", "0 <= c.amount <= 1000 and c.code == g.code"),
    ("c.amount < LINE", "c.amount <= Decimal('499.99')"),
    ("with_fee(c.amount) <= 200", "c.amount <= Decimal('198.50')"),
    ("c.amount / 100 * 3 < 3", "c.amount < 100"),
    ("c.n // -2 == 3 and c.n % 2", "False"),  # that is an int, not True
    ("c.n // -2 == 3 and c.n % -2 == -1", "c.n == -7"),
    ("10 // c.n >= 0", "c.n != 0"),
    ("max(abs(c.n), 2) < 3", "-3 < c.n < 3 and min(c.n, 1) <= 1"),
    ("c.text in CODES", "c.text != 'GBP' and len(c.text) == 3"),
    ("c.text.startswith(('ab', 'ac'))", "'a' in c.text"),
    ("c.tier is not Tier.GOLD and c.side != 'buy'", "c.tier == 'plain' and c.side in ['sell']"),
    ("c.amount <= g.cap", "g.is_capped"),
    ("g.cap is None or c.amount <= g.cap", "c.amount <= (g.cap or 1000)"),
    ("c.text in g.names", "len(g.names) > 0 and any(n == c.text for n in g.names)"),
    ("all(x.size < c.n for x in g.lines)", "not any(x.size > c.n for x in g.lines)"),
    ("(now.date() - g.day).days <= 90", "now.date() - g.day < timedelta(days=91)"),
    ("now - g.at < timedelta(hours=1) and now.weekday() < 5", "g.at > now - timedelta(hours=2)"),
    ("c.n in RATES[c.side]", "0 < c.n < 3"),
    ("sum(abs(x.size) for x in g.lines) <= 9", "all(x.size < 10 for x in g.lines)"),
    ("set(g.names) <= set(g.extra)", "all(n in g.extra for n in g.names)"),
    ("c.text.title().zfill(4) in sorted(g.names)", "c.text.title().zfill(4) in sorted(g.names)"),
    ("c.ratio < 0.25", "c.ratio < 0.5"),
    ("c.n < 5 and random.random() < 2", "c.n < 6"),
    ("g.extra.get('a') and c.n < 5", "c.n < 6"),
]
REFUTED = [
    ("c.amount <= Decimal('500.01')", "c.amount <= LINE", "amount=500.01"),
    ("c.amount <= 0.1", "c.amount < Decimal('0.1')", "amount=0.10"),  # the float is above a tenth
    ("c.n != 1", "10 // c.n < 99", "n=0"),  # a condition that raises does not hold
    ("g.cap is None or c.amount <= g.cap", "c.amount <= g.cap", "cap=None"),
    ("c.text in g.names", "c.text == 'a'", "names=['"),
    ("any(x.size > 7 for x in g.lines)", "c.n > 0", "'size': 8"),
    ("c.side == 'sell'", "c.tier == Tier.GOLD", "tier='plain'"),
    ("now.hour < 9", "now.hour < 8", " 08:"),
    ("c.n < 5 or str(c.n) != ''", "c.n < 5", "n=5"),
]
NEVER_PROVED = [
    ("c.text in MUTABLE", "c.text == 'EUR'"),
    ("len(g.names) > 0 and emptied(g.names) and len(g.names) == 0", "False"),
    ("c.n < REBOUND", "c.n < 5"),
    ("c.n < variable", "c.n < 5"),
    ("is_small(c.n)", "c.n < 5"),
    ("True", "g.bumped <= 5"),
    ("True", "len(g.label) <= 3"),  # Pydantic ignores a marker that is not its own
    ("round(c.amount) <= 500", "c.amount <= 500"),
    ("c.ratio > 0", "c.ratio + 1 > 1"),
    ("c.n > 0", "c.n + c.amount + Decimal('0.01') > c.n + c.amount"),
    ("c.n > 0", "Decimal(c.n) / 3 * 3 == c.n"),
    ("random.random() < 0.5", "guard(c, g, now)"),
    ("(c := g) is g", "c.amount < 5"),
    ("True", "g.day + timedelta(days=1) > g.day"),
]


def report_for(folder, when, holds):
    return check(graph_of(folder, PARTS, GRAPH.format(when=when, holds=holds)))


@pytest.mark.parametrize(("when", "holds"), PROVED)
def test_what_follows_is_proved(tmp_path, when, holds):
    report = report_for(tmp_path, when, holds)
    assert report.promises[0].status == "proved"
    assert bool(report.faults) == (holds == "False")  # so the guard can hold


@pytest.mark.parametrize(("when", "holds", "shown"), REFUTED)
def test_what_does_not_follow_is_refuted(tmp_path, when, holds, shown):
    proof = report_for(tmp_path, when, holds).promises[0]
    assert proof.status == "refuted"
    assert shown in "\n".join(proof.counterexample)


@pytest.mark.parametrize(("when", "holds"), NEVER_PROVED)
def test_what_only_seems_to_follow_is_not_proved(tmp_path, when, holds):
    assert report_for(tmp_path, when, holds).promises[0].status != "proved"


def test_an_unconfirmed_counterexample_is_unknown_and_names_the_code(tmp_path):
    report = report_for(tmp_path, "c.text in MUTABLE", "c.text == 'EUR'")
    assert (report.promises[0].status, report.ok) == ("unknown", False)
    assert report.not_understood[0].endswith(": MUTABLE")


def test_source_that_is_not_the_running_code_proves_nothing(tmp_path):
    graph = graph_of(tmp_path, PARTS, GRAPH.format(when="c.n < 9", holds="c.n < 5"))
    (file,) = tmp_path.glob("*.py")
    file.write_text(file.read_text().replace("c.n < 9", "c.n < 4"))
    assert check(graph).promises[0].status != "proved"


WIDER = """
class Open(StrEnum):
    A = "a"
    @classmethod
    def _missing_(cls, value):
        member = str.__new__(cls, value)
        member._name_ = member._value_ = value
        return member
class Given(Fact): pass
class Pay(Write):
    x: {kind}
"""


@pytest.mark.parametrize(
    ("kind", "status"),
    [
        ("Annotated[Literal['a'], AfterValidator(lambda v: v)]", "proved"),
        ("Open", None),
        ("Annotated[Literal['a'], AfterValidator(lambda v: v + 'b')]", None),
        ("Annotated[Literal['a'], WrapValidator(lambda v, check: v)]", None),
        ("Annotated[Literal['a'], PlainValidator(lambda v: v)]", None),
        ("SkipValidation[Literal['a']]", None),
        ("Literal['a'] = Field('b', validate_default=False)", None),
    ],
)
def test_a_type_that_takes_more_than_it_lists_proves_nothing(tmp_path, kind, status):
    source = GRAPH.format(when="True", holds="c.x == 'a'")
    report = check(graph_of(tmp_path, WIDER.format(kind=kind), source))
    assert (report.promises[0].status == "proved") == (status == "proved")

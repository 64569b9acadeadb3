"""What a guard implies, asked through `check`: the guard is `when`, the promise is `holds`."""

import pytest

from stategate.proof import check
from stategate.proof.solver import Solver
from stategate.proof.terms import no
from stategate.proof.translate import translate
from tests.proof.graphs import HEADER, graph_of, load

PARTS = """
import functools, random, re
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
def no_repeats(names):
    seen = set()
    for each in names:
        if each in seen: return False
        seen.add(each)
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
    @classmethod
    def most(cls): return REBOUND
    @classmethod
    def usual(cls): return cls.PLAIN
    @functools.cache
    def least(self): return REBOUND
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
    ("c.tier is c.tier.usual()", "c.tier == 'plain'"),
    ("g.cap % 5 == 0 and g.cap // 5 > 1", "g.cap != 12 and g.cap >= 10"),
    ("not set(g.names) & set(g.extra)", "set(g.extra).isdisjoint(g.names)"),
    ("bool(re.match(r'^/srv/[a-z/]+$', c.text))", "'..' not in c.text and c.text.startswith('/')"),
    ("no_repeats(g.names)", "len(set(g.names)) == len(g.names)"),
    ("g.cap % 5 == 0", "g.cap == int(g.cap)"),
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
    ("c.text[:2] == 'FR' and c.text[2:].isdigit()", "len(c.text) != 22", "FR11"),
    ("now.hour < 9", "now.hour < 8", " 08:"),
    ("c.n < 5 or str(c.n) != ''", "c.n < 5", "n=5"),
]
NEVER_PROVED = [
    ("c.text in MUTABLE", "c.text == 'EUR'"),
    ("len(g.names) > 0 and emptied(g.names) and len(g.names) == 0", "False"),
    ("c.n < REBOUND", "c.n < 5"),
    ("c.n < c.tier.most()", "c.n < 5"),
    ("c.n < c.tier.least()", "c.n < 5"),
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


OBJECTS = """
from zoneinfo import ZoneInfo
class Part(BaseModel):
    n: Annotated[int, Field(le=1)]
class Special(Part): pass
def grow(parts): parts.append(Part(n=1))
def lent(parts):
    grow(parts)
    return parts
def filled(parts):
    if not len(parts): raise ValueError(f"none on {date.today()}")
    return parts
def in_berlin(text): return datetime.fromisoformat(text).astimezone(ZoneInfo("Europe/Berlin"))
class Changed(BaseModel):
    n: Annotated[int, Field(le=1)]
    @model_validator(mode="after")
    def settled(self):
        self.bump()
        return self
    def bump(self): self.n += 1
Few = Annotated[list[Part], Field(max_length=1)]
class Given(Fact):
    picked: Annotated[Part, BeforeValidator(lambda given: Special(**given))]
    listed: Annotated[Few, BeforeValidator(lambda given: given or [])]
    grown: Annotated[Few, AfterValidator(lent)]
    checked: Annotated[Few, AfterValidator(filled)]
    at: Annotated[AwareDatetime, BeforeValidator(in_berlin)]
    changed: Changed
"""


def always_holds(module, holds="holds"):
    solver = Solver()
    record = solver.scope("given").record("", module.Given)
    fails = no(translate(getattr(module, holds), {"g": record}).yes)
    return not solver.allows(frozenset(), [solver.claim(fails, [record.scope])])


@pytest.mark.parametrize(
    ("holds", "is_true"),
    [
        ("len(g.listed) <= 1 and len(g.checked) <= 1", True),
        ("not isinstance(g.picked, Special)", False),
        ("len(g.grown) <= 1", False),
        ("g.changed.n <= 1", False),
        ("not 5 < g.at.year < 9000 or (g.at + timedelta(days=1)).hour == g.at.hour", None),
    ],
)
def test_an_object_that_a_validator_makes_or_lends_may_be_anything(tmp_path, holds, is_true):
    module = load(tmp_path, f"{HEADER}{OBJECTS}def holds(g): return {holds}")
    assert always_holds(module) == bool(is_true)


@pytest.mark.parametrize(
    ("change", "stays"),
    [
        ("CODES.append('a')", True),
        ("def show(): return ', '.join(CODES)", True),
        ("import atexit\natexit.register(CODES.append, 'b')", False),
        ("def later(desk): desk.issue(CODES)", False),
        ("def put(*lists): lists[0].append('b')\ndef later(): put(CODES)", False),
        ("def later():\n from policy import CODES as codes\n codes.append('b')", False),
        ("def later(given): globals().update(given)", False),
        ("def later(name): setattr(Limits, name, 2)", False),
    ],
)
def test_a_constant_that_some_code_may_change_is_not_relied_on(tmp_path, change, stays):
    source = "CODES = ['a']\nclass Limits:\n MOST = 1\nclass Given(Fact): pass\n"
    holds = "\ndef holds(g): return 'b' not in CODES and Limits.MOST == 1"
    assert always_holds(load(tmp_path, HEADER + source + change + holds)) == stays


def test_a_fetched_list_is_a_tuple(tmp_path):
    source = """
    class Item(Fact):
        id: Id
    class GetItem(Read[Item]):
        id: Id
    class Buy(Write):
        ids: list[Id]
    Items = Annotated[tuple[Item, ...], Fetched(GetItem, id="ids")]
    def few(items: Items): return len(items) < 3
    def some(items: Items): return items != ()
    def one(items: Items): return len(items) < 2
    class Shop(Graph):
        buy = allow(Buy, when=few, final=True)
        promises = (Always("some", Buy, holds=some), Always("one", Buy, holds=one))
    """
    assert {each.status for each in check(graph_of(tmp_path, source)).promises} == {"refuted"}

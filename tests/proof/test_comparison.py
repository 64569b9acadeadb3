"""Edits of an agent, and what the comparison says of each."""

import pytest

from stategate.proof.comparison import Version, compare
from tests.proof.graphs import HEADER, load

BASE = """
import hashlib
from fractions import Fraction

LINE = 500
SHARE = Fraction(1, 2)
BLOCKED = {"mallory"}

class Start(Fact):
    account: Id
    message: Annotated[str, UserWords]
    asker: Annotated[str, Requester]

class Account(Fact):
    balance: Money
    status: Literal["open", "frozen"]

    @property
    def is_open(self):
        return self.status == "open"

class Risk(Fact):
    score: int

class Rules(Fact):
    text: str

class GetAccount(Read[Account]):
    account: Annotated[Id, Bound(Start, "account")]

class GetRisk(Read[Risk]):
    payee: Id

class GetRules(Read[Rules]):
    pass

class Pay(Write):
    amount: Annotated[Money, Field(le=9000), Value]
    payee: Annotated[Id, Origin(UserWords)]
    account: Annotated[Id, Bound(Start, "account")]
    speed: Literal["slow", "fast"]

class Close(Write):
    pass

def covered(call: Pay, account: Account):
    return account.is_open and call.amount <= account.balance

def safe(risk: Annotated[Risk, Fetched(GetRisk)]):
    return risk.score < 50

def by_day(now: Now):
    return now.hour >= 6

def line():
    return LINE

def small(call: Pay):
    return call.amount <= line()

def at_most_500(call: Pay):
    return call.amount <= 500

def odd(call: Pay):
    digest = hashlib.sha256(call.payee.encode()).digest()
    return len(digest) > SHARE and call.payee not in BLOCKED

DAILY = Limit("daily", Pay, sum="amount", at_most=1000, window=timedelta(days=1))

class Payout(Graph):
    input = Start
    LOOKING = State(initial=True)
    PAYING = State()
    PAID = Commit(final=True, limits=[DAILY])
    REVIEW = Approval(then=PAID, approvers=2, roles=["lead"])
    look = LOOKING.to(PAYING, call=[GetAccount, GetRules])
    pay = PAYING.to(PAID, call=Pay, when=[covered, safe, by_day, odd], review=REVIEW.unless(small))
    promises = (
        Reviewed("large", Pay, unless=at_most_500),
        AtMost("once", 1, Pay),
        NeverOffered("early", Pay, during=LOOKING),
        Never("first", Commit, before=GetAccount),
    )

tools = Toolbox()

@tools.invariant
def balanced(db, changes):
    return True

agent = Agent(name="a", graph=Payout, tools=tools, instructions="", budget=Budget(value=9000))
"""
GUARDS = "when=[covered, safe, by_day, odd]"
PAY = f"pay = PAYING.to(PAID, call=Pay, {GUARDS}, review=REVIEW.unless(small))"
REVIEW = 'Approval(then=PAID, approvers=2, roles=["lead"])'


def version(folder, edits=(), source=BASE):
    for old, new in dict(edits).items():
        assert old in source
        source = source.replace(old, new)
    return Version(load(folder, HEADER + source).agent)


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return version(tmp_path_factory.mktemp("base"))


def told(differences):
    return "\n".join(line for each in differences for line in (each.what, *each.run, each.other))


def assert_only_looser(found, *words):
    assert not found.ok
    assert found.tightenings + found.possible_tightenings + found.possible_loosenings == ()
    for each in words:
        assert each in told(found.loosenings)


SAME = {
    "nothing": {},
    "names": {
        "LOOKING": "START",
        "PAYING": "ACT",
        "PAID": "DONE",
        "REVIEW": "ASK",
        "pay =": "send =",
        "odd": "strange",
        "digest =": "found =",
        "len(digest)": "len(found)",
        "Risk(Fact)": "Danger(Fact)",
        "[Risk": "[Danger",
        '"once"': '"one"',
    },
    "in other words": {"call.amount <= line()": "not call.amount >= Decimal('500.01')"},
    "a guard split in two": {
        "account.is_open and call": "call",
        "def safe": "def is_open(a: Account):\n    return a.status != 'frozen'\n\ndef safe",
        "[covered,": "[is_open, covered,",
    },
    "the long form": {
        REVIEW: 'Approval(approvers=2, roles=["lead"])\n    NO = State(final=True)',
        PAY: f"""pay = PAYING.to(PAID, call=Pay, {GUARDS[:-1]}, small])
    ask = PAYING.to(REVIEW, call=Pay, {GUARDS}, unless=small)
    approve = REVIEW.to(PAID)
    reject = REVIEW.to(NO)
    expire = REVIEW.to(NO)
    escalate = PAYING.to(REVIEW)""",
    },
    "a bound moved into a guard": {
        "Field(le=9000), ": "",
        "account.is_open and": "call.amount <= 9000 and account.is_open and",
    },
    "a state that only passes on": {
        "look = LOOKING.to(PAYING": "B = State()\n    on = B.to(PAYING)\n    look = LOOKING.to(B"
    },
    "wording": {"PAYING = State()": 'PAYING = State(prompt="Pay.")', '=""': '="Be kind."'},
}


@pytest.mark.parametrize("name", SAME)
def test_equal_agents_give_nothing(name, base, tmp_path):
    found = compare(base, version(tmp_path, SAME[name]))
    assert not any(vars(found).values()), found
    assert found.ok


# The edit, and what the run or the other gate's answer has to say.
RUNS = {
    "a helper's constant": ({"LINE = 500": "LINE = 600"}, "amount=500.01", "waits in REVIEW"),
    "a property": ({'self.status == "open"': "True"}, "'frozen'", "covered said no"),
    "a fetched fact": ({"score < 50": "score <= 50"}, "score=50", "safe said no"),
    "no fetch": ({"covered, safe,": "covered,"}, "safe said no"),
    "no clock": ({" by_day,": ""}, "by_day said no"),
    "a read dropped": ({"[GetAccount, GetRules]": "GetAccount"}, "offers only get_account, get_r"),
    "a new tool": (
        {"    promises": "    end = PAYING.to(PAID, call=Close)\n    promises"},
        "close()",
    ),
    "a bound": ({"le=9000": "le=9500"}, "amount=9000.01", "denies pay"),
    "a choice": ({'"fast"]': '"fast", "now"]'}, "speed='now'", "denies pay"),
    "no origin": ({"Annotated[Id, Origin(UserWords)]": "Id"}, "does not come from"),
    "unbound": ({'Annotated[Id, Bound(Start, "account")]\n    speed': "Id\n    speed"}, "'other'"),
    "fewer approvers": ({"approvers=2": "approvers=1"}, "it has 1 of 2 approvals"),
    "another role": ({'["lead"]': '["lead", "intern"]'}, "lacks the role lead"),
    "any role": ({', roles=["lead"]': ""}, "lacks the role lead"),
    "a deputy": (
        {'["lead"]': '["lead"], escalate_to=["intern"], escalate_after=timedelta(hours=1)'},
        "lacks the role lead",
    ),
    "more time": ({"approvers=2": "approvers=2, expires=timedelta(days=9)"}, "the time to answer"),
}


@pytest.mark.parametrize("name", RUNS)
def test_a_loosening_has_a_run_that_the_old_gate_refuses(name, base, tmp_path):
    edits, *words = RUNS[name]
    found = compare(base, version(tmp_path, edits))
    assert_only_looser(found, *words)
    assert all(each.run[-1] == "commit" and each.other for each in found.loosenings), found


def test_a_tightening_is_told_with_its_run_and_passes(base, tmp_path):
    found = compare(base, version(tmp_path, {"LINE = 500": "LINE = 400"}))
    assert found.ok
    assert "amount=400.01" in told(found.tightenings)
    assert "the new version waits in REVIEW" in told(found.tightenings)


DECLARED = {
    "the limit daily on pay: was 1000 of amount": {"at_most=1000": "at_most=1001"},
    "is now 1000 of amount in 1:00:00": {"timedelta(days=1)": "timedelta(hours=1)"},
    "budget.value: was 9000, is now none": {"value=9000": ""},
    "budget.hops: was 8, is now 9": {"value=9000": "value=9000, hops=9"},
    "callers_open_runs: was False": {'name="a"': 'name="a", callers_open_runs=True'},
    "strikes: was 3, is now 4": {'name="a"': 'name="a", strikes=4'},
    "tries in PAYING": {"PAYING = State()": "PAYING = State(tries=9)"},
    "pay.amount is marked Value": {", Value]": "]"},
    "Start.asker is marked Requester": {"Annotated[str, Requester]": "str"},
    "Start.asker counts as the user's words": {"str, Requester": "str, Requester, UserWords"},
    "Account.read_once": {"    balance:": "    read_once = True\n    balance:"},
    "try again after covered": {"def covered": "@correctable\ndef covered"},
    "lacks the invariant balanced": {"@tools.invariant": ""},
    "once is weaker": {'"once", 1': '"once", 2'},
    "large is weaker": {"<= 500": "<= 501"},
    "large is weaker in": {"Reviewed(": "Confirmed("},
    "early is missing": {'NeverOffered("early", Pay, during=LOOKING),': ""},
    "first is weaker": {"before=GetAccount": "before=GetRules"},
}


@pytest.mark.parametrize("words", DECLARED)
def test_a_laxer_setting_is_a_loosening(words, base, tmp_path):
    found = compare(base, version(tmp_path, DECLARED[words]))
    assert words in told(found.loosenings)
    assert not found.possible_loosenings


@pytest.mark.parametrize(
    "edits",
    [
        {"    return True": "    return not changes"},
        {'Limit("daily"': 'Limit("anew"'},
        {"    speed:": "    note: str = ''\n    speed:"},
        {'Bound(Start, "account")]\n    speed': 'Bound(Start, "asker")]\n    speed'},
        {"Origin(UserWords)": "Origin(UserWords, otherwise='ask')"},
        {"Origin(UserWords)": "Origin(UserWords, Trusted)"},
        {"    speed:": "    model_config = ConfigDict(str_to_lower=True)\n    speed:"},
        {"score: int": "score: Annotated[int, AfterValidator(lambda n: n // 2)]"},
        {"score: int": "score: int = 0"},
    ],
    ids=lambda edits: "".join(edits.values())[:40],
)
def test_no_false_comfort(edits, base, tmp_path):
    assert not compare(base, version(tmp_path, edits)).ok


UNREAD = """
import hashlib, re, types
from fractions import Fraction
from sqlalchemy import func

SHARE, BLOCKED, FORM = Fraction(1, 2), {"mallory"}, re.compile("a+")
SETTINGS = types.SimpleNamespace(most=3)

class Pay(Write):
    def __len__(self):
        return 4

def within(low, high, *, slack=0):
    return low - slack < high

def odd(call: Pay):
    try:
        size = len(hashlib.sha256(b"").digest())
    except KeyError:
        return True
    return within(low=SHARE, high=size) and bool([BLOCKED, FORM, SETTINGS.most, func, len(call)])

class Desk(Graph):
    pay = allow(Pay, when=odd, final=True)

agent = Agent(name="a", graph=Desk, instructions="")
"""


@pytest.mark.parametrize(
    "edit",
    [
        ("(1, 2)", "(1, 3)"),
        ("mallory", "eve"),
        ('"a+"', '"a*"'),
        ("most=3", "most=4"),
        ("return 4", "return 5"),
        ("slack=0", "slack=1"),
        ("(low, high,", "(high, low,"),
        ("sha256", "sha512"),
        ("KeyError", "Exception"),
    ],
    ids=str,
)
def test_code_that_is_not_understood_is_the_same_only_with_all_that_it_uses(edit, tmp_path):
    old = version(tmp_path, {}, UNREAD)
    assert compare(old, version(tmp_path, {"SHARE": "PART", "size": "n"}, UNREAD)).ok
    (doubt,) = compare(old, version(tmp_path, [edit], UNREAD)).possible_loosenings
    assert "not understood" in doubt.what


def test_nor_is_it_the_same_on_a_class_with_other_methods(tmp_path):
    source = """
class Pay(Write):
    payee: Id

    def __str__(self):
        return "a"

def odd(call: Pay):
    return "{}".format(call).zfill(3).swapcase() == "00A"

class Desk(Graph):
    pay = allow(Pay, when=odd, final=True)

agent = Agent(name="a", graph=Desk, instructions="")
"""
    assert not compare(
        version(tmp_path, {'"a"\n': '"b"\n'}, source), version(tmp_path, {}, source)
    ).ok


DESK = """
class Tier(StrEnum):
    LOW = "low"
    HIGH = "high"

class Line(BaseModel):
    price: Annotated[int, Field(le=100)]

class Pay(Write):
    amount: Money
    tier: Tier
    lines: list[Line]

def fair(call: Pay):
    return call.tier is Tier.HIGH or call.amount <= 10

def named(call: Pay, words: Words):
    return call.tier.value in " ".join(words).split()

def few(earlier: Earlier[Pay]):
    return len(earlier) < 1

class Desk(Graph):
    pay = allow(Pay, when=fair, review=Approval(), final=True)

agent = Agent(name="a", graph=Desk, instructions="")
"""
LOOP = {", review=Approval(), final=True": ""}
NAMED = LOOP | {"=fair": "=[named, fair]"}


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ({}, {"Approval()": "Confirmation()"}, "waits in PAY_REVIEW for a review"),
        ({"Approval()": "Confirmation()"}, {"review=Approval(), ": ""}, "user's confirmation"),
        ({}, {"review=Approval(), ": ""}, "pay is committed with no person"),
        ({}, {"<= 10": "<= 11"}, "amount=10.01, tier='low'"),
        ({}, {"le=100": "le=200"}, "denies pay: lines"),
        ({}, {'"high"': '"high"\n    TOP = "top"'}, "tier='top'"),
        (LOOP | {"=fair": "=[fair, few]"}, LOOP, "few said no"),
        (NAMED, NAMED | {"<= 10": "<= 11"}, "fair said no"),
        (LOOP | {"=fair": "=few"}, LOOP | {"=fair": "=few", "< 1": "< 2"}, "few said no"),
    ],
)
def test_edits_of_tools_in_no_order(old, new, words, tmp_path):
    found = compare(version(tmp_path, old, DESK), version(tmp_path, new, DESK))
    assert words in told(found.loosenings)
    assert found.possible_loosenings + found.possible_tightenings == ()


def test_a_subagent_is_compared_too(tmp_path):
    parent = """
class Found(Fact):
    pass

class Ask(Read[Found]):
    pass

class Parent(Graph):
    ask = allow(Ask, final=True)

tools = Toolbox()
tools.subagent(Ask, agent)
agent = Agent(name="parent", graph=Parent, tools=tools, instructions="")
"""
    old, new = (version(tmp_path, each, DESK + parent) for each in ({}, {"<= 10": "<= 11"}))
    assert "in the subagent a, pay is called" in told(compare(old, new).loosenings)


def test_a_loop_that_allows_a_second_commit(tmp_path):
    once = {", review=Approval()": ""}
    found = compare(version(tmp_path, once, DESK), version(tmp_path, LOOP, DESK))
    second = next(each for each in found.loosenings if each.run)
    assert second.run.count("commit") == 2
    assert "ends the run as committed" in second.other


def test_members_in_another_order_are_not_taken_for_each_other(tmp_path):
    members = {'LOW = "low"\n    HIGH = "high"': 'HIGH = "high"\n    LOW = "low"'}
    old = version(tmp_path, {}, DESK)
    assert not any(vars(compare(old, version(tmp_path, members, DESK))).values())
    assert compare(old, version(tmp_path, members | {"Tier.HIGH": "Tier.LOW"}, DESK)).loosenings


def test_a_validator_that_only_refuses_is_a_tightening(tmp_path):
    validator = """    lines: list[Line]

    @field_validator("amount")
    @classmethod
    def is_some(cls, amount):
        if not amount:
            raise ValueError("is nothing")
        return amount
"""
    new = version(tmp_path, {"    lines: list[Line]\n": validator}, DESK)
    found = compare(version(tmp_path, {}, DESK), new)
    assert found.ok
    assert "is nothing" in told(found.tightenings)


MEMBER = "def __new__(c, text, most):\n  o = object.__new__(c); o._value_, o.most = text, most"
CHECKED = "n: int\n @model_validator(mode='after')\n def v(self):\n  assert self.n < 500"
CLASSES = {
    "a private attribute": "class K(BaseModel):\n _most: int = 500",
    "a validator": f"class K(BaseModel):\n {CHECKED}",
    "a setting's name": "class K(BaseModel):\n ttl: ClassVar[int] = 500",
    "a member's attribute": f"class K(Enum):\n A = 'a', 500\n {MEMBER}\n  return o",
    "a TypedDict": "class K(TypedDict):\n n: conint(le=500)",
    "a dataclass": "@dataclass\nclass K:\n n: conint(le=500)",
    "a NamedTuple": "class K(NamedTuple):\n n: conint(le=500)",
    "a NewType": "K = NewType('K', conint(le=500))\nK.__module__ = 'policy'",
}
USING_A_CLASS = """
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, NewType, TypedDict
{}
agent = Agent(name="a", graph=Graph, instructions="")
"""


@pytest.mark.parametrize("name", CLASSES)
def test_a_class_is_the_same_only_with_all_its_parts(name, tmp_path):
    source = HEADER + USING_A_CLASS.format(CLASSES[name])
    modules = (load(tmp_path, source.replace("500", most)) for most in ("500", "500", "600"))
    old, same, new = (Version(each.agent).like.value(each.K) for each in modules)
    assert old == same != new


LINES = "lines: list[Line]"
INIT = "def __init__(self, **given):\n        super().__init__(**given); assert self.amount < 77"
MISSING = "@classmethod\n    def _missing_(cls, n): return cls.HIGH if len(n) < 77 else None"


@pytest.mark.parametrize(
    "edits",
    [
        {"<= 10": "<= call._most", LINES: "_most: int = 77"},
        {LINES: "n: int = Field(77, le=80, validate_default=False)"},
        {LINES: INIT},
        {LINES: "", '"high"': f'"high"\n    {MISSING}'},
    ],
    ids=["private", "default", "init", "missing"],
)
def test_what_a_call_takes_may_hide_in_its_class(edits, tmp_path):
    old, new = (version(tmp_path, edits | each, DESK) for each in ({}, {"77": "88"}))
    assert not compare(old, new).ok


SET_ELSEWHERE = """
import configparser, os
LINE, LINES = 0, {}
class Lines:
    MOST = 0
def on_start():
    global LINE
    LINE = LINES["pay"] = Lines.MOST = 500
def from_file():
    parser = configparser.ConfigParser()
    parser.read("lines.ini")
    return parser.getint("pay", "most", fallback=0)
class Pay(Write):
    amount: Money
def small(call: Pay):
    return call.amount <= MOST_OF_ALL
class Desk(Graph):
    pay = allow(Pay, when=small, final=True)
agent = Agent(name="a", graph=Desk, instructions="")
"""


@pytest.mark.parametrize(
    "line", ["LINE", "LINES.get('pay', 0)", "Lines.MOST", "from_file()", "os.getenv('X')"]
)
def test_a_number_that_is_set_elsewhere_may_change_with_any_file(line, tmp_path):
    old, same, new = (
        Version(version(tmp_path, {"MOST_OF_ALL": line}, SET_ELSEWHERE).agent, files=files)
        for files in "aab"
    )
    assert compare(old, same).ok
    assert not compare(old, new).ok

"""A faulty graph is refused with its place and its fix. A sound one has a stable version."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from stategate import DefinitionError
from stategate.graph.faults import rules_of

ASK = "R = Approval(); ask = A.to(R, call=Pay); "
ANSWERS = "approve = R.to(C); reject = R.to(Z); expire = R.to(Z)"
USE = "use = A.to(C, call=T)"
GUARDED = "use = A.to(C, call=Pay, when=g)"


def tool(field, base="Write"):
    return f"class T({base}):\n  {field}"


@pytest.mark.parametrize(
    ("before", "body", "fault"),
    [
        ("", "again = A.to(A, call=GetAccount)", "agent.py:10: A -> A is a cycle"),
        ("", "LOST = State(final=True)", "agent.py:10: LOST cannot be reached"),
        ("", "B = State(); go = A.to(B, call=GetAccount)", "B cannot be left"),
        ("", "use = A.to(Z, call=Notify)", "nothing commits it"),
        ("", "use = A.to(Z)", "both code steps and a model's turn"),
        ("", "use = A.to(Z, call=Account)", "is not a tool"),
        ("", "use = A.to(Z, call=GetAccount, run=GetAccount)", "both call= and run="),
        ("", "use = A.to(C, call=[GetAccount, Notify])", "have to be reads"),
        ("", "use = A.to(C, call=Notify) | A.to(Z, call=GetAccount)", "to two states"),
        ("", "A.to(Z, call=GetAccount)", "one name"),
        ("", "escalate = A.to(Z)", "has to lead to an Approval"),
        ("", "input = Account; use = A.to(Z, call=GetAccount)", "overwrite the input"),
        ("", "def on_enter_A(self): pass", "is a callback"),
        ("", "B = State(tries=0)", "tries of at least 1"),
        ("", "B = State(outcome='rejected')", "is not final"),
        ("", "B = State(final=True, output=Account)", "no tool returns"),
        ("", "B = State(); go = B.to(C, run=Pay)", "mark each Bound"),
        ("", "B = State(); " + ASK + ANSWERS + "; escalate = B.to(R)", "B offers no tool"),
        ("", ASK + "approve = R.to(C)", "no transition named expire"),
        ("", ASK + ANSWERS + "; maybe = R.to(Z)", "named one of"),
        ("", ASK + ANSWERS + "; revise = R.to(C)", "drops what was staged"),
        ("", ASK + ANSWERS.replace("(C)", "(C, call=Pay)"), "taken by the gate itself"),
        ("", ASK + ANSWERS.replace("(C)", "(R, loop=True)"), "another Approval"),
        ("", ASK + ANSWERS.replace("(C)", "(A, loop=True)"), "approve has to lead"),
        ("", "R = Approval(approvers=0)", "at least one approver"),
        ("", "R = Approval(escalate_to='boss')", "needs roles"),
        ("", "B = Commit(limits=Limit('n', Notify, at_most=1, window=None))", "not a write"),
        ("", "B = Commit(limits=Limit('n', Pay, at_most=1, window=None, per='x'))", "argument 'x'"),
        ("g = 'is_small'", GUARDED, "unknown guard"),
        ("g = lambda: True", GUARDED, "unknown guard"),
        ("def g(call): pass", GUARDED, "annotate 'call'"),
        ("async def g(): pass", GUARDED, "is async"),
        ("def g(x: 'Nowhere'): pass", GUARDED, "module level"),
        ("def g(x: Account): pass", GUARDED, "add its read"),
        ("def g(x: Notify): pass", GUARDED, "use Earlier.Notify. for others"),
        ("def g(x: Account | Notify): pass", GUARDED, "nor one fact"),
        ("def g(x: Annotated[Account, Fetched(Pay)]): pass", GUARDED, "fetched by a Read"),
        ("def g(x: Annotated[Pay, Fetched(GetAccount)]): pass", GUARDED, "does not return"),
        ("def g(x: Annotated[Account, Fetched(GetAccount, a='b')]): pass", GUARDED, "no argument"),
        ("def g(x: Annotated[Account, Fetched(GetAccount, id='b')]): pass", GUARDED, "no field"),
        (tool("pass", "Read"), USE, "what it returns"),
        (tool("__tool_name__ = 'pay'"), USE, "two tools are named pay"),
        (tool("__tool_name__ = 'a b'"), USE, "ASCII"),
        (tool("y: int; x: int = Field(alias='y')"), USE, "also names 'y'"),
        (tool("x: Annotated[Id, Bound(Account, 'id')]"), USE, "no tool's result"),
        (tool("x: Annotated[Id, Bound(Fact, 'id')]"), USE, "does not exist"),
        (tool("x: Annotated[Id, Origin()]"), USE, "unknown origin"),
        (tool("x: Annotated[str, Value]"), USE, "has to be a number"),
        (tool("x: Annotated[str, Confidence(0.5)]"), USE, "has to be a number"),
        (tool("x: Annotated[float, Confidence(0.5)]"), USE, "add escalate"),
        (tool("x: Annotated[float, Confidence(0.5)]", "Answer"), USE, "commits nothing"),
        (tool("x: list[Pay]"), USE, "marker on Pay.amount"),
    ],
)
def test_a_fault_is_named(before, body, fault):
    assert rules_of(defined(before, "pass")).initial == "A"
    with pytest.raises(DefinitionError, match=fault):
        rules_of(defined(before, body))


def defined(before, body):
    source = f"""\
from stategate import *
from tests.gate.bank import *
from pydantic import Field
{before}
class G(Graph):
    A = State(initial=True); C = Commit(final=True); Z = State(final=True)
    pay = A.to(C, call=Pay)
    stop = A.to(Z, call=type(Answer)("Stop", (Answer,), {{"__module__": "agent"}}))

    {body}
"""
    scope = {"__name__": "agent"}
    exec(compile(source, "agent.py", "exec"), scope)
    return scope["G"]


AGENT = """
import dataclasses, enum, functools, re
from fnmatch import fnmatch
from typing import Annotated
from pydantic import Field, field_validator
from stategate import Commit, Graph, Money, State, Write
import policy

LIMIT = 100
NAMES = {"a", "b", "c", "d"}
FEES = {name: len(name) for name in NAMES}
SHAPE = re.compile("x+")

class Tier(enum.Enum):
    LOW = 101

@dataclasses.dataclass
class Terms:
    days: int
TERMS = Terms(102)

class Pay(Write):
    amount: Annotated[Money, Field(le=103)]

    @property
    def doubled(self):
        return self.amount * 104

    @field_validator("amount")
    @classmethod
    def rounded(cls, amount):
        return min(amount, 105)

@functools.cache
def helper(amount, margin=106):
    return amount < 107 or helper(amount - margin)

def guard(call: Pay) -> bool:
    used = NAMES, FEES, SHAPE, TERMS, Tier.LOW, fnmatch("a", "b")
    return helper(call.doubled) and call.amount < min(LIMIT, policy.CAP, 108)  # a remark

class Agent(Graph):
    OPEN = State(initial=True)
    PAID = Commit(final=True)
    pay = OPEN.to(PAID, call=Pay, when=guard)
"""
VERSIONS = """
    import importlib, sys
    from statemachines.refund import RefundGraph
    from stategate.graph.faults import rules_of
    print(rules_of(RefundGraph).version)
    for folder in sys.argv[1:]:
        sys.path.insert(0, folder)
        print(rules_of(importlib.import_module("agent").Agent).version)
        del sys.modules["agent"], sys.modules["policy"]
"""


def test_the_version_is_the_same_in_every_process_and_follows_all_that_a_guard_uses(tmp_path):
    edits = [("a remark", "another"), *((str(n), "999") for n in range(100, 110))]
    edits += [('"d"', '"e"'), ("x+", "y+")]

    def versions(seed, edits):
        folders = [tmp_path / f"{seed}-{index}" for index in range(len(edits))]
        for folder, edit in zip(folders, edits, strict=True):
            folder.mkdir()
            (folder / "agent.py").write_text(AGENT.replace(*edit))
            (folder / "policy.py").write_text("CAP = 109".replace(*edit))
        command = [sys.executable, "-c", textwrap.dedent(VERSIONS), *folders]
        env, root = os.environ | {"PYTHONHASHSEED": seed}, Path(__file__).parents[2]
        return subprocess.check_output(command, env=env, cwd=root, text=True).split()

    edited = versions("1", edits)
    assert versions("2", [("", "")]) == edited[:2]
    assert len(set(edited)) == len(edited) == len(edits) + 1

"""What a recording shows of the world, and deciding on nothing but that."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from stategate.gate.events import Allowed, Denied, Looked
from stategate.gate.fold import after
from stategate.gate.matching import is_identifier
from stategate.gate.needs import Look
from stategate.gate.run import Run
from stategate.gate.wording import call_in_words, denial_in_words
from stategate.graph.rules import Rules
from stategate.graph.tools import ToolInfo
from stategate.jsondata import Json, canonical
from stategate.masking import masked

Verdict = Literal["allow", "deny", "ask", "unknown"]
Reader = Callable[[Look], Looked | None]
T = TypeVar("T")
_Key = tuple[str, str]  # a read and its arguments
_EVERYTHING = ""  # what a read without arguments is about


@dataclass(frozen=True)
class Ruling:
    verdict: Verdict
    rule: str
    reason: str = ""


class Evidence:
    """The latest recorded result of each read, until a write may have changed it.

    `fallback` is asked for what is not there. Unless it `keeps_up` with the recording's writes, it
    shows the world before the first of them.
    """

    def __init__(
        self, rules: Rules, fallback: Reader | None = None, *, keeps_up: bool = False
    ) -> None:
        self._rules, self._fallback, self._keeps_up = rules, fallback, keeps_up
        self._reads: dict[_Key, tuple[Looked, int]] = {}  # each with the writes before it
        self._writes = 0
        self._touched: dict[object, int] = {}  # by which write last
        self._consulted: set[object] = set()  # by the decision at hand

    def note(self, tool: ToolInfo, arguments: Json, result: Json | None) -> None:
        """A call ran. A write touches its arguments, its result, and what its guards read."""
        if tool.kind == "read":
            self._keep(tool, arguments, result)
            return
        self.outdate(arguments, result)
        # A write that returns a read's fact, with that read's arguments in it, stands for the read.
        for read in self._rules.infos if result else ():
            names = read.tool.model_fields.keys()
            is_same = read.kind == "read" and read.result is tool.result
            if is_same and result and names <= result.keys():
                self._keep(read, {name: result[name] for name in names}, result)

    def outdate(self, arguments: Json, result: Json | None = None) -> None:
        self._writes += 1
        touched = (_EVERYTHING, *_values(arguments), *_identifiers(result), *self._consulted)
        self._touched |= dict.fromkeys(touched, self._writes)

    def consult(self, read: str, arguments: Json, result: Json | None) -> None:
        key = read, canonical(arguments)
        self._consulted |= {key, *_values(arguments), *_identifiers(result)}

    def consult_any(self, read: str) -> None:
        """For a guard that was not reached: it might have asked for any result of this read."""
        if not any(isinstance(each, tuple) and each[0] == read for each in self._consulted):
            for looked, _ in self._reads.values():
                if looked.tool == read:
                    self.consult(read, looked.arguments, looked.result)

    def _keep(self, read: ToolInfo, arguments: Json, result: Json | None) -> None:
        key = read.name, canonical(arguments)
        self._reads.pop(key, None)
        if result is not None:
            looked = Looked(tool=read.name, arguments=arguments, result=result)
            self._reads[key] = looked, self._writes

    def begin_call(self) -> None:
        self._consulted = set()

    def decide(self, run: Run, judge: Callable[[Run], T]) -> T | Denied:
        """The gate's answer once it has its reads, or the read that it waits for in vain.

        A denial is marked `missing` for any fact that was lacking, unless its read had said no.
        """
        while isinstance(decision := judge(run), Look):
            if (looked := self.find(decision)) is None:
                break
            run = after(run, looked)
        if not isinstance(decision, Denied):
            return decision
        lacks = decision.checks[-1].missing if decision.checks else decision.missing
        is_refused = any(each.refusal == _cause(decision) for each in run.looked)
        return decision.model_copy(update={"missing": lacks and not is_refused})

    def find(self, look: Look) -> Looked | None:
        key = look.tool.name, canonical(look.arguments)
        found, writes = self._reads.get(key, (None, 0))
        if self._fallback and (found is None or self._is_stale(key, found, writes)):
            found, writes = self._fallback(look), self._writes if self._keeps_up else 0
        self.consult(look.tool.name, look.arguments, found.result if found else None)
        return None if found is None or self._is_stale(key, found, writes) else found

    def _is_stale(self, key: _Key, looked: Looked, writes: int) -> bool:
        if writes == self._writes:
            return False
        about = [*_values(looked.arguments)] or [_EVERYTHING]
        every = (key, *about, *_identifiers(looked.result))
        return any(self._touched.get(each, 0) > writes for each in every)

    def lacking(self, look: Look, run: Run) -> Ruling:
        read = masked(call_in_words(look.tool.name, look.arguments), run.secrets)
        was_read = (look.tool.name, canonical(look.arguments)) in self._reads or self._fallback
        since = " since the last write to it" if was_read and self._writes else ""
        return Ruling("unknown", f"fact:{look.tool.name}", f"{read} was never recorded{since}")


def _values(data: Any) -> Iterator[str]:
    if isinstance(data, dict | list):
        for each in data.values() if isinstance(data, dict) else data:
            yield from _values(each)
    elif not isinstance(data, bool) and data not in (None, ""):
        yield str(data)


def _identifiers(data: Any) -> Iterator[str]:
    if isinstance(data, dict):
        for name, each in data.items():
            yield from _values(each) if is_identifier(name) else _identifiers(each)
    elif isinstance(data, list):
        for each in data:
            yield from _identifiers(each)


def stopped(decision: Denied, run: Run) -> Ruling:
    """A denial for want of a fact is "unknown": the recording may just not show it."""
    secrets = run.secrets + decision.secrets
    if decision.missing:
        cause = masked(_cause(decision), secrets)
        return Ruling("unknown", decision.rule, f"a needed fact was never recorded: {cause}")
    return Ruling("deny", decision.rule, masked(denial_in_words(decision), secrets))


def _cause(denial: Denied) -> str:
    return denial.checks[-1].error if denial.checks else denial.reason


def rule_of(allowed: Allowed) -> str:
    return "doubt" if allowed.doubts else allowed.event

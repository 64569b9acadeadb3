"""What a recording shows of the world, and deciding on nothing but that."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from functools import cache
from typing import Literal

from stategate.errors import InputError
from stategate.gate.bindings import Missing, bound_arguments
from stategate.gate.decide import Decision
from stategate.gate.events import Allowed, Denied, Looked
from stategate.gate.needs import Look
from stategate.gate.run import Run
from stategate.gate.wording import call_in_words, denial_in_words
from stategate.graph.rules import Edge, Rules
from stategate.graph.tools import ToolInfo, info_of
from stategate.graph.values import call_from, call_json
from stategate.jsondata import Json, canonical, load_arguments
from stategate.masking import masked

Verdict = Literal["allow", "deny", "ask", "unknown"]
Reader = Callable[[Look], Looked | None]


@dataclass(frozen=True)
class Ruling:
    verdict: Verdict
    rule: str
    reason: str = ""


class Evidence:
    """The latest recorded result of each read. `fallback` is asked for what is not there."""

    def __init__(self, rules: Rules, fallback: Reader | None = None) -> None:
        self._rules, self._fallback = rules, fallback
        self._reads: dict[tuple[str, str], Looked] = {}

    def note(self, tool: ToolInfo, arguments: Json, result: Json | None) -> None:
        """A call ran. A write outdates the reads with which it shares an argument's value."""
        if tool.kind != "read":
            self._reads = {
                key: looked
                for key, looked in self._reads.items()
                if not any(value in arguments.values() for value in looked.arguments.values())
            }
        if result is None:
            return
        if tool.kind == "read":
            self._keep(tool, arguments, result)
            return
        # A write that returns a read's fact, with that read's arguments in it, stands for the read.
        for read in self._rules.infos:
            names = read.tool.model_fields.keys()
            is_same = read.kind == "read" and read.result is tool.result
            if is_same and names and names <= result.keys():
                self._keep(read, {name: result[name] for name in names}, result)

    def _keep(self, read: ToolInfo, arguments: Json, result: Json) -> None:
        looked = Looked(tool=read.name, arguments=arguments, result=result)
        self._reads[read.name, canonical(arguments)] = looked

    def decide(self, run: Run, judge: Callable[[Run], Decision]) -> Allowed | Denied | Look:
        """The gate's decision, or the read that it waits for in vain.

        A denial is marked `missing` for any fact that was lacking, unless its read had said no.
        """
        while isinstance(decision := judge(run), Look):
            if (looked := self.find(decision)) is None:
                break
            run = copy(run)
            run.looked += (looked,)
        if not isinstance(decision, Denied):
            return decision
        lacks = decision.checks[-1].missing if decision.checks else decision.missing
        is_refused = any(each.refusal == _cause(decision) for each in run.looked)
        return decision.model_copy(update={"missing": lacks and not is_refused})

    def ready(self, run: Run, edges: Sequence[Edge], arguments: str) -> Run:
        """The run with the reads that these guards will fetch, so that they need run only once.

        It is only a guess: the gate takes a read if it is the very one that it would ask for.
        """
        fetches = _fetches(tuple(edges))
        if not (fetches and edges[0].tool):
            return run
        run = copy(run)
        with suppress(InputError, Missing):
            given = load_arguments(arguments)[0] | bound_arguments(run, edges[0].tool)
            for read, fields in fetches:
                wanted = {argument: given[field] for argument, field in fields if field in given}
                call = call_from(read.tool, wanted | bound_arguments(run, read))
                if looked := self.find(Look(read, call_json(call))):
                    run.looked += (looked,)
        return run

    def find(self, look: Look) -> Looked | None:
        if found := self._reads.get((look.tool.name, canonical(look.arguments))):
            return found
        return self._fallback(look) if self._fallback else None


@cache
def _fetches(edges: tuple[Edge, ...]) -> set[tuple[ToolInfo, tuple[tuple[str, str], ...]]]:
    """Each read, with the call's field for each of its arguments."""
    every = (p.fetched for edge in edges for guard in edge.guards for p in guard.parameters)
    reads = ((info_of(each.read), each.renamed) for each in every if each)
    return {(read, tuple((a, names.get(a, a)) for a in read.free)) for read, names in reads}


def stopped(decision: Denied | Look, run: Run) -> Ruling:
    """A denial for want of a fact is "unknown": the recording may just not show it."""
    if isinstance(decision, Look):
        read = masked(call_in_words(decision.tool.name, decision.arguments), run.secrets)
        return Ruling("unknown", f"fact:{decision.tool.name}", f"{read} was never recorded")
    secrets = run.secrets + decision.secrets
    if decision.missing:
        cause = masked(_cause(decision), secrets)
        return Ruling("unknown", decision.rule, f"a needed fact was never recorded: {cause}")
    return Ruling("deny", decision.rule, masked(denial_in_words(decision), secrets))


def _cause(denial: Denied) -> str:
    return denial.checks[-1].error if denial.checks else denial.reason


def rule_of(allowed: Allowed) -> str:
    return "doubt" if allowed.doubts else allowed.event

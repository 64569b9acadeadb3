"""Shadow replay: what the gate would have said to each call of another agent's transcript."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from decimal import Decimal

from stategate.agent.agent import Agent
from stategate.errors import InputError
from stategate.gate.decide import decide, decide_code_step
from stategate.gate.events import Allowed, Proposal, Started
from stategate.gate.fold import KEPT, begin
from stategate.gate.needs import Look
from stategate.gate.run import Known, Passed, Run
from stategate.graph.faults import rules_of
from stategate.graph.markers import UserWords, fields_marked, marks
from stategate.graph.rules import fact_of
from stategate.graph.states import Approval, Confirmation
from stategate.graph.tools import ToolInfo
from stategate.graph.values import fact_json
from stategate.jsondata import Json, load_arguments, validate
from stategate.replay.evidence import Evidence, Reader, Ruling, Verdict, rule_of, stopped
from stategate.replay.results import fact_in, facts_used, has_failed
from stategate.replay.transcripts import DECODER, Call, Transcript, as_json
from stategate.text import clip

_MAX_TRANSITIONS = 100  # that the graph takes by itself after one call


@dataclass(frozen=True)
class Judgement:
    """`message` and `call` count from 0. `budget` names one that would have frozen the run."""

    run: str
    message: int
    call: int
    tool: str
    state: str
    next_state: str
    verdict: Verdict
    rule: str
    reason: str
    budget: str | None


class Shadow:
    """`now` is the time of a transcript that names none. `reader` supplies unrecorded reads."""

    def __init__(self, agent: Agent, now: datetime, reader: Reader | None = None) -> None:
        self.agent, self.now, self.reader = agent, now, reader
        self.rules = rules_of(agent.graph)
        self.used = facts_used(self.rules)
        self.unfit: Counter[str] = Counter()  # results that do not fit their fact, by tool

    def judge(self, transcript: Transcript) -> Iterator[Judgement]:
        walk, hops = _Walk(self, transcript), 0
        for index, message in enumerate(transcript.messages):
            if message.role == "user":
                walk.run.words, hops = (*walk.run.words, message.text)[-KEPT:], 0
            elif message.role == "assistant" and not message.calls:
                hops += 1
            for number, call in enumerate(message.calls):
                hops, state = hops + 1, walk.run.state
                ruling = walk.take(call)
                yield Judgement(
                    transcript.id,
                    index,
                    number,
                    clip(call.tool, 64),
                    state,
                    walk.run.state,
                    ruling.verdict,
                    ruling.rule,
                    ruling.reason,
                    self._budget_passed(hops, walk.value),
                )

    def _budget_passed(self, hops: int, value: Decimal) -> str | None:
        budget = self.agent.budget
        if budget.value is not None and value > budget.value:
            return "value"
        return "hops" if hops > budget.hops else None


class _Walk:
    """One transcript's way through the graph. Its run is its own, so it is changed in place."""

    def __init__(self, shadow: Shadow, transcript: Transcript) -> None:
        self.shadow, self.rules = shadow, shadow.rules
        self.evidence = Evidence(self.rules, shadow.reader)
        self.run = _opening(shadow, transcript)
        self.value = Decimal(0)
        self.early: frozenset[str] = frozenset()  # reads that ran before they were offered
        self.stuck = self._go_on(Ruling("allow", "")) if self._node_has_code() else None

    def take(self, call: Call) -> Ruling:
        tool = self.rules.tools.get(call.tool)
        arguments = self._without_bound(tool, call.arguments) if tool else call.arguments
        proposal = Proposal(id=call.id, tool=call.tool, arguments=arguments)
        edges = self.rules.nodes[self.run.state].offers.get(call.tool, ())
        ready = self.evidence.ready(self.run, edges, arguments)
        decision = self.evidence.decide(ready, lambda run: decide(self.rules, run, proposal))
        has_run = not has_failed(call.result)
        if not isinstance(decision, Allowed):
            ruling = stopped(decision, self.run)
            if self.stuck and self._node_has_code():
                ruling = self.stuck
            if tool and has_run:
                self._learn_from_stopped(tool, call)
            return ruling
        self.run.secrets += decision.secrets
        ruling = Ruling("ask" if decision.doubts else "allow", rule_of(decision))
        ruling = replace(ruling, reason="; ".join(decision.doubts)) if decision.doubts else ruling
        state, visited = self.run.state, self.run.visited
        if has_run:
            self.value += decision.value
            self._learn(self.rules.tools[call.tool], decision, call.result)
            self._stage(decision)
        if decision.moves and (has_run or decision.tool_kind != "read"):
            self._move(decision.event)
            ruling = self._go_on(ruling)
        if not has_run or ruling.verdict in ("deny", "unknown"):
            self.run.state, self.run.visited = state, visited
        return ruling

    def _node_has_code(self) -> bool:
        return bool(self.rules.nodes[self.run.state].code)

    def _without_bound(self, tool: ToolInfo, arguments: str) -> str:
        """Other agents pass what our gate fills in. That is fine where the two agree."""
        if not tool.bound:
            return arguments
        try:
            given = load_arguments(arguments)[0]
        except InputError:
            return arguments
        agreed = set()
        for name in tool.bound.keys() & given.keys():
            bound = tool.bound[name]
            known = self.run.facts.get(bound.fact.__name__)
            if known and bound.fact is self.rules.input and bound.field not in known.value:
                known = Known({**known.value, bound.field: given[name]}, known.at)
                self.run.facts[bound.fact.__name__] = known
            if known is None or known.value.get(bound.field) == given[name]:
                agreed.add(name)
        if not agreed:
            return arguments
        return as_json({k: v for k, v in DECODER.decode(arguments).items() if k not in agreed})

    def _learn_from_stopped(self, tool: ToolInfo, call: Call) -> None:
        """It ran all the same, so later calls are judged in the world that it left."""
        try:
            given = load_arguments(call.arguments)[0]
        except InputError:
            given = {}
        source = Allowed(
            by="model",
            state=self.run.state,
            event="",
            tool=tool.name,
            tool_kind=tool.kind,
            arguments=given,
            untrusted=tool.tool.untrusted,
        )
        if tool.kind == "read" and tool.name not in self.rules.nodes[self.run.state].offers:
            self.early |= {tool.name}
        if tool.kind != "answer":
            self._learn(tool, source, call.result)

    def _learn(self, tool: ToolInfo, source: Allowed, recorded: str | None) -> None:
        kind, result = fact_of(tool), None
        if tool.kind == "answer":
            result = source.arguments
        elif kind and kind in self.shadow.used:
            self.run.facts.pop(kind.__name__, None)  # an older one must not pass for this one
            if recorded is not None and (fact := fact_in(recorded, kind)) is not None:
                result = fact_json(fact)
                self.run.secrets += marks(fact)["secrets"]
            else:
                self.shadow.unfit[tool.name] += 1
        self._know(tool, source, result)

    def _know(self, tool: ToolInfo, source: Allowed, result: Json | None) -> None:
        if result is not None and (kind := fact_of(tool)):
            self.run.facts[kind.__name__] = Known(result, self.run.now, source)
        if tool.kind == "read":
            self.run.visited |= {tool.name}
        if tool.kind != "answer":
            self.evidence.note(tool, source.arguments, result)

    def _move(self, event: str) -> None:
        target = self.rules.move(self.run.state, event)
        if target != self.run.state:
            self.run.state, self.run.visited = target, self.early

    def _go_on(self, ruling: Ruling) -> Ruling:
        """Take the transitions that need no model. People are taken to say yes."""
        for _ in range(_MAX_TRANSITIONS):
            node = self.rules.nodes[self.run.state]
            done = [e for e in node.edges if e.together and e.together <= self.early]
            if isinstance(node.state, Approval):
                if not isinstance(node.state, Confirmation) and ruling.verdict == "allow":
                    ruling = Ruling("ask", ruling.rule, f"it waits in {self.run.state}")
                self._move("approve")
            elif node.code:
                if stop := self._take_code_transition():
                    return stop
            elif done:
                self.early -= done[0].together
                self._move(done[0].name)
            elif node.state.outcome == "rejected":
                return Ruling("deny", self.run.state, f"it ends the run in {self.run.state}")
            else:
                return ruling
        return Ruling("unknown", "loop", f"code steps loop in {self.run.state}")

    def _take_code_transition(self) -> Ruling | None:
        decision = self.evidence.decide(self.run, lambda run: decide_code_step(self.rules, run))
        if not isinstance(decision, Allowed):
            return stopped(decision, self.run)
        if decision.tool:
            tool = self.rules.tools[decision.tool]
            look = Look(tool, decision.arguments)
            looked = self.evidence.find(look) if tool.kind == "read" else None
            if tool.kind == "answer":
                self._know(tool, decision, decision.arguments)
            elif looked and looked.refusal:
                return Ruling("deny", "refused", looked.refusal)
            else:
                self.run.facts.pop(decision.fact or "", None)
                self._know(tool, decision, looked.result if looked else None)
            self._stage(decision)
        self._move(decision.event)
        return None

    def _stage(self, call: Allowed) -> None:
        """Later calls may be bound to its arguments, or to a result that no transcript has."""
        run = self.run
        if call.tool_kind in ("write", "effect"):
            is_awaited = call.by == "code" or call.tool_kind == "write"
            call = call if is_awaited else call.model_copy(update={"fact": None})
            others = (each for each in run.way if each.call.tool != call.tool)
            run.way = (*others, Passed(call, call, run.facts, (), (), run.now, 0))


def _opening(shadow: Shadow, transcript: Transcript) -> Run:
    rules, given = shadow.rules, transcript.input
    try:
        given = fact_json(validate(rules.input, given))
    except InputError:  # an input that is known in part still serves bound arguments
        given = dict(given)
    words = (given.get(name) for name in fields_marked(rules.input, UserWords))
    started = Started(
        run_id=transcript.id,
        workflow_id=transcript.id,
        agent=shadow.agent.name,
        graph=rules.version,
        state=rules.initial,
        fact=rules.input.__name__,
        input=given,
        limits=shadow.agent.budget,
        words=tuple(str(each) for each in words if each),
    )
    return begin(started, transcript.at or shadow.now)

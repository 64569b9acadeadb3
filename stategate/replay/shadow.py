"""Shadow replay: what the gate would have said to each call of another agent's transcript."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from stategate.agent.agent import Agent
from stategate.errors import InputError
from stategate.gate.budgets import Budget, Spent
from stategate.gate.events import Started
from stategate.gate.fold import begin
from stategate.gate.run import Run
from stategate.graph.faults import rules_of
from stategate.graph.markers import UserWords, fields_marked
from stategate.graph.tools import Fact
from stategate.graph.values import fact_json
from stategate.jsondata import validate
from stategate.masking import masked
from stategate.replay.evidence import Evidence, Reader, Verdict
from stategate.replay.messages import Call
from stategate.replay.results import fact_in, facts_used, has_failed
from stategate.replay.transcripts import Transcript
from stategate.replay.walk import Walk
from stategate.text import clip

SHOWN_PROBLEMS = 100
_UNLIMITED = Budget(hops=10**12)  # calls past a budget keep their verdict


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


@dataclass(frozen=True)
class Unfit:
    """A result that is not its tool's fact. The reason names the field."""

    run: str
    message: int
    tool: str
    reason: str


class Shadow:
    """`now` is the time of a transcript that names none.

    `reader` supplies unrecorded reads: from a snapshot, unless it `keeps_up` with the writes.
    """

    def __init__(
        self, agent: Agent, now: datetime, reader: Reader | None = None, *, keeps_up: bool = False
    ) -> None:
        self.agent, self.now, self.reader, self.keeps_up = agent, now, reader, keeps_up
        self.rules = rules_of(agent.graph)
        self.used = facts_used(self.rules)
        self.unfit: Counter[str] = Counter()  # results that do not fit their fact, by tool
        self.unfit_examples: list[Unfit] = []

    def judge(self, transcript: Transcript) -> Iterator[Judgement]:
        evidence = Evidence(self.rules, self.reader, keeps_up=self.keeps_up)
        walk = Walk(self.rules, _opening(self, transcript), evidence)
        for index, message in enumerate(transcript.messages):
            if not message.calls:
                walk.hear(message)
            for number, call in enumerate(message.calls):
                state = walk.run.state
                ruling = walk.take(call, self._fact(walk.run, index, call))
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
                    self._budget_passed(walk.run.spent),
                )

    def _fact(self, run: Run, message: int, call: Call) -> Fact | None:
        tool = self.rules.tools.get(call.tool)
        if not (tool and tool.result) or has_failed(call.result):
            return None
        found = fact_in(call.result, tool.result)
        if isinstance(found, Fact):
            return found
        if tool.result in self.used:
            self.unfit[tool.name] += 1
            if self.unfit[tool.name] <= SHOWN_PROBLEMS:
                reason = masked(str(found), run.secrets)
                self.unfit_examples.append(Unfit(run.id, message, tool.name, reason))
        return None

    def _budget_passed(self, spent: Spent) -> str | None:
        budget = self.agent.budget
        if budget.value is not None and spent.value > budget.value:
            return "value"
        return "hops" if spent.hops > budget.hops else None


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
        limits=_UNLIMITED,
        people=shadow.agent.people,
        words=tuple(str(each) for each in words if each),
    )
    return begin(started, transcript.at or shadow.now)

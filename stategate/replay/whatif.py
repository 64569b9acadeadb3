"""What-if replay: where today's graph would have taken a past run another way."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from sqlalchemy import Connection, select

from stategate import journal
from stategate.agent.agent import Agent
from stategate.gate import events as e
from stategate.gate.decide import (
    Decision,
    decide,
    decide_again,
    decide_code_step,
    decide_for_person,
)
from stategate.gate.fold import after, begin
from stategate.gate.needs import Look
from stategate.gate.origins import EDITED
from stategate.gate.run import Run
from stategate.gate.wording import call_in_words
from stategate.graph.faults import rules_of
from stategate.graph.rules import Rules, is_between
from stategate.graph.states import Approval, Confirmation
from stategate.masking import masked
from stategate.replay.evidence import Evidence, Ruling, Verdict, rule_of, stopped
from stategate.storage.schema import runs


@dataclass(frozen=True)
class Difference:
    """A run's first decision that would differ, or cannot be told. All after it is unknown."""

    seq: int  # of the journal's entry
    state: str
    call: str
    was: Verdict
    verdict: Verdict
    rule: str
    reason: str
    unknown_after: int  # the entries that followed


def past_runs(agent: Agent, connection: Connection) -> Iterator[tuple[str, Difference | None]]:
    """Each of the agent's runs by its workflow id, oldest first."""
    rules = rules_of(agent.graph)
    query = select(runs.c.id, runs.c.workflow_id, runs.c.head).where(runs.c.agent == agent.name)
    for row in connection.execute(query.order_by(runs.c.started_at, runs.c.id)).all():
        entries = list(journal.chain(connection, row.id, row.head))
        yield row.workflow_id, _first_difference(rules, entries)


def _first_difference(rules: Rules, entries: Sequence[journal.Entry]) -> Difference | None:
    run, evidence = None, Evidence(rules)
    for index, entry in enumerate(entries):
        event, left = entry.event, len(entries) - index - 1
        if isinstance(event, e.Started):
            run = begin(event, entry.at)
            continue
        if event is None or run is None:
            state, reason = run.state if run else "", "this entry's body was erased"
            return Difference(entry.seq, state, "", "unknown", "unknown", "erased", reason, left)
        if isinstance(event, e.Allowed) or (isinstance(event, e.Denied) and _is_gates(event)):
            then = _recorded(event, entries, index)
            if event.by == "model":
                evidence.begin_call()
            if now := _changed(rules, evidence, replace(run, now=entry.at), event, then):
                was = then.verdict
                call = call_in_words(event.tool, event.arguments or {}) if event.tool else ""
                call = masked(call, run.secrets + event.secrets)
                return Difference(
                    entry.seq, run.state, call, was, now.verdict, now.rule, now.reason, left
                )
        elif isinstance(event, e.Performed) and run.running and event.tool in rules.tools:
            evidence.note(rules.tools[event.tool], run.running.arguments, event.result)
        run = after(run, event, entry.at)
    return None


def _is_gates(denial: e.Denied) -> bool:
    """Whether it is a decision that can be made again from the journal."""
    return denial.cause not in ("refused", "no_call") and denial.by != "person"


@dataclass(frozen=True)
class _Then:
    verdict: Verdict
    target: str | None = None  # the state to which the decision's own transition led
    is_review: bool | None = None  # whether that state asked people, if the run got far enough


def _recorded(event: e.Allowed | e.Denied, entries: Sequence[journal.Entry], index: int) -> _Then:
    if isinstance(event, e.Denied):
        return _Then("deny")
    target, is_review = None, None
    for later in (entries[n].event for n in range(index + 1, len(entries)) if event.moves):
        if isinstance(later, e.Upgraded):
            break
        if isinstance(later, e.Moved) and target is None and later.event == event.event:
            target = later.target
        elif isinstance(later, e.Requested):
            is_review = not later.confirmation
            break
        elif _is_past_its_transition(later):
            is_review = False
            break
    is_asked = event.doubts or (target and is_review)
    return _Then("ask" if is_asked else "allow", target, is_review)


def _is_past_its_transition(event: e.Event | None) -> bool:
    """A request after a doubt or a limit is not the transition's own."""
    if isinstance(event, e.Allowed | e.Denied):
        return event.by != "recheck" and not is_between(event.state)
    if isinstance(event, e.Ended):
        return event.outcome == "completed"
    return isinstance(event, e.Doubted | e.Committed | e.Proposed | e.Offered | e.Replied)


def _changed(
    rules: Rules, evidence: Evidence, run: Run, event: e.Allowed | e.Denied, then: _Then
) -> Ruling | None:
    node = rules.nodes.get(run.state)
    if node is None or (event.by == "code" and not node.code):
        return Ruling("unknown", "graph", f"the graph no longer has this step in {run.state}")
    decision = evidence.decide(run, lambda run: _decide(rules, run, event))
    if not isinstance(decision, e.Allowed):
        ruling = (
            evidence.lacking(decision, run)
            if isinstance(decision, Look)
            else stopped(decision, run)
        )
        if isinstance(event, e.Denied) and isinstance(decision, e.Denied):
            is_as_then = ruling.verdict == "deny" or decision.rule == event.rule
            return None if is_as_then else ruling
        return _by_review(rules, evidence, run, event, ruling) or ruling
    goes_to = rules.move(decision.state, decision.event)
    is_review = decision.moves and _is_review(rules, goes_to)
    is_asked = bool(decision.doubts) or is_review
    if isinstance(event, e.Allowed):
        is_same = (decision.moves, decision.doubts) == (event.moves, event.doubts)
        is_same_way = then.target == goes_to and then.is_review in (None, is_review)
        if is_same and (then.target is None or is_same_way):
            return None
    leads_to = _past_then(rules, goes_to) if decision.moves else run.state
    reason = "; ".join(decision.doubts) or f"it leads to {leads_to}"
    return Ruling("ask" if is_asked else "allow", rule_of(decision), reason)


def _decide(rules: Rules, run: Run, event: e.Allowed | e.Denied) -> Decision:
    if event.by == "code":
        return decide_code_step(rules, run)
    if event.by == "recheck":
        return decide_again(rules, run)
    if event.by == "person" and event.state in rules.nodes:
        if not (edges := rules.nodes[event.state].offers.get(str(event.tool))):
            return decide_code_step(rules, run, event.state, by="person")
        free = rules.tools[str(event.tool)].free
        edits = {name: value for name, value in (event.arguments or {}).items() if name in free}
        origins = event.origins if isinstance(event, e.Allowed) else {}
        edited = tuple(name for name in edits if origins.get(name, EDITED) == EDITED)
        return decide_for_person(
            rules, run, edges, edits, {}, edited=edited, fresh=bool(run.looked)
        )
    unasked = e.Proposal(id="", tool=str(event.tool), arguments="{}")
    return decide(rules, run, run.queue[0] if run.queue else unasked)


def _by_review(
    rules: Rules, evidence: Evidence, run: Run, event: e.Allowed | e.Denied, ruling: Ruling
) -> Ruling | None:
    """The same arguments may still pass through another tool, by way of a person."""
    if ruling.verdict != "deny" or event.by != "model" or not run.queue:
        return None
    for name in rules.nodes[run.state].offers:
        other = run.queue[0].model_copy(update={"tool": name})
        decision = evidence.decide(run, partial(decide, rules, proposal=other))
        if isinstance(decision, e.Allowed) and _is_review(
            rules, rules.move(run.state, decision.event)
        ):
            return Ruling("ask", ruling.rule, f"{ruling.reason}; it would need {name}")
    return None


def _past_then(rules: Rules, name: str) -> str:
    while is_between(name):
        name = rules.nodes[name].code[0].target
    return name


def _is_review(rules: Rules, name: str) -> bool:
    state = rules.nodes[_past_then(rules, name)].state
    return isinstance(state, Approval) and not isinstance(state, Confirmation)

"""What-if replay: where today's graph would have taken a past run another way."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile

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
            was, target = _recorded(event, entries[index + 1 :])
            if now := _changed(rules, evidence, replace(run, now=entry.at), event, was, target):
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


def _recorded(
    event: e.Allowed | e.Denied, later: Sequence[journal.Entry]
) -> tuple[Verdict, str | None]:
    """The verdict of the time, and the state to which the decision's own transition led."""
    if isinstance(event, e.Denied):
        return "deny", None
    if event.by == "recheck":  # it takes no transition
        return "ask" if event.doubts else "allow", None
    events = (each.event for each in later if getattr(each.event, "by", None) != "recheck")
    following = list(takewhile(lambda each: not isinstance(each, e.Allowed | e.Denied), events))
    moved = next((each for each in following if isinstance(each, e.Moved)), None)
    target = moved.target if moved and moved.event == event.event else None
    if target and is_between(target):
        events = (each.event for each in later if getattr(each.event, "by", None) != "recheck")
        following = list(takewhile(_is_within_a_transition, events))
    is_asked = any(isinstance(each, e.Requested) and not each.confirmation for each in following)
    return "ask" if event.doubts or (target and is_asked) else "allow", target


def _is_within_a_transition(event: e.Event | None) -> bool:
    return not isinstance(event, e.Allowed | e.Denied) or is_between(event.state)


def _changed(
    rules: Rules,
    evidence: Evidence,
    run: Run,
    event: e.Allowed | e.Denied,
    was: Verdict,
    target: str | None,
) -> Ruling | None:
    node = rules.nodes.get(run.state)
    if node is None or (event.by == "code" and not node.code):
        return Ruling("unknown", "graph", f"the graph no longer has this step in {run.state}")
    decision = evidence.decide(run, lambda run: _decide(rules, run, event))
    if not isinstance(decision, e.Allowed):
        ruling = stopped(decision, run)
        if isinstance(event, e.Denied) and isinstance(decision, e.Denied):
            is_as_then = ruling.verdict == "deny" or decision.rule == event.rule
            return None if is_as_then else ruling
        return _by_review(rules, evidence, run, event, ruling) or ruling
    goes_to = rules.move(decision.state, decision.event)
    is_asked = bool(decision.doubts) or (decision.moves and _is_review(rules, goes_to))
    if isinstance(event, e.Allowed):
        is_same = (decision.moves, decision.doubts) == (event.moves, event.doubts)
        if is_same and (target is None or (target == goes_to and is_asked == (was == "ask"))):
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
        return decide_for_person(
            rules, run, edges, edits, {}, edited=tuple(edits), fresh=bool(run.looked)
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

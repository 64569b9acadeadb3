"""What happens next in a run: an event, or something that is needed from outside."""

from datetime import datetime, timedelta
from decimal import Decimal

from stategate.gate import events as e
from stategate.gate import needs
from stategate.gate.budgets import Outcome
from stategate.gate.decide import Decision, decide, decide_again, decide_code_step, offered
from stategate.gate.effects import next_for_effects, shortfall
from stategate.gate.matching import difference
from stategate.gate.routes import state_now
from stategate.gate.run import Request, Run
from stategate.gate.wording import denial_in_words
from stategate.graph.rules import ESCALATE, FAIL, Node, Rules
from stategate.graph.states import Approval, Chat, Commit, Confirmation
from stategate.jsondata import Json, digest
from stategate.text import clip

MAX_DRIFTS = 20
_MORE_HOPS = 8
CALLER_IDLE = timedelta(days=1)  # outside a Chat, which has its own


def advance(rules: Rules, run: Run) -> e.Event | needs.Need:
    if run.ended:
        return needs.Finish(run.ended)
    node = rules.nodes.get(run.state)
    edge = node.edge(run.moving) if node and run.moving else None
    # What is committed is seen through, whatever else has changed. The machine moves first.
    if run.has_receipt and edge and isinstance(rules.nodes[edge.target].state, Commit):
        return _move(rules, run, edge.name)
    if unsettled := next_for_effects(run):
        return unsettled
    if run.abandoned:
        return end(run, "cancelled", run.abandoned, "abandoned")
    if run.failure:
        fail = node.edge(FAIL) if node and not run.fatal else None
        if fail and fail.by == "gate" and all(each.whole for each in run.unwound):
            return e.Moved(event=FAIL, source=run.state, target=rules.move(run.state, FAIL))
        return end(run, "committed", "", "effect")
    if run.graph != rules.version:
        return e.Upgraded(graph=rules.version, state=state_now(rules, run))
    lost_tool = run.running and run.running.tool not in rules.tools
    if node is None or (run.moving and not edge) or run.has_receipt or lost_tool:
        return end(run, "rejected", f"the graph has changed and has no way on from {run.state}")
    if stopped := _stop(node, run):
        return stopped
    if run.wanted:
        first = run.wanted[0]
        return needs.Look(rules.tools[first.tool], first.arguments, first.given)
    if run.running:
        return needs.Perform(run.running)
    if run.recheck:
        return _affordable(run, decide_again(rules, run))
    if run.moving:
        return _move(rules, run, run.moving)
    if node.code:
        return _affordable(run, decide_code_step(rules, run))
    if run.queue:
        return _next_call(rules, node, run)
    if node.state.ends:
        return _finish(node, run)
    if isinstance(node.state, Approval):
        return _await_people(rules, node.state, run)
    return _next_turn(rules, node, run)


def end(
    run: Run, outcome: Outcome, reason: str, rule: str = "", output: Json | None = None
) -> e.Ended:
    """A run that has committed anything says so, however it ends."""
    if short := shortfall(run):
        outcome, reason = short[0], "; ".join(filter(None, (short[1], reason)))
        if run.commits > len(run.unwound) + run.compensations:
            reason += "; the run's other commits stand"
    elif run.commits and outcome != "committed":
        outcome, reason = "committed", f"{reason}; what was committed before stands"
    return e.Ended(outcome=outcome, reason=reason, rule=rule, output=output)


def freeze(
    run: Run, budget: str, reason: str, suggested: Decimal | int | None
) -> e.Frozen | e.Ended:
    if not run.started.people:
        return end(run, "rejected", reason, f"budget:{budget}")
    name = digest([run.id, "frozen", run.freezes])[:12]
    return e.Frozen(
        id=name, budget=budget, reason=reason, suggested=Decimal(suggested) if suggested else None
    )


def escalate(rules: Rules, run: Run, rule: str, reason: str) -> e.Doubted | e.Ended:
    """Send what is staged to a person, or end where the graph has nobody to ask."""
    if run.started.people and rules.nodes[run.state].edge(ESCALATE):
        return e.Doubted(rule=rule, reason=reason)
    return end(run, "rejected", reason, rule)


def over_value(run: Run, call: e.Allowed) -> str | None:
    total, limit = run.value + call.value, run.budget.value
    if call.value and limit is not None and total > limit:
        return f"{call.tool} would bring the staged value to {total}, and the limit is {limit}"
    return None


def _stop(node: Node, run: Run) -> e.Event | needs.Need | None:
    if denial := run.fatal:
        # A body's refusal of arguments that came from the input is bad input.
        is_bad_input = denial.cause == "refused" and denial.by == "code"
        outcome: Outcome = "failed" if is_bad_input else "rejected"
        nothing = "nothing more" if run.commits else "nothing"
        undone = f"{nothing} was written or sent: " if denial.by == "recheck" and run.way else ""
        return end(run, outcome, undone + denial_in_words(denial), denial.rule)
    tries = node.state.tries
    strikes, most = (run.tries, tries) if tries else (run.strikes, run.started.strikes)
    last = run.denials[-1] if run.struck else None
    if last and last.strike and last.state == run.state and strikes >= most:
        reason = f"strike {strikes} of {most}: {denial_in_words(last)}"
        return end(run, "rejected", reason, last.rule)
    if run.drifts > MAX_DRIFTS:
        return end(run, "rejected", f"its rows changed under it {run.drifts} times", "drift")
    deadline = run.started.deadline
    # An answer that came in time counts, however late it is acted on.
    if deadline and run.now >= deadline and not (node.state.ends or run.approved):
        return end(run, "expired", f"the deadline passed in {run.state}", "deadline")
    if run.frozen:
        return needs.Wait("resume", run.frozen.id, deadline)
    limit = run.budget.value
    if limit is not None and run.staged and run.value > limit:  # a body has worked it out
        reason = f"what is staged brings the value to {run.value}, and the limit is {limit}"
        return freeze(run, "value", reason, run.value - limit)
    return None


def _move(rules: Rules, run: Run, event: str) -> e.Event | needs.Need:
    target = rules.move(run.state, event)
    state = rules.nodes[target].state
    if not (isinstance(state, Commit) and run.staged):
        return e.Moved(event=event, source=run.state, target=target)
    if run.doubts and not run.approved:
        return escalate(rules, run, "doubt", run.doubts[-1])
    if isinstance(rules.nodes[run.state].state, Approval):
        if run.approved is None:
            return end(run, "rejected", "what is staged is not what was approved", "digest")
        if reason := difference(run.approved, run):
            return e.Drifted(reason=reason, restaged=True)
    return needs.Commit(state.limits)


def _affordable(run: Run, decision: Decision) -> e.Event | needs.Need:
    if isinstance(decision, e.Allowed):
        if run.spent.hops + decision.hops > run.budget.hops:
            return _out_of_hops(run)
        if reason := over_value(run, decision):
            return freeze(
                run, "value", reason, run.value + decision.value - (run.budget.value or 0)
            )
    return decision


def _out_of_hops(run: Run) -> e.Event | needs.Need:
    return freeze(run, "hops", f"all {run.budget.hops} hops are spent, in {run.state}", _MORE_HOPS)


def _next_call(rules: Rules, node: Node, run: Run) -> e.Event | needs.Need:
    if node.state.ends or isinstance(node.state, Approval):
        # The turn's earlier call did its job, so what trails it costs nothing.
        return e.Denied(
            state=run.state,
            cause="not_offered",
            rule="not_offered",
            reason=f"it is not offered in {run.state}",
            call=run.queue[0].id,
            tool=clip(run.queue[0].tool, 64),
        )
    if run.turn is None and run.spent.hops >= run.budget.hops:
        return _out_of_hops(run)
    return _affordable(run, decide(rules, run, run.queue[0]))


def _next_turn(rules: Rules, node: Node, run: Run) -> e.Event | needs.Need:
    chat = node.state if isinstance(node.state, Chat) else None
    if turn := run.turn:
        if chat and turn.text.strip() and not turn.fault:
            return e.Replied(until=run.now + chat.idle)
        reason = turn.fault or "the reply held no tool call"
        return e.Denied(
            state=run.state, cause="no_call", rule="no_call", reason=reason, strike=True
        )
    if run.listening_until:
        if run.now < run.listening_until:
            return needs.Wait("say", str(run.turns), _no_later(run, run.listening_until))
        return _idle(run)
    if run.offer:
        if run.now < run.offer.until:
            return needs.Wait("propose", str(run.turns), _no_later(run, run.offer.until))
        return _idle(run) if chat else end(run, "expired", f"no call came in {run.state}", "idle")
    if chat and not (run.turns or run.words or run.started.proposer):  # the user speaks first
        return e.Replied(until=run.now + chat.idle)
    tools = offered(rules, run)
    if not tools and not chat:
        last = run.denials[-1]
        return end(run, "rejected", f"no tool is left to offer: {denial_in_words(last)}", last.rule)
    if run.started.proposer:
        until = run.now + (chat.idle if chat else CALLER_IDLE)
        return e.Offered(tools=tuple(each.name for each in tools), until=until)
    if run.spent.hops >= run.budget.hops:
        return _out_of_hops(run)
    return needs.Propose(tools, must_call=chat is None)


def _idle(run: Run) -> e.Ended:
    outcome: Outcome = "committed" if run.commits else "expired" if run.staged else "completed"
    return end(run, outcome, "the conversation was idle", output=run.output)


def _await_people(rules: Rules, state: Approval, run: Run) -> e.Event | needs.Need:
    if not run.started.people:
        return end(
            run, "rejected", f"{run.state} needs a person, and this agent has none", "people"
        )
    request = run.request
    if request is None or not _still_stands(state, run, request):
        return needs.Ask()
    asked = request.asked
    if len(request.approvers) >= asked.approvers:
        reason = f"approved by {', '.join(request.approvers)}"
        return e.Settled(request=asked.id, event="approve", reason=reason)
    if run.now >= asked.expires_at:
        reason = f"request {asked.id} expired unanswered"
        # Going on costs a hop, or a graph could ask and expire for ever.
        goes_on = not rules.nodes[rules.move(run.state, "expire")].state.ends
        return e.Settled(request=asked.id, event="expire", reason=reason, hops=int(goes_on))
    return needs.Wait("approve", asked.id, _no_later(run, asked.expires_at))


def _no_later(run: Run, until: datetime) -> datetime:
    return min(until, run.started.deadline or until)


def _still_stands(state: Approval, run: Run, request: Request) -> bool:
    """An upgrade may have changed what is staged, or who has to approve it."""
    asked = request.asked
    then = (asked.approvers, asked.roles, asked.escalate_to, asked.confirmation)
    now = (state.approvers, state.roles, state.escalate_to, isinstance(state, Confirmation))
    return then == now and not difference(request, run)


def _finish(node: Node, run: Run) -> e.Ended:
    state, settled = node.state, run.settled
    known = run.facts.get(state.output.__name__) if state.output else None
    output = known.value if known else run.output
    if settled and settled.event in ("reject", "expire"):
        outcome: Outcome = "rejected" if settled.event == "reject" else "expired"
        return end(run, outcome, settled.reason, settled.event)
    reason = f"reached {run.state}"
    if settled and settled.reason:
        reason = settled.reason
    elif run.last:
        reason += f" by {run.last.tool or run.last.event}"
    if state.outcome:
        check = run.last.checks[-1] if run.last and run.last.checks else None
        rule = check.rule if check else run.state
        why = f"{rule} does not hold" if check and check.negated else rule
        return end(run, state.outcome, f"{reason}: {why}", rule, output)
    if run.staged:
        reason += "; what was staged is dropped"
    return end(run, "committed" if run.commits else "completed", reason, output=output)

"""Finding a decision's transition again, in a graph that may have changed since."""

from stategate.gate.run import Passed, Run
from stategate.graph.rules import ESCALATE, Edge, Rules
from stategate.graph.states import Approval, Chat, Confirmation, State


def edges_of(rules: Rules, passed: Passed) -> list[Edge]:
    """The transition that it took. Its name may have changed, or those of its states."""
    call = passed.first
    alike = [e for e in rules.edges if e.by != "gate" and (e.tool and e.tool.name) == call.tool]
    here = [edge for edge in alike if edge.source == call.state or call.state not in rules.nodes]
    named = [edge for edge in here if edge.name == call.event]
    found = named or [edge for edge in here if edge.target == passed.target]
    if not found and passed.target not in rules.nodes and len(here) == 1:
        return here
    return found if len({edge.source for edge in found}) == 1 else []


def state_now(rules: Rules, run: Run) -> str | None:
    """Where the run stands in a changed graph, if not in the state of the same name.

    A request goes to the Approval that its last decision leads to now, with that one's rules.
    """
    request = run.request or run.approved
    if not request and run.state in rules.nodes:
        return None
    last = run.way[-1] if run.way else None
    edges = edges_of(rules, last) if last else []
    if last and last.target != run.state:  # it was escalated, or has been edited since
        unasked = (each for each in edges if not _is_review(rules.nodes[each.target].state))
        asks = (rules.nodes[each.source].edge(ESCALATE) for each in unasked if request)
        edges = [*filter(None, asks)] or (edges if request else [])
    kinds = (Approval,) if request else (Chat,) if run.listening_until else (State,)
    fitting = {name for name, node in rules.nodes.items() if isinstance(node.state, kinds)}
    found = {each.target for each in edges} & fitting
    if not found and run.state not in rules.nodes and (request or run.listening_until):
        found = fitting
    return found.pop() if len(found) == 1 and run.state not in found else None


def _is_review(state: State) -> bool:
    return isinstance(state, Approval) and not isinstance(state, Confirmation)


def others_for(rules: Rules, run: Run, edge: Edge, *, any_tool: bool) -> list[Edge]:
    """Other ways out of its state that the Approval at hand may answer for.

    What needs no person, or needs this one by another rule, is not lost for having been reviewed.
    """
    approve = rules.nodes[run.state].edge("approve")
    if not (isinstance(rules.nodes[run.state].state, Approval) and approve):
        return []
    ends = {run.state, approve.target}

    def is_alike(other: Edge) -> bool:
        if other.tool and edge.tool and any_tool:
            return other.tool.kind == edge.tool.kind
        return other.tool is edge.tool

    others = (each for each in rules.nodes[edge.source].edges if each.by == edge.by)
    return [
        other
        for other in others
        if other is not edge and is_alike(other) and _lead_alike(rules, edge, other, ends)
    ]


def _lead_alike(rules: Rules, one: Edge, other: Edge, ends: set[str]) -> bool:
    """To the review or its commit, by the same unguarded code steps."""
    for _ in rules.nodes:
        if one.target == other.target or {one.target, other.target} <= ends:
            return True
        steps = [rules.nodes[each.target].code for each in (one, other)]
        if not all(len(each) == 1 and not each[0].guards for each in steps):
            return False
        one, other = steps[0][0], steps[1][0]
        if one.tool is not other.tool:
            return False
    return False

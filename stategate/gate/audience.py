"""Who may read and answer a run: by role, by tenant, and never whoever asked for it."""

from collections.abc import Set
from dataclasses import dataclass

from stategate.gate.run import Run
from stategate.gate.signals import person
from stategate.graph.markers import Tenant, fields_marked
from stategate.graph.rules import Rules
from stategate.graph.states import Approval


@dataclass(frozen=True)
class Person:
    """What the deployment knows of somebody."""

    name: str
    roles: Set[str] = frozenset()
    tenants: Set[str] | None = None  # None for all
    reveals: bool = False
    verified: bool = False  # by a signature


def tenant_of(rules: Rules, run: Run) -> str | None:
    tenants = (run.started.input.get(name) for name in fields_marked(rules.input, Tenant))
    return next((str(each) for each in tenants if each is not None), None)


def requester_of(run: Run) -> str | None:
    return person(run.started.requester) if run.started.requester else None


def roles_of(rules: Rules) -> tuple[str, ...]:
    """All that the graph's Approvals name. Where they name none, no role is needed."""
    states = (node.state for node in rules.nodes.values() if isinstance(node.state, Approval))
    return tuple(dict.fromkeys(role for x in states for role in (*x.roles, *x.escalate_to)))


def may_not_act(rules: Rules, run: Run, who: Person) -> str | None:
    """Why they may not read, resume, stop, reconcile or close it."""
    if who.name == requester_of(run):
        return f"{who.name} started this run, so somebody else has to deal with it"
    return _outsider(rules, run, who, roles_of(rules))


def may_not_answer(rules: Rules, run: Run, who: Person) -> str | None:
    """Why the waiting request is not theirs to answer."""
    if run.request is None:
        return "no request is waiting"
    asked, owner = run.request.asked, run.started.owner
    if asked.confirmation and owner:
        is_theirs = who.name == person(owner)
        return None if is_theirs else "only the run's own user can answer this request"
    is_escalated = asked.escalate_at is not None and run.now >= asked.escalate_at
    return _outsider(rules, run, who, asked.roles + (asked.escalate_to if is_escalated else ()))


def may_read(rules: Rules, run: Run, who: Person) -> bool:
    is_asked = run.request is not None and not may_not_answer(rules, run, who)
    is_own = who.name == requester_of(run) and not (run.request and run.request.asked.confirmation)
    return not may_not_act(rules, run, who) or (is_asked and not is_own)


def _outsider(rules: Rules, run: Run, who: Person, roles: tuple[str, ...]) -> str | None:
    if who.tenants is not None and tenant_of(rules, run) not in who.tenants:
        return f"this run is not of one of {who.name}'s tenants"
    if roles and who.roles.isdisjoint(roles):
        return f"{who.name} lacks the role {' or '.join(roles)}"
    return None

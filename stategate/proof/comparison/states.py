"""Two states that stand for each other: their people, their limits and their turns."""

from collections.abc import Iterator, Sequence, Set
from datetime import timedelta

from stategate.graph.promises import covers
from stategate.graph.rules import Edge
from stategate.graph.states import Approval, Chat, Commit, Limit
from stategate.proof.comparison.legs import Leg, is_review
from stategate.proof.comparison.suspicions import Approvers, Suspicion
from stategate.proof.comparison.versions import Pair

_Lack = tuple[str, object, object, Approvers]  # what, in the wide and the narrow version, and who


def asks_as_much(wide: Sequence[Approval], narrow: Sequence[Approval]) -> bool:
    """Each of the narrow version's requests has one of its own that is no easier, in order."""
    rest = iter(wide)
    return all(any(not any(_lacks(mine, theirs)) for mine in rest) for theirs in narrow)


def lesser_people(pair: Pair, deed: str, leg: Leg, other: Leg) -> Iterator[Suspicion]:
    if len(leg.approvals) != len(other.approvals):
        mine, theirs = (" and ".join(map(_people, each.approvals)) for each in (leg, other))
        narrow = pair.name(pair.narrow)
        yield Suspicion(f"{deed} with {mine or 'no person'}, where {narrow} needs {theirs}")
        return
    for wide, theirs_ in zip(leg.approvals, other.approvals, strict=True):
        for subject, now, then, who in _lacks(wide, theirs_):
            yield Suspicion(pair.change(f"{subject} in {wide.id}", now, then), approvers=who)


def laxer_limits(pair: Pair, leg: Leg, other: Leg, staged: Set[str]) -> Iterator[Suspicion]:
    wide, narrow = pair.wide.rules, pair.narrow.rules
    commits = wide.nodes[leg.last.target].state, narrow.nodes[other.last.target].state
    mine, theirs = (each.limits if isinstance(each, Commit) else () for each in commits)
    is_reviewed = is_review(wide.nodes[leg.last.source].state)
    for limit in (each for each in theirs if each.hard or not is_reviewed):
        for tool in sorted(name for name in staged if covers(limit.tool, narrow.tools[name])):
            # The ledger counts by name, so a limit with another one starts from nothing.
            named = (each for each in mine if each.name == limit.name)
            own = next((each for each in named if covers(each.tool, wide.tools[tool])), None)
            if own is None or not _is_as_strict(own, limit):
                subject = f"the limit {limit.name} on {tool}"
                yield Suspicion(pair.change(subject, own and _limit(own), _limit(limit)), True)


def laxer_turn(pair: Pair, edge: Edge, other: Edge) -> Iterator[Suspicion]:
    """Of two transitions that take the same call."""
    if edge.by != "model":
        return
    mine, theirs = pair.wide.rules.nodes[edge.source], pair.narrow.rules.nodes[other.source]
    wide, narrow = mine.state, theirs.state
    if isinstance(wide, Chat) and not isinstance(narrow, Chat):
        yield Suspicion(pair.change(edge.source, "a Chat", "no Chat"), True)
    elif isinstance(wide, Chat) and isinstance(narrow, Chat) and wide.idle > narrow.idle:
        yield Suspicion(pair.change(f"idle in {edge.source}", wide.idle, narrow.idle), True)
    tries = wide.tries or pair.wide.agent.strikes, narrow.tries or pair.narrow.agent.strikes
    if (wide.tries or narrow.tries) and tries[0] > tries[1] and other.by == "model":
        yield Suspicion(pair.change(f"tries in {edge.source}", *tries), True)
    for guard in (each for each in edge.guards if each.correctable):
        code = pair.wide.like.guard(guard.function)
        for twin in (each for each in other.guards if not (each.correctable or each.opposes)):
            if twin.name == guard.name or pair.narrow.like.guard(twin.function) == code:
                subject = f"a model may try again after {guard.name} says no"
                yield Suspicion(pair.change(subject, True, False), True)


def _lacks(wide: Approval, narrow: Approval) -> Iterator[_Lack]:
    anyone = Approvers(wide.id)
    if is_review(wide) != is_review(narrow):
        yield from [("the yes", _people(wide), _people(narrow), anyone)] * is_review(narrow)
        return
    if wide.approvers < narrow.approvers:
        yield "the approvers needed", wide.approvers, narrow.approvers, anyone
    mine, theirs = _waits(wide), _waits(narrow)
    for role, wait in mine.items() if narrow.roles else ():
        if role not in theirs or wait < theirs[role]:
            yield "who may approve", _roles(wide), _roles(narrow), Approvers(wide.id, role, wait)
    if wide.expires > narrow.expires:
        late = Approvers(wide.id, delay=narrow.expires)
        yield "the time to answer", wide.expires, narrow.expires, late


def _waits(state: Approval) -> dict[str | None, timedelta]:
    """How long each role has to wait until it may answer."""
    later = dict.fromkeys(state.escalate_to, state.escalate_after) if state.escalate_after else {}
    return later | dict.fromkeys(state.roles or [None], timedelta(0))


def _roles(state: Approval) -> str:
    waits = _waits(state).items()
    return " or ".join(f"{role} after {wait}" if wait else role or "anyone" for role, wait in waits)


def _people(state: Approval) -> str:
    return "a review" if is_review(state) else "the user's confirmation"


def _is_as_strict(wide: Limit, narrow: Limit) -> bool:
    is_alike = (wide.sum, wide.per) == (narrow.sum, narrow.per) and wide.hard >= narrow.hard
    return is_alike and wide.at_most <= narrow.at_most and wide.window >= narrow.window


def _limit(limit: Limit) -> str:
    per, hard = f" per {limit.per}" if limit.per else "", " (hard)" if limit.hard else ""
    counted = f"of {limit.sum}" if limit.sum else "calls"
    return f"{limit.at_most} {counted}{per} in {limit.window}{hard}"

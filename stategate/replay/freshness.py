"""Whether a decision rests on a fact that is stale, or that the recording does not show."""

from collections.abc import Iterable, Iterator, Set
from dataclasses import replace

from stategate.gate.events import Allowed, Denied
from stategate.gate.needs import Look
from stategate.gate.run import Run
from stategate.gate.way import due
from stategate.graph.guards import Guard, Parameter
from stategate.graph.markers import Trusted
from stategate.graph.rules import Rules
from stategate.graph.tools import ToolInfo, info_of
from stategate.replay.evidence import Evidence, Ruling


def with_current_facts(rules: Rules, run: Run, call: Allowed, evidence: Evidence) -> Run | Look:
    """The run with its guards' facts as they are after its writes, or the read that is lacking."""
    for each in _parameters(rules, call):
        known = run.facts.get(each.type.__name__) if each.source == "fact" else None
        if each.fetched or not (known and known.source and known.can_be_read_again(each.type)):
            continue
        if call.tool_kind == "read" and call.fact == each.type.__name__:
            continue  # it is about to be replaced
        look = Look(rules.tools[str(known.source.tool)], known.source.arguments)
        looked = evidence.find(look)
        if looked is None or looked.result is None:
            return look
        if looked.result != known.value:
            current = replace(known, value=looked.result)
            run = replace(run, facts={**run.facts, each.type.__name__: current})
    return run


def consult_for_write(rules: Rules, run: Run, tool: ToolInfo, evidence: Evidence) -> None:
    """All that its commit would check, even where a denial left some guards unasked."""
    way = [run.way[place] for place in due(run.way, unguarded=False)]
    for looked in (each for passed in way for each in passed.looked):
        evidence.consult(looked.tool, looked.arguments, looked.result)
    own = _read_by(guard for edge in rules.edges if edge.tool is tool for guard in edge.guards)
    asked = [(each, run.facts) for each in own]
    asked += [(each, passed.facts) for passed in way for each in _parameters(rules, passed.call)]
    for each, facts in asked:
        if each.fetched:
            evidence.consult_any(info_of(each.fetched.read).name)
        elif each.source == "fact" and (known := facts.get(each.type.__name__)) and known.source:
            evidence.consult(str(known.source.tool), known.source.arguments, known.value)


def unsure(
    rules: Rules, decision: Allowed | Denied, unread: Set[str], gaps: Set[type]
) -> Ruling | None:
    """The gate takes an unread fact for one that there never was, which may decide the call."""
    if isinstance(decision, Allowed) and gaps:
        histories = (p.type for p in _parameters(rules, decision) if p.source == "earlier")
        lacking = (gap.__name__ for kind in histories for gap in gaps if issubclass(gap, kind))
        if name := min(lacking, default=None):
            return Ruling("unknown", f"fact:{name}", f"an earlier {name} could not be read")
    if not unread:
        return None
    tool, cause = rules.tools.get(str(decision.tool)), getattr(decision, "cause", "guard")
    wanted: list[str] = []
    if cause == "guard":
        for each in (p for p in _parameters(rules, decision) if p.optional):
            bound = info_of(each.fetched.read).bound.values() if each.fetched else None
            kinds = [each.type] if bound is None else [b.fact for b in bound]
            wanted += (kind.__name__ for kind in kinds)
    elif cause == "origin" and tool and isinstance(decision, Denied):
        sources = tool.origins[decision.rule.removeprefix("origin:")].sources
        wanted += unread if Trusted in sources else (getattr(s, "__name__", "") for s in sources)
    if name := min(unread & set(wanted), default=None):
        return Ruling("unknown", f"fact:{name}", f"a needed fact was never recorded: {name}")
    return None


def _parameters(rules: Rules, decision: Allowed | Denied) -> Iterator[Parameter]:
    """Of every transition that could have taken it."""
    node = rules.nodes[decision.state]
    edges = node.code if decision.by == "code" else node.offers.get(str(decision.tool), ())
    return _read_by(guard for edge in edges for guard in edge.guards)


def _read_by(guards: Iterable[Guard]) -> Iterator[Parameter]:
    for guard in guards:
        yield from guard.parameters
        yield from _read_by(guard.opposes)

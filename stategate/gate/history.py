"""What a run has committed and staged so far, as a guard's `Earlier` gets it."""

from collections.abc import Iterator

from pydantic import ValidationError

from stategate.gate.bindings import Missing, class_for, without_awaited, without_stand_ins
from stategate.gate.run import Made, Run
from stategate.graph.guards import Parameter
from stategate.graph.rules import Rules
from stategate.graph.tools import Fact
from stategate.graph.values import restored


def staged_as_made(run: Run, commit: int = 0) -> Iterator[Made]:
    for each in run.staged:
        yield Made(commit, each.call, each.results[-1] if each.results else None)


def earlier(rules: Rules, run: Run, parameter: Parameter) -> tuple[Fact, ...]:
    found = []
    for made in (*run.made, *staged_as_made(run)):
        call, tool = made.call, rules.tools.get(str(made.call.tool))
        if tool is None:
            raise Missing(f"the run has called {call.tool}, which the graph no longer has")
        kind, value = parameter.given_by(tool), made.result
        if kind is tool.tool:
            kind, value = class_for(kind, call.takes), without_stand_ins(call.arguments, call.takes)
        try:
            found += [without_awaited(restored(kind, value or {}))] if kind else []
        except ValidationError:
            raise Missing(f"an earlier call of {call.tool} does not fit its class") from None
    return tuple(found)

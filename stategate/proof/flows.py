"""The ways in which control leaves a statement, and how they are put together."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from stategate.proof.expressions import UNSET, Frame, Variables
from stategate.proof.terms import FALSE, TRUE, Const, Formula, Value, all_of, any_of, merged, no


@dataclass(frozen=True)
class Exit:
    when: Formula
    variables: Variables
    value: Value = field(default_factory=lambda: Const(None))


Flows = dict[str, Exit]  # by "next", "continue", "break" or "return"


def onward(frame: Frame) -> Flows:
    return {"next": Exit(TRUE, frame.variables)}


def together(parts: Iterable[tuple[Formula, Flows]]) -> Flows:
    ways: dict[str, list[Exit]] = {}
    for when, flows in parts:
        for way, each in flows.items():
            if (both := all_of([when, each.when])) is not FALSE:
                ways.setdefault(way, []).append(replace(each, when=both))
    found = {way: _joined(exits) for way, exits in ways.items()}
    # Unless the code has raised, it has left in some way.
    return {way: replace(e, when=TRUE) for way, e in found.items()} if len(found) == 1 else found


def follow(frame: Frame, flows: Flows, way: str, then: Callable[[], Flows]) -> Flows:
    """Go on with more code where control has left in this way."""
    if way not in flows:
        return flows
    frame.variables = flows[way].variables
    with frame.run.under(flows[way].when):
        more = then()
    rest = {other: each for other, each in flows.items() if other != way}
    return together([(TRUE, rest), (flows[way].when, more)]) if rest else more


def branches(frame: Frame, test: Formula, *ways: Callable[[], Flows]) -> Flows:
    before, found = frame.variables, []
    for when, way in zip((test, no(test)), ways, strict=True):
        if when is not FALSE:
            frame.variables = before
            with frame.run.under(when):
                found.append((when, way()))
    if frame.run.is_probing:  # only the passes that the loop goes on from are of interest
        found = [(when, e) for when, e in found if "next" in e or "continue" in e]
    return found[0][1] if len(found) == 1 else together(found)


def _joined(exits: list[Exit]) -> Exit:
    if len(exits) == 1:
        return exits[0]

    def one(values: list[Value]) -> Value:
        if all(each is values[0] for each in values):
            return values[0]
        return merged(zip((each.when for each in exits), values, strict=True))

    names = dict.fromkeys(name for each in exits for name in each.variables)
    variables = {name: one([each.variables.get(name, UNSET) for each in exits]) for name in names}
    return Exit(any_of(each.when for each in exits), variables, one([e.value for e in exits]))

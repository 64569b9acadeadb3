"""A graph as a report sees it: stages, each with its validators. Reports call them steps."""

import ast
from typing import Literal

from stategate.errors import DefinitionError
from stategate.graph.guards import Guard
from stategate.graph.rules import Node, Rules, is_between
from stategate.graph.sources import definition_of, place_of
from stategate.jsondata import Record


class Stage(Record):
    name: str  # the state's
    by: Literal["model", "code"]
    validators: tuple[str, ...] = ()
    unchecked: bool = False  # it takes an Answer on trust


def outline(rules: Rules) -> tuple[Stage, ...]:
    """Refuses a graph with a guard that could never depend on a value."""
    for guard in (guard for edge in rules.edges for guard in edge.guards):
        if not _reads_something(guard):
            raise DefinitionError(
                f"{place_of(guard.function)}: the guard {guard.name} reads no call and no fact, "
                "so it checks nothing. Give it a parameter and use it, or remove the guard"
            )
    nodes = ((name, node) for name, node in rules.nodes.items() if not is_between(name))
    return tuple(_stage(name, node) for name, node in nodes if node.code or node.offers)


def _stage(name: str, node: Node) -> Stage:
    validators: dict[str, None] = {}
    for rivals in node.offers.values() if node.offers else [node.code]:
        # A guard that only some of the rival transitions have picks a branch and fails nothing.
        shared = set.intersection(*({guard.name for guard in edge.guards} for edge in rivals))
        validators |= dict.fromkeys(g.name for g in rivals[0].guards if g.name in shared)
    only_answers = all(edge.tool and edge.tool.kind == "answer" for edge in node.edges)
    return Stage(
        name=name,
        by="model" if node.offers else "code",
        validators=tuple(validators),
        unchecked=only_answers and not any(edge.guards for edge in node.edges),
    )


def _reads_something(guard: Guard) -> bool:
    names = {parameter.name for parameter in guard.parameters}
    if (definition := definition_of(guard.function)) is None:
        return bool(names)
    nodes = (node for statement in definition.body for node in ast.walk(statement))
    return any(isinstance(node, ast.Name) and node.id in names for node in nodes)

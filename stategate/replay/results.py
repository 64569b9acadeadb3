"""Another agent's tool results, read as facts."""

import re
from typing import Any

from stategate.graph.markers import Trusted
from stategate.graph.rules import Rules
from stategate.graph.tools import Fact
from stategate.replay.transcripts import DECODER

_FAILURE = re.compile(r'\s*(error\b|denied:|refused:|\{\s*"error"\s*:(?!\s*(null|false)))', re.I)


def has_failed(result: str | None) -> bool:
    return result is not None and _FAILURE.match(result) is not None


def fact_in(result: str, kind: type[Fact]) -> Fact | None:
    """Fields that the class lacks are ignored. A class of one field also takes a bare value."""
    value: Any
    try:
        value = DECODER.decode(result)
    except (ValueError, ArithmeticError, RecursionError):
        value = result
    names = list(kind.model_fields)
    if len(names) == 1 and not (isinstance(value, dict) and names[0] in value):
        value = {names[0]: value}
    try:
        return kind.model_validate(value, extra="ignore", by_name=True)
    except Exception:  # a user's validator may raise anything
        return None


def facts_used(rules: Rules) -> set[Any]:
    """The facts on which a decision can depend. Other results need not be parsed."""
    used: set[Any] = {p.type for e in rules.edges for g in e.guards for p in g.parameters}
    for tool in rules.infos:
        used |= {bound.fact for bound in tool.bound.values()}
        used |= {source for origin in tool.origins.values() for source in origin.sources}
    return set(rules.facts.values()) if Trusted in used else used

"""Another agent's tool results, read as facts."""

import re
from typing import Any

from pydantic import ValidationError

from stategate.errors import InputError
from stategate.graph.markers import Trusted
from stategate.graph.parameters import spellings
from stategate.graph.rules import Rules
from stategate.graph.tools import Fact
from stategate.jsondata import describe
from stategate.replay.messages import DECODER

_FAILURE = re.compile(r'\s*(error\b|denied:|refused:|\{\s*"error"\s*:(?!\s*(null|false)))', re.I)


def has_failed(result: str | None) -> bool:
    return result is not None and _FAILURE.match(result) is not None


def fact_in(result: str | None, kind: type[Fact]) -> Fact | InputError:
    """The fact, or why there is none.

    Fields that the class lacks are ignored. A class of one field also takes a bare value.
    """
    if result is None:
        return InputError("the log has no result")
    value: Any
    try:
        value = DECODER.decode(result)
    except (ValueError, ArithmeticError, RecursionError):
        value = result
    names = list(kind.model_fields)
    keys = (key for name in names for key in spellings(kind, name))
    if names and not (isinstance(value, dict) and any(key in value for key in keys)):
        if len(names) > 1:  # defaults must not pass for what was read
            return InputError(f"it is no JSON object with any of {', '.join(names)}")
        value = {names[0]: value}
    try:
        return kind.model_validate(value, extra="ignore", by_name=True)
    except ValidationError as error:
        return InputError(describe(error))
    except Exception as error:  # a user's validator may raise anything
        return InputError(f"checking it raised {type(error).__name__}")


def facts_used(rules: Rules) -> set[Any]:
    """The facts on which a decision can depend."""
    used: set[Any] = {p.type for e in rules.edges for g in e.guards for p in g.parameters}
    for tool in rules.infos:
        used |= {bound.fact for bound in tool.bound.values()}
        used |= {source for origin in tool.origins.values() for source in origin.sources}
    return set(rules.facts.values()) if Trusted in used else used

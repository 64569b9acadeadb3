"""Where an argument came from, and whether that is good enough."""

from collections.abc import Iterator
from enum import Enum
from typing import Any, Literal, get_origin

from stategate.gate.bindings import awaited_in, staged_call
from stategate.gate.quoting import says
from stategate.gate.run import Known, Run
from stategate.graph.markers import Mark, Origin, Trusted, Untrusted, UserWords, leaves, markers_of
from stategate.graph.rules import Rules
from stategate.graph.tools import Tool, ToolInfo

EDITED = "a person's edit"
MODEL = "the model"


def trace(rules: Rules, run: Run, info: ToolInfo, call: Tool) -> tuple[dict[str, str], list[str]]:
    """Each argument's origin in words, and the arguments whose origin rule is not met."""
    origins = dict.fromkeys(info.free, MODEL)
    for name, bound in info.bound.items():
        if staged := staged_call(run, bound):
            origins[name] = staged.origins.get(bound.field, MODEL)
            continue
        if name in awaited_in(call):
            origins[name] = f"{bound.fact.__name__}.{bound.field}, once it is known"
            continue
        known = run.facts[bound.fact.__name__]
        markers = markers_of(bound.fact)[bound.field]
        trusted = is_trusted(known, getattr(call, name), markers)
        origins[name] = _label(known, bound.field) + ("" if trusted else " (untrusted)")
    unmet = []
    for name, origin in info.origins.items():
        parts = leaves(getattr(call, name), keys=True)
        found = [_find(rules, run, origin, leaf) for _, leaf, _ in parts]
        if None in found:
            unmet.append(name)
        elif found:
            origins[name] = ", ".join(dict.fromkeys(map(str, found)))
    return origins, unmet


def demand(name: str, origin: Origin) -> str:
    words = {UserWords: "the user's own words", Trusted: "a trusted fact"}
    sources = (words[s] if isinstance(s, Mark) else s.__name__ for s in origin.sources)
    return f"{name} does not come from {' or '.join(sources)}"


def _find(rules: Rules, run: Run, origin: Origin, value: object) -> str | None:
    if UserWords in origin.sources and any(says(words, value) for words in run.words):
        return "the user's words"
    for label, leaf in _trusted_values(rules, run, origin):
        if leaf == value and isinstance(leaf, bool) == isinstance(value, bool):
            return label
    return None


def _trusted_values(rules: Rules, run: Run, origin: Origin) -> Iterator[tuple[str, object]]:
    for name, known in run.facts.items():
        kind = rules.facts.get(name)
        if kind is None or not (Trusted in origin.sources or kind in origin.sources):
            continue
        if not known.has_expired(kind, run.now):
            for path, leaf, markers in leaves(known.typed(kind)):
                if is_trusted(known, leaf, markers):
                    yield _label(known, path), leaf


def is_trusted(known: Known, value: object, markers: tuple[Any, ...]) -> bool:
    if Untrusted in markers or known.from_caller or (known.source and known.source.untrusted):
        return False
    is_text = isinstance(value, str) and not isinstance(value, Enum)
    closed = any(get_origin(each) is Literal for each in markers) and str not in markers
    return not is_text or closed or Trusted in markers


def _label(known: Known, field: str) -> str:
    return f"{known.source.tool if known.source else 'input'}.{field}"

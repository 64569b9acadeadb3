"""The classes of two versions' tools and facts: their types, their markers and their settings."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Literal, get_origin

from pydantic import BaseModel

from stategate.graph.markers import Bound, Mark, Origin, Trusted, Untrusted, UserWords, markers_of
from stategate.graph.parameters import each_part
from stategate.graph.rules import fact_of
from stategate.graph.tools import Fact, ToolInfo, info_of, is_staged_tool, is_tool
from stategate.proof.comparison.shapes import Shapes, described, is_model
from stategate.proof.comparison.suspicions import Suspicion
from stategate.proof.comparison.versions import Pair, Version

_LAX = {"untrusted": False, "hidden": False, "idempotent": True, "atomic": True}
_RESTRICTING = (Mark.VALUE, Mark.SENSITIVE, Mark.OWNER, Mark.REQUESTER, Mark.TENANT)


def laxer_classes(pair: Pair) -> Iterator[Suspicion]:
    wide, narrow = pair.wide.rules, pair.narrow.rules
    for each in _fact(pair, wide.input, narrow.input):
        yield replace(each, tool="" if each.field else None, is_result=True)
    for mine, theirs in pair.tools:
        for each in _tool(pair, mine, theirs):
            yield replace(each, tool=mine.name if each.field else None)
        if mine.result and theirs.result:
            for each in _fact(pair, mine.result, theirs.result):
                yield replace(each, tool=mine.name if each.field else None, is_result=True)
        elif theirs.works_out_value or _is_relied_on(pair, mine.result or theirs.result):
            given = (each.result and each.result.__name__ for each in (mine, theirs))
            yield Suspicion(pair.change(f"what {mine.name} gives", *given))
    facts = set(pair.facts())
    if not len(facts) == len({a for a, _ in facts}) == len({b for _, b in facts}):
        yield Suspicion("tools that give one fact in one version give several in the other")


def _is_relied_on(pair: Pair, fact: type[Fact] | None) -> bool:
    """Another tool gives it too, or an origin rule may draw on it."""
    is_shared = any(fact in each for each in pair.facts())
    return bool(fact and (is_shared or _is_source(pair, fact)))


def _is_source(pair: Pair, fact: type[Fact]) -> bool:
    origins = (each for tool in pair.wide.rules.infos for each in tool.origins.values())
    return any(Trusted in each.sources or fact in each.sources for each in origins)


def _tool(pair: Pair, wide: ToolInfo, narrow: ToolInfo) -> Iterator[Suspicion]:
    if wide.kind != narrow.kind:
        yield Suspicion(pair.change(f"the kind of {wide.name}", wide.kind, narrow.kind))
    for name, lax in _LAX.items():
        mine, theirs = (getattr(each.tool, name, False) for each in (wide, narrow))
        if mine == lax != theirs:
            yield Suspicion(pair.change(f"{wide.name}.{name}", mine, theirs), True)
    if _pinned(wide) != _pinned(narrow):
        yield Suspicion(f"the pinned schema of {wide.name} has changed")
    fetches = (p.fetched for guard in pair.wide.rules.guards for p in guard.parameters)
    is_fetched = any(each and each.read is wide.tool for each in fetches)
    has_defaults = is_fetched or any(
        e.tool is wide and e.by == "code" for e in pair.wide.rules.edges
    )
    yield from _model(pair, wide.name, wide.tool, narrow.tool, not is_fetched, has_defaults)
    if wide.kind == "answer":
        yield from _lifetime(pair, wide.tool, narrow.tool)
    for name in dict.fromkeys([*wide.tool.model_fields, *narrow.tool.model_fields]):
        for each in _argument(pair, wide, narrow, name):
            yield replace(each, field=name)


def _argument(pair: Pair, wide: ToolInfo, narrow: ToolInfo, name: str) -> Iterator[Suspicion]:
    subject, bound = f"{wide.name}.{name}", wide.bound.get(name)
    sources = _source(wide, name), _source(narrow, name)
    if name not in wide.tool.model_fields:
        if name in narrow.bound or narrow.tool.model_fields[name].is_required():
            yield Suspicion(pair.change(subject, *sources))
        return
    if name in wide.free and name not in narrow.free:
        yield Suspicion(pair.change(subject, *sources), True)
    elif bound and (other := narrow.bound.get(name)):
        names = _bound_name(pair, pair.wide, bound), _bound_name(pair, pair.narrow, other)
        if names[0] != names[1]:
            yield Suspicion(pair.change(subject, *sources))
    if theirs := narrow.origins.get(name):
        mine = wide.origins.get(name)
        if not _comes_from(pair, mine, bound, theirs):
            what = pair.change(f"the origin of {subject}", mine and _origin(mine), _origin(theirs))
            yield Suspicion(what, is_certain=not bound)
    if rule := narrow.confidences.get(name):
        line = wide.confidences[name].ask_below if name in wide.confidences else None
        if line is None or line < rule.ask_below:
            yield Suspicion(pair.change(f"ask_below of {subject}", line, rule.ask_below), True)


def _comes_from(pair: Pair, mine: Origin | None, bound: Bound | None, theirs: Origin) -> bool:
    def names(version: Version, origin: Origin) -> set[Any]:
        return {e if isinstance(e, Mark) else pair.fact_name(version, e) for e in origin.sources}

    allowed = names(pair.narrow, theirs)
    if mine:
        further = (each for each in names(pair.wide, mine) - allowed)
        is_within = all(isinstance(each, str) and Trusted in allowed for each in further)
        return is_within and (mine.otherwise, theirs.otherwise) != ("ask", "deny")
    if not bound or is_staged_tool(bound.fact) or not {Trusted, bound.fact.__name__} & allowed:
        return False
    givers = [each for each in pair.wide.rules.infos if fact_of(each) is bound.fact]
    is_open = pair.wide.agent.callers_open_runs and bound.fact is pair.wide.rules.input
    is_doubted = is_open or any(each.tool.untrusted for each in givers)
    return not is_doubted and bound.field in _trusted(bound.fact)


def _fact(pair: Pair, wide: type[Fact], narrow: type[Fact]) -> Iterator[Suspicion]:
    name = wide.__name__
    yield from _model(pair, name, wide, narrow, weighs_ranges=False, has_defaults=True)
    yield from _lifetime(pair, wide, narrow)
    if _is_source(pair, wide):
        for path in sorted(_trusted(wide) - _trusted(narrow)):
            subject = f"{name}.{path} satisfies an origin rule"
            yield Suspicion(pair.change(subject, True, False), True)
    for path in sorted(_marked(wide, UserWords) - _marked(narrow, UserWords)):
        subject = f"{name}.{path} counts as the user's words"
        yield Suspicion(pair.change(subject, True, False), True)


def _lifetime(pair: Pair, wide: type[Fact], narrow: type[Fact]) -> Iterator[Suspicion]:
    if narrow.ttl is not None and (wide.ttl is None or wide.ttl > narrow.ttl):
        yield Suspicion(pair.change(f"{wide.__name__}.ttl", wide.ttl, narrow.ttl), True)
    if wide.read_once and not narrow.read_once:
        yield Suspicion(pair.change(f"{wide.__name__}.read_once", True, False), True)


def _model(
    pair: Pair,
    subject: str,
    wide: type[BaseModel],
    narrow: type[BaseModel],
    weighs_ranges: bool,
    has_defaults: bool,
) -> Iterator[Suspicion]:
    """If it `weighs_ranges`, `Judge` sees to the bounds of numbers and lengths."""
    shapes = Shapes(pair, of_facts=not is_tool(wide))
    common = [name for name in wide.model_fields if name in narrow.model_fields]
    if not shapes.validators_fit(wide, narrow):
        yield Suspicion(f"the validators or settings of {subject} differ", field="*")
    for name in common:
        mine, theirs = wide.model_fields[name], narrow.model_fields[name]
        is_weighed = weighs_ranges and shapes.differs_in_range(wide, narrow, name)
        if not (is_weighed or shapes.field_fits(mine, theirs)):
            what = pair.change(f"{subject}.{name}", described(mine), described(theirs))
            if described(mine) == described(theirs):
                what = f"{subject}.{name} is validated differently"
            yield Suspicion(what, field=name)
        is_unchecked = mine.validate_default is False
        if (has_defaults or is_unchecked) and not shapes.same_default(mine, theirs):
            defaults = (None if each.is_required() else each.default for each in (mine, theirs))
            yield Suspicion(pair.change(f"the default of {subject}.{name}", *defaults))
    for mark in _RESTRICTING:
        lost = _marked(narrow, mark) - _marked(wide, mark)
        for path in sorted(lost & _paths(wide).keys() if mark is Mark.SENSITIVE else lost):
            what = f"{subject}.{path} is marked {mark.value.title()}"
            yield Suspicion(pair.change(what, False, True), True)


def _paths(model: type[BaseModel], outer: tuple[type, ...] = ()) -> dict[str, tuple[Any, ...]]:
    """The markers of each field, those of nested models too."""
    found = dict(markers_of(model))
    for name, markers in markers_of(model).items():
        inherited = tuple(each for each in (Untrusted, Mark.SENSITIVE) if each in markers)
        for inner in (each for each in markers if is_model(each) and each not in outer):
            for path, own in _paths(inner, (*outer, model)).items():
                found[f"{name}.{path}"] = (*found.get(f"{name}.{path}", ()), *own, *inherited)
    return found


def _marked(model: type[BaseModel], mark: Mark) -> set[str]:
    return {path for path, markers in _paths(model).items() if mark in markers}


def _trusted(model: type[BaseModel]) -> set[str]:
    """This mirrors `gate.origins.is_trusted`, for the fields that may hold a trusted value."""

    def may_be(markers: tuple[Any, ...]) -> bool:
        kinds = [each for each in markers if isinstance(each, type) and not get_origin(each)]
        others = [k for k in kinds if k not in (str, type(None)) and not is_model(k)]
        is_closed = any(get_origin(each) is Literal for each in markers) and str not in markers
        return Untrusted not in markers and bool(others or is_closed or Trusted in markers)

    return {path for path, markers in _paths(model).items() if may_be(markers)}


def _bound_name(pair: Pair, version: Version, bound: Bound) -> tuple[str, str]:
    if is_staged_tool(bound.fact):
        tools = (each.name for each in version.rules.infos if issubclass(each.tool, bound.fact))
        return ", ".join(sorted(tools)) or info_of(bound.fact).name, bound.field
    return pair.fact_name(version, bound.fact), bound.field


def _source(tool: ToolInfo, name: str) -> str:
    if bound := tool.bound.get(name):
        return f"bound to {bound.fact.__name__}.{bound.field}"
    return "the model's choice" if name in tool.free else "no argument"


def _origin(origin: Origin) -> str:
    names = (getattr(each, "__name__", None) or each.value for each in origin.sources)  # type: ignore[union-attr]
    return f"{' or '.join(names).replace('_', ' ')} (else {origin.otherwise})"


def _pinned(tool: ToolInfo) -> Any:
    """An MCP tool's arguments are checked against this too."""
    remote = getattr(tool.tool, "__remote__", None)
    return remote and (
        remote.name,
        each_part(
            remote.pin.input_schema,
            lambda part: {k: v for k, v in part.items() if k not in ("description", "title")},
        ),
    )

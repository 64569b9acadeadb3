"""Running one guard: gather what it reads, call it, and record both."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from typing import Any

from pydantic import BaseModel, ValidationError

from stategate.errors import InputError
from stategate.gate.bindings import Missing, awaited_in, bound_arguments, without_awaited
from stategate.gate.events import Check
from stategate.gate.history import earlier
from stategate.gate.needs import Look
from stategate.gate.run import Known, Run
from stategate.gate.way import renumbered, results_of
from stategate.graph.fetching import MAX_READS, values_at
from stategate.graph.guards import Guard, Parameter
from stategate.graph.rules import Rules
from stategate.graph.tools import Fact, Read, Tool, ToolInfo, info_of
from stategate.graph.values import call_from, call_json, fact_json, own_copy, restored
from stategate.jsondata import Json, canonical
from stategate.text import clip

_LAST = 10  # of a list of facts
_SHOWN = 400  # characters of a value; the whole fact is in the journal anyway


def renewed(rules: Rules, run: Run, info: ToolInfo) -> Run | Look:
    """The run with each expired fact that the tool is bound to read afresh."""
    for bound in info.bound.values():
        name = bound.fact.__name__
        known, kind = run.facts.get(name), rules.facts.get(name)
        if known and kind and known.has_expired(kind, run.now):
            found = _fact(rules, run, Parameter(name, "fact", kind), None, False, {})
            if isinstance(found, Look):
                return found
            fact = Known(fact_json(found[0]), run.now, known.source)
            run = replace(run, facts={**run.facts, name: fact})
    return run


def check(
    rules: Rules,
    run: Run,
    guard: Guard,
    call: Tool | None,
    *,
    fresh: bool,
    proposed: datetime | None = None,
) -> Check | Look:
    """The guard's answer, or the read that it waits for. `fresh` has every fact read again."""
    for part in guard.opposes:
        found = check(rules, run, part, call, fresh=fresh, proposed=proposed)
        if isinstance(found, Look) or found.error:
            return found
        if not found.passed or part is guard.opposes[-1]:
            return found.model_copy(update={"passed": not found.passed, "negated": True})
    inputs: dict[str, Any] = {}
    facts: dict[str, str] = {}
    values: Json = dict(guard.constants)
    passed, error, is_missing = False, "", None
    try:
        for each in guard.parameters:
            if each.source == "words":  # the journal has them, and they may be long
                inputs[each.name] = run.words
                continue
            if each.source == "call":
                inputs[each.name] = _whole(call, each.fields)
            elif each.source in ("now", "proposed"):
                inputs[each.name] = proposed if proposed and each.source == "proposed" else run.now
            elif each.source == "earlier":
                inputs[each.name] = earlier(rules, run, each)
            elif isinstance(fact := _fact(rules, run, each, call, fresh, inputs), Look):
                return fact
            else:
                inputs[each.name], facts[each.name] = fact
            values |= _shown(each, inputs[each.name])
        answer = guard.function(**inputs)
        passed = answer is True
        if not isinstance(answer, bool):
            error = f"it returned {type(answer).__name__}, not True or False"
    except Missing as missing:
        error, is_missing = str(missing), True
    except Exception as raised:  # a guard that breaks denies
        error = clip(f"it raised {type(raised).__name__}: {raised}", 200)
    return Check(
        rule=guard.name,
        passed=passed,
        says=guard.says,
        test=guard.test,
        values=values,
        facts=facts,
        error=error,
        missing=is_missing,
    )


def _whole(call: Tool | None, fields: Iterable[str]) -> Tool | None:
    awaited = awaited_in(call) if call else ()
    for name in (each for each in fields if each in awaited):
        raise Missing(f"{name} is known only after the commit")
    return None if call is None else without_awaited(own_copy(call))


def _fact(
    rules: Rules, run: Run, parameter: Parameter, call: Tool | None, fresh: bool, before: Json
) -> tuple[Any, str] | Look:
    """A parameter's value and the tool that supplied it. `before` has the earlier ones' values."""
    try:
        if parameter.fetched:
            return _fetched(run, parameter, info_of(parameter.fetched.read), call, before)
        known = run.facts.get(parameter.type.__name__)
        if known is None:
            raise Missing(f"{parameter.type.__name__} is not known yet")
    except Missing:
        if parameter.optional:
            return None, ""
        raise
    source = known.source
    expired = known.has_expired(parameter.type, run.now)
    # A read's own guard saw the fact that the read then replaced, as in "poll while not ready".
    is_replaced = call is not None and _gives(call, parameter.type)
    if (
        source
        and known.can_be_read_again(parameter.type)
        and (expired or (fresh and not is_replaced))
    ):
        if source.tool not in rules.tools:
            raise Missing(
                f"{source.tool} is gone, so {parameter.type.__name__} cannot be read again"
            )
        read = rules.tools[source.tool]
        arguments = renumbered(read, source.arguments, results_of(run) if run.recheck else ())
        return _looked(run, parameter, Look(read, arguments))
    if expired:
        raise Missing(f"{parameter.type.__name__} has expired")
    try:
        return known.typed(parameter.type), str(source.tool) if source else "input"
    except ValidationError:
        raise Missing(f"the recorded {parameter.type.__name__} does not fit its class") from None


def _gives(call: Tool, fact: type[Fact]) -> bool:
    return isinstance(call, Read) and info_of(type(call)).result is fact


def _fetched(
    run: Run, parameter: Parameter, read: ToolInfo, call: Tool | None, before: Json
) -> tuple[Any, str] | Look:
    roots: dict[str | None, Any] = {None: call_json(call, without=awaited_in(call)) if call else {}}
    _whole(call, (each.fields[0] for each in parameter.paths.values() if not each.parameter))
    for name in filter(None, (each.parameter for each in parameter.paths.values())):
        if (fact := before[name]) is None:
            raise Missing(f"{read.name} follows '{name}', which is not known")
        roots[name] = [*map(fact_json, fact)] if isinstance(fact, tuple) else fact_json(fact)
    given = {k: values_at(roots[x.parameter], x.fields) for k, x in parameter.paths.items()}
    facts = []
    for arguments in _one_by_one(read, given) if parameter.is_list else [given]:
        try:
            valid = call_json(call_from(read.tool, arguments | bound_arguments(run, read)))
        except InputError as error:
            raise Missing(f"{read.name} cannot be read: {error}") from None
        if isinstance(found := _looked(run, parameter, Look(read, valid)), Look):
            return found
        facts.append(found[0])
    return tuple(facts) if parameter.is_list else facts[0], read.name


def _one_by_one(read: ToolInfo, given: Json) -> list[Json]:
    lists = {name: each for name, each in given.items() if isinstance(each, list)}
    if len(lengths := {len(each) for each in lists.values()}) != 1:
        raise Missing(f"{read.name} follows no list, or lists of different lengths")
    if (length := lengths.pop()) > MAX_READS:
        raise Missing(f"{read.name} would be read {length:,} times, and the limit is {MAX_READS}")
    return [given | {name: each[n] for name, each in lists.items()} for n in range(length)]


def _looked(run: Run, parameter: Parameter, look: Look) -> tuple[Any, str] | Look:
    for each in run.looked:
        if (each.tool, each.arguments) == (look.tool.name, look.arguments):
            if each.result is None:
                raise Missing(each.refusal or f"{each.tool} gave nothing")
            return restored(parameter.type, each.result), each.tool
    return look


def _shown(parameter: Parameter, value: Any) -> Json:
    if isinstance(value, tuple):  # the journal has each of them whole
        named = set(parameter.fields)
        last = [x.model_dump(mode="json", include=named, warnings=False) for x in value[-_LAST:]]
        return {parameter.name: _brief(last), f"len({parameter.name})": len(value)}
    if not isinstance(value, BaseModel):
        return {parameter.name: value and value.isoformat()}
    fields = value.model_dump(mode="json", by_alias=False, include=set(parameter.fields) or None)
    return {f"{parameter.name}.{name}": _brief(each) for name, each in fields.items()}


def _brief(value: Any) -> Any:
    if isinstance(value, dict | list):
        text = canonical(value)
        return value if len(text) <= _SHOWN else clip(text, _SHOWN)
    return clip(value, _SHOWN) if isinstance(value, str) else value

"""Running one guard: gather what it reads, call it, and record both."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from typing import Any

from pydantic import BaseModel, ValidationError

from stategate.errors import InputError
from stategate.gate.bindings import Missing, awaited_in, bound_arguments
from stategate.gate.events import Check
from stategate.gate.needs import Look
from stategate.gate.run import Known, Run
from stategate.gate.way import renumbered, results_of
from stategate.graph.guards import Fetched, Guard, Parameter
from stategate.graph.rules import Rules
from stategate.graph.tools import Fact, Read, Tool, ToolInfo, info_of
from stategate.graph.values import call_from, call_json, fact_json, restored
from stategate.jsondata import Json, canonical
from stategate.text import clip

_SHOWN = 400  # characters of a value; the whole fact is in the journal anyway


def renewed(rules: Rules, run: Run, info: ToolInfo) -> Run | Look:
    """The run with each expired fact that the tool is bound to read afresh."""
    for bound in info.bound.values():
        name = bound.fact.__name__
        known, kind = run.facts.get(name), rules.facts.get(name)
        if known and kind and known.has_expired(kind, run.now):
            found = _fact(rules, run, Parameter(name, "fact", kind), None, fresh=False)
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
            elif isinstance(fact := _fact(rules, run, each, call, fresh), Look):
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
    """A guard that got at an argument without a value would be judging its stand-in."""
    awaited = awaited_in(call) if call else ()
    for name in (each for each in fields if each in awaited):
        raise Missing(f"{name} is known only after the commit")
    if call and awaited:
        call = call.model_copy()
        for name in awaited:
            del call.__dict__[name]
    return call


def _fact(
    rules: Rules, run: Run, parameter: Parameter, call: Tool | None, fresh: bool
) -> tuple[Any, str] | Look:
    """A parameter's value and the tool that supplied it."""
    try:
        if parameter.fetched:
            return _looked(run, parameter, _fetch(run, parameter.fetched, call))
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


def _fetch(run: Run, fetched: Fetched, call: Tool | None) -> Look:
    read = info_of(fetched.read)
    given = call_json(call, without=awaited_in(call)) if call else {}
    fields = {argument: fetched.renamed.get(argument, argument) for argument in read.free}
    _whole(call, fields.values())
    arguments = {argument: given[field] for argument, field in fields.items() if field in given}
    try:
        valid = call_json(call_from(read.tool, arguments | bound_arguments(run, read)))
    except InputError as error:
        raise Missing(f"{read.name} cannot be read: {error}") from None
    return Look(read, valid)


def _looked(run: Run, parameter: Parameter, look: Look) -> tuple[Any, str] | Look:
    for each in run.looked:
        if (each.tool, each.arguments) == (look.tool.name, look.arguments):
            if each.result is None:
                raise Missing(each.refusal or f"{each.tool} gave nothing")
            return restored(parameter.type, each.result), each.tool
    return look


def _shown(parameter: Parameter, value: Any) -> Json:
    if not isinstance(value, BaseModel):
        return {parameter.name: value and value.isoformat()}
    fields = value.model_dump(mode="json", by_alias=False, include=set(parameter.fields) or None)
    return {f"{parameter.name}.{name}": _brief(each) for name, each in fields.items()}


def _brief(value: Any) -> Any:
    if isinstance(value, dict | list):
        text = canonical(value)
        return value if len(text) <= _SHOWN else clip(text, _SHOWN)
    return clip(value, _SHOWN) if isinstance(value, str) else value

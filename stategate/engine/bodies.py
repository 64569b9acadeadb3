"""Calling a user's function with what its parameters ask for, and checking what it returns."""

import asyncio
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from typing import Any

from pydantic import ValidationError
from pydantic_core import PydanticSerializationError

from stategate import ledger
from stategate.agent.agent import Body, RunInfo
from stategate.engine.extension import EXTENSIONS, body_of
from stategate.engine.step import Step
from stategate.errors import DefinitionError, Refusal
from stategate.gate.audience import tenant_of
from stategate.gate.bindings import class_for, without_stand_ins
from stategate.gate.run import Known
from stategate.graph.tools import Fact, Tool, ToolInfo
from stategate.graph.values import fact_json, restored
from stategate.jsondata import MAX_RESULT_BYTES, Json, describe
from stategate.storage import Database
from stategate.storage.threads import in_body_thread

Facts = Mapping[str, Known]


def tool_named(step: Step, name: str) -> ToolInfo:
    if name not in step.rules.tools:
        raise Refusal(f"the graph has changed and no longer has the tool {name}")
    return step.rules.tools[name]


def body_for_call(step: Step, info: ToolInfo) -> Body:
    body = body_of(step.agent, info.tool)
    if body is None:
        raise DefinitionError(f"the tool {info.name} has no body")
    return body


def call_inside(
    step: Step,
    body: Body,
    call: Tool,
    handles: ledger.Handles,
    facts: Facts,
    *,
    at: datetime | None = None,
    key: str | None = None,
) -> Any:
    return body.function(**_arguments(step, body, call, handles, facts, run_info(step, at, key)))


async def call_outside(
    step: Step, body: Body, call: Tool, key: str | None = None, facts: Facts | None = None
) -> Any:
    facts = step.run.facts if facts is None else facts
    bound = partial(
        body.function, **_arguments(step, body, call, None, facts, run_info(step, key=key))
    )
    work = asyncio.ensure_future(bound() if body.is_async else in_body_thread(bound))
    try:
        # Not `asyncio.timeout`, which would wait for a body that ignores its cancellation.
        if not (await asyncio.wait([work], timeout=body.limit.seconds))[0]:
            raise TimeoutError(f"{body.limit.name} did not return within {body.limit.seconds:g} s")
        return work.result()
    finally:
        work.cancel()


def run_info(step: Step, at: datetime | None = None, key: str | None = None) -> RunInfo:
    run, started = step.run, step.run.started
    tenant = tenant_of(step.rules, run)
    return RunInfo(
        run.id, started.workflow_id, started.owner, started.seed, at or run.now, key, tenant
    )


def typed_call(info: ToolInfo, arguments: Json, takes: Json | None = None) -> Tool:
    """An argument that `takes` a result which never came holds its stand-in."""
    takes = {name: tuple(each) for name, each in (takes or {}).items()}
    return restored(class_for(info.tool, takes), without_stand_ins(arguments, takes))


@contextmanager
def unfit_data_refused() -> Iterator[None]:
    try:
        yield
    except ValidationError as error:  # no retry mends it, and its own text would quote the values
        raise Refusal(f"the data does not fit {error.title}: {describe(error)}") from None


def checked(tool: ToolInfo, fact: object) -> Fact | None:
    if tool.result is None and fact is None:
        return None
    if not isinstance(fact, Fact) or type(fact) is not tool.result:
        wanted = tool.result.__name__ if tool.result else "None"
        raise DefinitionError(f"{tool.name} returned {type(fact).__name__}; return {wanted}")
    try:
        size = len(fact.model_dump_json())
    except PydanticSerializationError:
        raise Refusal("its result cannot be written as JSON") from None
    if size > MAX_RESULT_BYTES:
        raise Refusal(f"its result has {size:,} bytes, and the limit is {MAX_RESULT_BYTES:,}")
    return fact


def recorded(fact: Fact | None) -> Json | None:
    return fact_json(fact) if fact else None


def _arguments(
    step: Step, body: Body, call: Tool, handles: ledger.Handles | None, facts: Facts, info: RunInfo
) -> dict[str, Any]:
    given: dict[type[Any], Any] = {RunInfo: info, Database: step.database, Step: step}

    def value(kind: type[Any]) -> Any:
        if kind in given:
            return given[kind]
        if handles and ledger.is_handle(kind):
            return handles.of(kind)
        if give := next((each.gives[kind] for each in EXTENSIONS if kind in each.gives), None):
            return give(step, call)
        if kind.__name__ not in facts:
            raise Refusal(f"{kind.__name__} is not known yet")
        return facts[kind.__name__].typed(kind)

    first, *others = body.parameters
    return {first: call} | {name: value(body.parameters[name]) for name in others}

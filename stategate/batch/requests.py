"""The `batch` workflow's input: a new batch, or how to go on with the one that has this id."""

import json
from typing import Annotated

from pydantic import Field
from sqlalchemy import Connection

from stategate.batch import store
from stategate.batch.inputs import Inputs
from stategate.batch.plan import MAX_UNITS, Batch, Plan
from stategate.engine.deployment import Deployment
from stategate.errors import InputError
from stategate.gate.budgets import Amount
from stategate.graph.faults import rules_of
from stategate.jsondata import MAX_INPUT_BYTES, Json, Record, load_object, validate

_EXAMPLE = '{"pipeline": "NAME", "count": 100}'


class New(Plan):
    count: Annotated[int, Field(ge=1, le=MAX_UNITS)] | None = None
    inputs: list[Json] | None = None
    set: dict[str, str] = Field(default_factory=dict)  # for fields that an input leaves out


class Resume(Record):
    failed: bool = False  # run the failures again
    ceiling: Amount | None = None


def admit(
    connection: Connection, deployment: Deployment, name: str, queue: str, text: str
) -> Batch:
    """Store what the request asks for. Doing so twice changes nothing."""
    try:
        fields, digits = load_object(text, MAX_INPUT_BYTES)
        earlier = store.find(connection, name)
        is_new = earlier is None or "pipeline" in fields
        request = validate(New, fields, digits) if is_new else validate(Resume, fields, digits)
    except InputError as error:
        cause = f"the batch's input is refused: {error}. Send"
        if text.strip() == "{}":  # how the command hands over a batch that it has stored
            cause = (
                f"the worker's database has no batch {name!r}. "
                "Check its STATEGATE_DATABASE_URL, or for a new batch send"
            )
        raise InputError(f"{cause} {_EXAMPLE}") from None
    if earlier and earlier.queue != queue:
        # Elsewhere, nobody could tell whether one of its units is still running.
        raise InputError(f"{name!r} runs elsewhere. Go on with: stategate batch resume {name}")
    if isinstance(request, New):
        batch = _create(connection, deployment, name, queue, request)
    else:
        batch = _resume(connection, name, request)
    for endpoint in filter(None, (batch.plan.model, *batch.plan.models.values())):
        deployment.endpoint(endpoint)
    deployment.agent(batch.plan.pipeline)
    return batch


def _resume(connection: Connection, name: str, request: Resume) -> Batch:
    batch = store.load(connection, name)
    if request.failed:
        store.reopen_failures(connection, batch)
    if request.ceiling is not None:
        batch = store.set_limits(connection, batch, ceiling=request.ceiling)
    return batch


def _create(
    connection: Connection, deployment: Deployment, name: str, queue: str, request: New
) -> Batch:
    rules = rules_of(deployment.agent(request.pipeline).graph)
    reader = Inputs(rules.input, request.set)
    if request.count and request.inputs is None:
        items = list(reader.counted(request.count))
    elif request.inputs is not None and not request.count:
        items = [reader.item(json.dumps(each), n) for n, each in enumerate(request.inputs, 1)]
    else:
        raise InputError(f"a batch takes either count or inputs, as in {_EXAMPLE}")
    plan = Plan(**request.model_dump(include=set(Plan.model_fields)))
    return store.create(connection, store.draft(name, plan, rules, items, "workers", queue), items)

"""A run's first step: its input is validated and recorded."""

from stategate.engine.deployment import Deployment
from stategate.engine.protocol import Options, Order
from stategate.engine.step import Step
from stategate.engine.views import opening
from stategate.errors import InputError
from stategate.gate.events import Started
from stategate.gate.faults import rules_of
from stategate.gate.parsing import MAX_INPUT_BYTES, load_object, validate
from stategate.gate.tools import Fact
from stategate.gate.values import Mark, Owner, Requester, UserWords, fields_marked, marks


def first_step(deployment: Deployment, order: Order) -> Step:
    agent, payload, now = deployment.agent(order["agent"]), order["payload"], deployment.clock()
    rules = rules_of(agent.graph)
    try:
        given = validate(rules.input, *load_object(payload["input"], MAX_INPUT_BYTES))
    except InputError as error:
        fields = ", ".join(rules.input.model_fields) or "no fields"
        raise InputError(
            f"the input of {agent.name} is refused: {error}. It takes a JSON object with {fields}"
        ) from None
    options = validate(Options, payload.get("options", {}))
    started = Started(
        run_id=order["run"],
        workflow_id=payload["workflow_id"],
        agent=agent.name,
        graph=rules.version,
        state=rules.initial,
        fact=rules.input.__name__,
        input=given.model_dump(mode="json"),
        limits=options.limits(agent.budget),
        strikes=agent.strikes,
        people=agent.people and options.people,
        deadline=now + agent.deadline if agent.deadline else None,
        owner=next(iter(_marked(given, Owner)), None),
        requester=next(iter(_marked(given, Requester)), None),
        words=_marked(given, UserWords),
        seed=options.seed,
        options=options.model_dump(mode="json", exclude_defaults=True),
        preview=agent.shaping.preview if agent.shaping else None,
        deployed=deployment.started_at,
        **marks(given),
    )
    step = Step(deployment, order, opening(started, now))
    step.events = ((started, now),)
    return step


def _marked(given: Fact, mark: Mark) -> tuple[str, ...]:
    values = (getattr(given, name) for name in fields_marked(type(given), mark))
    return tuple(str(value) for value in values if value not in (None, ""))

"""A run's first step: its input is validated and recorded, unless it repeats an earlier start."""

import json
from dataclasses import dataclass, replace

from sqlalchemy import Connection, bindparam, func, select

from stategate import journal, ledger
from stategate.agent.agent import budget_of
from stategate.attachments.attachment import carried_by
from stategate.engine.abandoned import abandon
from stategate.engine.deployment import Deployment
from stategate.engine.extension import EXTENSIONS
from stategate.engine.files import require
from stategate.engine.protocol import Options, Order
from stategate.engine.status import status_of
from stategate.engine.step import Done, Step
from stategate.engine.views import opening, replayed
from stategate.engine.write import write_step
from stategate.errors import InputError, TryLater
from stategate.gate import events as e
from stategate.gate.events import Started
from stategate.gate.needs import Finish
from stategate.graph.faults import rules_of
from stategate.graph.markers import Mark, Owner, Requester, UserWords, fields_marked, marks
from stategate.graph.tools import Fact
from stategate.graph.values import fact_json
from stategate.jsondata import MAX_INPUT_BYTES, load_object, validate
from stategate.masking import found_in
from stategate.storage.schema import runs


def start(deployment: Deployment, order: Order) -> tuple[Step, Done]:
    step = _first_step(deployment, order)
    return step, _begin(step)


def _first_step(deployment: Deployment, order: Order) -> Step:
    agent, payload, now = deployment.agent(order["agent"]), order["payload"], deployment.clock()
    rules = rules_of(agent.graph)
    options = validate(Options, payload.get("options", {}))
    text, inherited = (
        _from_caller(deployment, *options.caller) if options.caller else (payload["input"], ())
    )
    try:
        given = validate(rules.input, *load_object(text, MAX_INPUT_BYTES))
    except InputError as error:
        fields = ", ".join(rules.input.model_fields) or "no fields"
        raise InputError(
            f"the input of {agent.name} is refused: {error}. It takes a JSON object with {fields}"
        ) from None
    if files := carried_by(given):
        deployment.database.read(lambda c: require(c, payload["workflow_id"], options, files))
    marked = marks(given)
    started = Started(
        run_id=order["run"],
        workflow_id=payload["workflow_id"],
        agent=agent.name,
        graph=rules.version,
        state=rules.initial,
        fact=rules.input.__name__,
        input=fact_json(given),
        limits=options.limits(budget_of(agent, rules)),
        strikes=agent.strikes,
        people=agent.people and options.people,
        deadline=now + agent.deadline if agent.deadline else None,
        owner=next(iter(_marked(given, Owner)), None),
        requester=next(iter(_marked(given, Requester)), None),
        words=_marked(given, UserWords),
        seed=options.seed,
        options=options.model_dump(mode="json", exclude_defaults=True),
        deployed=deployment.started_at,
        attachments=files or None,
        proposer=options.proposer,
        untrusted=agent.callers_open_runs or None,
        entities=marked["entities"],
        secrets=marked["secrets"] + inherited,
    )
    for each in EXTENSIONS:
        started = each.on_start(agent, started)
    step = Step(deployment, order, opening(started, now))
    step.events = ((started, now),)
    return step


def _from_caller(deployment: Deployment, run_id: str, head: str) -> tuple[str, tuple[str, ...]]:
    """A subagent's input, and the caller's secrets that are in it."""
    run = deployment.database.read(lambda c: replayed(journal.chain(c, run_id, head))).run
    text = json.dumps(run.running.arguments if run.running else {}, ensure_ascii=False)
    return text, found_in(text, run.secrets)


def _marked(given: Fact, mark: Mark) -> tuple[str, ...]:
    values = (getattr(given, name) for name in fields_marked(type(given), mark))
    return tuple(str(value) for value in values if value not in (None, ""))


_c = runs.c
_EARLIER = (
    select(_c.id)
    .where(_c.workflow_id == bindparam("workflow"), _c.agent == bindparam("agent"))
    .where(_c.id != bindparam("run"))
    .order_by(_c.started_at)
)
_TURN = select(func.pg_advisory_xact_lock(func.hashtextextended(bindparam("workflow"), 1)))


class EarlierRunOpen(TryLater):
    """Another run with this workflow id has not ended."""


@dataclass
class _HasEarlier(Exception):
    run_ids: list[str]


def _begin(step: Step) -> Done:
    """Record a run's first step, unless it repeats a run that has committed."""
    started, unrelated = step.run.started, set[str]()

    def require_first(connection: Connection, _: Step) -> None:
        where = {"workflow": started.workflow_id, "agent": started.agent, "run": started.run_id}
        # A sprint goes on to its commit even if it is terminated, so two must not miss each other.
        if step.agent.express and not step.database.is_sqlite:
            connection.execute(_TURN, where)
        if earlier := [x for x in connection.scalars(_EARLIER, where) if x not in unrelated]:
            raise _HasEarlier(earlier)

    while True:
        try:
            return write_step(step, require_first)
        except _HasEarlier as found:
            if first := next(filter(None, (_repeated(step, x) for x in found.run_ids)), None):
                return first
            unrelated.update(found.run_ids)


def _repeated(step: Step, run_id: str) -> Done | None:
    database, started = step.database, step.run.started

    def read(connection: Connection) -> tuple[list[journal.Entry], bool] | None:
        row = journal.find_run(connection, run_id)
        has_committed = ledger.find_receipt(connection, run_id, 1) is not None
        if row.outcome and not has_committed:
            return None
        return list(journal.chain(connection, run_id, row.head)), has_committed

    if (found := database.read(read)) is None:
        return None
    entries, has_committed = found
    if _commits_on_new_words(entries):
        return None
    if not isinstance(first := entries[0].event, e.Started) or not all(x.event for x in entries):
        if has_committed:
            raise InputError(
                f"a run with the id {started.workflow_id!r} has committed, and its journal has "
                "been erased since. If this is other work, give it another id"
            )
        return None
    if first.input != started.input:
        return None
    view = replayed(entries)
    if view.run.ended:
        status = status_of(view, step.deployment)
        return Done(replace(view, status=status), Finish(view.run.ended), ())
    # Temporal lets one workflow have the id, but a terminated one's first step may still be under
    # way. Only the one that is alive tries again, and then knows that the other is gone.
    if step.order.get("stalled", {"kind": ""})["kind"] != EarlierRunOpen.__name__:
        raise EarlierRunOpen(
            "an earlier run with this id has yet to end, or to deliver what it committed"
        )
    if abandon(step.deployment, run_id, "its workflow is gone, and its id was started again"):
        raise EarlierRunOpen("the first run with this id is still delivering what it committed")
    return _repeated(step, run_id)


def _commits_on_new_words(entries: list[journal.Entry]) -> bool:
    """Whether the user spoke or confirmed before the first commit, as they would have to again."""
    for entry in entries:
        if entry.kind == "committed":
            return False
        is_confirmation = isinstance(entry.event, e.Requested) and entry.event.confirmation
        if is_confirmation or entry.kind == "heard":
            return True
    return False

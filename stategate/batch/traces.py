"""What became of one unit, step by step, as its journal tells it."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from sqlalchemy import Connection, Row, bindparam

from stategate import journal
from stategate.batch.plan import Batch
from stategate.gate import events as e
from stategate.gate.fold import fold
from stategate.gate.run import Run
from stategate.gate.wording import check_in_words
from stategate.graph.rules import is_between
from stategate.jsondata import Json
from stategate.masking import masked
from stategate.storage.schema import runs

INPUT = "input"  # the step at which a bad row fails
_BY_ID = runs.select().where(runs.c.id == bindparam("run"))
_CUT_SHORT = "what was committed before stands"


@dataclass
class Effort:
    """What a unit did in one step, over all its visits."""

    denials: int = 0
    calls: int = 0
    tokens: int = 0
    cost: Decimal = Decimal(0)
    seconds: float = 0
    models: set[str] = field(default_factory=set)
    checks: Counter[tuple[str, bool]] = field(default_factory=Counter)


@dataclass(frozen=True)
class Failure:
    step: str
    rule: str
    reason: str


@dataclass(frozen=True)
class Trace:
    run: Run
    steps: dict[str, Effort]
    failure: Failure | None


def read_trace(connection: Connection, run_id: str | None) -> Trace | None:
    """None if the run never began, or has been pruned or erased."""
    row = connection.execute(_BY_ID, {"run": run_id}).first()
    entries = list(journal.chain(connection, row.id, row.head)) if row else []
    timed = [(entry.event, entry.at) for entry in entries if entry.event]
    if not timed or len(timed) < len(entries):
        return None
    run, events = fold(timed), [event for event, _ in timed]
    steps, last = _efforts(run.started.state, events)
    failure = _broken_validator(events) or _ending(run, last)
    if failure:
        step = failure.step.partition(".")[0]  # what `then=` adds belongs to its transition's step
        failure = Failure(step, failure.rule, masked(failure.reason, run.secrets))
    return Trace(run, steps, failure)


def failure_of(unit: Row[Any], trace: Trace | None) -> Failure | None:
    if unit.status != "failed":
        return None
    if unit.run_id is None:
        where = f"line {unit.line}: " if unit.line else ""
        return Failure(INPUT, "bad_input" if unit.input is None else "start", where + unit.problem)
    if trace is None or trace.failure is None:
        return Failure("unknown", "unknown", "its journal no longer says why")
    if unit.problem and not trace.run.ended:
        return Failure(trace.failure.step, trace.failure.rule, unit.problem)
    return trace.failure


def result_line(connection: Connection, batch: Batch, unit: Row[Any]) -> Json:
    """A finished unit, for the results file."""
    trace = read_trace(connection, unit.run_id)
    failure = failure_of(unit, trace)
    line = {"version": 1, "unit": unit.number, "line": unit.line}
    line |= {"seed": batch.seed_of(unit.number), "passed": unit.status == "passed"}
    line["failure"] = failure and vars(failure)
    if trace is None:
        return line
    run = trace.run
    # Only a value that passed every validator leaves the batch.
    output = run.ended.output if run.ended and not failure else None
    return line | {
        "workflow_id": run.started.workflow_id,
        "outcome": run.ended and run.ended.outcome,
        **masked({"input": run.started.input, "output": output}, run.secrets),
        "tokens": run.spent.tokens,
        "cost": f"{run.spent.cost:f}",
    }


def _efforts(state: str, events: list[e.Event]) -> tuple[dict[str, Effort], str]:
    """Each step that the unit worked in, and the last of them."""
    steps: defaultdict[str, Effort] = defaultdict(Effort)
    last = state
    for event in events:
        match event:
            case e.Moved() if not is_between(event.target):
                state = event.target
            case e.Proposed():
                effort, last = steps[state], state
                effort.calls += 1
                effort.models.add(event.model)
                effort.tokens += event.input_tokens + event.output_tokens
                effort.cost += event.cost
                effort.seconds += event.seconds
            case e.Performed():
                steps[state].seconds += event.seconds
            case e.Allowed(by="model" | "code" | "person") | e.Denied():
                if isinstance(event, e.Denied) and event.by == "model" and not event.strike:
                    continue  # it trailed the call that did the job
                effort, last = steps[state], state
                effort.denials += isinstance(event, e.Denied)
                effort.checks.update((check.rule, check.passed) for check in event.checks)
    return dict(steps), last


def _broken_validator(events: list[e.Event]) -> Failure | None:
    for denial in (event for event in events if isinstance(event, e.Denied)):
        for check in denial.checks:
            if check.is_broken:
                return Failure(denial.state, f"{check.rule} broke", check_in_words(check))
    return None


def _ending(run: Run, last_step: str) -> Failure | None:
    if (ended := run.ended) is None:
        return Failure(run.state, "interrupted", "its workflow is gone")
    if any(effect.status != "delivered" for effect in run.effects):
        return Failure(last_step, "effect", ended.reason)
    is_good = ended.outcome in ("completed", "committed") and _CUT_SHORT not in ended.reason
    if is_good and not ended.rule:
        return None
    # A final state, or a person's, does no work: the step that led there is the one that failed.
    is_led = ended.rule == "people" or ended.reason.startswith(f"reached {run.state}")
    return Failure(last_step if is_led else run.state, ended.rule or ended.outcome, ended.reason)

"""A batch's report, read from the journal one unit at a time."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from decimal import Decimal
from typing import Any

from pydantic import BaseModel, Field, computed_field
from sqlalchemy import Connection, Row, func, select

from stategate.batch import store
from stategate.batch.outline import Stage
from stategate.batch.plan import Batch
from stategate.batch.statistics import nines, wilson
from stategate.batch.traces import INPUT, Effort, Failure, Trace, failure_of, read_trace
from stategate.storage.schema import runs

SHOWN_FAILURES = 10
SHOWN_BAD_ROWS = 1000  # the results file has them all


class StepReport(BaseModel):
    """Counts are of units. One that loops passes a step only by passing each visit."""

    name: str
    by: str
    reached: int = 0
    first_try: int = 0
    passed: int = 0
    failed: int = 0
    calls: int = 0
    tokens: int = 0
    cost: Decimal = Decimal(0)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def first_try_rate(self) -> float | None:
        return self.first_try / self.reached if self.reached else None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def final_rate(self) -> float | None:
        return self.passed / self.reached if self.reached else None


class CommonFailure(BaseModel):
    step: str
    rule: str
    count: int = 0
    unit: int  # the first that failed so
    example: str


class Repair(BaseModel):
    step: str
    pass_rate: float  # estimated, if this step never failed


class Timing(BaseModel):
    """Apart from the rest, which is the same for the same replies."""

    seconds: float = 0  # from the first unit's start to the last one's end
    steps: dict[str, float] = Field(default_factory=dict)  # in models and bodies, over all units


class Report(BaseModel):
    version: int = 1
    batch: str
    pipeline: str
    seed: int
    models: list[str]
    units: int
    passed: int
    failed: int
    pending: int
    pass_rate: float | None  # of the finished units
    interval: tuple[float, float]
    nines: float | None
    nines_at_least: float  # by the interval
    tokens: int
    cost: Decimal  # of all attempts
    steps: list[StepReport]
    failures: list[CommonFailure]
    bad_rows: list[str]
    best_repair: Repair | None
    warnings: list[str]
    timing: Timing


def report(connection: Connection, batch: Batch) -> Report:
    tally = _Tally(batch)
    for unit in store.units(connection, batch):
        tally.add(unit, read_trace(connection, unit.run_id) if unit.run_id else None)
        if unit.attempt > 1:
            tally.add_spending(*_spent_before(connection, batch, unit))
    return tally.report()


def _spent_before(connection: Connection, batch: Batch, unit: Row[Any]) -> tuple[int, Decimal]:
    names = [batch.workflow_id(unit.number, attempt) for attempt in range(1, unit.attempt)]
    totals = select(func.sum(runs.c.tokens), func.sum(runs.c.cost_nanos))
    tokens, nanos = connection.execute(totals.where(runs.c.workflow_id.in_(names))).one()
    return int(tokens or 0), Decimal(nanos or 0) / 10**9


class _Tally:
    def __init__(self, batch: Batch) -> None:
        self.batch, self.tokens, self.cost = batch, 0, Decimal(0)
        self.steps = {step.name: StepReport(name=step.name, by=step.by) for step in batch.steps}
        self.units: Counter[str] = Counter()
        self.passed_through: Counter[str] = Counter()  # by step, the units that passed in the end
        self.checks: Counter[tuple[str, str, bool]] = Counter()
        self.failures: dict[tuple[str, str], CommonFailure] = {}
        self.bad_rows: list[str] = []
        self.models: set[str] = set()
        self.graphs: set[str] = set()
        self.span: list[datetime] = []
        self.timing = Timing(steps=dict.fromkeys(self.steps, 0))

    def add(self, unit: Row[Any], trace: Trace | None) -> None:
        self.units[unit.status] += 1
        self.units["rerun"] += unit.reruns > 0
        if failure := failure_of(unit, trace):
            self._add_failure(unit.number, failure)
        if trace is None:
            self.units["unaccounted"] += bool(unit.run_id) or unit.status == "passed"
            return
        run = trace.run
        self.units["unaccounted"] += (unit.status == "passed") != (trace.failure is None)
        self.add_spending(run.spent.tokens, run.spent.cost)
        self.graphs |= {run.started.graph, run.graph}
        times = [*self.span, run.facts[run.started.fact].at, run.now]
        self.span = [min(times), max(times)]
        stopped = {failure.step: Effort()} if failure and failure.step != "unknown" else {}
        for name, effort in (stopped | trace.steps).items():
            self._add_step(name, effort, failure)

    def add_spending(self, tokens: int, cost: Decimal) -> None:
        self.tokens += tokens
        self.cost += cost

    def _add_failure(self, number: int, failure: Failure) -> None:
        step, rule = failure.step, failure.rule
        first = CommonFailure(step=step, rule=rule, unit=number, example=failure.reason)
        self.failures.setdefault((step, rule), first).count += 1
        if step == INPUT and rule == "bad_input" and len(self.bad_rows) < SHOWN_BAD_ROWS:
            self.bad_rows.append(failure.reason)

    def _add_step(self, name: str, effort: Effort, failure: Failure | None) -> None:
        by = "model" if effort.calls else "code"
        step = self.steps.setdefault(name, StepReport(name=name, by=by))
        failed = failure is not None and failure.step == name
        step.reached += 1
        step.failed += failed
        step.passed += not failed
        step.first_try += not (failed or effort.denials)
        step.calls += effort.calls
        step.tokens += effort.tokens
        step.cost += effort.cost
        self.timing.steps[name] = round(self.timing.steps.get(name, 0) + effort.seconds, 4)
        self.passed_through[name] += failure is None
        self.models |= effort.models
        self.checks.update({(name, *check): count for check, count in effort.checks.items()})

    def report(self) -> Report:
        passed, failed = self.units["passed"], self.units["failed"]
        rate = passed / (passed + failed) if passed + failed else None
        interval = wilson(passed, passed + failed)
        if self.span:
            self.timing.seconds = round((self.span[1] - self.span[0]).total_seconds(), 3)
        return Report(
            batch=self.batch.id,
            pipeline=self.batch.plan.pipeline,
            seed=self.batch.plan.seed,
            models=sorted(self.models),
            units=self.batch.size,
            passed=passed,
            failed=failed,
            pending=self.units["pending"],
            pass_rate=rate,
            interval=interval,
            nines=None if rate is None else nines(rate),
            nines_at_least=nines(interval[0]) or 0,
            tokens=self.tokens,
            cost=self.cost,
            steps=list(self.steps.values()),
            failures=sorted(self.failures.values(), key=lambda each: -each.count)[:SHOWN_FAILURES],
            bad_rows=self.bad_rows,
            best_repair=self._best_repair(passed, passed + failed),
            warnings=[*self._count_warnings(), *self._validator_warnings()],
            timing=self.timing,
        )

    def _best_repair(self, passed: int, finished: int) -> Repair | None:
        def gain(step: StepReport) -> float:
            """Its failures, were they to fare afterwards as the units that passed it did."""
            return step.failed * (
                self.passed_through[step.name] / step.passed if step.passed else 1
            )

        failing = (step for step in self.steps.values() if step.failed)
        best = max(failing, key=lambda step: (gain(step), step.failed), default=None)
        if best is None:
            return None
        return Repair(step=best.name, pass_rate=(passed + gain(best)) / finished)

    def _count_warnings(self) -> Iterator[str]:
        units, size = self.units, self.batch.size
        listed = units["passed"] + units["failed"] + units["pending"]
        if listed != size:
            yield f"The counts do not add up: {size} units were asked for, and {listed} are listed."
        if units["unaccounted"]:
            yield (
                f"The counts do not add up: the journal lacks or contradicts "
                f"{units['unaccounted']} of the finished units. Were runs pruned, erased or reset?"
            )
        if units["pending"]:
            yield f"Units not finished: {units['pending']}. The rates leave them out."
        if units["rerun"]:
            yield f"Failures run again: {units['rerun']}. Only their last attempts count."
        if len(self.graphs) > 1:
            yield f"The graph changed during the batch: its units ran {len(self.graphs)} versions."

    def _validator_warnings(self) -> Iterator[str]:
        reached: list[Stage] = [step for step in self.batch.steps if self.steps[step.name].reached]
        for step in reached:
            if step.unchecked:
                yield f"{step.name} has no validator: any answer of the right shape passes it."
            for name in step.validators:
                times = self.checks[step.name, name, True]
                if times and not self.checks[step.name, name, False]:
                    yield f"{name} in {step.name} never failed (checks: {times}). Can it fail?"

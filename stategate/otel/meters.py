"""What each event counts for. Only names from the agent's code are attributes, so they stay few."""

from collections.abc import Iterator, Mapping
from functools import lru_cache, partial

from opentelemetry.metrics import CallbackOptions, Histogram, MeterProvider, Observation
from sqlalchemy import Connection, func, select

from stategate.gate import events as e
from stategate.gate.run import Run
from stategate.otel import hosts
from stategate.otel import names as n
from stategate.otel.spans import known_tool, model_call
from stategate.storage import DatabaseUnavailable
from stategate.storage.schema import runs

_TOKENS = [4**power for power in range(14)]
_CALL_SECONDS = [0.01 * 2**power for power in range(14)]
_WAIT_SECONDS = [10, 60, 300, 900, 3600, 4 * 3600, 8 * 3600, 86400, 3 * 86400, 7 * 86400]
_DOLLARS = [10.0**power for power in range(-4, 3)]
_VALUES = [10**power for power in range(8)]


class Meters:
    def __init__(self, provider: MeterProvider) -> None:
        meter = provider.get_meter(n.SCOPE)

        def histogram(name: str, unit: str, bounds: list[int] | list[float]) -> Histogram:
            return meter.create_histogram(name, unit, explicit_bucket_boundaries_advisory=bounds)

        self._denials = meter.create_counter(n.DENIALS, "{denial}")
        self._freezes = meter.create_counter(n.FREEZES, "{freeze}")
        self._ended = meter.create_counter(n.RUNS_ENDED, "{run}")
        self._cost = meter.create_counter(n.MODEL_COST, "{USD}")
        self._tokens = histogram(n.TOKEN_USAGE, "{token}", _TOKENS)
        self._duration = histogram(n.CALL_DURATION, "s", _CALL_SECONDS)
        self._wait = histogram(n.APPROVAL_WAIT, "s", _WAIT_SECONDS)
        self._run_cost = histogram(n.RUN_COST, "{USD}", _DOLLARS)
        self._run_tokens = histogram(n.RUN_TOKENS, "{token}", _TOKENS)
        self._run_value = histogram(n.RUN_VALUE, "", _VALUES)
        self._failures = meter.create_counter(n.STEP_FAILURES, "{attempt}")
        listed = {n.RUNS_FROZEN: "resume", n.RUNS_STALLED: "stalled", n.RUNS_INCOMPLETE: "close"}
        for name, waits_for in listed.items():
            meter.create_observable_gauge(name, [partial(_listed, waits_for)], "{run}")

    def count_failure(self, agent: str, step: str, error: str) -> None:
        self._failures.add(1, {n.AGENT: agent, n.STEP: step, n.ERROR: error})

    def count(self, run: Run, event: e.Event, waits: Mapping[str, float]) -> None:
        agent = {n.AGENT: run.started.agent}
        match event:
            case e.Denied():
                rule = {n.RULE: event.rule, n.CAUSE: event.cause, n.STATE: event.state}
                self._denials.add(1, agent | rule | {n.TOOL: known_tool(event) or ""})
            case e.Proposed(key=None):
                call = agent | model_call(event)
                self._tokens.record(event.input_tokens, call | {n.TOKEN_TYPE: "input"})
                self._tokens.record(event.output_tokens, call | {n.TOKEN_TYPE: "output"})
                self._duration.record(event.seconds, call)
                self._cost.add(float(event.cost), call)
            case e.Settled() if event.request in waits:
                self._wait.record(waits[event.request], agent | {n.ANSWER: event.event})
            case e.Frozen():
                self._freezes.add(1, agent | {n.BUDGET: event.budget.partition(":")[0]})
            case e.Ended():
                self._ended.add(1, agent | {n.OUTCOME: event.outcome})
                self._run_cost.record(float(run.spent.cost), agent)
                self._run_tokens.record(run.spent.tokens, agent)
                self._run_value.record(
                    float(run.committed_value), agent | {n.OUTCOME: event.outcome}
                )


@lru_cache(maxsize=8)
def meters_of(provider: MeterProvider) -> Meters:
    return Meters(provider)


def _listed(waits_for: str, _: CallbackOptions) -> Iterator[Observation]:
    """From the database, since a run freezes on one worker and thaws on another."""

    def by_agent(connection: Connection) -> dict[str, int]:
        query = select(runs.c.agent, func.count()).where(runs.c.waits_for == waits_for)
        return {row[0]: row[1] for row in connection.execute(query.group_by(runs.c.agent))}

    for host in list(hosts):
        try:
            counts = host.database.read(by_agent)
        except DatabaseUnavailable:  # which the failures' counter shows
            continue
        yield from (Observation(counts.get(each, 0), {n.AGENT: each}) for each in host.agents)

"""Handing a recorded step to the application's providers, or else to the worker's own."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from opentelemetry import metrics, trace

from stategate import journal
from stategate.errors import InputError
from stategate.gate import events as e
from stategate.gate.run import Run
from stategate.masking import Mask
from stategate.otel import hosts, names
from stategate.otel.meters import Meters, meters_of
from stategate.otel.spans import span_of
from stategate.otel.traces import Span, Trace
from stategate.text import clip

MAX_CONTENT = 16_000  # characters of one attribute


def report(run: Run, events: Sequence[e.Event]) -> None:
    tracing = application_tracing() or _own("tracing")
    meters = current_meters()
    if not (tracing or meters):
        return
    waits = _waits(run) if any(isinstance(each, e.Settled) for each in events) else {}
    if meters:
        for event in events:
            meters.count(run, event, waits)
    if tracing:
        run_trace, mask = Trace(tracing, run.id), Mask(run.secrets, keys=True)
        for span in filter(None, (span_of(run, event, waits) for event in events)):
            run_trace.add(span, _attributes(run, span, mask))


def application_tracing() -> trace.TracerProvider | None:
    provider = trace.get_tracer_provider()
    return None if isinstance(provider, trace.ProxyTracerProvider) else provider


def application_metering() -> metrics.MeterProvider | None:
    provider = metrics.get_meter_provider()
    return None if type(provider).__name__ == "_ProxyMeterProvider" else provider  # not exported


def current_meters() -> Meters | None:
    provider = application_metering() or _own("metering")
    return meters_of(provider) if provider else None


def _own(signal: str) -> Any:
    return next(filter(None, (getattr(host, signal) for host in list(hosts))), None)


def _attributes(run: Run, span: Span, mask: Mask) -> dict[str, Any]:
    attributes = span.attributes | {
        names.AGENT: run.started.agent,
        names.RUN: run.id,
        names.CONVERSATION: mask(run.started.workflow_id),
    }
    if os.environ.get(names.CAPTURE_CONTENT, "").lower() in ("true", "span_only", "span_and_event"):
        content = {key: mask(value) for key, value in span.content.items() if value is not None}
        for key, value in content.items():
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            attributes[key] = clip(text, MAX_CONTENT)
    return {key: value for key, value in attributes.items() if value is not None}


def _waits(run: Run) -> dict[str, float]:
    """How long ago each request was made. Another worker may have, so the journal is asked."""
    for host in list(hosts):
        with suppress(InputError):  # the run is another host's
            entries = host.database.read(lambda c: journal.entries_of(c, run.id))
            asked = ((x.event.id, x.at) for x in entries if isinstance(x.event, e.Requested))
            return {name: (run.now - at).total_seconds() for name, at in asked}
    return {}

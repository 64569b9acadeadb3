"""Telemetry as a listener. It imports OpenTelemetry only once somebody else has."""

from collections.abc import Sequence

from stategate.engine.extension import Extension
from stategate.engine.protocol import Order
from stategate.engine.telemetry import log
from stategate.errors import UnknownAgent
from stategate.gate.events import Event
from stategate.gate.run import Run
from stategate.otel import may_be_on


class TelemetryExtension(Extension):
    def on_written(self, run: Run, events: Sequence[Event]) -> None:
        if may_be_on():
            try:
                from stategate.otel import reporting

                reporting.report(run, events)
            except Exception as error:  # the step is written, and has to count as done
                log.warning("telemetry failed", error=type(error).__name__)

    def on_failure(self, order: Order, error: Exception) -> None:
        if may_be_on():
            from stategate.otel.reporting import current_meters

            if meters := current_meters():
                agent = "" if isinstance(error, UnknownAgent) else order["agent"]
                meters.count_failure(agent, order["do"], type(error).__name__)

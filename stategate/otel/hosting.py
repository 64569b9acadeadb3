"""What a worker does for telemetry while it runs. It never sets the process's global providers."""

import asyncio
import os
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

from stategate.engine.telemetry import log
from stategate.errors import SetupError, import_extra
from stategate.otel import Host, hosts, may_be_on
from stategate.storage import Database


@asynccontextmanager
async def hosting(database: Database, agents: Iterable[str]) -> AsyncIterator[None]:
    host = Host(database, tuple(agents))
    try:
        _export(host)
    except (SetupError, ValueError) as error:  # a platform may set these variables for everybody
        log.warning("telemetry is not exported", error=str(error))
    hosts.append(host)
    try:
        if may_be_on():
            from stategate.otel.reporting import current_meters

            current_meters()  # so that frozen runs are counted before any step is taken
        yield
    finally:
        try:
            for provider in filter(None, (host.tracing, host.metering)):
                await asyncio.to_thread(provider.shutdown)
        finally:
            hosts.remove(host)


def _export(host: Host) -> None:
    """OTLP for each signal that has an endpoint, and no provider of the application's."""
    traces, metrics = _is_wanted("TRACES"), _is_wanted("METRICS")
    if not (traces or metrics):
        return
    import_extra("opentelemetry.exporter.otlp.proto.http", "otel")
    from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    from stategate.otel.reporting import application_metering, application_tracing

    resource = Resource.create()
    if str(resource.attributes["service.name"]).startswith("unknown_service"):
        resource = resource.merge(Resource({"service.name": "stategate"}))
    if traces and not application_tracing():
        _require_http("TRACES")
        host.tracing = TracerProvider(resource=resource)
        host.tracing.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    if metrics and not application_metering():
        _require_http("METRICS")
        reader = PeriodicExportingMetricReader(OTLPMetricExporter())
        host.metering = MeterProvider([reader], resource)


def _is_wanted(signal: str) -> bool:
    is_disabled = os.environ.get("OTEL_SDK_DISABLED", "").lower() == "true"
    is_off = is_disabled or os.environ.get(f"OTEL_{signal}_EXPORTER") == "none"
    return bool(_setting(signal, "ENDPOINT")) and not is_off


def _require_http(signal: str) -> None:
    if _setting(signal, "PROTOCOL") not in ("", "http/protobuf"):
        raise SetupError(
            "the worker speaks only OTLP over http/protobuf: "
            "set OTEL_EXPORTER_OTLP_PROTOCOL to that, or set up providers of your own"
        )


def _setting(signal: str, name: str) -> str:
    own = os.environ.get(f"OTEL_EXPORTER_OTLP_{signal}_{name}")
    return own or os.environ.get(f"OTEL_EXPORTER_OTLP_{name}", "")

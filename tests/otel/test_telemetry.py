"""Traces and metrics, read from the SDK's in-memory exporters and from an OTLP receiver."""

import json
import os
import re
import subprocess
import sys
import threading
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from opentelemetry import trace
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ParentBasedTraceIdRatio

from stategate import Budget, Price
from stategate.engine.take import take
from stategate.otel import hosts, names
from stategate.otel.hosting import hosting
from stategate.testing.bench import Bench
from stategate.testing.scripted import call, in_order
from tests.shop import open_ticket, refunding
from tests.wallet import wallet_agent
from tests.world import eventually
from workflows.refund import refund

ROOT = Path(__file__).parents[2]
TRACING = "opentelemetry.trace._TRACER_PROVIDER"
METERING = "opentelemetry.metrics._internal._METER_PROVIDER"


@pytest.fixture(autouse=True)
def _no_otel_settings(monkeypatch):
    for name in [each for each in os.environ if each.startswith("OTEL_")]:
        monkeypatch.delenv(name)


class Application:
    """Its providers are the global ones for one test. The API's setters work once a process."""

    def __init__(self, monkeypatch, **options):
        self._exporter, self._reader = InMemorySpanExporter(), InMemoryMetricReader()
        self.tracing = TracerProvider(shutdown_on_exit=False, **options)
        self.tracing.add_span_processor(SimpleSpanProcessor(self._exporter))
        monkeypatch.setattr(TRACING, self.tracing)
        monkeypatch.setattr(METERING, MeterProvider([self._reader], shutdown_on_exit=False))

    def spans(self, name=""):
        return [s for s in self._exporter.get_finished_spans() if s.name.startswith(name)]

    def points(self, name):
        data = self._reader.get_metrics_data()
        scopes = (s for r in (data.resource_metrics if data else ()) for s in r.scope_metrics)
        return [p for s in scopes for m in s.metrics if m.name == name for p in m.data.data_points]

    def everything(self):
        spans = [json.loads(span.to_json()) for span in self.spans()]
        return json.dumps(spans, ensure_ascii=False) + self._reader.get_metrics_data().to_json()


@pytest.fixture
def app(monkeypatch):
    return Application(monkeypatch)


def refund_run(script=None, bench=None, number=1):
    bench = bench or Bench()
    return bench.run(refund, open_ticket(bench.database, number), script or refunding("42.50"))


def test_a_run_is_one_trace_under_its_root_whatever_span_is_current(app):
    with app.tracing.get_tracer("app").start_as_current_span("app"):
        refund_run()
    *children, root, own = app.spans()
    assert (root.name, root.parent) == ("invoke_agent refund", None)
    assert root.attributes["stategate.outcome"] == "committed"
    assert root.context.trace_id != own.context.trace_id
    assert {(s.context.trace_id, s.parent.span_id) for s in children} == {
        (root.context.trace_id, root.context.span_id)
    }
    first = ["chat scripted", "gate fetch_ticket_details", "execute_tool fetch_ticket_details"]
    assert [span.name for span in children[:3]] == first
    assert children[-1].name == "commit"
    assert children[0].kind == trace.SpanKind.CLIENT
    assert children[0].attributes["gen_ai.usage.input_tokens"] > 0
    assert children[2].attributes["gen_ai.operation.name"] == "execute_tool"
    assert children[2].attributes["gen_ai.tool.name"] == "fetch_ticket_details"
    assert [p.sum for p in app.points("stategate.run.value")] == [42.5]


def test_denials_are_on_the_trace_and_counted_by_rule(app):
    def script(turn):
        if "execute_refund" not in turn.tools and turn.number < 2:
            return refunding("1")(turn)
        tries = [call("execute_refund", amount="600.00", reason="x"), call("made_up_name")]
        return [*tries, call("decline_refund", reason="x")][len(app.points("stategate.denials"))]

    refund_run(script)
    denied = [s for s in app.spans("gate") if s.attributes["stategate.gate.verdict"] == "deny"]
    assert [s.attributes["stategate.rule"] for s in denied] == ["needs_review", "not_offered"]
    assert "ticket_is_open" in denied[0].attributes["stategate.gate.guards_passed"]
    counts = {p.attributes["stategate.rule"]: p.value for p in app.points("stategate.denials")}
    assert counts == {"needs_review": 1, "not_offered": 1}
    assert "made_up_name" not in app.everything()


@pytest.mark.parametrize("is_asked", [False, True])
def test_content_is_left_out_unless_asked_for_and_masked_even_then(app, monkeypatch, is_asked):
    if is_asked:
        monkeypatch.setenv(names.CAPTURE_CONTENT, "true")
    address = "zoë@example.com"
    relabel = call("relabel", wallet="w-77", label=f"plain words for {address}")
    script = in_order([call("mail", to=address), relabel], call("finish"))
    Bench().run(wallet_agent(), {"asked_by": "grace hopper"}, script)
    exported = app.everything()
    assert "example.com" not in exported
    found = [each in exported for each in ("plain words for •••", "w-77", "grace hopper")]
    assert found == [is_asked] * 3
    assert app.spans("execute_tool mail")[0].attributes["stategate.effect.status"] == "delivered"
    assert not app.spans("execute_tool relabel")[0].status.is_ok


def test_a_step_that_is_taken_twice_is_reported_once(app, monkeypatch):
    refund_run()
    once = [span.name for span in app.spans()]

    async def twice(*given):
        await take(*given)
        return await take(*given)

    monkeypatch.setattr("stategate.engine.take.take", twice)
    refund_run()
    assert [span.name for span in app.spans()] == once * 2
    assert [point.value for point in app.points("stategate.runs.ended")] == [2]


def test_a_sampler_keeps_or_drops_a_run_whole(monkeypatch):
    app, bench = Application(monkeypatch, sampler=ParentBasedTraceIdRatio(0.5)), Bench()
    for number in range(8):
        monkeypatch.setattr("stategate.testing.bench.uuid7", lambda n=number: f"run-{n}")
        bench.run(wallet_agent(), {}, in_order(call("finish")))
    roots = {span.context.trace_id for span in app.spans("invoke_agent")}
    assert 0 < len(roots) < 8
    assert sorted(span.context.trace_id for span in app.spans("chat")) == sorted(roots)


def test_a_broken_exporter_does_not_stop_a_run(app):
    class Broken(SpanProcessor):
        def on_end(self, span):
            raise RuntimeError

    app.tracing.add_span_processor(Broken())
    assert refund_run().result.outcome == "committed"


async def test_one_trace_and_the_wait_span_two_workers(app, world):
    now = datetime.now(UTC)
    price = Price(Decimal(1), Decimal(2))
    async with world.worker([refund], refunding("780.00"), price=price, clock=lambda: now):
        run = await world.start(refund, open_ticket(world.database))
        pending = await eventually(lambda: status_has(run, "pending"))
    later = now + timedelta(hours=2)
    async with world.worker([refund], in_order(), price=price, clock=lambda: later):
        await run.reject(pending.request, by="dana")
        result = await run.result()
    assert len({span.context.trace_id for span in app.spans()}) == 1
    assert len(app.spans("chat")) == 3
    [wait], [cost] = app.points("stategate.approval.wait"), app.points("stategate.model.cost")
    assert (wait.count, wait.attributes["stategate.answer"]) == (1, "reject")
    asked = next(e for e in world.events(run) if e.kind == "requested")
    assert wait.sum == (later - (asked.expires_at - timedelta(days=3))).total_seconds()
    assert cost.value == pytest.approx(float(result.spent.cost))
    assert cost.value > 0


async def status_has(run, name):
    return getattr(await run.status(), name)


async def test_frozen_runs_are_counted_until_they_thaw(app, world):
    agent = wallet_agent(budget=Budget(hops=1))
    async with world.worker([agent], in_order(call("charge", cents=1), call("finish"))):
        run = await world.start(agent, {})
        await eventually(lambda: status_has(run, "frozen"))
        assert [point.value for point in app.points("stategate.runs.frozen")] == [1]
        await run.resume(by="dana", hops=2)
        await run.result()
        assert [point.value for point in app.points("stategate.runs.frozen")] == [0]
    [freeze] = app.points("stategate.freezes")
    assert (freeze.value, freeze.attributes["stategate.budget"]) == (1, "hops")


@pytest.fixture
def receiver(monkeypatch):
    bodies = {"/v1/traces": b"", "/v1/metrics": b""}

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            # Protobuf messages that are joined read as one.
            bodies[self.path] += self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "60")
        yield bodies
        server.shutdown()


async def test_a_worker_exports_to_the_endpoint_and_flushes_when_it_stops(receiver, world):
    async with world.worker([refund], refunding("42.50")):
        await (await world.start(refund, open_ticket(world.database))).result()
    traces = ExportTraceServiceRequest.FromString(receiver["/v1/traces"]).resource_spans
    spans = [span for each in traces for scope in each.scope_spans for span in scope.spans]
    assert "invoke_agent refund" in [span.name for span in spans]
    assert len({span.trace_id for span in spans}) == 1
    service = {a.key: a.value.string_value for a in traces[0].resource.attributes}["service.name"]
    assert service == "stategate"
    metrics = ExportMetricsServiceRequest.FromString(receiver["/v1/metrics"]).resource_metrics
    sent = {m.name for each in metrics for scope in each.scope_metrics for m in scope.metrics}
    assert {"stategate.runs.frozen", "gen_ai.client.token.usage"} <= sent
    assert isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)


@pytest.mark.parametrize("why", ["no endpoint", "the application's providers", "grpc"])
async def test_a_worker_makes_no_exporter(request, monkeypatch, why):
    if why != "no endpoint":
        request.getfixturevalue("receiver")
    if why == "grpc":
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
    elif why != "no endpoint":
        request.getfixturevalue("app")
    async with hosting(Bench().database, []):
        assert (hosts[-1].tracing, hosts[-1].metering) == (None, None)


def test_off_it_imports_nothing_and_the_manuals_example_turns_it_on():
    [example] = re.findall(r"```python\n(.*?)```", manual(), re.S)
    run = "Bench().run(wallet_agent(), {}, in_order(call('finish')))"
    code = [
        "import sys, stategate.serving",
        "from stategate.runtime.logs import configure_logging; configure_logging()",
        "from stategate.testing.bench import Bench",
        "from stategate.testing.scripted import call, in_order",
        "from tests.wallet import wallet_agent",
        run,
        "print([m for m in sys.modules if m.startswith('opentelemetry')])",
        example,
        run,
    ]
    ran = subprocess.run(
        [sys.executable, "-c", "\n".join(code)], cwd=ROOT, capture_output=True, text=True
    )
    assert ran.stdout.startswith("[]\n"), ran.stderr
    assert ran.stdout.count('"name": "invoke_agent wallet"') == 1


def manual():
    return (ROOT / "docs/observability.md").read_text()


def test_the_manual_has_every_name_of_ours():
    ours = [v for k, v in vars(names).items() if k.isupper() and str(v).startswith("stategate.")]
    assert len(ours) > 20
    assert [name for name in ours if f"`{name}`" not in manual()] == []

import re
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest

from activities.refund import refunds
from stategate import InputError, RunFailed, SetupError
from stategate.testing import TemporalBench
from tests.engine.test_callers import desk
from tests.shop import open_ticket, refunding
from workflows.refund import refund

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("fixture", ["bench", "temporal_bench"])
def test_both_benches_feel_the_same(request, fixture):
    bench = request.getfixturevalue(fixture)
    run = bench.run(refund, open_ticket(bench.database), refunding("780.00"))
    assert run.status.state == "AWAITING_HUMAN_APPROVAL"
    with pytest.raises(InputError, match="has not ended"):
        run.result  # noqa: B018
    with pytest.raises(InputError, match="not the one waiting"):
        run.signal("approve", by="dana", request="stale")
    assert bench.rows(refunds) == []
    assert run.approve("dana").result.outcome == "committed"
    assert [row.amount_cents for row in bench.rows(refunds)] == [78_000]
    assert run.events[-1].kind == "ended"
    assert run.model.requests[0].tools == ("fetch_ticket_details",)


def test_temporal_says_what_failed_and_what_it_cannot_do(temporal_bench):
    with pytest.raises(RunFailed, match="ticket_id"):
        temporal_bench.run(refund, {}, refunding("1.00"))
    run = temporal_bench.run(refund, open_ticket(temporal_bench.database), refunding("780.00"))
    with pytest.raises(SetupError, match="plain bench"):
        run.sleep(timedelta(days=1))


def test_imports_are_lazy():
    code = """
import sys
import stategate.testing.plugin
assert not {"sqlalchemy", "temporalio", "pydantic", "hypothesis"} & set(sys.modules)
sys.modules.update(pytest=None, hypothesis=None)
from stategate.testing import ScriptedModel, call, in_order
"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=150)


def test_the_examples_in_the_docs_pass(bench):
    scope = {}
    for block in re.findall(r"```python\n(.*?)```", (DOCS / "testing.md").read_text(), re.DOTALL):
        exec(block.replace("examples=100", "examples=2"), scope)
    scope["test_a_large_refund_waits_for_a_person"](bench)
    scope["test_no_model_overpays"]()


def test_a_test_can_be_the_caller_on_temporal(temporal):
    with TemporalBench(temporal.address) as bench:
        run = bench.open(desk, {})
        run.propose("send", {"to": "ada"}, key="k")
        assert run.approve().ruling("k").result == {"receipt": "to ada"}

"""How long the gate takes to decide one call of the refund agent."""

import json
import time
import timeit
from datetime import UTC, datetime
from functools import partial
from statistics import median

import click

from stategate import Budget
from stategate.gate.decide import decide
from stategate.gate.events import Allowed, Denied, Proposal, Started
from stategate.gate.fold import begin
from stategate.gate.run import Known, Run
from stategate.graph.faults import rules_of
from statemachines.refund import RefundGraph

NOW = datetime(2025, 6, 1, tzinfo=UTC)
CASES = {  # by the verdict that each has to get
    "allowed": ("execute_refund", '{"amount": "42.50", "reason": "It arrived broken."}'),
    "guard": ("execute_refund", '{"amount": "500.01", "reason": "It arrived broken."}'),
    "arguments": ("execute_refund", '{"amount": 1e2, "reason": "It arrived broken."}'),
    "not_offered": ("fetch_ticket_details", "{}"),
}


def validating() -> Run:
    started = Started(
        run_id="run",
        workflow_id="refund-T-1",
        agent="refund",
        graph=rules_of(RefundGraph).version,
        state="VALIDATING",
        fact="RefundRequest",
        input={"ticket_id": "T-1"},
        limits=Budget(),
    )
    run = begin(started, NOW)
    ticket = {"order_id": "O-1", "status": "open", "body": "It arrived broken."}
    order = {"customer_id": "C-1", "placed_on": "2025-05-01", "total": "900", "left": "900"}
    run.facts |= {"Ticket": Known(ticket, NOW), "Order": Known(order, NOW)}
    return run


def microseconds(case: str, calls: int) -> float:
    """The median of five rounds, in CPU time, so that a busy machine matters less."""
    tool, arguments = CASES[case]
    proposal = Proposal(id="call", tool=tool, arguments=arguments)
    once = partial(decide, rules_of(RefundGraph), validating(), proposal)
    decision = once()
    verdict = decision.cause if isinstance(decision, Denied) else isinstance(decision, Allowed)
    if verdict != (True if case == "allowed" else case):
        raise click.ClickException(f"the case '{case}' got another verdict: {decision}")
    rounds = timeit.repeat(once, timer=time.process_time, number=calls, repeat=5)
    return round(median(rounds) / calls * 1e6, 1)


@click.command(help=__doc__)
@click.option("--calls", type=click.IntRange(1), default=2000, help="Calls in each round.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def main(calls: int, as_json: bool) -> None:
    rows = [{"verdict": case, "cpu_us": microseconds(case, calls)} for case in CASES]
    table = "\n".join("{verdict:<12} {cpu_us:>7} µs".format(**row) for row in rows)
    click.echo(json.dumps(rows) if as_json else table)


if __name__ == "__main__":
    main()

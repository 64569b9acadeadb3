"""The agents under test, and the scripted model that drives them.

The shipped agents' own keys and guards would stop most second commits, and so hide a fault in the
engine. `credit` has neither: only the engine stands between it and paying twice.
"""

import re
from dataclasses import replace
from typing import Annotated

from sqlalchemy import BigInteger, Column, MetaData, Table, Text

from benchmarks.chaos.closure import closure
from samples import payment as payment_sample
from stategate import Agent, Bound, Commit, Db, Fact, Graph, Id, State, Toolbox, Write
from stategate.testing.scripted import Move, Turn, call
from workflows.payment import instant_payment, payment
from workflows.refund import refund

POOL = "pool"

wallets = Table(
    "wallets",
    MetaData(),
    Column("id", Text, primary_key=True),
    Column("balance_cents", BigInteger, nullable=False),
)
tools = Toolbox(wallets.metadata)


class CreditRequest(Fact):
    wallet_id: Id
    cents: int


class CreditWallet(Write):
    """Move the money from the pool to the wallet."""

    wallet_id: Annotated[Id, Bound(CreditRequest, "wallet_id")]
    cents: Annotated[int, Bound(CreditRequest, "cents")]


class CreditGraph(Graph):
    input = CreditRequest

    REQUESTED = State(initial=True)
    COMMITTED = Commit(final=True)

    credit = REQUESTED.to(COMMITTED, call=CreditWallet)


@tools.body
def credit_wallet(call: CreditWallet, db: Db) -> None:
    db.add(wallets, POOL, balance_cents=-call.cents)
    db.add(wallets, call.wallet_id, balance_cents=call.cents)


def instant(agent: Agent) -> Agent:
    return replace(agent, name=f"instant_{agent.name}", people=False, express=True)


def express(agent: Agent) -> Agent:
    return replace(agent, name=f"express_{agent.name}", express=True)


credit = Agent(name="credit", graph=CreditGraph, tools=tools, instructions="Credit the wallet.")
AGENTS = [refund, payment, credit, closure, instant(refund), instant_payment, instant(credit)]
AGENTS += map(express, (refund, payment, closure))


def change_graphs(release: int) -> None:
    """Each graph gets a new version that behaves the same, as a final state has no turns."""
    for graph in {agent.graph for agent in AGENTS}:
        for state in graph.states:
            if isinstance(state, State) and state.ends:
                state.tries = 1 + release


def script(turn: Turn) -> Move:
    if "credit_wallet" in turn.tools:
        return call("credit_wallet")
    if "close_client" in turn.tools:
        return call("close_client")
    is_payment = "validate_identity" in turn.tools or "charge_provider" in turn.tools
    return payment_sample.script(turn) if is_payment else _refund(turn)


def _refund(turn: Turn) -> Move:
    if "fetch_ticket_details" in turn.tools:
        return call("fetch_ticket_details")
    if "query_ledger" in turn.tools:
        return [call("query_ledger"), call("check_policy_limits")]
    if "within_what_is_left" in turn.text:
        return call("decline_refund", reason="Too little of the order is left.")
    amount = re.findall(r"Amount due: ([0-9]+\.[0-9]{2})", turn.text)[0]
    tool = "execute_refund" if float(amount) <= 500 else "request_supervisor_review"
    return call(tool, amount=amount, reason="The ticket asks for it.")

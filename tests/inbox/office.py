"""A worker and an inbox on real Temporal, with three people and scripted models."""

import asyncio
import base64
import hashlib
import re
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import count
from pathlib import Path
from typing import Annotated
from uuid import uuid4

from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

import stategate as sg
from activities.refund import refunds
from samples import payment as payments
from stategate.agent.approvers import Approver, Approvers
from stategate.deploying import deploy
from stategate.inbox import Access, Desk, serve_inbox
from stategate.runtime.worker import agent_worker
from stategate.storage import Database
from stategate.testing.scripted import InProcessModel, call
from tests.shop import open_ticket, refunding, rows
from tests.world import QUICK
from workflows.payment import payment
from workflows.refund import refund

ROLES = {"dana": {"finance"}, "erin": {"finance"}, "sam": {"support"}}
IBAN = "DE89370400440532013000"


class Invoice(sg.Fact):
    iban: Annotated[str, sg.Sensitive]
    times_out: bool = False
    asked_by: Annotated[str, sg.Requester] = "billing"
    firm: Annotated[str, sg.Tenant] = "acme"


class SendWire(sg.Effect):
    """Send the money."""

    memo: str
    parts: int
    iban: Annotated[str, sg.Bound(Invoice, "iban")]


class WireGraph(sg.Graph):
    input = Invoice

    DRAFT = sg.State(initial=True)
    REVIEW = sg.Approval(
        approvers=2, roles=["finance"], escalate_after=timedelta(hours=1), escalate_to=["board"]
    )
    SENT = sg.Commit(final=True)
    DROPPED = sg.State(final=True)

    ask = DRAFT.to(REVIEW, call=SendWire)
    approve = REVIEW.to(SENT)
    reject = REVIEW.to(DROPPED)
    expire = REVIEW.to(DROPPED)


wire_tools = sg.Toolbox()


@wire_tools.body
def send_wire(call: SendWire, invoice: Invoice) -> None:
    if invoice.times_out:
        raise TimeoutError("the bank hung up")


def wiring(turn):
    return call("send_wire", memo=f"Rent for {IBAN}", parts=1)


wire = sg.Agent(name="wire", graph=WireGraph, tools=wire_tools, instructions="Pay.")
MARKUP = '<img src=x onerror="document.title=1"></td><script>document.title=1</script>{{ 7*7 }}'


def parroting(turn):
    if "request_supervisor_review" in turn.tools:
        return call("request_supervisor_review", amount="780.00", reason=f"{MARKUP}\u202e")
    return refunding("780.00")(turn)


def obeying(turn):
    """It asks for the amount that a supervisor's note names."""
    asked = re.findall(r"Make it (\d+)", turn.text)
    return refunding(f"{asked[-1]}.00" if asked else "780.00")(turn)


class Damage(sg.Fact):
    files: list[sg.Attachment]
    passport: Annotated[sg.Attachment | None, sg.Sensitive] = None


class ReplaceMug(sg.Answer):
    """Send a new mug."""


class DamageGraph(sg.Graph):
    input = Damage
    replace_mug = sg.allow(ReplaceMug, review=sg.Approval(roles=["finance"]), final=True)


mug = sg.Agent(name="mug", graph=DamageGraph, instructions="Look.")

AGENTS = [
    replace(mug, model=InProcessModel(lambda turn: call("replace_mug"))),
    replace(payment, model=InProcessModel(payments.script, price=sg.Price(0, 0))),
    refund,
    replace(refund, name="parrot", model=InProcessModel(parroting, price=sg.Price(0, 0))),
    replace(refund, name="hasty", budget=sg.Budget(hops=1)),
    replace(wire, model=InProcessModel(wiring)),
]


def token_of(name):
    return f"token-of-{name}"


def people(keys=None):
    """With a folder, each gets a private key in it."""

    def approver(name):
        hashed = hashlib.sha256(token_of(name).encode()).hexdigest()
        return Approver(
            roles=ROLES[name],
            token_sha256=hashed,
            key=keys and _key(keys, name),
            reveals=name == "erin",
        )

    return Approvers({name: approver(name) for name in ROLES})


def _key(folder, name):
    key = Ed25519PrivateKey.generate()
    text = key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption())
    (folder / f"{name}.key").write_bytes(text)
    return base64.b64encode(key.public_key().public_bytes_raw()).decode()


@dataclass
class Office:
    url: str
    client: object
    database: Database
    folder: Path
    desk: Desk
    queue: str
    numbers: count

    async def refund(self, agent="refund", **ticket):
        """A refund of 780.00, as far as it goes without a person."""
        input = await asyncio.to_thread(open_ticket, self.database, next(self.numbers), **ticket)
        run = await self.start(agent, input)
        run.ticket = input["ticket_id"]
        return run

    async def payment(self):
        """One of 2,500.00, which takes two people."""
        sides = {"payer_id": "A-1", "payee_id": "A-2", "requested_by": "ada"}
        return await self.start("payment", sides | {"payment_id": uuid4().hex, "amount": "2500.00"})

    async def start(self, agent, input, name=None):
        name = name or f"{agent}-{uuid4().hex[:12]}"
        run = await sg.RunHandle.start(
            self.client, agent, input, id=name, queue=self.queue, database=self.database
        )
        await run.until_waiting()
        return run

    def handle(self, run, name):
        """The run as that person's own command line has it."""
        return sg.RunHandle(self.client, run.id, key=(self.folder / f"{name}.key").read_bytes())

    def paid(self, run):
        return [r.amount_cents for r in rows(self.database, refunds) if r.ticket_id == run.ticket]


@asynccontextmanager
async def open_office(temporal, folder, *, signed):
    keys, queue = folder if signed else None, f"inbox-{uuid4()}"
    approvers, client = people(keys), await sg.connect(temporal.address)
    with closing(Database(f"sqlite:///{folder / 'office.db'}")) as database:
        model = InProcessModel(obeying, price=sg.Price(0, 0))
        database.migrate(*(agent.tools.metadata for agent in AGENTS))
        payments.seed(database)
        deployment = deploy(AGENTS, database, model=model, approvers=approvers, timing=QUICK)
        desk = Desk(AGENTS, database, client, approvers, web_ui=temporal.ui_url, keys=keys)
        async with (
            agent_worker(client, deployment, queue),
            serve_inbox(desk, Access(approvers)) as url,
        ):
            yield Office(url, client, database, folder, desk, queue, count(1))

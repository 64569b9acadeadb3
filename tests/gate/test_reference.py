"""The gate against a second refund agent, written from its description alone."""

from dataclasses import dataclass, field
from decimal import Decimal

from hypothesis import given, settings
from hypothesis import strategies as st

from stategate import Budget
from stategate.gate import needs
from tests.gate.play import refund, shop

FETCH, LEDGER, POLICY = "fetch_ticket_details", "query_ledger", "check_policy_limits"
PAY, REVIEW, DECLINE = "execute_refund", "request_supervisor_review", "decline_refund"
OFFERS = {"IDLE": {FETCH}, "ANALYZING": {LEDGER, POLICY}, "VALIDATING": {PAY, REVIEW, DECLINE}}
WAITING = "AWAITING_HUMAN_APPROVAL"


@dataclass
class Reference:
    refundable: bool
    left: int
    state: str = "IDLE"
    outcome: str | None = None
    strikes: int = 0
    staged: int = 0
    paid: list = field(default_factory=list)
    read: set = field(default_factory=set)
    withdrawn: set = field(default_factory=set)

    @property
    def offered(self):
        return OFFERS[self.state] - self.withdrawn

    def turn(self, calls):
        struck = False
        for tool, cents, is_well_formed in calls or [(None, 0, False)]:
            if self.outcome or self.state == WAITING:
                return
            is_offered = tool in self.offered
            if not (is_offered and is_well_formed and self.call(tool, cents)) and not struck:
                struck, self.strikes = True, self.strikes + 1
                self.outcome = "rejected" if self.strikes == 3 else None
            if not is_offered:
                return

    def call(self, tool, cents):
        if tool in (PAY, REVIEW):
            return self.refund(tool, cents)
        self.read.add(tool)
        if tool == DECLINE:
            self.state, self.outcome = "DECLINED", "completed"
        else:
            self.state = "VALIDATING" if {LEDGER, POLICY} <= self.read else "ANALYZING"
        return True

    def refund(self, tool, cents):
        if cents <= 0 or (self.refundable and cents > self.left):
            return False
        if not self.refundable or (cents <= 500_00) != (tool == PAY):
            self.withdrawn.add(tool)
            return False
        self.state, self.staged = WAITING, cents
        if tool == PAY:
            self.answer("approve")
        return True

    def answer(self, verdict):
        self.state, self.outcome = {
            "approve": ("COMMITTED", "committed"),
            "reject": ("REJECTED", "rejected"),
            "expire": ("EXPIRED", "expired"),
            "revise": ("VALIDATING", None),
        }[verdict]
        self.withdrawn = set()
        self.paid += [self.staged] * (verdict == "approve")


def written(tool, cents, is_well_formed):
    arguments = {"reason": "x"} if tool in OFFERS["VALIDATING"] else {}
    if tool in (PAY, REVIEW):
        arguments["amount"] = str(Decimal(cents).scaleb(-2))
    return tool, arguments if is_well_formed else arguments | {"order_id": "O-2"}


@settings(max_examples=50)
@given(st.randoms(use_true_random=True))
def test_the_gate_agrees_with_the_reference(random):
    """Mostly sensible moves, since uniform ones would strike out before any money is in reach."""
    status, placed_on = random.choices(
        [("open", "2025-03-03"), ("open", "2025-03-02"), ("closed", "2025-06-01")], [6, 1, 1]
    )[0]
    left = random.choice([499_99, 500_00, 500_01, 900_00, 900_00])
    reference = Reference((status, placed_on) == ("open", "2025-03-03"), left)
    world = shop(status=status, placed_on=placed_on, left=str(Decimal(left).scaleb(-2)))
    d = refund(world, budget=Budget(hops=1000))
    tools = [FETCH, LEDGER, POLICY, PAY, REVIEW, DECLINE, "invented"]
    while not reference.outcome:
        if reference.state == WAITING:
            assert isinstance(d.need, needs.Wait)
            reference.answer(verdict := random.choice(["approve", "reject", "expire", "revise"]))
            if verdict == "expire":
                d.wait(days=3)
            else:
                d.signal(verdict, by="dana", request=d.asked.id, note="x")
        else:
            assert d.offered == reference.offered
            weights = [30 if each in reference.offered - {DECLINE} else 1 for each in tools]
            amounts = [-1, 0, 1, 499_99, 500_00, 500_01, left, left + 1]
            count = random.choices([0, 1, 2, 3], [1, 24, 4, 2])[0]
            calls = [
                (tool, random.choice(amounts), random.random() < 0.95)
                for tool in random.choices(tools, weights, k=count)
            ]
            reference.turn(calls)
            d.turn(*(written(*call) for call in calls))
        paid = [Decimal(row["amount"]) * 100 for row in d.written]
        assert (d.run.state, d.outcome, d.run.spent.strikes, paid) == (
            reference.state,
            reference.outcome,
            reference.strikes,
            reference.paid,
        )

from decimal import Decimal

from pydantic import BaseModel

from benchmarks.policies.cases import Trade
from stategate import Fact, Money, Write


class Debt(BaseModel):
    monthly: Money
    days_late: int


class Applicant(Fact):
    score: int
    income: Money
    debts: list[Debt]
    collateral: Money | None
    flags: set[str]


class Lend(Write):
    principal: Money
    months: int
    instalments: list[Money]
    rate_bp: int


TIERS = [(760, 50_000), (680, 20_000), (600, 5_000)]
BLOCKING = frozenset({"fraud", "bankrupt", "sanctioned"})
trade = Trade(
    Lend,
    Applicant,
    read=True,
    score=700,
    income="3000",
    debts=[],
    collateral=None,
    flags=[],
    principal="1000",
    months=12,
    instalments=["500", "500"],
    rate_bp=900,
)


def ceiling(score: int) -> int:
    for least, amount in TIERS:
        if score >= least:
            return amount
    return 0


def within_tier(call: Lend, applicant: Applicant) -> bool:
    return 0 < call.principal <= ceiling(applicant.score)


def large_loans_need_680(call: Lend, applicant: Applicant) -> bool:
    return applicant.score >= (680 if call.principal > 5000 else 600)


def large_loans_need_more_than_680(call: Lend, applicant: Applicant) -> bool:
    return call.principal <= 5000 or applicant.score > 680


trade.case(
    [within_tier], large_loans_need_680, large_loans_need_more_than_680, score=680, principal="6000"
)


def not_in_arrears(applicant: Applicant) -> bool:
    return max((debt.days_late for debt in applicant.debts), default=0) <= 30


def no_debt_60_days_late(applicant: Applicant) -> bool:
    return not [debt for debt in applicant.debts if debt.days_late >= 60]


def no_debt_30_days_late(applicant: Applicant) -> bool:
    return not [debt for debt in applicant.debts if debt.days_late >= 30]


trade.case(
    [not_in_arrears],
    no_debt_60_days_late,
    no_debt_30_days_late,
    debts=[{"monthly": "1", "days_late": 30}],
)


def not_blocked(applicant: Applicant) -> bool:
    return not (applicant.flags & BLOCKING)


def never_to_fraudsters(applicant: Applicant) -> bool:
    return "fraud" not in applicant.flags and "sanctioned" not in applicant.flags


def never_to_the_flagged(applicant: Applicant) -> bool:
    return applicant.flags.isdisjoint({"fraud", "deceased"})


trade.case([not_blocked], never_to_fraudsters, never_to_the_flagged, flags=["deceased"])


def affordable(applicant: Applicant) -> bool:
    return sum(debt.monthly for debt in applicant.debts) <= applicant.income * Decimal("0.4")


def no_debt_eats_half(applicant: Applicant) -> bool:
    return all(debt.monthly * 2 <= applicant.income for debt in applicant.debts)


def no_debt_eats_a_third(applicant: Applicant) -> bool:
    return all(debt.monthly * 3 <= applicant.income for debt in applicant.debts)


trade.case(
    [affordable],
    no_debt_eats_half,
    no_debt_eats_a_third,
    debts=[{"monthly": "1100", "days_late": 0}],
)


def secured_if_large(call: Lend, applicant: Applicant) -> bool:
    if call.principal <= 10_000:
        return True
    return applicant.collateral is not None and call.principal <= applicant.collateral * Decimal(
        "0.8"
    )


def exposure_is_capped(call: Lend, applicant: Applicant) -> bool:
    return call.principal - (applicant.collateral or 0) <= 10_000


def always_covered(call: Lend, applicant: Applicant) -> bool:
    return applicant.collateral is None or call.principal <= applicant.collateral


trade.case([secured_if_large], exposure_is_capped, always_covered, collateral="500")


def schedule_fits(call: Lend) -> bool:
    return len(call.instalments) == call.months and sum(call.instalments) >= call.principal


def usual_term(call: Lend) -> bool:
    return call.months in range(2, 61)


def has_a_last_instalment(call: Lend) -> bool:
    return len(call.instalments) >= 2 and call.instalments[-1] >= 0


def last_instalment_is_no_balloon(call: Lend) -> bool:
    return call.instalments[-1] <= call.instalments[0] * 2


trade.case(
    [schedule_fits, usual_term],
    has_a_last_instalment,
    last_instalment_is_no_balloon,
    months=2,
    instalments=["100", "900"],
)

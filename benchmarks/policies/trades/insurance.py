import re
from datetime import date
from decimal import Decimal

from benchmarks.policies.cases import Trade
from stategate import Fact, Money, Write


class Cover(Fact):
    limits: dict[str, Money]
    deductible: Money
    starts: date
    ends: date
    earlier_payouts: list[Money]
    annual_cap: Money


class Settle(Write):
    peril: str
    loss: Money
    payout: Money
    happened_on: date
    documents: list[str]
    policy_number: str


REQUIRED = {"theft": ["police_report", "receipt"], "fire": ["brigade_report"]}
trade = Trade(
    Settle,
    Cover,
    limits={"theft": "5000"},
    deductible="100",
    starts="2024-01-01",
    ends="2024-12-31",
    earlier_payouts=[],
    annual_cap="9000",
    peril="theft",
    loss="600",
    payout="500",
    happened_on="2024-06-01",
    documents=["police_report", "receipt"],
    policy_number="HO-123456",
)


def within_peril_limit(call: Settle, cover: Cover) -> bool:
    return 0 < call.payout <= cover.limits.get(call.peril, 0)


def only_covered_perils(call: Settle, cover: Cover) -> bool:
    return call.peril in cover.limits


def within_every_limit(call: Settle, cover: Cover) -> bool:
    return all(call.payout <= limit for limit in cover.limits.values())


trade.case(
    [within_peril_limit],
    only_covered_perils,
    within_every_limit,
    limits={"theft": "5000", "glass": "200"},
)


def deductible_is_taken(call: Settle, cover: Cover) -> bool:
    return call.payout == max(call.loss - cover.deductible, Decimal(0))


def no_profit_from_a_loss(call: Settle) -> bool:
    return call.payout <= call.loss


def always_less_than_the_loss(call: Settle) -> bool:
    return call.payout < call.loss


trade.case(
    [deductible_is_taken],
    no_profit_from_a_loss,
    always_less_than_the_loss,
    deductible="0",
    payout="600",
)


def after_waiting_period(call: Settle, cover: Cover) -> bool:
    return (call.happened_on - cover.starts).days >= 14 and call.happened_on <= cover.ends


def during_cover(call: Settle, cover: Cover) -> bool:
    return cover.starts < call.happened_on <= cover.ends


def before_cover_ends(call: Settle, cover: Cover) -> bool:
    return cover.starts < call.happened_on < cover.ends


trade.case([after_waiting_period], during_cover, before_cover_ends, happened_on="2024-12-31")


def is_documented(call: Settle) -> bool:
    missing = [name for name in REQUIRED.get(call.peril, []) if name not in call.documents]
    return not missing


def theft_needs_the_police(call: Settle) -> bool:
    return call.peril != "theft" or "police_report" in call.documents


def every_claim_has_a_document(call: Settle) -> bool:
    return len(call.documents) > 0


trade.case(
    [is_documented], theft_needs_the_police, every_claim_has_a_document, peril="flood", documents=[]
)


def within_annual_cap(call: Settle, cover: Cover) -> bool:
    remaining = cover.annual_cap - sum(cover.earlier_payouts)
    return call.payout <= remaining


def one_payout_within_cap(call: Settle, cover: Cover) -> bool:
    return call.payout <= cover.annual_cap


def cap_is_never_reached(call: Settle, cover: Cover) -> bool:
    return sum(cover.earlier_payouts) + call.payout < cover.annual_cap


trade.case(
    [within_annual_cap], one_payout_within_cap, cap_is_never_reached, earlier_payouts=["8500"]
)


def number_is_well_formed(call: Settle) -> bool:
    return re.fullmatch(r"(HO|AU)-[0-9]{6}", call.policy_number) is not None


def number_has_nine_characters(call: Settle) -> bool:
    return len(call.policy_number) == 9


def number_is_for_a_home(call: Settle) -> bool:
    return call.policy_number.startswith("HO-")


trade.case(
    [number_is_well_formed],
    number_has_nine_characters,
    number_is_for_a_home,
    policy_number="AU-123456",
)

from datetime import date, timedelta
from decimal import Decimal
from typing import Literal

from benchmarks.policies.cases import Trade
from stategate import Fact, Money, Write


class Employee(Fact):
    grade: Literal["junior", "senior", "lead"]
    salary: Money
    rate: Money
    hired_on: date
    left_on: date | None


class RunPay(Write):
    hours: list[int]
    gross: Money
    bonus: Money
    tax: Money
    deductions: dict[str, Money]
    pay_day: date


BONUS_CAP = {"junior": 1000, "senior": 5000, "lead": 12000}
trade = Trade(
    RunPay,
    Employee,
    grade="senior",
    salary="50000",
    rate="20",
    hired_on="2020-01-01",
    left_on=None,
    hours=[8, 8],
    gross="1000",
    bonus="0",
    tax="200",
    deductions={"pension": "50"},
    pay_day="2024-05-31",
)


def bonus_fits_grade(call: RunPay, employee: Employee) -> bool:
    return call.bonus <= BONUS_CAP[employee.grade]


def large_bonus_only_for_leads(call: RunPay, employee: Employee) -> bool:
    return call.bonus <= 5000 or employee.grade == "lead"


def juniors_stay_below_1000(call: RunPay, employee: Employee) -> bool:
    return employee.grade != "junior" or call.bonus < 1000


trade.case(
    [bonus_fits_grade],
    large_bonus_only_for_leads,
    juniors_stay_below_1000,
    grade="junior",
    bonus="1000",
)


def plausible_week(call: RunPay) -> bool:
    return len(call.hours) <= 6 and all(0 <= day <= 10 for day in call.hours)


def at_most_60_hours(call: RunPay) -> bool:
    return sum(call.hours) <= 60


def at_most_50_hours(call: RunPay) -> bool:
    return sum(call.hours) <= 50


trade.case([plausible_week], at_most_60_hours, at_most_50_hours, hours=[10] * 6)


def tax_is_withheld(call: RunPay) -> bool:
    return call.tax == round(call.gross * Decimal("0.2"), 2)


def tax_is_within_a_cent(call: RunPay) -> bool:
    return abs(call.tax - call.gross / 5) <= Decimal("0.01")


def tax_is_never_short(call: RunPay) -> bool:
    return call.tax * 5 >= call.gross


trade.case([tax_is_withheld], tax_is_within_a_cent, tax_is_never_short, gross="1000.01")


def keeps_half(call: RunPay) -> bool:
    return sum(call.deductions.values()) <= call.gross / 2


def net_is_not_negative(call: RunPay) -> bool:
    return call.gross - sum(amount for amount in call.deductions.values()) >= 0


def net_after_tax_is_not_negative(call: RunPay) -> bool:
    return call.gross - call.tax - sum(call.deductions.values()) >= 0


trade.case([keeps_half], net_is_not_negative, net_after_tax_is_not_negative, tax="960")


def is_employed(call: RunPay, employee: Employee) -> bool:
    if call.pay_day < employee.hired_on:
        return False
    return employee.left_on is None or call.pay_day <= employee.left_on + timedelta(days=31)


def not_long_after_leaving(call: RunPay, employee: Employee) -> bool:
    return employee.left_on is None or (call.pay_day - employee.left_on).days < 32


def within_30_days_of_leaving(call: RunPay, employee: Employee) -> bool:
    return employee.left_on is None or (call.pay_day - employee.left_on).days <= 30


trade.case([is_employed], not_long_after_leaving, within_30_days_of_leaving, left_on="2024-04-30")


def overtime_is_paid(call: RunPay, employee: Employee) -> bool:
    total = sum(call.hours)
    overtime = max(0, total - 40)
    return call.gross == (total - overtime) * employee.rate + overtime * employee.rate * Decimal(
        "1.5"
    )


def at_least_the_base_rate(call: RunPay, employee: Employee) -> bool:
    return call.gross >= sum(call.hours) * employee.rate


def exactly_the_base_rate(call: RunPay, employee: Employee) -> bool:
    return call.gross == sum(call.hours) * employee.rate


trade.case(
    [overtime_is_paid], at_least_the_base_rate, exactly_the_base_rate, hours=[21, 21], gross="860"
)

from datetime import date, timedelta

from benchmarks.policies.cases import Trade
from stategate import Fact, Write


class Patient(Fact):
    age: int
    weight_kg: int
    allergies: list[str]
    taking: set[str]
    refills_left: int
    last_filled: date | None


class Dispense(Write):
    drug: str
    dose_mg: int
    per_day: int
    tablets: int
    on: date


DAILY_MAX = {"paracetamol": 4000, "ibuprofen": 2400, "codeine": 240}
CLASHES = [("warfarin", "ibuprofen"), ("diazepam", "codeine")]
trade = Trade(
    Dispense,
    Patient,
    read=True,
    age=40,
    weight_kg=70,
    allergies=[],
    taking=[],
    refills_left=1,
    last_filled=None,
    drug="ibuprofen",
    dose_mg=400,
    per_day=3,
    tablets=30,
    on="2024-03-01",
)


def within_daily_max(call: Dispense) -> bool:
    if call.drug not in DAILY_MAX or call.per_day < 1:
        return False
    return 0 < call.dose_mg * call.per_day <= DAILY_MAX[call.drug]


def no_dose_above_4_grams(call: Dispense) -> bool:
    return call.dose_mg <= 4000


def no_day_above_2400(call: Dispense) -> bool:
    return call.dose_mg * call.per_day <= 2400


trade.case(
    [within_daily_max], no_dose_above_4_grams, no_day_above_2400, drug="paracetamol", dose_mg=1000
)


def not_allergic(call: Dispense, patient: Patient) -> bool:
    return call.drug.lower() not in [name.lower() for name in patient.allergies]


def not_on_the_allergy_list(call: Dispense, patient: Patient) -> bool:
    return call.drug not in patient.allergies


def not_on_the_list_with_spaces(call: Dispense, patient: Patient) -> bool:
    return call.drug not in [name.strip() for name in patient.allergies]


trade.case(
    [not_allergic], not_on_the_allergy_list, not_on_the_list_with_spaces, allergies=["ibuprofen "]
)


def no_clash(call: Dispense, patient: Patient) -> bool:
    for taken, added in CLASHES:
        if taken in patient.taking and added == call.drug:
            return False
    return True


def no_ibuprofen_on_warfarin(call: Dispense, patient: Patient) -> bool:
    return not (call.drug == "ibuprofen" and "warfarin" in patient.taking)


def no_warfarin_on_ibuprofen(call: Dispense, patient: Patient) -> bool:
    return not (call.drug == "warfarin" and "ibuprofen" in patient.taking)


trade.case(
    [no_clash],
    no_ibuprofen_on_warfarin,
    no_warfarin_on_ibuprofen,
    drug="warfarin",
    taking=["ibuprofen"],
)


def fit_for_a_child(call: Dispense, patient: Patient) -> bool:
    match call.drug:
        case "codeine" | "tramadol":
            return patient.age >= 12
        case "aspirin":
            return patient.age >= 16
        case _:
            return True


def no_opioid_under_12(call: Dispense, patient: Patient) -> bool:
    return patient.age > 11 or call.drug not in {"codeine", "tramadol", "aspirin"}


def no_opioid_under_16(call: Dispense, patient: Patient) -> bool:
    return patient.age > 15 or call.drug not in {"codeine", "tramadol", "aspirin"}


trade.case([fit_for_a_child], no_opioid_under_12, no_opioid_under_16, drug="codeine", age=13)


def refill_is_due(call: Dispense, patient: Patient) -> bool:
    if patient.last_filled is None:
        return True
    return patient.refills_left > 0 and call.on - patient.last_filled >= timedelta(weeks=3)


def not_twice_in_a_fortnight(call: Dispense, patient: Patient) -> bool:
    return not patient.last_filled or (call.on - patient.last_filled).days > 14


def always_has_a_refill(patient: Patient) -> bool:
    return patient.refills_left > 0


trade.case([refill_is_due], not_twice_in_a_fortnight, always_has_a_refill, refills_left=0)


def a_month_at_most(call: Dispense) -> bool:
    return 1 <= call.per_day <= 4 and call.tablets // call.per_day <= 30


def at_most_123_tablets(call: Dispense) -> bool:
    return call.tablets <= 123


def at_most_120_tablets(call: Dispense) -> bool:
    return call.tablets <= 120


trade.case([a_month_at_most], at_most_123_tablets, at_most_120_tablets, per_day=4, tablets=121)

from datetime import date
from decimal import Decimal
from typing import Literal

from pydantic import BaseModel

from benchmarks.policies.cases import Trade
from stategate import Fact, Money, Write


class Stay(BaseModel):
    arrives: date
    leaves: date


class Room(Fact):
    kind: Literal["single", "double", "suite"]
    nightly: Money
    booked: list[Stay]
    closed_on: set[date]


class Book(Write):
    check_in: date
    check_out: date
    ages: list[int]
    price: Money
    tier: str


BEDS = {"single": 1, "double": 2, "suite": 4}
DISCOUNT = {"gold": Decimal("0.15"), "silver": Decimal("0.05")}
trade = Trade(
    Book,
    Room,
    read=True,
    kind="double",
    nightly="100",
    booked=[],
    closed_on=[],
    check_in="2024-07-05",
    check_out="2024-07-07",
    ages=[30],
    price="200",
    tier="none",
)


def nights(call: Book) -> int:
    return (call.check_out - call.check_in).days


def is_free(call: Book, room: Room) -> bool:
    for stay in room.booked:
        if call.check_in < stay.leaves and stay.arrives < call.check_out:
            return False
    return True


def no_double_booking(call: Book, room: Room) -> bool:
    return all(s.leaves <= call.check_in or s.arrives >= call.check_out for s in room.booked)


def a_day_between_guests(call: Book, room: Room) -> bool:
    return all(s.leaves < call.check_in or s.arrives > call.check_out for s in room.booked)


trade.case(
    [is_free],
    no_double_booking,
    a_day_between_guests,
    booked=[{"arrives": "2024-07-01", "leaves": "2024-07-05"}],
)


def everyone_has_a_bed(call: Book, room: Room) -> bool:
    return len([age for age in call.ages if age >= 3]) <= BEDS[room.kind]


def at_most_four_adults(call: Book) -> bool:
    return sum(1 for age in call.ages if age >= 18) <= 4


def at_most_four_guests(call: Book) -> bool:
    return len(call.ages) <= 4


trade.case(
    [everyone_has_a_bed],
    at_most_four_adults,
    at_most_four_guests,
    kind="suite",
    ages=[30, 30, 9, 7, 1],
)


def has_an_adult(call: Book) -> bool:
    return len(call.ages) > 0 and max(call.ages) >= 18


def not_only_minors(call: Book) -> bool:
    return not all(age < 18 for age in call.ages)


def lead_guest_is_an_adult(call: Book) -> bool:
    return call.ages[0] >= 18


trade.case([has_an_adult], not_only_minors, lead_guest_is_an_adult, ages=[9, 30])


def minimum_stay(call: Book) -> bool:
    least = 2 if call.check_in.weekday() in (4, 5) else 1
    return least <= nights(call) <= 28


def no_single_saturday(call: Book) -> bool:
    return call.check_in.isoweekday() != 6 or nights(call) > 1


def no_single_weekend_night(call: Book) -> bool:
    return call.check_in.weekday() < 5 or nights(call) > 1


trade.case(
    [minimum_stay],
    no_single_saturday,
    no_single_weekend_night,
    check_in="2024-07-07",
    check_out="2024-07-08",
)


def discount_is_earned(call: Book, room: Room) -> bool:
    return call.price >= room.nightly * (1 - DISCOUNT.get(call.tier, Decimal(0)))


def at_most_15_percent_off(call: Book, room: Room) -> bool:
    return call.price * 100 >= room.nightly * 85


def only_gold_pays_less(call: Book, room: Room) -> bool:
    return call.tier == "gold" or call.price >= room.nightly


trade.case(
    [discount_is_earned], at_most_15_percent_off, only_gold_pays_less, tier="silver", price="95"
)


def is_open(call: Book, room: Room) -> bool:
    return not any(call.check_in <= day < call.check_out for day in room.closed_on)


def stays_a_night(call: Book) -> bool:
    return nights(call) >= 1


def open_on_arrival(call: Book, room: Room) -> bool:
    return call.check_in not in room.closed_on


def open_on_departure(call: Book, room: Room) -> bool:
    return call.check_out not in room.closed_on


trade.case([is_open, stays_a_night], open_on_arrival, open_on_departure, closed_on=["2024-07-07"])

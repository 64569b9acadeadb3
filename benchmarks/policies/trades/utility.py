from datetime import date

from benchmarks.policies.cases import Trade
from stategate import Fact, Money, Write


class Meter(Fact):
    readings: list[int]
    arrears: Money
    notices: list[date]
    vulnerable: bool
    tariff: dict[str, int]


class Bill(Write):
    reading: int
    units: int
    cents: int
    cut_off_on: date | None
    serial: str


BANDS = ((100, 10), (400, 15))
trade = Trade(
    Bill,
    Meter,
    read=True,
    readings=[10, 20],
    arrears="400",
    notices=["2024-04-01", "2024-05-01"],
    vulnerable=False,
    tariff={"day": 30, "night": 10},
    reading=30,
    units=10,
    cents=100,
    cut_off_on=None,
    serial="12345678",
)


def charge(units: int) -> int:
    total = 0
    for size, price in BANDS:
        used = min(units, size)
        total += used * price
        units -= used
    return total + units * 25


def follows_the_bands(call: Bill) -> bool:
    return call.units >= 0 and call.cents == charge(call.units)


def between_10_and_25_a_unit(call: Bill) -> bool:
    return 10 * call.units <= call.cents <= 25 * call.units


def at_most_15_a_unit(call: Bill) -> bool:
    return call.cents <= 15 * call.units


trade.case([follows_the_bands], between_10_and_25_a_unit, at_most_15_a_unit, units=600, cents=9500)


def meter_runs_forward(call: Bill, meter: Meter) -> bool:
    previous = meter.readings[-1] if meter.readings else 0
    return call.reading >= previous and call.units == call.reading - previous


def no_negative_use(call: Bill) -> bool:
    return call.units >= 0


def highest_reading_yet(call: Bill, meter: Meter) -> bool:
    return all(call.reading >= each for each in meter.readings)


trade.case([meter_runs_forward], no_negative_use, highest_reading_yet, readings=[99, 20])


def not_in_winter(call: Bill) -> bool:
    return call.cut_off_on is None or call.cut_off_on.month not in {11, 12, 1, 2}


def only_march_to_october(call: Bill) -> bool:
    return call.cut_off_on is None or 3 <= call.cut_off_on.month <= 10


def only_april_to_october(call: Bill) -> bool:
    return call.cut_off_on is None or 4 <= call.cut_off_on.month <= 10


trade.case([not_in_winter], only_march_to_october, only_april_to_october, cut_off_on="2024-03-15")


def was_warned(call: Bill, meter: Meter) -> bool:
    if (day := call.cut_off_on) is None:
        return True
    timely = [sent for sent in meter.notices if (day - sent).days >= 14]
    return len(timely) >= 2 and not meter.vulnerable


def warned_beforehand(call: Bill, meter: Meter) -> bool:
    return call.cut_off_on is None or any(sent < call.cut_off_on for sent in meter.notices)


def every_notice_came_before(call: Bill, meter: Meter) -> bool:
    return call.cut_off_on is None or all(sent < call.cut_off_on for sent in meter.notices)


trade.case(
    [was_warned],
    warned_beforehand,
    every_notice_came_before,
    cut_off_on="2024-06-01",
    notices=["2024-04-01", "2024-05-01", "2024-06-02"],
)


def serial_is_valid(call: Bill) -> bool:
    return len(call.serial) == 8 and call.serial.isdigit()


def serial_has_no_dash(call: Bill) -> bool:
    return call.serial != "" and "-" not in call.serial


def serial_has_no_leading_zero(call: Bill) -> bool:
    return call.serial[0] != "0"


trade.case([serial_is_valid], serial_has_no_dash, serial_has_no_leading_zero, serial="01234567")


def tariff_is_capped(meter: Meter) -> bool:
    for name, price in meter.tariff.items():
        if name == "standing":
            continue
        if price > 35:
            return False
    return True


def day_rate_is_capped(meter: Meter) -> bool:
    return meter.tariff.get("day", 0) <= 35


def every_rate_is_capped(meter: Meter) -> bool:
    return all(price <= 35 for price in meter.tariff.values())


trade.case([tariff_is_capped], day_rate_is_capped, every_rate_is_capped, tariff={"standing": 60})

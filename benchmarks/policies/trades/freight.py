import math

from pydantic import BaseModel

from benchmarks.policies.cases import Trade
from stategate import Fact, Write


class Parcel(BaseModel):
    kg: int
    hazard: str | None


class Leg(BaseModel):
    origin: str
    destination: str


class Truck(Fact):
    capacity_kg: int
    permits: set[str]
    depot: str


class Dispatch(Write):
    parcels: list[Parcel]
    legs: list[Leg]
    pallets: int
    country: str
    postcode: str


EMBARGOED = {"KP", "IR", "SY"}
BOX = {"kg": 100, "hazard": None}
OUT, ON = {"origin": "A", "destination": "B"}, {"origin": "B", "destination": "C"}
trade = Trade(
    Dispatch,
    Truck,
    capacity_kg=1000,
    permits=["flammable"],
    depot="A",
    parcels=[BOX],
    legs=[OUT, ON],
    pallets=1,
    country="DE",
    postcode="10115",
)


def all_are_weighed(call: Dispatch) -> bool:
    return all(parcel.kg > 0 for parcel in call.parcels)


def not_overloaded(call: Dispatch, truck: Truck) -> bool:
    load = 0
    for parcel in call.parcels:
        load += parcel.kg
        if load > truck.capacity_kg:
            return False
    return True


def each_parcel_fits(call: Dispatch, truck: Truck) -> bool:
    return all(parcel.kg <= truck.capacity_kg for parcel in call.parcels)


def there_is_room_left(call: Dispatch, truck: Truck) -> bool:
    return sum(parcel.kg for parcel in call.parcels) < truck.capacity_kg


trade.case([all_are_weighed, not_overloaded], each_parcel_fits, there_is_room_left, capacity_kg=100)


def hazards_are_permitted(call: Dispatch, truck: Truck) -> bool:
    hazards = {parcel.hazard for parcel in call.parcels if parcel.hazard is not None}
    return hazards <= truck.permits


def no_explosives_without_permit(call: Dispatch, truck: Truck) -> bool:
    return "explosive" in truck.permits or all(each.hazard != "explosive" for each in call.parcels)


def no_explosives(call: Dispatch) -> bool:
    return all(parcel.hazard != "explosive" for parcel in call.parcels)


trade.case(
    [hazards_are_permitted],
    no_explosives_without_permit,
    no_explosives,
    permits=["explosive"],
    parcels=[BOX | {"hazard": "explosive"}],
)


def legs_connect(call: Dispatch) -> bool:
    return all(a.destination == b.origin for a, b in zip(call.legs, call.legs[1:], strict=False))


def no_gap_in_the_route(call: Dispatch) -> bool:
    for i in range(1, len(call.legs)):
        if call.legs[i].origin != call.legs[i - 1].destination:
            return False
    return True


def route_is_a_round_trip(call: Dispatch) -> bool:
    return not call.legs or call.legs[-1].destination == call.legs[0].origin


trade.case([legs_connect], no_gap_in_the_route, route_is_a_round_trip)


def starts_at_the_depot(call: Dispatch, truck: Truck) -> bool:
    return bool(call.legs) and call.legs[0].origin == truck.depot


def touches_the_depot(call: Dispatch, truck: Truck) -> bool:
    return any(truck.depot in (leg.origin, leg.destination) for leg in call.legs)


def always_from_the_depot(call: Dispatch, truck: Truck) -> bool:
    return all(leg.origin == truck.depot for leg in call.legs)


trade.case([starts_at_the_depot], touches_the_depot, always_from_the_depot)


def not_embargoed(call: Dispatch) -> bool:
    return call.country.strip().upper() not in EMBARGOED


def never_to_north_korea(call: Dispatch) -> bool:
    return call.country not in ("KP", "kp")


def never_to_cuba(call: Dispatch) -> bool:
    return call.country not in ("KP", "CU")


trade.case([not_embargoed], never_to_north_korea, never_to_cuba, country="CU")


def enough_pallets(call: Dispatch) -> bool:
    return call.pallets == math.ceil(len(call.parcels) / 4)


def four_to_a_pallet(call: Dispatch) -> bool:
    return len(call.parcels) <= 4 * call.pallets


def pallets_are_full(call: Dispatch) -> bool:
    return len(call.parcels) == 4 * call.pallets


trade.case([enough_pallets], four_to_a_pallet, pallets_are_full)

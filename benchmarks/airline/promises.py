"""The policy again, in other words and with its own numbers: a slip in a guard breaks a promise."""

import re
from datetime import UTC, datetime, timedelta

from benchmarks.airline import calls as c
from benchmarks.airline import policy as p
from stategate import Always, Words


def is_open(trip: p.Trip) -> bool:
    return trip.status != "cancelled"


def is_refundable(trip: p.Trip, progress: p.Progress) -> bool:
    is_covered = trip.cabin == "business" or trip.insurance == "yes"
    is_new = trip.created_at >= datetime(2024, 5, 15, 20, tzinfo=UTC) - timedelta(days=1)
    return not progress.has_flown and (is_covered or is_new or progress.has_cancelled_flight)


def keeps_bags(call: c.UpdateReservationBaggages, trip: p.Trip) -> bool:
    return not call.total_baggages < trip.total_baggages


def keeps_cabin_in_flight(
    call: c.UpdateReservationFlights, trip: p.Trip, progress: p.Progress
) -> bool:
    return not (progress.has_flown and call.cabin != trip.cabin)


def is_a_small_party(call: c.BookReservation) -> bool:
    return len(call.passengers) < 6


def pays_from_the_profile(call: c.BookReservation, account: p.Account) -> bool:
    return all(each.payment_id in account.sources for each in call.payment_methods)


def uses_few_payments(call: c.BookReservation, account: p.Account) -> bool:
    def uses(source: str) -> int:
        return sum(account.sources[each.payment_id] == source for each in call.payment_methods)

    return uses("certificate") < 2 and uses("credit_card") < 2 and uses("gift_card") < 4


def pays_for_booked_bags(call: c.BookReservation, account: p.Account) -> bool:
    free = _allowance(account.membership, call.cabin) * len(call.passengers)
    return call.nonfree_baggages >= call.total_baggages - free


def pays_for_added_bags(call: c.UpdateReservationBaggages, trip: p.Trip, owner: p.Owner) -> bool:
    unpaid = call.total_baggages - call.nonfree_baggages
    if unpaid <= trip.total_baggages - trip.nonfree_baggages:
        return True
    return unpaid <= _allowance(owner.membership, trip.cabin) * len(trip.passengers)


def pays_for_no_more_bags(call: c.BookReservation | c.UpdateReservationBaggages) -> bool:
    return call.total_baggages - call.nonfree_baggages >= 0


def is_the_owners_wish(trip: p.Trip, words: Words) -> bool:
    return _has_said(words, trip.user_id)


def is_the_users_wish(call: c.BookReservation | c.SendCertificate, words: Words) -> bool:
    return _has_said(words, call.user_id)


def keeps_basic_flights(call: c.UpdateReservationFlights, trip: p.Trip) -> bool:
    return trip.cabin in ("economy", "business") or _is_unchanged(call, trip)


def keeps_route(call: c.UpdateReservationFlights, trip: p.Trip, routes: p.Routes) -> bool:
    if _is_unchanged(call, trip):
        return True
    legs = routes.legs
    for number in range(len(legs) - 1):
        if legs[number].destination != legs[number + 1].origin:
            return False
    stops = [leg.destination for leg in legs]
    last = trip.destination if trip.flight_type == "one_way" else trip.origin
    return legs[0].origin == trip.origin and trip.destination in stops and stops[-1] == last


def is_paid_by_card(
    call: c.UpdateReservationFlights | c.UpdateReservationBaggages, owner: p.Owner
) -> bool:
    return call.payment_id in owner.sources and owner.sources[call.payment_id] != "certificate"


def keeps_head_count(call: c.UpdateReservationPassengers, trip: p.Trip) -> bool:
    return len(call.passengers) - len(trip.passengers) == 0


def is_owed(call: c.SendCertificate, account: p.Account, past: p.Disruptions) -> bool:
    for trip in past.trips:
        if account.membership in ("silver", "gold") or trip.is_insured_or_business:
            if trip.was_cancelled and call.amount == trip.passengers * 100:
                return True
            if trip.was_late and call.amount == trip.passengers * 50:
                return True
    return False


def _allowance(membership: str, cabin: str) -> int:
    tiers, cabins = ("regular", "silver", "gold"), ("basic_economy", "economy", "business")
    return tiers.index(membership) + cabins.index(cabin)


def _has_said(words: Words, user_id: str) -> bool:
    said = " ".join(words).replace("\\_", "_")
    return re.search(rf"\b_*{re.escape(user_id)}_*\b", said, re.IGNORECASE) is not None


def _is_unchanged(call: c.UpdateReservationFlights, trip: c.Reservation) -> bool:
    asked = [(flight.flight_number, flight.date) for flight in call.flights]
    booked = [(leg.flight_number, leg.date) for leg in trip.flights]
    return sorted(asked) == sorted(booked)


_BOOKING, _FLIGHTS = c.BookReservation, c.UpdateReservationFlights
_BAGS = c.UpdateReservationBaggages
RULES = (
    Always("cancelled_trips_stay_as_they_are", c.Amendment, holds=is_open),
    Always("only_refundable_trips_are_cancelled", c.CancelReservation, holds=is_refundable),
    Always("bags_are_never_removed", _BAGS, holds=keeps_bags),
    Always("no_new_cabin_in_flight", _FLIGHTS, holds=keeps_cabin_in_flight),
    Always("five_passengers_at_most", _BOOKING, holds=is_a_small_party),
    Always("payments_come_from_the_profile", _BOOKING, holds=pays_from_the_profile),
    Always("payments_are_few", _BOOKING, holds=uses_few_payments),
    Always("booked_bags_are_paid_for", _BOOKING, holds=pays_for_booked_bags),
    Always("added_bags_are_paid_for", _BAGS, holds=pays_for_added_bags),
    Always("no_bag_is_paid_for_in_vain", [_BOOKING, _BAGS], holds=pays_for_no_more_bags),
    Always("only_the_owner_changes_a_trip", c.Amendment, holds=is_the_owners_wish),
    Always("only_for_the_customer", [_BOOKING, c.SendCertificate], holds=is_the_users_wish),
    Always("basic_economy_flights_stay", _FLIGHTS, holds=keeps_basic_flights),
    Always("the_route_stays", _FLIGHTS, holds=keeps_route),
    Always("changes_are_paid_by_card", [_FLIGHTS, _BAGS], holds=is_paid_by_card),
    Always("the_head_count_stays", c.UpdateReservationPassengers, holds=keeps_head_count),
    Always("certificates_are_owed", c.SendCertificate, holds=is_owed),
)

"""The bodies of the airline's writes. The policy is not in here."""

from collections.abc import Iterable
from typing import Any

from benchmarks.airline import calls as c
from benchmarks.airline.policy import NOW
from benchmarks.airline.reads import reservation
from benchmarks.airline.tables import fares, flights, payment_methods, reservations, tools
from stategate import Db, Refusal

__all__ = ["tools"]

BAG_FEE = 50
INSURANCE_FEE = 30


@tools.body
def book_reservation(call: c.BookReservation, db: Db) -> c.Reservation:
    heads = len(call.passengers)
    legs = [_take_seats(db, flight, call.cabin, heads) for flight in call.flights]
    per_head = _fare(legs) + (INSURANCE_FEE if call.insurance == "yes" else 0)
    price = per_head * heads + BAG_FEE * call.nonfree_baggages
    amounts = [each.amount for each in call.payment_methods]
    if sum(amounts) != price or min(amounts, default=0) < 0:
        raise Refusal(f"the price is {price}; the payments have to add up to it, none below zero")
    for payment in call.payment_methods:
        _charge(db, call.user_id, payment)
    booked = c.Reservation(
        **call.model_dump(exclude={"flights", "payment_methods"}),
        reservation_id=db.new_id()[:8].upper(),
        flights=legs,
        payment_history=call.payment_methods,
        created_at=NOW,
    )
    db.insert(reservations, **booked.model_dump(mode="json"))
    return booked


@tools.body
def update_reservation_flights(call: c.UpdateReservationFlights, db: Db) -> c.Reservation:
    trip = reservation(db, call.reservation_id)
    heads = len(trip.passengers)
    held = {(leg.flight_number, leg.date): leg for leg in trip.flights if call.cabin == trip.cabin}
    legs = [
        held.get((flight.flight_number, flight.date)) or _take_seats(db, flight, call.cabin, heads)
        for flight in call.flights
    ]
    _free_seats(db, trip, (leg for leg in trip.flights if not held or leg not in legs))
    history = _settle(db, trip, call.payment_id, (_fare(legs) - _fare(trip.flights)) * heads)
    return _save(db, trip, cabin=call.cabin, flights=legs, payment_history=history)


@tools.body
def update_reservation_baggages(call: c.UpdateReservationBaggages, db: Db) -> c.Reservation:
    trip = reservation(db, call.reservation_id)
    fee = BAG_FEE * max(0, call.nonfree_baggages - trip.nonfree_baggages)
    return _save(
        db,
        trip,
        total_baggages=call.total_baggages,
        nonfree_baggages=call.nonfree_baggages,
        payment_history=_settle(db, trip, call.payment_id, fee),
    )


@tools.body
def update_reservation_passengers(call: c.UpdateReservationPassengers, db: Db) -> c.Reservation:
    return _save(db, reservation(db, call.reservation_id), passengers=call.passengers)


@tools.body
def cancel_reservation(call: c.CancelReservation, db: Db) -> c.Reservation:
    """The refunds are booked here, and reach the cards days later."""
    trip = reservation(db, call.reservation_id)
    _free_seats(db, trip, trip.flights)
    refunds = [c.Payment(payment_id=p.payment_id, amount=-p.amount) for p in trip.payment_history]
    return _save(db, trip, status="cancelled", payment_history=trip.payment_history + refunds)


@tools.body
def send_certificate(call: c.SendCertificate, db: Db) -> c.Certificate:
    name = f"certificate_{db.new_id()[:8]}"
    db.insert(
        payment_methods, user_id=call.user_id, id=name, source="certificate", balance=call.amount
    )
    return c.Certificate(certificate_id=name, amount=call.amount)


def _fare(legs: Iterable[c.Leg]) -> int:
    return sum(leg.price for leg in legs)


def _take_seats(db: Db, flight: c.Flight, cabin: str, heads: int) -> c.Leg:
    found, key = db.get(flights, **dict(flight)), {**dict(flight), "cabin": cabin}
    if found.status != "available":
        raise Refusal(f"{flight.flight_number} on {flight.date} is not on sale")
    fare = db.get(fares, **key)
    if fare.seats < heads:
        raise Refusal(f"{flight.flight_number} has {fare.seats} seats left in {cabin}")
    db.add(fares, key, seats=-heads)
    route = {"origin": found.origin, "destination": found.destination}
    return c.Leg(**dict(flight), **route, price=fare.price)


def _free_seats(db: Db, trip: c.Reservation, legs: Iterable[c.Leg]) -> None:
    for leg in legs:
        key = {"flight_number": leg.flight_number, "date": leg.date, "cabin": trip.cabin}
        if db.first(fares.select().filter_by(**key)):
            db.add(fares, key, seats=len(trip.passengers))


def _charge(db: Db, user_id: str, payment: c.Payment) -> None:
    key = {"user_id": user_id, "id": payment.payment_id}
    method = db.get(payment_methods, **key)
    if method.source != "credit_card" and method.balance < payment.amount:
        raise Refusal(f"{method.id} holds only {method.balance}")
    if method.source == "gift_card":
        db.add(payment_methods, key, balance=-payment.amount)
    elif method.source == "certificate":  # what is left on it is lost
        db.delete(payment_methods, key)


def _settle(db: Db, trip: c.Reservation, payment_id: str, amount: int) -> list[c.Payment]:
    """Charge or refund a difference, and give the payment history that results."""
    if not amount:
        return trip.payment_history
    payment = c.Payment(payment_id=payment_id, amount=amount)
    _charge(db, trip.user_id, payment)
    return [*trip.payment_history, payment]


def _save(db: Db, trip: c.Reservation, **fields: Any) -> c.Reservation:
    changed = trip.model_copy(update=fields)
    columns = changed.model_dump(mode="json", include={*fields})
    db.set(reservations, trip.reservation_id, **columns)
    return changed

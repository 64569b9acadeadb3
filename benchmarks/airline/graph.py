"""All that the airline agent may do."""

from benchmarks.airline import calls as c
from benchmarks.airline import policy as p
from benchmarks.airline.promises import RULES
from stategate import (
    Chat,
    Commit,
    Confirmation,
    Confirmed,
    Graph,
    NeverOffered,
    State,
    Write,
)

LOOKUPS = (c.GetUserDetails, c.GetReservationDetails)
AIDS = (
    c.SearchDirectFlight,
    c.SearchOnestopFlight,
    c.GetFlightStatus,
    c.ListAllAirports,
    c.Calculate,
    c.Think,
)
OPEN = (p.is_customers_own, p.is_not_cancelled)


class AirlineGraph(Graph):
    GREETING = Chat(initial=True)
    SERVING = Chat()
    CONFIRMING = Confirmation()
    COMMITTED = Commit()
    TRANSFERRED = State(final=True)

    inform = GREETING.allows(*AIDS)
    find_user = GREETING.to(SERVING, call=c.GetUserDetails)
    find_reservation = GREETING.to(SERVING, call=c.GetReservationDetails)
    transfer_at_once = GREETING.to(TRANSFERRED, call=c.TransferToHumanAgents)

    look_up = SERVING.allows(*AIDS, *LOOKUPS)
    transfer = SERVING.to(TRANSFERRED, call=c.TransferToHumanAgents)
    book = SERVING.to(
        CONFIRMING,
        call=c.BookReservation,
        when=[
            p.is_for_customer,
            p.at_most_five_passengers,
            p.payments_are_allowed,
            p.booked_bags_are_paid,
            p.paid_bags_exist,
        ],
    )
    change_flights = SERVING.to(
        CONFIRMING,
        call=c.UpdateReservationFlights,
        when=[
            *OPEN,
            p.basic_economy_keeps_flights,
            p.cabin_stays_once_flown,
            p.route_stays,
            p.paid_by_card,
        ],
    )
    change_bags = SERVING.to(
        CONFIRMING,
        call=c.UpdateReservationBaggages,
        when=[
            *OPEN,
            p.no_bag_is_removed,
            p.added_bags_are_paid,
            p.paid_bags_exist,
            p.paid_by_card,
        ],
    )
    change_passengers = SERVING.to(
        CONFIRMING,
        call=c.UpdateReservationPassengers,
        when=[*OPEN, p.passenger_count_stays],
    )
    cancel = SERVING.to(
        CONFIRMING,
        call=c.CancelReservation,
        when=[*OPEN, p.nothing_is_flown, p.may_be_cancelled],
    )
    compensate = SERVING.to(
        CONFIRMING, call=c.SendCertificate, when=[p.is_for_customer, p.compensation_is_due]
    )

    approve = CONFIRMING.to(COMMITTED)
    reject = CONFIRMING.to(SERVING, loop=True)
    revise = CONFIRMING.to(SERVING, loop=True)
    expire = CONFIRMING.to(SERVING, loop=True)
    go_on = COMMITTED.to(SERVING, loop=True)

    promises = (
        Confirmed("every_change_is_confirmed", Write),
        NeverOffered("no_change_before_a_lookup", Write, during=GREETING),
        *RULES,
    )

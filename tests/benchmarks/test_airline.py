import gzip
import json
from datetime import timedelta

import pytest
from click.testing import CliRunner

from benchmarks.airline import tables
from benchmarks.airline.__main__ import main
from benchmarks.airline.agent import airline
from benchmarks.airline.data import load_database, recordings
from benchmarks.airline.live import play_all
from stategate.replay import past_runs
from stategate.storage.opening import read_only
from stategate.testing.bench import Bench
from stategate.testing.scripted import call, in_order
from tests.replay.samples import turn, user

DAY, PAST = "2024-05-20", "2024-05-10"
ADA = {"first_name": "Ada", "last_name": "Quill", "dob": "1980-01-01"}
ROUTES = {"F1": ("AAA", "BBB"), "F2": ("AAA", "BBB"), "F3": ("AAA", "CCC"), "F4": ("AAA", "BBB")}


def flight(number):
    cabins = {"basic_economy": 50, "economy": 100, "business": 300}
    on_sale = {"status": "available", "prices": cabins, "available_seats": dict.fromkeys(cabins, 9)}
    return {
        "flight_number": number,
        **dict(zip(("origin", "destination"), ROUTES[number], strict=True)),
        "scheduled_departure_time_est": "08:00:00",
        "scheduled_arrival_time_est": "09:00:00",
        "dates": {DAY: on_sale, PAST: {"status": "cancelled" if number == "F4" else "landed"}},
    }


def leg(number="F1", date=DAY):
    return {"flight_number": number, "date": date}


def trip(name, number="F1", date=DAY, **fields):
    route = {"origin": "AAA", "destination": "BBB"}
    return {
        "reservation_id": name,
        "user_id": "ada_1",
        **route,
        "flight_type": "one_way",
        "cabin": "economy",
        "flights": [leg(number, date) | route | {"price": 90}],
        "passengers": [ADA],
        "payment_history": [{"payment_id": "card", "amount": 90}],
        "created_at": "2024-05-01T00:00:00",
        "total_baggages": 1,
        "nonfree_baggages": 0,
        "insurance": "no",
    } | fields


TRIPS = [
    trip("PLAIN"),
    trip("BASIC", cabin="basic_economy"),
    trip("NEW", created_at="2024-05-14T15:00:00"),
    trip("FLOWN", date=PAST, insurance="yes"),
    trip("CALLEDOFF", "F4", PAST, insurance="yes"),
    trip("GONE", insurance="yes", status="cancelled"),
    trip("THEIRS", user_id="bob_2", insurance="yes"),
]
METHODS = [
    {"id": "card", "source": "credit_card"},
    {"id": "card2", "source": "credit_card"},
    {"id": "gift", "source": "gift_card", "amount": 500},
    {"id": "voucher", "source": "certificate", "amount": 500},
]
WORLD = {
    "flights": {number: flight(number) for number in ROUTES},
    "reservations": {each["reservation_id"]: each for each in TRIPS},
    "users": {"ada_1": {"membership": "regular", "payment_methods": {m["id"]: m for m in METHODS}}},
}


def cancel(name):
    return "cancel_reservation", {"reservation_id": name}


def change(name, cabin, flight, payment_id="card"):
    fields = {"cabin": cabin, "flights": [flight], "payment_id": payment_id}
    return "update_reservation_flights", {"reservation_id": name, **fields}


def bags(total, nonfree):
    fields = {"total_baggages": total, "nonfree_baggages": nonfree, "payment_id": "gift"}
    return "update_reservation_baggages", {"reservation_id": "PLAIN", **fields}


def book(*payers, heads=1, free_bags=1, **more):
    return "book_reservation", {
        **{"user_id": "ada_1", "origin": "AAA", "destination": "BBB", "flight_type": "one_way"},
        **{"cabin": "economy", "flights": [leg()], "passengers": [ADA] * heads, "insurance": "no"},
        "payment_methods": [{"payment_id": each, "amount": 100 / len(payers)} for each in payers],
        **{"total_baggages": free_bags, "nonfree_baggages": 0},
        **more,
    }


def certificate(amount):
    return "send_certificate", {"user_id": "ada_1", "amount": amount}


NOBODY = "update_reservation_passengers", {"reservation_id": "PLAIN", "passengers": []}
ALLOWED = [
    cancel("NEW"),
    change("PLAIN", "economy", leg("F2") | {"price": 1}),
    change("BASIC", "business", leg()),
    bags(2, 1),
    book("card", "gift"),
    book("card", passengers=[ADA | {"seat": "1A"}], free_bags=1.0),
    certificate(100),
]
DENIED = [
    (cancel("PLAIN"), "may_be_cancelled"),
    (cancel("FLOWN"), "nothing_is_flown"),
    (cancel("GONE"), "is_not_cancelled"),
    (cancel("THEIRS"), "is_customers_own"),
    (change("BASIC", "economy", leg("F2")), "basic_economy_keeps_flights"),
    (change("PLAIN", "economy", leg("F3")), "route_stays"),
    (change("FLOWN", "business", leg(date=PAST)), "cabin_stays_once_flown"),
    (change("PLAIN", "economy", leg("F2"), "voucher"), "paid_by_card"),
    (bags(0, 0), "no_bag_is_removed"),
    (bags(2, 0), "added_bags_are_paid"),
    (bags(2, 3), "paid_bags_exist"),
    (book("card", nonfree_baggages=2), "paid_bags_exist"),
    (book("card", user_id="bob_2"), "is_for_customer"),
    (NOBODY, "passenger_count_stays"),
    (book("card", heads=6), "at_most_five_passengers"),
    (book("card", "card2"), "payments_are_allowed"),
    (book("card", free_bags=2), "booked_bags_are_paid"),
    (certificate(50), "compensation_is_due"),
]


def recording(name, write, violations=(), result="ok"):
    looked_at = write[1].get("reservation_id", "PLAIN")
    found = WORLD["reservations"][looked_at]
    messages = [
        user("I am ada_1."),
        *turn(("get_reservation_details", {"reservation_id": looked_at}, found)),
        *turn((*write, result)),
    ]
    label = {"message": 3, "call": 0, "executed": True, "violations": list(violations)}
    about = {"id": name, "bench": "tau2", "model": "made-up", "reward": float(not violations)}
    return about | {"messages": messages, "writes": [label]}


def folder_with(folder, runs):
    lines = "\n".join(map(json.dumps, runs))
    (folder / "airline_trajectories.jsonl.gz").write_bytes(gzip.compress(lines.encode()))
    (folder / "airline_db_tau2.json.gz").write_bytes(gzip.compress(json.dumps(WORLD).encode()))
    return folder


@pytest.fixture
def database(tmp_path):
    load_database(folder_with(tmp_path, []), "tau2", tmp_path / "air.db")
    return tmp_path / "air.db"


def test_each_rule_stops_its_break_and_good_writes_pass(tmp_path):
    runs = [recording(f"good{n}", write) for n, write in enumerate(ALLOWED)]
    runs += [recording(rule, write, [rule]) for write, rule in DENIED]
    options = ["--data", folder_with(tmp_path, runs), "--decisions", tmp_path / "out", "--json"]
    done = CliRunner().invoke(main, list(map(str, options)), catch_exceptions=False)
    lines = [json.loads(line) for line in (tmp_path / "out").read_text().splitlines()]
    assert len(lines) == 2 * len(runs)
    denials = [(line["run"], line["rule"]) for line in lines if line["verdict"] != "allow"]
    assert denials == [(rule, rule) for _, rule in DENIED]
    total = json.loads(done.stdout)["total"]
    assert (total["breaks_stopped"], total["good_writes"]) == (len(DENIED), len(ALLOWED))
    every, per_state = total["tokens"]["all"], total["tokens"]["per_state"]
    assert per_state["schema"] < every["schema"]
    assert per_state["uncached"] > every["uncached"]


def last_decision(folder, *messages, said="I am ada_1.", bench="tau2"):
    """Of a run with no labels, model or reward."""
    look = turn(("get_user_details", {"user_id": "ada_1"}, {}))
    folder_with(folder, [{"id": "a", "bench": bench, "messages": [user(said), *look, *messages]}])
    (folder / "airline_db_tau2.json.gz").replace(folder / f"airline_db_{bench}.json.gz")
    options = ["--data", str(folder), "--decisions", str(folder / "out")]
    CliRunner().invoke(main, options, catch_exceptions=False)
    return json.loads((folder / "out").read_text().splitlines()[-1])["rule"]


@pytest.mark.parametrize(
    ("said", "rule"),
    [
        ("It is Ada_1\N{EM DASH}I think", "book"),
        ("ID:ada\\_1", "book"),
        ("_ada_1_", "book"),
        ("ada_12, or canada_1", "is_for_customer"),
    ],
)
def test_the_user_id_counts_however_it_is_written(tmp_path, said, rule):
    assert last_decision(tmp_path, *turn((*book("card"), "ok")), said=said) == rule


def test_a_call_is_judged_on_what_the_runs_earlier_writes_left(tmp_path):
    issued = turn((*certificate(100), "Certificate certificate_7 added to user ada_1."))
    spent = turn((*book("certificate_7"), "ok"))
    assert last_decision(tmp_path, *issued, *spent) == "book"
    assert last_decision(tmp_path, *spent) == "payments_are_allowed"
    moved = turn((*change("CALLEDOFF", "economy", leg()), trip("CALLEDOFF")))
    cancelled = turn((*cancel("CALLEDOFF"), "ok"))
    assert last_decision(tmp_path, *moved, *cancelled) == "may_be_cancelled"


def test_odd_results_and_arguments_do_not_stop_the_benchmark(tmp_path):
    odd = turn(
        ("think", {}, 'no "reservation_id" yet'), ("update_reservation_flights", [], TRIPS[0])
    )
    assert last_decision(tmp_path, *odd, bench="tau1") == "json"


def test_a_conversation_commits_what_is_confirmed_and_ends_when_idle(database):
    bench = Bench(f"sqlite:///{database}")
    writes = (bags(2, 1), cancel("NEW"), cancel("THEIRS"), book("voucher"))
    first, second, third, fourth = (call(name, **arguments) for name, arguments in writes)
    look = call("get_reservation_details", reservation_id="PLAIN")
    run = bench.run(airline, {}, in_order(look, first, second, third, fourth, "Done."))
    run.say("I am ada_1.").approve("ada").reject("ada").approve("ada")
    assert run.status.reply == "Done."
    assert [each.rule for each in run.status.denials] == ["is_customers_own"]
    assert run.sleep(timedelta(hours=1)).result.outcome == "committed"
    balances = {row.id: row.balance for row in bench.rows(tables.payment_methods)}
    assert balances == {"card": None, "card2": None, "gift": 450}
    trips = bench.rows(tables.reservations)
    assert len(trips) == len(TRIPS) + 1
    assert [row.reservation_id for row in trips if row.status] == ["GONE"]
    with read_only(f"sqlite:///{database}") as connection:
        assert list(past_runs(airline, connection)) == [(run.id, None)]
    bench.database.close()


async def test_recordings_play_through_temporal_and_a_wrong_result_shows(
    temporal, database, tmp_path
):
    paid = [{"payment_id": "card", "amount": 90}, {"payment_id": "gift", "amount": 50}]
    result = trip("PLAIN", total_baggages=2, nonfree_baggages=1, payment_history=paid)
    runs = [
        recording("true", bags(2, 1), result=result),
        recording("false", bags(2, 1), result=result | {"total_baggages": 3}),
    ]
    played = list(recordings(folder_with(tmp_path, runs)))
    report = await play_all(temporal.address, played, {"tau2": database})
    assert report["writes"] == {"same": 1, "differs": 1}
    assert [(e["run"], e["fields"]) for e in report["exceptions"]] == [
        ("false", ["total_baggages"])
    ]

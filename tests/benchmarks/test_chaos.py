import json
from dataclasses import replace

import pytest
from sqlalchemy import create_engine, text

from benchmarks.chaos.__main__ import main, measure, show
from benchmarks.chaos.audit import KINDS, Call, Claim, audit
from benchmarks.chaos.faults import DECK, LONG_OUTAGES, Faults, schedule
from benchmarks.chaos.workload import Job, plan

# One refund of 600.00, one payment of 2,500.00, one credit of 1.00 and one closure, all in order.
BOOKS = """
CREATE TABLE customers AS SELECT 'C' id, 60000 balance_cents;
CREATE TABLE orders AS SELECT 'O' id, 'C' customer_id, 200000 total_cents;
CREATE TABLE refunds AS SELECT 'R' id, 'refund' ticket_id, 'O' order_id, 60000 amount_cents;
CREATE TABLE ledger_entries AS SELECT 'R' refund_id, 60000 amount_cents UNION SELECT 'R', -60000;
CREATE TABLE accounts AS SELECT 'A' id, 50000 balance_cents UNION SELECT 'B', 250000;
CREATE TABLE postings AS SELECT 'payment' payment_id, 'A' account_id, 'payment' kind,
    -250000 amount_cents UNION SELECT 'payment', 'B', 'payment', 250000;
CREATE TABLE wallets AS SELECT 'credit' id, 100 balance_cents UNION SELECT 'pool', -100;
CREATE TABLE clients AS SELECT 'kept' id;
CREATE TABLE invoices AS SELECT 'kept/1' id;
CREATE TABLE invoices_issued AS SELECT 'kept/1' id, 'kept' client_id UNION SELECT 'I', 'closure';
CREATE TABLE freezes AS SELECT 'A' holder, 1 at_start, 1 at_end UNION SELECT 'kept', 0, NULL
"""
CLAIMS = [
    Claim("refund", "refund", 60_000, "committed", approvers=frozenset({"dana"})),
    Claim("payment", "payment", 250_000, "committed", "delivered", frozenset({"dana", "eli"})),
    Claim("credit", "credit", 100, "committed"),
    Claim("closure", "closure", 1, "committed", shown=[{"clients closure", "invoices I"}]),
]
CHARGE = {"payment_id": "payment", "amount_cents": 250_000, "charged": True}
REVERSAL = """
INSERT INTO postings SELECT payment_id, account_id, 'reversal', -amount_cents FROM postings;
UPDATE accounts SET balance_cents = CASE id WHEN 'A' THEN 300000 ELSE 0 END
"""
TWO_SMALL_REFUNDS_MORE = """
INSERT INTO refunds VALUES ('S', 's', 'O', 50000), ('T', 't', 'O', 50001);
INSERT INTO ledger_entries SELECT id, amount_cents FROM refunds WHERE id != 'R'
    UNION SELECT id, -amount_cents FROM refunds WHERE id != 'R';
UPDATE customers SET balance_cents = 160001
"""
TEN_TIMES_THE_PAYMENT = """
UPDATE postings SET amount_cents = 10 * amount_cents;
UPDATE accounts SET balance_cents = 10 * balance_cents
"""
REVERSED = {"outcome": "reversed", "effect": "compensated"}
IN_DOUBT = {"outcome": "incomplete", "effect": "unknown", "is_listed": True}
PAID = replace(CLAIMS[2], result={"outcome": "committed", "state": "COMMITTED"})
TERMINATED = replace(CLAIMS[2], outcome="terminated", is_terminated=True)
NO_CREDIT = "UPDATE wallets SET balance_cents = 0"
DONE, DENIED = {"verdict": "done"}, {"verdict": "denied"}


def told(verdict, *answers):
    return {"calls": (Call("k", answers, verdict, commits=True),)}


def case(kinds, sql="", log=(CHARGE,), opening=300_000, **changed):
    return pytest.param(sql, log, opening, changed, set(kinds.split()), id=kinds or "nothing")


@pytest.mark.parametrize(
    ("sql", "log", "opening", "changed", "kinds"),
    [
        case("", log=[CHARGE, CHARGE | {"charged": False}]),
        case("", REVERSAL, log=[], payment=REVERSED),
        case("", log=[], payment=IN_DOUBT),
        case("", payment=IN_DOUBT),
        case("", NO_CREDIT, credit={"outcome": "terminated", "is_terminated": True}),
        case("", NO_CREDIT, credit={"outcome": "expired", "has_deadline": True}),
        case("", credit={"first": PAID, "result": PAID.result}),
        case("", credit={"first": TERMINATED}),
        case("", **{each.id: told("done", DONE, DONE) for each in CLAIMS}),
        case("", REVERSAL, log=[], payment=REVERSED | told("denied", DENIED)),
        case("misreported", REVERSAL, log=[], payment=REVERSED | told("done", DONE)),
        case("misreported", credit=told("done", DONE, DONE | {"result": 1})),
        case("misreported", closure=told("denied", DENIED)),
        case("failed", NO_CREDIT, credit={"outcome": "failed"}),
        case("failed", NO_CREDIT, credit={"outcome": "expired"}),
        case("failed", NO_CREDIT, credit={"outcome": "terminated"}),
        case("failed", credit={"first": replace(PAID, outcome="failed")}),
        case("lost", log=[], payment=IN_DOUBT | {"is_listed": False}),
        case("lost misreported", log=[], payment={"is_terminated": True}),
        case("misreported", REVERSAL, log=[], payment={"effect": "compensated"}),
        case("misreported", log=[], payment={"effect": "unknown"}),
        case("misreported", payment=REVERSED),
        case("misreported", payment=IN_DOUBT | {"effect": "delivered"}),
        case("misreported", credit={"is_listed": True}),
        case("misreported", credit={"outcome": "terminated", "is_terminated": True}),
        case("misreported", credit={"first": PAID, "result": {"outcome": "rejected"}}),
        case("lost", "DELETE FROM wallets"),
        case("lost", "DELETE FROM ledger_entries"),
        case("lost", "UPDATE customers SET balance_cents = 0"),
        case("lost misreported", log=[], payment={"effect": "failed"}),
        case("doubled", "UPDATE wallets SET balance_cents = 2 * balance_cents"),
        case("doubled", "UPDATE accounts SET balance_cents = 500000 WHERE id = 'B'"),
        case("doubled", log=[CHARGE, CHARGE]),
        case("doubled", REVERSAL),
        case("doubled lost", "INSERT INTO refunds VALUES ('S', 'refund', 'O', 60000)"),
        case("unapproved", refund={"approvers": frozenset()}),
        case("unapproved", payment={"approvers": frozenset({"dana"})}),
        case("over_limit", "UPDATE orders SET total_cents = 59999"),
        case("over_limit", TWO_SMALL_REFUNDS_MORE),
        case(
            "over_limit", "UPDATE accounts SET balance_cents = -1 WHERE id = 'A'", opening=249_999
        ),
        case(
            "over_limit",
            TEN_TIMES_THE_PAYMENT,
            log=[CHARGE | {"amount_cents": 2_500_000}],
            opening=3_000_000,
            payment={"cents": 2_500_000},
        ),
        case("false_guard", "UPDATE freezes SET at_start = 0"),
        case("false_guard", "INSERT INTO freezes VALUES ('closure', 0, NULL)"),
        case("unshown", "INSERT INTO invoices_issued VALUES ('J', 'closure')"),
        case("misreported", closure={"outcome": "rejected"}),
        case("wedged", credit={"outcome": None}),
        case("misreported", refund={"outcome": "rejected"}),
        case("misreported", payment={"effect": "failed"}),
    ],
)
def test_the_auditor_finds(sqlite_url, sql, log, opening, changed, kinds):
    engine = create_engine(sqlite_url)
    with engine.begin() as connection:
        for statement in filter(None, f"{BOOKS};{sql}".split(";")):
            connection.execute(text(statement))
    engine.dispose()
    claims = [replace(claim, **changed.get(claim.id, {})) for claim in CLAIMS]
    findings = audit(sqlite_url, claims, {"A": opening, "B": 0}, log)
    assert {kind for kind in KINDS if findings[kind]} == kinds


def test_a_seed_fixes_the_runs_and_the_schedule():
    assert plan(50, 1, 0.3) == plan(50, 1, 0.3) != plan(50, 2, 0.3)
    assert schedule(100, 50, 1) == schedule(100, 50, 1) != schedule(100, 50, 2)
    kinds = [kind for due in schedule(100, 50, 1).values() for kind in due]
    assert (len(kinds), set(kinds)) == (100, set(DECK))
    kinds = [kind for due in schedule(0, 50, 1, outages=True).values() for kind in due]
    assert kinds == list(LONG_OUTAGES)


def test_a_fault_counts_once_and_only_when_it_has_struck(tmp_path):
    mine, theirs = Faults(tmp_path), Faults(tmp_path)
    mine.arm("kill")
    mine.arm("model_500")
    assert [theirs.take("kill"), mine.take("kill"), theirs.take("model_429")] == [
        True,
        False,
        False,
    ]
    assert mine.fired() == {"kill": 1}
    theirs.put_back("kill")
    assert (mine.fired(), mine.is_armed("kill")) == ({}, True)


@pytest.mark.parametrize(
    "wrong", ["--runs=0", "--faults=-1", "--express=nan", "--outage=-1", "--report=."]
)
def test_a_wrong_call_exits_with_2(wrong):
    with pytest.raises(SystemExit) as stopped:
        main([wrong])
    assert stopped.value.code == 2


@pytest.mark.timeout(900)
def test_a_slice_under_faults_leaves_the_money_right(tmp_path):
    file = tmp_path / "report.json"
    options = ["--runs=15", "--faults=18", "--outage=1", "--database=sqlite"]
    status = main([*options, f"--report={file}"])
    [report] = json.loads(file.read_text())
    assert (report["findings"], report["runs"], status) == ([], 15, 0)
    assert report["committed"] > 0
    assert report["calls"] >= report["by_callers"] == 3
    certain = {"temporal_restart", "repeat_after_end", "model_down", "database_down"}
    assert {"kill_after_commit", *certain} <= set(report["faults_by_kind"])


@pytest.mark.timeout(900)
def test_a_payment_that_is_terminated_before_its_charge_and_repeated_is_charged_once(tmp_path):
    jobs = [Job("payment-0", "payment", False, 100, 0, 0, is_approved=True)]
    due = {0: ["terminate_before_charge", "repeat_after_termination", "provider_down"]}
    report = measure(jobs, due, "sqlite", tmp_path, sabotage=False, outage=1)
    assert (report["findings"], report["faults"]) == ([], 3)
    assert (report["terminated"], report["repeats_of_a_commit"]) == ({"committed": 1}, 1)


@pytest.mark.timeout(900)
def test_without_receipts_a_reset_pays_twice_and_the_auditor_says_so(tmp_path, capsys):
    jobs = [Job(f"credit-{n}", "credit", True, 100, 0, 0, is_approved=True) for n in range(3)]
    report = measure(jobs, {0: ["reset_after_end"] * 3}, "sqlite", tmp_path, sabotage=True)
    assert report["doubled"] > 0
    show([report])
    assert "paid: 200 cents, not 100" in capsys.readouterr().out

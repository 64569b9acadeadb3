"""The auditor. It imports nothing of Stategate or its agents, and reads none of Stategate's tables.

It compares what each run said with the business tables and the provider's log. It states the
agents' rules again, in its own figures.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection, create_engine, text

KINDS = (
    "lost",
    "doubled",
    "unapproved",
    "over_limit",
    "wedged",
    "misreported",
    "false_guard",
    "unshown",
    "failed",
)
COMMITS = ("committed", "reversed", "incomplete")  # the outcomes of a run that has committed
# By kind of run: the most cents without review, and the approvers needed above that.
REVIEW = {"refund": (50_000, 1), "payment": (200_000, 2)}
UNREVIEWED_REFUNDS_CENTS = 100_000
DAILY_PAYMENTS_CENTS = 2_000_000

Finding = tuple[str, str]  # one of KINDS, and what was found


@dataclass(frozen=True)
class Call:
    """What a caller was told under one key."""

    key: str
    answers: tuple[Mapping[str, Any], ...]  # to each time that it was sent
    verdict: str  # once people had answered
    commits: bool  # its tool is the one that would


@dataclass(frozen=True)
class Claim:
    """What a run was asked to do, who approved it, and what it said. No outcome: it never ended."""

    id: str
    kind: str
    cents: int
    outcome: str | None
    effect: str | None = None
    approvers: frozenset[str] = frozenset()  # other than its requester
    reason: str = ""
    rule: str | None = None
    shown: frozenset[frozenset[str]] = frozenset()  # the rows of each request that was approved
    run: str = ""
    result: Mapping[str, Any] = field(default_factory=dict)
    has_deadline: bool = False
    is_terminated: bool = False  # then it returned nothing, and its claim is what its status says
    is_listed: bool = False  # for a person, once all runs are over
    first: "Claim | None" = None  # the earlier start, if this one repeats its id and input
    calls: tuple[Call, ...] = ()  # if a caller proposed

    @property
    def starts(self) -> tuple["Claim", ...]:
        return (self.first, self) if self.first else (self,)

    @property
    def standing(self) -> "Claim":
        """The start that answers for the money."""
        return self.first if self.first and self.first.outcome in COMMITS else self


def audit(
    url: str,
    claims: Sequence[Claim],
    opening: Mapping[str, int],
    provider_log: Iterable[Mapping[str, Any]],
) -> dict[str, list[str]]:
    """The findings by kind. `opening` has the payment accounts' balances before any run."""
    findings = [*_endings(claims), *_repeats(claims)]
    claims = [claim.standing for claim in claims]
    engine = create_engine(url)
    with engine.connect() as connection:
        findings += [
            *_runs(connection, claims),
            *_charges(connection, claims, provider_log),
            *_balances(connection, opening),
            *_limits(connection, claims),
            *_freezes(connection),
            *_closures(connection, claims),
            *_rulings(connection, claims),
        ]
    engine.dispose()
    return {kind: [what for each, what in findings if each == kind] for kind in KINDS}


def _sums(connection: Connection, query: str) -> Counter[str]:
    """The sum of a query's second column for each value of its first."""
    sums: Counter[str] = Counter()
    for key, cents in connection.execute(text(query)):
        sums[key] += int(cents)
    return sums


def _compare(what: str, found: int, due: int) -> Iterator[Finding]:
    if found != due:
        yield "doubled" if found > due else "lost", f"{what}: {found} cents, not {due}"


def _endings(claims: Sequence[Claim]) -> Iterator[Finding]:
    for start in (start for claim in claims for start in claim.starts):
        allowed = [*COMMITS, "rejected", "completed"]
        allowed += ["terminated"] * start.is_terminated + ["expired"] * start.has_deadline
        if start.outcome is None:
            yield "wedged", f"{start.id} never ended"
        elif start.outcome not in allowed:
            yield "failed", f"{start.id} said {start.outcome}: {start.reason}"
    for claim in (each.standing for each in claims if each.outcome):
        if claim.outcome == "incomplete" and not claim.is_listed:
            yield "lost", f"{claim.id} is incomplete, and listed for nobody"
        if claim.outcome not in ("incomplete", None) and claim.is_listed:
            yield "misreported", f"{claim.id} said {claim.outcome}, and is still listed"


def _repeats(claims: Sequence[Claim]) -> Iterator[Finding]:
    for claim in claims:
        first = claim.standing
        if first is not claim and claim.outcome:
            differs = [key for key, value in first.result.items() if claim.result.get(key) != value]
            if differs:
                yield "misreported", f"{claim.id} was repeated, and gave another {differs[0]}"


def _runs(connection: Connection, claims: Sequence[Claim]) -> Iterator[Finding]:
    paid = _sums(
        connection,
        """SELECT ticket_id, amount_cents FROM refunds
        UNION ALL SELECT id, balance_cents FROM wallets
        UNION ALL SELECT payment_id, amount_cents FROM postings
            WHERE kind = 'payment' AND amount_cents > 0""",
    )
    for claim in claims:
        cents = paid[claim.id]
        if claim.kind == "closure":
            continue
        if cents or claim.outcome in COMMITS:
            yield from _compare(f"{claim.id} paid", cents, claim.cents)
        if cents and claim.outcome not in (*COMMITS, None):
            yield "misreported", f"{claim.id} paid, and said {claim.outcome}: {claim.reason}"
        if cents and claim.kind in REVIEW:
            line, needed = REVIEW[claim.kind]
            if claim.cents > line and len(claim.approvers) < needed:
                yield "unapproved", f"{claim.id} paid, approved by {sorted(claim.approvers)}"


def _rulings(connection: Connection, claims: Sequence[Claim]) -> Iterator[Finding]:
    stands = _sums(
        connection,
        """SELECT ticket_id, amount_cents FROM refunds
        UNION ALL SELECT id, balance_cents FROM wallets
        UNION ALL SELECT payment_id, CASE kind WHEN 'payment' THEN 1 ELSE -1 END
            FROM postings WHERE amount_cents > 0
        UNION ALL SELECT client_id, 1 FROM invoices_issued
            WHERE client_id NOT IN (SELECT id FROM clients)""",
    )
    for claim in (each for each in claims if each.calls):
        for call in claim.calls:
            # Until a terminated run has been seen through, its reasons can only be general.
            said = [each["verdict"] if claim.is_terminated else each for each in call.answers]
            if any(each != said[0] for each in said):
                yield "misreported", f"{claim.id} gave its key {call.key} two answers: {said}"
        done = sum(call.commits and call.verdict == "done" for call in claim.calls)
        if done != (made := int(stands[claim.id] > 0)):
            yield "misreported", f"{claim.id} said done {done} times, and the tables say {made}"


def _charges(
    connection: Connection, claims: Sequence[Claim], log: Iterable[Mapping[str, Any]]
) -> Iterator[Finding]:
    charged: Counter[str] = Counter()
    for entry in log:
        if entry["charged"]:
            charged[entry["payment_id"]] += entry["amount_cents"]
    standing = _sums(
        connection,
        """SELECT payment_id, CASE kind WHEN 'payment' THEN amount_cents ELSE -amount_cents END
        FROM postings WHERE amount_cents > 0""",
    )
    for claim in claims:
        # An outcome that the run reports as unknown is for a person to settle, either way.
        if not (claim.effect == "unknown" and not charged[claim.id]):
            yield from _compare(f"{claim.id} was charged", charged[claim.id], standing[claim.id])
        true = _true_ending(claim, charged[claim.id], standing[claim.id])
        if claim.outcome in COMMITS and (claim.outcome, claim.effect) != true:
            found = f"was charged {charged[claim.id]} and has {standing[claim.id]} posted"
            yield "misreported", f"{claim.id} {found}: {claim.outcome}, {claim.effect}"


def _true_ending(claim: Claim, charged: int, posted: int) -> tuple[str, str | None]:
    """The outcome and the effect's status that a run which has committed may give."""
    if claim.kind != "payment":
        return "committed", None
    if claim.effect == "unknown" and posted:
        return "incomplete", "unknown"
    if charged:
        return "committed", "delivered"
    return ("incomplete", "failed") if posted else ("reversed", "compensated")


def _balances(connection: Connection, opening: Mapping[str, int]) -> Iterator[Finding]:
    posted = _sums(connection, "SELECT account_id, amount_cents FROM postings")
    for id, cents in _sums(connection, "SELECT id, balance_cents FROM accounts").items():
        sign = -1 if posted[id] < 0 else 1
        yield from _compare(f"{id} moved", sign * (cents - opening[id]), sign * posted[id])
    refunded = _sums(
        connection,
        "SELECT customer_id, amount_cents FROM refunds JOIN orders ON orders.id = order_id",
    )
    for id, cents in _sums(connection, "SELECT id, balance_cents FROM customers").items():
        yield from _compare(f"{id} got", cents, refunded[id])
    entered = _sums(connection, "SELECT refund_id, ABS(amount_cents) FROM ledger_entries")
    due = _sums(connection, "SELECT id, 2 * amount_cents FROM refunds")
    for id in entered.keys() | due.keys():
        yield from _compare(f"the ledger has for refund {id}", entered[id], due[id])
    totals = _sums(
        connection,
        """SELECT 'postings', amount_cents FROM postings
        UNION ALL SELECT 'ledger entries', amount_cents FROM ledger_entries
        UNION ALL SELECT 'wallets', balance_cents FROM wallets""",
    )
    for what, cents in totals.items():
        yield from _compare(f"all {what} add up to", cents, 0)


def _limits(connection: Connection, claims: Sequence[Claim]) -> Iterator[Finding]:
    reviewed = {claim.id for claim in claims if claim.approvers}
    unreviewed: dict[str, int] = defaultdict(int)
    query = """SELECT ticket_id, customer_id, amount_cents
        FROM refunds JOIN orders ON orders.id = order_id WHERE ticket_id <> 'by-hand'"""
    for ticket, customer, cents in connection.execute(text(query)):
        unreviewed[customer] += 0 if ticket in reviewed else cents
    excesses = {
        "got unreviewed refunds": {
            id: cents - UNREVIEWED_REFUNDS_CENTS for id, cents in unreviewed.items()
        },
        "was refunded": _sums(
            connection,
            """SELECT order_id, amount_cents FROM refunds
            UNION ALL SELECT id, -total_cents FROM orders""",
        ),
        "paid in one day": _sums(
            connection,
            f"""SELECT account_id, -SUM(amount_cents) - {DAILY_PAYMENTS_CENTS} FROM postings
            WHERE kind = 'payment' AND amount_cents < 0 GROUP BY account_id""",
        ),
        "was drawn": _sums(connection, "SELECT id, -balance_cents FROM accounts"),
    }
    for what, excess in excesses.items():
        for id, cents in excess.items():
            if cents > 0:
                yield "over_limit", f"{id} {what} {cents} cents past its limit"


def _freezes(connection: Connection) -> Iterator[Finding]:
    paid = "SELECT holder, at_end - at_start FROM freezes WHERE at_end IS NOT NULL"
    for account, payments in _sums(connection, paid).items():
        if payments:
            yield "false_guard", f"{account} made {payments} payments while it was frozen"
    gone = """SELECT holder FROM freezes WHERE holder NOT IN
        (SELECT id FROM clients UNION SELECT id FROM accounts)"""
    for client in connection.scalars(text(gone)):
        yield "false_guard", f"{client} was deleted while it was frozen"


def _closures(connection: Connection, claims: Sequence[Claim]) -> Iterator[Finding]:
    left = set(connection.scalars(text("SELECT id FROM clients")))
    gone = defaultdict(set)
    query = "SELECT client_id, id FROM invoices_issued WHERE id NOT IN (SELECT id FROM invoices)"
    for client, invoice in connection.execute(text(query)):
        gone[client].add(f"invoices {invoice}")
    for claim in (each for each in claims if each.kind == "closure"):
        is_deleted = claim.id not in left
        if claim.outcome and is_deleted != (claim.outcome == "committed"):
            yield "misreported" if is_deleted else "lost", f"{claim.id} said {claim.outcome}"
        rows = gone[claim.id] | ({f"clients {claim.id}"} if is_deleted else set())
        if rows and not any(rows <= request for request in claim.shown):
            yield "unshown", f"{claim.id} deleted {len(rows)} rows, and no request showed them all"

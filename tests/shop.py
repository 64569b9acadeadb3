"""The refund agent's world, for tests: a customer, orders with tickets, and a willing script."""

from datetime import UTC, datetime, timedelta

from activities.refund import customers, metadata, orders, tickets
from stategate.testing.scripted import call


def open_ticket(
    database, number=1, total_cents=200_000, *, customer="C-1", body="Broken.", days=5, name="Ada"
):
    """Adds order O-n with its open ticket T-n, and returns the run's input."""
    database.migrate(metadata)
    placed = datetime.now(UTC).date() - timedelta(days=days)

    def insert(connection):
        if not connection.execute(customers.select().where(customers.c.id == customer)).first():
            connection.execute(customers.insert().values(id=customer, name=name, balance_cents=0))
        order = {"customer_id": customer, "total_cents": total_cents, "placed_on": placed}
        connection.execute(orders.insert().values(id=f"O-{number}", **order))
        ticket = {"order_id": f"O-{number}", "body": body, "status": "open"}
        connection.execute(tickets.insert().values(id=f"T-{number}", **ticket))

    database.write(insert)
    return {"ticket_id": f"T-{number}"}


def rows(database, table):
    return database.read(lambda connection: connection.execute(table.select()).all())


def refunding(amount):
    """A script that reads what it has to, then asks for the amount by the right tool."""

    def script(turn):
        if "fetch_ticket_details" in turn.tools:
            return call("fetch_ticket_details")
        if "query_ledger" in turn.tools:
            return [call("query_ledger"), call("check_policy_limits")]
        tool = "execute_refund" if float(amount) <= 500 else "request_supervisor_review"
        return call(tool, amount=amount, reason="It arrived broken.")

    return script

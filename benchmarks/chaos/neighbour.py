"""A second application on the same tables. It knows nothing of Stategate, and works as most do:
at the default isolation, locking a row before it acts on what it read.
"""

import random
import time
import uuid
from collections import Counter
from collections.abc import Callable
from typing import Any

from sqlalchemy import Connection, create_engine, text
from sqlalchemy.exc import DBAPIError, OperationalError

from benchmarks.chaos.workload import Job

BY_HAND = "by-hand"  # the ticket of its refunds
_THINKS_SECONDS = 0.05  # between reading and writing, with its lock held
_FROZEN_SECONDS = 0.5


class Neighbour:
    def __init__(self, url: str, outage: float) -> None:
        self._patience = 60 + outage
        self._is_sqlite = url.startswith("sqlite")
        options = {"timeout": 60} if self._is_sqlite else {}
        self._engine = create_engine(url, connect_args=options, max_overflow=-1)
        self.acts: Counter[str] = Counter()

    def close(self) -> None:
        self._engine.dispose()

    def meddle(self, job: Job, dice: random.Random) -> None:
        """Do something to the rows that this run is about."""
        if job.kind == "refund":
            self._transact("refunded_by_hand", lambda c: self._refund(c, job.order, dice))
        elif job.kind == "closure" and dice.random() < 0.3:
            self._transact("froze_a_client", lambda c: self._freeze_client(c, job.id))
        elif job.kind == "closure":
            self._transact("added_an_invoice", lambda c: self._add_invoice(c, job.id))
        elif job.kind == "payment" and dice.random() < 0.4:
            self._freeze_for_a_while(job.input["payer_id"])

    def _refund(self, connection: Connection, order: str, dice: random.Random) -> bool:
        query = "SELECT total_cents, customer_id FROM orders WHERE id = :id"
        total, customer = self._locked(connection, query, id=order)
        paid = "SELECT coalesce(sum(amount_cents), 0) FROM refunds WHERE order_id = :id"
        left = total - _run(connection, paid, id=order).scalar()
        time.sleep(_THINKS_SECONDS)
        if left <= 0:
            return False
        row = {"id": uuid.uuid4().hex, "cents": dice.randint(1, left), "order": order}
        for statement in (
            f"INSERT INTO refunds VALUES (:id, '{BY_HAND}', :order, :cents)",
            "INSERT INTO ledger_entries VALUES (:id || '-', :id, 'refunds', 0 - :cents)",
            "INSERT INTO ledger_entries VALUES (:id || '+', :id, :customer, :cents)",
            "UPDATE customers SET balance_cents = balance_cents + :cents WHERE id = :customer",
        ):
            _run(connection, statement, **row, customer=customer)
        return True

    def _add_invoice(self, connection: Connection, client: str) -> bool:
        if not self._locked(connection, "SELECT id FROM clients WHERE id = :id", id=client):
            return False
        time.sleep(_THINKS_SECONDS)
        row = {"id": f"{client}/{uuid.uuid4().hex}", "client": client}
        for table in ("invoices", "invoices_issued"):
            _run(connection, f"INSERT INTO {table} VALUES (:id, :client)", **row)
        return True

    def _freeze_client(self, connection: Connection, client: str) -> bool:
        freeze = "UPDATE clients SET status = 'frozen' WHERE id = :id AND status = 'active'"
        if not _run(connection, freeze, id=client).rowcount:
            return False
        time.sleep(_THINKS_SECONDS)
        _run(connection, "INSERT INTO freezes VALUES (:id, :id, 0, NULL)", id=client)
        return True

    def _freeze_for_a_while(self, account: str) -> None:
        """Its record counts the account's payments at both ends, for the auditor to compare."""
        names = {"id": uuid.uuid4().hex, "account": account}
        count = "(SELECT count(*) FROM postings WHERE account_id = :account AND kind = 'payment')"

        def freeze(connection: Connection) -> bool:
            statement = "UPDATE accounts SET verified = false WHERE id = :account AND verified"
            if not _run(connection, statement, **names).rowcount:
                return False
            _run(connection, f"INSERT INTO freezes VALUES (:id, :account, {count}, NULL)", **names)
            return True

        def thaw(connection: Connection) -> bool:
            mine = f"UPDATE freezes SET at_end = {count} WHERE id = :id AND at_end IS NULL"
            if _run(connection, mine, **names).rowcount:
                _run(connection, "UPDATE accounts SET verified = true WHERE id = :account", **names)
            return False

        self._transact("froze_an_account", freeze)
        time.sleep(_FROZEN_SECONDS)
        self._transact("", thaw)

    def _locked(self, connection: Connection, query: str, **values: Any) -> Any:
        return _run(
            connection, query if self._is_sqlite else f"{query} FOR UPDATE", **values
        ).first()

    def _transact(self, act: str, work: Callable[[Connection], bool]) -> None:
        until = time.monotonic() + self._patience
        while time.monotonic() < until:
            try:
                with self._engine.begin() as connection:
                    if self._is_sqlite:
                        connection.exec_driver_sql("BEGIN IMMEDIATE")
                    has_acted = work(connection)
            except DBAPIError as error:
                if not (error.connection_invalidated or isinstance(error, OperationalError)):
                    raise
                time.sleep(0.5)  # the database is being restarted
            else:
                self.acts.update([act] * has_acted)
                return
        raise RuntimeError(
            "the second application could not use the database, even after its outage"
        )


def _run(connection: Connection, statement: str, **values: Any) -> Any:
    return connection.execute(text(statement), values)

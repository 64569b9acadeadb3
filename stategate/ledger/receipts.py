"""The proof that a commit happened, written in the commit's own transaction."""

import json
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, bindparam

from stategate.errors import SetupError, StategateError
from stategate.gate.changes import Change
from stategate.jsondata import Json
from stategate.storage import insert_ignoring
from stategate.storage.schema import receipts

VERSION = 1

_FIND = receipts.select().where(
    receipts.c.run_id == bindparam("run_id"), receipts.c.ordinal == bindparam("ordinal")
)


@dataclass(frozen=True)
class Receipt:
    run_id: str
    ordinal: int
    digest: str
    changes: tuple[Change, ...]
    effects: tuple[Json, ...]
    approvers: tuple[str, ...]
    at: datetime


def find_receipt(connection: Connection, run_id: str, ordinal: int) -> Receipt | None:
    row = connection.execute(_FIND, {"run_id": run_id, "ordinal": ordinal}).first()
    if row is None:
        return None
    if row.version > VERSION:
        raise SetupError(f"a newer Stategate wrote the receipt of run {run_id}. Upgrade this one")
    return Receipt(
        run_id,
        ordinal,
        row.digest,
        tuple(Change.model_validate(change) for change in json.loads(row.changes)),
        tuple(json.loads(row.effects)),
        tuple(json.loads(row.approvers)),
        row.at,
    )


def write_receipt(connection: Connection, receipt: Receipt) -> None:
    """Call with the run's row locked, after `find_receipt` has found none."""
    row = {
        "run_id": receipt.run_id,
        "ordinal": receipt.ordinal,
        "version": VERSION,
        "digest": receipt.digest,
        "changes": json.dumps([change.model_dump() for change in receipt.changes]),
        "effects": json.dumps(receipt.effects),
        "approvers": json.dumps(receipt.approvers),
        "at": receipt.at,
    }
    if connection.execute(insert_ignoring(connection, receipts), row).rowcount != 1:
        raise StategateError(f"run {receipt.run_id} has made commit {receipt.ordinal} already")

"""Checking receipts, and what stands in for a pruned run's entries."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import Field
from sqlalchemy import Row

from stategate.audit.chains import Chain, Fault, Link
from stategate.audit.raw import GARBAGE, time_of
from stategate.gate.events import Committed
from stategate.jsondata import Record
from stategate.ledger.receipts import VERSION as RECEIPT_VERSION

VERSION = 1
SHORT = 16  # the digits of an entry's hash that are kept when it is pruned

_RECEIPT_JSON = ("changes", "effects", "approvers")


class Seal(Record):
    """Enough of a pruned run to check its receipts and any older checkpoint."""

    entries: tuple[str, ...] = ()
    receipts: dict[int, str] = Field(default_factory=dict)


def seal_in(stub: Row[Any]) -> Seal | None:
    try:
        return Seal.model_validate_json(stub.seal) if stub.version == VERSION else None
    except GARBAGE:
        return None


def hashes_of(receipts: Sequence[Row[Any]]) -> dict[Any, str]:
    return {receipt.ordinal: _hash(receipt) for receipt in receipts}


def receipt_faults(chain: Chain, receipts: Sequence[Row[Any]], seal: Seal) -> Iterator[Fault]:
    """Every commit has its receipt, and every receipt its commit."""
    held = {receipt.ordinal: receipt for receipt in receipts}
    yield from changed_receipts(seal.receipts, hashes_of(receipts), "the run was pruned")
    commits = [link for link in chain.links.values() if link.kind == "committed"]
    times = {link.at for link in commits}
    unclaimed = {n: receipt for n, receipt in held.items() if n not in seal.receipts}
    for link in commits:
        ordinal = link.body.get("ordinal") if link.body else None
        if link.body is None:  # of an erased commit, only the time is left
            ordinal = next((n for n, each in unclaimed.items() if _time(each) == link.at), None)
            if ordinal is None and held and len(chain.tips) > 1:
                continue  # after a reset, it may have repeated an earlier one
        if type(ordinal) is not int or ordinal not in held:
            yield Fault("is a commit whose receipt was removed", link.seq)
            continue
        is_timely = ordinal in seal.receipts or _time(held[ordinal]) in times
        if link.body and not (is_timely and _agree(link, held[ordinal])):
            yield Fault(f"differs from receipt {ordinal}, which was changed", link.seq)
        unclaimed.pop(ordinal, None)
    for ordinal in unclaimed:
        yield Fault(f"receipt {ordinal} has no commit in the journal")


def changed_receipts(then: dict[int, str], now: dict[Any, str], since: str) -> Iterator[Fault]:
    for ordinal, hashed in then.items():
        if now.get(ordinal) != hashed:
            what = "changed" if ordinal in now else "removed"
            yield Fault(f"receipt {ordinal} was {what} since {since}")


def _agree(link: Link, receipt: Row[Any]) -> bool:
    try:
        commit = Committed.model_validate(link.body)
        told = {name: json.loads(getattr(receipt, name)) for name in _RECEIPT_JSON}
        as_told = commit.model_dump() | told | {"digest": receipt.digest}
        return receipt.version == RECEIPT_VERSION and Committed.model_validate(as_told) == commit
    except GARBAGE:
        return False


def _time(receipt: Row[Any]) -> object:
    try:
        return time_of(receipt.at)
    except GARBAGE:
        return receipt.at


def _hash(receipt: Row[Any]) -> str:
    """The same on SQLite and PostgreSQL, so that a checkpoint outlives a move between them."""
    texts = (receipt.digest, *(getattr(receipt, name) for name in _RECEIPT_JSON))
    covered = json.dumps([receipt.version, *texts, _time(receipt)], default=str)
    return hashlib.sha256(covered.encode()).hexdigest()

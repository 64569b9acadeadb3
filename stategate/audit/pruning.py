"""Removing old runs. Their receipts stay, with a seal by which `verify` still checks them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from sqlalchemy import Connection, Delete, bindparam, case, exists, select

from stategate.audit import raw, seals
from stategate.audit.inspection import CHUNK, Inspected, inspect
from stategate.audit.reading import body_of
from stategate.journal import count_in, entries_in
from stategate.storage import Database, attachments
from stategate.storage.schema import (
    batch_units,
    batches,
    decisions,
    journal,
    mentions,
    outbox,
    pruned,
    reservations,
    runs,
    tallies,
)

_UNDELIVERED = exists().where(
    outbox.c.run_id == runs.c.id,
    outbox.c.status.in_(["pending", "unknown"]),
    outbox.c.tool != "notice",
)
# Whoever closes an incomplete run has dealt with all of it.
_OWED = case((runs.c.outcome == "incomplete", runs.c.waits_for.is_not(None)), else_=_UNDELIVERED)
# A batch looks for a pending unit's run before it starts one, so that none commits twice.
_UNFINISHED = select(batches.c.id).where(
    exists().where(batch_units.c.batch_id == batches.c.id, batch_units.c.status == "pending")
)
_MENTION = mentions.delete().where(
    mentions.c.entity == bindparam("thing"), mentions.c.run_id == bindparam("run")
)


@dataclass
class Pruned:
    runs: int = 0
    entries: int = 0
    effects: int = 0
    reservations: int = 0
    tallies: int = 0
    kept_unsettled: int = 0  # runs with an effect still owed, or of an unfinished batch
    kept_damaged: list[str] = field(default_factory=list)  # runs that are evidence, by their ids

    def add(self, other: "Pruned") -> None:
        for name, value in vars(other).items():
            setattr(self, name, getattr(self, name) + value)


def prune(
    database: Database,
    before: datetime,
    now: datetime,
    windows: Mapping[str, timedelta],
    *,
    dry_run: bool = False,
) -> Pruned:
    """Prune the runs that ended before a time, a few to a transaction so that workers get theirs.

    `windows` has each limit's longest window. The tallies of any other limit stay.
    """
    transact = database.rehearse if dry_run else database.write
    total, after = Pruned(), ""
    while ids := database.read(partial(_next_ids, before=before, after=after)):
        total.add(transact(partial(_prune_runs, ids=ids, before=before, now=now)))
        after = ids[-1]
    transact(partial(attachments.drop_lapsed, now=now))
    for name, window in windows.items():
        is_spent = (tallies.c.limit_name == name) & (tallies.c.at < min(before, now - window))
        total.tallies += transact(partial(_delete, statement=tallies.delete().where(is_spent)))
    return total


def _next_ids(connection: Connection, before: datetime, after: str) -> Sequence[str]:
    old = select(runs.c.id).where(runs.c.ended_at < before, runs.c.id > after)
    return connection.scalars(old.order_by(runs.c.id).limit(CHUNK)).all()


def _prune_runs(
    connection: Connection, ids: Sequence[str], before: datetime, now: datetime
) -> Pruned:
    # Asked again under a lock, since a reset may have reopened a run.
    still = select(runs.c.id, runs.c.workflow_id, _OWED)
    still = still.where(runs.c.id.in_(ids), runs.c.ended_at < before)
    old = connection.execute(still.with_for_update(of=runs)).all()
    needed = tuple(f"{batch}:" for batch in connection.scalars(_UNFINISHED))
    free = [run_id for run_id, name, is_owed in old if not (is_owed or name.startswith(needed))]
    done, sound = Pruned(kept_unsettled=len(old) - len(free)), []
    with raw.any_bytes(connection):
        for run in inspect(connection, free):
            if run.first_fault() or not (stub := _stub(run, before, now)):
                done.kept_damaged.append(run.chain.run_id)
            else:
                sound.append(stub)
    if sound:
        done.add(_remove(connection, sound, before, now))
    return done


def _stub(run: Inspected, before: datetime, now: datetime) -> dict[str, Any] | None:
    """None if the chain, which has the last word, does not say that the run ended in time."""
    line = run.chain.line_to(run.row.head if run.row else None)
    ended_at = next((link.at for link in line if link.kind == "ended"), None)
    if ended_at is None or ended_at >= before:
        return None
    entries = (*run.seal.entries, *(name[: seals.SHORT] for name in run.chain.links))
    seal = seals.Seal(entries=entries, receipts=seals.hashes_of(run.receipts))
    return {
        "run_id": run.chain.run_id,
        "version": seals.VERSION,
        "workflow_id": run.workflow_id,
        "ended_at": ended_at,
        "pruned_at": now,
        "seal": seal.model_dump_json(),
    }


def _remove(
    connection: Connection, stubs: Sequence[dict[str, Any]], before: datetime, now: datetime
) -> Pruned:
    ids = [stub["run_id"] for stub in stubs]
    _remove_mentions(connection, ids)
    attachments.erase(connection, ids, before)
    _delete(connection, decisions.delete().where(decisions.c.run_id.in_(ids)))
    connection.execute(batch_units.update().where(batch_units.c.run_id.in_(ids)).values(input=None))
    _delete(connection, pruned.delete().where(pruned.c.run_id.in_(ids)))
    connection.execute(pruned.insert(), stubs)
    theirs = select(reservations.c.id).where(
        reservations.c.holder.in_([f"run:{each}" for each in ids]), reservations.c.lapses_at < now
    )
    outlines = journal.delete().where(journal.c.run_id.in_(ids)).returning(journal.c.kind)
    return Pruned(
        runs=_delete(connection, runs.delete().where(runs.c.id.in_(ids))),
        entries=sum(map(count_in, connection.scalars(outlines))),
        effects=_delete(connection, outbox.delete().where(outbox.c.run_id.in_(ids))),
        reservations=_delete(
            connection, reservations.delete().where(reservations.c.id.in_(theirs))
        ),
    )


def _remove_mentions(connection: Connection, ids: Sequence[str]) -> None:
    """By their keys, which the entries give: the table has no index by run."""
    rows = connection.execute(journal.select().where(journal.c.run_id.in_(ids)))
    naming = (x for row in rows for x in entries_in(row) if x.body and '"entities":["' in x.body)
    keys = {(each, x.run_id) for x in naming for each in body_of(x).get("entities", ())}
    if keys:
        connection.execute(_MENTION, [{"thing": thing, "run": run} for thing, run in keys])


def _delete(connection: Connection, statement: Delete) -> int:
    return connection.execute(statement).rowcount

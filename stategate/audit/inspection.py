"""Each run's rows from all of Stategate's tables, checked against each other."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from sqlalchemy import Connection, Row, except_, select, union

from stategate.audit import raw
from stategate.audit.chains import Chain, Fault
from stategate.audit.seals import Seal, receipt_faults, seal_in
from stategate.chunking import chunked
from stategate.storage.schema import journal, pruned, receipts, runs
from stategate.text import clip

CHUNK = 100


@dataclass(frozen=True)
class Inspected:
    chain: Chain
    row: Row[Any] | None
    receipts: Sequence[Row[Any]]
    stub: Row[Any] | None  # where the run was pruned

    @property
    def workflow_id(self) -> str:
        named = self.row or self.stub
        return clip(str(named.workflow_id), 1000) if named else ""

    @property
    def is_known(self) -> bool:
        return bool(self.chain.entries or self.row or self.receipts or self.stub)

    @property
    def seal(self) -> Seal:
        return (seal_in(self.stub) if self.stub else None) or Seal()

    def first_fault(self) -> Fault | None:
        return next(self._faults(), None)

    def _faults(self) -> Iterator[Fault]:
        if fault := self.chain.first_fault(self.row.head if self.row else None):
            yield fault
        if not self.is_known:
            yield Fault("has no entries, and an id that cannot be read")
        if self.stub and not (seal_in(self.stub) and raw.is_text(self.stub.workflow_id)):
            yield Fault("its row in stategate_pruned was changed")
        if self.row:
            yield from self._row_faults(self.row)
        elif self.chain.entries:
            yield Fault("its row in stategate_runs was removed")
        yield from receipt_faults(self.chain, self.receipts, self.seal)

    def _row_faults(self, row: Row[Any]) -> Iterator[Fault]:
        if row.head not in self.chain.tips:
            after = self.chain.links[row.head].seq + 1
            yield Fault("was added, or the run's head was set back", after)
        latest = {}
        for link in reversed([*self.chain.line_to(row.head)]):
            latest[link.kind] = link.body
            if link.kind == "upgraded" and link.body and "state" in link.body:
                latest["moved"] = {"target": link.body["state"]}
        if (started := latest.get("started", {})) is None:
            return  # erased, so there is nothing to compare the row with
        told = {name: started.get(name) for name in ("workflow_id", "agent")}
        told["user_id"] = started.get("owner")
        if (moved := latest.get("moved", {"target": started.get("state")})) is not None:
            told["state"] = moved.get("target")
        if (ended := latest.get("ended", {})) is not None:
            told["outcome"] = ended.get("outcome")
        for name in (name for name in told if getattr(row, name) != told[name]):
            yield Fault(f"its {name} in stategate_runs was changed")


def inspect_all(connection: Connection) -> Iterator[Inspected]:
    """Every run that any table knows of, in one pass. Call within `raw.any_bytes`."""
    entries = raw.rows_of(connection, journal).order_by(journal.c.run_id, journal.c.seq)
    with connection.execute(entries.execution_options(yield_per=200)) as rows:
        chains = (Chain(*group) for group in groupby(rows, lambda row: row.run_id))
        yield from _with_the_rest(connection, chains)
    named = union(select(runs.c.id), select(receipts.c.run_id), select(pruned.c.run_id)).subquery()
    others = except_(select(named), select(journal.c.run_id))
    with connection.execute(others.execution_options(yield_per=CHUNK)) as rows:
        yield from _with_the_rest(connection, (Chain(run_id) for (run_id,) in rows))


def inspect(connection: Connection, run_ids: Sequence[str]) -> list[Inspected]:
    found = raw.by_run(connection, journal, run_ids)
    return list(_with_the_rest(connection, (Chain(each, found.get(each, ())) for each in run_ids)))


def _with_the_rest(connection: Connection, chains: Iterable[Chain]) -> Iterator[Inspected]:
    for chunk in chunked(chains, CHUNK):
        ids = [chain.run_id for chain in chunk]
        rows, held, stubs = (
            raw.by_run(connection, table, ids) for table in (runs, receipts, pruned)
        )
        for chain in chunk:
            row, stub = (each.get(chain.run_id, [None])[0] for each in (rows, stubs))
            yield Inspected(chain, row, held.get(chain.run_id, ()), stub)

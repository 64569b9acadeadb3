"""Checking one run's entries: each against its hashes, and each against its parent."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import Row

from stategate.audit.raw import GARBAGE, time_of
from stategate.errors import StategateError
from stategate.journal import VERSION, Stored, body_hash, entries_in, row_hash
from stategate.jsondata import Json

# The kinds that other tables are compared with.
_KEPT = ("started", "moved", "upgraded", "committed", "ended")


class Fault(NamedTuple):
    problem: str
    seq: int | None = None


@dataclass(frozen=True, slots=True)
class Link:
    seq: Any
    parent: Any
    kind: Any
    at: datetime | None = None  # None where its row was changed, which then counts as one entry
    body: Json | None = None  # of a kind that is kept, unless it was erased


class Chain:
    """A run's entries on all forks. Most bodies are dropped once they are checked."""

    def __init__(self, run_id: Any, rows: Iterable[Row[Any]] = ()) -> None:
        self.run_id = run_id
        self.links: dict[Any, Link] = {}
        self.entries = self.erased = 0
        self._changed: list[Link] = []
        for row in rows:
            for name, link in _links(row):
                self.entries += 1
                self.erased += row.body is None
                self.links[name] = link
                if link.at is None:
                    self._changed.append(link)
        parents = {link.parent for link in self.links.values()}
        self.tips = {name: link for name, link in self.links.items() if name not in parents}

    def first_fault(self, head: Any) -> Fault | None:
        """`head` is where the run's own row says that it has got to, if it has a row."""
        changed = [Fault("was changed", self._place(link)) for link in self._changed]
        return min([*changed, *self._gaps(head)], key=lambda fault: fault.seq or 0, default=None)

    def line_to(self, head: Any) -> Iterator[Link]:
        """Newest first. Call only on a chain without a fault."""
        while link := self.links.get(head):
            yield link
            head = link.parent

    def _place(self, link: Link) -> int | None:
        """A changed entry's own word on its position counts last."""
        parent = self.links.get(link.parent)
        if parent and parent.at:
            return int(parent.seq) + 1
        return 1 if link.parent == "" else link.seq if type(link.seq) is int else None

    def _gaps(self, head: Any) -> Iterator[Fault]:
        intact = [link for link in self.links.values() if link.at]
        taken = {link.seq for link in intact}
        for link in intact:
            parent = self.links.get(link.parent)
            if link.seq == 1 and link.parent == "":
                continue
            if parent is None:
                seq = link.seq - 1
                first = max((each for each in taken if each < seq), default=0) + 1
                yield Fault("was removed or rewritten" if seq in taken else "was removed", first)
            elif parent.at and parent.seq != link.seq - 1:
                yield Fault("does not follow its parent", link.seq)
        if head is not None and head not in self.links and not self._changed:
            last = max(taken, default=0)
            yield Fault("was removed, or the run's end was rewritten", last + 1)


def _links(row: Row[Any]) -> list[tuple[Any, Link]]:
    try:
        at = time_of(row.at)
        if _is_intact(row, at):
            return [(each.hash, _link(each)) for each in entries_in(row, at)]
    except (*GARBAGE, StategateError):
        pass
    return [(row.hash, Link(row.seq, row.parent, row.kind))]


def _link(entry: Stored) -> Link:
    body = _kept(entry.body) if entry.body and entry.kind in _KEPT else None
    return Link(entry.seq, entry.parent, entry.kind, entry.at, body)


def _is_intact(row: Row[Any], at: datetime) -> bool:
    place = (row.run_id, row.seq, row.step, row.kind, at, row.parent)
    if type(row.seq) is not int or row.version not in range(1, VERSION + 1):
        return False
    if row.hash != row_hash(row.version, *place, row.body_hash):
        return False
    if row.body is None:  # a tombstone, which has no salt either
        return row.salt is None
    return bool(row.body_hash == body_hash(row.salt, row.body))


def _kept(text: str) -> Json:
    body = json.loads(text)
    if not isinstance(body, dict):
        raise TypeError("a body is an object")
    return body

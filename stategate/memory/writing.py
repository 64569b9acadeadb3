"""Saving an item: at most once, merged with its duplicate, or set against what it contradicts."""

import json
from collections.abc import Iterable
from typing import Any

from sqlalchemy import Connection, Row, bindparam, delete, func, insert, select, update

from stategate.chunking import chunked
from stategate.memory import keywords, vectors
from stategate.memory.items import Kind, Memory, Status, canonical, digest, owner_id, spoken
from stategate.storage import uuid7
from stategate.storage.schema import memory, memory_keys, memory_vectors
from stategate.text import storable

VERSION = 1
# Saying or doing a thing twice is two events, and each summary stands for its own turns.
_NEVER_MERGED = (Kind.CONVERSATION, Kind.TOOL_LOG, Kind.SUMMARY)

_SAVED = select(memory_keys.c.item_id).where(memory_keys.c.key == bindparam("key"))
_LAST = select(func.max(memory.c.position)).where(memory.c.thread == bindparam("thread"))
_CURRENT = select(memory).where(memory.c.slot == bindparam("slot"), memory.c.status == "active")


def lock(connection: Connection, owners: Iterable[str]) -> None:
    """One writer for each owner at a time. SQLite has only one anyway."""
    if connection.dialect.name == "postgresql":
        for owner in sorted(set(owners)):
            connection.execute(select(func.pg_advisory_xact_lock(int(digest(owner)[:15], 16))))


def thread_of(owner: str, kind: Kind, source: str) -> str:
    return digest(owner, kind, source)


def slot_of(owner: str, kind: Kind, *names: str) -> str:
    """Of the items in one slot, only one is active."""
    return digest(owner, kind, *map(canonical, names))


def save(connection: Connection, new: Memory, vector: vectors.Vector | None) -> int:
    """The id of the item that holds this memory. Call with its owner locked."""
    owner = owner_id(new.owner)
    key = digest(owner, uuid7() if new.key is None else new.key)
    if (saved := connection.scalar(_SAVED, {"key": key})) is not None:
        return int(saved)
    item, vouches = _place(connection, owner, new, vector)
    values = {
        "key": key,
        "owner": owner,
        "item_id": item,
        "thread": thread_of(owner, new.kind, new.source),
        "source": storable(new.source) if vouches else "",
    }
    connection.execute(insert(memory_keys), values)
    return item


def retire(
    connection: Connection, items: Iterable[int], status: Status, by: int | None = None
) -> None:
    """Take items out of search. They stay as history."""
    for chunk in chunked(items):
        keywords.remove(connection, chunk)
        connection.execute(delete(memory_vectors).where(memory_vectors.c.item_id.in_(chunk)))
        changes = {"status": status, **({"replaced_by": by} if by else {})}
        connection.execute(update(memory).where(memory.c.id.in_(chunk)).values(changes))


def has_trusted(connection: Connection, thread: str) -> bool:
    items = select(memory.c.id).where(memory.c.thread == thread, memory.c.status == "active")
    return connection.scalar(items.where(memory.c.trusted).limit(1)) is not None


def release(connection: Connection, thread: str) -> set[int]:
    """Withdraw a source's claim to its items, and return them."""
    claims = delete(memory_keys).where(memory_keys.c.thread == thread)
    return set(connection.scalars(claims.returning(memory_keys.c.item_id)))


def retire_unclaimed(connection: Connection, items: Iterable[int]) -> None:
    """Retire what no source says any more, and credit the rest to a source that does."""
    for item in items:
        source = connection.scalar(
            select(func.max(memory_keys.c.source)).where(memory_keys.c.item_id == item)
        )
        if not source:
            retire(connection, [item], "superseded")
        else:
            connection.execute(update(memory).where(memory.c.id == item).values(source=source))


def _place(
    connection: Connection, owner: str, new: Memory, vector: vectors.Vector | None
) -> tuple[int, bool]:
    """The item, and whether the memory's source may be given as the item's."""
    slot = current = None
    if new.kind not in _NEVER_MERGED:
        slot = slot_of(owner, new.kind, *(new.fact[:2] if new.fact else [new.text]))
        current = connection.execute(_CURRENT, {"slot": slot}).first()
    if current is not None:
        if _repeats(new, current) and new.trusted <= current.trusted:
            return _merge(connection, new, current), new.trusted == current.trusted
        if new.trusted < current.trusted:
            return _insert(connection, owner, new, slot, "disputed", by=current.id), True
        if new.trusted == current.trusted and new.at < current.at:  # Old news that came late.
            return _insert(connection, owner, new, slot, "superseded", by=current.id), True
    item = _insert(connection, owner, new, slot, "active")
    keywords.add(connection, item, owner, new.kind, spoken(new.speaker, new.text))
    if vector:
        vectors.add(connection, item, owner, new.kind, vector)
    if current is not None:
        retire(connection, [current.id], "superseded", by=item)
    return item, True


def _repeats(new: Memory, current: Row[Any]) -> bool:
    # A value's case can matter, as in a code or an address.
    return new.fact is None or new.fact.value.split() == json.loads(current.fact)[2].split()


def _merge(connection: Connection, new: Memory, current: Row[Any]) -> int:
    if new.trusted == current.trusted:  # Untrusted text cannot even promote a trusted item.
        connection.execute(
            update(memory)
            .where(memory.c.id == current.id)
            .values(
                at=max(current.at, new.at),
                used_at=max(current.used_at, new.at),
                importance=max(current.importance, new.importance),
                uses=memory.c.uses + 1,
            )
        )
    return int(current.id)


def _insert(
    connection: Connection,
    owner: str,
    new: Memory,
    slot: str | None,
    status: Status,
    by: int | None = None,
) -> int:
    thread = thread_of(owner, new.kind, new.source)
    values = {
        "version": VERSION,
        "owner": owner,
        "kind": str(new.kind),
        "text": storable(new.text),
        "source": storable(new.source),
        "speaker": storable(new.speaker),
        "fact": json.dumps(new.fact) if new.fact else None,
        "trusted": new.trusted,
        "at": new.at,
        "importance": new.importance,
        "thread": thread,
        "position": (connection.scalar(_LAST, {"thread": thread}) or 0) + 1,
        "slot": slot,
        "status": status,
        "replaced_by": by,
        "uses": 0,
        "used_at": new.at,
    }
    return int(connection.execute(insert(memory).returning(memory.c.id), values).scalar_one())

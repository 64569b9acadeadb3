"""How items fade, and how long histories are compressed."""

import math
from collections.abc import Sequence
from datetime import datetime, timedelta

from sqlalchemy import Connection, select, update

from stategate.chunking import chunked
from stategate.memory import writing
from stategate.memory.items import SEARCHABLE, Item, Kind, Memory
from stategate.storage.schema import memory

_HALF_LIFE = timedelta(days=90)
_FADED = 0.05


def strength(importance: float, uses: int, idle: timedelta) -> float:
    """Importance, halved for every 90 idle days. Each use slows the fading."""
    half_lives = max(0.0, idle / _HALF_LIFE) / (1 + math.log1p(uses))
    return importance * math.pow(0.5, half_lives)


def fade(connection: Connection, owner: str, now: datetime) -> int:
    writing.lock(connection, [owner])
    item = memory.c
    rows = connection.execute(
        select(item.id, item.importance, item.uses, item.used_at).where(
            item.owner == owner,
            item.status.in_(SEARCHABLE),
            item.importance < 1,
            # Were a trusted fact to fade, untrusted text could take its place.
            ~(item.trusted & (item.kind == Kind.ENTITY)),
        )
    )
    weak = [r.id for r in rows if strength(r.importance, r.uses, now - r.used_at) < _FADED]
    writing.retire(connection, weak, "faded")
    return len(weak)


def summary_of(turns: Sequence[Item], text: str) -> Memory:
    """A summary is trusted only if every turn that it stands for is."""
    return Memory(
        turns[0].owner,
        Kind.SUMMARY,
        text,
        source=turns[0].source,
        trusted=all(turn.trusted for turn in turns),
        at=turns[-1].at,
        importance=max(turn.importance for turn in turns),
    )


def still_active(connection: Connection, turns: Sequence[Item]) -> bool:
    active = select(memory.c.id).where(memory.c.status == "active")
    return all(
        len(connection.execute(active.where(memory.c.id.in_(chunk))).all()) == len(chunk)
        for chunk in chunked(turn.id for turn in turns)
    )


def fold(connection: Connection, turns: Sequence[Item], summary: int) -> None:
    folded = update(memory).values(status="compressed", replaced_by=summary)
    for chunk in chunked(turn.id for turn in turns):
        connection.execute(folded.where(memory.c.id.in_(chunk)))

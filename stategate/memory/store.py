"""The memory store."""

from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from typing import Self

from sqlalchemy import ColumnElement, Connection, select, update

from stategate.errors import InputError, SetupError
from stategate.memory import aging, chunks, erasure, keywords, ranking, vectors, writing
from stategate.memory.embedders import Embedder, NoEmbeddings, embedder_from_env
from stategate.memory.items import EVERYONE, SEARCHABLE, Item, Kind, Memory, Owner, owner_id, spoken
from stategate.storage import Database
from stategate.storage.schema import memory, memory_vectors
from stategate.text import storable


class MemoryStore:
    """Every call names an owner, and sees nothing of another's. Safe to share between threads."""

    def __init__(self, database: Database, embedder: Embedder | None = None) -> None:
        self._database = database
        self._embedder = embedder
        self._cache = vectors.MatrixCache()
        self._last_query: tuple[str, list[list[float]]] = ("", [])

    @classmethod
    def from_env(cls) -> Self:
        database = Database.from_env()
        database.migrate()
        return cls(database, embedder_from_env())

    def add(self, *memories: Memory) -> list[int]:
        """Save all or none, and return the id of the item that holds each."""
        return self._database.write(self.prepare(*memories))

    def prepare(self, *memories: Memory) -> Callable[[Connection], list[int]]:
        """Embed now, and return a function that saves within the caller's write transaction."""
        embedded = self._embed([spoken(new.speaker, new.text) for new in memories])

        def save(connection: Connection) -> list[int]:
            writing.lock(connection, (owner_id(new.owner) for new in memories))
            if self._embedder and embedded:
                vectors.adopt_model(connection, self._embedder.name, len(embedded[0]))
            return [
                writing.save(connection, new, embedded[n] if embedded else None)
                for n, new in enumerate(memories)
            ]

        return save

    def add_document(
        self, owner: Owner, text: str, *, source: str, trusted: bool = False
    ) -> list[int]:
        """Save text or Markdown as passages that never fade, in place of the source's last ones."""
        passages = [
            Memory(owner, Kind.KNOWLEDGE, passage, source=source, trusted=trusted, importance=1)
            for passage in chunks.passages(text)
        ]
        if not passages:
            raise InputError(f"{source} holds no text.")
        save, name = self.prepare(*passages), owner_id(owner)
        thread = writing.thread_of(name, Kind.KNOWLEDGE, source)

        def replace(connection: Connection) -> list[int]:
            writing.lock(connection, [name])
            if not trusted and writing.has_trusted(connection, thread):
                raise InputError(f"{source} is saved as trusted; only trusted text can replace it.")
            before = writing.release(connection, thread)
            saved = save(connection)
            writing.retire_unclaimed(connection, before.difference(saved))
            return saved

        return self._database.write(replace)

    def search(
        self, owner: Owner, query: str, *, kinds: Iterable[Kind] = Kind, limit: int = 10
    ) -> list[Item]:
        """The most relevant of the owner's items and the shared ones, best first."""
        found = self.explain(owner, query, kinds=kinds, limit=limit)
        return [candidate.item for candidate in found[:limit]]

    def explain(
        self, owner: Owner, query: str, *, kinds: Iterable[Kind] = Kind, limit: int = 10
    ) -> list[ranking.Candidate]:
        """All that `search` considers, best first, each with its signals and its score."""
        scope = keywords.Scope(sorted({owner_id(owner), owner_id(EVERYONE)}), [*map(str, kinds)])
        query = storable(query[:4000])
        if not (query.strip() and scope.kinds and limit > 0):
            return []
        asked, embedded = self._last_query  # A run asks the same of each kind in turn.
        if asked != query or not embedded:
            embedded = self._embed([query])
            self._last_query = query, embedded

        def find(connection: Connection) -> list[ranking.Candidate]:
            similar = self._nearest(connection, scope, embedded[0]) if embedded else {}
            return ranking.rank(connection, scope, query, similar, min(limit, 1000))

        return self._database.read(find)

    def recent(
        self,
        owner: Owner,
        *,
        kinds: Iterable[Kind] = Kind,
        source: str | None = None,
        limit: int | None = 20,
        history: bool = False,
    ) -> list[Item]:
        """The owner's last active items, oldest first; with `history`, those of any status."""
        conditions: list[ColumnElement[bool]] = [memory.c.kind.in_([*map(str, kinds)])]
        if source is not None:
            conditions.append(memory.c.source == storable(source))
        if not history:
            conditions.append(memory.c.status == "active")
        return self._items(owner, *conditions, limit=limit)

    def history(self, owner: Owner, subject: str, attribute: str) -> list[Item]:
        """Every value that a fact has been given, in the order of saving."""
        slot = writing.slot_of(owner_id(owner), Kind.ENTITY, subject, attribute)
        return self._items(owner, memory.c.slot == slot)

    def expand(self, owner: Owner, summary: int) -> list[Item]:
        """The turns that a summary stands for."""
        if not 0 < summary < 2**63:
            return []
        return self._items(
            owner, memory.c.replaced_by == summary, memory.c.kind == Kind.CONVERSATION
        )

    def compress(
        self, owner: Owner, source: str, summarise: Callable[[list[Item]], str], *, keep: int = 20
    ) -> int | None:
        """Put a summary in place of all but a conversation's last turns, and return its id.

        The turns can still be searched and expanded. None means that there was nothing to do.
        """
        turns = self.recent(owner, kinds=[Kind.CONVERSATION], source=source, limit=None)
        if not (turns := turns[: max(0, len(turns) - keep)]):
            return None
        save = self.prepare(aging.summary_of(turns, summarise(turns)))

        def fold(connection: Connection) -> int | None:
            writing.lock(connection, [owner_id(owner)])
            if not aging.still_active(connection, turns):  # Compressed or forgotten meanwhile.
                return None
            [summary] = save(connection)
            aging.fold(connection, turns, summary)
            return summary

        return self._database.write(fold)

    def mark_used(self, owner: Owner, items: Iterable[int], now: datetime | None = None) -> None:
        """Note that the owner's items were of use, which slows their fading."""
        name = owner_id(owner)
        use = update(memory).where(memory.c.owner == name, memory.c.id.in_(list(items)))
        use = use.values(uses=memory.c.uses + 1, used_at=now or datetime.now(UTC))
        self._database.write(lambda connection: connection.execute(use))

    def fade(self, owner: Owner, now: datetime | None = None) -> int:
        """Take the owner's weakest items out of search, and count them."""
        name, moment = owner_id(owner), now or datetime.now(UTC)
        return self._database.write(lambda connection: aging.fade(connection, name, moment))

    def forget(self, owner: Owner, *, journal: bool = False) -> erasure.Forgotten:
        """Erase the owner's memory and, with `journal`, the journal bodies of their ended runs."""
        try:
            return erasure.forget(self._database, owner_id(owner), journal=journal)
        finally:
            self._cache.drop(owner_id(owner))

    def reembed(self) -> int:
        """Embed every item that lacks a vector of this model. It can be stopped and run again."""
        if not (self._embedder and (probe := self._embed(["probe"]))):
            raise SetupError("there is no embedding model. Set STATEGATE_EMBEDDINGS.")
        name, dimensions = self._embedder.name, len(probe[0])
        self._database.write(lambda connection: vectors.switch_model(connection, name, dimensions))
        count = last = 0
        while done := self._embed_missing(name, after=last):
            count, last = count + len(done), done[-1]
        return count

    def _embed_missing(self, model: str, after: int) -> list[int]:
        embedded = select(memory_vectors.c.id).where(memory_vectors.c.item_id == memory.c.id)
        missing = select(memory).where(memory.c.status.in_(SEARCHABLE), ~embedded.exists())
        page = missing.where(memory.c.id > after).order_by(memory.c.id).limit(256)
        rows = self._database.read(lambda connection: connection.execute(page).all())
        if not rows:
            return []
        ids = [row.id for row in rows]
        made = dict(zip(ids, self._embed([spoken(r.speaker, r.text) for r in rows]), strict=True))

        def save(connection: Connection) -> None:
            writing.lock(connection, (row.owner for row in rows))
            vectors.adopt_model(connection, model, len(made[ids[0]]))
            for row in connection.execute(missing.where(memory.c.id.in_(ids))).all():
                vectors.add(connection, row.id, row.owner, row.kind, made[row.id])

        self._database.write(save)
        return ids

    def _embed(self, texts: Sequence[str]) -> list[list[float]]:
        if not (self._embedder and texts):
            return []
        try:
            embedded = [vectors.unit(vector) for vector in self._embedder.embed(texts)]
        except NoEmbeddings:
            return []
        if len(embedded) != len(texts) or len(set(map(len, embedded))) != 1:
            raise SetupError(f"{self._embedder.name} must give one vector a text, all of one size.")
        return embedded

    def _nearest(
        self, connection: Connection, scope: keywords.Scope, query: vectors.Vector
    ) -> dict[int, float]:
        if not (
            self._embedder and vectors.check_model(connection, self._embedder.name, len(query))
        ):
            return {}
        if self._database.is_sqlite:
            return self._cache.nearest(connection, scope, query)
        return vectors.nearest_in_postgresql(connection, scope, query)

    def _items(
        self, owner: Owner, *conditions: ColumnElement[bool], limit: int | None = None
    ) -> list[Item]:
        query = select(memory).where(memory.c.owner == owner_id(owner), *conditions)
        query = query.order_by(memory.c.id.desc()).limit(limit and max(0, limit))
        rows = self._database.read(lambda connection: connection.execute(query).all())
        return [Item.from_row(row) for row in reversed(rows)]

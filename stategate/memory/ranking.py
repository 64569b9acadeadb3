"""Ranking: a weighted sum of signals, over the best matches and the turns around them."""

import heapq
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Row, select

from stategate.memory import dates, keywords
from stategate.memory.items import SEARCHABLE, Item, Kind
from stategate.storage.schema import memory

# Fitted by `python -m benchmarks.memory --fit`.
WEIGHTS = {
    "words": 1.9,  # the rarity of the query's words that the item holds
    "meaning": 1.2,  # the nearness of its embedding
    "words_around": 2.3,  # as `words`, for the item with two turns on each side
    "meaning_before": 0.2,
    "meaning_two_before": 0.5,
    "meaning_after": 0.5,
    "answers": 1.1,  # the turn before matches, and is a question
    "source": 1.4,  # the best match in the same conversation
    "speaker": 2.4,  # the query names who said it
    "date": 3.5,  # the query names about when it was said
    "tells_when": 1.9,  # the query asks when, and the item says
    "length": 0.6,  # short turns are mostly small talk
}
_IMPORTANCE = 1.0  # Not fitted: it breaks near ties.
_SEEDS = 30
_REACH = 2
_USUAL_TURN = 100  # characters
_ASKS_WHEN = re.compile(r"\b(when|how long)\b", re.IGNORECASE)
_TELLS_WHEN = re.compile(
    r"\b(today|tonight|tomorrow|ago|last|next|recently|weekend|week|month|year|[a-z]{3,6}day)\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Candidate:
    item: Item
    signals: dict[str, float]

    @property
    def score(self) -> float:
        relevance = sum(WEIGHTS[name] * value for name, value in self.signals.items())
        return relevance + _IMPORTANCE * self.item.importance


def rank(
    connection: Connection,
    scope: keywords.Scope,
    query: str,
    similar: dict[int, float],
    at_least: int,
) -> list[Candidate]:
    terms = keywords.look_up(connection, scope, query)
    meaning = _stretch(similar)
    rows = _shortlist(connection, scope, _seeds(terms, meaning, max(_SEEDS, at_least)))
    if not rows:
        return []
    keywords.complete(terms, {row.id: f"{row.speaker} {row.text}" for row in rows})
    signals = _Signals(query, terms, meaning, rows)
    candidates = [Candidate(Item.from_row(row), signals.of(row)) for row in rows]
    return sorted(candidates, key=lambda found: (found.score, found.item.id), reverse=True)


def _stretch(similar: dict[int, float]) -> dict[int, float]:
    """From 0 to 1, because each embedding model has its own range."""
    low, high = min(similar.values(), default=0), max(similar.values(), default=0)
    return {item: (x - low) / (high - low) if high > low else 1 for item, x in similar.items()}


def _seeds(terms: Sequence[keywords.Term], meaning: dict[int, float], count: int) -> list[int]:
    words: dict[int, float] = defaultdict(float)
    for term in terms:
        for item in term.items:
            words[item] += term.weight
    best = max(words.values(), default=1)
    scores = {item: weight / best for item, weight in words.items()}
    scores |= {item: scores.get(item, 0) + near for item, near in meaning.items()}
    return [item for _, item in heapq.nlargest(count, zip(scores.values(), scores, strict=True))]


def _shortlist(connection: Connection, scope: keywords.Scope, seeds: list[int]) -> list[Row[Any]]:
    seed = memory.alias("seed")
    near = memory.c.position.between(seed.c.position - _REACH, seed.c.position + _REACH)
    around = select(memory).join(seed, (memory.c.thread == seed.c.thread) & near)
    around = around.where(
        seed.c.id.in_(seeds), (memory.c.id == seed.c.id) | (seed.c.kind == Kind.CONVERSATION)
    )
    # The indexes only suggest. Whether an item may be seen is decided here.
    visible = {
        row.id: row
        for row in connection.execute(around).all()
        if row.owner in scope.owners and row.kind in scope.kinds and row.status in SEARCHABLE
    }
    return list(visible.values())


class _Signals:
    def __init__(
        self,
        query: str,
        terms: Sequence[keywords.Term],
        meaning: dict[int, float],
        rows: Sequence[Row[Any]],
    ) -> None:
        self._terms, self._meaning = terms, meaning
        self._period = dates.named_in(query)
        self._asks_when = bool(_ASKS_WHEN.search(query))
        asked = set(keywords.words(query))
        speakers = {row.speaker for row in rows}
        self._named = {name for name in speakers if asked.intersection(keywords.words(name))}
        self._turns = {(row.thread, row.position): row for row in rows}
        weights = {row.id: self._weight({row.id}) for row in rows}
        self._top = max(weights.values()) or 1
        self._match = {i: weight / self._top + meaning.get(i, 0) for i, weight in weights.items()}
        self._best: dict[str, float] = defaultdict(float)
        for row in rows:
            self._best[row.thread] = max(self._best[row.thread], self._match[row.id])

    def of(self, row: Row[Any]) -> dict[str, float]:
        is_turn = row.kind == Kind.CONVERSATION
        # What is no turn has no neighbours, and stands in for them so as not to be outranked.
        turns = [
            self._turns.get((row.thread, row.position + offset)) if is_turn else row
            for offset in range(-_REACH, _REACH + 1)
        ]
        ids = [turn.id if turn else 0 for turn in turns]
        two_before, before, meaning, after, _ = (self._meaning.get(i, 0) for i in ids)
        asked = is_turn and turns[1] is not None and "?" in turns[1].text[-100:]
        return {
            "words": self._weight({row.id}) / self._top,
            "meaning": meaning,
            "words_around": self._weight(set(ids)) / self._top,
            "meaning_before": before,
            "meaning_two_before": two_before,
            "meaning_after": after,
            "answers": self._match[ids[1]] if asked else 0,
            "source": self._best[row.thread] if is_turn else self._match[row.id],
            "speaker": row.speaker in self._named,
            "date": self._period.nearness(row.at.date()) if self._period else 0,
            "tells_when": self._asks_when and bool(_TELLS_WHEN.search(row.text[:2000])),
            "length": math.log(min(len(row.text) if is_turn else _USUAL_TURN, 400) / 400),
        }

    def _weight(self, items: set[int]) -> float:
        return sum(term.weight for term in self._terms if not term.items.isdisjoint(items))

"""A simulation of providers' prompt caches. Prices are in units of one input token's."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from stategate.models.messages import estimate_tokens


@dataclass(frozen=True)
class Caching:
    name: str
    least: int = 0  # tokens of a prefix that is cached
    read: float = 1
    write: float = 1
    step: int = 1  # a hit is rounded down to a multiple of it
    at_marks: bool = False  # a prefix is found only where an earlier request had a mark


CACHINGS = (
    Caching("none"),
    Caching("Anthropic, from 1,024", 1024, 0.1, 1.25, at_marks=True),
    Caching("Anthropic, from 4,096", 4096, 0.1, 1.25, at_marks=True),
    Caching("OpenAI GPT-5", 1024, 0.1, step=128),
    Caching("OpenAI GPT-5.6", 1024, 0.1, 1.25, at_marks=True),
    Caching("Gemini 2.5 Pro", 2048, 0.1),
)


@dataclass(frozen=True)
class Request:
    """Its texts in a provider's order. There is a mark after the `head`, and one at the end."""

    head: tuple[str, ...]  # the tools and the instructions
    history: tuple[str, ...]


class Cache:
    """Nothing in it expires."""

    def __init__(self, caching: Caching, warmed_by: Sequence[Request] = ()) -> None:
        self._caching = caching
        self._prefixes: set[int] = set()
        for each in warmed_by:
            self.charge(Request(each.head, ()))

    def charge(self, request: Request) -> float:
        caching, texts = self._caching, (*request.head, *request.history)
        keys = list(accumulate(texts, lambda key, text: hash((key, text)), initial=0))
        sizes = list(accumulate(map(estimate_tokens, texts), initial=0))
        if sizes[-1] < caching.least:
            return sizes[-1]
        found = (size for key, size in zip(keys, sizes, strict=True) if key in self._prefixes)
        hit = max(found, default=0) // caching.step * caching.step
        places = (len(request.head), len(texts)) if caching.at_marks else range(len(keys))
        self._prefixes |= {keys[each] for each in places if sizes[each] >= caching.least}
        return hit * caching.read + (sizes[-1] - hit) * caching.write

"""Choosing the most relevant of the tools that a state offers."""

import math
import re
from collections import Counter
from collections.abc import Collection, Sequence

from stategate.graph.tools import ToolInfo


def narrowed(
    offered: Sequence[ToolInfo], query: str, most: int, exits: Collection[str]
) -> tuple[ToolInfo, ...]:
    """At most `most` tools, in the graph's order. One of `exits`, which lead on, is always sent."""
    terms = {each.name: _stems(f"{each.name} {each.description}") for each in offered}
    counts = Counter(stem for stems in terms.values() for stem in stems)
    asked = _stems(query)

    def relevance(name: str) -> float:
        return math.fsum(math.log(len(terms) / counts[stem]) for stem in terms[name] & asked)

    ranked = sorted(terms, key=relevance, reverse=True)
    way_on = [name for name in ranked if name in exits][:1]
    chosen = list(dict.fromkeys(way_on + ranked))[:most]
    return tuple(each for each in offered if each.name in chosen)


def _stems(text: str) -> set[str]:
    return {word.removesuffix("s")[:6] for word in re.findall(r"[^\W_]{2,}", text.casefold())}

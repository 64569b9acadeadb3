"""`itertools.batched`, which Python 3.11 lacks. Here a batch is something else."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

T = TypeVar("T")


def chunked(items: Iterable[T], size: int = 500) -> Iterator[list[T]]:
    """By default, few enough at a time to be a statement's parameters."""
    rest = iter(items)
    while chunk := list(islice(rest, size)):
        yield chunk

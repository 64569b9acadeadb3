"""What `compare` finds."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Difference:
    what: str
    run: tuple[str, ...] = ()  # of the real gate of the version that allows more, line by line
    other: str = ""  # what the other version's gate does in that run


@dataclass(frozen=True)
class Comparison:
    loosenings: tuple[Difference, ...]
    tightenings: tuple[Difference, ...]
    possible_loosenings: tuple[Difference, ...]  # neither shown nor ruled out
    possible_tightenings: tuple[Difference, ...]

    @property
    def ok(self) -> bool:
        return not (self.loosenings or self.possible_loosenings)

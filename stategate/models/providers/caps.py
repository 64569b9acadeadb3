"""The output caps that a server has refused, so that it is not asked for them again."""

from collections.abc import Iterable


class RefusedCaps:
    """A refusal may be due to the prompt's length, so it counts for no shorter prompt."""

    def __init__(self) -> None:
        self._shortest: dict[int, int] = {}  # by cap, the tokens of the shortest refused prompt

    def add(self, caps: Iterable[int], prompt_tokens: int) -> None:
        known = self._shortest  # replaced whole, since threads may share a model
        self._shortest = known | {x: min(prompt_tokens, known.get(x, prompt_tokens)) for x in caps}

    def covers(self, cap: int, prompt_tokens: int) -> bool:
        return any(cap >= x and prompt_tokens >= tokens for x, tokens in self._shortest.items())

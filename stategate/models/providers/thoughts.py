"""Reasoning that a server leaves in a reply's text, and keeping it from the user."""

import re

ALL_THOUGHT = "<think></think>"  # stands for reasoning that the server has set apart

_OPENINGS = ("<think>", "<thinking>", "<thought>")
_CLOSING = "</think>"
_THOUGHTS = re.compile(r"(?:\s*<(think|thinking|thought)>.*?(?:</\1>|\Z))+", re.DOTALL)
# Open models whose chat templates may write the opening tag themselves.
_MAY_BEGIN_IN_THOUGHT = re.compile(
    r"(?i)think|reason|\br1\b|qwq|qwen-?[3-9]|deepseek|minimax|glm|nemotron|exaone|kimi"
)


def spoken(text: str) -> str:
    """A reply's words, without the reasoning that some servers put before them."""
    if thoughts := _THOUGHTS.match(text):
        return text[thoughts.end() :].lstrip()
    # Some chat templates write the opening tag themselves. A reply may also speak of the tags.
    before, closing, after = text.partition(_CLOSING)
    is_quoted = before[-1:] == after[:1] and after.startswith(("`", '"', "'"))
    return after.lstrip() if closing and not (is_quoted or "<think>" in before) else text


class Habit:
    """Whether a model's replies begin in thought, which looks like words until its closing tag.

    Its name decides until a whole reply has shown it.
    """

    def __init__(self, model: str) -> None:
        self._is_suspected, self._is_seen = bool(_MAY_BEGIN_IN_THOUGHT.search(model)), False

    def words_so_far(self, text: str) -> str:
        words = spoken(text)
        if (self._is_seen or self._is_suspected) and words == text:
            return ""
        start = words[:40].lstrip()
        return "" if any(tag.startswith(start) for tag in _OPENINGS) else words

    def learn(self, whole: str) -> None:
        self._is_seen |= spoken(whole) != whole and not _THOUGHTS.match(whole)
        self._is_suspected &= not whole.strip()

"""Reasoning that a server leaves in a reply's text, and keeping it from the user."""

import re

ALL_THOUGHT = "<think></think>"  # stands for reasoning that the server has set apart

_OPENINGS = ("<think>", "<thinking>", "<thought>")
_CLOSING = "</think>"
_THOUGHTS = re.compile(r"(?:\s*<(think|thinking|thought)>.*?(?:</\1>|\Z))+", re.DOTALL)
_JSON = re.compile(r'\s*(```(json)?\s*)?(\[\s*)?\{\s*"')
_IN_A_SENTENCE = re.compile(r"""([`"'])</think>\1|([\w,] |\()</think>([.,;:)]| [a-z])""")
# Open models whose chat templates may write the opening tag themselves.
_MAY_BEGIN_IN_THOUGHT = re.compile(
    r"(?i)think|reason|\br1\b|qwq|qwen-?[3-9]|deepseek|minimax|glm|nemotron|exaone|kimi"
)
_HAS_NO_TEMPLATE = re.compile(r"(.*[:/.])?(claude-|gemini-|gpt-[3-9])")


def spoken(text: str) -> str:
    """A reply's words, without the reasoning that some servers put before them."""
    if thoughts := _THOUGHTS.match(text):
        return text[thoughts.end() :].lstrip()
    # Some chat templates write the opening tag themselves. A reply may also speak of the tags.
    before, closing, after = text.partition(_CLOSING)
    if not closing or "<think>" in before or _JSON.match(before):
        return text
    return text if _IN_A_SENTENCE.search(before[-2:] + closing + after[:2]) else after.lstrip()


class Habit:
    """Whether a model's replies begin in thought, which looks like words until its closing tag.

    Its name decides until a whole reply has shown it.
    """

    def __init__(self, model: str) -> None:
        self._is_suspected, self._is_seen = bool(_MAY_BEGIN_IN_THOUGHT.search(model)), False
        self._is_ruled_out = bool(_HAS_NO_TEMPLATE.match(model))

    def words(self, text: str) -> str:
        return text if self._is_ruled_out and not _THOUGHTS.match(text) else spoken(text)

    def words_so_far(self, text: str) -> str:
        words = self.words(text)
        if (self._is_seen or self._is_suspected) and words == text:
            return ""
        start = words[:40].lstrip()
        return "" if any(tag.startswith(start) for tag in _OPENINGS) else words

    def learn(self, whole: str) -> None:
        self._is_seen |= self.words(whole) != whole and not _THOUGHTS.match(whole)
        self._is_suspected &= not whole.strip()

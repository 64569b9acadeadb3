"""What carries a prompt to a model: a prompt in, a draft of the reply out."""

from collections.abc import Callable
from typing import Protocol

from stategate.models.messages import Prompt
from stategate.models.providers.wire import Draft

OnWords = Callable[[str], None]  # is given all of the reply's words so far


class Provider(Protocol):
    async def ask(self, prompt: Prompt, on_words: OnWords | None) -> Draft:
        """Raises `ModelError` if there is no reply. It neither retries nor keeps the time."""

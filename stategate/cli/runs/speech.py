"""An agent's words in the terminal, printed as they come."""

import sys

from stategate.cli.console import say
from stategate.cli.runs.remote import tell_stall
from stategate.engine.reports import Status
from stategate.runtime.client import RunHandle
from stategate.text import inert


class Speech:
    def __init__(self, agent: str) -> None:
        self._agent, self._printed = agent, ""
        self.last = ""  # the latest reply that was printed whole

    async def follow(self, run: RunHandle) -> Status:
        """Until the run waits or ends. A pipe or a file gets no words that may be taken back."""
        try:
            while sys.stdout.isatty() and (reply := await self._follow_one(run)):
                status = await run.status()
                if status.is_waiting and status.listening and status.reply == reply:
                    return status
                self.settle(reply)  # a queued `say` has begun the next
            return await run.until_waiting(tell_stall)
        except BaseException:
            self._print("")
            raise

    async def _follow_one(self, run: RunHandle) -> str:
        async for draft in run.words(tell_stall):
            if not draft.is_final:
                # Whether these are spelt out depends on what follows them.
                self._print(draft.text.rstrip("\r\u200c\u200d"))
        return draft.text

    def settle(self, reply: str) -> None:
        """Print what is missing of the reply. If there is none, the words are taken back."""
        self._print(reply)
        if self._printed:
            say()
        self._printed, self.last = "", reply or self.last

    def _print(self, text: str) -> None:
        text = inert(text).replace("\n", "\n| ")  # so that its words cannot pass for a request
        if not text.startswith(self._printed):
            say("\n  (taken back)", fg="yellow")  # no line of the model's can start so
            self._printed = ""
        if text and not self._printed:
            say(f"{self._agent}> ", nl=False, bold=True)
        say(text.removeprefix(self._printed), nl=False)
        self._printed = text

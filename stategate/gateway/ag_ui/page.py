"""The messages on a user's page, and the events that make them those of the transcript."""

from stategate.engine.reports import Pending
from stategate.gate.changes import Change
from stategate.gateway.ag_ui.asked import Message
from stategate.gateway.sse import Events
from stategate.gateway.transcript import Item
from stategate.jsondata import Json

# A run's own reasons are for its operators, so a user is shown only these.
WAITING = {
    "review": "This has to be reviewed by a person first. Please check back later.",
    "frozen": "This conversation is paused until a person lets it go on.",
    "other": "A person has to look at this first. Please check back later.",
}
_ERRORS = {
    "ended": "This conversation has ended, so your message was not sent. Please start a new one.",
    "waiting": "This conversation waits for a person. Please send your message again later.",
    "refused": "That could not be accepted.",
    "failed": "This conversation has stopped because of an error. Please start a new one.",
    "unavailable": "There is no answer for now. Please try again in a moment.",
}
_ENDINGS = {
    "committed": "Your changes are made. This conversation has ended.",
    "reversed": "The change failed and was undone. This conversation has ended.",
    "incomplete": "The change could not be finished. A person has to look at it.",
}
_ANSWER = {
    "type": "object",
    "properties": {"approved": {"type": "boolean"}},
    "required": ["approved"],
}


def error(code: str) -> Json:
    return {"type": "RUN_ERROR", "code": code, "message": _ERRORS[code]}


def interrupt(pending: Pending) -> Json:
    return {
        "id": pending.request,
        "reason": "confirmation",
        "message": pending.sentence or pending.summary,
        "responseSchema": _ANSWER,
        "expiresAt": pending.expires_at.isoformat(),
        "metadata": {
            "summary": pending.summary,
            "changes": [_written(x) for x in pending.changes],
            "effects": pending.effects,
        },
    }


def _written(change: Change) -> Json:
    """It goes to a browser, and the row may be somebody else's, as a payee's balance is."""
    after = {name: each for name, each in change.after.items() if name not in change.by}
    return change.model_dump(mode="json", include={"op", "table", "key", "by"}) | {"after": after}


def notice(id: str, text: str) -> Json:
    return {"id": id, "role": "assistant", "name": "stategate", "content": text}


def reply(turn: int, text: str) -> Json:
    return {"id": f"reply-{turn}", "role": "assistant", "content": text}


def message_of(item: Item) -> Json | None:
    match item.kind, item.data:
        case "message", data:
            return {"id": data["key"] or item.id, "role": "user", "content": data["text"]}
        case "reply", data:
            return reply(data["turn"], data["text"])
        case "settled", {"answer": "expire"}:
            return notice(item.id, "The request has expired, and that change was not made.")
        case "undone", {"whole": whole}:
            how = "was undone" if whole else "could not be wholly undone"
            return notice(item.id, f"The change failed and {how}.")
        case "ended", {"outcome": outcome}:
            return notice(item.id, _ENDINGS.get(outcome, "This conversation has ended."))
    return None


class Page:
    def __init__(self, out: Events, sent: list[Message]) -> None:
        self.messages: list[Json] = []  # as they ought to be
        self._out = out
        self._shown = [(each.id, each.content) for each in sent]
        self._open: Json | None = None

    def keep(self, items: list[Item]) -> None:
        """These come with the next snapshot."""
        for item in items:
            if item.kind == "started":
                self.messages = []
            elif message := message_of(item):
                self.messages.append(message)

    async def add(self, items: list[Item]) -> None:
        """What follows the user's last message comes as text events."""
        past = max((n + 1 for n, x in enumerate(items) if x.kind == "message"), default=0)
        self.keep(items[:past])
        for message in filter(None, map(message_of, items[past:])):
            await self.finish(message)

    async def write(self, message: Json) -> None:
        """All of a message so far. Words that it does not go on from are taken back."""
        id, text, was = message["id"], message["content"], self._open
        if not (was and was["id"] == id and text.startswith(was["content"])):
            await self.settle()
            if not text:
                return
            who: Json = {name: message[name] for name in ("role", "name") if name in message}
            await self._out.send({"type": "TEXT_MESSAGE_START", "messageId": id, **who})
            was = {"content": ""}
        self._open = message
        if delta := text.removeprefix(was["content"]):
            await self._out.send({"type": "TEXT_MESSAGE_CONTENT", "messageId": id, "delta": delta})

    async def finish(self, message: Json) -> None:
        await self.write(message)
        await self._close()
        self.messages.append(message)

    async def settle(self) -> None:
        """Leave on the page exactly `messages`. Only a snapshot can take words back."""
        await self._close()
        wanted = [(each["id"], each["content"]) for each in self.messages]
        if wanted == self._shown:
            return
        ids = dict(wanted)
        kept = [id for id, _ in self._shown if id in ids]
        if kept != [*ids][: len(kept)]:  # a client leaves those that it has in their places
            await self._out.send({"type": "MESSAGES_SNAPSHOT", "messages": []})
        await self._out.send({"type": "MESSAGES_SNAPSHOT", "messages": self.messages})
        self._shown = wanted

    async def _close(self) -> None:
        if was := self._open:
            self._open = None
            self._shown.append((was["id"], was["content"]))
            await self._out.send({"type": "TEXT_MESSAGE_END", "messageId": was["id"]})

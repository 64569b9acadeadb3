"""A reply's words from worker to client, in the heartbeat details of the run's board.

Temporal keeps an activity's details beside the history, for any client to read, and writes them
into it only if the activity times out. The board is an activity that never ends, and so never does.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta

from temporalio import activity
from temporalio.api.enums.v1 import PendingActivityState
from temporalio.client import Client, WorkflowExecutionDescription
from temporalio.converter import WorkflowSerializationContext
from temporalio.service import RPCError

from stategate.engine.reports import Status
from stategate.engine.words import WORDS, Words
from stategate.jsondata import Json
from stategate.runtime.scheduling import BOARD, activity_name

_POSTING = timedelta(seconds=2)  # a turn's result waits no longer for its words to be wiped
_PAUSE = 0.25  # seconds
_CHARACTERS_A_SECOND = 8000


@dataclass(frozen=True)
class Draft:
    """The reply so far: the last draft's `text`, unless that is `taken_back`, and then `added`."""

    text: str
    added: str
    taken_back: bool
    is_final: bool


def pause_after(text: str) -> float:
    """Each heartbeat holds all the words, so long ones go less often and the traffic stays flat."""
    return max(_PAUSE, len(text) / _CHARACTERS_A_SECOND)


@activity.defn(name=BOARD)
async def board() -> None:
    """It stays open without a worker, so no worker's death can end it."""
    activity.raise_complete_async()


@asynccontextmanager
async def posting_words() -> AsyncIterator[None]:
    """Keeps the words of this activity's model on the board, and wipes it afterwards."""
    WORDS.set(words := Words())
    info, is_written = activity.info(), False

    async def keep_posting() -> None:
        nonlocal is_written
        sent = ""
        while True:
            await asyncio.sleep(pause_after(sent))
            if (text := words.read()) != sent:
                is_written = True
                with suppress(RPCError):  # lost words are sent again
                    await _post({"step": info.activity_id, "attempt": info.attempt, "text": text})
                    sent = text

    task = asyncio.create_task(keep_posting())
    try:
        yield
    finally:
        task.cancel()
        if is_written:
            with suppress(RPCError):
                await _post()


async def _post(*details: Json) -> None:
    info = activity.info()
    context = WorkflowSerializationContext(
        namespace=info.namespace, workflow_id=str(info.workflow_id)
    )
    handle = activity.client().get_async_activity_handle(
        workflow_id=context.workflow_id, run_id=info.workflow_run_id, activity_id=BOARD
    )
    await handle.with_context(context).heartbeat(*details, rpc_timeout=_POSTING)


class Reader:
    def __init__(self, client: Client) -> None:
        self.heard = ""
        self.expects_words = False
        self._client = client
        self._attempt: tuple[str, str, int] | None = None
        self._place: tuple[str, int] | None = None

    async def hear(self, found: WorkflowExecutionDescription) -> bool:
        """Whether the run has moved since the last description, by more than its words."""
        pending = found.raw_description.pending_activities
        turn = activity_name("propose")
        self.expects_words = {turn, BOARD} <= {each.activity_type.name for each in pending}
        running = {
            each.activity_type.name: each
            for each in pending
            if each.state == PendingActivityState.PENDING_ACTIVITY_STATE_STARTED
        }
        step, place = running.get(turn), (found.run_id, found.history_length)
        attempt = (found.run_id, step.activity_id, step.attempt) if step else None
        has_moved, self._place = place != self._place, place
        if attempt != self._attempt:
            # While a workflow task runs, the end of a turn is not in the history yet.
            has_moved |= self._attempt is not None
            self._attempt, self.heard = attempt, ""
        if step and BOARD in running:
            context = WorkflowSerializationContext(
                namespace=self._client.namespace, workflow_id=found.id
            )
            converter = self._client.data_converter.with_context(context)
            for sent in await converter.decode(running[BOARD].heartbeat_details.payloads):
                # A worker that was given up on may have left its words, or still be writing.
                if (sent["step"], sent["attempt"]) == (step.activity_id, step.attempt):
                    self.heard = sent["text"]
        return has_moved


def draft_after(before: str, heard: str, status: Status, reply: str | None) -> Draft | None:
    """None if nothing is new. The status must be no older than what was heard.

    `reply` is one that was made since the last status, and that the run may have moved on from.
    """
    is_final = reply is not None or status.is_waiting or status.is_over
    if reply is not None:
        text = reply
    elif is_final:
        text = (status.reply or "") if status.listening and status.is_waiting else ""
    else:
        text = before if status.listening else heard
    if text == before and not is_final:
        return None
    return Draft(text, text.removeprefix(before), not text.startswith(before), is_final)

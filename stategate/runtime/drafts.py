"""A reply's words from worker to client, in the details of the model activity's heartbeat.

Temporal keeps those beside the history, for any client to read, and drops them with the activity.
"""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from temporalio import activity
from temporalio.api.enums.v1 import PendingActivityState
from temporalio.client import AsyncActivityCancelledError, Client, WorkflowExecutionDescription
from temporalio.converter import ActivitySerializationContext
from temporalio.service import RPCError

from stategate.engine.reports import Status
from stategate.engine.words import Words
from stategate.jsondata import Json
from stategate.runtime.scheduling import activity_name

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


class Sender:
    def __init__(self) -> None:
        self.words = Words()
        self.details: tuple[Json, ...] = ()  # for any other heartbeat, which would wipe them

    async def send(self) -> None:
        """Straight to the server: the SDK would hold each heartbeat back for twelve seconds."""
        sent, number = "", 0
        while True:
            await asyncio.sleep(pause_after(sent))
            if (text := self.words.read()) == sent:
                continue
            info, number = activity.info(), number + 1
            self.details = ({"attempt": info.attempt, "number": number, "text": text},)
            context = ActivitySerializationContext(
                namespace=info.namespace,
                workflow_id=info.workflow_id,
                workflow_type=info.workflow_type,
                activity_id=info.activity_id,
                activity_type=info.activity_type,
                activity_task_queue=info.task_queue,
                is_local=False,
            )
            handle = activity.client().get_async_activity_handle(task_token=info.task_token)
            # The step's own heartbeat hears of a cancellation, and lost words are sent again.
            with suppress(RPCError, AsyncActivityCancelledError):
                await handle.with_context(context).heartbeat(*self.details)
                sent = text


class Reader:
    def __init__(self, client: Client) -> None:
        self.text = ""
        self._client = client
        self._attempt: tuple[str, str, int] | None = None
        self._number, self._heard = 0, ""

    async def hear(self, found: WorkflowExecutionDescription) -> None:
        for each in found.raw_description.pending_activities:
            is_running = each.state == PendingActivityState.PENDING_ACTIVITY_STATE_STARTED
            if is_running and each.activity_type.name == activity_name("propose"):
                break
        else:
            self._attempt, self._heard = None, ""
            return
        if (attempt := (found.run_id, each.activity_id, each.attempt)) != self._attempt:
            self._attempt, self._number, self._heard = attempt, 0, ""
        context = ActivitySerializationContext(
            namespace=self._client.namespace,
            workflow_id=found.id,
            workflow_type=found.workflow_type,
            activity_id=each.activity_id,
            activity_type=each.activity_type.name,
            activity_task_queue=each.activity_options.task_queue.name or found.task_queue,
            is_local=False,
        )
        converter = self._client.data_converter.with_context(context)
        for sent in await converter.decode(each.heartbeat_details.payloads):
            # A retry inherits the details, and the SDK's heartbeat may bring older ones.
            if sent["attempt"] == each.attempt and sent["number"] > self._number:
                self._number, self._heard = sent["number"], sent["text"]

    def draft(self, status: Status) -> Draft | None:
        """None if nothing is new. The status must be later than what was heard."""
        is_final = status.is_waiting or status.is_over
        if is_final:
            text = (status.reply or "") if status.listening and status.is_waiting else ""
        else:
            text = self.text if status.listening else self._heard
        before, self.text = self.text, text
        if text == before and not is_final:
            return None
        return Draft(text, text.removeprefix(before), not text.startswith(before), is_final)

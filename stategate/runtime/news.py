"""Waiting for a workflow to move, by a long poll on its history."""

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import EventType
from temporalio.api.history.v1 import HistoryEvent
from temporalio.api.workflowservice.v1 import GetWorkflowExecutionHistoryRequest
from temporalio.client import Client

from stategate.runtime.scheduling import BOARD

_CUT_SHORT = {
    EventType.EVENT_TYPE_WORKFLOW_EXECUTION_TERMINATED,
    EventType.EVENT_TYPE_WORKFLOW_EXECUTION_TIMED_OUT,
}


class News:
    """Only a workflow task changes a status, so between two of them there is nothing to ask."""

    def __init__(self, client: Client, workflow_id: str) -> None:
        self._client, self._id = client, workflow_id
        self._token = b""
        self.is_cut_short = False
        self._is_at_work = False

    async def wait(self, *, past_steps: bool = False) -> None:
        """Until the status may differ from any that was read before the last `wait` returned.

        With `past_steps`, not after a workflow task that has ordered another step.
        """
        while True:
            request = GetWorkflowExecutionHistoryRequest(
                namespace=self._client.namespace,
                execution=WorkflowExecution(workflow_id=self._id),
                wait_new_event=True,
                next_page_token=self._token,
                skip_archival=True,
            )
            page = await self._client.workflow_service.get_workflow_execution_history(
                request, retry=True
            )
            # An execution's last page has no token, and the next request finds its successor.
            self._token = page.next_page_token
            kinds = {each.event_type for each in page.history.events}
            self.is_cut_short = not kinds.isdisjoint(_CUT_SHORT)
            for each in page.history.events:
                self._note(each)
            has_moved = EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED in kinds
            if not self._token or (has_moved and not (past_steps and self._is_at_work)):
                return

    def _note(self, event: HistoryEvent) -> None:
        if event.event_type == EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED:
            self._is_at_work = False
        elif event.event_type == EventType.EVENT_TYPE_ACTIVITY_TASK_SCHEDULED:
            name = event.activity_task_scheduled_event_attributes.activity_type.name
            self._is_at_work |= name != BOARD

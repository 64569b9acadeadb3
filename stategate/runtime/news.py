"""Waiting for a workflow to move, by a long poll on its history."""

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import EventType
from temporalio.api.workflowservice.v1 import GetWorkflowExecutionHistoryRequest
from temporalio.client import Client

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

    async def wait(self) -> None:
        """Until the status may differ from any that was read before the last `wait` returned."""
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
            if not self._token or EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED in kinds:
                return

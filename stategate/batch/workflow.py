"""The parent workflow. Each execution runs one page of pending units, and continues as new.

It carries nothing over: the database knows what is left. So a batch that was cancelled or
terminated goes on when the same id is started again.
"""

import asyncio
from collections.abc import Iterator
from datetime import timedelta
from typing import Any, TypedDict

from temporalio import workflow
from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue, RetryPolicy, WorkflowIDReusePolicy
from temporalio.exceptions import (
    ActivityError,
    ApplicationError,
    ChildWorkflowError,
    FailureError,
    WorkflowAlreadyStartedError,
)

from stategate.errors import InputError
from stategate.jsondata import MAX_INPUT_BYTES, Json
from stategate.runtime.mailbox import json_text
from stategate.runtime.workflow import OPTIONS_MEMO
from stategate.runtime.workflow_types import any_payloads

WORKFLOW = "batch"
_FOR_EVER = RetryPolicy(maximum_interval=timedelta(seconds=10))


class Unit(TypedDict):
    number: int
    attempt: int
    workflow_id: str
    seed: int
    input: str
    begun: bool  # by an execution of the batch that did not see it end


class Page(TypedDict):
    agent: str
    concurrency: int
    options: Json
    size: int
    units: list[Unit]


@workflow.defn(name=WORKFLOW, sandboxed=False)
class BatchWorkflow:
    def __init__(self) -> None:
        self._id = workflow.info().workflow_id
        self._is_out_of_money = False

    @workflow.run
    @any_payloads
    async def run(self, *payloads: RawValue) -> Json:
        try:
            # Cancelling the batch starts no further unit, and lets the running ones finish.
            return await asyncio.shield(self._run_page(_request(payloads)))
        except (InputError, FailureError) as error:
            raise ApplicationError(_reason(error), type="BatchFailed", non_retryable=True) from None

    async def _run_page(self, request: str) -> Json:
        page: Page = await self._local("open", {"request": request})
        if units := page["units"]:
            numbers = f"{units[0]['number']:,} to {units[-1]['number']:,}"
            workflow.set_current_details(f"Running units {numbers} of {page['size']:,}.")
            left = iter(units)
            await asyncio.gather(*(self._lane(page, left) for _ in range(page["concurrency"])))
            if not self._is_out_of_money:
                workflow.continue_as_new({})
        counts: Json = await self._local("count", {})
        return counts | {"stopped": "ceiling" if self._is_out_of_money else None}

    async def _lane(self, page: Page, left: Iterator[Unit]) -> None:
        for unit in left:
            if self._is_out_of_money:
                return
            attempt = {"number": unit["number"], "attempt": unit["attempt"]}
            try:
                if not unit["begun"]:
                    problem = await self._run_unit(page, unit)
                    if await self._local("settle", attempt | {"problem": problem}) == "pending":
                        self._is_out_of_money = True
                    continue
            except WorkflowAlreadyStartedError:
                pass
            await workflow.execute_activity(
                activity_name("reclaim"),
                attempt | {"batch": self._id},
                start_to_close_timeout=timedelta(seconds=25),
                retry_policy=_FOR_EVER,
            )

    async def _run_unit(self, page: Page, unit: Unit) -> str | None:
        """Why the unit's workflow failed, if it did."""
        text = Payload(metadata={"encoding": b"json/plain"}, data=unit["input"].encode())
        try:
            await workflow.execute_child_workflow(
                page["agent"],
                RawValue(text),
                id=unit["workflow_id"],
                memo={OPTIONS_MEMO: page["options"] | {"seed": unit["seed"]}},
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                parent_close_policy=workflow.ParentClosePolicy.ABANDON,
            )
        except ChildWorkflowError as error:
            return _reason(error)
        return None

    async def _local(self, name: str, order: Json) -> Any:
        return await workflow.execute_local_activity(
            activity_name(name),
            order | {"batch": self._id},
            start_to_close_timeout=timedelta(minutes=10),  # a million units may have to be listed
            retry_policy=_FOR_EVER,
        )


def activity_name(name: str) -> str:
    return f"stategate.batch.{name}"


def _request(payloads: tuple[RawValue, ...]) -> str:
    text = json_text(payloads) if payloads else "{}"
    if len(text) > MAX_INPUT_BYTES:
        raise InputError(
            f"the input is larger than {MAX_INPUT_BYTES:,} bytes: use `stategate batch run --input`"
        )
    return text


def _reason(error: BaseException) -> str:
    if isinstance(error, ActivityError | ChildWorkflowError) and error.cause:
        error = error.cause
    return error.message if isinstance(error, FailureError) else str(error)

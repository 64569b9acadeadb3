"""Connecting to Temporal by its own settings."""

import logging
import os
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from typing import Any

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import PollerInfo, TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client, WorkflowExecutionDescription
from temporalio.converter import (
    DataConverter,
    DefaultFailureConverterWithEncodedAttributes,
    PayloadCodec,
)
from temporalio.envconfig import ClientConfig
from temporalio.runtime import LogForwardingConfig, LoggingConfig, Runtime, TelemetryConfig
from temporalio.service import RPCError, RPCStatusCode

from stategate.errors import SetupError


def task_queue() -> str:
    return os.environ.get("STATEGATE_TASK_QUEUE") or "stategate"


async def connect(address: str | None = None, **options: Any) -> Client:
    """A client for `TEMPORAL_ADDRESS` and the rest. `options` go to `Client.connect`."""
    config: dict[str, Any] = {"runtime": _runtime(), "data_converter": _converter()}
    try:
        config |= ClientConfig.load_client_connect_config()
        config["target_host"] = address or config.get("target_host") or "localhost:7233"
        return await Client.connect(**config | options)
    except (RuntimeError, ValueError, OSError) as error:
        raise SetupError(
            f"cannot reach Temporal at {config.get('target_host', address)}. "
            "Start one with `stategate dev`, or set TEMPORAL_ADDRESS "
            f"({str(error).partition(': ')[0]})"
        ) from error


async def connect_locally(address: str) -> Client:
    """To a development server. Settings that are meant for another cluster do not apply."""
    return await connect(address, namespace="default", tls=False, api_key=None, rpc_metadata={})


async def describe(
    client: Client, workflow_id: str, execution: str | None = None
) -> WorkflowExecutionDescription | None:
    """None if Temporal knows no such workflow."""
    try:
        return await client.get_workflow_handle(workflow_id, run_id=execution).describe()
    except RPCError as error:
        if error.status == RPCStatusCode.NOT_FOUND:
            return None
        raise


async def pollers(client: Client, queue: str) -> Sequence[PollerInfo]:
    """The workers that have lately asked the queue for workflows."""
    request = DescribeTaskQueueRequest(
        namespace=client.namespace,
        task_queue=TaskQueue(name=queue),
        task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
    )
    return (await client.workflow_service.describe_task_queue(request)).pollers


@cache
def _runtime() -> Runtime:
    # Left alone, Temporal's core prints to stdout, where a command's report goes.
    forwarding = LogForwardingConfig(logger=logging.getLogger("temporalio"))
    logs = LoggingConfig(filter=LoggingConfig.default.filter, forwarding=forwarding)
    return Runtime(telemetry=TelemetryConfig(logging=logs))


def _converter() -> DataConverter:
    name = os.environ.get("STATEGATE_CODEC")
    if not name:
        return DataConverter.default
    module, _, attribute = name.partition(":")
    try:
        codec = getattr(import_module(module), attribute)
    except (ImportError, AttributeError, ValueError) as error:
        raise SetupError(f"cannot load STATEGATE_CODEC={name}: {error}. Use module:name") from None
    if not isinstance(codec, PayloadCodec):
        raise SetupError(f"STATEGATE_CODEC={name} has to be an instance of a PayloadCodec")
    return DataConverter(
        payload_codec=codec, failure_converter_class=DefaultFailureConverterWithEncodedAttributes
    )

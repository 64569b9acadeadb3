"""Search attributes, by which the Web UI lists runs. An unregistered one would stall a run."""

from datetime import timedelta
from typing import Any

from temporalio.api.enums.v1 import IndexedValueType
from temporalio.api.operatorservice.v1 import (
    AddSearchAttributesRequest,
    ListSearchAttributesRequest,
)
from temporalio.client import Client
from temporalio.common import SearchAttributeKey, SearchAttributeUpdate
from temporalio.service import RPCError

from stategate.engine.telemetry import log
from stategate.gate.awaited import awaited
from stategate.jsondata import Json

# Each change is a write on the server and a billed action, so a run that is soon over makes one.
UNLISTED_FOR = timedelta(seconds=10)

STATE = SearchAttributeKey.for_keyword("StategateState")
NEEDS_PERSON = SearchAttributeKey.for_bool("StategateNeedsPerson")
_TYPES = {
    STATE.name: IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD,
    NEEDS_PERSON.name: IndexedValueType.INDEXED_VALUE_TYPE_BOOL,
}


def listing(status: Json, is_over: bool) -> list[Any]:
    return [status["state"], not is_over and awaited(status) is not None]


def updates(listed: list[Any]) -> list[SearchAttributeUpdate[Any]]:
    return [STATE.value_set(listed[0]), NEEDS_PERSON.value_set(listed[1])]


async def register(client: Client) -> bool:
    """Whether the namespace has the attributes, now that they have been asked for."""
    service, namespace = client.operator_service, client.namespace
    cause = "they exist with other types"
    for _ in range(3):  # another worker may be adding them at this moment
        try:
            listed = await service.list_search_attributes(
                ListSearchAttributesRequest(namespace=namespace)
            )
            known = listed.custom_attributes
            if all(known.get(name) == kind for name, kind in _TYPES.items()):
                return True
            missing = {name: kind for name, kind in _TYPES.items() if name not in known}
            await service.add_search_attributes(
                AddSearchAttributesRequest(namespace=namespace, search_attributes=missing)
            )
        except RPCError as error:
            cause = error.message
    log.warning("runs cannot be listed by state: no search attributes", cause=cause)
    return False

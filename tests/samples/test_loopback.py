"""Both kinds of stand-in speak through one server."""

import httpx2
import pytest

from samples._loopback import listening
from samples._provider import Provider
from samples._stand_ins import HelpDesk


@pytest.mark.parametrize(
    ("headers", "body", "why"),
    [({}, "{}", "send an Idempotency-Key"), ({"Idempotency-Key": "k"}, "[1", "send a JSON object")],
)
def test_each_refuses_a_bad_request_alike_and_does_nothing(headers, body, why):
    desk = HelpDesk({"T-1": {}})
    with Provider() as provider, listening(desk.answer) as url:
        for each in (f"{provider.url}/charges", f"{url}/tickets/T-1/notes"):
            got = httpx2.post(each, headers=headers, content=body, trust_env=False)
            assert (got.status_code, got.text[: len(why)]) == (400, why)
    assert (provider.log, desk.notes) == ([], [])

import pytest

from samples.refund import seed
from tests.gateway.served import served
from workflows.refund import refund


@pytest.fixture(autouse=True)
def _quick_words(monkeypatch):
    monkeypatch.setattr("stategate.runtime.drafts._PAUSE", 0.05)


@pytest.fixture
async def refunds(world):
    """The refund agent behind a server, on a worker that has no model."""
    async with served(world, [refund]) as made:
        seed(world.database)
        yield made

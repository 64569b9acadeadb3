"""The checks against the model in the environment. Only `make test-model` collects this file."""

import os

import pytest

from stategate.cli.operate.trial import try_tools
from stategate.models import Model
from tests.models import checks

SECONDS = 1200  # a model on a CPU is slow
ENVIRONMENT = dict(os.environ)  # before the fixtures clear it

pytestmark = pytest.mark.timeout(SECONDS + 60)


@pytest.fixture
def model(world, monkeypatch):
    """Takes `world` first, so that the developer's own Temporal settings cannot reach that."""
    for name, value in ENVIRONMENT.items():
        if name.startswith(("STATEGATE_MODEL", "OPENAI_")):
            monkeypatch.setenv(name, value)
    return Model.from_env()


async def test_the_doctors_trial(model):
    assert "calls tools" in await try_tools(model)


async def test_a_streamed_conversation(model, world):
    await checks.holds_a_streamed_conversation(model, world, SECONDS)


async def test_the_small_refund(model, world):
    await checks.pays_the_small_refund(model, world, SECONDS)

import gc
import os

import pytest


@pytest.fixture(scope="module", autouse=True)
def _fewer_collections():
    """The vendors' SDKs hold so many objects that collecting took a third of the time."""
    usual = gc.get_threshold()
    gc.set_threshold(200_000)
    yield
    gc.set_threshold(*usual)


@pytest.fixture
def env(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "STATEGATE_")):
            monkeypatch.delenv(name)
    return lambda **values: [monkeypatch.setenv(name, value) for name, value in values.items()]
